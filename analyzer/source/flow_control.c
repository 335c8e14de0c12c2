#include "analyzer/source/flow_control.h"

#include "analyzer/base/text.h"
#include "common/roce/pause.h"

#define PREAMBLE_AND_GAP_BYTES 20U /* mlx5 counts a frame with its FCS, and without these */

static bool carries_data(const struct plan *plan, int priority)
{
    for (uint32_t i = 0; i < plan->group_count; i++)
        if (plan->priorities[plan->groups[i].conf.dscp] == priority)
            return true;
    return false;
}

bool flow_control_touches(const struct plan *plan, int priority)
{
    return priority < 0 || carries_data(plan, priority) ||
           (plan->role != ROLE_CP && plan->priorities[plan->cnp_dscp] == priority);
}

/* False if the driver lacks the counter, or if it was reset. */
static bool add_rise(const struct interface_state *before, const struct interface_state *after,
                     const char *name, uint64_t factor, uint64_t *sum)
{
    const struct fact *then = fact_find(before->pause_counters, name);
    const struct fact *now = fact_find(after->pause_counters, name);

    if (!then || !now || now->number < then->number)
        return false;
    *sum += factor * (uint64_t)(now->number - then->number);
    return true;
}

/* Adds the rise of "WAY_prioN_WHAT" on each interface and each priority of the trial's data. */
static bool add_rises(const struct plan *plan, const struct snapshot *snapshot, const char *way,
                      const char *what, uint64_t factor, uint64_t *sum)
{
    const struct interface_state *before = snapshot->before.interfaces;
    bool whole = before != NULL;

    for (const struct interface_state *after = snapshot->after.interfaces; before && after;
         before = before->next, after = after->next)
        for (int priority = 0; priority < (int)PAUSE_PRIORITIES; priority++)
            if (carries_data(plan, priority))
                whole &= add_rise(before, after, textf("%s_prio%d_%s", way, priority, what), factor,
                                  sum);
    return whole;
}

static bool add_bytes(const struct plan *plan, const struct snapshot *snapshot, const char *way,
                      uint64_t *bytes)
{
    return add_rises(plan, snapshot, way, "bytes", 1, bytes) &&
           add_rises(plan, snapshot, way, "packets", PREAMBLE_AND_GAP_BYTES, bytes);
}

struct flow_control flow_control_of(const struct source_trial *trial,
                                    const struct snapshot *snapshot)
{
    struct flow_control seen = {
        .counted = snapshot->paused || FIND(item, snapshot->after.interfaces, item->pause_counters),
    };

    EACH (pause, snapshot->paused) {
        struct pause_total *total = pause->received ? &seen.received : &seen.sent;

        if (flow_control_touches(trial->plan, pause->priority) && pause->ns >= total->ns)
            *total =
                (struct pause_total){ pause->frames, pause->ns, pause->at_most, pause->priority };
    }
    add_rises(trial->plan, snapshot, "rx", "discards", 1, &seen.discards);
    seen.counts_bytes = add_bytes(trial->plan, snapshot, "tx", &seen.tx_bytes) &&
                        add_bytes(trial->plan, snapshot, "rx", &seen.rx_bytes);
    return seen;
}

struct flow_control flow_control_at(const struct source_trial *trial, const struct plan_end *end)
{
    if (end->host == PLAN_NO_HOST)
        return (struct flow_control){ 0 };

    const struct host_conf *host = &trial->testbed->hosts[end->host];
    const char *name = end->emulated ? host->ports[end->device].name : host->nics[end->device].name;
    const struct snapshot *snapshot =
        FIND(item, trial->reports.snapshots,
             !item->nic == end->emulated && text_is(item->host, host->name) &&
                 text_is(item->name, name));

    return snapshot ? flow_control_of(trial, snapshot) : (struct flow_control){ 0 };
}
