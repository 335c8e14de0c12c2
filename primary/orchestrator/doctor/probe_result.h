/* What a probe of one path showed, as a row with its remedy. */
#pragma once

#include "primary/orchestrator/checks/check_list.h"
#include "primary/orchestrator/doctor/paths.h"

struct probe_result {
    bool both_ways;    /* a request was acknowledged */
    bool sent;         /* a request left its port, or was posted */
    bool arrived;      /* one is known to have reached the receiver */
    bool would_know;   /* had one arrived, that would be known */
    bool sender_heard; /* RoCE came back to it, though nothing that acknowledged a request */
};

void probe_judge(struct check_list *checks, const struct testbed *testbed, const struct path *path,
                 struct probe_result result);

/* For a path that failed under the MACs of `configured`, and passes under those that it has now. */
void probe_advise_macs(struct check_list *checks, const struct path *path,
                       const struct roce_mac configured[2]);
