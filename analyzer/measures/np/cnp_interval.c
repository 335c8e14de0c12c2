#include "analyzer/measures/np/cnp_interval.h"

#include "analyzer/source/load.h"
#include "common/util/sort.h"

#define SPREAD_MAX 0.35          /* of a regular cluster, over its mean */
#define UNEXPLAINED_MAX 0.1      /* of a grouping that is believed */
#define UNEXPLAINED_TIE 0.005    /* groupings this close explain the gaps equally well */
#define ANSWERED_SHARE 0.9       /* of the marks: above it, no limiter was at work */
#define SPACINGS_PER_GAP_MIN 4.5 /* with fewer, the estimate could be off by more than a tenth */
#define TICKS_PER_GAP_MIN 3.5
#define POOL_GAPS 16U
#define POOL_SPREAD_MAX 2.5 /* times what noise alone leaves; random gaps would leave 4 times */
#define CALM_SPREAD 0.03

/* How well one grouping fits. */
struct gap_fit {
    struct running cluster;
    double widest_ns, typical_ns; /* the means of those in the cluster */
    double unexplained;           /* the share of the gaps that its limiter would not have left */
    bool regular;
    const struct limiter_gap *gaps;
    size_t gap_count;
};

#define BY_PORT 0
#define BY_QP (LIMITER_SCOPES - 1)

static const enum np_scope coarsest_first[LIMITER_SCOPES] = { NP_SCOPE_PORT, NP_SCOPE_SOURCE_IP,
                                                              NP_SCOPE_SOURCE_QPN, NP_SCOPE_QP };

/* The gaps whose marks came at most `widest_ns` apart. Returns how many. */
static size_t dense_gaps(const struct limiter_gap *gaps, size_t count, double widest_ns,
                         double *gaps_ns)
{
    size_t kept = 0;

    for (size_t i = 0; i < count; i++)
        if (gaps[i].widest_ns <= widest_ns)
            gaps_ns[kept++] = gaps[i].gap_ns;
    return kept;
}

/* The median step from gap to gap, which a change of pace hardly moves. Overwrites the gaps. */
static double jitter_ns(double *gaps_ns, size_t count)
{
    for (size_t i = 0; i + 1 < count; i++)
        gaps_ns[i] = fabs(gaps_ns[i + 1] - gaps_ns[i]);
    return select_median(gaps_ns, count - 1);
}

/* The lowest run of at least LIMITER_GAPS_MIN sorted gaps with no step above `step_ns`. */
static bool lowest_cluster(const double *sorted, size_t count, double step_ns, double *from_ns,
                           double *until_ns)
{
    for (size_t first = 0, end; first < count; first = end) {
        for (end = first + 1; end < count && sorted[end] - sorted[end - 1] <= step_ns; end++)
            ;
        if (end - first >= LIMITER_GAPS_MIN) {
            double median_ns = sorted[(first + end) / 2];

            /* Stalls leave a tail that would drag the mean up. */
            *from_ns = fmax(sorted[first], median_ns - 2 * step_ns);
            *until_ns = fmin(sorted[end - 1], median_ns + 2 * step_ns);
            return true;
        }
    }
    return false;
}

/* A gap is unexplained if it is too short, or if marks went unanswered after the limiter opened. */
static double unexplained_share(const struct limiter_gap *gaps, size_t count, double from_ns,
                                double until_ns)
{
    double total_ns = 0, excess_ns = 0, short_gaps = 0;

    for (size_t i = 0; i < count; i++) {
        total_ns += gaps[i].gap_ns;
        excess_ns += fmax(gaps[i].gap_ns - gaps[i].widest_ns - until_ns, 0);
        short_gaps += gaps[i].gap_ns < from_ns;
    }
    return fmax(excess_ns / fmax(total_ns, 1), short_gaps / (double)count);
}

static struct gap_fit fit_gaps(const struct limiter_gap *gaps, size_t count, double resolution_ns)
{
    struct gap_fit fit = { .gaps = gaps, .gap_count = count, .unexplained = 1 };
    double *values = TRIAL_ARRAY(double, count);
    double dense_ns, step_ns, from_ns, until_ns;
    struct running widest = { 0 }, typical = { 0 };
    size_t kept;

    if (count < LIMITER_GAPS_MIN)
        return fit;
    /* Only where marks came most densely does a gap say much about the interval. */
    for (size_t i = 0; i < count; i++)
        values[i] = gaps[i].widest_ns;
    sort_doubles(values, count);
    dense_ns = 2.5 * fmax(values[LIMITER_GAPS_MIN - 1], resolution_ns);
    step_ns = 3 * jitter_ns(values, dense_gaps(gaps, count, dense_ns, values)) + dense_ns / 2;
    kept = dense_gaps(gaps, count, dense_ns, values);
    sort_doubles(values, kept);
    if (!lowest_cluster(values, kept, step_ns, &from_ns, &until_ns))
        return fit;
    for (const struct limiter_gap *gap = gaps; gap < gaps + count; gap++) {
        if (gap->widest_ns > dense_ns || gap->gap_ns < from_ns || gap->gap_ns > until_ns)
            continue;
        running_add(&fit.cluster, gap->gap_ns);
        running_add(&widest, gap->widest_ns);
        running_add(&typical, gap->typical_ns);
    }
    fit.widest_ns = widest.mean;
    fit.typical_ns = typical.mean;
    fit.unexplained = unexplained_share(gaps, count, from_ns - step_ns, until_ns);
    fit.regular = running_deviation(&fit.cluster) < SPREAD_MAX * fit.cluster.mean;
    return fit;
}

static struct gap_fit fit_scope(const struct cnp_log *events, enum np_scope scope)
{
    struct limiter_gap *gaps = TRIAL_ARRAY(struct limiter_gap, events->cnp_count);

    return fit_gaps(gaps, limiter_gaps(events, scope, gaps), (double)events->trial->resolution_ns);
}

/*
 * Each scope joins QPs and divides ports. So one that has as many limiters as either of those
 * groups alike, and is not fitted again.
 */
static void fit_groupings(const struct cnp_log *events, struct gap_fit *fits)
{
    size_t limiters[LIMITER_SCOPES];

    limiter_counts(events, limiters);
    fits[BY_QP] = fit_scope(events, NP_SCOPE_QP);
    for (int i = 0; i < BY_QP; i++) {
        enum np_scope scope = coarsest_first[i];

        if (limiters[scope] == limiters[NP_SCOPE_QP])
            fits[i] = fits[BY_QP];
        else if (i > BY_PORT && limiters[scope] == limiters[NP_SCOPE_PORT])
            fits[i] = fits[BY_PORT];
        else
            fits[i] = fit_scope(events, scope);
    }
}

/* Whether `other` explains the gaps clearly better than `fit` does. */
static bool beats(const struct gap_fit *other, const struct gap_fit *fit, double resolution_ns)
{
    if (!other->regular || other->unexplained > fit->unexplained + UNEXPLAINED_TIE)
        return false;
    return other->unexplained < fit->unexplained - UNEXPLAINED_TIE ||
           3 * running_deviation(&other->cluster) + fit->widest_ns + resolution_ns <
               running_deviation(&fit->cluster);
}

/* The index of the coarsest grouping that no finer one beats, or -1. */
static int choose(const struct gap_fit *fits, double resolution_ns)
{
    /* With one QP to a receiver, longer gaps cannot come from a wrong grouping. */
    bool one_grouping = fits[BY_PORT].gap_count == fits[BY_QP].gap_count;

    for (int i = 0; i < LIMITER_SCOPES; i++) {
        bool good = fits[i].regular && (one_grouping || fits[i].unexplained <= UNEXPLAINED_MAX);

        for (int finer = i + 1; good && finer < LIMITER_SCOPES; finer++)
            good = !beats(&fits[finer], &fits[i], resolution_ns);
        if (good)
            return i;
    }
    return -1;
}

static struct estimate interval_of(const struct gap_fit *fit, double resolution_ns)
{
    double margin_ns = running_margin(&fit->cluster) +
                       resolution_ns * fmin(1, 2 / sqrt((double)fit->cluster.count));

    return (struct estimate){
        .value = round(fit->cluster.mean - fit->typical_ns / 2),
        .low = fmax(floor(fit->cluster.mean - fit->widest_ns - margin_ns), 0),
        .high = ceil(fit->cluster.mean + margin_ns),
    };
}

static enum limiter_outcome outcome_of(const struct gap_fit *fit, const struct source_trial *trial)
{
    /* Marks cannot come faster than back to back, so no other stimulus would tell more. */
    bool back_to_back = trial->plan && fit->widest_ns <= (double)load_frame_ns(trial->plan) + 1;

    if (fit->cluster.mean < TICKS_PER_GAP_MIN * (double)trial->resolution_ns)
        return LIMITER_COARSE_CLOCK;
    if (fit->cluster.mean < 1.5 * fit->typical_ns)
        return LIMITER_ALL_ANSWERED;
    if (fit->cluster.mean < SPACINGS_PER_GAP_MIN * fit->typical_ns && !back_to_back)
        return LIMITER_SPARSE_MARKS;
    return LIMITER_MEASURED;
}

struct running limiter_all_gaps(const struct limiter_reading *reading)
{
    struct running gaps = { 0 };

    for (size_t i = 0; i < reading->gap_count; i++)
        running_add(&gaps, reading->gaps[i].gap_ns);
    return gaps;
}

/* Whoever shares a limiter, the CNPs of one QP are no closer than its interval. */
static double upper_bound_ns(const struct limiter_reading *reading, const struct gap_fit *by_qp,
                             double resolution_ns)
{
    struct running gaps = limiter_all_gaps(reading);

    if (by_qp->regular)
        return interval_of(by_qp, resolution_ns).high;
    return gaps.count < 2 ? NAN : ceil(gaps.mean + running_margin(&gaps) + resolution_ns);
}

static enum limiter_outcome why_no_fit(const struct gap_fit *fits, double resolution_ns)
{
    if (fits[BY_QP].gap_count < LIMITER_GAPS_MIN)
        return LIMITER_TOO_FEW;
    if (fits[BY_PORT].cluster.count && resolution_ns > 1 &&
        fits[BY_PORT].cluster.mean < TICKS_PER_GAP_MIN * resolution_ns)
        return LIMITER_COARSE_CLOCK;
    return LIMITER_IRREGULAR;
}

bool cnp_log_marks_one_qp(const struct cnp_log *events)
{
    for (size_t i = 1; i < events->mark_count; i++)
        if (events->marks[i].channel != events->marks[0].channel)
            return false;
    return true;
}

/* Whether one QP was marked, and at a steady rate. Returns the share of the link, or else 0. */
static double steady_load(const struct cnp_log *events)
{
    const struct plan *plan = events->trial->plan;

    if (!plan || plan->step_count || plan->phase_count || !cnp_log_marks_one_qp(events))
        return 0;

    uint64_t marked_bps = plan->groups[plan->flows[events->marks[0].channel / 2].group].rate_bps;

    return fmin((double)marked_bps / (double)plan->link_bps, 1);
}

/*
 * Noise moves a CNP but not the next, so it nearly cancels over a run of gaps. Gaps that are random
 * themselves do not cancel, and give no fit.
 */
static struct gap_fit fit_pooled(const struct limiter_gap *gaps, size_t count, double resolution_ns)
{
    size_t pools = count / POOL_GAPS;
    struct limiter_gap *means = TRIAL_ARRAY(struct limiter_gap, pools);
    struct running all = { 0 };

    for (size_t i = 0; i < pools * POOL_GAPS; i++) {
        struct limiter_gap *mean = &means[i / POOL_GAPS];

        running_add(&all, gaps[i].gap_ns);
        mean->gap_ns += gaps[i].gap_ns / POOL_GAPS;
        mean->widest_ns += gaps[i].widest_ns / POOL_GAPS;
        mean->typical_ns += gaps[i].typical_ns / POOL_GAPS;
    }
    struct gap_fit fit = fit_gaps(means, pools, resolution_ns / POOL_GAPS);

    fit.regular &= 2 * fit.cluster.count > pools &&
                   running_deviation(&fit.cluster) <=
                       POOL_SPREAD_MAX * running_deviation(&all) / POOL_GAPS + 1;
    return fit;
}

/* Under noise, a fit of pooled gaps takes the place of `by_qp`. */
static void read_steady(const struct cnp_log *events, struct gap_fit *by_qp,
                        struct limiter_reading *reading)
{
    double resolution_ns = (double)events->trial->resolution_ns;
    bool calm = reading->outcome == LIMITER_MEASURED && resolution_ns <= 1 &&
                running_deviation(&reading->cluster) < CALM_SPREAD * reading->cluster.mean;
    struct gap_fit fit = fit_pooled(by_qp->gaps, by_qp->gap_count, resolution_ns);

    if (calm || !fit.regular || fit.cluster.mean < SPACINGS_PER_GAP_MIN * fit.typical_ns)
        return;
    *by_qp = fit;
    reading->outcome = LIMITER_MEASURED;
    reading->interval_ns = interval_of(&fit, resolution_ns / POOL_GAPS);
    reading->spacing_ns = fit.widest_ns;
    reading->cluster = reading->cluster.count ? reading->cluster : fit.cluster;
    if (limiter_cnps_outrun(events, reading->interval_ns.low)) {
        reading->outcome = LIMITER_OUTRUN;
        reading->interval_ns.low = NAN;
    }
}

/* Below the link's rate a scheduler's tick gathers the marks in clumps, which no record shows. */
static void allow_for_clumps(const struct cnp_log *events, double load,
                             struct limiter_reading *reading)
{
    double clump_ns = ((double)events->trial->resolution_ns - 1) * (1 - load);

    if (reading->outcome == LIMITER_MEASURED)
        reading->interval_ns.low = fmax(floor(reading->interval_ns.low - clump_ns), 0);
}

/*
 * Marks that arrive as they were recorded leave gaps of whole spacings. Other gaps come from a NIC
 * that defers its CNPs, or from a tick that the port does not report, which passes for noise.
 */
static void allow_for_hidden_tick(const struct cnp_log *events, const struct gap_fit *fit,
                                  double path_noise_ns, struct limiter_reading *reading)
{
    double frame_ns = (double)load_frame_ns(events->trial->plan);
    double clump_ns = path_noise_ns * (1 - frame_ns / fit->typical_ns);
    double stray_ns = fabs(remainder(fit->cluster.mean, fit->typical_ns));

    if (reading->outcome != LIMITER_MEASURED || clump_ns <= 0 ||
        stray_ns <= running_margin(&fit->cluster) + 1)
        return;
    reading->interval_ns.low = fmax(floor(reading->interval_ns.low - clump_ns), 0);
    if (clump_ns > fit->typical_ns)
        reading->outcome = LIMITER_CLUMPED_MARKS;
}

static void read_fits(const struct cnp_log *events, const struct gap_fit *fits,
                      struct limiter_reading *reading)
{
    double resolution_ns = (double)events->trial->resolution_ns;
    int chosen = choose(fits, resolution_ns);
    struct gap_fit shown = fits[BY_QP];

    if ((double)events->cnp_count >= ANSWERED_SHARE * (double)events->mark_count)
        reading->outcome = LIMITER_ALL_ANSWERED;
    else if (chosen < 0)
        reading->outcome = why_no_fit(fits, resolution_ns);
    else
        reading->outcome = outcome_of(&fits[chosen], events->trial);
    if (reading->capacity_bound && (chosen < 0 || reading->outcome == LIMITER_ALL_ANSWERED))
        reading->outcome = LIMITER_CAPACITY;
    if (reading->outcome == LIMITER_MEASURED || reading->outcome == LIMITER_SPARSE_MARKS) {
        reading->scope = coarsest_first[chosen];
        reading->interval_ns = interval_of(&fits[chosen], resolution_ns);
        reading->cluster = fits[chosen].cluster;
        reading->spacing_ns = fits[chosen].widest_ns;
        shown = fits[chosen];
    }
    /* The fits left out the gaps that a cap set. */
    if (reading->capacity_bound)
        shown = fit_scope(events, reading->scope);
    reading->gaps = shown.gaps;
    reading->gap_count = shown.gap_count;
    if (!reading->cluster.count)
        reading->interval_ns.high = upper_bound_ns(reading, &fits[BY_QP], resolution_ns);
}

struct limiter_reading cnp_interval_fit(const struct cnp_log *events, double path_noise_ns)
{
    struct limiter_reading reading = { LIMITER_TOO_FEW, { NAN, NAN, NAN }, .scope = NP_SCOPE_QP };
    struct cnp_log uncapped = *events;
    struct gap_fit fits[LIMITER_SCOPES];

    if (!events->mark_count || events->cnp_count < 2)
        return reading;

    double load = steady_load(events);

    uncapped.cnp_count = limiter_cnps_before_cap(events);
    reading.capacity_bound = uncapped.cnp_count < events->cnp_count;
    fit_groupings(&uncapped, fits);
    read_fits(events, fits, &reading);
    if (load > 0)
        read_steady(&uncapped, &fits[BY_QP], &reading);
    if (load > 0 || (events->trial->plan && events->trial->plan->step_count)) {
        allow_for_clumps(events, load, &reading);
        allow_for_hidden_tick(events, &fits[BY_QP], path_noise_ns, &reading);
    }
    return reading;
}
