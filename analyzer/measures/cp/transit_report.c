/* What crossing the switch did to each class: delay above the unloaded path, loss, marks, order. */
#include "analyzer/measures/cp/transits.h"

static void report_figure(struct result *result, unsigned dscp, const char *name, const char *unit,
                          const char *help, struct estimate estimate)
{
    result_figure(result,
                  (struct topic){ textf("transit.dscp_%u.%s", dscp, name), unit, help, NULL },
                  estimate);
}

static void report_class(struct result *result, unsigned dscp, const struct class_transit *class,
                         json_t *chart)
{
    double arrived = (double)class->waits.count, lost = (double)class->lost;

    report_figure(result, dscp, "lost", "", "share of the packets whose PSN never arrived",
                  estimate_share(lost, arrived + lost));
    if (!class->waits.count)
        return;
    report_figure(result, dscp, "marked", "", "share of the arrivals that gained a CE mark",
                  estimate_share((double)class->marked, arrived));
    report_figure(result, dscp, "reordered", "", "share that a later packet of their QP overtook",
                  estimate_share((double)class->overtaken, arrived));
    report_figure(result, dscp, "delay_p50", "ns", "median delay above the unloaded path's",
                  histogram_percentile(&class->waits, 0.5));
    report_figure(result, dscp, "delay_p99", "ns", "99th percentile of that delay",
                  histogram_percentile(&class->waits, 0.99));
    chart_histogram(chart, textf("DSCP %u", dscp), &class->waits);
}

static void report(const struct transits *transits, struct result *result)
{
    const struct class_transit *classes = transits->classes, *most = classes;
    json_t *chart =
        chart_add(result, "Queueing delay", "One-way delay above that of the unloaded path.",
                  (struct axis){ "delay", "ns", true }, (struct axis){ "packets", "", false });

    for (unsigned dscp = 0; dscp < DSCP_COUNT; dscp++) {
        if (classes[dscp].waits.count || classes[dscp].lost)
            report_class(result, dscp, &classes[dscp], chart);
        if (classes[dscp].waits.count > most->waits.count)
            most = &classes[dscp];
    }
    if (!most->waits.count)
        return;
    result_observed(result, "baseline",
                    json_pack("{so so}", "delay_ns", number_json(round(transits->unloaded_ns)),
                              "drift_ppm", number_json(round(transits->drift * 1e8) / 100)));
    result_headline(result, textf("packets waited %s at the median and %s at the 99th "
                                  "percentile, and %s were lost",
                                  quantity(histogram_percentile(&most->waits, 0.5).value, "ns"),
                                  quantity(histogram_percentile(&most->waits, 0.99).value, "ns"),
                                  quantity((double)most->lost, "")));
}

static int transit_end(void *state, const struct source_trial *trial, struct result *result)
{
    struct transits *transits = state;

    transits_settle(transits, trial, result);
    if (transits->sent.count)
        report(transits, result);
    return 0;
}

const struct measure measure_transit = TRANSITS_MEASURE("transit", transit_end);
