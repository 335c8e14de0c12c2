#include "analyzer/measures/np/cnp_report.h"

#include <inttypes.h>

#include "analyzer/core/parameter_output.h"

#define CHART_POINTS_MAX 4000U
/* A capture may end, or lose a frame, between a mark and its CNP; a trial waits for it. */
#define CAPTURE_MARKS_MIN 8U

/* By what factor the CNPs that a scope predicts may be off, and must be to rule it out. */
#define FITS_FACTOR 1.15
#define FAILS_FACTOR 1.3
#define LULL_GAPS 3.0
#define SHORT_GAP 0.7
#define CAPPED_SPREAD 0.12

static const char *scope_name(enum np_scope scope)
{
    return parameters[NP_LIMITER_SCOPE].key.choices[scope];
}

static void report_silence(const struct cnp_seen *seen, const struct source_trial *trial,
                           struct result *result)
{
    uint64_t needed = trial->plan ? 1 : CAPTURE_MARKS_MIN;
    struct topic sends_topic = parameter_topic(NP_SENDS_CNP, NULL);

    /* That no CNP came does not depend on when the marks left. */
    result_rests_on(result, INVARIANT_NO_DROPS | INVARIANT_DEVICE_ANSWERED);
    result_undetermined(result, parameter_topic(NP_CNP_INTERVAL, NULL),
                        seen->marks ? "no CNP came" : "no packet was marked CE");
    if (!seen->marks)
        return;
    if (seen->acknowledged_marks < needed || (trial->plan && !trial->complete)) {
        result_undetermined(result, sends_topic,
                            "no CNP came, but too little shows that the marks arrived");
        result_headline(result, "it cannot be told whether the receiver sends CNPs");
        return;
    }
    if (trial->notes && trial->notes->outer_marks) {
        result_undetermined(
            result, sends_topic,
            "the marks were on a tunnel's header, and its end may not pass them on");
        result_harm(result, "marks on a tunnel's header drew no CNP");
        return;
    }
    for (size_t flow = 0; trial->notes && flow < trial->flow_count; flow++) {
        if (!trial->notes->flows[flow].echoes_marks)
            continue;
        result_undetermined(result, sends_topic,
                            "marks were echoed by the BECN bit, as some controllers have it in "
                            "place of CNPs");
        return;
    }
    result_flag(result, sends_topic, false);
    result_finding(
        result,
        check_finding(NP_SENDS_CNP, channel_name(trial, seen->acknowledged_channel),
                      textf("%" PRIu64 " packets were marked CE and it acknowledged %" PRIu64
                            " of them, so RoCE passes both ways, yet no CNP came.",
                            seen->marks, seen->acknowledged_marks)));
}

static const char *why_undetermined(const struct limiter_reading *reading,
                                    const struct cnp_seen *seen, const struct cnp_log *events)
{
    const struct source_trial *trial = events->trial;

    switch (reading->outcome) {
    case LIMITER_ALL_ANSWERED:
        if (seen->cnps >= seen->marks)
            return "every CE mark was answered; mark each QP's packets more densely";
        return textf("%" PRIu64 " CNPs answered %" PRIu64 " CE marks, too many for a limiter "
                     "to show in their gaps; mark each QP's packets more densely",
                     seen->cnps, seen->marks);
    case LIMITER_CAPACITY:
        if (trial->notes)
            return "a cap on all CNPs, or jitter, may have set their gaps";
        return textf("a cap on all CNPs took hold before the limiter showed%s",
                     cnp_log_marks_one_qp(events) ? "" : "; use fewer QPs");
    case LIMITER_OUTRUN:
        return "the first CNPs came faster than the rest, as under a cap on all CNPs, and noise "
               "hides their gaps";
    case LIMITER_IRREGULAR:
        return "the gaps between CNPs are regular under no grouping of the QPs";
    case LIMITER_SPARSE_MARKS:
        return textf("the marks of one limiter came only every %s; use fewer QPs or a higher rate",
                     quantity(reading->spacing_ns, "ns"));
    case LIMITER_CLUMPED_MARKS:
        return "below the link's rate, the marks may have reached the NIC in clumps; mark at a "
               "higher rate";
    case LIMITER_COARSE_CLOCK:
        return textf("timestamps in steps of %s are too coarse",
                     quantity((double)trial->resolution_ns, "ns"));
    default:
        if (!seen->marks)
            return "CNPs came, but no CE mark was seen";
        return textf("too few CNPs came (%" PRIu64 "); mark packets for longer", seen->cnps);
    }
}

/*
 * QPs that compete for a cap on all CNPs get gaps that vary, and after a lull it sends a burst.
 * With no lull, it still keeps to its own beat: a late CNP shortens the next gap.
 */
static bool may_be_cap(const struct cnp_log *events, const struct limiter_reading *reading)
{
    double mean_ns = reading->cluster.mean, products = 0, squares = 0;
    double resolution_ns = (double)events->trial->resolution_ns;
    double deviation_ns = running_deviation(&reading->cluster);
    size_t bursts = 0, lulls = (double)events->marks[0].time_ns > LULL_GAPS * mean_ns;

    for (const struct limiter_gap *gap = reading->gaps; gap < reading->gaps + reading->gap_count;
         gap++) {
        bursts += gap->gap_ns < SHORT_GAP * mean_ns - resolution_ns;
        lulls += gap->gap_ns > LULL_GAPS * mean_ns;
        if (gap > reading->gaps && fmax(gap->gap_ns, gap[-1].gap_ns) < LULL_GAPS * mean_ns) {
            products += (gap->gap_ns - mean_ns) * (gap[-1].gap_ns - mean_ns);
            squares += (gap->gap_ns - mean_ns) * (gap->gap_ns - mean_ns);
        }
    }
    if (bursts > 1 || deviation_ns > CAPPED_SPREAD * mean_ns + resolution_ns / 2)
        return true;
    /* Rounded stamps make such a beat too. A cap that one QP alone reaches is far less likely. */
    double rounding_ns = cnp_log_marks_one_qp(events) ? resolution_ns / 2 : 0;

    return reading->scope == NP_SCOPE_PORT && !lulls && deviation_ns > 2 + rounding_ns &&
           products < -squares / 4;
}

/* Nobody chose a capture's marks, and nothing measured its timestamps. */
static void allow_for_capture(const struct cnp_log *events, struct limiter_reading *reading)
{
    reading->interval_ns.low =
        fmax(floor(reading->interval_ns.low - running_deviation(&reading->cluster)), 0);
    if (!may_be_cap(events, reading))
        return;
    /* Jitter can bunch CNPs closer than any limiter allows, but it cannot lower their mean gap. */
    reading->interval_ns.high =
        fmax(reading->interval_ns.high, ceil(limiter_all_gaps(reading).mean));
    reading->outcome = LIMITER_CAPACITY;
    reading->interval_ns.low = NAN;
}

static void report_interval(const struct limiter_reading *reading, const struct cnp_seen *seen,
                            const struct cnp_log *events, struct topic topic, struct result *result)
{
    struct estimate interval = reading->interval_ns;

    if (reading->outcome == LIMITER_MEASURED) {
        result_figure(result, topic, interval);
        result_headline(result, textf("the receiver NIC limits its CNPs to one every %s",
                                      quantity(interval.value, "ns")));
    } else {
        /* The copy of a CNP would pass for a second one. */
        if (result->trial->notes && result->trial->notes->has_copies)
            interval.high = NAN;
        result_bound(result, topic, interval.low, interval.high,
                     why_undetermined(reading, seen, events));
        result_headline(result, "the receiver NIC sends CNPs, but the least gap between "
                                "them could not be determined");
    }
    if (reading->cluster.count && result_rests_on(result, INVARIANTS_TIMING))
        result_observed(result, "cnp_limiter",
                        json_pack("{ss sI so so so sb}", "grouping", scope_name(reading->scope),
                                  "gaps", (json_int_t)reading->cluster.count, "gap_ns",
                                  number_json(round(reading->cluster.mean)), "jitter_ns",
                                  number_json(round(running_deviation(&reading->cluster))),
                                  "mark_spacing_ns", number_json(round(reading->spacing_ns)),
                                  "capacity_bound", reading->capacity_bound));
}

static void report_latency(const struct cnp_log *events, const struct limiter_reading *reading,
                           struct result *result)
{
    struct topic topic = { "np.cnp_latency", "ns", "from a CE mark to its CNP, the path included",
                           NULL };
    struct running latencies =
        cnp_latencies(events, reading->cluster.count ? reading->interval_ns.high : 0);
    double margin_ns = running_margin(&latencies);

    /* A gap carries the jitter of two CNPs, which gives a lone sample its spread. */
    if (reading->cluster.count && latencies.count < LIMITER_GAPS_MIN)
        margin_ns = student_t95(reading->cluster.count - 1) * running_deviation(&reading->cluster) /
                    sqrt(2 * (double)latencies.count);
    if (!latencies.count)
        result_undetermined(result, topic, "no CNP can be tied to one CE mark");
    else if (!isfinite(margin_ns))
        result_undetermined(result, topic,
                            textf("only one CNP can be tied to its mark; it took %s",
                                  quantity(latencies.mean, "ns")));
    else
        result_figure(result, topic,
                      estimate_around(round(latencies.mean),
                                      ceil(margin_ns) + (double)events->trial->resolution_ns));
}

static void report_pace(const struct cnp_seen *seen, const struct source_trial *trial,
                        struct result *result)
{
    double span_ns = (double)(seen->last_cnp_ns - seen->first_cnp_ns);
    double gaps = (double)(seen->cnps - 1);

    if (span_ns > (double)trial->resolution_ns) {
        double rate = gaps * 1e9 / span_ns;
        /* Limiters that fire together may put a round more or less between the first and last. */
        double edge = (double)(seen->cnps - seen->gaps.count) / gaps;
        double share = fmin(edge + (double)trial->resolution_ns / span_ns, 1);

        result_figure(result,
                      (struct topic){ "np.cnp_rate", "1/s", "CNPs a second, first to last", NULL },
                      estimate_around(rate, rate * share));
    }
    if (seen->gaps.count)
        result_figure(
            result, (struct topic){ "np.cnp_gap", "ns", "median gap between CNPs of one QP", NULL },
            histogram_percentile(&seen->gaps, 0.5));
}

/* Who shares a limiter, from whatever marks a capture holds. A run has cnp_probes.c for that. */
static void report_scope(const struct cnp_log *events, const struct limiter_reading *reading,
                         struct topic topic, struct result *result)
{
    const char *why = NULL;

    if (reading->outcome != LIMITER_MEASURED || reading->capacity_bound)
        why = "no limiter showed on its own";
    for (enum np_scope scope = 0; !why && scope_name(scope); scope++) {
        size_t cnps = limiter_predict_cnps(events, scope, reading->interval_ns.value);
        double factor = exp(fabs(log((double)cnps / (double)events->cnp_count)));

        if (scope == reading->scope && factor > FITS_FACTOR)
            why = "no known scope accounts for the number of CNPs";
        else if (scope != reading->scope && factor < FAILS_FACTOR)
            why = "several scopes would give these CNPs; it takes marks on several QPs and senders "
                  "at once";
    }
    if (why)
        result_undetermined(result, topic, why);
    else
        result_choice(result, topic, scope_name(reading->scope));
}

static void draw_gaps(const struct limiter_reading *reading, struct result *result)
{
    json_t *chart = chart_add(
        result, "Gap before each CNP",
        "The time since the last CNP of the same limiter. It exceeds the limiter's interval by the "
        "wait for the next CE mark. Of a long trial, only the start is drawn.",
        (struct axis){ "time", "ns", false }, (struct axis){ "gap", "ns", false });
    json_t *points = chart_curve(chart, "gap", CHART_POINTS), *fit;
    size_t count = min_u64(reading->gap_count, CHART_POINTS_MAX);

    exhibit_chart(result, NP_CNP_INTERVAL, chart, ON_Y(1));

    for (size_t i = 0; i < count; i++)
        chart_point(points, (double)reading->gaps[i].time_ns, reading->gaps[i].gap_ns);
    if (reading->outcome != LIMITER_MEASURED || !result_rests_on(result, INVARIANTS_TIMING))
        return;
    fit = chart_curve(chart, parameter_key(NP_CNP_INTERVAL), CHART_FIT);
    chart_point(fit, (double)reading->gaps[0].time_ns, reading->interval_ns.value);
    chart_point(fit, (double)reading->gaps[count - 1].time_ns, reading->interval_ns.value);
}

static void draw(struct cnp_seen *seen, const struct limiter_reading *reading,
                 struct result *result)
{
    exhibit_seen(result, NP_CNP_INTERVAL,
                 textf("%" PRIu64 " marks drew %" PRIu64 " CNPs.", seen->marks, seen->cnps));
    if (reading->gap_count)
        draw_gaps(reading, result);
    if (!seen->gaps.count)
        return;

    json_t *chart =
        chart_add(result, "Gaps between CNPs", "How often each gap occurred within a QP.",
                  (struct axis){ "gap", "ns", true }, (struct axis){ "CNPs", "", false });

    chart_histogram(chart, "CNPs", &seen->gaps);
    if (!reading->gap_count)
        exhibit_chart(result, NP_CNP_INTERVAL, chart, ON_X(0, 1));
    series_fit(&seen->cnp_times, seen->last_cnp_ns,
               seen->last_cnp_ns / max_u64(seen->cnps / 64, 4));
    chart_rate(chart_add(result, "CNP rate", "All CNPs that the receiver sent.",
                         (struct axis){ "time", "ns", false },
                         (struct axis){ "rate", "1/s", false }),
               "CNPs", &seen->cnp_times, seen->last_cnp_ns, 1);
}

/* The most that the run's gates have seen on the way to a receiver; 0 without them. */
static double path_noise_ns(const struct result *result)
{
    double noise_ns = 0;

    EACH (trial, result->trials) {
        const struct measurement *m = measurement_known(trial->measurements, "gate.np.noise");

        noise_ns = m ? fmax(noise_ns, m->value.number) : noise_ns;
    }
    return noise_ns;
}

void cnp_report_count(struct result *result, uint64_t cnps)
{
    unsigned before = result->rests_on;

    result_rests_on(result, INVARIANT_NO_DROPS | INVARIANT_DEVICE_ANSWERED);
    result_figure(result, (struct topic){ "np.cnp_count", "", "CNPs that came", NULL },
                  estimate_around((double)cnps, 0));
    result_rests_on(result, before);
}

void cnp_report_trial(struct cnp_seen *seen, const struct cnp_log *events, struct result *result)
{
    const struct source_trial *trial = events->trial;
    const char *device = seen->cnps_kept ? channel_name(trial, events->cnps[0].channel) : NULL;
    struct limiter_reading reading;

    cnp_report_count(result, seen->cnps);
    result_observed(result, "cnp",
                    json_pack("{sI sI sI}", "marks", (json_int_t)seen->marks, "acknowledged_marks",
                              (json_int_t)seen->acknowledged_marks, "cnps",
                              (json_int_t)seen->cnps));
    if (!seen->cnps) {
        report_silence(seen, trial, result);
        return;
    }
    reading = cnp_interval_fit(events, path_noise_ns(result));
    if (trial->notes && !trial->notes->from_tester && reading.outcome == LIMITER_MEASURED)
        allow_for_capture(events, &reading);
    report_interval(&reading, seen, events, parameter_topic(NP_CNP_INTERVAL, device), result);
    report_latency(events, &reading, result);
    report_pace(seen, trial, result);
    draw(seen, &reading, result);
    if (trial->notes && seen->marks)
        report_scope(events, &reading, parameter_topic(NP_LIMITER_SCOPE, device), result);
    result_rests_on(result, 0);
    if (seen->marks)
        result_flag(result, parameter_topic(NP_SENDS_CNP, NULL), true);
}
