#include "common/trace/checksum.h"

#include <isa-l/crc.h>
#include <string.h>

#include "common/util/hot_loop.h"

typedef uint64_t row_words __attribute__((vector_size(sizeof(struct record))));

HOT_LOOP static void add_rows(struct checksum *checksum, const struct record *rows, size_t count)
{
    row_words first, second, row;

    memcpy(&first, checksum->sums[0], sizeof(first));
    memcpy(&second, checksum->sums[1], sizeof(second));
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++) {
        memcpy(&row, &rows[i], sizeof(row));
        first += row;
        second += first;
    }
    memcpy(checksum->sums[0], &first, sizeof(first));
    memcpy(checksum->sums[1], &second, sizeof(second));
}

void checksum_add(struct checksum *checksum, const struct record *rows, size_t count)
{
    add_rows(checksum, rows, count);
    checksum->rows += count;
}

uint32_t checksum_value(const struct checksum *checksum)
{
    return crc32_gzip_refl(0, (const unsigned char *)checksum->sums, sizeof(checksum->sums));
}
