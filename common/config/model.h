/* `model.`: the emulated device's settings (keys_device.c). Only the primary may act on them. */
#pragma once

#include "common/config/device_params.h"
#include "common/roce/wire.h"

#define MODEL_CLASSES 8
#define MODEL_PATHS_MAX 8

enum dcqcn_variant {
    DCQCN_CONNECTX,
    DCQCN_SIGCOMM15,
    DCQCN_NS3
};

enum fault_condition {
    FAULT_ALWAYS,
    FAULT_QPS,
    FAULT_SENDERS,
    FAULT_MTU
};

/* `model.fault.`: one parameter that differs while a condition holds. */
struct fault_conf {
    char key[CONFIG_NAME_MAX];    /* "": no fault */
    char value[CONFIG_NAME_MAX];  /* as that key takes it; a number or a flag may be unquoted */
    char when[CONFIG_NAME_MAX];   /* "": always; else such as "qps >= 48" */
    char device[CONFIG_NAME_MAX]; /* "": every device; else a NIC's name */
    /* Derived on loading: */
    enum fault_condition condition;
    uint32_t threshold;
    struct device_params params; /* the model's, with the fault applied */
};

/* `model.host.`: what the host of the model's NICs takes to do a worker's work. */
struct host_costs {
    uint64_t post_ns, post_each_ns, lock_ns;
    uint64_t completion_ns, reap_ns;
    uint64_t tail_ns;
    double tail_share;
};

/* `model.outage.`: tester's ports that are cut off for a while in each trial. */
struct outage_conf {
    char (*ports)[CONFIG_NAME_MAX];
    size_t port_count;
    uint64_t from_ns, until_ns; /* the latter may be TIME_NEVER */
    bool silent;
    uint32_t port_mask; /* derived on loading */
};

/* `model.tester.`: the flaws of a real tester. */
struct tester_flaws {
    uint64_t clock_offset_ns, lead_ns, tick_ns;
    uint64_t max_pps; /* of one lane, each way; 0 ("unlimited") is no limit */
    bool pause_frames;
};

/* `model.tap.`: captures of NICs' links, which nothing in a run reads. */
struct tap_conf {
    char (*nics)[CONFIG_NAME_MAX];
    size_t nic_count;
    char folder[CONFIG_TEXT_MAX];
    uint32_t snap_bytes; /* 0: whole frames */
    uint32_t nic_mask;   /* derived on loading */
};

/* An entry of `model.faults`. */
struct fleet_fault {
    char at[2 * CONFIG_NAME_MAX];
    double rate, loss;
    uint64_t delay_ns;
};

/* `model.fleet.` and `model.faults`: the leaf-spine of a scan. */
struct fleet_conf {
    uint32_t leaf_hosts, spines;
    uint64_t uplink_bps; /* 0: link.rate */
    uint64_t seed;
    double scatter, hiccups, loss;
    bool lldp, traceroute, shuffled;
    char down[CONFIG_TEXT_MAX], busy[CONFIG_TEXT_MAX];
    struct fleet_fault *faults;
    size_t fault_count;
};

struct model_conf {
    struct device_params params; /* model.np., model.rp., model.cp. */
    struct fault_conf fault;
    struct fault_conf *exceptions; /* they apply in turn, and then the fault */
    size_t exception_count;
    struct fleet_conf fleet;
    struct host_costs host;
    struct outage_conf outage;
    struct tester_flaws tester;
    struct tap_conf tap;
    uint64_t noise_ns;
    uint64_t link_delay_ns;
    uint32_t alike_nics;
    uint32_t path_mtu_bytes; /* 0: none */
    bool silent;
    bool congestion_control;
    int dcqcn; /* enum dcqcn_variant */
    /* `model.switch.`: */
    uint32_t weights[MODEL_CLASSES]; /* by DSCP / 8; class 6 is strict */
    uint32_t group_ports;            /* ingress ports that share one VOQ */
    uint32_t paths;                  /* each with an equal part of the egress */
    double loss;
    bool pfc, spray, shared_buffer;
};

/* The most frames that a port gets ahead of their time. What rx makes of them waits in a ring. */
#define MODEL_FRAMES_AHEAD 8192U
/* So long a time is always allowed: the ring holds two such windows of full packets at 800 Gb/s. */
#define MODEL_LOOKAHEAD_MIN_NS (50 * NS_PER_US)

/* How far the model runs ahead of the tester: one link delay, unless that holds too many frames. */
static inline uint64_t model_lookahead_ns(const struct model_conf *model, uint64_t link_bps)
{
    uint64_t least_ps = ether_wire_ps(ether_wire_bytes(ETHER_FRAME_MIN), link_bps);

    return min_u64(model->link_delay_ns,
                   max_u64(MODEL_FRAMES_AHEAD * least_ps / PS_PER_NS, MODEL_LOOKAHEAD_MIN_NS));
}

static inline bool model_has_controller(const struct model_conf *model, enum rp_controller kind)
{
    for (size_t i = 0; i < model->exception_count; i++)
        if (model->exceptions[i].params.rp.controller == (int)kind)
            return true;
    return model->params.rp.controller == (int)kind ||
           model->fault.params.rp.controller == (int)kind;
}
