/* The header of each wire's filler frames, and the few that test their fate before a trial. */
#pragma once

#include "tx-engine/engine.h"

/* Once every end is bound. Fails only for want of memory. */
int fillers_open(struct engine *engine);
