/* Spread flows: whether every message arrived, and what each port carried between the changes. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "analyzer/core/measure.h"
#include "analyzer/trust/links.h"
#include "common/plan/plan.h"
#include "common/trace/bin.h"

#define PERIODS_MAX 64U /* the last takes the rest */
#define CHART_BINS 100U
#define CHART_BIN_MESSAGES 8.0 /* for each port; fewer would draw the turns, not the shares */

struct port_use {
    struct series bytes; /* of data, either way */
    struct {
        uint64_t sent, received;
    } frames[PERIODS_MAX];
};

struct spread {
    bool active;
    uint32_t period_count, period;
    uint64_t ends_ns[PERIODS_MAX];
    struct port_use *ports[TESTBED_HOSTS_MAX][HOST_PORTS_MAX];
};

static void spread_close(void *state)
{
    struct spread *spread = state;

    for (size_t h = 0; h < TESTBED_HOSTS_MAX; h++)
        for (size_t p = 0; p < HOST_PORTS_MAX; p++)
            free(spread->ports[h][p]);
    memset(spread, 0, sizeof(*spread));
}

static void cut_periods(struct spread *spread, const struct source_trial *trial)
{
    json_t *changes = links_changes(trial), *change;
    uint64_t last_ns = 0;
    size_t i;

    json_array_foreach (changes, i, change) {
        uint64_t time_ns = member_count(change, "time_ns");

        if (time_ns > last_ns && time_ns < trial->stop_ns && spread->period_count + 1 < PERIODS_MAX)
            last_ns = spread->ends_ns[spread->period_count++] = time_ns;
    }
    spread->ends_ns[spread->period_count++] = TIME_NEVER;
    json_decref(changes);
}

static int spread_begin(void *state, const struct source_trial *trial)
{
    struct spread *spread = state;
    const struct plan *plan = trial->plan;

    spread_close(spread);
    spread->active = plan_spreads(plan);
    for (uint32_t i = 0; spread->active && i < 2 * plan->flow_count; i++) {
        const struct plan_end *end = &plan->flows[i / 2].end[i % 2];
        struct port_use **port = end->emulated ? &spread->ports[end->host][end->device] : NULL;

        if (port && !*port && !(*port = calloc(1, sizeof(**port))))
            return -ENOMEM;
    }
    cut_periods(spread, trial);
    return 0;
}

static int spread_records(void *state, const struct source_trial *trial,
                          const struct record *records, size_t count)
{
    struct spread *spread = state;

    for (const struct record *record = records; spread->active && record < records + count;
         record++) {
        if (record->flow == FLOW_NONE || !record_holds_frames(record))
            continue;

        bool sent = record_was_sent(record), reverse = record->flags & RECORD_REVERSE;
        const struct plan_end *end = &trial->plan->flows[record->flow].end[reverse == sent];
        struct port_use *port = end->emulated ? spread->ports[end->host][end->device] : NULL;

        while (record->time_ns >= spread->ends_ns[spread->period] &&
               spread->period + 1 < spread->period_count)
            spread->period++;
        if (!port)
            continue;
        *(sent ? &port->frames[spread->period].sent : &port->frames[spread->period].received) +=
            record_packets(record);
        if (record_is_data(record))
            series_add(&port->bytes, record->time_ns, record_bytes(record));
    }
    return 0;
}

static json_t *describe_period(const struct spread *spread, const struct source_trial *trial,
                               uint32_t period, uint64_t end_ns)
{
    json_t *ports = json_array();

    for (size_t h = 0; h < trial->testbed->host_count; h++) {
        const struct host_conf *host = &trial->testbed->hosts[h];

        for (size_t p = 0; p < host->port_count; p++)
            if (spread->ports[h][p])
                json_array_append_new(
                    ports,
                    json_pack("{ss ss sI sI}", "host", host->name, "name", host->ports[p].name,
                              "sent", (json_int_t)spread->ports[h][p]->frames[period].sent,
                              "received",
                              (json_int_t)spread->ports[h][p]->frames[period].received));
    }
    return json_pack("{si sI sI so}", "trial", (int)trial->index, "from_ns",
                     (json_int_t)(period ? spread->ends_ns[period - 1] : 0), "until_ns",
                     (json_int_t)min_u64(spread->ends_ns[period], end_ns), "ports", ports);
}

static void draw(struct spread *spread, const struct source_trial *trial, struct result *result,
                 uint64_t end_ns)
{
    const struct testbed *testbed = trial->testbed;
    json_t *chart =
        chart_add(result, "Load by port", "Data packets that each of the tester's ports carried.",
                  (struct axis){ "time", "ns", false }, (struct axis){ "rate", "bit/s", false });
    double turns = member_number(trial->counters, "spread_sent") / CHART_BIN_MESSAGES /
                   (double)max_u64(trial->plan->groups[0].spread.ports, 1);
    uint64_t bins = min_u64(max_u64((uint64_t)turns, 8), CHART_BINS);
    char name[2 * CONFIG_NAME_MAX];

    for (size_t h = 0; h < testbed->host_count; h++) {
        for (size_t p = 0; p < testbed->hosts[h].port_count; p++) {
            if (!spread->ports[h][p])
                continue;
            snprintf(name, sizeof(name), "%s%s%s",
                     testbed->host_count > 1 ? testbed->hosts[h].name : "",
                     testbed->host_count > 1 ? " " : "", testbed->hosts[h].ports[p].name);
            series_fit(&spread->ports[h][p]->bytes, end_ns,
                       max_u64(end_ns / bins, trial->plan->bin_ns));
            chart_rate(chart, name, &spread->ports[h][p]->bytes, end_ns, 8);
        }
    }
}

static void report_count(struct result *result, const char *key, const char *help, uint64_t count)
{
    result_figure(result, (struct topic){ key, "", help, NULL }, estimate_around((double)count, 0));
}

static void report_messages(const struct source_trial *trial, struct result *result)
{
    uint64_t sent = member_count(trial->counters, "spread_sent");
    uint64_t delivered = member_count(trial->counters, "spread_delivered");
    uint64_t moved = member_count(trial->counters, "spread_moved");
    uint64_t lost = sent - min_u64(sent, delivered);

    report_count(result, "spread.sent", "messages that spread flows began", sent);
    report_count(result, "spread.delivered", "those that their receiver acknowledged", delivered);
    report_count(result, "spread.lost", "those that it had not when the trial ended", lost);
    report_count(result, "spread.moved", "times that one was taken off a path that went down",
                 moved);
    report_count(result, "spread.repeated", "moved ones that their path also sent on its return",
                 member_count(trial->counters, "spread_repeated"));
    if (lost && !json_is_true(json_object_get(trial->info, "stopped")))
        result_undecided(result, textf("%" PRIu64 " of %" PRIu64 " spread messages were not "
                                       "acknowledged when the trial ended; see whether a path "
                                       "was down, or raise tester.linger",
                                       lost, sent));
    else if (!lost)
        result_headline(result, textf("all %s spread messages arrived, %s after a move to "
                                      "another path",
                                      quantity((double)sent, ""),
                                      moved ? quantity((double)moved, "") : "none"));
}

static int spread_end(void *state, const struct source_trial *trial, struct result *result)
{
    struct spread *spread = state;
    uint64_t end_ns = min_u64(trial->stop_ns, trial->plan->duration_ns);

    if (!spread->active)
        return 0;
    for (uint32_t period = 0; period < spread->period_count; period++)
        json_array_append_new(links_rows(result, "periods"),
                              describe_period(spread, trial, period, end_ns));
    draw(spread, trial, result, end_ns);
    if (trial->evidence & EVIDENCE_COUNTERS)
        report_messages(trial, result);
    return 0;
}

const struct measure measure_spread = {
    .name = "spread",
    .always = true,
    .reads_bins = true,
    .any_path = true,
    .evidence = EVIDENCE_FRAMES | EVIDENCE_STIMULUS,
    .state_bytes = sizeof(struct spread),
    .begin_trial = spread_begin,
    .records = spread_records,
    .end_trial = spread_end,
    .close = spread_close,
};
