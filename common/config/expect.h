/* What a scenario expects of its results. The analyzer judges; this reads and checks. */
#pragma once

#include "common/config/settings.h"

extern const struct key_table expect_table;

/* The `expect` list of a scenario or of a suite's test, as far as it can be checked unmeasured. */
void expect_check(const struct settings *owner, const struct expect_conf *list, size_t count);

/* A limit, given the unit of the figure: "ns", "bit/s", "bytes", "1/s" or "". */
int expect_number(const char *text, const char *unit, double *number);

/* Whether `text` spells this flag's value. */
bool expect_is_flag(const char *text, bool flag);
