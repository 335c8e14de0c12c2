#include "common/trace/checksum.h"

#include <isa-l/crc.h>

#include "common/util/hot_loop.h"

typedef uint64_t row_words
    __attribute__((vector_size(sizeof(struct record)), aligned(1), may_alias));

#define FETCH_AHEAD_ROWS 128 /* the next batch's places are cold */

static inline __attribute__((always_inline)) void
sum_rows(struct checksum *checksum, struct record *to, const struct record *rows, size_t count)
{
    row_words *sums = (row_words *)checksum->sums, *out = (row_words *)to;
    row_words first = sums[0], second = sums[1];
    const row_words *in = (const row_words *)rows;
    size_t i = 0;

    /* Four at a time, since an addition that waits for the last one may take two cycles. */
    for (; i + 4 <= count; i += 4) {
        row_words a = in[i], b = in[i + 1], c = in[i + 2], d = in[i + 3];
        row_words three = a + b + c, four = three + d;

        second += 4 * first + a + (a + b) + three + four;
        first += four;
        if (!to)
            continue;
        out[i] = a, out[i + 1] = b, out[i + 2] = c, out[i + 3] = d;
        __builtin_prefetch(&to[i] + FETCH_AHEAD_ROWS, 1);
        __builtin_prefetch(&to[i + 2] + FETCH_AHEAD_ROWS, 1);
    }
    for (; i < count; i++) {
        first += in[i];
        second += first;
        if (to)
            out[i] = in[i];
    }
    sums[0] = first;
    sums[1] = second;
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
