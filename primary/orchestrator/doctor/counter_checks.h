/* The rules of a triage, as the doctor's checks. */
#pragma once

#include "primary/orchestrator/checks/check_list.h"
#include "primary/orchestrator/run/query_hosts.h"

/* Judges the snapshots in all the hosts' answers together, and adds to each host's checks. */
void counter_checks_add(const struct testbed *testbed, const struct host_answer *answers,
                        struct check_list *hosts);
