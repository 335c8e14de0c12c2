/*
 * What all leaves share is no outlier: under spraying, a slow spine holds each of them back alike.
 * So what a rail's best leaf carried is held against the number of its uplinks, which traces show.
 * Single flows prove only that an uplink is as fast as a NIC.
 */
#include "common/util/counts.h"
#include "primary/orchestrator/scan/scan.h"

#define FULL 0.95      /* of its NICs' rate, at which a leaf's uplinks have room to spare */
#define HELD_BACK 0.85 /* hosts that send and receive at once may fall a little short */
#define HASH_LUCK 0.75 /* with four flows to an uplink, collisions leave 80% of its rate */
#define FASTER 1.25    /* the next speed is twice a NIC's */

struct capacity {
    enum survey_state state;
    const char *reason;
};

/* Uplinks that only one trace took tell how many none did (Good and Turing). 0: unknown. */
static double count_uplinks(const struct probe *traces)
{
    g_autoptr(GHashTable) counts = g_hash_table_new(NULL, NULL);
    double answered = 0, single = 0;

    for (size_t i = 0; i < traces->answered; i++) {
        size_t nth = traces->flows[i].hop ? counts_add(counts, traces->flows[i].hop) : 0;

        answered += nth > 0;
        single += (nth == 1) - (nth == 2);
    }
    return 2 * single < answered ? g_hash_table_size(counts) / (1 - single / answered) : 0;
}

static struct capacity judge(const struct rail_load *load)
{
    if (!load->traces)
        return (struct capacity){ SURVEY_OPEN,
                                  "the leaves carried all that their NICs could send, so an uplink "
                                  "that is degraded but still as fast as one NIC would not show" };
    double uplinks = count_uplinks(load->traces);
    const char *seen = textf("no leaf of rail %s carried more than %.1f times one NIC's rate from "
                             "its %.0f NICs",
                             load->ends[PROBE_OUT]->rail->name, load->carried, load->nics);

    if (!(uplinks > 0))
        return (struct capacity){
            load->even ? SURVEY_NEEDS_ANSWER : SURVEY_OPEN,
            textf("%s, and traceroute does not show how many uplinks it has, so %s would look the "
                  "same",
                  seen, load->even ? "a slow spine under spraying" : "a slightly slow uplink")
        };
    seen = textf("%s over about %.0f uplinks", seen, uplinks);
    if (load->carried < HASH_LUCK * MIN(uplinks, load->nics))
        return (struct capacity){ SURVEY_NEEDS_ANSWER,
                                  textf("%s, as with a slow spine under spraying, with uplinks "
                                        "that are slower than a NIC, or with other traffic",
                                        seen) };
    if (load->carried > FASTER * uplinks)
        return (struct capacity){
            SURVEY_NEEDS_ANSWER, textf("%s, which are thus faster than a NIC; one that is degraded "
                                       "but still as fast as a NIC would not show, so compare "
                                       "their speeds on the switches",
                                       seen)
        };
    if (FASTER * load->nics < uplinks)
        return (struct capacity){ load->even && load->carried < HELD_BACK * load->nics
                                      ? SURVEY_NEEDS_ANSWER
                                      : SURVEY_OPEN,
                                  textf("%s, which should have room for them all", seen) };
    return (struct capacity){ SURVEY_IN_ORDER };
}

int scan_judge_capacity(struct scan *scan, struct rail_load *loads, size_t count, struct error *err)
{
    struct capacity worst = { count ? SURVEY_IN_ORDER : SURVEY_OPEN,
                              count ? NULL : "no two good leaves were loaded" };

    for (struct rail_load *load = loads; load < loads + count; load++)
        if (load->carried < FULL * load->nics)
            load->traces = scan_add_probe(scan, KIND_TRACE, load->ends[PROBE_OUT],
                                          load->ends[PROBE_IN], PROBE_FLOWS_MAX);

    int rc = scan_run_round(scan, NULL, NULL, err);

    for (size_t i = 0; i < count; i++) {
        struct capacity outcome = judge(&loads[i]);

        worst = outcome.state > worst.state ? outcome : worst;
    }
    scan_note_key(scan, SCAN_CAPACITY_KEY, worst.state, worst.reason);
    return rc;
}
