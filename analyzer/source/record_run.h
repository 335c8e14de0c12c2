/*
 * A record run is a row of data packets, or of received CNPs, that differ only in time, flow, PSN
 * and aux. Most of a long trace consists of them, and the `analyze` rows of `make bench` depend on
 * taking each at once.
 */
#pragma once

#include <stddef.h>

#include "analyzer/source/channel.h"
#include "analyzer/source/source.h"
#include "common/trace/bin.h"
#include "common/trace/checksum.h"

#define RECORD_RUN_RECORDS_MIN 3U
#define RECORD_RUN_RECORDS_MAX 256U /* so that little is lost when one is declined */

static inline bool record_may_run(const struct record *record)
{
    if (record->opcode == ROCE_CNP)
        return record->kind == RECORD_RECEIVED && record->flow != FLOW_NONE &&
               record_on_wire(record);
    return bin_takes(record) && record_on_wire(record);
}

struct record_run {
    const struct record *first;
    uint32_t count;
    bool in_sequence;  /* all are of one flow, and each PSN is the one before it plus one */
    uint64_t aux_bits; /* set in any of them: no aux is greater */
};

/* The fields from `wire_bytes` on, which are the same throughout a record run, as one word. */
static inline uint64_t record_shape(const struct record *record)
{
    uint64_t shape;

    memcpy(&shape, (const char *)record + offsetof(struct record, wire_bytes), sizeof(shape));
    return shape;
}

/* The rows that record runs are copied from. Summing them on the way spares a pass. */
struct stored_rows {
    struct checksum checksum;
    const struct record *unsummed; /* the first that it lacks */
    uint32_t flow_count;
};

/*
 * `out` is what `row` became in a batch. Copies the rows after it likewise, while they are like it
 * and not later than `until_ns`, up to `most` in all. Returns false if they are no record run,
 * since time falls among them or a flow is not below `flow_count`; `count` still says how many.
 * Either way the checksum gets all rows up to their end.
 */
bool record_run_copy(struct record_run *record_run, const struct record *row, struct record *out,
                     size_t most, uint64_t until_ns, struct stored_rows *stored);

static inline const struct record *record_run_last(const struct record_run *record_run)
{
    return record_run->first + record_run->count - 1;
}

/* These return 0 or a negative errno. The latter may instead return RECORD_RUN_DECLINED. */
typedef int record_taker(void *state, const struct source_trial *trial,
                         const struct record *record);
typedef int record_run_taker(void *state, const struct source_trial *trial,
                             const struct record_run *record_run);
#define RECORD_RUN_DECLINED 1

/* Goes through the trial's latest batch in order. A declined record run comes record by record. */
__attribute__((always_inline)) static inline int
record_runs_walk(void *state, const struct source_trial *trial, const struct record *records,
                 size_t count, record_taker *take_record, record_run_taker *take_record_run)
{
    const struct record *record = records, *end = records + count;
    const struct record_run *record_run = trial->record_runs;

    for (size_t left = trial->record_run_count;; left--, record_run++) {
        const struct record *stop = left ? record_run->first : end;
        int rc;

        for (; record < stop; record++)
            if ((rc = take_record(state, trial, record)))
                return rc;
        if (!left)
            return 0;
        if ((rc = take_record_run(state, trial, record_run)) < 0)
            return rc;
        record = stop + (rc == RECORD_RUN_DECLINED ? 0 : record_run->count);
    }
}
