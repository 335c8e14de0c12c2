/* A real port's times: what stamps its frames, and what paces them. */
#pragma once

#include "primary/nic/real_port.h"

/* Once a PCI port is started. */
void timing_open(struct real_port *port, const struct control *control);

/* Reads the clock if that is due, and takes rx's samples. */
void timing_tend(struct real_port *port, const struct control *control);

/* Sets the shared clock, rx_timestamps and the pacer; `plan` is NULL before the first trial. */
int timing_begin(struct real_port *port, const struct control *control, const struct plan *plan,
                 struct error *err);

/* Returns the bound on the error of the trial's timestamps. */
uint64_t timing_end(struct real_port *port, const struct control *control);

/* "dpdk", "verbs", "sightings", or "none" for frames timed when rx polls. */
const char *timing_source(const struct real_port *port);
