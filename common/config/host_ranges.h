/* An entry of `hosts` whose name is a list, as in "gpu[001-512]", describes many like hosts. */
#pragma once

#include "common/config/settings.h"

/* Gives each such host an entry of its own. A testbed that then has more than `most` is refused. */
void host_ranges_expand(struct settings *testbed, size_t most);
