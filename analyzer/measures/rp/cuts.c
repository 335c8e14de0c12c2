/* How a sender cuts its rate. Each QP is one experiment: a lone CNP, two, or a dense train. */
#include "analyzer/measures/rp/cuts.h"

#include "analyzer/measures/rp/plateau.h"

#define FIRST_CUT_SYSTEMATIC 0.002
#define FIRST_CUT_WIDEST 0.04
/* A step covers half of the way back, and two or three at once cover 3/4 or 7/8. */
#define STEP_SHARE_MIN 0.4
#define STEP_SHARE_MAX 0.92
#define STEPS_CHECKED 2
#define UNMOVED_QPS_MIN 3U
#define UNMOVED_PACKETS_MIN 300U
#define PROMPTLY_NS 1e3 /* after a CNP: too soon for any step up */
#define LONGEST_GAP_SLACK 1.05
#define CHART_BINS 1500U

struct cuts_state {
    struct timelines timelines; /* first, for the timelines' own functions */
    struct cuts cuts;           /* a trial that is tagged "continues" adds to it */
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
static void check_steps(struct cuts *cuts, const struct plateau *cut, const struct plateau *end)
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
            cuts->not_halving++;
            cuts->odd_step_share = share;
            return;
        }
        steps++;
        level = next;
    }
    cuts->halving += steps > 0;
}

static void read_lone_cuts(struct cuts *cuts, const struct timeline *timeline,
                           const struct plateaus *plateaus, const struct plateau *first)
{
    const struct plateau *end = plateaus->items + plateaus->count, *second = NULL;
    double watched_ns = end[-1].until_ns;

    if (timeline->cnps.count > 1) {
        second = next_fall(plateaus, first + 1, timeline_cnp_ns(timeline, 1));
        watched_ns = timeline_cnp_ns(timeline, 1);
        /* Two cuts that no plateau parts would read as one. */
        if (!second && first->from_ns > watched_ns)
            return;
        cuts->later[cuts->later_count++] = (struct later_cut){
            .wait_ns = timeline_cnp_ns(timeline, 1) - timeline_cnp_ns(timeline, 0),
            .depth = second ? 1 - cut_kept(second) : 0,
        };
    }
    running_add(&cuts->first_kept, cut_kept(first));
    cuts->first_error = fmax(cuts->first_error, cut_error(first));
    while (end > first && end[-1].from_ns > watched_ns)
        end--;
    check_steps(cuts, first, end);
    if (watched_ns - timeline_cnp_ns(timeline, 0) > cuts->longest_ns) {
        cuts->longest_ns = watched_ns - timeline_cnp_ns(timeline, 0);
        cuts->longest = timeline;
    }
}

/* Whether some packets went more slowly than the lowest plateau, too few to form one. */
static bool dips_below(const struct timeline *timeline, const struct plateau *lowest,
                       double jitter_ns)
{
    size_t end = min_u64(lowest->end + 8, timeline->departures.count);

    for (size_t i = max_u64(timeline_index(timeline, timeline_cnp_ns(timeline, 0)), 1); i < end;
         i++) {
        struct sent_packet last = timeline_departure(timeline, i - 1);
        struct sent_packet next = timeline_departure(timeline, i);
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

static void read_qp(struct cuts *cuts, const struct timeline *timeline,
                    const struct source_trial *trial)
{
    double cnp_ns = timeline_cnp_ns(timeline, 0);
    const struct plateau *before, *first;
    struct plateaus plateaus;

    cuts->device = timeline_device(timeline, trial);
    cuts->packet_ns = timeline_packet_bits(timeline) * 1e9 / (double)trial->plan->link_bps;
    cuts->pairs_sent += timeline->cnps.count == 2;
    cuts->trains_sent += timeline->cnps.count > 2;
    plateaus_find(timeline, timeline->departures.count, trial, &plateaus);
    if (!(before = plateau_at(&plateaus, cnp_ns)))
        return;
    if (!next_fall(&plateaus, before + 1, cnp_ns)) {
        bool telling =
            exceeds_any_dcqcn(timeline, trial, before->rate_bps, cnp_ns, cnp_ns + PROMPTLY_NS);

        if (before->end == timeline->departures.count &&
            before->end - timeline_index(timeline, cnp_ns) >= UNMOVED_PACKETS_MIN)
            ++*(telling ? &cuts->unmoved : &cuts->too_slow);
        return;
    }
    cuts->cut++;
    cuts->jitter_ns = fmax(cuts->jitter_ns, plateaus.jitter_ns);
    if (timeline->cnps.count > 2)
        read_train(cuts, timeline, &plateaus, before);
    else if ((first = plateau_after_first_cut(timeline, &plateaus)) == before + 1)
        read_lone_cuts(cuts, timeline, &plateaus, first);
}

static void draw(const struct timeline *timeline, struct result *result)
{
    json_t *chart = timeline_chart(result, "A cut and the recovery",
                                   "One QP's rate, with its first CNP at time 0.");
    struct plateaus plateaus;

    timeline_draw(timeline, chart, timeline_first_ns(timeline), timeline_last_ns(timeline),
                  timeline_cnp_ns(timeline, 0), CHART_BINS);
    plateaus_find(timeline, timeline->departures.count, result->trial, &plateaus);
    plateaus_draw(&plateaus, chart, timeline_cnp_ns(timeline, 0));
}

static void report_first_cut(const struct cuts *cuts, struct result *result)
{
    const struct running *kept = &cuts->first_kept;
    struct topic topic = parameter_topic(RP_FIRST_CUT, cuts->device);
    double margin =
        FIRST_CUT_SYSTEMATIC +
        (kept->count > 2 ? running_margin(kept) : 2 * cuts->first_error + running_deviation(kept));

    if (!kept->count)
        result_undetermined(result, topic, "no lone CNP took a QP from one steady rate to another");
    else if (result_figure_or_bound(result, topic, estimate_around(kept->mean, margin),
                                    FIRST_CUT_WIDEST * kept->mean, "the cut differs from QP to QP"))
        result_headline(
            result, textf("one CNP cuts the sender NIC to %.1f%% of its rate", 100 * kept->mean));
}

static void report(const struct cuts *cuts, struct result *result)
{
    result_observed(result, "cuts",
                    json_pack("{sI sI}", "cut_qps", (json_int_t)cuts->cut, "recovering_qps",
                              (json_int_t)cuts->halving + (json_int_t)cuts->not_halving));
    if (!cuts->cut && cuts->unmoved >= UNMOVED_QPS_MIN &&
        cuts->unmoved >= cuts->pairs_sent + cuts->trains_sent) {
        sender_report_not_dcqcn(result, RP_HEEDS_CNP, cuts->device, NULL,
                                textf("%zu QPs got CNPs, and each kept its rate.", cuts->unmoved));
        return;
    }
    if (cuts->not_halving > cuts->halving) {
        sender_report_not_dcqcn(
            result, RP_DCQCN, cuts->device, NULL,
            textf("After a cut, DCQCN steps halfway back to its earlier rate. On %zu of %zu "
                  "QPs this sender did not; one step covered %.0f%% of the way.",
                  cuts->not_halving, cuts->not_halving + cuts->halving,
                  100 * cuts->odd_step_share));
        return;
    }
    if (!cuts->cut && cuts->too_slow) {
        result_undetermined(
            result, parameter_topic(RP_HEEDS_CNP, cuts->device),
            textf("%zu QPs kept their rate, but sent too slowly for a cut to show; run rp/floor",
                  cuts->too_slow));
        result_headline(result, "it cannot be told whether the sender slows down on CNPs");
    }
    if (cuts->trains_sent)
        cuts_report_period(cuts, result);
    if (cuts->pairs_sent)
        cuts_report_half_life(cuts, result);
    report_first_cut(cuts, result);
}

static int cuts_begin(void *state, const struct source_trial *trial)
{
    int rc = timelines_begin(state, trial);

    ((struct cuts_state *)state)->timelines.qp_packets_max = PLATEAUS_PACKETS_MAX;
    return rc;
}

static int cuts_end(void *state, const struct source_trial *trial, struct result *result)
{
    const struct timelines *timelines = state;
    struct cuts *cuts = &((struct cuts_state *)state)->cuts;

    if (!trial->tags.continues)
        *cuts = (struct cuts){ 0 };
    cuts->longest = NULL;
    TIMELINES_FOREACH (timeline, timelines)
        if (timeline->departures.count && timeline->cnps.count && !timeline->refused &&
            cuts->read++ < CUTS_QPS_MAX)
            read_qp(cuts, timeline, trial);
    if (cuts->longest)
        draw(cuts->longest, result);
    timelines_warn_if_cut(timelines, result);
    report(cuts, result);
    return 0;
}

const struct measure measure_cuts = {
    .name = "cuts",
    .evidence = EVIDENCE_FRAMES | EVIDENCE_STIMULUS,
    .invariants = INVARIANTS_TIMING,
    .state_bytes = sizeof(struct cuts_state),
    .begin_trial = cuts_begin,
    .records = timelines_records,
    .end_trial = cuts_end,
    .leave_trial = timelines_leave,
};
