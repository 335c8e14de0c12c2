/* From a suite's trials to each test's outcome. */
#pragma once

#include "analyzer/verdict/run_facts.h"

void suite_conclude(struct result *result);

static inline bool trial_is_of_test(const struct trial_result *trial, const struct suite_test *test)
{
    return trial->tags.test.set && trial->tags.test.value == test->index;
}

/* Of another run's tests, that of the same name and device; failing that, the first of the name. */
struct suite_test *suite_counterpart(struct suite_test *tests, const struct suite_test *test);
