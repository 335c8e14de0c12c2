/*
 * The checksum of one stream's rows in one trial. It keeps Fletcher's two sums for each of a row's
 * four words: that takes two vector additions a row, where a CRC takes ten times as long.
 */
#pragma once

#include <stddef.h>

#include "common/trace/record.h"

#define CHECKSUM_WORDS (sizeof(struct record) / sizeof(uint64_t))

/* Starts zeroed. */
struct checksum {
    uint64_t sums[2][CHECKSUM_WORDS]; /* of the rows; and of the first sum after each row */
    uint64_t rows;
};

void checksum_add(struct checksum *checksum, const struct record *rows, size_t count);

/* The same, while it copies them to a ring. */
void checksum_copy(struct checksum *checksum, struct record *to, const struct record *rows,
                   size_t count);

/* What a trace stores: the CRC-32 of the sums. */
uint32_t checksum_value(const struct checksum *checksum);
