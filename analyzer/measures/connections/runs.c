#include "analyzer/measures/connections/runs.h"

#include "analyzer/core/judged.h"
#include "analyzer/measures/connections/connections.h"
#include "analyzer/source/load.h"

struct passive {
    struct connections all;
    struct capture_notes notes;
    struct source_trial view;
};

/* Whether several senders together offer more than one link carries. */
static bool overloads(const struct plan *plan)
{
    const struct flow_conf *first = &plan->groups[0].conf;
    uint64_t sum_bps = 0;
    bool several = false;

    for (const struct plan_group *group = plan->groups; group < plan->groups + plan->group_count;
         group++) {
        sum_bps += group->rate_bps;
        several |= group->conf.senders > 1 || group->conf.receivers > 1 || group->conf.spread ||
                   group->conf.first_sender != first->first_sender;
    }
    return several && (sum_bps > plan->link_bps || plan->phase_count);
}

static bool spares_the_path(const struct source_trial *trial)
{
    const struct plan *plan = trial->plan;
    const struct testbed *testbed = trial->testbed;

    /* A responder that is short of receives stalls on purpose. */
    for (uint32_t g = 0; plan && g < plan->group_count; g++)
        if (plan->groups[g].conf.receives != CONFIG_ANY)
            return false;
    /* The lab's devices are programs, which stall and drop when they lack a CPU. */
    return plan && plan->role != ROLE_E2E && testbed->kind != TESTBED_LAB && !plan->rule_count &&
           !plan->step_count && !trial->scenario->fills_buffer && !overloads(plan) &&
           !(testbed->declared.stated >> NP_DRAIN_RATE & 1 &&
             testbed->declared.params.np.drain_rate_bps);
}

const char *run_trouble_text(const struct trial_totals *totals)
{
    const struct source_trial *trial = totals->trial;
    const uint64_t *counts = totals->frames.counts;
    uint64_t repairs = counts[TOTAL_NAKS] + trial->counts[COUNTER_TX_TIMEOUTS];
    uint64_t lost = counts[TOTAL_SENT] - min_u64(counts[TOTAL_SENT], counts[TOTAL_RECEIVED]);

    if (!trial->scenario || !spares_the_path(trial) || !totals->answered || tester_drops(trial))
        return NULL;
    if (trial->plan->role == ROLE_CP && (double)lost > HARM_SHARE * (double)counts[TOTAL_SENT])
        return textf("%" PRIu64 " of %" PRIu64 " packets did not arrive", lost, counts[TOTAL_SENT]);
    if (repairs >= LOSSES_MIN)
        return textf("there were %" PRIu64 " NAKs and timeouts", repairs);
    return sign_of_pauses(totals);
}

bool run_provokes_nothing(const struct source_trial *trial)
{
    const struct plan *plan = trial->plan;

    if (!spares_the_path(trial))
        return false;
    /* A tester in open loop does not repair a loss. */
    for (const struct plan_group *group = plan->groups; group < plan->groups + plan->group_count;
         group++)
        if (group->conf.open_loop && plan_group_emulates(plan, group, SIDE_REQUESTER))
            return false;
    return true;
}

static int passive_begin(void *state, const struct source_trial *trial)
{
    struct passive *passive = state;
    struct flow_notes *notes = TRIAL_ARRAY(struct flow_notes, trial->flow_count);

    for (size_t i = 0; i < trial->flow_count; i++) {
        notes[i].priority = (uint8_t)(judged_conf(trial, (uint32_t)i)->dscp >> 3);
        notes[i].framing_bytes =
            (uint8_t)(ether_wire_bytes(load_frame_bytes(trial->plan)) - trial->plan->mtu_bytes);
    }
    /* A trace names the port at which a pause arrived, and not its sender. */
    for (size_t port = 0; port < PAUSERS_MAX; port++)
        passive->notes.pausers[port] = (struct roce_mac){ { 2, [5] = (uint8_t)port } };
    passive->notes.pauser_count = PAUSERS_MAX;
    passive->notes.link_rate_bps = trial->plan->link_bps;
    passive->notes.flows = notes;
    passive->view = *trial;
    passive->view.notes = &passive->notes;
    passive->view.flow_count = min_u64(trial->flow_count, CAPTURE_FLOWS_MAX);
    return 0;
}

/* Where both ends are ours, each frame has two records; those at the responder count. */
static bool is_at_tap(const struct source_trial *trial, const struct record *record)
{
    const struct plan_end *ends;

    if (record->kind == RECORD_PAUSE)
        return record->opcode < PAUSE_PRIORITIES;
    if (record->flow >= trial->flow_count || !record_on_wire(record))
        return false;
    ends = trial->plan->flows[record->flow].end;
    return !ends[SIDE_REQUESTER].emulated || !ends[SIDE_RESPONDER].emulated ||
           (record->kind == RECORD_SENT) == (record->flags & RECORD_REVERSE);
}

static int passive_records(void *state, const struct source_trial *trial,
                           const struct record *records, size_t count)
{
    struct passive *passive = state;

    (void)trial;
    for (size_t first = 0, end; first < count; first = end + 1) {
        for (end = first; end < count && is_at_tap(&passive->view, &records[end]);)
            end++;
        if (end == first)
            continue;
        connections_records(&passive->all, &passive->view, &records[first], end - first);
        passive->view.stop_ns = records[end - 1].time_ns;
    }
    return 0;
}

static int passive_end(void *state, const struct source_trial *trial, struct result *result)
{
    struct passive *passive = state;
    const char *harm = result->harm;
    const struct connection *list;

    /* Unasked, it adds nothing to a fault that is named already, and only speaks of a fault. */
    if (!result->asked && (result->current->shows ||
                           !result_rests_on(result, INVARIANT_NO_DROPS | INVARIANT_NO_STALL)))
        return 0;
    result->trial = &passive->view;
    connections_settle(&passive->all, &passive->view);
    list = connections_judge(&passive->all, trial->scenario->rule_count, result);
    if (result->asked || result->current->shows)
        connections_tabulate(list, result);
    /* A run only shows harm: its scenario may be there to cause it. */
    result->harm = harm;
    result->trial = trial;
    return 0;
}

static int passive_leave(void *state)
{
    connections_close(&((struct passive *)state)->all);
    return 0;
}

const struct measure measure_passive = {
    .name = "passive",
    .evidence = EVIDENCE_FRAMES | EVIDENCE_STIMULUS,
    .invariants = INVARIANT_NO_DROPS,
    .per_trial = true,
    .state_bytes = sizeof(struct passive),
    .begin_trial = passive_begin,
    .records = passive_records,
    .end_trial = passive_end,
    .leave_trial = passive_leave,
};
