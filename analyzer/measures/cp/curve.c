#include "analyzer/measures/cp/curve.h"

#include <math.h>

#include "common/util/base.h"

#define BINS_PER_E_FOLD 128.0
#define EVEN_FRAMES 16.0   /* bins are of one width up to about this depth */
#define SATURATED 0.93     /* a share of marks that counts as "all" in the first guess */
#define SATURATED_GAIN 3.0 /* what some 40 marked packets in a row amount to */
#define SMEARED_FRAMES 4.0
#define RAMP_MARKS_MIN 8.0
#define STEP_PACKETS 1000.0 /* just below kmax, even a pmax of 1% would mark some of so many */
#define SMEARED_KMIN 0.88   /* of kmax: a line that starts above this is only the step's blur */
#define TOP_FROM 0.75
#define TOP_SPARED 50.0    /* marks, which may lie just beyond a step that too few packets passed */
#define INTERVAL_DROP 1.92 /* half the 95% point of chi-squared with one degree of freedom */
#define STEP_DROP 4.0      /* the likelihood of a step's place is ragged, and needs more */
#define STRAY_GAIN 6.0     /* what strays must add to the likelihood to be believed */
#define NEVER 1e-12
#define SCAN_POINTS 24
#define ZOOMS 4
#define HALVINGS 24
#define PMAX_POINTS 8

/* The bins below kmax. `stray` is the chance of a mark at any depth, as when one is misjudged. */
struct ramp_bins {
    const struct curve_bin *bins;
    size_t count;
    double stray;
};

struct ramp_line {
    double kmin_bytes, slope, log_likelihood;
};

void curve_add(struct curve_samples *samples, double depth_bytes, bool marked)
{
    struct curve_bin *bin = &samples->bins[samples->latest];

    /* A depth is mostly near the last one, which spares the logarithm. */
    if (depth_bytes < bin->least_bytes || depth_bytes > bin->most_bytes) {
        double even_bytes = EVEN_FRAMES * samples->frame_bytes;

        samples->latest = min_u64((uint64_t)(BINS_PER_E_FOLD * log(1 + depth_bytes / even_bytes)),
                                  CURVE_BINS - 1);
        bin = &samples->bins[samples->latest];
    }
    if (bin->packets == 0 || depth_bytes < bin->least_bytes)
        bin->least_bytes = depth_bytes;
    if (depth_bytes > bin->most_bytes)
        bin->most_bytes = depth_bytes;
    bin->packets++;
    bin->marks += marked;
    bin->sum_bytes += depth_bytes;
}

static double bernoulli(double packets, double marks, double chance)
{
    chance = min_double(max_double(chance, NEVER), 1 - NEVER);
    return (marks > 0 ? marks * log(chance) : 0) + (packets - marks) * log1p(-chance);
}

static double above_knee_bytes(const struct curve_bin *bin, double kmin_bytes)
{
    return max_double(bin->mean_bytes - kmin_bytes, 0);
}

static double bin_likelihood(const struct curve_bin *bin, double stray, struct ramp_line line)
{
    double chance = stray + line.slope * above_knee_bytes(bin, line.kmin_bytes);

    return bernoulli(bin->packets, bin->marks, min_double(chance, 1 - stray));
}

static double likelihood(const struct ramp_bins *ramp, struct ramp_line line)
{
    double sum = 0;

    for (size_t i = 0; i < ramp->count; i++)
        sum += bin_likelihood(&ramp->bins[i], ramp->stray, line);
    return sum;
}

static bool steeper_is_likelier(const struct ramp_bins *ramp, double kmin_bytes, double slope)
{
    double derivative = 0;

    for (const struct curve_bin *bin = ramp->bins; bin < ramp->bins + ramp->count; bin++) {
        double bytes = above_knee_bytes(bin, kmin_bytes), chance = ramp->stray + slope * bytes;

        if (chance >= 1 && bin->marks < bin->packets)
            return false;
        if (bytes > 0 && chance < 1)
            derivative += bytes * (bin->marks - bin->packets * chance) / (chance * (1 - chance));
    }
    return derivative > 0;
}

static struct ramp_line best_through(const struct ramp_bins *ramp, double kmin_bytes)
{
    double low = 1e-14, high = 1;
    struct ramp_line line = { .kmin_bytes = kmin_bytes };
    struct ramp_bins above = *ramp; /* the knee: no other bin favours a slope */

    for (; above.count && above.bins->mean_bytes <= kmin_bytes; above.count--)
        above.bins++;
    for (int i = 0; i < HALVINGS; i++) {
        line.slope = sqrt(low * high);
        *(steeper_is_likelier(&above, kmin_bytes, line.slope) ? &low : &high) = line.slope;
    }
    line.slope = low;
    line.log_likelihood = likelihood(ramp, line);
    return line;
}

static struct ramp_line best_line(const struct ramp_bins *ramp)
{
    double low = 0, high = ramp->bins[ramp->count - 1].most_bytes;
    struct ramp_line best = { .log_likelihood = -INFINITY };

    for (int zoom = 0; zoom < ZOOMS; zoom++) {
        double step = (high - low) / SCAN_POINTS;

        for (int i = 0; i < SCAN_POINTS; i++) {
            struct ramp_line line = best_through(ramp, low + i * step);

            if (line.log_likelihood > best.log_likelihood)
                best = line;
        }
        low = fmax(best.kmin_bytes - step, 0);
        high = best.kmin_bytes + step;
    }
    return best;
}

static struct ramp_line best_with_strays(struct ramp_bins *ramp)
{
    static const double strays[] = { 0.001, 0.01 };
    struct ramp_line best = best_line(ramp);

    for (size_t i = 0; i < ARRAY_SIZE(strays); i++) {
        struct ramp_bins other = { ramp->bins, ramp->count, strays[i] };
        struct ramp_line line = best_line(&other);

        if (line.log_likelihood > best.log_likelihood + STRAY_GAIN) {
            best = line;
            *ramp = other;
        }
    }
    return best;
}

/* The kmin between these two at which the profile likelihood falls to `least`. */
static double kmin_limit(const struct ramp_bins *ramp, double inside, double outside, double least)
{
    for (int i = 0; i < HALVINGS; i++) {
        double middle = (inside + outside) / 2;

        *(best_through(ramp, middle).log_likelihood >= least ? &inside : &outside) = middle;
    }
    return outside;
}

static double slope_limit(const struct ramp_bins *ramp, struct ramp_line line, double outside,
                          double least)
{
    double inside = line.slope;

    for (int i = 0; i < HALVINGS / 2; i++) {
        line.slope = (inside + outside) / 2;
        *(likelihood(ramp, line) >= least ? &inside : &outside) = line.slope;
    }
    return outside;
}

/* Takes pmax, and a kmax that the line reaches with no step, over every line that is likely. */
static void fit_top(const struct ramp_bins *ramp, double least, struct curve *curve)
{
    struct estimate *kmin = &curve->kmin_bytes, *kmax = &curve->kmax_bytes, *pmax = &curve->pmax;
    struct estimate step = *kmax;

    kmax->value = fmin(step.value, kmin->value + 1 / curve->slope);
    *pmax = estimate_around(fmin(curve->slope * (kmax->value - kmin->value), 1), 0);
    for (int i = 0; i <= PMAX_POINTS; i++) {
        struct ramp_line line =
            best_through(ramp, kmin->low + (kmin->high - kmin->low) * i / PMAX_POINTS);
        double shallow = slope_limit(ramp, line, 0, least);
        double steep = slope_limit(ramp, line, 4 * line.slope, least);

        pmax->low = fmin(pmax->low, fmax(shallow * (step.low - line.kmin_bytes), 0));
        pmax->high = fmin(fmax(pmax->high, steep * (step.high - line.kmin_bytes)), 1);
        kmax->low = fmin(kmax->low, line.kmin_bytes + 1 / steep);
    }
}

/* The first of the bins in which nearly every packet is marked; `count` if there are none. */
static size_t guess_step(const struct curve_bin *bins, size_t count)
{
    double gain = 0, best = SATURATED_GAIN;
    size_t step = count;

    for (size_t i = count; i--;) {
        gain += bins[i].marks - SATURATED * bins[i].packets;
        if (gain > best) {
            best = gain;
            step = i;
        }
    }
    return step;
}

static struct curve_bin total(const struct curve_bin *bins, size_t count)
{
    struct curve_bin sum = { 0 };

    for (size_t i = 0; i < count; i++) {
        sum.packets += bins[i].packets;
        sum.marks += bins[i].marks;
    }
    return sum;
}

/* Places the step between the line and `top`, the share marked above it. */
static void fit_step(const struct curve_bin *bins, size_t count, double stray,
                     struct ramp_line line, double top, struct estimate *kmax_bytes)
{
    double sums[CURVE_BINS + 1] = { 0 }; /* with the step just below bin i */
    size_t best = 0, first = 0, last = count - 1;

    for (size_t i = 0; i < count; i++)
        sums[0] += bernoulli(bins[i].packets, bins[i].marks, top);
    for (size_t i = 0; i + 1 < count; i++) {
        sums[i + 1] = sums[i] + bin_likelihood(&bins[i], stray, line) -
                      bernoulli(bins[i].packets, bins[i].marks, top);
        best = sums[i + 1] > sums[best] ? i + 1 : best;
    }
    while (sums[first] < sums[best] - STEP_DROP)
        first++;
    while (sums[last] < sums[best] - STEP_DROP)
        last--;
    /* The step may lie within either bin beside the boundary. */
    *kmax_bytes = (struct estimate){ bins[best].least_bytes, bins[first - !!first].least_bytes,
                                     bins[last].most_bytes };
}

static size_t pack(struct curve_samples *samples)
{
    size_t count = 0;

    for (struct curve_bin *bin = samples->bins; bin < samples->bins + CURVE_BINS; bin++) {
        if (bin->packets == 0)
            continue;
        bin->mean_bytes = bin->sum_bytes / bin->packets;
        samples->bins[count++] = *bin;
    }
    return count;
}

/* The bins that lie clear of the step, which misjudged depths smear. */
static size_t clear_of(const struct curve_samples *samples, size_t step)
{
    double edge_bytes = samples->bins[step].least_bytes;
    double limit_bytes =
        edge_bytes - fmax(2 * samples->frame_bytes + 2 * samples->blur_bytes, edge_bytes / 32);

    while (step && samples->bins[step - 1].most_bytes > limit_bytes)
        step--;
    return step;
}

/* Just above a smeared step some packets go unmarked, and must not push it up. */
static double share_above(const struct curve_samples *samples, struct curve_bin top)
{
    bool smeared = samples->blur_bytes > SMEARED_FRAMES * samples->frame_bytes;

    return fmin(top.marks / top.packets, smeared ? SATURATED : 1);
}

/* With no mark at all below the step, kmin lies above the last STEP_PACKETS that met none. */
static void find_bare_step(const struct ramp_bins *ramp, struct curve *curve)
{
    struct estimate step = curve->kmax_bytes;
    size_t end = ramp->count, first;
    double packets = 0;

    while (end && ramp->bins[end - 1].most_bytes > SMEARED_KMIN * step.value &&
           total(ramp->bins, end).marks > 0)
        end--;
    for (first = end; first && packets < STEP_PACKETS; first--)
        packets += ramp->bins[first - 1].packets;
    if (total(ramp->bins, end).marks > 0 || packets < STEP_PACKETS)
        return;
    curve->steps = true;
    curve->ramps = false;
    curve->kmin_bytes = (struct estimate){ step.value, ramp->bins[first].least_bytes, step.high };
}

/* The curve only rises, so pmax is at least the share of marks among the deepest packets. */
static double least_top_share(const struct curve_bin *bins, size_t count)
{
    size_t first = count;

    while (first && bins[first - 1].least_bytes > TOP_FROM * bins[count - 1].most_bytes)
        first--;

    struct curve_bin top = total(bins + first, count - first);

    return top.packets > 0 ? estimate_share(fmax(top.marks - TOP_SPARED, 0), top.packets).low : 0;
}

size_t curve_fit(struct curve_samples *samples, struct curve *curve)
{
    const struct curve_bin *bins = samples->bins;
    size_t count = pack(samples), step = guess_step(bins, count);
    struct curve_bin all = total(bins, count), top = total(bins + step, count - step);
    struct ramp_bins ramp = { bins, step < count ? clear_of(samples, step) : count, NEVER };
    struct curve_bin below = total(bins, ramp.count);
    struct ramp_line line = { 0 };

    *curve = (struct curve){ .packets = all.packets,
                             .marks = all.marks,
                             .deepest_bytes = count ? bins[count - 1].most_bytes : 0,
                             .saturates = step < count,
                             .ramps = below.marks >= RAMP_MARKS_MIN };
    if (below.marks > 0)
        line = best_with_strays(&ramp);
    if (curve->saturates) {
        fit_step(bins, count, ramp.stray, line, share_above(samples, top), &curve->kmax_bytes);
        find_bare_step(&ramp, curve);
        if (line.kmin_bytes > SMEARED_KMIN * curve->kmax_bytes.value)
            curve->ramps = false;
    }
    if (curve->ramps) {
        double least = line.log_likelihood - INTERVAL_DROP, kmin = line.kmin_bytes;

        curve->slope = line.slope;
        curve->kmin_bytes =
            (struct estimate){ kmin, kmin_limit(&ramp, kmin, 0, least),
                               kmin_limit(&ramp, kmin, bins[ramp.count - 1].most_bytes, least) };
        if (curve->saturates)
            fit_top(&ramp, least, curve);
        else
            curve->pmax.low = least_top_share(bins, count);
    }
    return count;
}

double curve_chance(const struct curve *curve, double depth_bytes)
{
    if (curve->saturates && depth_bytes >= curve->kmax_bytes.value)
        return 1;
    return fmin(curve->slope * fmax(depth_bytes - curve->kmin_bytes.value, 0), 1);
}
