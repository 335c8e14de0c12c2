/* Learns of real ports' links: from the kernel where a port has an interface, else from DPDK. */
#pragma once

#include "primary/primary.h"

struct carrier {
    int fd;          /* readable when the kernel has news; -1 if no port has an interface */
    uint32_t polled; /* a bit for each port that only DPDK knows */
    uint64_t polled_ns;
};

/* Told of a port's link, whether or not it has changed. */
typedef void carrier_listener(struct primary *primary, uint32_t port, bool up);

/* Fills links.interfaces. */
int carrier_open(struct carrier *carrier, const struct primary *primary, struct error *err);
void carrier_close(struct carrier *carrier);

/* Passes on the news in order, so that a short flap is not missed. */
void carrier_listen(struct carrier *carrier, struct primary *primary, carrier_listener *listener);

/* The same, and then asks after every port, since the kernel may sit on its news for a second. */
void carrier_survey(struct carrier *carrier, struct primary *primary, carrier_listener *listener);
