/*
 * The least gap between cuts. It may be shorter than the gap between packets, so cuts are counted
 * and not timed: dense CNPs keep every cut as deep as the first, and the rate that a train leaves
 * behind tells how many it caused. The count rises by one with each period of the train's length.
 */
#include "analyzer/measures/rp/cuts.h"

#define CUTS_MAX 12.5  /* beyond it, a small error in one cut's depth adds up */
#define KEPT_MIN 0.006 /* a lower rate may be the floor */
#define COUNT_SLACK 0.3
#define COST_INTERVAL 5.0 /* 3.84 would do if the jitter were known */
#define COST_PER_TRAIN_MAX 2.0
#define SCAN_RATIO 1.001
#define WIDEST 0.048

/* What becomes of a CNP that comes too soon after a cut. */
static const struct early_cnp_policy {
    double first_cuts; /* that a train shorter than the period causes */
    double wait;       /* for the next CNP after each period, as a share of their spacing */
} policies[] = {
    { 2, 0 },    /* it cuts when the period ends */
    { 1, 0 },    /* each period that held a CNP ends in one cut */
    { 1, 0.33 }, /* it is dropped */
    { 1, 0.67 }, { 1, 1 },
};

struct cut_counts {
    const struct train *trains[CUTS_QPS_MAX];
    double cuts[CUTS_QPS_MAX];
    size_t count;
    double jitter_ns; /* of a train's length, as the sender sees it */
    double shortest_ns, longest_ns;
};

static void count_cuts(const struct cuts *cuts, struct cut_counts *counts)
{
    *counts =
        (struct cut_counts){ .jitter_ns = M_SQRT2 * cuts->jitter_ns, .shortest_ns = INFINITY };
    for (const struct train *train = cuts->trains; train < cuts->trains + cuts->train_count;
         train++) {
        double exact = log(train->kept) / log(cuts->first_kept.mean);

        if (train->kept < KEPT_MIN || exact > CUTS_MAX || exact < 1 - COUNT_SLACK ||
            fabs(exact - round(exact)) > COUNT_SLACK)
            continue;
        counts->trains[counts->count] = train;
        counts->cuts[counts->count++] = round(exact);
        counts->shortest_ns = fmin(counts->shortest_ns, train->length_ns);
        counts->longest_ns = fmax(counts->longest_ns, train->length_ns);
    }
}

/* -2 ln of the chance that jitter carries a train this far. */
static double cost_of_jitter(double deviations)
{
    return deviations > 8 ? deviations * deviations + 6 : -2 * log(erfc(deviations / M_SQRT2) / 2);
}

/* How unlikely the counts are, given the trains' lengths. */
static double cost_of(const struct cut_counts *counts, double period_ns,
                      const struct early_cnp_policy *policy)
{
    double cost = 0;

    for (size_t i = 0; i < counts->count; i++) {
        const struct train *train = counts->trains[i];
        double periods = counts->cuts[i] - policy->first_cuts;
        double gap_ns = period_ns + policy->wait * train->spacing_ns;
        double off_ns =
            fmax(periods * gap_ns - train->length_ns, train->length_ns - (periods + 1) * gap_ns);

        cost += cost_of_jitter(off_ns / counts->jitter_ns);
    }
    return cost;
}

struct period_scan {
    double least_cost;
    const struct early_cnp_policy *policy;
    double low_ns, high_ns; /* of the periods that cost at most the limit; NAN: open */
};

static struct period_scan scan_periods(const struct cut_counts *counts, double cost_limit)
{
    double from_ns = fmax(counts->shortest_ns, 1) / (2 * CUTS_MAX);
    int steps = (int)(log(2 * fmax(counts->longest_ns, 1) / from_ns) / log(SCAN_RATIO));
    struct period_scan scan = {
        .least_cost = INFINITY, .policy = policies, .low_ns = NAN, .high_ns = NAN
    };

    for (int step = 0; step <= steps; step++) {
        double period_ns = from_ns * pow(SCAN_RATIO, step);

        for (const struct early_cnp_policy *policy = policies;
             policy < policies + ARRAY_SIZE(policies); policy++) {
            double cost = cost_of(counts, period_ns, policy);

            if (cost < scan.least_cost) {
                scan.least_cost = cost;
                scan.policy = policy;
            }
            if (cost > cost_limit)
                continue;
            scan.low_ns = fmin(scan.low_ns, step ? period_ns / SCAN_RATIO : 0);
            scan.high_ns = step < steps ? period_ns * SCAN_RATIO : INFINITY;
        }
    }
    return scan;
}

static void draw(const struct cuts *cuts, const struct cut_counts *counts, double period_ns,
                 const struct early_cnp_policy *policy, struct result *result)
{
    json_t *chart = chart_add(result, "Cuts caused by a train of CNPs",
                              "Counted from the rate that each train left behind.",
                              (struct axis){ "length of the train", "ns", false },
                              (struct axis){ "cuts", "", false });
    json_t *points = chart_curve(chart, "trains", CHART_POINTS);

    for (size_t i = 0; i < counts->count; i++)
        chart_point(points, counts->trains[i]->length_ns,
                    log(counts->trains[i]->kept) / log(cuts->first_kept.mean));
    if (!isfinite(period_ns))
        return;
    points = chart_curve(chart, parameter_key(RP_DECREASE_PERIOD), CHART_FIT);
    for (int k = 0; k < CUTS_MAX && k * period_ns <= counts->longest_ns; k++) {
        double level = k + policy->first_cuts;

        chart_point(points, round(k * period_ns) + 1, level);
        chart_point(points, round((k + 1) * period_ns), level);
    }
}

void cuts_report_period(const struct cuts *cuts, struct result *result)
{
    struct topic topic = parameter_topic(RP_DECREASE_PERIOD, cuts->device);
    struct cut_counts counts;
    struct period_scan scan;
    double period_ns;

    count_cuts(cuts, &counts);
    if (!cuts->first_kept.count || counts.count < 2) {
        result_undetermined(result, topic,
                            "cuts could not be counted, which takes a QP with one CNP "
                            "and trains that leave a steady rate above the floor");
        return;
    }
    scan = scan_periods(&counts, scan_periods(&counts, 0).least_cost + COST_INTERVAL);
    if (scan.least_cost > COST_PER_TRAIN_MAX * (double)counts.count + COST_INTERVAL) {
        draw(cuts, &counts, NAN, scan.policy, result);
        result_undetermined(result, topic,
                            "the number of cuts does not follow the length of a train");
        return;
    }
    period_ns = (scan.low_ns + scan.high_ns) / 2;
    draw(cuts, &counts, period_ns, scan.policy, result);
    if (result_figure_or_bound(result, topic,
                               (struct estimate){ period_ns, scan.low_ns, scan.high_ns },
                               fmax(WIDEST * scan.low_ns, 0.95 * cuts->packet_ns),
                               "anytest fingerprint chooses trains that suit the device"))
        result_headline(result, textf("the sender NIC keeps its cuts at least %s apart",
                                      quantity(period_ns, "ns")));
}
