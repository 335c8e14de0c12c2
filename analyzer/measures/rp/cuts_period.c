/*
 * The least gap between cuts. It may be shorter than the gap between packets, so cuts are counted
 * and not timed: dense CNPs keep every cut as deep as the first, and the rate that a train leaves
 * behind tells how many it caused. The count rises by one with each period of the train's length.
 */
#include "analyzer/measures/rp/cuts.h"

#define CUTS_MAX 12.5 /* beyond it, a small error in one cut's depth adds up */
#define COUNT_SLACK 0.25
#define DEPTH_SLACK 0.03 /* jitter leaves some of alpha's ticks without a CNP */
#define FLOOR_RATIO 1.05
#define USUAL_FLOOR_MAX_BPS 1.1e9
#define COST_INTERVAL 5.0 /* 3.84 would do if the jitter were known */
#define COST_PER_TRAIN_MAX 1.5
#define OUTLIER_COST 16.0
#define JITTER_DOUBLINGS 5
#define JITTER_SHARE_MAX 0.25 /* of the period */
#define JITTER_BIAS 0.08      /* a period may pass with no CNP where jitter has bunched them */
#define SCAN_RATIO 1.002
#define WIDEST 0.048
#define EVERY_CNP_SHARE 0.88
#define EVERY_CNP_MIN 4U

/* What becomes of a CNP that comes too soon after a cut. */
static const struct early_cnp_policy {
    double first_cuts; /* that a train shorter than the period causes */
    double wait;       /* for the next CNP after each period, as a share of their spacing */
    bool late;         /* even a lone CNP cuts a period late, when alpha has faded */
} policies[] = {
    { 2, 0, false },   /* it cuts when the period ends */
    { 1, 0, true },    /* each period that held a CNP ends in one cut */
    { 1, 0, false },   /* it is dropped */
    { 1, 0.5, false }, /* dropped, and the next comes half a spacing after the period */
    { 1, 1, false },   /* or a whole spacing after it */
};

/* A late CNP holds up those behind it, so a dense train ends later than it begins. In jitters: */
static const double stretches[] = { 0, 0.6, 1.2 };

struct counting {
    const struct train *trains;
    double nepers[CUTS_QPS_MAX]; /* that each took off the rate */
    size_t count;
    double lone_depth, half_life_ns;
    double floor_nepers; /* a train that took more may have been stopped by the floor */
    double jitter_ns;    /* of a train's length, as the sender sees it */
    double shortest_ns, longest_ns;
    double reaction_ns; /* the longest: no lone CNP waits longer for its cut */
};

/* A cut within a train. */
struct cut_nepers {
    double depth, full;
};

static struct cut_nepers nepers_of(const struct counting *counting, double period_ns,
                                   const struct early_cnp_policy *policy)
{
    double left = isnan(counting->half_life_ns) ? 1 : exp2(-period_ns / counting->half_life_ns);
    double depth = policy->late ? fmin(counting->lone_depth / left, 0.99) : counting->lone_depth;

    return (struct cut_nepers){ depth, -log1p(-depth) };
}

static double cuts_of(const struct counting *counting, size_t i, struct cut_nepers cut)
{
    return fmax(ceil(counting->nepers[i] / cut.full - COUNT_SLACK), 1);
}

/* About -2 ln of the chance that jitter carries a train this far. */
static double cost_of_jitter(double deviations)
{
    return deviations < -1.2 ? 0
                             : fmin(0.8 * (deviations + 1.2) * (deviations + 1.2), OUTLIER_COST);
}

/* Whether so many cuts take off what the train did, if the last comes that long after its CNPs. */
static bool adds_up(const struct counting *counting, size_t i, struct cut_nepers cut, double cuts,
                    double late_ns)
{
    double last = isnan(counting->half_life_ns) || !(late_ns > 0)
                      ? cut.full
                      : -log1p(-cut.depth * exp2(-late_ns / counting->half_life_ns));

    return fabs(counting->nepers[i] - (cuts - 1) * cut.full - last) <
           COUNT_SLACK * (fmin(cut.full, 1) + cut.full - last) + DEPTH_SLACK * counting->nepers[i];
}

/* How unlikely the counts are, given the trains' lengths; or anything above `limit`. */
static double cost_of(const struct counting *counting, double period_ns, struct cut_nepers cut,
                      const struct early_cnp_policy *policy, double stretch, double limit)
{
    double cost = 0;

    for (size_t i = 0; i < counting->count && cost <= limit; i++) {
        const struct train *train = &counting->trains[i];
        double cuts = cuts_of(counting, i, cut), periods = cuts - policy->first_cuts;
        double gap_ns = period_ns + policy->wait * train->spacing_ns;
        double length_ns = train->length_ns + stretch * counting->jitter_ns;
        double early_ns = periods > 0 ? periods * gap_ns - length_ns : -INFINITY;

        if (counting->nepers[i] > counting->floor_nepers || cuts > CUTS_MAX)
            cost += cost_of_jitter((early_ns - (cuts > CUTS_MAX) * gap_ns) / counting->jitter_ns);
        else if ((cost += cost_of_jitter(fmax(early_ns, length_ns - (periods + 1) * gap_ns) /
                                         counting->jitter_ns)) <= limit &&
                 !adds_up(counting, i, cut, cuts,
                          policy->first_cuts > 1 || policy->late
                              ? (periods + 1) * gap_ns - length_ns
                              : 0))
            cost += OUTLIER_COST / 2;
    }
    return cost;
}

struct period_scan {
    double least_cost, period_ns;
    const struct early_cnp_policy *policy;
    double low_ns, high_ns; /* of the periods that cost at most the limit; NAN: open */
};

static struct period_scan scan_periods(const struct counting *counting, double cost_limit)
{
    double from_ns = fmax(counting->shortest_ns, 1) / (2 * CUTS_MAX), period_ns = from_ns;
    int steps = (int)(log(2 * fmax(counting->longest_ns, 1) / from_ns) / log(SCAN_RATIO));
    struct period_scan scan = { INFINITY, NAN, policies, NAN, NAN };
    struct cut_nepers prompt = nepers_of(counting, 0, &policies[0]);

    for (int step = 0; step <= steps; step++, period_ns *= SCAN_RATIO) {
        for (const struct early_cnp_policy *policy = policies;
             policy < policies + ARRAY_SIZE(policies); policy++) {
            if (policy->late && period_ns > counting->reaction_ns + 4 * counting->jitter_ns)
                continue;
            struct cut_nepers cut = policy->late ? nepers_of(counting, period_ns, policy) : prompt;
            double cost = INFINITY, limit = cost_limit > 0 ? cost_limit : scan.least_cost;

            for (size_t i = 0; i < ARRAY_SIZE(stretches); i++)
                cost = fmin(cost, cost_of(counting, period_ns, cut, policy, stretches[i], limit));
            if (cost < scan.least_cost && cost <= limit)
                scan = (struct period_scan){ cost, period_ns, policy, scan.low_ns, scan.high_ns };
            if (cost > cost_limit)
                continue;
            scan.low_ns = fmin(scan.low_ns, step ? period_ns / SCAN_RATIO : 0);
            scan.high_ns = step < steps ? period_ns * SCAN_RATIO : INFINITY;
        }
    }
    return scan;
}

static void draw(const struct counting *counting, const struct period_scan *scan, bool fits,
                 struct result *result)
{
    json_t *chart = chart_add(result, "Cuts caused by a train of CNPs",
                              "Counted from the rate that each train left behind.",
                              (struct axis){ "length of the train", "ns", false },
                              (struct axis){ "cuts", "", false });
    json_t *points = chart_curve(chart, "trains", CHART_POINTS);
    double nepers = nepers_of(counting, scan->period_ns, scan->policy).full;

    for (size_t i = 0; i < counting->count; i++)
        chart_point(points, counting->trains[i].length_ns, counting->nepers[i] / nepers);
    exhibit_chart(result, RP_DECREASE_PERIOD, chart,
                  (struct place){ PLACE_RUN, scan->policy->first_cuts - 0.5, 1 });
    exhibit_seen(result, RP_DECREASE_PERIOD,
                 textf("%zu trains of %s to %s could be counted.", counting->count,
                       quantity(counting->shortest_ns, "ns"),
                       quantity(counting->longest_ns, "ns")));
    points = fits ? chart_curve(chart, parameter_key(RP_DECREASE_PERIOD), CHART_FIT) : NULL;
    for (int k = 0; k < CUTS_MAX && k * scan->period_ns <= counting->longest_ns; k++) {
        chart_point(points, round(k * scan->period_ns) + 1, k + scan->policy->first_cuts);
        chart_point(points, round((k + 1) * scan->period_ns), k + scan->policy->first_cuts);
    }
}

static struct counting begin_counting(const struct cuts *cuts, struct fading fading,
                                      double link_bps)
{
    double jitters_ns[CUTS_QPS_MAX];
    struct counting counting = {
        cuts->trains,
        .count = cuts->train_count,
        .lone_depth = 1 - (cuts->link_kept.count ? cuts->link_kept.mean : fading.first_kept.value),
        .half_life_ns = fading.half_life_ns,
        .jitter_ns =
            cuts->cut
                ? select_median(memcpy(jitters_ns, cuts->jitters_ns, sizeof(jitters_ns)), cuts->cut)
                : 0,
        .shortest_ns = INFINITY
    };

    for (size_t i = 0; i < counting.count; i++) {
        counting.nepers[i] = -log(cuts->trains[i].kept);
        counting.floor_nepers = fmax(counting.floor_nepers, counting.nepers[i] - log(FLOOR_RATIO));
        counting.reaction_ns = fmax(counting.reaction_ns, cuts->trains[i].reaction_ns);
        counting.shortest_ns = fmin(counting.shortest_ns, cuts->trains[i].length_ns);
        counting.longest_ns = fmax(counting.longest_ns, cuts->trains[i].length_ns);
    }
    /* A floor that is higher still shows by stopping trains of very different lengths. */
    for (size_t i = 0; i < counting.count; i++)
        if (counting.nepers[i] > counting.floor_nepers &&
            (cuts->trains[i].kept * link_bps < USUAL_FLOOR_MAX_BPS ||
             cuts->trains[i].length_ns < counting.longest_ns / 2))
            return counting;
    counting.floor_nepers = INFINITY;
    return counting;
}

/* Whether each CNP of the shortest trains cut. */
static bool every_cnp_cut(const struct counting *counting)
{
    for (size_t i = 0; i < counting->count; i++) {
        const struct train *train = &counting->trains[i];

        if (train->length_ns < 2 * counting->shortest_ns &&
            (train->cnps < EVERY_CNP_MIN || counting->nepers[i] < -EVERY_CNP_SHARE *
                                                                      (double)train->cnps *
                                                                      log1p(-counting->lone_depth)))
            return false;
    }
    return true;
}

/* Only DCQCN as it was first published has no such period. It clamps its target too. */
static void report_no_period(const struct cuts *cuts, const struct counting *counting,
                             struct result *result)
{
    struct topic topic = parameter_topic(RP_DECREASE_PERIOD, cuts->device);

    result_observed(result, "every_cnp_cuts", json_true());
    exhibit_seen(result, RP_DECREASE_PERIOD,
                 textf("Each CNP of a train of only %s cut the rate.",
                       quantity(counting->shortest_ns, "ns")));
    if (cuts->target == TARGET_CLAMPED)
        result_inapplicable(result, topic, "every CNP cuts, as in DCQCN as it was first published");
    else if (cuts->target != TARGET_KEPT)
        result_undetermined(result, topic,
                            "every CNP cuts; watch a train's QP until its first step");
    else
        result_bound(result, topic, 0, ceil((counting->shortest_ns + 3 * counting->jitter_ns) / 2),
                     "every CNP of a dense train cuts");
}

static bool describes(const struct period_scan *scan, const struct counting *counting)
{
    return scan->least_cost <= COST_PER_TRAIN_MAX * (double)counting->count + COST_INTERVAL;
}

/* CNPs may leave on a coarse tick, which no record shows. Then the trains near an edge disagree. */
static struct period_scan best_period(struct counting *counting)
{
    struct period_scan scan = scan_periods(counting, 0);

    for (int i = 0;
         i < JITTER_DOUBLINGS && scan.least_cost > 0.5 * (double)counting->count + COST_INTERVAL &&
         2 * counting->jitter_ns < JITTER_SHARE_MAX * scan.period_ns;
         i++) {
        struct counting coarser = *counting;
        struct period_scan other;

        coarser.jitter_ns = fmin(4 * counting->jitter_ns, JITTER_SHARE_MAX * scan.period_ns);
        other = scan_periods(&coarser, 0);
        if (other.least_cost > scan.least_cost - COST_INTERVAL && i)
            break;
        *counting = coarser;
        scan = other;
    }
    return scan;
}

void cuts_report_period(const struct cuts *cuts, struct fading fading, struct result *result)
{
    struct topic topic = parameter_topic(RP_DECREASE_PERIOD, cuts->device);
    struct counting counting = begin_counting(cuts, fading, (double)result->trial->plan->link_bps);
    struct period_scan scan;
    double period_ns;

    if (counting.lone_depth > 0 && counting.count && every_cnp_cut(&counting)) {
        report_no_period(cuts, &counting, result);
        return;
    }
    if (!(counting.lone_depth > 0) || counting.count < 2) {
        result_undetermined(result, topic,
                            "cuts could not be counted, which takes a QP with one CNP "
                            "and trains that leave a steady rate above the floor");
        return;
    }
    scan = best_period(&counting);
    draw(&counting, &scan, describes(&scan, &counting), result);
    if (!describes(&scan, &counting)) {
        result_undetermined(result, topic,
                            "the number of cuts does not follow the length of a train");
        return;
    }
    scan = scan_periods(&counting, scan.least_cost + COST_INTERVAL);
    /* Trains that all reach the floor may have cut at every CNP. A search tries shorter ones. */
    if (scan.low_ns <= JITTER_BIAS * counting.jitter_ns && !result->trial->searched &&
        cuts->target != TARGET_KEPT) {
        report_no_period(cuts, &counting, result);
        return;
    }
    period_ns = (scan.low_ns + scan.high_ns) / 2;
    scan.low_ns -= JITTER_BIAS * counting.jitter_ns;
    scan.high_ns += JITTER_BIAS * counting.jitter_ns;
    if (scan.low_ns <= 0)
        result_bound(result, topic, 0, ceil(scan.high_ns), "these trains cannot tell it from none");
    else if (result_figure_or_bound(
                 result, topic, (struct estimate){ period_ns, scan.low_ns, scan.high_ns },
                 fmax(sender_widest(result, WIDEST) * scan.low_ns, 0.95 * cuts->packet_ns),
                 "anytest fingerprint chooses trains that suit the device"))
        result_headline(result, textf("the sender NIC keeps its cuts at least %s apart",
                                      quantity(period_ns, "ns")));
}
