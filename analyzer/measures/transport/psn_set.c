#include "analyzer/measures/transport/psn_set.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static void remove_hole(struct psn_set *set, size_t index)
{
    set->hole_count--;
    memmove(&set->holes[index], &set->holes[index + 1],
            (set->hole_count - index) * sizeof(*set->holes));
}

static int insert_hole(struct psn_set *set, size_t index, struct psn_hole hole)
{
    if (hole.first > hole.last)
        return 0;
    if (set->hole_count == set->hole_room) {
        uint16_t room = (uint16_t)min_u64(set->hole_room * 2U + 2, PSN_SET_HOLES_MAX + 1);
        struct psn_hole *holes = reallocarray(set->holes, room, sizeof(*holes));

        if (!holes)
            return -ENOMEM;
        set->holes = holes;
        set->hole_room = room;
    }
    memmove(&set->holes[index + 1], &set->holes[index],
            (set->hole_count - index) * sizeof(*set->holes));
    set->holes[index] = hole;
    if (++set->hole_count > PSN_SET_HOLES_MAX)
        remove_hole(set, 0);
    return 0;
}

static int fill(struct psn_set *set, size_t index, int64_t position)
{
    struct psn_hole above = { position + 1, set->holes[index].last };

    if (position > set->holes[index].first) {
        set->holes[index++].last = position - 1;
    } else {
        remove_hole(set, index);
    }
    return insert_hole(set, index, above);
}

int psn_set_add_unordered(struct psn_set *set, uint32_t psn)
{
    int64_t position = psn_set_position(set, psn);
    size_t index = set->hole_count;

    if (!set->started) {
        *set = (struct psn_set){ .first = psn, .highest = psn, .started = true };
        return 0;
    }
    if (position > set->highest) {
        struct psn_hole skipped = { set->highest + 1, position - 1 };

        set->highest = position;
        return insert_hole(set, set->hole_count, skipped);
    }
    if (position < set->first) {
        struct psn_hole skipped = { position + 1, set->first - 1 };

        set->first = position;
        return insert_hole(set, 0, skipped);
    }
    while (index && set->holes[index - 1].first > position)
        index--;
    return index && position <= set->holes[index - 1].last ? fill(set, index - 1, position) : 1;
}

void psn_set_free(struct psn_set *set)
{
    free(set->holes);
    *set = (struct psn_set){ 0 };
}
