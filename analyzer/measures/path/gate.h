/* What the gates' measures share. Each role has a path of its own, and so keys of its own. */
#pragma once

#include "analyzer/core/judged.h"
#include "analyzer/core/measure.h"
#include "common/plan/partners.h"

/* Its key is "gate.np.mtu" for the name "mtu". */
static inline struct topic gate_topic(const struct source_trial *trial, const char *name,
                                      const char *unit, const char *help)
{
    return (struct topic){ textf("gate.%s.%s", role_name((enum role)trial->plan->role), name), unit,
                           help, NULL };
}

/* Which of the role's NICs the flow tests, below PARTNER_NUMBERS. In other roles it is 0. */
static inline uint32_t gate_nic(const struct source_trial *trial, uint32_t flow)
{
    const struct plan_group *group = &trial->plan->groups[trial->plan->flows[flow].group];
    const struct flow_conf *conf = &group->conf;
    uint32_t place = flow - group->first_flow;

    if (trial->plan->role == ROLE_RP)
        return conf->first_sender + place / conf->qps;
    return trial->plan->role == ROLE_NP ? conf->first_receiver + place % conf->qps % conf->receivers
                                        : 0;
}
