#include "analyzer/measures/transport/psn_set.h"

#include <glib.h>
#include <string.h>

#define ALL_EXTRA_HOLES_MAX (1U << 20)

static size_t all_extra_holes;

static void remove_hole(struct psn_set *set, size_t index)
{
    set->hole_count--;
    memmove(&set->holes[index], &set->holes[index + 1],
            (set->hole_count - index) * sizeof(*set->holes));
}

static bool oldest_is_owed(const struct psn_set *set)
{
    return set->answered && set->holes[0].last > set->acknowledged;
}

static size_t extra_holes(const struct psn_set *set)
{
    return excess_u64(set->hole_room, PSN_SET_HOLES_USUAL);
}

/* One place is always free between calls. */
static void make_room(struct psn_set *set)
{
    bool may_grow = set->hole_room < PSN_SET_HOLES_USUAL ||
                    (set->hole_room < PSN_SET_HOLES_MAX && oldest_is_owed(set) &&
                     all_extra_holes < ALL_EXTRA_HOLES_MAX);

    if (may_grow) {
        all_extra_holes -= extra_holes(set);
        set->hole_room = (uint16_t)max_u64(set->hole_room * 2U, 2);
        all_extra_holes += extra_holes(set);
        set->holes = g_renew(struct psn_hole, set->holes, set->hole_room);
        return;
    }
    if (set->answered && !oldest_is_owed(set))
        set->forgotten_psns += (uint64_t)(set->holes[0].last - set->holes[0].first + 1);
    remove_hole(set, 0);
}

static void insert_hole(struct psn_set *set, size_t index, struct psn_hole hole)
{
    if (hole.first > hole.last)
        return;
    if (!set->hole_room)
        make_room(set);
    memmove(&set->holes[index + 1], &set->holes[index],
            (set->hole_count - index) * sizeof(*set->holes));
    set->holes[index] = hole;
    if (++set->hole_count == set->hole_room)
        make_room(set);
}

/* How many holes begin at or before a position. */
static size_t holes_up_to(const struct psn_set *set, int64_t position)
{
    size_t low = 0, high = set->hole_count;

    while (low < high) {
        size_t middle = (low + high) / 2;

        if (set->holes[middle].first > position)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

uint64_t psn_set_missing(const struct psn_set *set, int64_t first, int64_t last)
{
    int64_t missing = 0;

    for (size_t i = holes_up_to(set, last); first <= last && i && set->holes[i - 1].last >= first;
         i--)
        missing += MIN(set->holes[i - 1].last, last) - MAX(set->holes[i - 1].first, first) + 1;
    return (uint64_t)missing;
}

/* Returns false if the position lay in no hole. */
static bool fill_hole(struct psn_set *set, int64_t position)
{
    size_t index = holes_up_to(set, position);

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
    all_extra_holes -= extra_holes(set);
    g_free(set->holes);
    *set = (struct psn_set){ 0 };
}
