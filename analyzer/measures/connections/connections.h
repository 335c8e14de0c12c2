/* All connections of a capture or a run, as one point between their ends shows them. */
#pragma once

#include "analyzer/measures/connections/judge.h"
#include "analyzer/measures/connections/rate_chart.h"
#include "analyzer/measures/connections/reaction.h"
#include "analyzer/source/capture/pairing.h"

/* Starts zeroed. */
struct connections {
    struct connection
        rows[CAPTURE_FLOWS_MAX]; /* zeroed pages cost nothing until a flow uses them */
    size_t flow_count;
    struct rate_chart chart;
    struct host_pace hosts[2][CAPTURE_FLOWS_MAX]; /* by trace_flow.sender, and by .receiver */
    struct pauses pauses;
    struct readings readings;
};

/* frames.c. The trial needs `notes`, and all its records are frames and pauses. */
int connections_records(void *state, const struct source_trial *trial, const struct record *records,
                        size_t count);

/* connections.c */
void connections_close(void *state);

/* judge.c ends each connection, and then writes the findings. The most harmed heads the list. */
void connections_settle(struct connections *all, const struct source_trial *trial);
const struct connection *connections_judge(struct connections *all, bool injected,
                                           struct result *result);
