#include "analyzer/measures/transport/psn_set.h"

#include <glib.h>
#include <string.h>

static void remove_hole(struct psn_set *set, size_t index)
{
    set->hole_count--;
    memmove(&set->holes[index], &set->holes[index + 1],
            (set->hole_count - index) * sizeof(*set->holes));
}

static void insert_hole(struct psn_set *set, size_t index, struct psn_hole hole)
{
    if (hole.first > hole.last)
        return;
    if (set->hole_count == set->hole_room) {
        set->hole_room = (uint16_t)min_u64(set->hole_room * 2U + 2, PSN_SET_HOLES_MAX + 1);
        set->holes = g_renew(struct psn_hole, set->holes, set->hole_room);
    }
    memmove(&set->holes[index + 1], &set->holes[index],
            (set->hole_count - index) * sizeof(*set->holes));
    set->holes[index] = hole;
    if (++set->hole_count > PSN_SET_HOLES_MAX)
        remove_hole(set, 0);
}

/* Returns false if the position lay in no hole. */
static bool fill_hole(struct psn_set *set, int64_t position)
{
    size_t index = set->hole_count;

    while (index && set->holes[index - 1].first > position)
        index--;
    if (!index || position > set->holes[index - 1].last)
        return false;
    struct psn_hole above = { position + 1, set->holes[index - 1].last };

    if (position > set->holes[index - 1].first)
        set->holes[index - 1].last = position - 1;
    else
        remove_hole(set, --index);
    insert_hole(set, index, above);
    return true;
}

int psn_set_add_unordered(struct psn_set *set, uint32_t psn)
{
    int64_t position = psn_set_position(set, psn);

    if (!set->started) {
        *set = (struct psn_set){ .first = psn, .highest = psn, .started = true };
    } else if (position > set->highest) {
        insert_hole(set, set->hole_count, (struct psn_hole){ set->highest + 1, position - 1 });
        set->highest = position;
    } else if (position < set->first) {
        insert_hole(set, 0, (struct psn_hole){ position + 1, set->first - 1 });
        set->first = position;
    } else {
        return !fill_hole(set, position);
    }
    return 0;
}

void psn_set_free(struct psn_set *set)
{
    g_free(set->holes);
    *set = (struct psn_set){ 0 };
}
