/* Undoes what a stage leaves when it is killed at any instant, and accounts for the mbufs. */
#pragma once

#include <jansson.h>

#include "primary/primary.h"

/* The slot's process is dead, and no successor has begun. */
void repair_after(struct primary *primary, struct slot *slot);

/* Where the mbufs are now: {total, free, queued, held, reclaimed}. */
json_t *repair_count_mbufs(const struct primary *primary);
