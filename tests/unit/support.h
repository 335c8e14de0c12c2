/* What many tests share: cmocka, a folder of their own, and checks of a message or a figure. */
#pragma once

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

#include "common/util/error.h"
#include "common/util/tree.h"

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

/* cmocka 1.1.5 takes a NaN or an infinity as equal to any number. */
#define assert_near(value, expected, margin)                                                       \
    do {                                                                                           \
        float observed = (float)(value);                                                           \
                                                                                                   \
        assert_true(isfinite(observed));                                                           \
        assert_float_equal(observed, (float)(expected), (float)(margin));                          \
    } while (0)
