/*
 * Rules that span keys. They also fill in what one key derives from others. Each goes on after a
 * refusal, of which the loader keeps the first.
 */
#pragma once

#include "common/config/settings.h"

void check_scenario(const struct settings *settings, struct config *config,
                    const char *const *known_measures);
void check_workload(const struct settings *settings, const struct scenario *scenario);
void check_reach(const struct settings *settings, const struct config *config);
void check_testbed(const struct settings *settings, bool fleet, struct config *config);

/* Parts of check_testbed(): how hosts are started; and `declared.`, `model.` and `lab.`. */
void check_launch(const struct settings *settings, const struct testbed *testbed);
void check_devices(const struct settings *settings, struct config *config);

/* Of two keys that disagree: a --set before a file, and a file before a default. */
static inline const char *key_to_blame(const struct settings *settings, const char *first,
                                       const char *second)
{
    struct origin origin = settings_find(settings, second)->origin;

    return origin.label && (!origin.line || !is_stated(settings, first)) ? second : first;
}
