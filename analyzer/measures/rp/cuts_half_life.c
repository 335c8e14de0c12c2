/* The time in which the depth of a cut halves, from second cuts after waits of different length. */
#include "analyzer/measures/rp/cuts.h"
#include "analyzer/stats/regression.h"
#include "common/util/sort.h"

/* Below this share of the first cut, firmware's rounding of alpha bends the decay. */
#define DEPTH_SHARE_MIN 0.3
#define CUTS_MIN 4U
#define HALVINGS_SPANNED_MIN 0.5
/* A recovery step that falls together with a cut spoils its depth. */
#define OUTLIER_HALVINGS 0.1
#define ERROR_MIN_HALVINGS 0.01 /* a tick of alpha */
/* Alpha decays in ticks, and a CNP may raise it a tick's worth before it cuts. */
#define SYSTEMATIC 0.025
#define ROUGH_RATIO 1.3 /* that a first guess may be off by */
#define ROUGH_CUTS_MIN 3U
#define DEPTH_SYSTEMATIC 0.05
#define WIDEST 0.095

struct faded_cut {
    double wait_ns, halvings, error;
};

static int by_wait(const void *a, const void *b)
{
    const struct faded_cut *left = a, *right = b;

    return COMPARE(left->wait_ns, right->wait_ns);
}

/* Those near the repeated-median line, which outliers do not move. Returns how many remain. */
static size_t drop_outliers(struct faded_cut *points, size_t count)
{
    double outer[CUTS_QPS_MAX], inner[CUTS_QPS_MAX], slope, offset;
    size_t kept = 0;

    for (size_t i = 0; i < count; i++) {
        size_t slopes = 0;

        for (size_t j = 0; j < count; j++)
            if (points[j].wait_ns != points[i].wait_ns)
                inner[slopes++] = (points[j].halvings - points[i].halvings) /
                                  (points[j].wait_ns - points[i].wait_ns);
        outer[i] = slopes ? select_median(inner, slopes) : 0;
    }
    slope = select_median(outer, count);
    for (size_t i = 0; i < count; i++)
        outer[i] = points[i].halvings - slope * points[i].wait_ns;
    offset = select_median(outer, count);
    for (size_t i = 0; i < count; i++)
        if (fabs(points[i].halvings - offset - slope * points[i].wait_ns) <=
            OUTLIER_HALVINGS + 2 * points[i].error)
            points[kept++] = points[i];
    return kept;
}

static bool fit_line(struct faded_cut *points, size_t count, struct regression_fit *fit,
                     struct estimate *half_life_ns)
{
    struct regression line = { 0 }, errors = { 0 };
    struct regression_fit tilt;
    double share;

    if (count < CUTS_MIN || (count = drop_outliers(points, count)) < CUTS_MIN ||
        points[count - 1].halvings - points->halvings < HALVINGS_SPANNED_MIN)
        return false;
    for (const struct faded_cut *point = points; point < points + count; point++) {
        regression_add(&line, point->wait_ns, point->halvings, pow(point->error, -2));
        regression_add(&errors, point->wait_ns, point->error, pow(point->error, -2));
    }
    if (!regression_solve(&line, fit) || fit->slope <= 0)
        return false;
    /* Jitter makes a short plateau after a cut look fast, so the errors may all lie to one side. */
    regression_solve(&errors, &tilt);
    share = hypot((student_t95(count - 2) * fit->slope_error + fabs(tilt.slope)) / fit->slope,
                  SYSTEMATIC);
    *half_life_ns = estimate_around(1 / fit->slope, share / fit->slope);
    return true;
}

/* A first guess, for choosing better waits: the median of what each faded cut implies. */
static double rough_ns(const struct faded_cut *points, size_t count)
{
    double guesses_ns[CUTS_QPS_MAX];
    size_t guesses = 0;

    for (size_t i = 0; i < count; i++)
        if (points[i].halvings > 0.25 && points[i].halvings < 3.5)
            guesses_ns[guesses++] = points[i].wait_ns / points[i].halvings;
    return guesses >= ROUGH_CUTS_MIN ? select_median(guesses_ns, guesses) : NAN;
}

static json_t *draw(const struct faded_cut *points, size_t count, double first_depth,
                    struct result *result)
{
    json_t *chart = chart_add(result, "Depth of a second cut",
                              "The share of its rate that a QP loses to a second CNP. After one "
                              "half-life it is half as much.",
                              (struct axis){ "time since the first CNP", "ns", false },
                              (struct axis){ "depth", "", false });
    json_t *curve = chart_curve(chart, "cuts", CHART_POINTS);

    for (size_t i = 0; i < count; i++)
        chart_point(curve, points[i].wait_ns, first_depth * exp2(-points[i].halvings));
    exhibit_chart(result, RP_ALPHA_HALF_LIFE, chart, ON_X(0, 1));
    if (count)
        exhibit_seen(result, RP_ALPHA_HALF_LIFE,
                     textf("A first CNP took %.0f%% of the rate, a second after %s took %.0f%%, "
                           "and one after %s took %.0f%%.",
                           100 * first_depth, quantity(points->wait_ns, "ns"),
                           100 * first_depth * exp2(-points->halvings),
                           quantity(points[count - 1].wait_ns, "ns"),
                           100 * first_depth * exp2(-points[count - 1].halvings)));
    return chart;
}

static void draw_fit(json_t *chart, const struct regression_fit *fit, double first_depth)
{
    json_t *curve = chart_curve(chart, parameter_key(RP_ALPHA_HALF_LIFE), CHART_FIT);

    for (int step = 0; step <= 40; step++)
        chart_point(curve, round(step / 20.0 / fit->slope),
                    first_depth * exp2(-fit->offset - step / 20.0));
}

struct fading cuts_report_half_life(const struct cuts *cuts, struct result *result)
{
    struct topic topic = parameter_topic(RP_ALPHA_HALF_LIFE, cuts->device);
    double first_depth = cuts->first_kept.count ? 1 - cuts->first_kept.mean : 0, guess_ns;
    struct fading fading = { NAN, { NAN, NAN, NAN } };
    struct faded_cut points[CUTS_QPS_MAX];
    size_t count = cuts->later_count, deep = 0;
    struct regression_fit fit;
    struct estimate half_life_ns;
    json_t *chart;

    for (size_t i = 0; i < count && !cuts->first_kept.count; i++)
        first_depth = fmax(first_depth, cuts->later[i].depth);
    count = first_depth > 0 ? count : 0;
    for (size_t i = 0; i < count; i++)
        points[i] =
            (struct faded_cut){ cuts->later[i].wait_ns, log2(first_depth / cuts->later[i].depth),
                                hypot(cuts->later[i].error / cuts->later[i].depth / M_LN2,
                                      ERROR_MIN_HALVINGS) };
    qsort(points, count, sizeof(*points), by_wait);
    guess_ns = fading.half_life_ns = cuts->first_kept.count ? rough_ns(points, count) : NAN;
    chart = draw(points, count, first_depth, result);
    result_observed(result, "cut_fading",
                    json_pack("{sI so sb}", "cuts", (json_int_t)count, "rough_half_life_ns",
                              number_json(round(guess_ns)), "faded",
                              count && points[count - 1].halvings > 1));
    for (size_t i = 0; i < count; i++)
        if (points[i].halvings <= -log2(DEPTH_SHARE_MIN))
            points[deep++] = points[i];
    if (!fit_line(points, deep, &fit, &half_life_ns)) {
        result_bound(result, topic, floor(guess_ns / ROUGH_RATIO), ceil(guess_ns * ROUGH_RATIO),
                     "too few second CNPs came while the cut was fading; "
                     "anytest fingerprint chooses waits that suit the device");
        return fading;
    }
    draw_fit(chart, &fit, first_depth);
    first_depth *= exp2(-fit.offset);
    fading = (struct fading){ half_life_ns.value,
                              estimate_around(1 - first_depth,
                                              first_depth * (3 * M_LN2 * fit.offset_error +
                                                             DEPTH_SYSTEMATIC)) };
    if (result_figure_or_bound(result, topic, half_life_ns,
                               sender_widest(result, WIDEST) * half_life_ns.value,
                               "the depths scatter, so send more pairs of CNPs"))
        result_headline(
            result, textf("one CNP cuts the sender NIC to %.1f%% of its rate, and the "
                          "depth of a cut halves in %s",
                          100 * (cuts->first_kept.count ? cuts->first_kept.mean : 1 - first_depth),
                          quantity(half_life_ns.value, "ns")));
    return fading;
}
