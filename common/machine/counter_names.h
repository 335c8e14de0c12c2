/* What NICs' counters mean, by their drivers' names for them and by node_exporter's. */
#pragma once

#include "common/roce/pause.h"

#define WHOLE_LINK PAUSE_PRIORITIES
#define COUNTERS_MAX 384

enum counter_kind {
    /* For a direction, and for a priority or the whole link: */
    COUNT_PAUSES,
    COUNT_PAUSE_US,
    COUNT_CLASS_PACKETS,
    COUNT_CLASS_BYTES,
    /* For a direction: */
    COUNT_ANY_PAUSES, /* of every priority together */
    COUNT_PACKETS,
    COUNT_BYTES,
    COUNT_ROCE_PACKETS,
    /* The rest count as received. */
    COUNT_CRC_ERRORS,
    COUNT_SYMBOL_ERRORS, /* those that FEC could not correct */
    COUNT_LINK_DOWNS,
    COUNT_DISCARDS,
    COUNT_BAD_ICRCS,
    COUNT_OUT_OF_SEQUENCE,
    COUNT_NAKS,
    COUNT_IMPLIED_NAKS,
    COUNT_TIMEOUTS,
    COUNT_EARLY_RESENDS, /* by a timer that adapts, and so runs out before the ACK timeout */
    COUNT_CNPS_SENT,
    COUNT_MARKS,
    COUNT_CNPS_HANDLED,
    COUNT_CNPS_IGNORED,
    COUNT_REQUESTS,
};

enum counter_trait {
    COUNTER_OF_RDMA = 1,     /* the RDMA device has it, and not the network interface */
    COUNTER_OF_ANY_NIC = 2,  /* so it does not show that an interface can carry RoCE */
    COUNTER_SENT = 4,        /* its direction */
    COUNTER_ONLY_IF_PFC = 8, /* the driver shows it only for a priority that has PFC */
    COUNTER_TWICE = 16,      /* it rises by two for each event */
};

struct counter {
    const char *name; /* the driver's */
    enum counter_kind kind;
    unsigned traits, priority;
    unsigned id;      /* below COUNTERS_MAX */
    uint32_t ceiling; /* at which it stays, as InfiniBand's error counters do; or 0 */
};

/* By the driver's name or by node_exporter's. NULL if it is unknown. */
const struct counter *counter_named(const char *name);
