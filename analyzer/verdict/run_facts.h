/* What the orchestrator recorded of a run as a whole, and the files that it left beside the trace.
 */
#pragma once

#include "analyzer/core/result.h"
#include "common/result/twin.h"

enum run_kind {
    COMMAND_OTHER, /* the doctor's probes, or a capture */
    COMMAND_RUN,
    COMMAND_SWEEP,
    COMMAND_SUITE,
    COMMAND_FINGERPRINT,
    COMMAND_DIAGNOSE,
};

enum test_outcome {
    TEST_SKIPPED,
    TEST_OPEN,
    TEST_FAILED,
    TEST_PASSED,
};

static inline const char *test_outcome_name(enum test_outcome outcome)
{
    return (const char *[]){ "skipped", "open", "failed", "passed" }[outcome];
}

/* One test of a suite, on one NIC. */
struct suite_test {
    struct suite_test *next;
    uint32_t index;
    const char *name, *title, *question;
    const char *device; /* NULL if it tests no one NIC */
    enum role role;
    struct text_list *expects; /* keys */
    enum test_outcome outcome;
    const char *detail;
    struct measurement *measurements;  /* of its last trial */
    struct trial_result *last;         /* NULL if it did not run, and in a baseline */
    const struct suite_test *baseline; /* or NULL */
};

struct axis_value {
    struct axis_value *next;
    const char *text;
    struct value number; /* VALUE_NONE if the axis is not numeric */
};

struct sweep_axis {
    struct sweep_axis *next;
    const char *key, *unit;
    struct axis_value *values;
    json_t *json; /* as the orchestrator wrote it */
};

/* A trial that a search asked for, and that could not run. */
struct skipped_trial {
    struct skipped_trial *next;
    const char *note;      /* for the user: its purpose, the cause and some advice */
    const char *cause;     /* a clause */
    enum role role;        /* of the device that it was to test, or ROLE_E2E */
    bool load_over_limits; /* an end-to-end load that the testbed's limits refused */
};

struct run_facts {
    enum run_kind command;
    const char *command_name, *name, *started, *testbed;
    const struct symptom *symptom; /* the one that was named, or NULL */
    bool tested[DEVICE_ROLES];
    bool narrowed[DEVICE_ROLES]; /* to one device */
    bool rate_limited;           /* a search's limits.rate is under the link's */
    struct skipped_trial *skipped;
    struct text_list *unfinished; /* why a search ended early */
    struct twin_report *twin;     /* of a diagnosis; or NULL */
    const struct survey *survey;  /* of a scan or a triage; or NULL */
    size_t points;
    struct sweep_axis *axes;
    struct suite_test *tests, *baseline;
    bool has_baseline, lost_baseline;
};

struct run_facts *run_facts_read(const struct source *source, const char *folder);

/* A fingerprint or a diagnosis: many trials, of which the reader wants the parameters alone. */
static inline bool run_is_search(const struct run_facts *run)
{
    return run->command == COMMAND_FINGERPRINT || run->command == COMMAND_DIAGNOSE;
}
