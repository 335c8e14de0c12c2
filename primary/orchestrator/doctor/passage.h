/* What a probe of one path showed, as a row with its remedy. Pure. */
#pragma once

#include "primary/orchestrator/doctor/checkup.h"
#include "primary/orchestrator/doctor/paths.h"

struct passage {
    bool both_ways;    /* a request was acknowledged */
    bool sent;         /* a request left its port, or was posted */
    bool arrived;      /* one is known to have reached the receiver */
    bool would_know;   /* had one arrived, that would be known */
    bool sender_heard; /* RoCE came back to it, though nothing that acknowledged a request */
};

void passage_judge(struct checkup *checkup, const struct testbed *testbed, const struct path *path,
                   struct passage passage);

/* For a path that failed under the MACs of `configured`, and passes under those that it has now. */
void passage_advise_macs(struct checkup *checkup, const struct path *path,
                         const struct roce_mac configured[2]);
