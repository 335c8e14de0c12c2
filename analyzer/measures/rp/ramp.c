/*
 * What a step adds to the target rate. Against the number of steps so far, the rate climbs along
 * one line while the increase is additive, and along another once it is hyper. Where the knee lies
 * depends on a threshold in firmware, so it is found and not assumed.
 */
#include "analyzer/measures/rp/recovery.h"
#include "analyzer/stats/regression.h"

#define BLOCKS_MAX 400U
#define BLOCK_PACKETS_MIN 4U
#define LEG_BLOCKS_MIN 6U
#define RESETS_WATCHED 12.0
#define TOP_SHARE 0.6 /* of the link; nearer to it, the target may be capped */
#define SYSTEMATIC 0.005
#define WIDEST 0.098

/* Whole periods of the timer, so that its steps weigh the same in each. */
struct ramp_block {
    double steps, rate_bps, time_ns, gap_ns;
};

struct ramp {
    struct ramp_block blocks[BLOCKS_MAX];
    size_t count;
};

/* A stretch of blocks with one increase. */
struct leg {
    size_t first, end;
    struct regression_fit fit;
};

static struct ramp_block block_of(const struct timeline *timeline, size_t first, size_t last,
                                  struct sent_packet cut, const struct step_clocks *clocks)
{
    struct sent_packet from = timeline_departure(timeline, first);
    struct sent_packet until = timeline_departure(timeline, last);
    double span_ns = until.time_ns - from.time_ns;
    struct ramp_block block = {
        .rate_bps = departures_bps(from, until),
        .time_ns = from.time_ns + span_ns / 2,
        .gap_ns = span_ns / (double)(last - first),
    };

    for (size_t i = first; i < last; i++) {
        struct sent_packet packet = timeline_departure(timeline, i);

        block.steps += floor((packet.bits - cut.bits) / clocks->reset_bits.value) *
                       (timeline_packet_ns(timeline, i + 1) - packet.time_ns) / span_ns;
    }
    block.steps += (block.time_ns - cut.time_ns) / clocks->period_ns.value;
    return block;
}

static void gather(struct ramp *ramp, const struct timeline *timeline,
                   const struct step_clocks *clocks, double link_bps)
{
    double cnp_ns = timeline_last_cnp_ns(timeline), period_ns = clocks->period_ns.value;
    size_t first = timeline_index(timeline, cnp_ns + period_ns / 2), end = first, packets;
    struct sent_packet cut = { cnp_ns, 0 };

    if (first == timeline->departures.count)
        return;
    cut.bits = timeline_departure(timeline, timeline_index(timeline, cnp_ns)).bits;
    while (end < timeline->departures.count && timeline_departure(timeline, end).bits - cut.bits <
                                                   RESETS_WATCHED * clocks->reset_bits.value)
        end++;
    packets = max_u64((end - first) / BLOCKS_MAX + 1, BLOCK_PACKETS_MIN);
    while (first + packets < end && ramp->count < BLOCKS_MAX) {
        double from_ns = timeline_packet_ns(timeline, first);
        double periods =
            ceil((timeline_packet_ns(timeline, first + packets) - from_ns) / period_ns);
        size_t next = timeline_index(timeline, from_ns + fmax(periods, 1) * period_ns);

        if (next >= end)
            return;
        ramp->blocks[ramp->count] = block_of(timeline, first, next, cut, clocks);
        if (ramp->blocks[ramp->count].rate_bps > TOP_SHARE * link_bps)
            return;
        ramp->count++;
        first = next;
    }
}

/* The rate trails the target, by a distance that settles in halves. */
static void terms_of(const struct ramp *ramp, size_t first, size_t i, double *terms)
{
    terms[0] = 1;
    terms[1] = ramp->blocks[i].steps - ramp->blocks[first].steps;
    terms[2] = exp2(-terms[1]);
}

static struct leg fit_leg(const struct ramp *ramp, size_t first, size_t end)
{
    struct regression regression = { .terms = REGRESSION_TERMS_MAX };
    struct leg leg = { .first = first, .end = end };
    double terms[REGRESSION_TERMS_MAX];

    for (size_t i = first; i < end; i++) {
        terms_of(ramp, first, i, terms);
        regression_add(&regression, terms, ramp->blocks[i].rate_bps,
                       pow(ramp->blocks[i].rate_bps, -2));
    }
    regression_solve(&regression, &leg.fit);
    return leg;
}

/* The block that holds the knee belongs to neither leg, and the first steps may add nothing. */
static void find_legs(const struct ramp *ramp, struct leg *additive, struct leg *hyper)
{
    double least = INFINITY;
    size_t best = LEG_BLOCKS_MIN + 1;

    for (size_t knee = best; knee + LEG_BLOCKS_MIN < ramp->count; knee++) {
        double residue =
            fit_leg(ramp, 1, knee).fit.residue + fit_leg(ramp, knee + 1, ramp->count).fit.residue;

        if (residue < least) {
            least = residue;
            best = knee;
        }
    }
    *additive = fit_leg(ramp, max_u64(min_u64(best / 4, best - LEG_BLOCKS_MIN), 1), best);
    *hyper = fit_leg(ramp, best + 1, ramp->count);
}

/* The leg's own doubt: its scatter, and any bend, which shows between its first and last parts. */
static double own_margin_bps(const struct ramp *ramp, const struct leg *leg)
{
    size_t count = leg->end - leg->first, part = max_u64(count * 2 / 3, LEG_BLOCKS_MIN - 1);
    double early_bps = fit_leg(ramp, leg->first, leg->first + part).fit.factor[1];
    double late_bps = fit_leg(ramp, leg->end - part, leg->end).fit.factor[1];

    return student_t95(count - REGRESSION_TERMS_MAX) * leg->fit.error[1] +
           fabs(late_bps - early_bps);
}

static double share_in_doubt(struct estimate estimate)
{
    return isinf(estimate.value) ? 0 : (estimate.high - estimate.value) / estimate.value;
}

static struct estimate increase_of(const struct ramp *ramp, const struct leg *leg,
                                   const struct step_clocks *clocks)
{
    const struct ramp_block *first = &ramp->blocks[leg->first], *last = &ramp->blocks[leg->end - 1];
    double span_ns = last->time_ns - first->time_ns, increase_bps = leg->fit.factor[1];
    double timed = fmin(span_ns / clocks->period_ns.value / (last->steps - first->steps), 1);
    /* A gap may have the rate of its start or of its end. */
    double lag = fabs(first->gap_ns - last->gap_ns) / 2 / span_ns;
    double counted = timed * share_in_doubt(clocks->period_ns) +
                     (1 - timed) * share_in_doubt(clocks->reset_bits);

    return estimate_around(increase_bps, own_margin_bps(ramp, leg) +
                                             (SYSTEMATIC + lag + counted) * fabs(increase_bps));
}

static void report_leg(const struct ramp *ramp, const struct leg *leg,
                       const struct step_clocks *clocks, struct topic topic, json_t *chart,
                       struct result *result)
{
    struct estimate increase_bps = increase_of(ramp, leg, clocks);
    json_t *points = chart_curve(chart, topic.key, CHART_FIT);
    double terms[REGRESSION_TERMS_MAX];

    result_figure_or_bound(
        result, topic, increase_bps, WIDEST * increase_bps.value,
        "the climb is short or bends, so lower the target further and send more");
    for (size_t i = leg->first; i < leg->end; i++) {
        terms_of(ramp, leg->first, i, terms);
        chart_point(points, ramp->blocks[i].steps,
                    round(regression_predict(&leg->fit, terms, REGRESSION_TERMS_MAX)));
    }
}

static json_t *draw(const struct ramp *ramp, struct result *result)
{
    json_t *chart =
        chart_add(result, "Climb from a lowered target",
                  "The rate against the steps, by time and by bytes, since the last CNP.",
                  (struct axis){ "steps", "", false }, (struct axis){ "rate", "bit/s", false });
    json_t *points = chart_curve(chart, "rate", CHART_POINTS);

    for (size_t i = 0; i < ramp->count; i++)
        chart_point(points, ramp->blocks[i].steps, round(ramp->blocks[i].rate_bps));
    return chart;
}

/* Returns why the two increases cannot be read, or NULL. */
static const char *fit_climb(struct ramp *ramp, const struct timeline *timeline,
                             const struct step_clocks *clocks, double link_bps, struct leg *legs)
{
    if (isnan(clocks->period_ns.value) || isnan(clocks->reset_bits.value))
        return "steps cannot be counted without the time and the bytes between them";
    gather(ramp, timeline, clocks, link_bps);
    if (ramp->count < 2 * LEG_BLOCKS_MIN + 2)
        return "the climb was too short, or the target had not been lowered, which takes trains "
               "of CNPs just over one step apart; anytest fingerprint spaces them to suit";
    find_legs(ramp, &legs[0], &legs[1]);
    if (fabs(legs[1].fit.factor[1] - legs[0].fit.factor[1]) <
        own_margin_bps(ramp, &legs[0]) + own_margin_bps(ramp, &legs[1]) +
            2 * SYSTEMATIC * fabs(legs[0].fit.factor[1]))
        return "the climb shows no change from additive to hyper increase";
    return NULL;
}

void ramp_report(const struct timeline *timeline, const struct step_clocks *clocks,
                 struct result *result)
{
    const struct topic topics[] = { timeline_topic(timeline, RP_AI_RATE, result),
                                    timeline_topic(timeline, RP_HAI_RATE, result) };
    struct ramp ramp = { 0 };
    struct leg legs[ARRAY_SIZE(topics)];
    const char *obstacle =
        fit_climb(&ramp, timeline, clocks, (double)result->trial->plan->link_bps, legs);
    json_t *chart = ramp.count ? draw(&ramp, result) : NULL;

    for (size_t i = 0; i < ARRAY_SIZE(topics); i++) {
        if (obstacle)
            result_undetermined(result, topics[i], obstacle);
        else
            report_leg(&ramp, &legs[i], clocks, topics[i], chart, result);
    }
}
