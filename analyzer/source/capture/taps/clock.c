/*
 * No frame arrives before it left, so the least lag of each way bounds the clocks' offset from one
 * side. The offset is taken to lie halfway, as in NTP, and its drift is the slope of a floor.
 */
#include "analyzer/source/capture/taps/sight.h"

#define DRIFT_MAX 1e-3 /* twice what NTP may slew; anything steeper is a queue */
#define DRIFT_BINS_MIN 4
#define SEARCH_STEPS 48

static void put(struct lag_bins *bins, struct lag_sample sample)
{
    size_t bin = (sample.time_ns >> bins->shift) % LAG_BINS;
    bool empty = !(bins->used & 1U << bin);

    if (empty || since(sample.lag_ns, bins->low[bin].lag_ns) < 0)
        bins->low[bin] = sample;
    if (empty || since(sample.lag_ns, bins->high[bin].lag_ns) > 0)
        bins->high[bin] = sample;
    bins->used |= 1U << bin;
}

static void widen(struct lag_bins *bins)
{
    struct lag_bins old = *bins;

    while ((bins->until_ns >> bins->shift) - (bins->from_ns >> bins->shift) >= LAG_BINS)
        bins->shift++;
    bins->used = 0;
    for (size_t bin = 0; bin < LAG_BINS; bin++)
        if (old.used & 1U << bin) {
            put(bins, old.low[bin]);
            put(bins, old.high[bin]);
        }
}

void lag_bins_add(struct lag_bins *bins, struct lag_sample sample)
{
    if (!bins->count++) {
        bins->first = sample;
        bins->from_ns = sample.time_ns;
    }
    bins->from_ns = min_u64(bins->from_ns, sample.time_ns);
    bins->until_ns = max_u64(bins->until_ns, sample.time_ns);
    bins->time_sum_ns += since(sample.time_ns, bins->first.time_ns);
    bins->lag_sum_ns += since(sample.lag_ns, bins->first.lag_ns);
    if ((bins->until_ns >> bins->shift) - (bins->from_ns >> bins->shift) >= LAG_BINS)
        widen(bins);
    put(bins, sample);
}

uint64_t lag_bins_floor(const struct lag_bins *bins, uint64_t time_ns)
{
    const struct lag_sample *before = NULL, *after = NULL;

    for (const struct lag_sample *low = bins->low; low < bins->low + LAG_BINS; low++) {
        if (!(bins->used & 1U << (low - bins->low)))
            continue;
        if (low->time_ns <= time_ns && (!before || low->time_ns > before->time_ns))
            before = low;
        if (low->time_ns > time_ns && (!after || low->time_ns < after->time_ns))
            after = low;
    }
    if (!before || !after)
        return before ? before->lag_ns : after ? after->lag_ns : 0;
    return time_moved(before->lag_ns, since(after->lag_ns, before->lag_ns) *
                                          (double)(time_ns - before->time_ns) /
                                          (double)(after->time_ns - before->time_ns));
}

/* The least, the mean and the most of these samples, above a line. */
static struct delay_range above(const struct lag_bins *bins, const struct lag_sample *samples,
                                const struct clock_line *line)
{
    struct delay_range range = { INFINITY, 0, -INFINITY };

    for (size_t bin = 0; bin < LAG_BINS; bin++) {
        if (!(bins->used & 1U << bin))
            continue;
        double over_ns = since(samples[bin].lag_ns, line->offset_ns) -
                         line->slope * since(samples[bin].time_ns, line->origin_ns);

        range.least_ns = fmin(range.least_ns, over_ns);
        range.most_ns = fmax(range.most_ns, over_ns);
        range.mean_ns += over_ns / __builtin_popcount(bins->used);
    }
    return range;
}

/* How far the bins' least lags lie above the highest line of that slope below them, on average. */
static double looseness_ns(const struct lag_bins *bins, double slope)
{
    struct delay_range range = above(
        bins, bins->low, &(struct clock_line){ bins->first.time_ns, bins->first.lag_ns, slope });

    return range.mean_ns - range.least_ns;
}

/* The looseness is convex in the slope. */
static double tightest_slope(const struct lag_bins *bins)
{
    double low = -DRIFT_MAX, high = DRIFT_MAX;

    for (int step = 0; step < SEARCH_STEPS; step++) {
        double third = (high - low) / 3;

        if (looseness_ns(bins, low + third) < looseness_ns(bins, high - third))
            high -= third;
        else
            low += third;
    }
    return (low + high) / 2;
}

/* From the way with less queueing, and 0 unless it stands clear of that way's scatter. */
static double fit_drift(const struct taps *taps, const struct lag_bins ways[2])
{
    double least_ns = INFINITY, drift = 0;

    for (const struct lag_bins *bins = ways; bins < ways + 2 && !taps->one_clock; bins++) {
        if (__builtin_popcount(bins->used) < DRIFT_BINS_MIN)
            continue;
        double slope = tightest_slope(bins), loose_ns = looseness_ns(bins, slope);
        double gained_ns = fabs(slope) * (double)(bins->until_ns - bins->from_ns);
        bool shows = gained_ns > 8 * loose_ns + 2 * taps->resolution_ns;

        if (loose_ns < least_ns && fabs(slope) < 0.99 * DRIFT_MAX) {
            least_ns = loose_ns;
            drift = !shows ? 0 : bins == ways ? slope : -slope;
        }
    }
    return drift;
}

static struct delay_range delays(const struct lag_bins *bins, const struct clock_line *line)
{
    double count = (double)bins->count;

    if (!bins->count)
        return (struct delay_range){ NAN, NAN, NAN };
    return (struct delay_range){
        above(bins, bins->low, line).least_ns,
        since(bins->first.lag_ns, line->offset_ns) + bins->lag_sum_ns / count -
            line->slope * (since(bins->first.time_ns, line->origin_ns) + bins->time_sum_ns / count),
        above(bins, bins->high, line).most_ns
    };
}

static struct clock_line negated(struct clock_line line)
{
    return (struct clock_line){ line.origin_ns, -line.offset_ns, -line.slope };
}

static void measure_delays(const struct lag_bins bins[2], struct clock_line ahead,
                           struct tap_report *report)
{
    struct clock_line behind = negated(ahead);

    report->ways[0].between = delays(&bins[0], &ahead);
    report->ways[1].between = delays(&bins[1], &behind);
}

/*
 * A resend passes for the frame itself where one tap began too late for that, and it then seems to
 * arrive before it left. So a few of the lowest bins may go, from the way whose floor is rougher.
 */
static void drop_acausal(const struct taps *taps, struct lag_bins bins[2], struct clock_line ahead)
{
    struct clock_line lines[] = { ahead, negated(ahead) };
    unsigned rough = looseness_ns(&bins[1], -ahead.slope) > looseness_ns(&bins[0], ahead.slope);
    double other_ns = above(&bins[!rough], bins[!rough].low, &lines[!rough]).least_ns;
    struct lag_bins kept = bins[rough];
    uint32_t dropped = 0;

    for (size_t bin = 0; bin < LAG_BINS; bin++) {
        kept.used = bins[rough].used & 1U << bin;
        if (above(&kept, kept.low, &lines[rough]).least_ns + other_ns < -4 * taps->resolution_ns)
            dropped |= kept.used;
    }
    if (4 * __builtin_popcount(dropped) <= __builtin_popcount(bins[rough].used))
        bins[rough].used &= ~dropped;
}

struct clock_line clock_fit(const struct taps *taps, const struct host_pair *pair,
                            struct tap_report *report)
{
    struct lag_bins *bins = pair->bins;
    bool both = bins[0].count && bins[1].count;
    struct clock_line ahead = { pair->from_ns[0],
                                bins[0].count ? bins[0].first.lag_ns : -bins[1].first.lag_ns,
                                fit_drift(taps, bins) };
    struct delay_range *out = &report->ways[0].between, *back = &report->ways[1].between;

    if (both)
        drop_acausal(taps, bins, ahead);
    measure_delays(bins, ahead, report);
    if (both)
        ahead.offset_ns = time_moved(ahead.offset_ns, (out->least_ns - back->least_ns) / 2);
    else if (taps->one_clock)
        ahead.offset_ns = 0;
    else
        ahead.offset_ns =
            time_moved(ahead.offset_ns, bins[0].count ? out->least_ns : -back->least_ns);
    measure_delays(bins, ahead, report);
    report->drift = ahead.slope;
    report->offset_ns = since(ahead.offset_ns, 0);
    report->offset_low_ns = report->offset_ns - fabs(back->least_ns) - taps->resolution_ns;
    report->offset_high_ns = report->offset_ns + fabs(out->least_ns) + taps->resolution_ns;
    report->one_clock = taps->one_clock && !both;
    if (report->one_clock)
        report->offset_low_ns = report->offset_high_ns = 0;
    report->clock_wanders = both && out->least_ns < -2 * taps->resolution_ns;
    if (report->clock_wanders)
        *out = *back = (struct delay_range){ NAN, NAN, NAN };
    return clock_inverse(ahead);
}
