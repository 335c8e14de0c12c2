/* The measure `passive`: a run's path is judged as a capture at the tester would show it. */
#include "analyzer/core/judged.h"
#include "analyzer/measures/connections/connections.h"
#include "analyzer/source/load.h"

struct passive {
    struct connections all;
    struct capture_notes notes;
    struct source_trial view;
};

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
    for (const struct record *record = records; record < records + count; record++) {
        if (!is_at_tap(&passive->view, record))
            continue;
        connections_records(&passive->all, &passive->view, record, 1);
        passive->view.stop_ns = record->time_ns;
    }
    return 0;
}

static int passive_end(void *state, const struct source_trial *trial, struct result *result)
{
    struct passive *passive = state;
    const char *harm = result->harm;

    result->trial = &passive->view;
    connections_settle(&passive->all, &passive->view);
    connections_tabulate(connections_judge(&passive->all, trial->scenario->rule_count, result),
                         result);
    /* A run only shows harm: its scenario may be there to cause it. */
    result->harm = harm;
    result->trial = trial;
    return 0;
}

static int passive_leave(void *state)
{
    struct connections *all = &((struct passive *)state)->all;

    connections_close(all);
    all->flow_count = 0;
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
