#include "analyzer/source/record_run.h"

#include "common/util/hot_loop.h"

typedef uint32_t record_halves __attribute__((vector_size(sizeof(struct record))));

#define WORD_OF(field) (offsetof(struct record, field) / sizeof(uint64_t))
#define HALF_OF(field) (offsetof(struct record, field) / sizeof(uint32_t))
#define BLOCK_ROWS 4U

/* The checks do not branch: each ORs up differences, and a negative one leaves its top bit set. */
struct checks {
    record_words steps; /* from row to row */
    record_halves bits; /* of the rows */
};

struct copier {
    record_words change, previous;
    struct checks checks;
    struct checksum_sums sums;
};

/* Each block's checks are gathered apart, so that its rows need not wait for one another. */
static inline __attribute__((always_inline)) void
copy_block(struct copier *copier, const struct record *row, struct record *out, size_t count)
{
    struct checks own = { 0 };

    checksum_step(&copier->sums, row, count);
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++) {
        record_words words = *(const record_words *)&row[i];

        own.steps |= words - copier->previous;
        own.bits |= (record_halves)words;
        copier->previous = words;
        *(record_words *)&out[i] = words + copier->change;
    }
    copier->checks.steps |= own.steps;
    copier->checks.bits |= own.bits;
}

static inline bool flows_are_below(const struct record *row, const struct record *end,
                                   uint32_t flow_count)
{
    uint32_t highest = 0;

#pragma GCC unroll 4
    for (; row < end; row++)
        highest = row->flow > highest ? row->flow : highest;
    return highest < flow_count;
}

HOT_LOOP static bool copy_rows(struct record_run *record_run, const struct record *first,
                               struct record *first_out, size_t most, uint64_t until_ns,
                               struct stored_rows *stored)
{
    const uint64_t shape = record_shape(first);
    const struct record *row = first + 1, *end = first + most;
    struct record *out = first_out + 1;
    struct copier copier = { .change = { first_out->time_ns - first->time_ns, 0, 0,
                                         record_shape(first_out) - shape },
                             .previous = *(const record_words *)first,
                             .sums = stored->checksum.sums };
    const struct checks *checks = &copier.checks;

    for (const struct record *before = stored->unsummed; before < row; before++)
        checksum_step(&copier.sums, before, 1);
    copier.checks.bits = (record_halves)copier.previous;
    for (; end - row >= BLOCK_ROWS && row[3].time_ns <= until_ns &&
           record_shape(&row[0]) == shape && record_shape(&row[1]) == shape &&
           record_shape(&row[2]) == shape && record_shape(&row[3]) == shape;
         row += BLOCK_ROWS, out += BLOCK_ROWS)
        copy_block(&copier, row, out, BLOCK_ROWS);
    for (; row < end && row->time_ns <= until_ns && record_shape(row) == shape; row++, out++)
        copy_block(&copier, row, out, 1);
    stored->checksum.sums = copier.sums;
    stored->checksum.rows += (size_t)(row - stored->unsummed);
    stored->unsummed = row;

    uint32_t count = (uint32_t)(row - first), flow_count = stored->flow_count;
    record_halves steps = (record_halves)checks->steps;
    bool in_sequence =
        !steps[HALF_OF(flow)] && steps[HALF_OF(psn)] <= 1 && row[-1].psn - first->psn == count - 1;

    *record_run = (struct record_run){ first_out, count, in_sequence,
                                       ((record_words)checks->bits)[WORD_OF(aux)] };
    return !((checks->steps | (record_words)checks->bits)[WORD_OF(time_ns)] >> 63) &&
           (checks->bits[HALF_OF(flow)] < flow_count || flows_are_below(first, row, flow_count));
}

bool record_run_copy(struct record_run *record_run, const struct record *row, struct record *out,
                     size_t most, uint64_t until_ns, struct stored_rows *stored)
{
    return copy_rows(record_run, row, out, most, until_ns, stored);
}
