#include "common/trace/checksum.h"

#include <isa-l/crc.h>
#include <string.h>

#include "common/util/hot_loop.h"

typedef uint64_t row_words __attribute__((vector_size(sizeof(struct record))));

#define FETCH_AHEAD_ROWS 128 /* the next batch's places are cold */

static inline __attribute__((always_inline)) void
sum_rows(struct checksum *checksum, struct record *to, const struct record *rows, size_t count)
{
    row_words first, second, row;

    memcpy(&first, checksum->sums[0], sizeof(first));
    memcpy(&second, checksum->sums[1], sizeof(second));
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++) {
        memcpy(&row, &rows[i], sizeof(row));
        first += row;
        second += first;
        if (!to)
            continue;
        memcpy(&to[i], &row, sizeof(row));
        __builtin_prefetch(&to[i] + FETCH_AHEAD_ROWS, 1);
    }
    memcpy(checksum->sums[0], &first, sizeof(first));
    memcpy(checksum->sums[1], &second, sizeof(second));
}

/* Compiled once without the copy and once with it. */
HOT_LOOP static void add_rows(struct checksum *checksum, struct record *to,
                              const struct record *rows, size_t count)
{
    if (to)
        sum_rows(checksum, to, rows, count);
    else
        sum_rows(checksum, NULL, rows, count);
}

void checksum_add(struct checksum *checksum, const struct record *rows, size_t count)
{
    checksum_copy(checksum, NULL, rows, count);
}

void checksum_copy(struct checksum *checksum, struct record *to, const struct record *rows,
                   size_t count)
{
    add_rows(checksum, to, rows, count);
    checksum->rows += count;
}

uint32_t checksum_value(const struct checksum *checksum)
{
    return crc32_gzip_refl(0, (const unsigned char *)checksum->sums, sizeof(checksum->sums));
}
