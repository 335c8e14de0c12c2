#include "common/trace/checksum.h"

#include <isa-l/crc.h>

#include "common/util/hot_loop.h"

#define FETCH_AHEAD_ROWS 128 /* the next batch's places are cold */

static inline __attribute__((always_inline)) void
sum_rows(struct checksum *checksum, struct record *to, const struct record *rows, size_t count)
{
    struct checksum_sums sums = checksum->sums;
    const record_words *in = (const record_words *)rows;
    record_words *out = (record_words *)to;
    size_t i = 0;

    for (; i + 4 <= count; i += 4) {
        record_words a = in[i], b = in[i + 1], c = in[i + 2], d = in[i + 3];

        checksum_step(&sums, &rows[i], 4);
        if (!to)
            continue;
        out[i] = a, out[i + 1] = b, out[i + 2] = c, out[i + 3] = d;
        __builtin_prefetch(&to[i] + FETCH_AHEAD_ROWS, 1);
        __builtin_prefetch(&to[i + 2] + FETCH_AHEAD_ROWS, 1);
    }
    for (; i < count; i++) {
        checksum_step(&sums, &rows[i], 1);
        if (to)
            out[i] = in[i];
    }
    checksum->sums = sums;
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
    return crc32_gzip_refl(0, (const unsigned char *)&checksum->sums, sizeof(checksum->sums));
}
