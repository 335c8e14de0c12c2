/* Reads the steps that a QP's rate took between one CNP and the next. */
#include "analyzer/measures/connections/reaction.h"

#define DEPARTURES_MIN 12U

#define RISE_MIN 1.02
#define SMOOTH_GAPS 6.0
#define BASELINE_PACKETS_MIN 20U
#define REACTION_MAX_NS 50e3
#define CUT_SYSTEMATIC 0.003
#define RISES_MAX 8U
#define CORNER_PACKETS_MIN 16U
#define SHARP_SHARE 0.65
#define DOUBT_SHARE_MAX 0.2
/* A cut that does not show came within a decrease period and a round trip of its CNP. */
#define LAG_MAX_NS 15e3
#define FAR_LAG_NS 20e3 /* and so much later at the receiver: the round trip of the path */
#define CLEAR_RISE 1.1
#define HALVING_MIN 0.3
#define HALVING_MAX 0.8
#define FLOOR_ERROR 0.02
#define COVERED_SHARE 0.52
#define CROWD_DOUBT_NS 10e3 /* the step that fills the link is still its own */

/* A step up, counted from the CNP. */
struct rise {
    double time_ns, doubt_ns, bits, step_bps;
    const struct plateau *low;
};

struct recovery {
    struct rise rises[RISES_MAX];
    size_t count;
    double lag_ns, lag_doubt_ns; /* until the timer started */
    double cut_ns;               /* until the lowest rate began */
};

/* Spares the search for plateaus where the rate does not rise, or the application breaks it up. */
static bool may_recover(const struct episode *episode, double resolution_ns)
{
    const struct sent_packet *all = episode->departures, *last = all + episode->count - 1;
    const struct sent_packet *early = all + episode->count / 8, *middle = all + episode->count / 3;
    const struct sent_packet *late = all + episode->count * 2 / 3,
                             *end = last - episode->count / 10 - 2;
    double rate_bps = departures_bps(*late, *last),
           gap_ns = (last->time_ns - late->time_ns) / (double)(last - late);

    for (const struct sent_packet *next = late + 1; next <= last; next++)
        if (next->time_ns - next[-1].time_ns > SMOOTH_GAPS * gap_ns + resolution_ns)
            return false;
    return fmax(rate_bps, departures_bps(*end, *last)) >
           RISE_MIN * fmin(departures_bps(*early, *middle), departures_bps(*middle, *late));
}

/*
 * Only a QP's very first CNP finds alpha at 1, and only a QP that fills its link shows the cut of
 * its limit. Nobody chose these CNPs: the fall must be prompt, and show before a second one comes.
 */
static bool read_cut(struct readings *readings, const struct connection *c, double crowded_ns,
                     const struct timeline *timeline, const struct plateaus *plateaus)
{
    const struct plateau *after = plateau_after_first_cut(timeline, plateaus);
    double cnp_ns = timeline_cnp_ns(timeline, 0);

    if (!after || (crowded_ns && crowded_ns < after->until_ns) ||
        after[-1].end - after[-1].first < BASELINE_PACKETS_MIN ||
        after->first > after[-1].end + 2 ||
        timeline_packet_ns(timeline, after->first + 1) > cnp_ns + REACTION_MAX_NS ||
        !is_ethernet_rate(after[-1].rate_bps, LINE_RATE_ERROR) ||
        after[-1].rate_bps < (1 - 3 * LINE_RATE_ERROR) * pace_top_bps(&c->pace))
        return false;
    readings_add(readings, (struct reading){ RP_FIRST_CUT,
                                             estimate_around(cut_kept(after),
                                                             CUT_SYSTEMATIC + 3 * cut_error(after)),
                                             c, cnp_ns, .sure = true });
    return true;
}

static struct rise rise_between(const struct timeline *timeline, const struct plateaus *plateaus,
                                const struct plateau *low, double cnp_ns)
{
    const struct plateau *high = low + 1;
    double step_bps = high->rate_bps - low->rate_bps;

    return (struct rise){
        (low->until_ns + high->from_ns) / 2 - cnp_ns,
        /* Jitter blurs the corner the more, the less the slope changes. */
        timeline_packet_ns(timeline, high->first) - low->until_ns +
            plateaus->jitter_ns * low->rate_bps / step_bps,
        timeline_departure(timeline, high->first).bits,
        step_bps,
        low,
    };
}

/* Plateaus also fit a ramp of small steps, but next to their corner its rate hardly differs. */
static bool is_sharp(const struct timeline *timeline, const struct plateau *low)
{
    const struct plateau *high = low + 1;
    size_t before = (low->end - low->first) / 3, after = (high->end - high->first) / 3;
    double below_bps = before < CORNER_PACKETS_MIN
                           ? low->rate_bps
                           : plateau_over(timeline, low->end - before, low->end, 0).rate_bps;
    double above_bps = after < CORNER_PACKETS_MIN
                           ? high->rate_bps
                           : plateau_over(timeline, high->first, high->first + after, 0).rate_bps;

    return above_bps - below_bps >= SHARP_SHARE * (high->rate_bps - low->rate_bps);
}

/* The steps up from the lowest rate after the CNP, until the next fall. */
static struct recovery list_rises(const struct timeline *timeline, const struct plateaus *plateaus,
                                  double cnp_ns, bool queued)
{
    const struct plateau *low = NULL, *end = plateaus->items + plateaus->count;
    struct recovery recovery = { .count = 0 };
    double bits;

    for (const struct plateau *each = plateaus->items; each < end; each++)
        if (each->until_ns > cnp_ns && (!low || plateau_is_below(each, low)))
            low = each;
    if (!low)
        return recovery;
    /* The timer started between the CNP's passing and the cut's showing. Beyond a queue, a late
     * fall is the end of that queue, and no cut. */
    recovery.cut_ns = fmax(low->from_ns - cnp_ns, 0);
    recovery.cut_ns = queued ? fmin(recovery.cut_ns, LAG_MAX_NS / 2) : recovery.cut_ns;
    recovery.lag_ns = recovery.lag_doubt_ns = fmax(recovery.cut_ns, LAG_MAX_NS) / 2;
    bits = timeline_departure(timeline, timeline_index(timeline, cnp_ns + recovery.cut_ns)).bits;
    for (; low + 1 < end && recovery.count < RISES_MAX && !plateau_is_below(low + 1, low); low++) {
        if (!plateau_is_below(low, low + 1))
            continue;
        if (!is_sharp(timeline, low))
            break;
        recovery.rises[recovery.count] = rise_between(timeline, plateaus, low, cnp_ns);
        recovery.rises[recovery.count++].bits -= bits;
    }
    return recovery;
}

/* Whether `late` came at a whole multiple of the bits before `early`, as a byte counter's would. */
static bool is_multiple(const struct rise *early, const struct rise *late, double most)
{
    double multiple = late->bits / early->bits;
    double error_bits =
        (early->doubt_ns * early->low->rate_bps * multiple + late->doubt_ns * late->low->rate_bps) /
        1e9;

    return early->bits > FEW_BITS && round(multiple) >= 2 && round(multiple) <= most &&
           fabs(multiple - round(multiple)) < 0.01 + error_bits / early->bits;
}

/* A byte counter's first step is one of the first two, and its second has twice the bits. */
static bool may_be_by_bytes(const struct recovery *recovery, const struct rise *rise)
{
    const struct rise *end = recovery->rises + recovery->count;

    for (const struct rise *first = recovery->rises; first < MIN(end, recovery->rises + 2); first++)
        for (const struct rise *second = first + 1; second < end; second++)
            if (is_multiple(first, second, 2))
                return rise == first || (rise > first && is_multiple(first, rise, RISES_MAX));
    return false;
}

static bool halves(const struct rise *rise)
{
    double share = rise[1].step_bps / rise->step_bps;

    return share > HALVING_MIN && share < HALVING_MAX;
}

/* Whether a rise came so many periods after the timer started. */
static bool is_on_time(const struct recovery *recovery, const struct rise *rise, double periods,
                       struct estimate period)
{
    return fabs(rise->time_ns - recovery->lag_ns - periods * period.value) <=
           recovery->lag_doubt_ns + rise->doubt_ns + periods * (period.high - period.value);
}

/* Whether the plateau before a rise leaves no room for a step at half its time. */
static bool rose_first_here(const struct rise *rise)
{
    return rise->low->until_ns - rise->low->from_ns >= COVERED_SHARE * rise->time_ns;
}

static struct estimate period_between(const struct rise *once, const struct rise *twice)
{
    double period_ns = twice->time_ns - once->time_ns;

    return estimate_around(period_ns, once->doubt_ns + twice->doubt_ns);
}

/* The time from the cut to the first step, with an interval that also holds `period`. */
static struct estimate period_from_cut(const struct recovery *recovery, const struct rise *once,
                                       struct estimate period)
{
    double from_cut_ns = once->time_ns - recovery->cut_ns;

    return estimate_around(from_cut_ns, once->doubt_ns + fabs(from_cut_ns - period.value));
}

/* Small steps merge with those after them, and then seem late. */
static bool seems_late(const struct recovery *recovery, const struct rise *once,
                       struct estimate period)
{
    return period.value > once->time_ns - recovery->cut_ns + once->doubt_ns / 2;
}

/* Three steps in a row that are evenly timed, and each half the one before. */
static bool read_three_steps(const struct recovery *recovery, struct estimate *period)
{
    const struct rise *once = recovery->rises;

    if (recovery->count < 3 || !halves(once) || !halves(once + 1))
        return false;
    *period = estimate_around((once[2].time_ns - once->time_ns) / 2,
                              (once->doubt_ns + once[2].doubt_ns) / 2);
    if (fabs(once[1].time_ns - once->time_ns - period->value) > once->doubt_ns + once[1].doubt_ns)
        return false;
    /* At a low rate the first step may be lost in the gaps between packets. */
    if (!is_on_time(recovery, once, 1, *period))
        return is_on_time(recovery, once, 2, *period) && !rose_first_here(once) &&
               !may_be_by_bytes(recovery, once) && !may_be_by_bytes(recovery, once + 1);
    if (seems_late(recovery, once, *period))
        *period = period_from_cut(recovery, once, *period);
    return !may_be_by_bytes(recovery, once);
}

/* The timer shows as a step one period after the last CNP, and a smaller one at twice that. */
static bool read_two_steps(const struct recovery *recovery, struct estimate *period)
{
    const struct rise *rises = recovery->rises, *end = rises + recovery->count;

    /* Any step before must be a byte counter's, and not a timer's of half the period. */
    for (const struct rise *once = rises; once < MIN(end, rises + 3); once++) {
        if (may_be_by_bytes(recovery, once))
            continue;
        for (const struct rise *twice = once + 1;
             rose_first_here(rises) && twice < MIN(end, once + 4); twice++) {
            *period = period_between(once, twice);
            if (may_be_by_bytes(recovery, twice) || !is_on_time(recovery, once, 1, *period) ||
                twice->step_bps > HALVING_MAX * once->step_bps)
                continue;
            /* A byte counter's step may blur the second, so the first counts from the cut. */
            if (twice > once + 1 || seems_late(recovery, once, *period))
                *period = period_from_cut(recovery, once, *period);
            return true;
        }
        break;
    }
    return false;
}

static bool read_recovery(struct readings *readings, const struct connection *c,
                          const struct episode *episode, const struct recovery *recovery)
{
    const struct rise *first = recovery->rises;
    struct reading reading = { RP_INCREASE_PERIOD, .c = c, .time_ns = episode->cnp_ns };
    bool clear = recovery->count && rose_first_here(first) &&
                 first->low[1].rate_bps >= CLEAR_RISE * first->low->rate_bps;

    if (clear) {
        double rate_bps = first->low->rate_bps;
        double error_bps = FLOOR_ERROR * rate_bps + 3 * first->low->error_bps;

        readings_add(
            readings,
            (struct reading){ RP_MIN_RATE, estimate_around(rate_bps, error_bps), c, episode->cnp_ns,
                              .sure = fabs(episode->held_bps / rate_bps - 1) <= FLOOR_ERROR });
    }
    reading.sure = (read_three_steps(recovery, &reading.estimate) ||
                    read_two_steps(recovery, &reading.estimate)) &&
                   reading.estimate.high <= (1 + DOUBT_SHARE_MAX) * reading.estimate.value;
    if (!reading.sure &&
        (!clear || first->time_ns < 2 * LAG_MAX_NS || may_be_by_bytes(recovery, first)))
        return false;
    /* One step may be anything, so others must agree with it. */
    if (!reading.sure) {
        double lag_ns = recovery->lag_ns + (connection_marks_before(c) ? FAR_LAG_NS / 2 : 0);

        reading.estimate = estimate_around(first->time_ns - lag_ns, lag_ns + first->doubt_ns);
        reading.bits = first->bits;
    }
    readings_add(readings, reading);
    return true;
}

void episode_read(struct readings *readings, const struct connection *c,
                  const struct source_trial *trial, const struct episode *episode)
{
    double cnp_ns = episode->cnp_ns;
    struct timeline timeline = {
        .departures = { .items = episode->departures, .count = episode->count },
        .cnps = { .items = &cnp_ns, .count = 1 },
    };
    bool first = episode->first && c->young, recovers;
    struct plateaus plateaus;
    struct recovery recovery;

    if (episode->count < DEPARTURES_MIN || readings->departures_read > DEPARTURES_READ_MAX ||
        !(first || may_recover(episode, (double)trial->resolution_ns)))
        return;
    readings->departures_read += episode->count;
    plateaus_find(&timeline, episode->count, trial, &plateaus);
    first = first && read_cut(readings, c, episode->crowded_ns, &timeline, &plateaus);
    recovery = list_rises(&timeline, &plateaus, cnp_ns, connection_marks_before(c));
    while (recovery.count && episode->crowded_ns &&
           recovery.rises[recovery.count - 1].low->until_ns > episode->crowded_ns + CROWD_DOUBT_NS)
        recovery.count--;
    recovers = read_recovery(readings, c, episode, &recovery);
    if (recovers ? !readings->sample_recovers : first && !readings->sample_count) {
        memcpy(readings->sample, episode->departures, episode->count * sizeof(*readings->sample));
        readings->sample_count = episode->count;
        readings->sample_cnp_ns = cnp_ns;
        readings->sample_recovers = recovers;
    }
}
