#include "analyzer/trust/tally.h"

#include <errno.h>
#include <stdlib.h>

#include "analyzer/source/record_run.h"
#include "common/plan/plan.h"
#include "common/roce/psn.h"
#include "common/trace/bin.h"

int tally_begin(struct tally *tally, const struct source_trial *trial)
{
    *tally = (struct tally){
        .trial = trial,
        .acked_psns = calloc(trial->flow_count + 1, sizeof(uint32_t)),
        .next_psns = calloc(trial->flow_count + 1, sizeof(uint32_t)),
        .totals = { .of_packets = trial->evidence & EVIDENCE_FRAMES,
                    .lost_records = member_count(trial->counters, "record_drops") },
        .before = tally->totals,
        .late_limit_ns = load_frame_ns(trial->plan) + trial->resolution_ns,
    };
    if (!tally->acked_psns || !tally->next_psns)
        return -ENOMEM;
    for (size_t i = 0; i < trial->flow_count; i++) {
        tally->acked_psns[i] = psn_add(trial->flows[i].first_psn, PSN_MASK);
        tally->next_psns[i] = trial->flows[i].first_psn;
    }
    return 0;
}

void tally_end(struct tally *tally)
{
    free(tally->acked_psns);
    free(tally->next_psns);
    tally->acked_psns = tally->next_psns = NULL;
}

static inline void tally_lateness(struct tally *tally, const struct record *record,
                                  const struct record *last)
{
    uint64_t late = 0, worst_ns = tally->worst_late_ns;

    for (; record <= last; record++) {
        late += record->aux > tally->late_limit_ns;
        worst_ns = max_u64(worst_ns, record->aux);
    }
    tally->late += late;
    if (late)
        tally->worst_late_ns = worst_ns;
}

static inline void tally_stimulus(struct tally *tally, const struct record *record)
{
    const struct source_trial *trial = tally->trial;
    uint16_t index = trial->plan->flows[record->flow].group;
    struct group_tally *group = &tally->groups[index];
    int32_t outstanding = psn_diff(record->psn, tally->acked_psns[record->flow]);

    tally->paced++;
    tally->last_paced_ns = record->time_ns;
    if (record->aux > tally->late_limit_ns)
        tally_lateness(tally, record, record);
    if (record->time_ns <= trial->stop_ns)
        group->bytes += record->wire_bytes;
    group->messages += roce_is(record->opcode, ROCE_IS_LAST);
    if (outstanding >= (int64_t)trial->plan->groups[index].conf.window)
        group->window_filled = true;
}

static void tally_answer(struct tally *tally, const struct record *record)
{
    tally->answers++;
    if (!roce_is(record->opcode, ROCE_HAS_AETH))
        return;
    if (roce_syndrome_is_ack(record->syndrome))
        tally->acked_psns[record->flow] = record->psn;
    else
        tally->groups[tally->trial->plan->flows[record->flow].group].refused = true;
}

/* `record` stands for `times` of its like, of which it is the last. */
static inline void tally_port(struct tally *tally, const struct record *record, bool received,
                              uint64_t times)
{
    struct port_tally *port = &tally->ports[2 * record->port + received];
    uint64_t *counts = tally->totals.counts, packets = times * record_packets(record);

    port->bytes += times * record_bytes(record);
    port->last_ns = record->time_ns;
    if (record_is_data(record)) {
        counts[received ? TOTAL_RECEIVED : TOTAL_SENT] += packets;
        counts[TOTAL_MARKS] += received && record_is_ce(record) ? packets : 0;
    } else if (record->opcode == ROCE_CNP) {
        counts[TOTAL_CNPS]++;
    } else {
        counts[roce_syndrome_is_ack(record->syndrome) ? TOTAL_ACKS : TOTAL_NAKS]++;
    }
}

/* Only the worst lateness of a late bin is known, so all its packets count by that. */
static void tally_sent_bin(struct tally *tally, const struct record *bin)
{
    const struct plan *plan = tally->trial->plan;
    uint16_t index = plan->flows[bin->flow].group;
    struct group_tally *group = &tally->groups[index];
    uint32_t packets = record_packets(bin), *next_psn = &tally->next_psns[bin->flow];

    tally->paced += packets;
    tally->last_paced_ns = bin->time_ns;
    if (bin_is(bin, BIN_LATE) && bin_worst_late_ns(bin) > tally->late_limit_ns) {
        tally->late += packets;
        tally->worst_late_ns = max_u64(tally->worst_late_ns, bin_worst_late_ns(bin));
    }
    group->bytes += bin_is(bin, BIN_AFTER_STOP) ? 0 : record_bytes(bin);
    group->messages += roce_is(bin->opcode, ROCE_IS_LAST) ? packets : 0;
    if (!bin_is(bin, BIN_REPEATED))
        *next_psn = psn_add(*next_psn, packets);
    if (psn_diff(*next_psn, tally->acked_psns[bin->flow]) >
        (int64_t)plan->groups[index].conf.window)
        group->window_filled = true;
}

static void tally_bin(struct tally *tally, const struct record *bin)
{
    if (record_holds_frames(bin))
        tally_port(tally, bin, !bin_is(bin, BIN_SENT), 1);
    if (bin->flow != FLOW_NONE && bin_is(bin, BIN_SENT))
        tally_sent_bin(tally, bin);
    else if (bin->flow != FLOW_NONE)
        tally->answers++;
}

static inline int take_record(void *state, const struct source_trial *trial,
                              const struct record *record)
{
    struct tally *tally = state;

    (void)trial;
    if (record->kind == RECORD_SENT) {
        if (!(record->flags & RECORD_DROPPED))
            tally_port(tally, record, false, 1);
        if (record->flow != FLOW_NONE && record_is_data(record))
            tally_stimulus(tally, record);
    } else if (record->kind == RECORD_RECEIVED) {
        tally_port(tally, record, true, 1);
        if (record->flow != FLOW_NONE)
            tally_answer(tally, record);
    } else if (record->kind == RECORD_BIN) {
        tally_bin(tally, record);
    } else if (record->kind == RECORD_VERBS) {
        tally->answers += record->opcode != VERBS_POSTED && record->syndrome == 0;
        tally_work(tally, record);
    } else if (record->kind == RECORD_SUBMIT) {
        tally_work(tally, record);
    } else {
        tally->pauses += record->kind == RECORD_PAUSE;
        tally->gaps += record->kind == RECORD_GAP;
    }
    return 0;
}

/* Whether all of a record run is of the group, and none of it newly fills the group's window. */
static inline bool stays_within(const struct tally *tally, const struct record_run *record_run,
                                uint16_t index)
{
    const struct plan_group *group = &tally->trial->plan->groups[index];
    const struct record *record = record_run->first, *last = record_run_last(record_run);
    int64_t window = tally->groups[index].window_filled ? INT64_MAX : group->conf.window;

    if (record_run->in_sequence)
        return psn_diff(record->psn, tally->acked_psns[record->flow]) + (last - record) < window;
    for (; record <= last; record++)
        if (record->flow - group->first_flow >= group->flow_count ||
            psn_diff(record->psn, tally->acked_psns[record->flow]) >= window)
            return false;
    return true;
}

static inline int take_record_run(void *state, const struct source_trial *trial,
                                  const struct record_run *record_run)
{
    struct tally *tally = state;
    const struct record *last = record_run_last(record_run);
    uint16_t index = trial->plan->flows[last->flow].group;

    if (last->kind == RECORD_RECEIVED) {
        tally_port(tally, last, true, record_run->count);
        tally->answers += record_run->count;
        return 0;
    }
    if (last->time_ns > trial->stop_ns || !stays_within(tally, record_run, index))
        return RECORD_RUN_DECLINED;
    tally_port(tally, last, false, record_run->count);
    tally->paced += record_run->count;
    tally->last_paced_ns = last->time_ns;
    tally->groups[index].bytes += (uint64_t)record_run->count * last->wire_bytes;
    tally->groups[index].messages += roce_is(last->opcode, ROCE_IS_LAST) ? record_run->count : 0;
    if (record_run->aux_bits > tally->late_limit_ns)
        tally_lateness(tally, record_run->first, last);
    return 0;
}

void tally_records(struct tally *tally, const struct record *records, size_t count)
{
    record_runs_walk(tally, tally->trial, records, count, take_record, take_record_run);
}

uint64_t tally_stop_ns(const struct tally *tally)
{
    return tally->trial->stop_ns == TIME_NEVER ? tally->last_paced_ns : tally->trial->stop_ns;
}

const char *tally_held_back_by(const struct tally *tally, uint32_t group)
{
    const struct plan_group *flows = &tally->trial->plan->groups[group];
    const struct group_tally *seen = &tally->groups[group];

    if (flows->conf.messages && seen->messages / flows->flow_count >= flows->conf.messages)
        return "its count of messages";
    if (flows->spread.messages &&
        seen->messages / (flows->flow_count / plan_group_paths(flows)) >= flows->spread.messages)
        return "its count of messages";
    if (flows->conf.spread && member_count(tally->trial->counters, "spread_waits"))
        return "the room on its paths";
    if (flows->conf.open_loop)
        return NULL;
    if (seen->refused || member_count(tally->trial->counters, "tx_timeouts"))
        return "loss";
    return seen->window_filled ? "its window" : NULL;
}
