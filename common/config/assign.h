/* Lays files and --set over settings. The only user of libconfig. */
#pragma once

#include "common/config/settings.h"

/* Called with what a file's `base` names, before any of that file's own keys is assigned. */
typedef void assign_base(void *context, const char *base, struct origin origin);

/* Groups merge; lists replace. `label` names the file, and must last as long as the settings. */
void assign_text(struct settings *settings, const char *label, const char *text,
                 assign_base *on_base, void *context);

/* Applies KEY=VALUE to whichever part has the key. A part that is left out is NULL. */
void assign_set(struct loader *loader, struct settings *scenario, struct settings *testbed,
                const char *set);

/* With no table, the key could have been a scenario's or a testbed's. */
void refuse_unknown_key(const struct key_table *table, const char *path, struct origin origin);
