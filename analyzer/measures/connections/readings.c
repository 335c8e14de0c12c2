/* A figure needs the readings of each sender to agree, and then the senders. */
#include "analyzer/measures/connections/reaction.h"

#define WIDEST 0.2
#define MAJORITY 0.6
#define LONE_STEPS_AGREE 0.04
#define PERIOD_SYSTEMATIC 0.02
#define FLOOR_SHARE_MAX 0.25 /* of the sender's peak: above it, a steady rate may be its share */
#define FLOOR_REPEATS_MIN 3U
#define FLOOR_APART_NS 100e3
#define CHART_BINS 400U

struct agreement {
    struct running values;
    double low, high; /* cover all that agree */
    const struct connection *c;
    bool sure; /* each of them is */
};

static void agree_on(struct agreement *agreement, const struct reading *reading)
{
    struct estimate estimate = reading->estimate;
    if (!agreement->c)
        *agreement = (struct agreement){
            .low = estimate.low, .high = estimate.high, .c = reading->c, .sure = true
        };
    agreement->sure &= reading->sure;
    agreement->low = fmin(agreement->low, estimate.low);
    agreement->high = fmax(agreement->high, estimate.high);
    running_add(&agreement->values, estimate.value);
}

static bool overlap(struct estimate a, struct estimate b)
{
    return a.low <= b.high && b.low <= a.high;
}

static bool is_usable(const struct reading *reading)
{
    const struct connection *c = reading->c;

    if (c->notes->guessed)
        return false;
    if (reading->id == RP_MIN_RATE)
        return c->counts.resends + c->counts.lost < c->counts.psns / 4 &&
               (!reading->sure ||
                reading->estimate.value <= FLOOR_SHARE_MAX * pace_top_bps(&c->pace));
    /* Beyond a shared queue, a rate before any cut is the QP's share of that. */
    return reading->id != RP_FIRST_CUT || !(connection_marks_before(c) && c->shares_receiver);
}

/* Of one sender and one parameter. */
struct sender_readings {
    const struct reading *items[READINGS_MAX];
    size_t count;
};

/* Lone steps at one time after their CNPs, but at different times and bytes, are a timer's. */
static bool confirms(const struct reading *other, const struct reading *reading)
{
    return fabs(other->time_ns - reading->time_ns) >= reading->estimate.value &&
           fabs(other->estimate.value / reading->estimate.value - 1) <= LONE_STEPS_AGREE &&
           (fmax(other->bits, reading->bits) <= FEW_BITS ||
            fabs(log(other->bits / reading->bits)) >= 4 * LONE_STEPS_AGREE);
}

/* The median of the readings, if most agree with it. Sure readings outrank the others. */
static struct reading choose_common(const struct sender_readings *own)
{
    struct reading median = { .c = NULL };
    double values[READINGS_MAX], middle, margin;
    size_t count = 0, alike = 0;
    bool sure = false, confirmed = false;

    for (size_t i = 0; i < own->count; i++)
        sure |= own->items[i]->sure;
    for (size_t i = 0; i < own->count; i++)
        if (own->items[i]->sure == sure)
            values[count++] = own->items[i]->estimate.value;
    middle = select_median(values, count);
    for (size_t i = 0; i < own->count; i++)
        if (own->items[i]->sure == sure && own->items[i]->estimate.value == middle)
            median = *own->items[i];
    for (size_t i = 0; i < own->count; i++) {
        const struct reading *reading = own->items[i];

        alike += reading->sure == sure && overlap(estimate_around(middle, 0), reading->estimate) &&
                 (sure || fabs(reading->estimate.value / middle - 1) <= 2 * LONE_STEPS_AGREE);
        confirmed |= confirms(reading, &median);
    }
    if (!median.c || (double)alike < MAJORITY * (double)count ||
        !(sure || (confirmed && (alike > 2 || !connection_marks_before(median.c)))))
        return (struct reading){ .c = NULL };
    /* Scatter falls with the number of readings. The lag of a lone step is a bias, and stays. */
    margin = (median.estimate.high - middle) /
             (sure && median.id == RP_INCREASE_PERIOD ? sqrt((double)alike) : 1);
    median.estimate = estimate_around(
        middle, margin + (median.id == RP_FIRST_CUT ? 0 : PERIOD_SYSTEMATIC * middle));
    return median;
}

/* The lowest rate of all, if CNPs could not lower it, or if trains of cuts kept ending at it. */
static struct reading choose_floor(const struct sender_readings *own)
{
    const struct reading *lowest = own->items[0];
    double latest_ns = -INFINITY;
    size_t repeats = 0;

    for (size_t i = 0; i < own->count; i++)
        if (own->items[i]->estimate.high < lowest->estimate.high)
            lowest = own->items[i];
    for (size_t i = 0; i < own->count; i++) {
        const struct reading *reading = own->items[i];

        if (!overlap(estimate_around(reading->estimate.value, 0), lowest->estimate))
            continue;
        if (reading->sure)
            return *reading;
        repeats += fabs(reading->time_ns - latest_ns) >= FLOOR_APART_NS;
        latest_ns = reading->time_ns;
    }
    return repeats >= MAX(FLOOR_REPEATS_MIN, own->count / 4) &&
                   lowest->estimate.value <= FLOOR_SHARE_MAX * pace_top_bps(&lowest->c->pace)
               ? *lowest
               : (struct reading){ .c = NULL };
}

static struct agreement agreement_on(const struct readings *readings, enum parameter_id id)
{
    const struct reading *end = readings->items + readings->count;
    struct agreement agreement = { 0 };
    bool taken[READINGS_MAX] = { false };

    for (const struct reading *first = readings->items; first < end; first++) {
        struct sender_readings own;
        struct reading chosen;

        own.count = 0;
        for (const struct reading *reading = first; first->id == id && reading < end; reading++) {
            if (reading->id != id || reading->c->pace.host != first->c->pace.host ||
                taken[reading - readings->items] || !is_usable(reading))
                continue;
            taken[reading - readings->items] = true;
            own.items[own.count++] = reading;
        }
        if (!own.count)
            continue;
        chosen = id == RP_MIN_RATE ? choose_floor(&own) : choose_common(&own);
        if (chosen.c)
            agree_on(&agreement, &chosen);
    }
    return agreement;
}

static void report(const struct readings *readings, enum parameter_id id, const char *lack,
                   struct result *result)
{
    static const char blur[] =
        "it differs from sender to sender, or the gaps between packets blur it";
    struct agreement all = agreement_on(readings, id);
    bool wide = all.high - all.low > WIDEST * all.values.mean;

    /* A sender that a growing queue holds back falls in blurred steps too. */
    if (!all.c || (wide && (!all.sure || id == RP_DECREASE_PERIOD)))
        result_undetermined(result, parameter_topic(id, NULL), lack);
    /* Blurred steps may stand for several, so a period can be far shorter than they say. */
    else if (wide && id == RP_INCREASE_PERIOD)
        result_bound(result, parameter_topic(id, NULL), NAN, ceil(all.high), blur);
    else
        result_figure_or_bound(
            result,
            parameter_topic(id,
                            channel_name(result->trial, all.c->index * 2 + !all.c->pace.reverse)),
            (struct estimate){ all.values.mean, all.low, all.high }, WIDEST * all.values.mean,
            blur);
}

static void draw(const struct readings *readings, struct result *result)
{
    json_t *chart = timeline_chart(result, "A cut and the recovery",
                                   "One QP's rate, with its latest CNP at time 0.");
    json_t *points = chart_curve(chart, "rate", CHART_LINE);
    size_t step = readings->sample_count / CHART_BINS + 4;

    for (size_t i = step; i < readings->sample_count; i += step) {
        struct sent_packet from = readings->sample[i - step], until = readings->sample[i];

        if (until.time_ns > from.time_ns)
            chart_point(points, round((from.time_ns + until.time_ns) / 2 - readings->sample_cnp_ns),
                        round(departures_bps(from, until)));
    }
}

void readings_report(const struct readings *readings, struct result *result)
{
    if (!readings->any_cnp)
        return;
    report(readings, RP_FIRST_CUT,
           "no QP was captured from its start, with a lone first CNP that cut it from its link's "
           "rate to another steady one",
           result);
    report(readings, RP_INCREASE_PERIOD, "no QP was seen to take evenly timed steps up after a CNP",
           result);
    report(readings, RP_DECREASE_PERIOD,
           "no QP took evenly timed cuts under denser CNPs, with exact gaps between its packets",
           result);
    /* Other controllers hold a rate under CNPs too, or return to one: it is their share. */
    if (agreement_on(readings, RP_INCREASE_PERIOD).c ||
        agreement_on(readings, RP_DECREASE_PERIOD).c)
        report(readings, RP_MIN_RATE, "no QP was seen at a rate that CNPs could not lower", result);
    else
        result_undetermined(result, parameter_topic(RP_MIN_RATE, NULL),
                            "no QP took DCQCN's timed steps, so a low rate may be another "
                            "controller's share");
    if (readings->sample_count)
        draw(readings, result);
}
