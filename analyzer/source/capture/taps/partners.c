#include "analyzer/source/capture/taps/partners.h"

#include <stdlib.h>

#include "common/util/array.h"
#include "common/util/sort.h"

#define REACH 3U /* sights that are tried on each side of the expected time */
#define SCAN_MAX 16U
#define CONTESTED_MAX 64U /* more sights than this, such as a flow's CNPs, go in order of time */
#define SLACK_NS 3e3

const struct track *tracks_nearest(const struct tracks *tracks, uint64_t second_ns)
{
    const struct track *best = NULL;

    for (const struct track *track = tracks->rows; track < tracks->rows + tracks->count; track++)
        if (!best ||
            fabs(since(track->second_ns, second_ns)) < fabs(since(best->second_ns, second_ns)))
            best = track;
    return best;
}

static uint64_t expected_lag_ns(const struct host_pair *pair, const struct sight *second,
                                const struct tracks *before)
{
    const struct pair_way *way = &pair->ways[second->from];
    const struct lag_bins *bins = &pair->bins[second->from];
    uint64_t time_ns = second->record.time_ns;
    const struct track *track = tracks_nearest(before, time_ns);

    if (second->position == POSITION_CNP && bins->count)
        return lag_bins_floor(bins, second->from ? time_ns : time_ns - way->lag_ns);
    return track ? track->second_ns - track->first_ns : way->lag_ns;
}

static size_t first_from(const struct sight *sights, size_t count, uint64_t time_ns)
{
    size_t low = 0;

    while (low < count) {
        size_t middle = (low + count) / 2;

        if (since(sights[middle].record.time_ns, time_ns) < 0)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

static bool may_be_first(const struct pair_way *way, const struct sight *sights, size_t first,
                         size_t second)
{
    if (first == second || sights[first].side == !sights->from)
        return false;
    return sights[first].side != SIDE_UNKNOWN || sights[second].side != SIDE_UNKNOWN ||
           (first > second) == way->backwards;
}

static void propose(const struct host_pair *pair, const struct sight *sights, size_t count,
                    size_t second, const struct tracks *before, GArray *candidates)
{
    uint64_t due_ns =
        sights[second].record.time_ns - expected_lag_ns(pair, &sights[second], before);
    size_t start = first_from(sights, count, due_ns);

    for (size_t later = 0; later < 2; later++)
        for (size_t step = 0, found = 0; step < SCAN_MAX && found < REACH; step++) {
            size_t first = later ? start + step : start - 1 - step;

            if (first >= count)
                break;
            if (!may_be_first(&pair->ways[sights->from], sights, first, second))
                continue;
            struct candidate candidate = { (uint32_t)first, (uint32_t)second, 0,
                                           fabs(since(sights[first].record.time_ns, due_ns)) };

            /* Without labels, the earliest sight that is still free is surely the earlier tap's. */
            if (count > CONTESTED_MAX && sights[second].side == SIDE_UNKNOWN)
                candidate.turn = MIN(candidate.first, candidate.second);
            g_array_append_val(candidates, candidate);
            found++;
        }
}

static int likeliest_first(const void *first, const void *second)
{
    const struct candidate *a = first, *b = second;

    if (a->turn != b->turn)
        return a->turn < b->turn ? -1 : 1;
    if (a->error_ns != b->error_ns)
        return a->error_ns < b->error_ns ? -1 : 1;
    return COMPARE(a->first, b->first);
}

/* Whether the lag is like those of requests and replies. A CNP may have a shorter queue. */
static bool is_usual(const struct taps *taps, const struct sight *first, const struct sight *second,
                     size_t count)
{
    const struct host_pair *pair = taps_pair(taps, first->pair);
    const struct pair_way *way = &pair->ways[first->from];
    double size_ns = fabs(since(second->record.time_ns, first->record.time_ns));
    double least_ns = (double)way->least_size_ns, most_ns = (double)way->most_size_ns;
    double slack_ns = (most_ns - least_ns) / 2 + 4 * taps->resolution_ns + SLACK_NS;

    /* Two sights of a frame that was never seen again have no other explanation. */
    if (count == 2)
        slack_ns +=
            fabs(since(pair->ways[0].least_size_ns, pair->ways[1].least_size_ns)) + least_ns / 16;
    double quicker_ns = first->position == POSITION_CNP ? fmin(least_ns / 2, (double)NS_PER_MS) : 0;

    return size_ns >= least_ns - slack_ns - (way->backwards ? 0 : quicker_ns) &&
           size_ns <= most_ns + slack_ns + (way->backwards ? quicker_ns : 0);
}

/* With no lag yet, the first sights of the two taps are taken for one frame. */
static void guess_lag(struct pair_way *way, const struct sight *sights, size_t count)
{
    for (size_t i = 1; i < count && !way->has_lag && sights->side != SIDE_UNKNOWN; i++)
        if (sights[i].side == !sights->side) {
            way->lag_ns = sights[i].record.time_ns - sights->record.time_ns;
            way->lag_ns = sights->side == sights->from ? way->lag_ns : -way->lag_ns;
            return;
        }
}

void partners_find(struct taps *taps, struct sight *sights, size_t count,
                   const struct tracks *before, bool arrived, uint32_t *partners)
{
    struct host_pair *pair = taps_pair(taps, sights->pair);
    struct pair_way *way = &pair->ways[sights->from];
    GArray *candidates = g_array_set_size(taps->candidates, 0);
    double best_error_ns = 0;
    bool any = false, doubted = false;

    guess_lag(way, sights, count);
    for (size_t i = 0; i < count; i++) {
        partners[i] = PARTNER_NONE;
        if (count > 1 && sights[i].side != sights->from)
            propose(pair, sights, count, i, before, candidates);
    }
    if (candidates->len > 1)
        qsort(candidates->data, candidates->len, sizeof(struct candidate), likeliest_first);
    EACH_OF (const struct candidate, next, candidates) {
        struct sight *first = &sights[next->first], *second = &sights[next->second];
        bool labelled = first->side != SIDE_UNKNOWN && second->side != SIDE_UNKNOWN;

        if (partners[next->first] != PARTNER_NONE || partners[next->second] != PARTNER_NONE) {
            /* It fits about as well as the best one, which it contradicts. */
            doubted |= !pair->labelled && !sights->reply && next->error_ns <= 2 * best_error_ns;
            continue;
        }
        if (!labelled && !(arrived && !any) && !is_usual(taps, first, second, count))
            continue;
        partners[next->first] = next->second;
        partners[next->second] = next->first;
        first->side = sights->from;
        second->side = !sights->from;
        best_error_ns = any ? best_error_ns : next->error_ns;
        any = true;
        taps->matched++;
    }
    taps->doubtful += doubted;
}
