/* How a receiver answers CE marks: whether with CNPs, how soon, and how often at most. */
#include "analyzer/measures/np/cnp_report.h"
#include "analyzer/source/record_run.h"
#include "common/roce/psn.h"

/* The limiter is read from a trial's first marks and CNPs, so that memory stays bounded. */
#define MARKS_KEPT (1U << 18)
#define CNPS_KEPT (1U << 15)

struct cnp_channel {
    uint64_t last_cnp_ns;
    uint32_t last_mark_psn;
    uint32_t unacknowledged_marks;
    bool has_cnp;
    bool ends_with_us; /* the tester plays its receiver */
};

struct cnp {
    struct channel_table channels;
    uint64_t run_cnps;
    bool run_has_subject;
    struct cnp_seen seen;
    struct cnp_event marks[MARKS_KEPT], cnps[CNPS_KEPT];
};

static int cnp_begin(void *state, const struct source_trial *trial)
{
    struct cnp *cnp = state;
    struct cnp_channel *channels;

    memset(&cnp->seen, 0, sizeof(cnp->seen));
    channel_table_clear(&cnp->channels);
    channel_table_fit(&cnp->channels, trial, sizeof(struct cnp_channel));
    channels = cnp->channels.rows;
    for (size_t i = 0; trial->plan && i < trial->flow_count * 2; i++)
        channels[i].ends_with_us = channel_end(trial, i)->emulated;
    return 0;
}

/* Takes `count` packets like `record`, from `psn` on. Returns how many marks the device met. */
static inline uint32_t follow_marks(struct cnp_channel *channel, const struct record *record,
                                    uint32_t psn, uint32_t count)
{
    /* After a resend, an ACK no longer shows that the marked copy arrived. */
    if (psn_diff(psn, channel->last_mark_psn) <= 0)
        channel->unacknowledged_marks = 0;
    if (!record_is_ce(record) || channel->ends_with_us)
        return 0;
    if (roce_is(record->opcode, ROCE_IS_RC | ROCE_IS_REQUEST)) {
        channel->last_mark_psn = psn + count - 1;
        channel->unacknowledged_marks += count;
    }
    return count;
}

static inline void see_data(struct cnp *cnp, const struct record *record,
                            struct cnp_channel *channel)
{
    struct cnp_seen *seen = &cnp->seen;

    if (!follow_marks(channel, record, record->psn, 1))
        return;
    seen->marks++;
    if (seen->marks_kept == MARKS_KEPT)
        seen->full = true;
    else if (!seen->full)
        cnp->marks[seen->marks_kept++] =
            (struct cnp_event){ record->time_ns, record_channel(record) };
}

static void see_ack(struct cnp_seen *seen, const struct record *record, struct cnp_channel *channel)
{
    int32_t beyond = psn_diff(channel->last_mark_psn, record->psn);
    uint32_t still_open = beyond > 0 ? (uint32_t)beyond : 0;

    if (channel->unacknowledged_marks <= still_open)
        return;
    seen->acknowledged_marks += channel->unacknowledged_marks - still_open;
    seen->acknowledged_channel = record_channel(record) ^ 1;
    channel->unacknowledged_marks = still_open;
}

static inline void see_gap(struct histogram *gaps, struct cnp_channel *channel, uint64_t time_ns)
{
    if (channel->has_cnp)
        histogram_add(gaps, time_ns - channel->last_cnp_ns);
    channel->has_cnp = true;
    channel->last_cnp_ns = time_ns;
}

/* `channel` is NULL for a CNP to an unknown QP, which still shows that the device sends them. */
static inline void see_cnp(struct cnp *cnp, const struct record *record,
                           struct cnp_channel *channel)
{
    struct cnp_seen *seen = &cnp->seen;

    if (record->kind != RECORD_RECEIVED || (channel && channel->ends_with_us))
        return;
    if (!seen->cnps++)
        seen->first_cnp_ns = record->time_ns;
    seen->last_cnp_ns = record->time_ns;
    series_add(&seen->cnp_times, record->time_ns, 1);
    if (!channel)
        return;
    see_gap(&seen->gaps, channel, record->time_ns);
    seen->full |= seen->cnps_kept == CNPS_KEPT;
    if (!seen->full)
        cnp->cnps[seen->cnps_kept++] =
            (struct cnp_event){ record->time_ns, record_channel(record) ^ 1 };
}

static inline int take_record(void *state, const struct source_trial *trial,
                              const struct record *record)
{
    struct cnp *cnp = state;
    struct cnp_channel *channels = cnp->channels.rows;
    bool known = record->flow != FLOW_NONE;

    (void)trial;
    if (!record_on_wire(record))
        return 0;
    if (record->opcode == ROCE_CNP)
        see_cnp(cnp, record, known ? &channels[record_channel(record) ^ 1] : NULL);
    else if (!known || record->flags & RECORD_ICRC_BAD)
        return 0;
    else if (record_is_data(record))
        see_data(cnp, record, &channels[record_channel(record)]);
    else if (record->opcode == ROCE_ACK && roce_syndrome_is_ack(record->syndrome))
        see_ack(&cnp->seen, record, &channels[record_channel(record) ^ 1]);
    return 0;
}

/* Once no more events are kept, CNPs in one bin of time need only be counted and spaced. */
static inline int take_cnp_run(struct cnp *cnp, const struct record_run *record_run)
{
    struct cnp_seen *seen = &cnp->seen;
    const struct record *record = record_run->first, *last = record_run_last(record_run);
    struct cnp_channel *side =
        (struct cnp_channel *)cnp->channels.rows + (record_channel(record) ^ 1) % 2;
    uint64_t count = 0;

    if (!seen->full || !seen->cnps || (record->time_ns ^ last->time_ns) >> seen->cnp_times.shift)
        return RECORD_RUN_DECLINED;
    for (; record <= last; record++) {
        struct cnp_channel *channel = &side[2 * (size_t)record->flow];

        if (channel->ends_with_us)
            continue;
        see_gap(&seen->gaps, channel, seen->last_cnp_ns = record->time_ns);
        count++;
    }
    seen->cnps += count;
    series_add(&seen->cnp_times, seen->last_cnp_ns, count);
    return 0;
}

static inline int take_record_run(void *state, const struct source_trial *trial,
                                  const struct record_run *record_run)
{
    struct cnp *cnp = state;
    const struct record like = *record_run->first, *last = record_run_last(record_run);
    struct cnp_channel *side = (struct cnp_channel *)cnp->channels.rows + record_channel(&like) % 2;
    uint64_t marks = 0;

    (void)trial;
    if (like.opcode == ROCE_CNP)
        return take_cnp_run(cnp, record_run);
    if (like.flags & RECORD_ICRC_BAD || (record_is_ce(&like) && !cnp->seen.full))
        return RECORD_RUN_DECLINED;
    if (!record_is_ce(&like) && !cnp->seen.marks)
        return 0;
    if (record_run->in_sequence) {
        /* The last goes apart: over half the range of PSNs past a mark, it counts as a resend. */
        marks = follow_marks(&side[2 * (size_t)like.flow], &like, like.psn, record_run->count - 1);
        marks += follow_marks(&side[2 * (size_t)like.flow], &like, last->psn, 1);
    } else {
        for (const struct record *record = record_run->first; record <= last; record++)
            marks += follow_marks(&side[2 * (size_t)record->flow], &like, record->psn, 1);
    }
    cnp->seen.marks += marks;
    return 0;
}

static int cnp_records(void *state, const struct source_trial *trial, const struct record *records,
                       size_t count)
{
    struct cnp *cnp = state;

    channel_table_fit(&cnp->channels, trial, sizeof(struct cnp_channel));
    return record_runs_walk(state, trial, records, count, take_record, take_record_run);
}

/* Marks and CNPs are kept up to one instant. */
static bool cnp_keeps_events(const void *state)
{
    return !((const struct cnp *)state)->seen.full;
}

static int cnp_end(void *state, const struct source_trial *trial, struct result *result)
{
    struct cnp *cnp = state;
    struct cnp_seen *seen = &cnp->seen;
    struct cnp_log events = { trial, cnp->marks, cnp->cnps, seen->marks_kept, seen->cnps_kept };

    /* A capture without congestion has nothing to say here, and nobody asked. */
    if (!trial->scenario && !seen->marks && !seen->cnps)
        return 0;
    cnp->run_has_subject = true;
    cnp->run_cnps += seen->cnps;
    cnp_report_trial(seen, &events, result);
    return 0;
}

static void cnp_finish(void *state, struct result *result)
{
    const struct cnp *cnp = state;

    if (cnp->run_has_subject)
        cnp_report_count(result, cnp->run_cnps);
}

static void cnp_close(void *state)
{
    channel_table_clear(&((struct cnp *)state)->channels);
}

const struct measure measure_cnp = {
    .name = "cnp",
    .evidence = EVIDENCE_FRAMES,
    .invariants = INVARIANTS_TIMING,
    .state_bytes = sizeof(struct cnp),
    .begin_trial = cnp_begin,
    .records = cnp_records,
    .end_trial = cnp_end,
    .needs_cnps_in_order = cnp_keeps_events,
    .finish = cnp_finish,
    .close = cnp_close,
};
