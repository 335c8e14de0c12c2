#include "primary/ports/pci/alignment.h"

#include <math.h>
#include <string.h>

#define CLOCK_SAMPLE_AGE_MAX_NS (30 * NS_PER_S) /* NTP and temperature change the clocks' rates */
#define STEP_MIN_NS (100.0 * NS_PER_US) /* NTP's steepest slew makes 10 us between readings */
#define LAG_MAX_NS (1.0 * NS_PER_S)     /* of the promptest sample */

static double clock_since_ns(const struct port_clock *clock, uint64_t ticks, uint64_t origin_ns)
{
    struct clock_fit line = { .base_ticks = clock->base_ticks,
                              .base_ns = clock->base_ns,
                              .ns_per_tick = clock->ns_per_tick };

    return clock_fit_since_ns(&line, ticks, origin_ns);
}

/* How far a reading lies from the fit, beyond the errors of both. */
static double misfit_ns(const struct alignment *alignment, struct clock_reading reading)
{
    double since_ns = clock_fit_since_ns(&alignment->fit, reading.ticks, reading.before_ns);

    return fmax(-since_ns, since_ns - (double)(reading.after_ns - reading.before_ns)) -
           clock_fit_error_ns(&alignment->fit, reading.after_ns);
}

void alignment_add_reading(struct alignment *alignment, struct clock_reading reading)
{
    struct clock_reading *readings = alignment->readings;
    double step_ns = alignment->fitted ? misfit_ns(alignment, reading) : 0;

    if (alignment->refuted)
        return;
    /* PTP has stepped the clock: what came before belongs to another line. */
    if (step_ns > STEP_MIN_NS || (alignment->reading_count &&
                                  reading.ticks <= readings[alignment->reading_count - 1].ticks)) {
        alignment->error_ns = fmax(alignment->error_ns, step_ns);
        alignment->reading_count = alignment->sample_count = 0;
    }
    if (alignment->reading_count == ALIGNMENT_READINGS)
        memmove(readings, readings + 1, --alignment->reading_count * sizeof(*readings));
    readings[alignment->reading_count++] = reading;
    alignment->fitted = clock_fit_readings(readings, alignment->reading_count, &alignment->fit);
}

void alignment_add_sample(struct alignment *alignment, struct clock_sample sample)
{
    struct clock_sample *kept = alignment->samples;
    size_t count = alignment->sample_count, stale = count == CLOCK_POINTS_MAX;

    if (alignment->clock) {
        double lag_ns = -clock_since_ns(alignment->clock, sample.ticks, sample.seen_ns);

        alignment->least_lag_ns =
            alignment->lags++ ? fmin(alignment->least_lag_ns, lag_ns) : lag_ns;
    }
    if (count && sample.ticks <= kept[count - 1].ticks)
        stale = count;
    while (stale < count && kept[stale].seen_ns + CLOCK_SAMPLE_AGE_MAX_NS < sample.seen_ns)
        stale++;
    memmove(kept, kept + stale, (count - stale) * sizeof(*kept));
    kept[count - stale] = sample;
    alignment->sample_count = count - stale + 1;
}

static void refit(struct alignment *alignment)
{
    struct clock_fit fit;

    if (alignment->reading_count || !clock_fit_envelope(alignment->samples, alignment->sample_count,
                                                        alignment->poll_delay_ns, &fit))
        return;
    alignment->fit = fit;
    alignment->fitted = true;
}

bool alignment_begin(struct alignment *alignment, struct port_clock *clock, uint64_t now_ns,
                     uint64_t most_ns)
{
    refit(alignment);
    alignment->clock = NULL;
    alignment->error_ns = 0;
    alignment->lags = 0;
    if (!alignment->fitted || clock_fit_error_ns(&alignment->fit, now_ns) > (double)most_ns)
        return false;
    clock->base_ticks = alignment->fit.base_ticks;
    clock->base_ns = alignment->fit.base_ns;
    clock->ns_per_tick = alignment->fit.ns_per_tick;
    alignment->clock = clock;
    alignment_follow(alignment, now_ns);
    return true;
}

void alignment_follow(struct alignment *alignment, uint64_t now_ns)
{
    const struct clock_fit *fit = &alignment->fit;
    struct port_clock *clock = alignment->clock;

    if (!clock)
        return;
    refit(alignment);
    if (!alignment->fitted)
        return;

    double ahead = (double)(int64_t)(now_ns - fit->base_ns) / fit->ns_per_tick;
    uint64_t ticks = fit->base_ticks + (uint64_t)llround(ahead);
    double drift_ns = clock_since_ns(clock, ticks, now_ns) - clock_fit_since_ns(fit, ticks, now_ns);
    double error_ns = clock_fit_error_ns(fit, now_ns);

    alignment->error_ns = fmax(alignment->error_ns, error_ns + fabs(drift_ns));
    /* Each move distorts one interval between frames, so move only for a proven drift. */
    if (fabs(drift_ns) > error_ns)
        clock->base_ns -= (uint64_t)llround(drift_ns);
}

void alignment_arm(struct alignment *alignment, uint64_t now_ns)
{
    if (!alignment->fitted)
        return;
    alignment_follow(alignment, now_ns);
    alignment->error_ns = 0;
    alignment->lags = 0;
    alignment_follow(alignment, now_ns);
}

uint64_t alignment_end(struct alignment *alignment)
{
    double lag_ns = alignment->least_lag_ns;

    if (alignment->lags && (lag_ns < -alignment->error_ns - STEP_MIN_NS || lag_ns > LAG_MAX_NS)) {
        alignment->refuted |= alignment->reading_count > 0;
        alignment->confirmed = alignment->fitted = false;
        alignment->reading_count = 0;
        alignment->error_ns = fmax(alignment->error_ns, fabs(lag_ns));
    } else if (alignment->lags) {
        alignment->confirmed = alignment->reading_count > 0;
        alignment->error_ns = fmax(alignment->error_ns, -lag_ns);
    }
    alignment->clock = NULL;
    return (uint64_t)ceil(fmin(alignment->error_ns, 1e18));
}
