/* A capture's connections once all is read, and what is said about them. */
#pragma once

#include "analyzer/core/result.h"
#include "analyzer/measures/connections/connection.h"

struct listed {
    const struct connection *connection;
    const struct trace_flow *flow;
    const struct flow_notes *notes;
    size_t index; /* in the trial's flows */
};

/* What the capture shows a host to send. */
struct responder_host {
    bool answers, sends_cnp;
};

/* Those that met loss or waits come first, and then the busiest. */
struct listing {
    const struct source_trial *trial;
    struct listed *items;
    size_t count;
    const struct responder_host *hosts; /* by trace_flow.receiver */
    bool any_cnp;
};

/* Why a connection's replies cannot be set against its requests, or NULL if they can. */
const char *listed_obstacle(const struct listed *listed);

/* "REQUESTER to RESPONDER QP N" */
struct phrase listed_name(const struct listed *listed);

/* Writes "connections" and "connection_totals", and warns of what the capture itself lost. */
void listing_tabulate(const struct listing *listing, struct result *result);

/* Writes the findings, and warns of what may be one. */
void listing_find_faults(const struct listing *listing, struct result *result);

/* Reports as harm the timeouts or resends that cost a real share of the traffic. */
void listing_judge_harm(const struct listing *listing, struct result *result);

/* Writes rp.ack_timeout, if any connection timed out. */
void listing_report_timeouts(const struct listing *listing, struct result *result);

/* Whether a ladder's waits keep doubling. */
bool ladder_backs_off(const struct ladder *ladder);

/* "2 ms, 4 ms, 8 ms" */
struct phrase ladder_phrase(const struct ladder *ladder);

/* Writes "traffic", from which a scenario is drafted. Returns 0 or -ENOMEM. */
int listing_describe_traffic(const struct listing *listing, struct result *result);
