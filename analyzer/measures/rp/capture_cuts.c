/* A sender's first cut and its recovery timer, where a capture happens to show them alone. */
#include "analyzer/measures/rp/cnp_response.h"

#define FLOWS_WATCHED 256U
#define DEPARTURES_MAX 4096U
#define DEPARTURES_READ_MAX 24000U /* over all flows: finding plateaus is slow */
#define HISTORY 256U               /* departures kept from before the first CNP */
#define CNPS_MAX 256U
/* Departures are kept ever more sparsely after a CNP, so that steps are timed to this share. */
#define THINNING 300.0
#define BASELINE_PACKETS_MIN 20U
#define REACTION_MAX_NS 50e3
#define RISES_MAX 8U
#define CUT_SYSTEMATIC 0.003
#define PERIOD_SYSTEMATIC 0.015
#define WIDEST 0.2
#define CHART_BINS 400U

/* What every packet of a flow updates. It lies apart from the long lists, to stay in the cache. */
struct flow_watch {
    size_t count, cnp_count;
    double bits;
    double cnp_ns, departure_ns; /* the latest in each list */
    bool closed;                 /* it is full, or met loss, which slows a sender too */
};

struct flow_lists {
    struct sent_packet departures[DEPARTURES_MAX];
    double cnps_ns[CNPS_MAX];
    struct timeline timeline; /* a view of both, at the end */
};

struct capture_cuts {
    bool any_cnp;
    struct flow_watch watches[FLOWS_WATCHED];
    struct flow_lists lists[FLOWS_WATCHED];
};

/* The mean of several QPs' estimates, and an interval that covers all of theirs. */
struct qp_estimates {
    struct running values;
    double low, high;
    const struct timeline *sample; /* the first */
};

/* A step up, counted from the last CNP. */
struct rise {
    double time_ns, doubt_ns, bits;
    double lag_ns; /* until that CNP's cut showed, if it did */
};

static void see_data(struct flow_watch *watch, struct sent_packet *departures,
                     const struct record *record)
{
    double time_ns = (double)record->time_ns, least_gap_ns = 0;

    if (watch->cnp_count) {
        least_gap_ns = (time_ns - watch->cnp_ns) / THINNING;
    } else if (watch->count == 2 * HISTORY) {
        memcpy(departures, departures + HISTORY, HISTORY * sizeof(*departures));
        watch->count = HISTORY;
    }
    if (!watch->count || time_ns - watch->departure_ns >= least_gap_ns) {
        departures[watch->count++] = (struct sent_packet){ time_ns, watch->bits };
        watch->departure_ns = time_ns;
        watch->closed = watch->count == DEPARTURES_MAX;
    }
    watch->bits += 8.0 * record->wire_bytes;
}

static int cuts_records(void *state, const struct source_trial *trial, const struct record *records,
                        size_t count)
{
    struct capture_cuts *capture = state;

    (void)trial;
    for (size_t i = 0; !capture->any_cnp && i < count; i++)
        capture->any_cnp = records[i].opcode == ROCE_CNP;
    for (const struct record *record = records; record < records + count; record++) {
        bool reverse = record->flags & RECORD_REVERSE;
        struct flow_watch *watch;

        if (record->flow >= FLOWS_WATCHED || (watch = &capture->watches[record->flow])->closed)
            continue;
        struct flow_lists *lists = &capture->lists[record->flow];

        if (!reverse && record_is_data(record)) {
            see_data(watch, lists->departures, record);
        } else if (reverse && record->opcode == ROCE_CNP) {
            lists->cnps_ns[watch->cnp_count++] = watch->cnp_ns = (double)record->time_ns;
            watch->closed = watch->cnp_count == CNPS_MAX;
        } else {
            watch->closed = !roce_syndrome_is_ack(record->syndrome);
        }
    }
    return 0;
}

static void add_estimate(struct qp_estimates *all, struct estimate estimate,
                         const struct timeline *timeline)
{
    if (!all->sample)
        *all =
            (struct qp_estimates){ .low = estimate.low, .high = estimate.high, .sample = timeline };
    all->low = fmin(all->low, estimate.low);
    all->high = fmax(all->high, estimate.high);
    running_add(&all->values, estimate.value);
}

static void read_cut(const struct timeline *timeline, const struct plateaus *plateaus,
                     struct qp_estimates *cuts)
{
    const struct plateau *after = plateau_after_first_cut(timeline, plateaus);

    /* Nobody chose these CNPs: the fall must be prompt, and have shown before a second one came. */
    if (after && after[-1].end - after[-1].first >= BASELINE_PACKETS_MIN &&
        after->first <= after[-1].end + 2 &&
        timeline_packet_ns(timeline, after->first - 1) <=
            timeline_cnp_ns(timeline, 0) + REACTION_MAX_NS &&
        timeline_packet_ns(timeline, after->first + 2) <= timeline_cnp_ns(timeline, 1))
        add_estimate(cuts, estimate_around(cut_kept(after), CUT_SYSTEMATIC + 3 * cut_error(after)),
                     timeline);
}

static size_t list_rises(const struct timeline *timeline, const struct plateaus *plateaus,
                         size_t cnp, struct rise rises[RISES_MAX])
{
    double cnp_ns = timeline_cnp_ns(timeline, cnp), lag_ns = 0;
    size_t cut = timeline_index(timeline, cnp_ns), count = 0;

    for (size_t i = 1; i < plateaus->count && count < RISES_MAX; i++) {
        const struct plateau *low = &plateaus->items[i - 1], *high = low + 1;

        if (low->until_ns <= cnp_ns || high->from_ns > timeline_cnp_ns(timeline, cnp + 1))
            continue;
        if (count && plateau_is_below(high, low))
            break;
        if (plateau_is_below(high, low))
            lag_ns = high->from_ns - cnp_ns;
        /* Jitter blurs the corner the more, the less the slope changes. */
        if (plateau_is_below(low, high))
            rises[count++] = (struct rise){
                (low->until_ns + high->from_ns) / 2 - cnp_ns,
                timeline_packet_ns(timeline, high->first + 1) - low->until_ns +
                    plateaus->jitter_ns * low->rate_bps / (high->rate_bps - low->rate_bps),
                timeline_departure(timeline, high->first).bits -
                    timeline_departure(timeline, cut).bits,
                lag_ns,
            };
    }
    return count;
}

/* A byte counter steps too, at whole multiples of the bits before its first step. */
static bool may_be_by_bytes(const struct rise *rise, const struct rise *first)
{
    double multiple = rise->bits / first->bits;

    return rise != first && round(multiple) >= 2 &&
           fabs(multiple - round(multiple)) < 2 * first->doubt_ns / first->time_ns + 0.01;
}

/* The timer shows as a step one period after the last CNP, and another at twice that. */
static void read_period(const struct timeline *timeline, const struct rise *rises, size_t count,
                        struct qp_estimates *periods)
{
    for (const struct rise *once = rises; once < rises + min_u64(count, 2); once++) {
        for (const struct rise *twice = once + 1; twice < rises + count; twice++) {
            /* The timer started between the CNP's passing and the cut's showing. */
            double period_ns = once->time_ns - once->lag_ns;
            double doubt_ns = once->doubt_ns + once->lag_ns + PERIOD_SYSTEMATIC * period_ns;

            if (fabs(twice->time_ns - once->time_ns - period_ns) > doubt_ns + twice->doubt_ns ||
                fmax(doubt_ns, twice->doubt_ns) > WIDEST / 2 * period_ns ||
                may_be_by_bytes(once, rises) || (once == rises && may_be_by_bytes(twice, rises)))
                continue;
            add_estimate(periods, estimate_around(period_ns, doubt_ns), timeline);
            return;
        }
    }
}

static void read_timeline(const struct timeline *timeline, const struct source_trial *trial,
                          struct qp_estimates *cuts, struct qp_estimates *periods)
{
    struct plateaus plateaus;

    plateaus_find(timeline, timeline->departures.count, trial, &plateaus);
    read_cut(timeline, &plateaus, cuts);
    for (size_t cnp = 0; cnp < timeline->cnps.count; cnp++) {
        struct rise rises[RISES_MAX];

        read_period(timeline, rises, list_rises(timeline, &plateaus, cnp, rises), periods);
    }
}

static void report(struct result *result, enum parameter_id id, const struct qp_estimates *all,
                   const char *lack)
{
    if (!all->sample)
        result_undetermined(result, parameter_topic(id, NULL), lack);
    else
        result_figure_or_bound(result, timeline_topic(all->sample, id, result),
                               (struct estimate){ all->values.mean, all->low, all->high },
                               WIDEST * all->values.mean, "it differs from QP to QP");
}

static void draw(const struct timeline *timeline, struct result *result)
{
    json_t *chart = timeline_chart(result, "A cut and the recovery",
                                   "One QP's rate, with its first CNP at time 0.");
    json_t *points = chart_curve(chart, "rate", CHART_LINE);
    size_t step = timeline->departures.count / CHART_BINS + 4;

    for (size_t i = step; i < timeline->departures.count; i += step) {
        struct sent_packet from = timeline_departure(timeline, i - step);
        struct sent_packet until = timeline_departure(timeline, i);

        if (until.time_ns > from.time_ns)
            chart_point(points,
                        round((from.time_ns + until.time_ns) / 2 - timeline_cnp_ns(timeline, 0)),
                        round(departures_bps(from, until)));
    }
}

static int cuts_end(void *state, const struct source_trial *trial, struct result *result)
{
    struct capture_cuts *capture = state;
    struct qp_estimates cuts = { 0 }, periods = { 0 };
    size_t read = 0;

    if (!capture->any_cnp)
        return 0;
    for (uint32_t i = 0; i < FLOWS_WATCHED && read < DEPARTURES_READ_MAX; i++) {
        const struct flow_watch *watch = &capture->watches[i];
        struct flow_lists *lists = &capture->lists[i];

        if (!watch->cnp_count || !watch->count || trial->notes->flows[i].guessed)
            continue;
        lists->timeline = (struct timeline){
            .flow = i,
            .departures = { .items = lists->departures, .count = watch->count },
            .cnps = { .items = lists->cnps_ns, .count = watch->cnp_count },
            .bits = watch->bits,
        };
        read += watch->count;
        read_timeline(&lists->timeline, trial, &cuts, &periods);
    }
    report(result, RP_FIRST_CUT, &cuts,
           "no QP's first CNP came alone and took it from one steady rate to another");
    report(result, RP_INCREASE_PERIOD, &periods,
           "no QP was seen to take two evenly timed steps up after a CNP");
    if (cuts.sample || periods.sample)
        draw(periods.sample ? periods.sample : cuts.sample, result);
    return 0;
}

const struct measure measure_capture_cuts = {
    .name = "reaction",
    .evidence = EVIDENCE_CAPTURE,
    .state_bytes = sizeof(struct capture_cuts),
    .records = cuts_records,
    .end_trial = cuts_end,
};
