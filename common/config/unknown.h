/* What to say about a key that no table has. */
#pragma once

#include "common/config/draft.h"

/* Whether the first part of a dotted path is a key or a group of the table. */
bool unknown_is_known(const struct key_table *table, const char *path);

/* Always -EINVAL. With no table, the key could have been a scenario's or a testbed's. */
int unknown_key(const struct key_table *table, const char *path, struct origin origin,
                struct error *err);
