#include "analyzer/measures/rp/timeline.h"

#include "analyzer/source/record_run.h"
#include "common/roce/psn.h"

#define BIN_MIN_NS 1000.0
#define CHART_QPS_MAX 8U
#define BURST_PACKETS 4U
#define BURST_SAMPLES 256U

int timelines_leave(void *state)
{
    struct timelines *timelines = state;
    int rc = pager_close(&timelines->pager);

    g_free(timelines->flows);
    *timelines = (struct timelines){ 0 };
    return rc;
}

int timelines_begin(void *state, const struct source_trial *trial)
{
    struct timelines *timelines = state;
    const struct plan *plan = trial->plan;

    pager_open(&timelines->pager, 3 * (size_t)plan->flow_count);
    timelines->flows = g_new(struct timeline, plan->flow_count);
    timelines->trial = trial;
    timelines->count = plan->flow_count;
    timelines->qp_packets_max = SIZE_MAX;
    for (uint32_t i = 0; i < plan->rule_count; i++)
        timelines->keeps_acks |= plan->rules[i].action == ACTION_DELAY;
    timelines->end_ns = (double)min_u64(trial->stop_ns, plan->duration_ns);
    for (uint32_t i = 0; i < plan->flow_count; i++) {
        const struct plan_flow *flow = &plan->flows[i];
        const struct plan_group *group = &plan->groups[flow->group];

        timelines->flows[i] = (struct timeline){ .flow = i,
                                                 .latest_ns = -INFINITY,
                                                 .departures.pager = &timelines->pager,
                                                 .cnps.pager = &timelines->pager,
                                                 .acks.pager = &timelines->pager };
        if (!group->conf.crowd && !flow->end[SIDE_REQUESTER].emulated)
            timelines->flows[i].group = group;
    }
    return 0;
}

/* Packets of one length, whose PSNs follow one another. */
static inline void add_departures(struct timeline *timeline, const struct record *record,
                                  size_t count, double link_bps)
{
    double packet_bits = 8.0 * record->wire_bytes, packet_ns = packet_bits * 1e9 / link_bps;
    struct sent_packet latest = { timeline->latest_ns, timeline->bits };

    timeline->refused |= timeline->departures.count && psn_diff(record->psn, timeline->psn) <= 0;
    timeline->psn = record[count - 1].psn;
    for (size_t taken; count; count -= taken, record += taken) {
        taken = count;

        struct sent_packet *row = spool_append_row(&timeline->departures, &taken, sizeof(*row));

        for (size_t i = 0; i < taken; i++) {
            /* Jitter may put a long packet's start before that of the short one ahead of it. */
            latest.time_ns = max_double((double)record[i].time_ns - packet_ns, latest.time_ns);
            row[i] = latest;
            latest.bits += packet_bits;
        }
    }
    timeline->latest_ns = latest.time_ns;
    timeline->bits = latest.bits;
}

static void add_ack(struct timeline *timeline, const struct record *record, bool keeps)
{
    size_t behind = (size_t)psn_diff(timeline->psn, record->psn),
           count = timeline->departures.count;
    struct held_ack ack = { (double)record->time_ns, (double)record->time_ns };

    timeline->refused |= !roce_syndrome_is_ack(record->syndrome);
    if (!keeps || behind >= count)
        return;
    ack.held_ns -= timeline_packet_ns(timeline, count - 1 - behind);
    spool_append(&timeline->acks, &ack, sizeof(ack));
}

static inline int take_record(void *state, const struct source_trial *trial,
                              const struct record *record)
{
    struct timelines *timelines = state;
    double time_ns = (double)record->time_ns;

    if (!record_on_wire(record) || record->flow >= timelines->count || time_ns > timelines->end_ns)
        return 0;

    struct timeline *timeline = &timelines->flows[record->flow];

    if (!timeline->group)
        return 0;
    if (record->kind == RECORD_RECEIVED && record_is_data(record))
        add_departures(timeline, record, 1, (double)trial->plan->link_bps);
    else if (record->kind == RECORD_SENT && record->opcode == ROCE_CNP)
        spool_append(&timeline->cnps, &time_ns, sizeof(time_ns));
    else if (record->opcode == ROCE_ACK)
        add_ack(timeline, record, timelines->keeps_acks);
    if (timelines->pager.spill.full || timeline->departures.count >= timelines->qp_packets_max) {
        timelines->cut = true;
        timelines->end_ns = time_ns;
    }
    return 0;
}

/* One in which the timelines may end is left to take_record(). */
static inline int take_record_run(void *state, const struct source_trial *trial,
                                  const struct record_run *record_run)
{
    struct timelines *timelines = state;
    const struct record *first = record_run->first;
    struct timeline *timeline = &timelines->flows[first->flow];

    if (!record_run->in_sequence || first->kind != RECORD_RECEIVED || !record_is_data(first) ||
        !timeline->group || (double)record_run_last(record_run)->time_ns > timelines->end_ns ||
        timelines->pager.spill.full ||
        timeline->departures.count + record_run->count >= timelines->qp_packets_max)
        return RECORD_RUN_DECLINED;
    add_departures(timeline, first, record_run->count, (double)trial->plan->link_bps);
    return 0;
}

int timelines_records(void *state, const struct source_trial *trial, const struct record *records,
                      size_t count)
{
    record_runs_walk(state, trial, records, count, take_record, take_record_run);
    return ((struct timelines *)state)->pager.error;
}

void timelines_warn_if_cut(const struct timelines *timelines, struct result *result)
{
    bool full = timelines->pager.spill.full;
    const char *remedy = full ? SPILL_REMEDY : "a shorter trial fits whole";
    const char *part = quantity(timelines->end_ns, "ns");

    if (!timelines->cut)
        return;
    result_warning(result, textf("The rates of single QPs were read from the first %s of a "
                                 "trial only; %s.",
                                 part, remedy));
    if (full || !timelines->trial->searched)
        result_undecided(result, textf("only the first %s of trial %u were judged; %s", part,
                                       timelines->trial->index, remedy));
}

/* The first index whose value is at least `least`. The values only rise. */
static size_t search(const struct timeline *timeline,
                     double (*value_at)(const struct timeline *timeline, size_t index),
                     size_t count, double least)
{
    size_t low = 0, high = count;

    while (low < high) {
        size_t middle = low + (high - low) / 2;

        if (value_at(timeline, middle) < least)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

size_t timeline_index(const struct timeline *timeline, double time_ns)
{
    return search(timeline, timeline_packet_ns, timeline->departures.count, time_ns);
}

size_t timeline_cnp_index(const struct timeline *timeline, double time_ns)
{
    return search(timeline, timeline_cnp_ns, timeline->cnps.count, time_ns);
}

static double bits_before(const struct timeline *timeline, size_t index)
{
    return timeline_departure(timeline, index).bits;
}

size_t timeline_bits_index(const struct timeline *timeline, double bits)
{
    return search(timeline, bits_before, timeline->departures.count, bits);
}

static double bits_by(const struct timeline *timeline, double time_ns)
{
    size_t next = timeline_index(timeline, time_ns);
    struct sent_packet before, after;

    if (!next || next == timeline->departures.count)
        return next ? timeline->bits : 0;
    before = timeline_departure(timeline, next - 1);
    after = timeline_departure(timeline, next);
    return after.bits - (after.bits - before.bits) * (after.time_ns - time_ns) /
                            (after.time_ns - before.time_ns);
}

double timeline_rate_bps(const struct timeline *timeline, double from_ns, double until_ns)
{
    return (bits_by(timeline, until_ns) - bits_by(timeline, from_ns)) * 1e9 / (until_ns - from_ns);
}

double timeline_burst_bps(const struct timeline *timeline, double from_ns, double until_ns)
{
    size_t first = timeline_index(timeline, from_ns), count = 0;
    size_t end = min_u64(timeline_index(timeline, until_ns), first + BURST_SAMPLES);
    double rates_bps[BURST_SAMPLES];

    for (size_t i = first + BURST_PACKETS; i < end; i++)
        rates_bps[count++] = departures_bps(timeline_departure(timeline, i - BURST_PACKETS),
                                            timeline_departure(timeline, i));
    sort_doubles(rates_bps, count);
    return count ? rates_bps[count * 3 / 4] : NAN;
}

double timeline_stop_ns(const struct timeline *timeline, const struct timelines *timelines)
{
    const struct flow_conf *conf = &timeline->group->conf;
    /* The NIC's host starts and stops it by a clock of its own. */
    double late_ns =
        timeline->departures.count ? timeline_first_ns(timeline) - (double)conf->start_ns : 0;
    double stop_ns = fmin((double)conf->stop_ns + late_ns, timelines->end_ns + fmin(late_ns, 0));

    if (conf->messages && timeline->departures.count)
        return fmin(stop_ns, timeline_last_ns(timeline));
    return stop_ns;
}

json_t *timeline_chart(struct result *result, const char *title, const char *caption)
{
    return chart_add(result, title, caption, (struct axis){ "time", "ns", false },
                     (struct axis){ "rate", "bit/s", false });
}

void timeline_draw(const struct timeline *timeline, json_t *chart, double from_ns, double until_ns,
                   double zero_ns, unsigned bins)
{
    const struct plan_group *group = timeline->group;
    double width_ns = BIN_MIN_NS * fmax(ceil((until_ns - from_ns) / bins / BIN_MIN_NS), 1);
    const char *name = group->flow_count > 1 ? textf("flows %s, QP %u", group->conf.name,
                                                     timeline->flow - group->first_flow)
                                             : textf("flows %s", group->conf.name);
    json_t *points = chart_curve(chart, name, CHART_LINE);

    for (unsigned bin = 0; from_ns + (bin + 1) * width_ns <= until_ns; bin++) {
        double start_ns = from_ns + bin * width_ns;

        chart_point(points, round(start_ns + width_ns / 2 - zero_ns),
                    round(timeline_rate_bps(timeline, start_ns, start_ns + width_ns)));
    }
}

void timelines_draw(const struct timelines *timelines, json_t *chart, unsigned bins)
{
    unsigned drawn = 0;

    TIMELINES_FOREACH (timeline, timelines)
        if (timeline->departures.count && drawn++ < CHART_QPS_MAX)
            timeline_draw(timeline, chart, timeline_first_ns(timeline), timeline_last_ns(timeline),
                          0, bins);
}
