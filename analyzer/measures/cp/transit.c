/* What crossing the switch did to each class: delay above the unloaded path, loss, marks, order. */
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "analyzer/measures/cp/transits.h"

struct class_transit {
    struct histogram waits;
    uint64_t lost, marked, overtaken;
};

static void report_figure(struct result *result, const char *prefix, const char *name,
                          const char *unit, const char *help, struct estimate estimate)
{
    char key[64];

    snprintf(key, sizeof(key), "%s.%s", prefix, name);
    result_figure(result, (struct topic){ key, unit, help, NULL }, estimate);
}

static void report_class(struct result *result, unsigned dscp, const struct class_transit *class,
                         json_t *chart)
{
    double arrived = (double)class->waits.count, lost = (double)class->lost;
    char prefix[32];

    snprintf(prefix, sizeof(prefix), "transit.dscp_%u", dscp);
    report_figure(result, prefix, "lost", "", "share of the packets whose PSN never arrived",
                  estimate_share(lost, arrived + lost));
    if (!class->waits.count)
        return;
    report_figure(result, prefix, "marked", "", "share of the arrivals that gained a CE mark",
                  estimate_share((double)class->marked, arrived));
    report_figure(result, prefix, "reordered", "", "share that a later packet of their QP overtook",
                  estimate_share((double)class->overtaken, arrived));
    report_figure(result, prefix, "delay_p50", "ns", "median delay above the unloaded path's",
                  histogram_percentile(&class->waits, 0.5));
    report_figure(result, prefix, "delay_p99", "ns", "99th percentile of that delay",
                  histogram_percentile(&class->waits, 0.99));
    snprintf(prefix, sizeof(prefix), "DSCP %u", dscp);
    chart_histogram(chart, prefix, &class->waits);
}

static void report(const struct passages *passages, const struct class_transit *classes,
                   struct result *result)
{
    const struct class_transit *most = classes;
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
                    json_pack("{so so}", "delay_ns", number_json(round(passages->unloaded_ns)),
                              "drift_ppm", number_json(round(passages->drift * 1e8) / 100)));
    result_headline(result, textf("packets waited %s at the median and %s at the 99th "
                                  "percentile, and %s were lost",
                                  quantity(histogram_percentile(&most->waits, 0.5).value, "ns"),
                                  quantity(histogram_percentile(&most->waits, 0.99).value, "ns"),
                                  quantity((double)most->lost, "")));
}

static int transit_end(void *state, const struct source_trial *trial, struct result *result)
{
    struct passages *passages = state;
    struct class_transit *classes;
    int rc = passages_settle(passages, trial, result);

    if (rc || !passages->sent.count)
        return rc;
    if (!(classes = calloc(DSCP_COUNT, sizeof(*classes))))
        return -ENOMEM;
    for (size_t i = 0; i < passages->sent.count; i++) {
        struct passage packet = passages_sent(passages, i);
        struct class_transit *class = &classes[passage_dscp(&packet)];

        if (packet.fate == PASSAGE_ARRIVED)
            histogram_add(&class->waits, (uint64_t)packet.wait_ns);
        class->lost += packet.fate == PASSAGE_LOST;
        class->marked += passage_marked(&packet);
        class->overtaken += packet.overtaken;
    }
    report(passages, classes, result);
    free(classes);
    return 0;
}

const struct measure measure_transit = PASSAGES_MEASURE("transit", transit_end);
