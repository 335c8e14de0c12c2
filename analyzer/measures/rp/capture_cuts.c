/* A sender's first cut and its recovery timer, where a capture happens to show them alone. */
#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "analyzer/measures/rp/plateau.h"
#include "analyzer/measures/rp/sender.h"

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

/* What each packet touches lies apart from the long lists, so that it stays in the cache. */
struct watch {
    size_t count, cnp_count;
    double bits;
    double cnp_ns, departure_ns; /* the latest in each list */
    bool closed;                 /* it is full, or met loss, which slows a sender too */
};

struct lists {
    struct departure departures[DEPARTURES_MAX];
    double cnps_ns[CNPS_MAX];
    struct timeline timeline; /* a view of both, at the end */
};

struct reaction {
    bool any_cnp;
    struct watch watches[FLOWS_WATCHED];
    struct lists lists[FLOWS_WATCHED];
};

/* The hull of what several QPs showed. */
struct spread {
    struct running values;
    double low, high;
    const struct timeline *sample;
};

/* A step up, counted from the last CNP. */
struct rise {
    double time_ns, doubt_ns, bits;
    double lag_ns; /* until that CNP's cut showed, if it did */
};

static void see_data(struct watch *watch, struct departure *departures, const struct record *record)
{
    double time_ns = (double)record->time_ns, least_gap_ns = 0;

    if (watch->cnp_count) {
        least_gap_ns = (time_ns - watch->cnp_ns) / THINNING;
    } else if (watch->count == 2 * HISTORY) {
        memcpy(departures, departures + HISTORY, HISTORY * sizeof(*departures));
        watch->count = HISTORY;
    }
    if (!watch->count || time_ns - watch->departure_ns >= least_gap_ns) {
        departures[watch->count++] = (struct departure){ time_ns, watch->bits };
        watch->departure_ns = time_ns;
        watch->closed = watch->count == DEPARTURES_MAX;
    }
    watch->bits += 8.0 * record->wire_bytes;
}

static int reaction_records(void *state, const struct source_trial *trial,
                            const struct record *records, size_t count)
{
    struct reaction *reaction = state;

    (void)trial;
    for (size_t i = 0; !reaction->any_cnp && i < count; i++)
        reaction->any_cnp = records[i].opcode == ROCE_CNP;
    for (const struct record *record = records; record < records + count; record++) {
        bool reverse = record->flags & RECORD_REVERSE;
        struct watch *watch;

        if (record->flow >= FLOWS_WATCHED || (watch = &reaction->watches[record->flow])->closed)
            continue;
        struct lists *lists = &reaction->lists[record->flow];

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

static void spread_add(struct spread *spread, struct estimate estimate,
                       const struct timeline *timeline)
{
    if (!spread->sample)
        *spread = (struct spread){ .low = estimate.low, .high = estimate.high, .sample = timeline };
    spread->low = fmin(spread->low, estimate.low);
    spread->high = fmax(spread->high, estimate.high);
    running_add(&spread->values, estimate.value);
}

static void read_cut(const struct timeline *timeline, const struct plateaus *plateaus,
                     struct spread *cuts)
{
    double cnp_ns = timeline_cnp_ns(timeline, 0);
    const struct plateau *after = plateaus->items, *end = after + plateaus->count, *before;

    while (after < end && after->from_ns < cnp_ns - 2 * plateaus->jitter_ns)
        after++;
    if (after == plateaus->items || after == end)
        return;
    before = after - 1;
    /* A second CNP before the new rate had shown may have cut it again. */
    if (before->end - before->first < BASELINE_PACKETS_MIN || after->first > before->end + 2 ||
        !plateau_is_below(after, before) ||
        timeline_departure(timeline, after->first - 1).time_ns > cnp_ns + REACTION_MAX_NS ||
        timeline_departure(timeline, after->first + 2).time_ns > timeline_cnp_ns(timeline, 1))
        return;
    spread_add(cuts,
               estimate_around(after->rate_bps / before->rate_bps,
                               CUT_SYSTEMATIC + 3 * hypot(after->error_bps, before->error_bps) /
                                                    before->rate_bps),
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
                timeline_departure(timeline, high->first + 1).time_ns - low->until_ns +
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
                        struct spread *periods)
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
            spread_add(periods, estimate_around(period_ns, doubt_ns), timeline);
            return;
        }
    }
}

static int read_timeline(const struct timeline *timeline, const struct source_trial *trial,
                         struct spread *cuts, struct spread *periods)
{
    struct plateaus plateaus;

    if (plateaus_find(timeline, timeline->departures.count, trial, &plateaus))
        return -ENOMEM;
    if (plateaus.count)
        read_cut(timeline, &plateaus, cuts);
    for (size_t cnp = 0; cnp < timeline->cnps.count; cnp++) {
        struct rise rises[RISES_MAX];

        read_period(timeline, rises, list_rises(timeline, &plateaus, cnp, rises), periods);
    }
    free(plateaus.items);
    return 0;
}

static void report(struct result *result, struct topic topic, const struct spread *spread,
                   const char *lack)
{
    if (!spread->sample) {
        result_undetermined(result, topic, textf("%s", lack));
        return;
    }
    struct phrase device = timeline_device(spread->sample, result->trial);

    topic.device = device.text;
    sender_report_figure(result, topic,
                         (struct estimate){ spread->values.mean, spread->low, spread->high },
                         WIDEST * spread->values.mean, "it differs from QP to QP");
}

static void draw(const struct timeline *timeline, struct result *result)
{
    json_t *chart = timeline_chart(result, "A cut and the recovery",
                                   "One QP's rate, with its first CNP at time 0.");
    json_t *points = chart_curve(chart, "rate", CHART_LINE);
    size_t step = timeline->departures.count / CHART_BINS + 4;

    for (size_t i = step; i < timeline->departures.count; i += step) {
        struct departure from = timeline_departure(timeline, i - step);
        struct departure until = timeline_departure(timeline, i);

        if (until.time_ns > from.time_ns)
            chart_point(points,
                        round((from.time_ns + until.time_ns) / 2 - timeline_cnp_ns(timeline, 0)),
                        round((until.bits - from.bits) * 1e9 / (until.time_ns - from.time_ns)));
    }
}

static int reaction_end(void *state, const struct source_trial *trial, struct result *result)
{
    struct reaction *reaction = state;
    struct spread cuts = { 0 }, periods = { 0 };
    size_t read = 0;

    if (!reaction->any_cnp)
        return 0;
    for (uint32_t i = 0; i < FLOWS_WATCHED && read < DEPARTURES_READ_MAX; i++) {
        const struct watch *watch = &reaction->watches[i];
        struct lists *lists = &reaction->lists[i];

        if (!watch->cnp_count || !watch->count || trial->notes->flows[i].guessed)
            continue;
        lists->timeline = (struct timeline){
            .flow = i,
            .departures = { .items = lists->departures, .count = watch->count },
            .cnps = { .items = lists->cnps_ns, .count = watch->cnp_count },
            .bits = watch->bits,
        };
        read += watch->count;
        if (read_timeline(&lists->timeline, trial, &cuts, &periods))
            return -ENOMEM;
    }
    report(result, (struct topic){ "rp.first_cut", "", NULL, NULL }, &cuts,
           "no QP's first CNP came alone and took it from one steady rate to another");
    report(result, (struct topic){ "rp.increase_period", "ns", NULL, NULL }, &periods,
           "no QP was seen to take two evenly timed steps up after a CNP");
    if (cuts.sample || periods.sample)
        draw(periods.sample ? periods.sample : cuts.sample, result);
    return 0;
}

const struct measure measure_reaction = {
    .name = "reaction",
    .evidence = EVIDENCE_CAPTURE,
    .state_bytes = sizeof(struct reaction),
    .records = reaction_records,
    .end_trial = reaction_end,
};
