/* The switch's marking curve, and whether it marks at enqueue or at dequeue. */
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "analyzer/measures/cp/marks.h"

#define WIDTH_MAX 0.6 /* a wider interval, as a share of its value, is given as a bound */
#define CHART_MARKS_MIN 20.0
#define CHART_POINTS_MAX 100.0

static const struct topic kmin = { "cp.kmin", "bytes", NULL, NULL };
static const struct topic kmax = { "cp.kmax", "bytes", NULL, NULL };
static const struct topic pmax = { "cp.pmax", "", NULL, NULL };
static const struct topic point = { "cp.mark_point", "", NULL, NULL };

static bool is_placed(struct estimate estimate, double fine_width)
{
    return estimate.high - estimate.low <= fmax(WIDTH_MAX * estimate.value, fine_width);
}

/* Returns the figure in words. */
static struct phrase report(struct result *result, struct topic topic, struct estimate estimate,
                            double fine_width)
{
    struct phrase words = quantity_phrase(estimate.value, topic.unit), rough;

    if (is_placed(estimate, fine_width)) {
        result_figure(result, topic, estimate);
        return words;
    }
    result_bound(result, topic, estimate.low, estimate.high,
                 "too few marked packets place it; `anytest fingerprint --role cp` "
                 "aims more at it");
    snprintf(rough.text, sizeof(rough.text), "roughly %.100s", words.text);
    return rough;
}

static json_t *report_unmarked(struct result *result, const struct curve *curve)
{
    json_t *reason =
        text_json("none of %s packets was marked in a queue of up to %s",
                  quantity(curve->packets, ""), quantity(curve->deepest_bytes, "bytes"));

    result_undetermined(result, kmin, taken_text(json_incref(reason)));
    result_bound(result, kmax, curve->deepest_bytes, NAN, taken_text(json_incref(reason)));
    result_undetermined(result, pmax, taken_text(json_incref(reason)));
    return reason;
}

static json_t *report_curve(struct result *result, const struct marks *marks)
{
    const struct curve *curve = &marks->curve;
    double fine_bytes = 8 * marks->egress.depth_error_bytes;
    struct phrase from = { "" }, full, deepest = quantity_phrase(curve->deepest_bytes, "bytes");
    const char *no_ramp = "too few packets were marked below the depth at which all are";

    if (curve->marks == 0)
        return report_unmarked(result, curve);
    if (curve->ramps)
        from = report(result, kmin, curve->kmin_bytes, fine_bytes);
    else
        result_bound(result, kmin, NAN,
                     curve->saturates ? curve->kmax_bytes.high : curve->deepest_bytes,
                     textf("%s", no_ramp));
    if (!curve->saturates) {
        json_t *reason =
            text_json("the queue reached %s, and not every packet was marked there", deepest.text);

        result_bound(result, kmax, 0.9 * curve->deepest_bytes, NAN,
                     taken_text(json_incref(reason)));
        result_undetermined(result, pmax, taken_text(reason));
        return text_json("the switch marks some packets%s%s, but not all of them at %s",
                         curve->ramps ? " from " : "", from.text, deepest.text);
    }
    full = report(result, kmax, curve->kmax_bytes, fine_bytes);
    if (!curve->ramps) {
        result_undetermined(result, pmax, textf("%s", no_ramp));
        return text_json("the switch marks every packet above %s, and hardly any below", full.text);
    }
    if (!is_placed(curve->kmax_bytes, fine_bytes)) {
        result_undetermined(result, pmax, "the depth at which it holds is not placed");
        return text_json("marking starts at a depth of %s, and is complete at %s", from.text,
                         full.text);
    }
    return text_json("marking starts at a depth of %s and reaches a probability of %s at %s",
                     from.text, report(result, pmax, curve->pmax, 0).text, full.text);
}

static const char *report_point(struct result *result, const struct marks *marks)
{
    if (!marks->point_known) {
        result_undetermined(result, point,
                            "the depths at enqueue and at dequeue explain the marks "
                            "equally well; end a deeper burst abruptly");
        return "";
    }
    result_choice(result, point, marks->at_dequeue ? "dequeue" : "enqueue");
    return marks->at_dequeue ? ", by the depth at dequeue" : ", by the depth at enqueue";
}

/* A switch that marks on an average of the depth goes on marking after the queue has gone. */
static void report_drained(struct result *result, const struct passages *passages)
{
    uint64_t packets = 0, marked = 0;
    bool after_marks = false;

    for (size_t i = 0; i < passages->arrivals.count; i++) {
        struct passage packet = passages_arrived(passages, i);

        if (after_marks && passage_markable(&packet) && !packet.found_bytes && !packet.left_bytes) {
            packets++;
            marked += passage_marked(&packet);
        }
        after_marks |= passage_marked(&packet);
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
    json_t *chart = chart_add(result, "Marking against queue depth",
                              marks->at_dequeue ? "By the depth that each packet left behind."
                                                : "By the depth that each packet found.",
                              (struct axis){ "depth", "bytes", false },
                              (struct axis){ "share marked", "", false });
    json_t *points = chart_curve(chart, "measured", CHART_POINTS);
    double end_bytes = curve->saturates ? curve->kmax_bytes.value : curve->deepest_bytes;
    double from_bytes = 0;
    struct curve_bin sum = { 0 };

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

static int marking_end(void *state, const struct source_trial *trial, struct result *result)
{
    const struct topic topics[] = { kmin, kmax, pmax, point };
    struct marks *marks = marks_fit(state, trial, result);

    if (!marks)
        return -ENOMEM;
    if (marks->egress.formed) {
        json_t *clause = report_curve(result, marks);
        const char *where = report_point(result, marks);

        result_headline(result, textf("%s%s", clause ? json_string_value(clause) : "", where));
        json_decref(clause);
        report_drained(result, state);
        draw(result, marks);
    } else {
        for (size_t i = 0; i < ARRAY_SIZE(topics); i++)
            result_undetermined(result, topics[i], taken_text(egress_no_queue()));
        result_headline(result, "no queue formed, so marking was not tested");
    }
    egress_draw(state, result);
    free(marks);
    return 0;
}

const struct measure measure_marking = PASSAGES_MEASURE("marking", marking_end);
