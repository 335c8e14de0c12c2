/* Which records a measure of a scenario judges. */
#pragma once

#include "analyzer/source/source.h"
#include "common/plan/plan.h"

static inline const struct flow_conf *judged_conf(const struct source_trial *trial, uint32_t flow)
{
    return &trial->plan->groups[trial->plan->flows[flow].group].conf;
}

/* Of the flow's largest packets. */
static inline uint32_t judged_payload_bytes(const struct source_trial *trial, uint32_t flow)
{
    return (uint32_t)min_u64(judged_conf(trial, flow)->message_bytes, trial->plan->mtu_bytes);
}

/* A frame or verbs step of a flow that is more than one of a crowd. */
static inline bool judged_record(const struct source_trial *trial, const struct record *record)
{
    return record->kind <= RECORD_VERBS && record->flow < trial->flow_count &&
           !judged_conf(trial, record->flow)->crowd;
}

/* Whether that end of the flow is a NIC and the other is ours, so that we see all that it does. */
static inline bool judged_end(const struct source_trial *trial, uint32_t flow, enum side side)
{
    const struct plan_end *ends = trial->plan->flows[flow].end;

    return !ends[side].emulated && ends[side_other(side)].emulated;
}

/* When a frame's last bit left the tester, or reached it. */
static inline uint64_t judged_time_ns(const struct source_trial *trial, const struct record *record)
{
    if (record->kind != RECORD_SENT)
        return record->time_ns;
    return record->time_ns +
           (ether_wire_ps(record->wire_bytes, trial->plan->link_bps) + PS_PER_NS / 2) / PS_PER_NS;
}
