/* Rules that span keys. They also fill in what one key derives from others. */
#pragma once

#include "common/config/draft.h"

int check_scenario(const struct draft *draft, struct scenario *scenario,
                   const char *const *known_measures, struct error *err);
int check_reach(const struct draft *draft, const struct config *config, struct error *err);
int check_testbed(const struct draft *draft, struct config *config, struct error *err);
int check_launch(const struct draft *draft, const struct testbed *testbed, struct error *err);

/* `declared.`, `model.` and `lab.` */
int check_devices(const struct draft *draft, struct config *config, struct error *err);

/* Of two keys that disagree, the one to point at: a --set before a file, a file before a default.
 */
static inline const char *check_blame(const struct draft *draft, const char *first,
                                      const char *second)
{
    struct origin origin = draft_find(draft, second)->origin;

    return origin.label && (!origin.line || !draft_states(draft, first)) ? second : first;
}

int check_perftest(const struct draft *draft, const struct testbed *testbed, struct error *err);

int check_real_ports(const struct draft *draft, const struct testbed *testbed, struct error *err);
