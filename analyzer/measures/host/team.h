/* What a trial shows of each team: the workers that one group of flows has on one sender NIC. */
#pragma once

#include "analyzer/measures/host/layer.h"
#include "analyzer/source/channel.h"
#include "common/plan/workers.h"

#define TEAM_SLICES 16U

/* A message, from its first record to its last. The host's clock and the tester's never meet. */
struct pending {
    uint64_t called_ns, returned_ns, waited_ns, completed_ns;
    uint64_t arrived_ns; /* at the emulator */
    uint32_t message;
    uint8_t seen, flags;
};

struct team_flow {
    struct team *team;       /* NULL: it has no workers, and probes no path of theirs */
    struct pending *pending; /* by message number; NULL for a probe */
    uint64_t packets;        /* the next that is expected, counted from the flow's first */
    uint64_t answered;       /* messages */
    uint64_t probed_ns[2 * PLAN_PROBES];
};

/* The layers hold only requests that succeeded, so each has the same ones. */
struct team {
    const struct plan_group *group;
    const struct flow_conf *conf;
    struct phrase name, device;
    uint64_t start_ns, stop_ns;
    double message_bits; /* on the wire */
    double link_rate;    /* messages a second, as are all rates here */
    double offered_rate;

    struct layer layers[LAYER_COUNT];
    struct layer signalled; /* LAYER_COMPLETION of those that wait for no later request */
    struct layer round_trips;
    uint64_t posted, failed, held;
    uint64_t in_calls_of[SCENARIO_BATCH_MAX + 1];
    double posting_ns;
    uint64_t last_completion_ns, last_packet_ns;
    uint64_t slices[TEAM_SLICES]; /* completions */
    const char *obscured;         /* why the wire may be what slows it; or NULL */
};

struct teams {
    const struct source_trial *trial;
    struct team *list;
    size_t count;
    struct team_flow *flows;
    size_t flow_count;
};

int teams_open(struct teams *teams, const struct source_trial *trial);
void teams_close(struct teams *teams);
void teams_take(struct teams *teams, const struct record *record);
void teams_settle(struct teams *teams);

/* wire.c: the emulator's side of the above. */
void wire_take(const struct source_trial *trial, struct team_flow *flow,
               const struct record *record);
void wire_settle(const struct teams *teams, struct team *team);

/* A QP has at most `depth` messages under way, but the records of two may tie in time. */
static inline struct pending *team_pending(const struct team_flow *flow, uint64_t message)
{
    return &flow->pending[message % (2 * (uint64_t)flow->team->conf->depth)];
}

static inline uint64_t team_completed(const struct team *team)
{
    return layer_count(&team->layers[LAYER_TOTAL]);
}

/* Of completions: what was only posted counts for nothing. */
struct estimate team_rate(const struct team *team);

/* The requests that its rate asks for. */
double team_offered(const struct team *team);

/* The share of the submit threads' time that they spent in post calls. */
double team_busy(const struct team *team);
