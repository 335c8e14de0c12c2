/* Watches the stages come, hang and go, clears up after each, and keeps the roster. */
#pragma once

#include "primary/primary.h"

/* Cheap enough for every loop that waits; never call it while the model runs. */
void tenancy_tend(struct primary *primary);

/* Whether the slot's last stage has ended and been cleared up after, and none has followed. */
static inline bool tenancy_is_vacant(const struct slot *slot)
{
    return slot->mended == slot->lives;
}
