/*
 * The kinds of port that a port's `device` can name. Code asks what a kind can do, and never
 * compares the text. A new kind takes a row here, and a file in primary/ports/ that defines
 * port_ops_NAME; docs/development.md shows how.
 */
#pragma once

#include <stdbool.h>

/* What follows the kind's name and a colon. */
enum port_target {
    TARGET_NONE,      /* nothing: the kernel does not know the port, and it has no link to lose */
    TARGET_INTERFACE, /* a kernel interface, such as eth0 */
    TARGET_PCI,       /* a PCI function, as pci.h reads it */
};

#define PORT_KIND_TABLE(X)                                                                         \
    X(model, .simulated = true, .can_schedule = true)                                              \
    X(null, .target = TARGET_NONE)                                                                 \
    X(pcap, .target = TARGET_INTERFACE)                                                            \
    X(pci, .target = TARGET_PCI, .has_descriptors = true, .can_schedule = true)

struct port_kind {
    const char *name;
    enum port_target target;
    bool simulated;       /* its frames go to the model, in virtual time */
    bool has_descriptors; /* a NIC's queues hold its frames, so it needs far more memory */
    bool can_schedule;    /* it may be able to send each frame at its timestamp */
};

/* In the order of the table. */
extern const struct port_kind port_kinds[];

/* The kind that a `device` names. NULL if none, which a loaded testbed's port never has. */
const struct port_kind *port_kind_of(const char *device);

/*
 * The part of a port's or a NIC's `device` that is the operator's own name for it, within `device`:
 * "eth0" of "pcap:eth0", all of "mlx5_0", and "" of "model" or of a PCI address.
 */
const char *port_target_of(const char *device);

/* Why no port can be made of that `device`, to follow `device is "TEXT"; `. NULL if one can. */
const char *port_device_refusal(const char *device);
