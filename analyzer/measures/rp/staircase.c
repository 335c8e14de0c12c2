/* The time and the bytes between recovery steps, from the climb out of one deep cut. */
#include "analyzer/measures/rp/recovery.h"

#define BLOCK_PACKETS_MIN 4U
#define BLOCK_GROWTH 48U /* a block holds this fraction of the packets since the first step */
#define BLOCKS_MIN 24U
#define PACKETS_MAX (1U << 19)
#define DEEP_SHARE 0.5
#define HALF_SLACK 0.1
#define COST_PER_BLOCK_MAX 100.0
/* Neighbouring blocks share their errors, so the solver's are too small. */
#define ERRORS_IN_MARGIN 2.2
#define SYSTEMATIC 0.002
#define RESET_SYSTEMATIC 0.004
#define WIDEST 0.049
#define COUNTING_WIDEST                                                                            \
    0.2 /* an interval too wide for a figure may still do for counting steps                       \
         */
/* A step by bytes shows only while the QP still loses this many packet times in a period. */
#define VISIBLE_PACKETS 2.0
#define CHART_BINS 1500U

/* The plateau that the last cut left, or NULL unless it is deep and a step ends it. */
static const struct plateau *find_bottom(const struct plateaus *plateaus, const struct plateau *top,
                                         double last_cnp_ns)
{
    const struct plateau *end = plateaus->items + plateaus->count, *bottom = top;

    for (const struct plateau *next = top; next < end; next++)
        if (next->until_ns > last_cnp_ns && next->rate_bps < bottom->rate_bps)
            bottom = next;
    return bottom + 1 < end && bottom->rate_bps < DEEP_SHARE * top->rate_bps ? bottom : NULL;
}

static struct estimate between(double low, double high)
{
    return (struct estimate){ (low + high) / 2, low, high };
}

/*
 * A change of rate may move the packet that is waiting, or only the next. So it happened within a
 * gap of the packet at which it shows.
 */
static void locate_ends(struct staircase *stairs, const struct timeline *timeline,
                        const struct plateau *bottom, double last_cnp_ns)
{
    size_t settled = max_u64(bottom->first + 1, timeline_index(timeline, last_cnp_ns) + 1);

    stairs->cut_ns = between(fmax(timeline_packet_ns(timeline, bottom->first - 1), last_cnp_ns),
                             timeline_packet_ns(timeline, min_u64(settled, bottom->end)));
    stairs->first_step_ns = between(timeline_packet_ns(timeline, bottom->end - 2),
                                    timeline_packet_ns(timeline, bottom->end));
}

static struct stair_block block_of(const struct timeline *timeline, size_t first, size_t count,
                                   const struct staircase *stairs, double jitter_ns)
{
    size_t back = min_u64(first, 2 * count);
    double gap_ns = timeline_packet_bits(timeline) * 1e9 / stairs->top_bps;
    double lately_ns =
        (timeline_packet_ns(timeline, first) - timeline_packet_ns(timeline, first - back)) /
        (double)back;
    double shortfall = fmin(fmax(1 - gap_ns / lately_ns, 0), 1);
    /* A step takes hold within a packet, and bends the block that it falls in. */
    double bend_ns = shortfall * gap_ns * (1 + (double)count / 8);
    struct stair_block block = {
        .weight = 1 / (jitter_ns * jitter_ns / (double)count + bend_ns * bend_ns),
    };

    for (size_t i = first; i < first + count; i++) {
        struct sent_packet departure = timeline_departure(timeline, i);

        block.time_ns += departure.time_ns / (double)count;
        block.bits += departure.bits / (double)count;
    }
    return block;
}

static void gather(struct staircase *stairs, const struct timeline *timeline,
                   const struct plateau *bottom, size_t end, double jitter_ns)
{
    double cut_bits =
        timeline_departure(timeline, timeline_index(timeline, stairs->cut_ns.value)).bits;
    size_t start = bottom->end + 1;

    stairs->first_step_bits = timeline_departure(timeline, bottom->end).bits - cut_bits;
    for (size_t first = start, count; stairs->count < STAIRCASE_BLOCKS_MAX; first += count) {
        count = max_u64((first - start) / BLOCK_GROWTH, BLOCK_PACKETS_MIN);
        if (first + count > end)
            return;
        stairs->blocks[stairs->count] = block_of(timeline, first, count, stairs, jitter_ns);
        stairs->blocks[stairs->count++].bits -= cut_bits;
    }
}

/* Returns why there is no staircase, or NULL. */
static const char *gather_staircase(struct staircase *stairs, const struct timeline *timeline,
                                    size_t cnp, size_t end, const struct source_trial *trial)
{
    const struct plateau *top, *bottom;
    struct plateaus plateaus;

    plateaus_find(timeline, end, trial, &plateaus);
    if (!(top = plateau_at(&plateaus, timeline_cnp_ns(timeline, 0))))
        return "the QP had no steady rate before its first CNP";
    if (!(bottom = find_bottom(&plateaus, top, timeline_cnp_ns(timeline, cnp))))
        return "no step came after a deep and steady cut; watch for longer, or change the number "
               "of CNPs";
    stairs->top_bps = top->rate_bps;
    stairs->bottom_bps = bottom->rate_bps;
    locate_ends(stairs, timeline, bottom, timeline_cnp_ns(timeline, cnp));
    gather(stairs, timeline, bottom, end, plateaus.jitter_ns);
    return stairs->count < BLOCKS_MIN ? "too few packets followed the first step" : NULL;
}

/* The fit takes the first step as it finds it, so that one is checked apart. */
static bool halves(const struct staircase *stairs, const struct staircase_fit *fit)
{
    double left = fit->distance_bps / (fit->target_bps - stairs->bottom_bps);

    return fit->cost < COST_PER_BLOCK_MAX * (double)stairs->count && fabs(left - 0.5) < HALF_SLACK;
}

/* The bits sent while a further step would still have shown. */
static double bits_watched(const struct staircase *stairs, const struct staircase_fit *fit,
                           double packet_bits)
{
    double steps = log2(fit->distance_bps * fit->period_ns / 1e9 / packet_bits / VISIBLE_PACKETS);
    double bits = stairs->first_step_bits;

    /* One in the last quarter has had no time to tell. */
    for (size_t i = 0; i < stairs->count; i++)
        if (stairs->blocks[i].time_ns <= fit->first_step_ns + steps * fit->period_ns)
            bits = fmin(stairs->blocks[i].bits, 0.75 * stairs->blocks[stairs->count - 1].bits);
    return bits;
}

static void report_reset(const struct staircase *stairs, const struct staircase_fit *fit,
                         const struct timeline *timeline, struct topic topic,
                         struct step_clocks *clocks, struct result *result)
{
    double packet_bits = timeline_packet_bits(timeline);
    double error_bits = fit->reset_error_bits * sqrt(fmax(fit->cost / (double)stairs->count, 1));
    struct estimate bits;

    if (isinf(fit->reset_bits)) {
        bits = (struct estimate){ INFINITY, bits_watched(stairs, fit, packet_bits), INFINITY };
        result_bound(result, topic, floor(bits.low / 8), NAN,
                     "every step came from the timer; the byte counter is off, or longer "
                     "than the recovery");
        clocks->reset_bits = bits;
        return;
    }
    bits = estimate_around(fit->reset_bits, ERRORS_IN_MARGIN * error_bits + 2 * packet_bits +
                                                RESET_SYSTEMATIC * fit->reset_bits);
    result_figure_or_bound(result, topic,
                           (struct estimate){ bits.value / 8, bits.low / 8, bits.high / 8 },
                           WIDEST * bits.value / 8, "its steps come when little is left to regain");
    if (bits.high - bits.low <= COUNTING_WIDEST * bits.value)
        clocks->reset_bits = bits;
}

static void report_period(const struct staircase *stairs, const struct staircase_fit *fit,
                          struct topic topic, struct step_clocks *clocks, struct result *result)
{
    double error_ns = fit->period_error_ns * sqrt(fmax(fit->cost / (double)stairs->count, 1));
    struct estimate period_ns =
        estimate_around(fit->period_ns, ERRORS_IN_MARGIN * error_ns + SYSTEMATIC * fit->period_ns);

    if (fit->reset_bits < 1.1 * stairs->first_step_bits) {
        result_bound(result, topic, floor(stairs->first_step_ns.low - stairs->cut_ns.high), NAN,
                     "the bytes stepped before the timer; cut deeper, with more CNPs");
        return;
    }
    result_figure_or_bound(result, topic, period_ns, WIDEST * fit->period_ns,
                           "the cut left too few packets to time the first step");
    if (period_ns.high - period_ns.low <= COUNTING_WIDEST * period_ns.value)
        clocks->period_ns = period_ns;
}

void staircase_report(const struct timeline *timeline, size_t cnp, struct step_clocks *clocks,
                      struct result *result)
{
    struct topic period = timeline_topic(timeline, RP_INCREASE_PERIOD, result);
    struct topic reset = timeline_topic(timeline, RP_BYTE_RESET, result);
    size_t end = min_u64(timeline_index(timeline, timeline_cnp_ns(timeline, cnp + 1)), PACKETS_MAX);
    json_t *chart = timeline_chart(result, "Steps out of a deep cut",
                                   "One QP's rate, with the last CNP of a train at time 0.");
    struct staircase stairs = { 0 };
    struct staircase_fit fit = { 0 };
    const char *obstacle = gather_staircase(&stairs, timeline, cnp, end, result->trial);

    *clocks = (struct step_clocks){ .period_ns.value = NAN, .reset_bits.value = NAN };
    timeline_draw(timeline, chart, timeline_first_ns(timeline),
                  timeline_packet_ns(timeline, max_u64(end, 1) - 1), timeline_cnp_ns(timeline, cnp),
                  CHART_BINS);
    if (!obstacle)
        fit = staircase_fit(&stairs);
    if (!obstacle && !halves(&stairs, &fit))
        obstacle = "the rate does not return in steps that each halve the distance";
    if (obstacle) {
        result_undetermined(result, period, obstacle);
        result_undetermined(result, reset, obstacle);
        return;
    }
    staircase_draw_fit(&stairs, &fit, chart_curve(chart, "fit", CHART_FIT),
                       timeline_cnp_ns(timeline, cnp));
    report_period(&stairs, &fit, period, clocks, result);
    report_reset(&stairs, &fit, timeline, reset, clocks, result);
}
