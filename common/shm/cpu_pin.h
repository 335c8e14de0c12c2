/*
 * In virtual time the primary and the stages take turns, so for a trial they share one CPU: waking
 * an idle one for each round costs more than the round. Between trials the kernel places them anew.
 */
#pragma once

#include "common/shm/control.h"

/* For the calling thread, as it enters a phase. It keeps to its own affinity and to `cores`. */
void cpu_pin_follow(const struct control *control, enum phase phase);
