/* The switch's marking curve, and whether it marks at enqueue or at dequeue. */
#include "analyzer/measures/cp/marks.h"

#define WIDTH_MAX 0.6 /* a wider interval, as a share of its value, is given as a bound */
#define FINE_ERRORS 4.0
#define CHART_MARKS_MIN 20.0
#define CHART_POINTS_MAX 100.0
#define SCATTER_POINTS_MAX 3000U

static bool is_placed(struct estimate estimate, double fine_width)
{
    return estimate.high - estimate.low <= fmax(WIDTH_MAX * estimate.value, fine_width);
}

/* Returns the figure in words. */
static const char *report(struct result *result, struct topic topic, struct estimate estimate,
                          double fine_width)
{
    const char *text = quantity(estimate.value, topic.unit);

    if (is_placed(estimate, fine_width)) {
        result_figure(result, topic, estimate);
        return text;
    }
    result_bound(
        result, topic, estimate.low, estimate.high,
        "too few marked packets place it; `anytest fingerprint --role cp` aims more at it");
    return textf("roughly %s", text);
}

static const char *report_depth(struct result *result, const struct egress *egress,
                                struct topic topic, struct estimate bytes)
{
    if (egress->queues)
        return report(result, topic, egress_per_queue(egress, bytes),
                      FINE_ERRORS * egress->depth_error_bytes / egress->queues);
    result_bound(result, topic, NAN, bytes.high, EGRESS_UNCOUNTED);
    return textf("%s over all paths", quantity(bytes.value, topic.unit));
}

static void bound_depth(struct result *result, const struct egress *egress, struct topic topic,
                        double low, double high, const char *reason)
{
    struct estimate bytes = egress_per_queue(egress, (struct estimate){ NAN, low, high });

    result_bound(result, topic, bytes.low, bytes.high, reason);
}

/* Returns the clause for the headline. */
static const char *report_curve(struct result *result, const struct marks *marks)
{
    const struct curve *curve = &marks->curve;
    const struct egress *egress = &marks->egress;
    struct topic kmin = parameter_topic(CP_KMIN, NULL), kmax = parameter_topic(CP_KMAX, NULL);
    struct topic pmax = parameter_topic(CP_PMAX, NULL);
    const char *from = "", *full, *deepest = quantity(curve->deepest_bytes, "bytes");
    double reached_bytes = 0.9 * curve->deepest_bytes - egress->depth_error_bytes;
    const char *no_ramp = "too few packets were marked below the depth at which all are";

    if (curve->marks == 0) {
        const char *reason = textf("none of %s packets was marked in a queue of up to %s",
                                   quantity(curve->packets, ""), deepest);

        result_undetermined(result, kmin, reason);
        bound_depth(result, egress, kmax, reached_bytes, NAN, reason);
        result_undetermined(result, pmax, reason);
        return reason;
    }
    if (curve->ramps || curve->steps)
        from = report_depth(result, egress, kmin, curve->kmin_bytes);
    else
        bound_depth(result, egress, kmin, NAN,
                    curve->saturates ? curve->kmax_bytes.high : curve->deepest_bytes, no_ramp);
    if (!curve->saturates) {
        const char *reason =
            textf("the queue reached %s, and not every packet was marked there", deepest);

        bound_depth(result, egress, kmax, reached_bytes, NAN, reason);
        result_bound(result, pmax, curve->ramps ? curve->pmax.low : NAN, NAN, reason);
        return textf("the switch marks some packets%s%s, but not all of them at %s",
                     curve->ramps ? " from " : "", from, deepest);
    }
    full = report_depth(result, egress, kmax, curve->kmax_bytes);
    if (curve->steps) {
        result_inapplicable(result, pmax, "marking starts and is complete at one depth");
        return textf("the switch marks every packet above %s, and none below", full);
    }
    if (!curve->ramps) {
        result_undetermined(result, pmax, no_ramp);
        return textf("the switch marks every packet above %s, and hardly any below", full);
    }
    if (!is_placed(curve->kmax_bytes, FINE_ERRORS * egress->depth_error_bytes)) {
        result_undetermined(result, pmax, "the depth at which it holds is not placed");
        return textf("marking starts at a depth of %s, and is complete at %s", from, full);
    }
    return textf("marking starts at a depth of %s and reaches a probability of %s at %s", from,
                 report(result, pmax, curve->pmax, 0), full);
}

static const char *report_point(struct result *result, const struct marks *marks)
{
    if (!marks->point_known) {
        result_undetermined(result, parameter_topic(CP_MARK_POINT, NULL),
                            "the depths at enqueue and at dequeue explain the marks "
                            "equally well; end a deeper burst abruptly");
        return "";
    }
    result_choice(result, parameter_topic(CP_MARK_POINT, NULL),
                  marks->at_dequeue ? "dequeue" : "enqueue");
    return marks->at_dequeue ? ", by the depth at dequeue" : ", by the depth at enqueue";
}

/* A switch that marks on an average of the depth goes on marking after the queue has gone. */
static void report_drained(struct result *result, const struct transits *transits,
                           const struct egress *egress)
{
    uint64_t packets = 0, marked = 0;
    bool after_marks = false;

    for (size_t i = 0; i < transits->arrivals.count; i++) {
        struct transit packet = transits_arrived(transits, i);

        if (after_marks && transit_markable(&packet) && egress_queues(egress, packet.flow) &&
            !packet.found_bytes && !packet.left_bytes) {
            packets++;
            marked += transit_marked(&packet);
        }
        after_marks |= transit_marked(&packet);
    }
    if (packets)
        result_figure(result,
                      (struct topic){ "marking.once_drained", "",
                                      "share marked of the packets that met a drained queue",
                                      NULL },
                      estimate_share((double)marked, (double)packets));
}

static void draw(struct result *result, const struct marks *marks)
{
    const struct curve *curve = &marks->curve;
    json_t *chart =
        chart_add(result, "Marking against queue depth",
                  marks->at_dequeue ? "By the depth that each packet left behind."
                                    : "By the depth that each packet found.",
                  (struct axis){ marks->egress.queues == 1 ? "depth" : "depth over all paths",
                                 "bytes", false },
                  (struct axis){ "share marked", "", false });
    json_t *points = chart_curve(chart, "measured", CHART_POINTS);
    double end_bytes = curve->saturates ? curve->kmax_bytes.value : curve->deepest_bytes;
    double from_bytes = 0;
    struct curve_bin sum = { 0 };
    double queues = marks->egress.queues ? (double)marks->egress.queues : NAN;

    exhibit_chart(result, CP_KMIN, chart, ON_X(0, queues));
    exhibit_chart(result, CP_KMAX, chart, ON_X(0, queues));
    exhibit_chart(result, CP_PMAX, chart, ON_Y(1));
    for (enum parameter_id id = CP_KMIN; id <= CP_MARK_POINT; id++)
        exhibit_seen(result, id,
                     textf("%.0f of %.0f packets were marked, in a queue of up to %s.",
                           curve->marks, curve->packets, quantity(curve->deepest_bytes, "bytes")));

    for (const struct curve_bin *bin = marks->bins; bin < marks->bins + marks->bin_count; bin++) {
        sum.packets += bin->packets;
        sum.marks += bin->marks;
        sum.sum_bytes += bin->sum_bytes;
        if (sum.marks < CHART_MARKS_MIN && bin + 1 < marks->bins + marks->bin_count &&
            bin->most_bytes - from_bytes < curve->deepest_bytes / CHART_POINTS_MAX)
            continue;
        chart_point(points, sum.sum_bytes / sum.packets, sum.marks / sum.packets);
        sum = (struct curve_bin){ 0 };
        from_bytes = bin->most_bytes;
    }
    if (!curve->ramps)
        return;
    points = chart_curve(chart, "fit", CHART_FIT);
    chart_point(points, 0, 0);
    chart_point(points, curve->kmin_bytes.value, 0);
    chart_point(points, end_bytes, fmin(curve->slope * (end_bytes - curve->kmin_bytes.value), 1));
    if (curve->saturates) {
        chart_point(points, end_bytes + 1, 1);
        chart_point(points, fmax(curve->deepest_bytes, end_bytes + 2), 1);
    }
}

static void draw_point(struct result *result, const struct transits *transits)
{
    json_t *chart = chart_add(result, "Marks by both depths",
                              "As a burst ends, packets find a deep queue and leave a shallow one "
                              "behind. Only a switch that marks at enqueue goes on marking those.",
                              (struct axis){ "depth that a packet found", "bytes", false },
                              (struct axis){ "depth left behind", "bytes", false });
    json_t *curves[] = { chart_curve(chart, "not marked", CHART_POINTS),
                         chart_curve(chart, "marked", CHART_POINTS) };
    size_t count = transits->arrivals.count;

    for (size_t i = 0; i < count; i += 1 + count / SCATTER_POINTS_MAX) {
        struct transit packet = transits_arrived(transits, i);

        if (transit_markable(&packet))
            chart_point(curves[transit_marked(&packet)], packet.found_bytes, packet.left_bytes);
    }
    exhibit_chart(result, CP_MARK_POINT, chart, NOWHERE);
}

static int marking_end(void *state, const struct source_trial *trial, struct result *result)
{
    g_autofree struct marks *marks = marks_fit(state, result);

    (void)trial;
    if (marks->egress.formed) {
        const char *clause = report_curve(result, marks);

        result_headline(result, textf("%s%s", clause, report_point(result, marks)));
        report_drained(result, state, &marks->egress);
        draw(result, marks);
        if (marks->point_known)
            draw_point(result, state);
    } else {
        for (enum parameter_id id = CP_KMIN; id <= CP_MARK_POINT; id++)
            result_undetermined(result, parameter_topic(id, NULL),
                                egress_why_no_queue(&marks->egress));
        result_headline(result, "no queue formed, so marking was not tested");
    }
    if (marks->egress.several_paths)
        egress_observe_paths(&marks->egress, result);
    egress_draw_depths(state, result);
    return 0;
}

const struct measure measure_marking = TRANSITS_MEASURE("marking", marking_end);
