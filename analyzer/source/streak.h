/*
 * Most of a long trace is streaks: data packets in a row that differ only in time, flow, PSN and
 * aux. A measure that runs on such traces can take a streak at once, with the same outcome.
 */
#pragma once

#include <stddef.h>

#include "analyzer/source/source.h"

#define STREAK_RECORDS_MIN 3U
#define STREAK_RECORDS_MAX 256U /* so that little is lost when one is declined */

/* Its records were on the wire, and pass bin_takes(). */
struct streak {
    const struct record *first;
    uint32_t count;
    bool in_sequence;  /* all are of one flow, and each PSN is the one before it plus one */
    uint64_t aux_bits; /* set in any of them: no aux is greater */
};

/* The fields from `wire_bytes` on, which are the same throughout a streak, as one word. */
static inline uint64_t record_shape(const struct record *record)
{
    uint64_t shape;

    memcpy(&shape, (const char *)record + offsetof(struct record, wire_bytes), sizeof(shape));
    return shape;
}

/*
 * `out` is what `row` became in a batch. Copies the rows after it likewise, while they are like it
 * and not later than `until_ns`, up to `most` in all. Returns false if they are no streak, since
 * time falls among them or a flow is not below `flow_count`; `streak` still counts them.
 */
bool streak_copy(struct streak *streak, const struct record *row, struct record *out, size_t most,
                 uint64_t until_ns, uint32_t flow_count);

static inline const struct record *streak_last(const struct streak *streak)
{
    return streak->first + streak->count - 1;
}

/* These return 0 or a negative errno. The latter may instead return STREAK_DECLINED, at once. */
typedef int record_taker(void *state, const struct source_trial *trial,
                         const struct record *record);
typedef int streak_taker(void *state, const struct source_trial *trial,
                         const struct streak *streak);
#define STREAK_DECLINED 1

/* Goes through the trial's latest batch in order. A declined streak comes record by record. */
__attribute__((always_inline)) static inline int
streaks_walk(void *state, const struct source_trial *trial, const struct record *records,
             size_t count, record_taker *take_record, streak_taker *take_streak)
{
    const struct record *record = records, *end = records + count;
    const struct streak *streak = trial->streaks;

    for (size_t left = trial->streak_count;; left--, streak++) {
        int rc;

        for (const struct record *stop = left ? streak->first : end; record < stop; record++)
            if ((rc = take_record(state, trial, record)))
                return rc;
        if (!left)
            return 0;
        if ((rc = take_streak(state, trial, streak)) < 0)
            return rc;
        record += rc == STREAK_DECLINED ? 0 : streak->count;
    }
}
