/* One port of the host, and the operations that each kind in common/config/port_kind.h supplies. */
#pragma once

#include <rte_ethdev.h>

#include "common/config/port_kind.h"
#include "common/machine/device.h"
#include "common/shm/stage.h"

/* The first member of a kind's own state, if it has any. */
struct port {
    const struct port_kind *kind;
    const struct port_ops *ops;
    uint32_t index;
    const struct port_conf *conf;
    const struct testbed *testbed;
    struct device kernel; /* the kernel's names for it */
    struct control *control;
    struct shm_port *shared;
    struct stage *stage; /* the primary's, which counts for it */
    json_t *notes;       /* what the user should know, as sentences */

    /* create() may set these. */
    struct rte_eth_conf eth;
    int socket;              /* where its queues and pools belong, or SOCKET_ID_ANY */
    uint32_t frame_bytes;    /* the longest for which its driver wants room, or 0 */
    uint64_t settle_ns;      /* the least time from started() to settled() */
    bool isolated;           /* the kernel keeps it too, and we get what our rules match */
    struct roce_mac nic_mac; /* a PCI function's own */

    /* Only on a real fabric. */
    bool link_was_down;            /* one of the host's interfaces was, before DPDK opened it */
    struct neighbours *neighbours; /* NULL once there is nothing to listen for */
    uint64_t answers_counted;
    uint64_t fillers_seen; /* at the trial's load */
};

/* In the order of their calls. Only create() is required. */
struct port_ops {
    size_t state_bytes; /* 0: a struct port */
    /* What EAL must probe for it, as EAL's -a takes it. Before the control block exists. */
    char *(*eal_device)(const struct port *port);
    /* Returns the DPDK port's id. Sets its pacer, if that is not the clock, and its timestamps. */
    int (*create)(struct port *port, struct error *err);
    int (*before_start)(struct port *port, struct error *err); /* its queues are set up */
    int (*started)(struct port *port, struct error *err);      /* and so are all other ports */
    int (*settled)(struct port *port, struct error *err);   /* its addresses are known to be free */
    void (*tend)(struct port *port);                        /* every few milliseconds */
    void (*describe)(const struct port *port, json_t *row); /* adds to its row of `status` */
    int (*load)(struct port *port, struct error *err);      /* the plan is in the control block */
    void (*arm)(struct port *port);
    /* Returns its row of the trial's `pci_ports`. Sets `fault` if its link made the trial void. */
    json_t *(*drain)(struct port *port, struct error *fault);
    void (*close)(struct port *port); /* before DPDK stops it; also after a failed create() */
};

#define X(kind, ...) extern const struct port_ops port_ops_##kind;
PORT_KIND_TABLE(X)
#undef X

/* For create(): a port of one of DPDK's virtual drivers. */
int port_create_virtual(const struct port *port, const char *driver, const char *arguments,
                        struct error *err);

/* Sets up its queues, their pools and tx's templates, and starts it. */
int port_start(struct port *port, struct error *err);

/* Whether any flow of the plan has an end on it. */
bool port_is_used(const struct port *port);

/* Whether a PCI port's emulated hosts have another MAC than the NIC. */
static inline bool port_has_second_mac(const struct port *port)
{
    return port->kind->target == TARGET_PCI &&
           memcmp(&port->shared->mac, &port->nic_mac, sizeof(port->nic_mac)) != 0;
}

#define port_note(port, ...) json_array_append_new((port)->notes, json_sprintf(__VA_ARGS__))
