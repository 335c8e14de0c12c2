/* Undoes what a stage leaves when it is killed at any instant, and accounts for the mbufs. */
#pragma once

#include <jansson.h>

#include "common/shm/stage.h"

/* The slot's process is dead, and no successor has begun. Returns the mbufs taken back. */
uint32_t repair_after(struct control *control, struct slot *slot);

/* Where the mbufs are now: {total, free, queued, held, reclaimed}. */
json_t *repair_count_mbufs(const struct control *control, uint64_t reclaimed);
