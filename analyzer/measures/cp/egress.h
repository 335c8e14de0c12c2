/* The queue that the busiest QP passed through, rebuilt from when each packet came and left. */
#pragma once

#include "analyzer/measures/cp/transits.h"

/* Whether a QP waits in the same queue as the busiest one. */
enum queue_sharing {
    QUEUE_UNKNOWN, /* too few of its packets met a queue */
    QUEUE_SHARED,
    QUEUE_APART,
};

struct queue_use {
    uint64_t sent, bytes, lost, marked, overtaken;
    uint64_t calm;          /* its packets that came before the busiest QP was held up */
    uint64_t compared;      /* those that came while it was */
    double calm_ns;         /* by how much the former waited longer than the busiest QP's, in sum */
    double own_ns, main_ns; /* the waits of the latter, and the busiest QP's at the same times */
    int64_t floor_ns;       /* by which its path is longer than the shortest */
    int64_t peak_ns;        /* its longest wait, that floor included */
    enum queue_sharing queue;
    bool other_port; /* bound for another egress than the busiest QP */
    bool elsewhere;  /* on another path, so that it takes nothing from this egress */
    bool unrelated;  /* of another class or to another port, so that it is apart on any switch */
};

/* Depths are sums over `queues`. */
struct egress {
    bool formed;      /* a queue stood for long enough to show its rate */
    bool closed_loop; /* flows that are left out may fill it too, so it counts as not formed */
    struct estimate rate_bps;
    uint32_t peak_bytes;
    double depth_error_bytes; /* by which every depth may be off */
    double blur_bytes;        /* by which one depth in ten may be off */
    /* The overload: from when a queue stood until it was last near its peak. */
    int64_t from_ns, until_ns;
    bool sprayed;    /* one QP's packets take several paths */
    unsigned queues; /* that they then fill side by side; 0 if that does not show */
    /* Set by shared_queue_find(): */
    struct queue_use *flows; /* one for each, until the trial is over */
    uint32_t busiest;
    bool several_paths;  /* the source port chooses among them */
    double noise_ns;     /* by which the delay of the unloaded path varies */
    double peak_wait_ns; /* of the busiest QP */
};

/*
 * Settles the transits. Then it sets each packet's depths, and takes the noise off its wait and off
 * its time of arrival. Their difference is when the packet entered, on the receiver's clock.
 */
struct egress egress_trace(struct transits *transits, struct result *result);

/* Why nothing can be said of a switch whose queue never formed. */
static inline const char *egress_why_no_queue(const struct egress *egress)
{
    return egress->closed_loop ? TRANSITS_CLOSED_LOOP
                               : "no queue formed; offer more than the egress carries, for longer "
                                 "or from more senders";
}

/* Why a depth is only a bound where `queues` is 0. */
#define EGRESS_UNCOUNTED                                                                           \
    "packets are sprayed over paths that could not be counted, so only their sum shows"

#define EGRESS_PATHS_TOPIC                                                                         \
    ((struct topic){ "cp.paths", "", "paths with a queue of their own", NULL })

/* Writes the observed "paths", with which a search steers its flows. */
void egress_observe_paths(const struct egress *egress, struct result *result);

/* In egress_charts.c. Each returns its chart. */
json_t *egress_draw_depths(const struct transits *transits, struct result *result);
json_t *egress_draw_delays(const struct transits *transits, struct result *result);
json_t *egress_draw_rates(const struct transits *transits, struct result *result);
json_t *egress_draw_losses(const struct transits *transits, uint16_t sender, struct result *result);

/* The steps of egress_trace(), in shared_queue.c and egress_rate.c. */
void shared_queue_find(struct transits *transits, const struct source_trial *trial,
                       struct egress *egress);
bool egress_find_rate(const struct transits *transits, double standing_ns, struct egress *egress);
unsigned egress_count_queues(const struct transits *transits, const struct egress *egress);

static inline bool egress_queues(const struct egress *egress, uint32_t flow)
{
    return !egress->flows[flow].elsewhere && egress->flows[flow].queue != QUEUE_APART;
}

/* One queue's part of a depth. */
static inline struct estimate egress_per_queue(const struct egress *egress, struct estimate bytes)
{
    double queues = egress->queues;

    return (struct estimate){ queues > 0 ? round(bytes.value / queues) : NAN,
                              queues > 0 ? floor(bytes.low / queues) : NAN,
                              ceil(bytes.high / fmax(queues, 1)) };
}
