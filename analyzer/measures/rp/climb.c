/* Thins each climb to a few hundred points, and weighs them. */
#include "analyzer/measures/rp/climb.h"

#define STAIRCASE_POINTS 24.0 /* before the first step, and then in each e-fold of time or bits */
#define RAMP_POINTS 72.0
#define FINE_POINTS 6.0
#define POINTS_MIN 8U
#define POINTS_MAX 1024U
#define STEPS_AT_TOP 12.0 /* after which nothing is left to regain */
#define STEPS_LOWERED 4.5 /* before the increases matter */
#define RAMP_STEPS_MIN 8.0
#define TOP_SHARE 0.6         /* nearer to the top, the target may be capped */
#define RATE_ROUNDING 5e-4    /* of any limiter */
#define LATE_CUT_MAX_NS 100e3 /* after the last CNP of a train */

struct sampling {
    double from_ns, until_ns;
    double density; /* points to a first step's time or bits, and later to an e-fold of them */
    double most_bps;
};

/* What a point's weight follows from. */
struct window {
    double packets, span_ns;
};

/* The first departure that lies that far after one, in time or in bits. */
static size_t index_after(const struct timeline *timeline, size_t first, double time_ns,
                          double bits)
{
    struct sent_packet from = timeline_departure(timeline, first);

    return max_u64(first + 1, min_u64(timeline_index(timeline, from.time_ns + time_ns),
                                      timeline_bits_index(timeline, from.bits + bits)));
}

static struct climb_point mean_of(const struct timeline *timeline, size_t first, size_t end)
{
    struct climb_point mean = { 0 };

    for (size_t i = first; i < end; i++) {
        struct sent_packet departure = timeline_departure(timeline, i);

        mean.time_ns += departure.time_ns / (double)(end - first);
        mean.bits += departure.bits / (double)(end - first);
    }
    return mean;
}

/* In bits a nanosecond, up to point `to`; or in the nearest stretch that there is. */
static double rate_until(const struct climb_point *points, size_t count, size_t to)
{
    to = min_u64(max_u64(to, 1), count - 1);
    return (points[to].bits - points[to - 1].bits) /
           fmax(points[to].time_ns - points[to - 1].time_ns, 1);
}

static void weigh(struct climb_point *points, const struct window *windows, size_t count,
                  double packet_bits, double jitter_ns)
{
    double doubt = 0; /* the variance of the offset */

    for (size_t i = 0; i < count; i++) {
        double before = rate_until(points, count, i - (i > 0)), own = rate_until(points, count, i);
        double after = rate_until(points, count, i + 1);
        double bend = fabs(after - own) * windows[i].span_ns / 8;
        double noise = pow(fmax(own, after) * jitter_ns, 2) / windows[i].packets + bend * bend;
        double slip = fabs(after - before) * packet_bits / fmin(before, own) / 2;
        double rounding = i ? RATE_ROUNDING * (points[i].bits - points[i - 1].bits) : 0;

        doubt += slip * slip + rounding * rounding;
        points[i].gain = i ? doubt / (doubt + noise) : 1;
        points[i].weight = i ? 1 / sqrt(doubt + noise) : 0;
        doubt = points[i].gain * noise;
    }
}

static size_t sample(const struct climbs *climbs, const struct timeline *timeline,
                     struct sampling sampling, struct climb_point *points, struct window *windows)
{
    size_t first = timeline_index(timeline, sampling.from_ns), count = 0;
    size_t end = timeline_index(timeline, sampling.until_ns);
    size_t room = min_u64(POINTS_MAX, CLIMB_POINTS_MAX - climbs->point_count);
    struct sent_packet start = timeline_departure(timeline, first);
    double least_ns = climbs->step_ns / fmin(sampling.density, STAIRCASE_POINTS);
    double least_bits = climbs->step_bits / STAIRCASE_POINTS;

    while (first < end && count < room) {
        struct sent_packet from = timeline_departure(timeline, first);
        size_t last = min_u64(index_after(timeline, first, least_ns, least_bits), end);

        points[count] = mean_of(timeline, first, last);
        windows[count] = (struct window){ (double)(last - first),
                                          timeline_packet_ns(timeline, last - 1) - from.time_ns };
        if (count && rate_until(points, count + 1, count) * 1e9 > sampling.most_bps)
            break;
        count++;
        first = index_after(timeline, first,
                            fmax(least_ns, (from.time_ns - start.time_ns) / sampling.density),
                            fmax(least_bits, (from.bits - start.bits) / sampling.density));
    }
    return count;
}

static bool add(struct climbs *climbs, const struct timeline *timeline, double cnp_ns,
                struct sampling sampling, struct climb climb)
{
    struct climb_point *points = &climbs->points[climbs->point_count];
    struct window windows[POINTS_MAX];

    climb.first = climbs->point_count;
    climb.count = sample(climbs, timeline, sampling, points, windows);
    if (climb.count < POINTS_MIN || climbs->count == CLIMBS_MAX ||
        (climb.kind == CLIMB_RAMP &&
         points[climb.count - 1].time_ns - cnp_ns < RAMP_STEPS_MIN * climbs->step_ns))
        return false;
    weigh(points, windows, climb.count, timeline_packet_bits(timeline), climbs->jitter_ns);
    for (size_t i = climb.count; i--;) {
        points[i].time_ns -= cnp_ns;
        points[i].bits -= points[0].bits;
    }
    if (climb.first_bps == 0)
        climb.first_bps = rate_until(points, climb.count, 1) * 1e9;
    climbs->point_count += climb.count;
    climbs->items[climbs->count++] = climb;
    return true;
}

static struct estimate between(double low, double high)
{
    return (struct estimate){ (low + high) / 2, low, high };
}

/*
 * A change of rate may move the packet that is waiting, or only the next, so a cut came within a
 * gap of the packet at which it shows. But cuts at the floor do not show.
 */
static struct estimate lag_of_cut(const struct timeline *timeline, size_t cnp,
                                  const struct plateau *bottom, double reaction_ns,
                                  double jitter_ns)
{
    double cnp_ns = timeline_cnp_ns(timeline, cnp);
    double low_ns = timeline_packet_ns(timeline, bottom->first - 1) - cnp_ns - 2 * jitter_ns;
    double high_ns = timeline_packet_ns(timeline, bottom->first + 1) - cnp_ns + 2 * jitter_ns;
    double train_ns = cnp_ns - timeline_cnp_ns(timeline, 0);

    if (high_ns < reaction_ns)
        high_ns = reaction_ns + fmin(train_ns, LATE_CUT_MAX_NS);
    return between(fmax(low_ns, 0), high_ns);
}

void climbs_add_staircase(struct climbs *climbs, const struct timeline *timeline, size_t cnp,
                          const struct plateaus *plateaus, const struct plateau *bottom,
                          bool at_top)
{
    enum climb_kind kind = cnp ? CLIMB_DEEP : CLIMB_LONE;
    double first_ns = timeline_cnp_ns(timeline, 0), cnp_ns = timeline_cnp_ns(timeline, cnp);
    double reaction_ns = plateau_at(plateaus, first_ns)->until_ns - first_ns;
    struct estimate lag_ns = lag_of_cut(timeline, cnp, bottom, reaction_ns, plateaus->jitter_ns);
    double step_ns = bottom->until_ns - cnp_ns - lag_ns.value;
    double step_bits = step_ns * bottom->rate_bps / 1e9;
    double watched_ns = (at_top ? STEPS_AT_TOP : STEPS_LOWERED) * step_ns;

    if (step_ns <= 0 || climbs->lag_ns[kind].high > 0 || climbs->count > climbs->staircases)
        return;
    /* Steps by bytes come ever faster, and the timer's first may lie far beyond them. */
    if (!cnp)
        watched_ns *= STEPS_AT_TOP;
    climbs->lag_ns[kind] = lag_ns;
    climbs->step_ns = fmax(climbs->step_ns, step_ns);
    climbs->step_bits = fmax(climbs->step_bits, step_bits);

    climbs->reaction_ns = fmax(climbs->reaction_ns, reaction_ns);
    climbs->packet_bits = timeline_packet_bits(timeline);
    /* Another QP's packet may be in the way. */
    climbs->jitter_ns = fmax(fmax(climbs->jitter_ns, plateaus->jitter_ns),
                             climbs->packet_bits * 1e9 / plateaus->items->rate_bps / 4);
    climbs->staircases +=
        add(climbs, timeline, cnp_ns,
            (struct sampling){
                fmax(cnp_ns + fmin(lag_ns.high, lag_ns.value + step_ns / 4), bottom->from_ns),
                fmin(cnp_ns + lag_ns.value + watched_ns, timeline_cnp_ns(timeline, cnp + 1)),
                STAIRCASE_POINTS, INFINITY },
            (struct climb){ kind, at_top, .first_bps = bottom->rate_bps });
}

void climbs_add_later(struct climbs *climbs, const struct timeline *timeline, size_t cnp,
                      enum climb_kind kind, double top_bps)
{
    double cnp_ns = timeline_cnp_ns(timeline, cnp);
    /* A train's last cut may wait out a period, which is unknown here. */
    double latest_ns = climbs->reaction_ns + 4 * climbs->jitter_ns + climbs->step_ns / 8;

    climbs->lag_ns[kind] = between(0, 2 * latest_ns);
    climbs->lag_ns[kind].value = climbs->reaction_ns;
    add(climbs, timeline, cnp_ns,
        (struct sampling){ cnp_ns + latest_ns, timeline_cnp_ns(timeline, cnp + 1),
                           kind == CLIMB_RAMP ? RAMP_POINTS : FINE_POINTS, TOP_SHARE * top_bps },
        (struct climb){ .kind = kind });
}
