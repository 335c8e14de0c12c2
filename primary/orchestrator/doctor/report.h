/* The doctor's result: the checks of each host, and of the paths between them. */
#pragma once

#include "primary/orchestrator/doctor/answers.h"
#include "primary/orchestrator/run/query_hosts.h"
#include "primary/orchestrator/run/subset.h"

struct doctor_report {
    const struct testbed *testbed;
    struct check_list hosts[TESTBED_HOSTS_MAX], paths;
    bool finished; /* no error cut the probes short */
};

/* From the hosts' answers to `examine`. */
void doctor_report_add_hosts(struct doctor_report *report, const struct host_answer *answers);

/* The ports and NICs that nothing blocks. */
struct subset_choice doctor_report_usable(const struct doctor_report *report);

/* To standard output. Returns how many checks failed. */
size_t doctor_report_print(const struct doctor_report *report, bool as_json);
