/* The PSNs that a requester has used: all up to the highest, but for a bounded list of holes. */
#pragma once

#include "common/roce/psn.h"
#include "common/util/base.h"

/*
 * Beyond the first number of holes, the oldest counts as used, unless it is known to be still
 * owed. Those may reach the second number, while all sets together have room.
 */
#define PSN_SET_HOLES_USUAL 256U
#define PSN_SET_HOLES_MAX 16384U

struct psn_hole {
    int64_t first, last;
};

/* All zero is empty. Positions are PSNs that do not wrap. */
struct psn_set {
    int64_t first, highest;
    struct psn_hole *holes; /* in rising order */
    uint16_t hole_count, hole_room;
    bool started, answered;
    int64_t acknowledged;    /* if `answered` */
    uint64_t forgotten_psns; /* of holes that were acknowledged, and then left the list */
};

static inline int64_t psn_set_position(const struct psn_set *set, uint32_t psn)
{
    return set->highest + psn_diff(psn, (uint32_t)set->highest);
}

int psn_set_add_unordered(struct psn_set *set, uint32_t psn);

/* Adds `count` PSNs from `psn` on, if they are just the next ones. */
static inline bool psn_set_extend(struct psn_set *set, uint32_t psn, uint32_t count)
{
    if (!set->started || psn != psn_add((uint32_t)set->highest, 1))
        return false;
    set->highest += count;
    return true;
}

/* Returns 1 if the set already held the PSN, and 0 if not. */
static inline int psn_set_add(struct psn_set *set, uint32_t psn)
{
    return psn_set_extend(set, psn, 1) ? 0 : psn_set_add_unordered(set, psn);
}

static inline void psn_set_acknowledge(struct psn_set *set, int64_t position)
{
    if (!set->answered || position > set->acknowledged)
        set->acknowledged = position;
    set->answered = true;
}

/* How many PSNs from `first` to `last` lie in its holes. */
uint64_t psn_set_missing(const struct psn_set *set, int64_t first, int64_t last);

void psn_set_free(struct psn_set *set);
