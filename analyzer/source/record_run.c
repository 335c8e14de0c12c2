#include "analyzer/source/record_run.h"

#include "common/util/hot_loop.h"

/* A record as one vector. In words: time, aux, flow and PSN, shape. */
typedef uint64_t record_words __attribute__((vector_size(sizeof(struct record))));
typedef uint32_t record_halves __attribute__((vector_size(sizeof(struct record))));

#define WORD_OF(field) (offsetof(struct record, field) / sizeof(uint64_t))
#define HALF_OF(field) (offsetof(struct record, field) / sizeof(uint32_t))

/* The checks do not branch: each ORs up differences, and a negative one leaves its top bit set. */
HOT_LOOP static bool copy_rows(struct record_run *record_run, const struct record *row,
                               struct record *out, size_t most, uint64_t until_ns,
                               uint32_t flow_count)
{
    record_halves next_psn = { 0 }, last_flow = { 0 };
    const uint64_t shape = record_shape(row);
    record_words previous, change, steps = { 0 };
    record_halves bits, room = { 0 };
    size_t count = 1;

    next_psn[HALF_OF(psn)] = 1;
    last_flow[HALF_OF(flow)] = flow_count - 1;
    memcpy(&previous, row, sizeof(previous));
    memcpy(&change, out, sizeof(change));
    change -= previous;
    bits = (record_halves)previous;
    for (; count < most && record_shape(&row[count]) == shape && row[count].time_ns <= until_ns;
         count++) {
        record_words words;

        memcpy(&words, &row[count], sizeof(words));
        steps |= (words - previous) ^ (record_words)next_psn;
        bits |= (record_halves)words;
        room |= last_flow - (record_halves)words;
        previous = words;
        words += change;
        memcpy(&out[count], &words, sizeof(words));
    }
    *record_run = (struct record_run){ out, (uint32_t)count, !steps[WORD_OF(flow)],
                                       ((record_words)bits)[WORD_OF(aux)] };
    return !((steps | (record_words)bits)[WORD_OF(time_ns)] >> 63) &&
           !((room | bits)[HALF_OF(flow)] >> 31);
}

bool record_run_copy(struct record_run *record_run, const struct record *row, struct record *out,
                     size_t most, uint64_t until_ns, uint32_t flow_count)
{
    return copy_rows(record_run, row, out, most, until_ns, flow_count);
}
