/* How far each port lies from the core that sends by it. */
#pragma once

#include "primary/primary.h"

/* Fills links.distance, by the trial's own description of this host. */
void numa_measure(struct control *control, const struct host_conf *host);
