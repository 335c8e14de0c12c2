#include "analyzer/trust/totals.h"

#include "analyzer/core/judged.h"
#include "analyzer/source/flow_control.h"
#include "analyzer/source/record_run.h"
#include "common/roce/psn.h"
#include "common/trace/bin.h"

#define UNHEARD_REQUESTS_MIN 8U /* fewer may all meet a full queue */

/* A packet may slip by one gap of the busiest port, so a lighter load asks less of the pacer. */
static uint64_t late_limit_ns(const struct source_trial *trial)
{
    const struct plan *plan = trial->plan;
    uint64_t peak_bps = plan->step_count ? plan->link_bps : plan_peak_bps(plan);

    return load_frame_ns(plan) * (plan->link_bps / min_u64(max_u64(peak_bps, 1), plan->link_bps)) +
           trial->resolution_ns;
}

void totals_begin(struct trial_totals *totals, const struct source_trial *trial)
{
    *totals = (struct trial_totals){
        .trial = trial,
        .acked_psns = TRIAL_ARRAY(uint32_t, trial->flow_count),
        .next_psns = TRIAL_ARRAY(uint32_t, trial->flow_count),
        .heard = TRIAL_ARRAY(bool, trial->flow_count),
        .unheard = trial->flow_count,
        .frames = { .of_packets = trial->evidence & EVIDENCE_FRAMES,
                    .lost_records = trial->counts[COUNTER_RECORD_DROPS] },
        .before = totals->frames,
        .late_limit_ns = late_limit_ns(trial),
    };
    for (size_t i = 0; i < trial->flow_count; i++) {
        totals->acked_psns[i] = psn_add(trial->flows[i].first_psn, PSN_MASK);
        totals->next_psns[i] = trial->flows[i].first_psn;
    }
}

static inline void add_lateness(struct trial_totals *totals, const struct record *record,
                                const struct record *last)
{
    uint64_t late = 0, worst_ns = totals->worst_late_ns;

    for (; record <= last; record++) {
        late += record->aux > totals->late_limit_ns;
        worst_ns = max_u64(worst_ns, record->aux);
    }
    totals->late += late;
    if (late)
        totals->worst_late_ns = worst_ns;
}

/* Counts `times` packets of our own like `record`, which is the last of them. */
static inline struct group_totals *add_paced(struct trial_totals *totals,
                                             const struct record *record, uint64_t times,
                                             bool before_stop)
{
    struct group_totals *group = &totals->groups[totals->trial->plan->flows[record->flow].group];
    uint64_t packets = times * record_packets(record);

    totals->paced += packets;
    totals->asked |= record->flags & RECORD_ACK_REQ || record->opcode == ROCE_READ_REQUEST;
    totals->last_paced_ns = record->time_ns;
    if (!(record->flags & (RECORD_REVERSE | RECORD_DROPPED))) {
        totals->ports[2 * (size_t)record->port].requests += packets;
        totals->ports[2 * (size_t)record->port].flow = record->flow;
    }
    group->bytes += before_stop ? times * record_bytes(record) : 0;
    group->messages += roce_is(record->opcode, ROCE_IS_LAST) ? packets : 0;
    return group;
}

/* Whether a packet with that PSN lies at the edge of its flow's window, or beyond it. */
static inline bool fills_window(const struct trial_totals *totals, uint32_t flow, uint32_t psn)
{
    return psn_diff(psn, totals->acked_psns[flow]) >=
           (int64_t)judged_conf(totals->trial, flow)->window;
}

static inline void add_stimulus(struct trial_totals *totals, const struct record *record)
{
    struct group_totals *group =
        add_paced(totals, record, 1, record->time_ns <= totals->trial->stop_ns);

    if (record->aux > totals->late_limit_ns && !judged_conf(totals->trial, record->flow)->crowd)
        add_lateness(totals, record, record);
    group->window_filled |= fills_window(totals, record->flow, record->psn);
}

static inline void hear(struct trial_totals *totals, uint32_t flow)
{
    totals->answered = true;
    if (!totals->heard[flow]) {
        totals->heard[flow] = true;
        totals->unheard--;
    }
}

static void add_answer(struct trial_totals *totals, const struct record *record)
{
    hear(totals, record->flow);
    if (!roce_is(record->opcode, ROCE_HAS_AETH))
        return;
    if (roce_syndrome_is_ack(record->syndrome))
        totals->acked_psns[record->flow] = record->psn;
    else
        totals->groups[totals->trial->plan->flows[record->flow].group].refused = true;
}

/* `record` stands for `times` of its like, of which it is the last. */
static inline void add_to_port(struct trial_totals *totals, const struct record *record,
                               bool received, uint64_t times)
{
    struct port_totals *port = &totals->ports[2 * record->port + received];
    uint64_t *counts = totals->frames.counts, packets = times * record_packets(record);

    port->bytes += times * record_bytes(record);
    port->last_ns = record->time_ns;
    if (record_is_data(record)) {
        counts[received ? TOTAL_RECEIVED : TOTAL_SENT] += packets;
        counts[TOTAL_MARKS] += received && record_is_ce(record) ? packets : 0;
    } else if (record->opcode == ROCE_CNP) {
        counts[TOTAL_CNPS] += times;
    } else {
        counts[roce_syndrome_is_ack(record->syndrome) ? TOTAL_ACKS : TOTAL_NAKS]++;
    }
}

/* Only the worst lateness of a late bin is known, so all its packets count by that. */
static void add_sent_bin(struct trial_totals *totals, const struct record *bin)
{
    struct group_totals *group = add_paced(totals, bin, 1, !bin_is(bin, BIN_AFTER_STOP));
    uint32_t *next_psn = &totals->next_psns[bin->flow];

    if (bin_is(bin, BIN_LATE) && bin_worst_late_ns(bin) > totals->late_limit_ns) {
        totals->late += record_packets(bin);
        totals->worst_late_ns = max_u64(totals->worst_late_ns, bin_worst_late_ns(bin));
    }
    if (!bin_is(bin, BIN_REPEATED))
        *next_psn = psn_add(*next_psn, record_packets(bin));
    group->window_filled |= fills_window(totals, bin->flow, psn_add(*next_psn, PSN_MASK));
}

static void add_bin(struct trial_totals *totals, const struct record *bin)
{
    if (record_holds_frames(bin))
        add_to_port(totals, bin, !bin_is(bin, BIN_SENT), 1);
    if (bin->flow != FLOW_NONE && bin_is(bin, BIN_SENT))
        add_sent_bin(totals, bin);
    else if (bin->flow != FLOW_NONE)
        hear(totals, bin->flow);
}

static inline int take_record(void *state, const struct source_trial *trial,
                              const struct record *record)
{
    struct trial_totals *totals = state;

    if (record->kind == RECORD_SENT) {
        if (!(record->flags & RECORD_DROPPED))
            add_to_port(totals, record, false, 1);
        if (record->flow != FLOW_NONE && record_is_data(record))
            add_stimulus(totals, record);
    } else if (record->kind == RECORD_RECEIVED) {
        add_to_port(totals, record, true, 1);
        if (record->flow != FLOW_NONE)
            add_answer(totals, record);
    } else if (record->kind == RECORD_BIN) {
        add_bin(totals, record);
    } else if (record->kind == RECORD_VERBS) {
        totals->answered |= record->opcode != VERBS_POSTED && record->syndrome == 0;
        if (record->opcode == VERBS_POSTED && record->flow < trial->flow_count)
            totals->groups[trial->plan->flows[record->flow].group].messages++;
        totals_add_work(totals, record);
    } else if (record->kind == RECORD_SUBMIT) {
        totals_add_work(totals, record);
    } else {
        totals->pauses += record->kind == RECORD_PAUSE && record->time_ns < trial->stop_ns &&
                          flow_control_touches(trial->plan, record->opcode);
        totals->gaps += record->kind == RECORD_GAP;
    }
    return 0;
}

/* Whether all of a record run is of the group, and none of it newly fills the group's window. */
static inline bool stays_within(const struct trial_totals *totals,
                                const struct record_run *record_run, uint16_t index)
{
    const struct plan_group *group = &totals->trial->plan->groups[index];
    const struct record *record = record_run->first, *last = record_run_last(record_run);
    int64_t window = totals->groups[index].window_filled ? INT64_MAX : group->conf.window;

    if (record_run->in_sequence)
        return psn_diff(record->psn, totals->acked_psns[record->flow]) + (last - record) < window;
    for (; record <= last; record++)
        if (record->flow - group->first_flow >= group->flow_count ||
            psn_diff(record->psn, totals->acked_psns[record->flow]) >= window)
            return false;
    return true;
}

static inline int take_record_run(void *state, const struct source_trial *trial,
                                  const struct record_run *record_run)
{
    struct trial_totals *totals = state;
    const struct record *last = record_run_last(record_run);
    uint16_t index = trial->plan->flows[last->flow].group;

    if (last->kind != RECORD_SENT) {
        add_to_port(totals, last, true, record_run->count);
        for (const struct record *record = record_run->first; totals->unheard && record <= last;
             record += record_run->in_sequence ? record_run->count : 1)
            hear(totals, record->flow);
        return 0;
    }
    if (last->time_ns > trial->stop_ns || !stays_within(totals, record_run, index))
        return RECORD_RUN_DECLINED;
    add_to_port(totals, last, false, record_run->count);
    add_paced(totals, last, record_run->count, true);
    if (record_run->aux_bits > totals->late_limit_ns && !trial->plan->groups[index].conf.crowd)
        add_lateness(totals, record_run->first, last);
    return 0;
}

void totals_add(struct trial_totals *totals, const struct record *records, size_t count)
{
    record_runs_walk(totals, totals->trial, records, count, take_record, take_record_run);
}

uint64_t totals_stop_ns(const struct trial_totals *totals)
{
    return totals->trial->stop_ns == TIME_NEVER ? totals->last_paced_ns : totals->trial->stop_ns;
}

/* A spread flow is meant to outlive a dead port. */
static bool is_excused(const struct trial_totals *totals, const struct plan_end *port)
{
    const struct plan *plan = totals->trial->plan;

    for (uint32_t flow = 0; flow < totals->trial->flow_count; flow++) {
        const struct plan_end *end = &plan->flows[flow].end[SIDE_REQUESTER];

        if (end->emulated && end->host == port->host && end->device == port->device &&
            (totals->heard[flow] || judged_conf(totals->trial, flow)->spread))
            return true;
    }
    return false;
}

const struct plan_end *totals_unheard_port(const struct trial_totals *totals, uint64_t *requests)
{
    for (size_t i = 0; totals->unheard && i < ARRAY_SIZE(totals->ports); i += 2) {
        const struct plan_flow *flow = &totals->trial->plan->flows[totals->ports[i].flow];

        *requests = totals->ports[i].requests;
        /* A NIC need not answer what asks for no answer, but our own receiver records it all. */
        if (*requests >= UNHEARD_REQUESTS_MIN && flow->end[SIDE_RESPONDER].emulated &&
            !is_excused(totals, &flow->end[SIDE_REQUESTER]))
            return &flow->end[SIDE_REQUESTER];
    }
    return NULL;
}

const char *totals_held_back_by(const struct trial_totals *totals, uint32_t group)
{
    const struct plan_group *flows = &totals->trial->plan->groups[group];
    const struct group_totals *seen = &totals->groups[group];

    if ((flows->conf.messages && seen->messages / flows->flow_count >= flows->conf.messages) ||
        (flows->spread.messages &&
         seen->messages / (flows->flow_count / plan_group_paths(flows)) >= flows->spread.messages))
        return "its count of messages";
    if (flows->conf.spread && totals->trial->counts[COUNTER_SPREAD_WAITS])
        return "the room on its paths";
    if (flows->conf.open_loop)
        return NULL;
    if (seen->refused || totals->trial->counts[COUNTER_TX_TIMEOUTS])
        return "loss";
    return seen->window_filled ? "its window" : NULL;
}

bool totals_would_show_trouble(const struct source_trial *trial)
{
    const struct plan *plan = trial->plan;

    for (const struct plan_group *group = plan->groups; group < plan->groups + plan->group_count;
         group++)
        if (!plan_group_emulates(plan, group, SIDE_REQUESTER) ||
            plan_group_emulates(plan, group, SIDE_RESPONDER) || group->conf.spread ||
            group->conf.verb == ROCE_VERB_READ)
            return false;
    return trial->evidence & EVIDENCE_COUNTERS;
}

bool totals_show_trouble(const struct trial_totals *totals)
{
    const uint64_t *counts = totals->trial->counts;

    for (uint32_t i = 0; i < totals->trial->plan->group_count; i++)
        if (totals->groups[i].window_filled)
            return true;
    return totals->frames.counts[TOTAL_NAKS] || totals->pauses || counts[COUNTER_RX_PAUSES] ||
           counts[COUNTER_TX_TIMEOUTS] || counts[COUNTER_RX_ICRC_BAD];
}
