/* What a trial shows of each worker group: the workers of one group of flows on one sender NIC. */
#pragma once

#include "analyzer/measures/host/layer.h"
#include "analyzer/source/channel.h"
#include "common/plan/workers.h"

#define RATE_SLICES 16U

/* A message under way. The first four times are on the host's clock, the last on the tester's. */
struct pending_message {
    uint64_t called_ns, returned_ns, waited_ns, completed_ns;
    uint64_t arrived_ns; /* at the emulator */
    uint32_t message;
    uint8_t seen, flags;
};

struct worker_flow {
    struct worker_group *group;      /* NULL: it has no workers, and probes no path of theirs */
    struct pending_message *pending; /* by message number; NULL for a probe */
    uint64_t packets;                /* the next that is expected, counted from the flow's first */
    uint64_t answered;               /* messages */
    uint64_t probed_ns[2 * PLAN_PROBES];
};

/* The layers hold only requests that succeeded, so each has the same ones. */
struct worker_group {
    struct worker_group *next;
    struct flow_conf conf;
    uint64_t rate_bps;                     /* asked of all senders of these flows together */
    uint32_t flows_index, message_packets; /* the former among the plan's groups */
    const char *name, *device;
    uint64_t start_ns, stop_ns;
    double message_bits; /* on the wire */
    double link_rate;    /* messages a second, as are all rates here */
    double offered_rate;

    struct layer layers[LAYER_COUNT];
    struct layer signalled; /* LAYER_COMPLETION of those that wait for no later request */
    struct layer round_trips;
    uint64_t posted, completed, failed;
    uint64_t held; /* requests that waited for room on their QP */
    uint64_t in_calls_of[SCENARIO_BATCH_MAX + 1];
    double posting_ns;
    uint64_t last_completion_ns, last_packet_ns;
    uint64_t slices[RATE_SLICES]; /* completions */
    const char *wire_doubt;       /* why the wire may be what slows it; or NULL */

    /* Set by worker_groups_settle(): */
    struct estimate rate; /* of completions */
    double offered;       /* the requests that its rate asks for */
    double busy_share;    /* of the submit threads' time, spent in post calls */
};

/* They last as long as the trial. */
struct worker_groups {
    const struct source_trial *trial;
    struct worker_group *list;
    struct worker_flow *flows;
};

void worker_groups_open(struct worker_groups *groups, const struct source_trial *trial);
void worker_groups_take(struct worker_groups *groups, const struct record *records, size_t count);
void worker_groups_settle(struct worker_groups *groups);

/* In wire_time.c: the same two for the frames that the emulator saw. */
void wire_take(const struct source_trial *trial, struct worker_flow *flow,
               const struct record *record);
void wire_settle(const struct worker_groups *groups, struct worker_group *group);

/* A QP has at most `depth` messages under way, but the records of two may tie in time. */
static inline struct pending_message *pending_message(const struct worker_flow *flow,
                                                      uint64_t message)
{
    return &flow->pending[message % (2 * (uint64_t)flow->group->conf.depth)];
}

/* The settings in which two groups may differ and still be compared. */
enum varied_setting {
    VARY_WORKERS = 1 << 0, /* and QPs */
    VARY_BATCHING = 1 << 1,
    VARY_LOOP = 1 << 2, /* and depth */
};

bool differ_only_in(const struct worker_group *a, const struct worker_group *b, unsigned varied);
