/*
 * The congestion controllers of the model's NICs. Each rate limiter has one. A new controller takes
 * a file in this folder that defines its `struct controller_ops`, and a row in controller.c.
 *
 * A controller has no timer. Each hook first catches up with the time that it is given, so an idle
 * limiter costs nothing. Rates and byte counts are of wire bytes.
 */
#pragma once

#include <math.h>
#include <string.h>

#include "common/config/model.h"

/* The first member of every controller's state, and all that the NIC reads of it. */
struct controller {
    const struct rp_params *params;
    double line_bps, rate_bps;
    uint64_t rise_ps;      /* when time alone next raises the rate, or TIME_NEVER */
    double window_packets; /* a QP sends only while fewer are unacknowledged */
};

/* The state starts at line rate with no window, and otherwise zeroed. Any hook may be NULL. */
struct controller_ops {
    size_t state_bytes;
    bool has_scope; /* rp.limiter_scope holds; otherwise each QP has a limiter of its own */
    void (*init)(struct controller *controller);
    /* Brings rate_bps and rise_ps up to date, before the NIC reads them. */
    void (*advance)(struct controller *controller, uint64_t now_ps);
    /* A packet leaves, at the time of the last advance(). */
    void (*on_send)(struct controller *controller, uint32_t wire_bytes);
    void (*on_cnp)(struct controller *controller, uint64_t now_ps);
    /* A response has acknowledged that many more packets. */
    void (*on_ack)(struct controller *controller, uint64_t now_ps, uint64_t packets);
    /* From a packet that asked for an ACK to that ACK. A QP times a few at once, and no resend. */
    void (*on_round_trip)(struct controller *controller, uint64_t now_ps, uint64_t round_trip_ps);
    /* A QP is about to resend, after a NAK or a timeout. */
    void (*on_loss)(struct controller *controller, uint64_t now_ps);
};

/* The controller of a NIC with those parameters. */
const struct controller_ops *controller_choose(const struct model_conf *conf,
                                               const struct rp_params *params);

/* `state` has room for ops->state_bytes. */
static inline struct controller *controller_init(const struct controller_ops *ops, void *state,
                                                 const struct rp_params *params, uint64_t line_bps)
{
    struct controller *controller = memset(state, 0, ops->state_bytes);

    *controller =
        (struct controller){ params, (double)line_bps, (double)line_bps, TIME_NEVER, INFINITY };
    if (ops->init)
        ops->init(controller);
    return controller;
}

/* The time that those bytes take at the present rate. */
static inline uint64_t controller_gap_ps(const struct controller *controller, uint32_t wire_bytes)
{
    return (uint64_t)(wire_bytes * 8e12 / controller->rate_bps + 0.5);
}
