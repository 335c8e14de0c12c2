/* Checks that workers report no more than the link carries, and time requests to their end. */
#include <inttypes.h>

#include "analyzer/core/judged.h"
#include "analyzer/trust/invariants.h"
#include "common/plan/workers.h"

void totals_add_work(struct trial_totals *totals, const struct record *record)
{
    const struct plan *plan = totals->trial->plan;

    if (record->flow >= plan->flow_count)
        return;

    const struct flow_conf *conf = judged_conf(totals->trial, record->flow);
    struct worker_totals *work = &totals->groups[plan->flows[record->flow].group].work;

    if (!conf->workers)
        return;
    if (record->kind == RECORD_SUBMIT) {
        work->signalled += workers_signal(conf, record->psn);
    } else if (record->opcode == VERBS_POSTED) {
        work->first_post_ns = work->posted++ ? work->first_post_ns : record->time_ns;
    } else if (record->opcode == VERBS_COMPLETED) {
        work->answered += workers_signal(conf, record->psn);
        work->succeeded += !record->syndrome;
        work->premature += !record->syndrome && (!record->aux || work->succeeded > work->posted);
        work->last_completion_ns = record->time_ns;
    }
}

double totals_workers_peak_bps(const struct trial_totals *totals)
{
    const struct plan *plan = totals->trial->plan;
    double peak_bps = 0;

    for (uint32_t i = 0; i < plan->group_count; i++) {
        const struct worker_totals *work = &totals->groups[i].work;
        /* Pacing lets each sender's last message start at the very end. */
        double messages = (double)work->succeeded / plan->groups[i].conf.senders - 1;

        if (messages <= 0 || work->last_completion_ns <= work->first_post_ns)
            continue;

        double bps = messages * (double)plan_message_wire_bytes(plan, &plan->groups[i]) * 8e9 /
                     (double)(work->last_completion_ns - work->first_post_ns);

        peak_bps = fmax(peak_bps, bps);
    }
    return peak_bps;
}

struct invariant_row judge_timed_to_completion(const struct trial_totals *totals)
{
    const struct plan *plan = totals->trial->plan;

    if (!plan->worker_count || !(totals->trial->evidence & EVIDENCE_VERBS))
        return NOT_JUDGED;
    for (uint32_t i = 0; i < plan->group_count; i++) {
        const struct worker_totals *work = &totals->groups[i].work;

        if (work->premature)
            return BROKEN("%" PRIu64 " requests of flows \"%s\" were timed as complete no later "
                          "than their posts; check the host's clock",
                          work->premature, plan->groups[i].conf.name);
        if (work->answered < work->signalled)
            return BROKEN("the trial ended before %" PRIu64 " requests of flows \"%s\" had "
                          "completed; raise tester.linger, or lower depth or message",
                          work->posted - work->succeeded, plan->groups[i].conf.name);
    }
    return HELD("the workers' requests were timed until their completions");
}
