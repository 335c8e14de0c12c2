/* How a sender cuts its rate. Each QP is one experiment: a lone CNP, two, or a dense train. */
#include "analyzer/measures/rp/cuts.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "analyzer/measures/rp/plateau.h"

#define FIRST_CUT_SYSTEMATIC 0.002
#define FIRST_CUT_WIDEST 0.04
/* A step covers half of the way back, and two or three at once cover 3/4 or 7/8. */
#define STEP_SHARE_MIN 0.4
#define STEP_SHARE_MAX 0.92
#define STEPS_CHECKED 2
#define UNMOVED_QPS_MIN 3U
#define UNMOVED_PACKETS_MIN 300U
#define LONGEST_GAP_SLACK 1.05
#define CHART_BINS 1500U

struct survey {
    struct cuts cuts;
    size_t read, cut, unmoved; /* QPs */
    size_t too_slow;           /* kept their rate, which a cut may have stayed above */
    size_t halving, alien;
    double alien_share;
    const struct timeline *longest; /* the lone first cut that was watched for longest */
    double longest_ns;
};

struct state {
    struct timelines timelines; /* first, for the timelines' own functions */
    struct survey survey;       /* a trial that is tagged "continues" adds to it */
};

/* The first plateau from `from` on that lies below the one before it, and begins after a time. */
static const struct plateau *next_fall(const struct plateaus *plateaus, const struct plateau *from,
                                       double after_ns)
{
    for (; from < plateaus->items + plateaus->count; from++)
        if (from->from_ns >= after_ns && plateau_is_below(from, from - 1))
            return from;
    return NULL;
}

/* DCQCN holds the cut rate, and then steps halfway back to the rate before, again and again. */
static void check_steps(struct survey *survey, const struct plateau *cut, const struct plateau *end)
{
    const struct plateau *top = cut - 1, *level = cut;
    int steps = 0;

    for (const struct plateau *next = cut + 1; next < end && steps < STEPS_CHECKED; next++) {
        double way_bps = top->rate_bps - level->rate_bps;
        double share = (next->rate_bps - level->rate_bps) / way_bps;

        if (!plateau_is_below(level, next))
            continue;
        if (hypot(level->error_bps, next->error_bps) > 0.02 * way_bps)
            break;
        if (share < STEP_SHARE_MIN || share > STEP_SHARE_MAX) {
            survey->alien++;
            survey->alien_share = share;
            return;
        }
        steps++;
        level = next;
    }
    survey->halving += steps > 0;
}

static void read_lone_cuts(struct survey *survey, const struct timeline *timeline,
                           const struct plateaus *plateaus, const struct plateau *first)
{
    struct cuts *cuts = &survey->cuts;
    const struct plateau *end = plateaus->items + plateaus->count, *second = NULL;
    double kept = first->rate_bps / first[-1].rate_bps, watched_ns = end[-1].until_ns;

    if (timeline->cnps.count > 1) {
        second = next_fall(plateaus, first + 1, timeline_cnp_ns(timeline, 1));
        watched_ns = timeline_cnp_ns(timeline, 1);
        /* Two cuts that no plateau parts would read as one. */
        if (!second && first->from_ns > watched_ns)
            return;
        cuts->later[cuts->later_count++] = (struct later_cut){
            .wait_ns = timeline_cnp_ns(timeline, 1) - timeline_cnp_ns(timeline, 0),
            .depth = second ? 1 - second->rate_bps / second[-1].rate_bps : 0,
        };
    }
    running_add(&cuts->first_kept, kept);
    cuts->first_error =
        fmax(cuts->first_error, hypot(first->error_bps, first[-1].error_bps) / first[-1].rate_bps);
    while (end > first && end[-1].from_ns > watched_ns)
        end--;
    check_steps(survey, first, end);
    if (watched_ns - timeline_cnp_ns(timeline, 0) > survey->longest_ns) {
        survey->longest_ns = watched_ns - timeline_cnp_ns(timeline, 0);
        survey->longest = timeline;
    }
}

/* Whether some packets went more slowly than the lowest plateau, too few to form one. */
static bool dips_below(const struct timeline *timeline, const struct plateau *lowest,
                       double jitter_ns)
{
    size_t end = min_u64(lowest->end + 8, timeline->departures.count);

    for (size_t i = max_u64(timeline_index(timeline, timeline_cnp_ns(timeline, 0)), 1); i < end;
         i++) {
        struct departure last = timeline_departure(timeline, i - 1);
        struct departure next = timeline_departure(timeline, i);
        double gap_ns = (next.bits - last.bits) * 1e9 / lowest->rate_bps;

        if (next.time_ns - last.time_ns > gap_ns * LONGEST_GAP_SLACK + 6 * jitter_ns)
            return true;
    }
    return false;
}

static void read_train(struct cuts *cuts, const struct timeline *timeline,
                       const struct plateaus *plateaus, const struct plateau *before)
{
    double first_ns = timeline_cnp_ns(timeline, 0), last_ns = timeline_last_cnp_ns(timeline);
    const struct plateau *lowest = before;

    for (const struct plateau *next = before; next < plateaus->items + plateaus->count; next++)
        if (next->rate_bps < lowest->rate_bps)
            lowest = next;
    if (lowest->until_ns > last_ns && !dips_below(timeline, lowest, plateaus->jitter_ns))
        cuts->trains[cuts->train_count++] = (struct train){
            .length_ns = last_ns - first_ns,
            .spacing_ns = (last_ns - first_ns) / (double)(timeline->cnps.count - 1),
            .kept = lowest->rate_bps / before->rate_bps,
        };
}

static void read_plateaus(struct survey *survey, const struct timeline *timeline,
                          const struct plateaus *plateaus, const struct source_trial *trial)
{
    const struct plateau *before = plateau_at(plateaus, timeline_cnp_ns(timeline, 0)), *first;

    if (!before)
        return;
    first = next_fall(plateaus, before + 1, timeline_cnp_ns(timeline, 0));
    if (!first) {
        if (before->end == timeline->departures.count &&
            before->end - timeline_index(timeline, timeline_cnp_ns(timeline, 0)) >=
                UNMOVED_PACKETS_MIN)
            ++*(response_would_show_cut(before->rate_bps, trial) ? &survey->unmoved
                                                                 : &survey->too_slow);
        return;
    }
    survey->cut++;
    survey->cuts.jitter_ns = fmax(survey->cuts.jitter_ns, plateaus->jitter_ns);
    if (timeline->cnps.count > 2)
        read_train(&survey->cuts, timeline, plateaus, before);
    else if (first == before + 1)
        read_lone_cuts(survey, timeline, plateaus, first);
}

static int read_qps(struct survey *survey, const struct timelines *timelines,
                    const struct source_trial *trial)
{
    struct cuts *cuts = &survey->cuts;

    TIMELINES_FOREACH (timeline, timelines) {
        struct plateaus plateaus;

        if (!timeline->departures.count || !timeline->cnps.count || timeline->refused ||
            survey->read++ >= CUTS_QPS_MAX)
            continue;
        cuts->device = timeline_device(timeline, trial);
        cuts->packet_ns = timeline_packet_bits(timeline) * 1e9 / (double)trial->plan->link_bps;
        cuts->pairs_sent += timeline->cnps.count == 2;
        cuts->trains_sent += timeline->cnps.count > 2;
        if (plateaus_find(timeline, timeline->departures.count, trial, &plateaus))
            return -ENOMEM;
        read_plateaus(survey, timeline, &plateaus, trial);
        free(plateaus.items);
    }
    return 0;
}

static int draw(const struct timeline *timeline, struct result *result)
{
    json_t *chart = timeline_chart(result, "A cut and the recovery",
                                   "One QP's rate, with its first CNP at time 0.");
    struct plateaus plateaus;

    timeline_draw(timeline, chart, timeline_first_ns(timeline), timeline_last_ns(timeline),
                  timeline_cnp_ns(timeline, 0), CHART_BINS);
    if (plateaus_find(timeline, timeline->departures.count, result->trial, &plateaus))
        return -ENOMEM;
    plateaus_draw(&plateaus, chart, timeline_cnp_ns(timeline, 0));
    free(plateaus.items);
    return 0;
}

static void report_first_cut(const struct cuts *cuts, struct result *result)
{
    const struct running *kept = &cuts->first_kept;
    struct topic topic = { "rp.first_cut", "", NULL, cuts->device.text };
    double margin =
        FIRST_CUT_SYSTEMATIC +
        (kept->count > 2 ? running_margin(kept) : 2 * cuts->first_error + running_deviation(kept));

    if (!kept->count)
        result_undetermined(result, topic, "no lone CNP took a QP from one steady rate to another");
    else if (sender_report_figure(result, topic, estimate_around(kept->mean, margin),
                                  FIRST_CUT_WIDEST * kept->mean, "the cut differs from QP to QP"))
        result_headline(
            result, textf("one CNP cuts the sender NIC to %.1f%% of its rate", 100 * kept->mean));
}

static void report(const struct survey *survey, struct result *result)
{
    const struct cuts *cuts = &survey->cuts;

    result_observed(result, "cuts",
                    json_pack("{sI sI}", "cut_qps", (json_int_t)survey->cut, "recovering_qps",
                              (json_int_t)survey->halving + (json_int_t)survey->alien));
    if (!survey->cut && survey->unmoved >= UNMOVED_QPS_MIN &&
        survey->unmoved >= cuts->pairs_sent + cuts->trains_sent) {
        sender_report_deaf(result, cuts->device.text,
                           text_json("%zu QPs got CNPs, and each kept its rate.", survey->unmoved));
        return;
    }
    if (survey->alien > survey->halving) {
        sender_report_alien(
            result, cuts->device.text, text_json("slows down on CNPs, but not like DCQCN"),
            text_json("After a cut, DCQCN steps halfway back to its earlier rate. On %zu of %zu "
                      "QPs this sender did not; one step covered %.0f%% of the way.",
                      survey->alien, survey->alien + survey->halving, 100 * survey->alien_share));
        return;
    }
    if (!survey->cut && survey->too_slow)
        sender_report_untested(
            result, cuts->device.text,
            text_json(
                "%zu QPs kept their rate, but sent too slowly for a cut to show; run rp/floor",
                survey->too_slow));
    if (cuts->trains_sent)
        cuts_report_period(cuts, result);
    if (cuts->pairs_sent)
        cuts_report_half_life(cuts, result);
    report_first_cut(cuts, result);
}

static int cuts_begin(void *state, const struct source_trial *trial)
{
    int rc = timelines_begin(state, trial);

    ((struct state *)state)->timelines.qp_packets_max = PLATEAUS_PACKETS_MAX;
    return rc;
}

static int cuts_end(void *state, const struct source_trial *trial, struct result *result)
{
    struct survey *survey = &((struct state *)state)->survey;

    if (!json_object_get(json_object_get(trial->info, "tags"), "continues"))
        *survey = (struct survey){ 0 };
    survey->longest = NULL;
    if (read_qps(survey, state, trial) || (survey->longest && draw(survey->longest, result)))
        return -ENOMEM;
    timelines_warn_if_cut(state, result);
    report(survey, result);
    return 0;
}

const struct measure measure_cuts = {
    .name = "cuts",
    .evidence = EVIDENCE_FRAMES | EVIDENCE_STIMULUS,
    .invariants = INVARIANTS_TIMING,
    .state_bytes = sizeof(struct state),
    .begin_trial = cuts_begin,
    .records = timelines_records,
    .end_trial = cuts_end,
    .leave_trial = timelines_leave,
};
