/* `model.`: the emulated device's settings (keys_device.c). Only the primary may act on them. */
#pragma once

#include "common/config/device_params.h"

#define MODEL_CLASSES 8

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

struct model_conf {
    struct device_params params; /* model.np., model.rp., model.cp. */
    struct fault_conf fault;
    struct host_costs host;
    struct outage_conf outage;
    uint64_t noise_ns;
    uint64_t link_delay_ns;
    uint32_t alike_nics;
    bool silent;
    bool congestion_control;
    /* `model.switch.`: */
    uint32_t weights[MODEL_CLASSES]; /* by DSCP / 8; class 6 is strict */
    uint32_t group_ports;            /* ingress ports that share one VOQ */
    uint32_t paths;                  /* 1 or 2, hashed, each with an equal part of the egress */
    bool pfc;
};
