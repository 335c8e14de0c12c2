/* What the tests of streams share: a folder of their own, and records that name their row. */
#pragma once

#include <limits.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/trace/stream_reader.h"
#include "common/util/tree.h"
#include "tests/tools/numbered_record.h"

#include <cmocka.h>

/* Makes an empty folder the working directory. */
static inline int enter_folder(void **state)
{
    char *folder = strdup("/tmp/anytest-test-XXXXXX");

    *state = folder;
    return folder && mkdtemp(folder) ? chdir(folder) : -1;
}

static inline int leave_folder(void **state)
{
    tree_remove(*state);
    free(*state);
    return chdir("/");
}

#define folder_test(test) cmocka_unit_test_setup_teardown(test, enter_folder, leave_folder)

static inline void assert_says(const struct error *err, const char *words)
{
    if (!strstr(err->text, words))
        fail_msg("\"%s\" lacks \"%s\"", err->text, words);
}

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
