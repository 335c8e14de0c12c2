/* How a sender cuts its rate. Each QP is one experiment: a lone CNP, two, or a dense train. */
#include "analyzer/measures/rp/cuts.h"

#define FIRST_CUT_SYSTEMATIC 0.002
#define FIRST_CUT_WIDEST 0.04
#define FULL_SHARE 0.98 /* of the link */
#define SHALLOW_KEPT 0.7
#define STEPPING_BPS 110e9
#define PAIR_SPACINGS 2.5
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

/* Whether its last CNP came alone, well after the others. */
static bool is_pair(const struct timeline *timeline)
{
    size_t count = timeline->cnps.count;
    double earlier_ns = timeline_cnp_ns(timeline, count - 2);

    return count == 2 ||
           (count > 2 &&
            timeline_last_cnp_ns(timeline) - earlier_ns >
                PAIR_SPACINGS * (earlier_ns - timeline_cnp_ns(timeline, 0)) / (double)(count - 2));
}

/* Jitter blurs which packet was the last before a shallow cut, but not where the lines meet. */
static double end_of_plateau_ns(const struct plateaus *plateaus, const struct plateau *plateau)
{
    const struct plateau *next = plateau + 1;

    return next < plateaus->items + plateaus->count && next->first == plateau->end &&
                   plateau_is_below(next, plateau) && cut_kept(next) > SHALLOW_KEPT
               ? cut_time_ns(next)
               : plateau->until_ns;
}

/* A fast QP's steps by bytes come so close that one may lie beside the cut, and hide part of it. */
static bool lies_among_steps(const struct plateau *before, const struct plateau *cut)
{
    for (const struct plateau *step = before + 2; step < cut; step++)
        if (step[-1].rate_bps > STEPPING_BPS && plateau_is_below(step - 1, step))
            return true;
    return false;
}

/* Alpha fades until the cut, which may await a period's end. So the wait is timed by the cuts. */
static void read_later_cut(struct cuts *cuts, const struct timeline *timeline,
                           const struct plateaus *plateaus, const struct plateau *before)
{
    double cnp_ns = timeline_last_cnp_ns(timeline),
           earlier_ns = timeline_cnp_ns(timeline, timeline->cnps.count - 2);
    double shown_ns =
               earlier_ns + end_of_plateau_ns(plateaus, before) - timeline_cnp_ns(timeline, 0),
           wait_ns = cnp_ns - earlier_ns;
    const struct plateau *last = &plateaus->items[plateaus->count - 1];
    const struct plateau *cut =
        next_fall(plateaus, before + 1, fmax(shown_ns + wait_ns / 2, cnp_ns));

    if (!cut && last->from_ns < shown_ns + wait_ns - plateaus->jitter_ns &&
        last->until_ns > shown_ns + wait_ns)
        cuts->later[cuts->later_count++] = (struct later_cut){ wait_ns, 0, 0 };
    else if (cut && cut - 1 > before && !lies_among_steps(before, cut))
        cuts->later[cuts->later_count++] =
            (struct later_cut){ end_of_plateau_ns(plateaus, cut - 1) - shown_ns, 1 - cut_kept(cut),
                                cut_error(cut) };
}

static void read_first_cut(struct cuts *cuts, const struct timeline *timeline,
                           const struct plateaus *plateaus, const struct plateau *first,
                           double link_bps)
{
    const struct plateau *end = plateaus->items + plateaus->count;
    double cnp_ns = timeline_cnp_ns(timeline, 0), watched_ns = end[-1].until_ns;

    if (timeline->cnps.count > 1)
        watched_ns = timeline_cnp_ns(timeline, 1) + first[-1].until_ns - cnp_ns;
    /* Two cuts that no plateau parts would read as one, and so would a cut and a step. */
    if (first->from_ns > (first[-1].until_ns + watched_ns) / 2 ||
        !plateau_hides_no_step(first, (first[-1].rate_bps - first->rate_bps) / 2))
        return;
    running_add(&cuts->first_kept, cut_kept(first));
    running_add(&cuts->link_kept, first->rate_bps / link_bps);
    cuts->first_error = fmax(cuts->first_error, cut_error(first));
    /* One that reaches past the next cut may be two, of which the step and the cut made one. */
    while (end > first && end[-1].until_ns > watched_ns + 8 * plateaus->jitter_ns)
        end--;
    steps_tally(&cuts->steps, first, end);
    if (watched_ns - cnp_ns > cuts->longest_ns) {
        cuts->longest_ns = watched_ns - cnp_ns;
        cuts->longest = timeline;
        cuts->longest_plateaus = *plateaus;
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
                       const struct plateaus *plateaus, const struct plateau *before,
                       double link_bps)
{
    double first_ns = timeline_cnp_ns(timeline, 0), last_ns = timeline_last_cnp_ns(timeline);
    const struct plateau *lowest = before;
    enum target_fate target;

    for (const struct plateau *next = before; next < plateaus->items + plateaus->count; next++)
        if (next->rate_bps < lowest->rate_bps)
            lowest = next;
    if (lowest->until_ns <= last_ns ||
        !plateau_hides_no_step(lowest, (before->rate_bps - lowest->rate_bps) / 2) ||
        dips_below(timeline, lowest, plateaus->jitter_ns))
        return;
    if ((target = steps_target(plateaus, before, lowest)) != TARGET_UNCLEAR)
        cuts->target = target;
    cuts->trains[cuts->train_count++] = (struct train){
        .length_ns = last_ns - first_ns,
        .spacing_ns = (last_ns - first_ns) / (double)(timeline->cnps.count - 1),
        .kept = lowest->rate_bps / link_bps,
        .cnps = timeline->cnps.count,
        .reaction_ns = before->until_ns - first_ns,
    };
}

static void read_qp(struct cuts *cuts, const struct timeline *timeline,
                    const struct source_trial *trial)
{
    double cnp_ns = timeline_cnp_ns(timeline, 0), link_bps = (double)trial->plan->link_bps;
    bool pair = is_pair(timeline), train = !pair && timeline->cnps.count > 2;
    const struct plateau *before, *first;
    struct plateaus plateaus;

    cuts->device = timeline_device(timeline, trial);
    cuts->packet_ns = timeline_packet_bits(timeline) * 1e9 / link_bps;
    cuts->pairs_sent += pair;
    cuts->trains_sent += train;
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
    cuts->jitters_ns[cuts->cut++] = plateaus.jitter_ns;
    if (train)
        read_train(cuts, timeline, &plateaus, before, link_bps);
    if (pair)
        read_later_cut(cuts, timeline, &plateaus, before);
    if (timeline->cnps.count <= 2 &&
        (first = plateau_after_first_cut(timeline, &plateaus)) == before + 1)
        read_first_cut(cuts, timeline, &plateaus, first, link_bps);
}

static void draw(const struct cuts *cuts, struct result *result)
{
    const struct timeline *timeline = cuts->longest;
    double after_bps = cuts->link_kept.mean * (double)result->trial->plan->link_bps;
    double before_bps = after_bps / cuts->first_kept.mean;
    json_t *chart = timeline_chart(result, "A cut and the recovery",
                                   "One QP's rate, with its first CNP at time 0.");

    timeline_draw(timeline, chart, timeline_first_ns(timeline), timeline_last_ns(timeline),
                  timeline_cnp_ns(timeline, 0), CHART_BINS);
    plateaus_draw(&cuts->longest_plateaus, chart, timeline_cnp_ns(timeline, 0));
    exhibit_chart(result, RP_FIRST_CUT, chart, ON_Y(before_bps));
    exhibit_chart(result, RP_CONTROLLER, chart, NOWHERE);
    exhibit_chart(result, RP_DCQCN, chart, NOWHERE);
    exhibit_seen(result, RP_FIRST_CUT,
                 textf("Its rate fell from %s to %s.", quantity(before_bps, "bit/s"),
                       quantity(after_bps, "bit/s")));
    exhibit_seen(result, RP_CONTROLLER,
                 textf("One CNP cut a QP from %s to %s. DCQCN then returns in steps that each "
                       "halve the distance.",
                       quantity(before_bps, "bit/s"), quantity(after_bps, "bit/s")));
}

static void report_first_cut(const struct cuts *cuts, struct fading fading, struct result *result)
{
    const struct running *kept = &cuts->first_kept;
    struct topic topic = parameter_topic(RP_FIRST_CUT, cuts->device);
    double margin =
        FIRST_CUT_SYSTEMATIC +
        (kept->count > 2 ? running_margin(kept) : 2 * cuts->first_error + running_deviation(kept));
    struct estimate estimate =
        kept->count ? estimate_around(kept->mean, margin) : fading.first_kept;
    bool held = cuts->link_kept.mean < FULL_SHARE * kept->mean;

    /* A sender that something else held back was cut from its limiter's rate, not from its own. */
    if (held)
        estimate.low = cuts->link_kept.mean - margin;
    if (isnan(estimate.value))
        result_undetermined(result, topic, "no lone CNP took a QP from one steady rate to another");
    else if (result_figure_or_bound(result, topic, estimate,
                                    sender_widest(result, FIRST_CUT_WIDEST) * estimate.value,
                                    held ? "the QPs did not fill the link before it"
                                         : "the cut differs from QP to QP"))
        result_headline(result, textf("one CNP cuts the sender NIC to %.1f%% of its rate",
                                      100 * estimate.value));
}

static void report(const struct cuts *cuts, struct result *result)
{
    struct fading fading = { NAN, { NAN, NAN, NAN } };

    result_observed(
        result, "cuts",
        json_pack("{sI sI}", "cut_qps", (json_int_t)cuts->cut, "recovering_qps",
                  (json_int_t)cuts->steps.halving + (json_int_t)cuts->steps.not_halving));
    if (!cuts->cut && cuts->unmoved >= UNMOVED_QPS_MIN &&
        cuts->unmoved >= cuts->pairs_sent + cuts->trains_sent) {
        sender_report_ignored_cnps(
            result, cuts->device,
            textf("%zu QPs got CNPs, and each kept its rate.", cuts->unmoved));
        return;
    }
    if (steps_name_other(&cuts->steps, cuts->device, result))
        return;
    if (cuts->steps.halving)
        sender_name_controller(result, CONTROLLER_DCQCN, cuts->device);
    if (!cuts->cut && cuts->too_slow) {
        result_undetermined(
            result, parameter_topic(RP_HEEDS_CNP, cuts->device),
            textf("%zu QPs kept their rate, but sent too slowly for a cut to show; run rp/floor",
                  cuts->too_slow));
        result_headline(result, "it cannot be told whether the sender slows down on CNPs");
    }
    if (cuts->pairs_sent)
        fading = cuts_report_half_life(cuts, result);
    if (cuts->trains_sent)
        cuts_report_period(cuts, fading, result);
    report_first_cut(cuts, fading, result);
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
        draw(cuts, result);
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
