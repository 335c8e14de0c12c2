/* A device's parameters: one table of names behind `model.`, `declared.` and `measured`. */
#pragma once

#include "common/config/types.h"

#define HEADROOM_ENOUGH_BYTES (UINT64_C(1) << 40)

enum np_scope {
    NP_SCOPE_QP,
    NP_SCOPE_SOURCE_IP,
    NP_SCOPE_PORT,
    NP_SCOPE_SOURCE_QPN
};
enum rp_scope {
    RP_SCOPE_QP,
    RP_SCOPE_DEST_IP
};
enum rp_controller {
    CONTROLLER_DCQCN,
    CONTROLLER_RTT,
    CONTROLLER_WINDOW,
    CONTROLLER_NONE,
    CONTROLLER_OTHER /* measured or declared; the model has no such controller */
};
enum rp_recovery {
    RECOVERY_GO_BACK_N,
    RECOVERY_SELECTIVE
};
enum mark_point {
    MARK_ENQUEUE,
    MARK_DEQUEUE
};
enum scheduler {
    SCHEDULER_FIFO,
    SCHEDULER_VOQ
};

struct np_params {
    uint64_t cnp_interval_ns;
    int limiter_scope;     /* enum np_scope */
    uint64_t cnp_capacity; /* a second; 0 ("unlimited") is no limit */
    bool cnp_on_nak;
    uint64_t nak_latency_ns;
    uint64_t drain_rate_bps; /* 0 ("unlimited") is no limit */
    uint32_t reorder_window; /* packets */
};

struct rp_params {
    double first_cut;
    uint64_t decrease_period_ns;
    uint64_t alpha_half_life_ns;
    uint64_t increase_period_ns;
    uint64_t byte_reset_bytes; /* 0 ("off"): no byte counter */
    uint64_t ai_rate_bps, hai_rate_bps, min_rate_bps;
    int limiter_scope; /* enum rp_scope */
    uint64_t nak_reaction_ns;
    uint64_t ack_timeout_ns; /* 0 ("qp") is the QP's setting */
    uint64_t ets_latency_ns;
    int controller; /* enum rp_controller */
    uint64_t target_rtt_ns;
    bool clamp_target;
    int recovery; /* enum rp_recovery */
    bool heeds_pause;
};

struct cp_params {
    uint64_t rate_bps;
    uint64_t buffer_bytes, kmin_bytes, kmax_bytes;
    double pmax;
    int mark_point;          /* enum mark_point */
    int scheduler;           /* enum scheduler */
    uint64_t xoff_bytes;     /* 0 ("auto"): an equal part of the buffer */
    uint64_t headroom_bytes; /* or HEADROOM_ENOUGH_BYTES */
};

struct device_params {
    struct np_params np;
    struct rp_params rp;
    struct cp_params cp;
};

/* `declared.`: only the keys that the testbed states count. */
struct declared {
    struct device_params params;
    uint64_t stated; /* a bit for each row of the table */
};
