/* What the tests of streams share: records that name their row. */
#pragma once

#include <limits.h>
#include <stdio.h>

#include "common/trace/stream_reader.h"
#include "tests/tools/numbered_record.h"
#include "tests/unit/support.h"

/* Checks every row, closes the reader, and returns how many there were. */
static inline uint64_t check_numbered(struct stream_reader *reader)
{
    struct record records[1000];
    struct error err;
    uint64_t row = 0;
    ssize_t count;

    while ((count = stream_reader_read(reader, row, records, 1000, &err)) > 0)
        for (ssize_t i = 0; i < count; i++) {
            struct record expected = numbered_record(row++);

            assert_memory_equal(&records[i], &expected, sizeof(expected));
        }
    assert_int_equal(count, 0);
    assert_int_equal(row, stream_reader_rows(reader));
    stream_reader_close(reader);
    return row;
}
