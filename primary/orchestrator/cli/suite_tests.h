/* The tests that a suite runs on one testbed: each of its file's, on each NIC of the test's role.
 */
#pragma once

#include "common/config/suite.h"
#include "primary/orchestrator/cli/conduct.h"

struct suite_tests {
    json_t *rows;      /* for the trace: name, title, device, question, expects, why "skipped" */
    json_t *steps;     /* for each row: its scenario, its KEY=VALUE "sets", and the NIC's "shift" */
    json_t *scenarios; /* for each of the file's tests, resolved */
    int runnable;
};

/* With --dry-run it prints each. suite_tests_free() follows in any case. */
int suite_tests_list(const struct options *options, const struct suite *suite,
                     const char *const *measures, struct suite_tests *tests, struct error *err);
void suite_tests_free(struct suite_tests *tests);
