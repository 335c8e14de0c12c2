#include "analyzer/measures/np/cnp_interval.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "analyzer/measures/np/cnp_gaps.h"
#include "analyzer/source/load.h"
#include "analyzer/stats/sort.h"

#define SPREAD_MAX 0.35          /* of a regular cluster, over its mean */
#define UNEXPLAINED_MAX 0.1      /* of a grouping that is believed */
#define UNEXPLAINED_TIE 0.005    /* groupings this close explain the gaps equally well */
#define ANSWERED_SHARE 0.9       /* of the marks: above it, no limiter was at work */
#define SPACINGS_PER_GAP_MIN 4.5 /* with fewer, the estimate could be off by more than a tenth */
#define TICKS_PER_GAP_MIN 3.5

/* How well one grouping fits. */
struct fit {
    struct running cluster;
    double widest_ns, typical_ns; /* the means of those in the cluster */
    double unexplained;           /* the share of the gaps that its limiter would not have left */
    bool regular;
    size_t gap_count;
};

struct fitter {
    const struct exchange *exchange;
    double resolution_ns;
    struct limiter_gap *gaps;
    double *scratch;
};

const char *const limiter_scope_names[LIMITER_SCOPES] = { "qp", "source_ip", "port", "source_qpn" };

static const enum np_scope coarsest_first[] = { NP_SCOPE_PORT, NP_SCOPE_SOURCE_IP,
                                                NP_SCOPE_SOURCE_QPN, NP_SCOPE_QP };

/* Only where marks came most densely does a gap say much about the interval. */
static double dense_spacing_ns(const struct fitter *fitter, size_t count)
{
    for (size_t i = 0; i < count; i++)
        fitter->scratch[i] = fitter->gaps[i].widest_ns;
    sort_doubles(fitter->scratch, count);
    return fmax(fitter->scratch[LIMITER_GAPS_MIN - 1], fitter->resolution_ns);
}

static size_t gather_gaps(const struct fitter *fitter, size_t count, double widest_ns)
{
    size_t kept = 0;

    for (size_t i = 0; i < count; i++)
        if (fitter->gaps[i].widest_ns <= widest_ns)
            fitter->scratch[kept++] = fitter->gaps[i].gap_ns;
    return kept;
}

/* The median step from one gap to the next, which a change of pace hardly moves. */
static double jitter_ns(const struct fitter *fitter, size_t count, double widest_ns)
{
    size_t steps = gather_gaps(fitter, count, widest_ns) - 1;

    for (size_t i = 0; i < steps; i++)
        fitter->scratch[i] = fabs(fitter->scratch[i + 1] - fitter->scratch[i]);
    sort_doubles(fitter->scratch, steps);
    return fitter->scratch[steps / 2];
}

/* The lowest run of at least LIMITER_GAPS_MIN sorted gaps with no step above `link_ns`. */
static bool lowest_cluster(const double *sorted, size_t count, double link_ns, double *from_ns,
                           double *until_ns)
{
    for (size_t first = 0, end; first < count; first = end) {
        for (end = first + 1; end < count && sorted[end] - sorted[end - 1] <= link_ns; end++)
            ;
        if (end - first >= LIMITER_GAPS_MIN) {
            double median_ns = sorted[(first + end) / 2];

            /* Stalls leave a tail that would drag the mean up. */
            *from_ns = fmax(sorted[first], median_ns - 2 * link_ns);
            *until_ns = fmin(sorted[end - 1], median_ns + 2 * link_ns);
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

static struct fit fit_gaps(const struct fitter *fitter, size_t count)
{
    struct fit fit = { .gap_count = count, .unexplained = 1 };
    double dense_ns, link_ns, from_ns, until_ns;
    struct running widest = { 0 }, typical = { 0 };
    size_t kept;

    if (count < LIMITER_GAPS_MIN)
        return fit;
    dense_ns = 2.5 * dense_spacing_ns(fitter, count);
    link_ns = 3 * jitter_ns(fitter, count, dense_ns) + dense_ns / 2;
    kept = gather_gaps(fitter, count, dense_ns);
    sort_doubles(fitter->scratch, kept);
    if (!lowest_cluster(fitter->scratch, kept, link_ns, &from_ns, &until_ns))
        return fit;
    for (const struct limiter_gap *gap = fitter->gaps; gap < fitter->gaps + count; gap++) {
        if (gap->widest_ns > dense_ns || gap->gap_ns < from_ns || gap->gap_ns > until_ns)
            continue;
        running_add(&fit.cluster, gap->gap_ns);
        running_add(&widest, gap->widest_ns);
        running_add(&typical, gap->typical_ns);
    }
    fit.widest_ns = widest.mean;
    fit.typical_ns = typical.mean;
    fit.unexplained = unexplained_share(fitter->gaps, count, from_ns - link_ns, until_ns);
    fit.regular = running_deviation(&fit.cluster) < SPREAD_MAX * fit.cluster.mean;
    return fit;
}

/* Whether `other` explains the gaps clearly better than `fit` does. */
static bool beats(const struct fit *other, const struct fit *fit, double resolution_ns)
{
    if (!other->regular || other->unexplained > fit->unexplained + UNEXPLAINED_TIE)
        return false;
    return other->unexplained < fit->unexplained - UNEXPLAINED_TIE ||
           3 * running_deviation(&other->cluster) + fit->widest_ns + resolution_ns <
               running_deviation(&fit->cluster);
}

/* The index of the coarsest grouping that no finer one beats, or -1. */
static int choose(const struct fit *fits, double resolution_ns)
{
    const int count = (int)ARRAY_SIZE(coarsest_first);
    /* With one QP to a receiver, longer gaps cannot come from a wrong grouping. */
    bool one_grouping = fits[0].gap_count == fits[count - 1].gap_count;

    for (int i = 0; i < count; i++) {
        bool good = fits[i].regular && (one_grouping || fits[i].unexplained <= UNEXPLAINED_MAX);

        for (int finer = i + 1; good && finer < count; finer++)
            good = !beats(&fits[finer], &fits[i], resolution_ns);
        if (good)
            return i;
    }
    return -1;
}

static struct estimate interval_of(const struct fit *fit, double resolution_ns)
{
    double margin_ns = running_margin(&fit->cluster) +
                       resolution_ns * fmin(1, 2 / sqrt((double)fit->cluster.count));

    return (struct estimate){
        .value = round(fit->cluster.mean - fit->typical_ns / 2),
        .low = fmax(floor(fit->cluster.mean - fit->widest_ns - margin_ns), 0),
        .high = ceil(fit->cluster.mean + margin_ns),
    };
}

static enum limiter_outcome outcome_of(const struct fit *fit, const struct source_trial *trial)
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

/* Whoever shares a limiter, the CNPs of one QP are no closer than its interval. */
static double upper_bound_ns(const struct limiter_reading *reading, const struct fit *by_qp,
                             double resolution_ns)
{
    struct running gaps = { 0 };

    if (by_qp->regular)
        return interval_of(by_qp, resolution_ns).high;
    for (size_t i = 0; i < reading->gap_count; i++)
        running_add(&gaps, reading->gaps[i].gap_ns);
    return gaps.count < 2 ? NAN : ceil(gaps.mean + running_margin(&gaps) + resolution_ns);
}

static enum limiter_outcome why_no_fit(const struct fitter *fitter, const struct fit *fits,
                                       const struct limiter_reading *reading)
{
    if (reading->capacity_bound)
        return LIMITER_CAPACITY;
    if (fits[ARRAY_SIZE(coarsest_first) - 1].gap_count < LIMITER_GAPS_MIN)
        return LIMITER_TOO_FEW;
    if (fits[0].cluster.count && fitter->resolution_ns > 1 &&
        fits[0].cluster.mean < TICKS_PER_GAP_MIN * fitter->resolution_ns)
        return LIMITER_COARSE_CLOCK;
    return LIMITER_IRREGULAR;
}

static int read_fits(const struct fitter *fitter, const struct fit *fits,
                     struct limiter_reading *reading)
{
    const struct exchange *exchange = fitter->exchange;
    int chosen = choose(fits, fitter->resolution_ns);
    ssize_t count;

    if ((double)exchange->cnp_count >= ANSWERED_SHARE * (double)exchange->mark_count)
        reading->outcome = LIMITER_ALL_ANSWERED;
    else if (chosen < 0)
        reading->outcome = why_no_fit(fitter, fits, reading);
    else
        reading->outcome = outcome_of(&fits[chosen], exchange->trial);
    if (reading->outcome == LIMITER_ALL_ANSWERED && reading->capacity_bound)
        reading->outcome = LIMITER_CAPACITY;
    if (reading->outcome == LIMITER_MEASURED || reading->outcome == LIMITER_SPARSE_MARKS) {
        reading->scope = coarsest_first[chosen];
        reading->interval_ns = interval_of(&fits[chosen], fitter->resolution_ns);
        reading->cluster = fits[chosen].cluster;
        reading->spacing_ns = fits[chosen].widest_ns;
    }
    if ((count = limiter_gaps(exchange, reading->scope, reading->gaps)) < 0)
        return (int)count;
    reading->gap_count = (size_t)count;
    if (!reading->cluster.count)
        reading->interval_ns.high =
            upper_bound_ns(reading, &fits[ARRAY_SIZE(coarsest_first) - 1], fitter->resolution_ns);
    return 0;
}

int limiter_read(const struct exchange *exchange, struct limiter_reading *reading)
{
    struct fit fits[ARRAY_SIZE(coarsest_first)];
    struct exchange uncapped = *exchange;
    struct fitter fitter = { exchange, (double)exchange->trial->resolution_ns, NULL, NULL };
    ssize_t count = 0;

    *reading = (struct limiter_reading){
        .outcome = LIMITER_TOO_FEW,
        .interval_ns = { NAN, NAN, NAN },
        .scope = NP_SCOPE_QP,
    };
    if (!exchange->mark_count || exchange->cnp_count < 2)
        return 0;
    uncapped.cnp_count = limiter_cnps_before_cap(exchange);
    reading->capacity_bound = uncapped.cnp_count < exchange->cnp_count;
    fitter.gaps = reading->gaps = calloc(exchange->cnp_count, sizeof(*fitter.gaps));
    fitter.scratch = calloc(exchange->cnp_count, sizeof(*fitter.scratch));
    if (!fitter.gaps || !fitter.scratch)
        count = -ENOMEM;
    for (size_t i = 0; count >= 0 && i < ARRAY_SIZE(fits); i++)
        if ((count = limiter_gaps(&uncapped, coarsest_first[i], fitter.gaps)) >= 0)
            fits[i] = fit_gaps(&fitter, (size_t)count);
    free(fitter.scratch);
    return count < 0 ? (int)count : read_fits(&fitter, fits, reading);
}
