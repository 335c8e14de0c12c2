/* A commented testbed, from the hosts' surveys. Pure. */
#pragma once

#include "primary/orchestrator/doctor/visit.h"

struct draft_host {
    const json_t *device; /* the one chosen among `devices`; NULL: the host is left out */
    const json_t *devices;
    const char *lack; /* why none was */
};

/* One device of each host, as far as can be in the first one's network. */
void draft_choose(const struct testbed *testbed, const struct visit *visits,
                  struct draft_host *hosts);

/* `outline` has the hosts' names and launchers. Free it; NULL: no memory. */
char *draft_text(const struct config *outline, const struct draft_host *hosts, bool with_launch);
