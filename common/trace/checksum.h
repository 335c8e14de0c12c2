/*
 * The checksum of one stream's rows in one trial. It keeps Fletcher's two sums for each of a row's
 * four words: that takes two vector additions a row, where a CRC takes ten times as long.
 */
#pragma once

#include <stddef.h>

#include "common/trace/record.h"

/* A record as one vector. In words: time, aux, flow and PSN, shape. */
typedef uint64_t record_words
    __attribute__((vector_size(sizeof(struct record)), aligned(1), may_alias));

struct checksum_sums {
    record_words first, second; /* of the rows; and of the first sum after each row */
};

/* Starts zeroed. */
struct checksum {
    struct checksum_sums sums;
    uint64_t rows;
};

/*
 * For a loop that keeps the sums in registers; `count` is a constant. Several rows are gathered
 * apart, since an addition that waits for the last one may take two cycles.
 */
static inline __attribute__((always_inline)) void
checksum_step(struct checksum_sums *sums, const struct record *rows, size_t count)
{
    struct checksum_sums own = { 0 };

#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++) {
        own.first += *(const record_words *)&rows[i];
        own.second += own.first;
    }
    sums->second += count * sums->first + own.second;
    sums->first += own.first;
}

void checksum_add(struct checksum *checksum, const struct record *rows, size_t count);

/* The same, while it copies them to a ring. */
void checksum_copy(struct checksum *checksum, struct record *to, const struct record *rows,
                   size_t count);

/* What a trace stores: the CRC-32 of the sums. */
uint32_t checksum_value(const struct checksum *checksum);
