/* Which CPUs the calling thread may run on. */
#pragma once

#include "common/shm/control.h"

/* Confines it to `core`, or with -1 to the host's `cores` on which no stage polls. */
int cpu_pin(const struct control *control, int32_t core, struct error *err);

/*
 * As it enters a phase. In virtual time the primary and the stages take turns, so for a trial they
 * share one CPU: waking an idle one for each round costs more than the round. Between trials the
 * kernel places them anew. A thread keeps to its own affinity, and to the host's `cores`.
 */
void cpu_pin_for_phase(const struct control *control, enum phase phase);
