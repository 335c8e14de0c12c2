/* The host's DPDK ports, with their RX pools and TX templates. */
#pragma once

#include "primary/primary.h"

int ports_open(struct primary *primary, struct error *err);

/* Safe after a failed or missing open. */
void ports_close(struct primary *primary);

/* Ties each port's timestamps to the host's clock anew. Only between trials. */
void ports_align_clocks(struct primary *primary);
