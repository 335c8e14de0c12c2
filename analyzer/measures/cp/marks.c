#include "analyzer/measures/cp/marks.h"

#define POINT_GAIN 12.0 /* in log likelihood: odds of 160,000 to 1 */
/* Of the deeper of a packet's two depths; no overload makes them differ so. */
#define POINT_APART 0.4
#define SURPRISE 1e-3 /* the least chance that any one mark, or its absence, is given */
#define ONSET_LOSSES 10
#define OVERFLOW_LOSSES_MIN 4.0
#define OVERFLOW_EXCESS 3.0 /* times the losses that a shallower queue would have had */

static void widen(struct estimate *depth, double error_bytes)
{
    *depth = (struct estimate){
        round(depth->value),
        floor(fmax(depth->value - hypot(depth->value - depth->low, error_bytes), 0)),
        ceil(depth->value + hypot(depth->high - depth->value, error_bytes)),
    };
}

static bool is_sample(const struct egress *egress, const struct transit *packet)
{
    return transit_markable(packet) &&
           (packet->flow == egress->busiest || egress->flows[packet->flow].queue == QUEUE_SHARED);
}

static void gather(struct marks *marks, const struct transits *transits)
{
    const struct egress *egress = &marks->egress;

    for (size_t i = 0; i < ARRAY_SIZE(marks->samples); i++) {
        marks->samples[i].frame_bytes = transits->frame_bytes;
        marks->samples[i].blur_bytes = egress->blur_bytes;
    }
    for (size_t i = 0; i < transits->arrivals.count; i++) {
        struct transit packet = transits_arrived(transits, i);

        if (!is_sample(egress, &packet))
            continue;
        curve_add(&marks->samples[0], packet.found_bytes, transit_marked(&packet));
        curve_add(&marks->samples[1], packet.left_bytes, transit_marked(&packet));
    }
}

static uint64_t count_lost(const struct transits *transits)
{
    uint64_t lost = 0;

    for (unsigned dscp = 0; dscp < DSCP_COUNT; dscp++)
        lost += transits->classes[dscp].lost;
    return lost;
}

static double find_onset(const struct transits *transits, const struct egress *egress)
{
    uint64_t lost = 0; /* a bit for each of the queue's last 64 packets */

    for (size_t i = 0; i < transits->sent.count; i++) {
        struct transit packet = transits_sent(transits, i);

        if (!is_sample(egress, &packet))
            continue;
        lost = lost << 1 | (packet.fate == TRANSIT_LOST);
        if (packet.fate == TRANSIT_LOST && __builtin_popcountll(lost) >= ONSET_LOSSES)
            return packet.found_bytes;
    }
    return NAN;
}

/* A bad link loses packets at any depth, and a full queue only at its deepest. */
static bool overflowed(const struct transits *transits, const struct egress *egress)
{
    uint64_t sent[2] = { 0 }, lost[2] = { 0 }; /* below the top, and at it */

    for (size_t i = 0; i < transits->sent.count; i++) {
        struct transit packet = transits_sent(transits, i);
        bool full = packet.found_bytes >= MARKS_FULL_SHARE * egress->peak_bytes;

        if (!transit_markable(&packet) || !egress_queues(egress, packet.flow))
            continue;
        sent[full]++;
        lost[full] += packet.fate == TRANSIT_LOST;
    }
    return (double)lost[1] >= OVERFLOW_LOSSES_MIN + OVERFLOW_EXCESS * (double)sent[1] *
                                                        (double)lost[0] /
                                                        (double)max_u64(sent[0], 1);
}

static double log_chance(const struct curve *curve, double depth_bytes, bool marked)
{
    double chance = fmin(fmax(curve_chance(curve, depth_bytes), SURPRISE), 1 - SURPRISE);

    return log(marked ? chance : 1 - chance);
}

/*
 * How much better the depth at dequeue explains the marks. Only packets whose two depths differ
 * clearly count: for the rest, an error of one frame beside a step would decide.
 */
static double dequeue_gain(const struct marks *marks, const struct transits *transits,
                           const struct curve curves[2])
{
    double margin = 4 * transits->frame_bytes + 2 * marks->egress.blur_bytes, gain = 0;

    for (size_t i = 0; i < transits->arrivals.count; i++) {
        struct transit packet = transits_arrived(transits, i);
        double found = packet.found_bytes, left = packet.left_bytes;

        if (is_sample(&marks->egress, &packet) &&
            fabs(found - left) > max_double(margin, POINT_APART * max_double(found, left)))
            gain += log_chance(&curves[1], left, transit_marked(&packet)) -
                    log_chance(&curves[0], found, transit_marked(&packet));
    }
    return gain;
}

static void choose(struct marks *marks, const struct transits *transits)
{
    struct curve curves[2], *curve = &marks->curve;
    size_t counts[2] = { curve_fit(&marks->samples[0], &curves[0]),
                         curve_fit(&marks->samples[1], &curves[1]) };
    double gain = dequeue_gain(marks, transits, curves);
    const struct curve *other = &curves[gain <= 0];

    marks->at_dequeue = gain > 0;
    marks->point_known = fabs(gain) >= POINT_GAIN;
    marks->bins = marks->samples[marks->at_dequeue].bins;
    marks->bin_count = counts[marks->at_dequeue];
    *curve = curves[marks->at_dequeue];
    if (!marks->point_known && other->ramps)
        estimate_cover(&curve->kmin_bytes, other->kmin_bytes);
    if (!marks->point_known && other->saturates)
        estimate_cover(&curve->kmax_bytes, other->kmax_bytes);
    if (!marks->point_known && other->ramps && other->saturates)
        estimate_cover(&curve->pmax, other->pmax);
    widen(&curve->kmin_bytes, marks->egress.depth_error_bytes);
    widen(&curve->kmax_bytes, fmax(marks->egress.depth_error_bytes, marks->egress.blur_bytes / 2));
}

static void put_number(json_t *object, const char *key, double value)
{
    json_object_set_new(object, key, number_json(value));
}

/* What a search needs to aim its next trial. */
static json_t *describe(const struct marks *marks, const struct transits *transits)
{
    const struct curve *curve = &marks->curve;
    json_t *queue = json_pack("{sb sb sb}", "formed", marks->egress.formed, "sprayed",
                              marks->egress.sprayed, "overflowed", marks->overflowed);

    put_number(queue, "lost", (double)count_lost(transits));
    put_number(queue, "frame_bytes", transits->frame_bytes);
    put_number(queue, "peak_bytes", marks->egress.peak_bytes);
    put_number(queue, "noise_ns", round(marks->egress.noise_ns));
    put_number(queue, "skew_ns", round(transits->skew_ns));
    if (!marks->egress.formed)
        return queue;
    put_number(queue, "drain_bps", marks->egress.rate_bps.value);
    put_number(queue, "drain_error_bps",
               marks->egress.rate_bps.high - marks->egress.rate_bps.value);
    put_number(queue, "error_bytes", ceil(marks->egress.depth_error_bytes));
    put_number(queue, "marks", curve->marks);
    if (curve->saturates)
        put_number(queue, "all_marked_bytes", curve->kmax_bytes.value);
    if (curve->ramps) {
        put_number(queue, "knee_low_bytes", curve->kmin_bytes.low);
        put_number(queue, "knee_high_bytes", curve->kmin_bytes.high);
        put_number(queue, "marks_per_byte", curve->slope);
    }
    return queue;
}

struct marks *marks_fit(struct transits *transits, struct result *result)
{
    struct marks *marks = g_new0(struct marks, 1);

    marks->egress = egress_trace(transits, result);
    marks->onset_bytes = NAN;
    if (count_lost(transits)) {
        marks->onset_bytes = find_onset(transits, &marks->egress);
        marks->overflowed = marks->onset_bytes >= marks->egress.peak_bytes / 2.0 ||
                            overflowed(transits, &marks->egress);
    }
    if (marks->egress.formed) {
        gather(marks, transits);
        choose(marks, transits);
    }
    result_observed(result, "queue", describe(marks, transits));
    return marks;
}

/* Only the observed "queue", with which a search explores a switch. */
static int queue_end(void *state, const struct source_trial *trial, struct result *result)
{
    (void)trial;
    g_free(marks_fit(state, result));
    return 0;
}

const struct measure measure_queue = TRANSITS_MEASURE("queue", queue_end);
