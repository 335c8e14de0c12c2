/*
 * What go-back-N asks of a requester, for runs (requester.c) and captures (connections/) alike.
 * Each of those then excludes the innocent explanations that its own view of the wire leaves open.
 */
#pragma once

#include <math.h>

#include "analyzer/stats/samples.h"
#include "common/util/base.h"

/* Why a requester goes back. */
enum cue {
    CUE_NONE,
    CUE_NAK,
    CUE_RNR,
    CUE_READ_GAP, /* a response beyond a missing one implies a NAK */
    CUE_SILENCE,
    CUE_FAILURE /* it ran out of retries, and went nowhere */
};

/* A resend that the requester has been asked for. Positions are PSNs that do not wrap. */
struct resend_due {
    enum cue cue;            /* CUE_NONE: none is due */
    int64_t floor, position; /* it may resume between these */
    uint64_t time_ns;
    /*
     * Where the path reorders, the missing packet arrives after all, and the responder moves on.
     * Its NAKs are still on their way, and the requester rightly goes back as far as the oldest
     * asks.
     */
    bool withdrawn;
    int64_t withdrawn_floor;
};

struct resend {
    uint64_t wait_ns;
    bool overdue;          /* a timeout may have caused it, and not the cue */
    bool rewound, skipped; /* it began before, or after, the packet that was asked for */
};

static inline void resend_ask(struct resend_due *due, enum cue cue, int64_t floor, int64_t position,
                              uint64_t time_ns)
{
    *due =
        (struct resend_due){ cue, floor, position, time_ns, due->withdrawn, due->withdrawn_floor };
}

/* Whether a resend from there follows a NAK that was withdrawn, and not the one that is due. */
static inline bool resend_is_stale(const struct resend_due *due, int64_t position)
{
    return due->withdrawn && position >= due->withdrawn_floor &&
           (due->cue ? position < due->floor : position <= due->position);
}

static inline void resend_settle(struct resend_due *due)
{
    due->cue = CUE_NONE;
    due->withdrawn = false;
}

static inline struct resend resend_judge(const struct resend_due *due, int64_t position,
                                         uint64_t time_ns, uint64_t patience_ns)
{
    uint64_t wait_ns = excess_u64(time_ns, due->time_ns);

    return (struct resend){ .wait_ns = wait_ns,
                            .overdue = wait_ns >= patience_ns,
                            .rewound = (position < due->floor),
                            .skipped = (position > due->position) };
}

/* The responder has all before `end`. If that covers the missing packet, no resend is due. */
static inline void resend_acknowledge(struct resend_due *due, int64_t end)
{
    if (!due->cue || end <= due->position)
        return;
    if (due->cue == CUE_NAK && !due->withdrawn) {
        due->withdrawn = true;
        due->withdrawn_floor = due->floor;
    }
    due->cue = CUE_NONE;
}

/* The ACK timeout, from the waits before first resends, each of which may be off by `error_ns`. */
static inline struct estimate ack_timeout_estimate(struct samples *waits_ns, double error_ns)
{
    struct estimate wait = samples_median(waits_ns);
    /* The wire does not show where in a packet's life a timer starts. */
    double margin_ns = ceil(0.001 * wait.value) + error_ns;

    return (struct estimate){ round(wait.value), wait.low - margin_ns, wait.high + margin_ns };
}
