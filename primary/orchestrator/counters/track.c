#include "primary/orchestrator/counters/track.h"

#include "common/util/arena.h"
#include "common/util/text.h"

#define DOWNS_OF_A_BOOT 2
#define WRAP_GAP_MIN 65536.0
#define WRAP_GAP_TIMES 16.0
#define NEAR_TOP 0x1p26
#define LULL 4.0 /* a step this many times slower than the average is background */

struct step {
    double from_s, to_s, rise;
};

/* What a counter of 32 or 64 bits would pass on its way round to 0. */
static double wrap_gap(uint64_t last)
{
    return (double)((last <= UINT32_MAX ? UINT32_MAX : UINT64_MAX) - last) + 1;
}

static bool is_likely_wrap(uint64_t last, uint64_t value)
{
    return value && last > INT32_MAX && value <= last / 2 &&
           wrap_gap(last) <= MAX(WRAP_GAP_MIN, WRAP_GAP_TIMES * (double)value);
}

static enum change follow(struct track *track, uint64_t value, double *rise)
{
    uint64_t last = track->last, before_zero = track->before_zero;
    uint64_t booting = track->counter->kind == COUNT_LINK_DOWNS ? DOWNS_OF_A_BOOT : 0;
    double afresh = (double)(value - MIN(value, booting));

    track->before_zero = value ? 0 : last;
    /* A driver that cannot ask its firmware gives 0 once, and then goes on where it was. */
    if (before_zero && value >= before_zero) {
        last = before_zero;
        track->resets--;
        track->if_wrapped = 0;
    }
    if (value >= last) {
        *rise = before_zero && !last ? afresh : (double)(value - last);
        return value > last ? CHANGE_ROSE : CHANGE_NONE;
    }
    if (is_likely_wrap(last, value)) {
        track->wrapped += wrap_gap(last);
        *rise = wrap_gap(last) + (double)value;
        return CHANGE_ROSE;
    }
    if (value > last / 2) {
        track->doubtful += afresh;
        return CHANGE_SANK;
    }
    *rise = afresh;
    track->resets++;
    if (wrap_gap(last) <= NEAR_TOP)
        track->if_wrapped = wrap_gap(last);
    return CHANGE_RESET;
}

enum change track_add(struct track *track, uint64_t value, const struct sample_origin *origin)
{
    struct step step = { track->latest.time_s, origin->time_s, 0 };
    enum change change = track->readings ? follow(track, value, &step.rise) : CHANGE_NONE;

    if (!track->readings++)
        track->from_s = origin->time_s;
    if (step.rise > 0 && step.from_s > 0 && step.to_s > step.from_s) {
        if (!track->steps)
            track->steps = g_array_new(FALSE, FALSE, sizeof(step));
        g_array_append_val(track->steps, step);
    }
    track->rise += step.rise;
    track->last = value;
    track->latest = *origin;
    return change;
}

double track_rise(const struct track *track, bool nic_reset)
{
    if (!nic_reset)
        return track->rise + track->if_wrapped;
    /* A boot takes the link down too, and may do so once more than the boot before it. */
    if (track->counter->kind == COUNT_LINK_DOWNS && !track->resets && track->last &&
        track->last <= DOWNS_OF_A_BOOT)
        return 0;
    return track->rise + track->doubtful - track->wrapped;
}

void track_clear(struct track *track)
{
    if (track->steps)
        g_array_unref(track->steps);
    *track = (struct track){ .counter = track->counter };
}

const char *date_text(double time_s)
{
    g_autoptr(GDateTime) time = g_date_time_new_from_unix_local((int64_t)CLAMP(time_s, 0, 1e11));

    return text_take(g_date_time_format(time, "%F %T %Z"));
}

const char *track_history(const struct track *track)
{
    const struct step *first = NULL, *last = NULL;
    double longest_lull_s = 0;

    for (guint i = 0; track->readings > 2 && track->steps && i < track->steps->len; i++) {
        const struct step *step = &g_array_index(track->steps, struct step, i);

        if (step->rise * LULL * track_seconds(track) < track->rise * (step->to_s - step->from_s))
            continue;
        if (last)
            longest_lull_s = MAX(longest_lull_s, step->to_s - last->to_s);
        first = first ? first : step;
        last = step;
    }
    if (!first)
        return NULL;
    const char *start =
        textf("%s%s", date_text(first->from_s), first->from_s > track->from_s ? "" : " or earlier");

    return track->latest.time_s - last->to_s > 2 * longest_lull_s
               ? textf("it grew from %s until %s, and hardly since", start, date_text(last->to_s))
               : textf("it has grown since %s", start);
}
