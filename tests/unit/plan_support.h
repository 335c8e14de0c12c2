/* Plans for tests, compiled from text as a user would write it. */
#pragma once

#include "common/plan/plan.h"
#include "tests/unit/config_support.h"

#define SCENARIO(role, rest) "role = \"" role "\"; duration = \"1ms\"; " rest

static inline int compile_text(struct plan *plan, const char *scenario, const char *testbed_extra,
                               uint32_t trial, struct error *err)
{
    char testbed[512];

    snprintf(testbed, sizeof(testbed), ON_MODEL "%s", testbed_extra);

    const struct config *config = LOAD(.scenario.text = scenario, .testbed.text = testbed);

    return plan_compile(&config->scenario, &config->testbed, trial, plan, err);
}

/* On the model. The result lasts until the next call. */
static inline const struct plan *plan_of(const char *scenario, const char *testbed_extra)
{
    static struct plan plan;
    struct error err;

    if (compile_text(&plan, scenario, testbed_extra, 0, &err))
        fail_msg("refused: %s", err.text);
    return &plan;
}
