/* A suite: a list of scenarios, each with keys to set and what to expect. */
#pragma once

#include <limits.h>

#include "common/config/config.h"

#define SUITE_TESTS_MAX 256

struct test_conf {
    char name[CONFIG_TEXT_MAX]; /* unique, never empty */
    char scenario[PATH_MAX];    /* loading makes it the file's path */
    char (*sets)[CONFIG_TEXT_MAX];
    size_t set_count;
    struct expect_conf *expect;
    size_t expect_count;
    unsigned line;
};

struct suite {
    char name[CONFIG_TEXT_MAX], description[CONFIG_TEXT_MAX];
    char path[PATH_MAX];
    struct test_conf *tests;
    size_t test_count;
};

/* By short name or path. The scenarios are found but not loaded. A failure leaves nothing. */
int suite_load(const char *name, struct suite *suite, struct error *err);
void suite_free(struct suite *suite);
