/*
 * Notices, at little cost, that a capture may hold two taps. One tap seldom sees a reply again, and
 * a rotated set seldom has a PSN in two files. A false alarm costs only time: two_taps.h decides.
 */
#pragma once

#include "analyzer/source/capture/copies.h"
#include "common/roce/psn.h"

#define OVERTAKEN_MAX_NS (250 * NS_PER_US) /* paths differ by less */

/* Of one direction's requests, or its replies. Starts zeroed. */
struct repeats {
    uint64_t fresh, again;
    uint64_t long_after; /* those of `again` that a later PSN had long passed */
    uint64_t top_ns, aged_ns;
    uint32_t top, aging, old; /* the highest PSN: now, at `aged_ns`, and well before that */
    uint32_t place, latest_again;
};

static inline void repeats_see(struct repeats *repeats, const struct record *record, uint32_t place,
                               bool reply)
{
    int32_t ahead = psn_diff(record->psn, repeats->top);

    if (ahead > 0 || !repeats->fresh) {
        if (!repeats->fresh++)
            repeats->old = repeats->aging = repeats->latest_again = (record->psn - 1) & PSN_MASK;
        if (record->time_ns > repeats->aged_ns + OVERTAKEN_MAX_NS && repeats->fresh > 1) {
            repeats->old = repeats->aging;
            repeats->aging = repeats->top;
            repeats->aged_ns = record->time_ns;
        }
        repeats->top = record->psn;
        repeats->top_ns = record->time_ns;
        repeats->place = place;
    } else if (record->psn != repeats->latest_again) {
        bool long_after = reply && ahead &&
                          (psn_diff(record->psn, repeats->old) <= 0 ||
                           record->time_ns > repeats->top_ns + OVERTAKEN_MAX_NS ||
                           record->time_ns + COPY_AT_ONCE_NS < repeats->top_ns);

        repeats->latest_again = record->psn;
        repeats->long_after += long_after && record->opcode == ROCE_ACK;
        repeats->again += place != repeats->place || long_after ||
                          (reply && !ahead && record->time_ns > repeats->top_ns + COPY_AT_ONCE_NS);
    }
}

static inline bool repeats_are_many(const struct repeats *repeats)
{
    return (repeats->again >= 2 && repeats->again * 8 >= repeats->fresh) ||
           repeats->long_after >= 8;
}

/* Nothing else explains them. */
static inline bool repeats_are_sure(const struct repeats *repeats)
{
    return repeats->again >= 64 && repeats->again * 2 >= repeats->fresh;
}
