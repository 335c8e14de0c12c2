/* Spread flows: whether every message arrived, and what each port carried between the changes. */
#include <inttypes.h>

#include "analyzer/trust/trust.h"
#include "common/trace/bin.h"

#define PERIODS_MAX 64U /* the last takes the rest */
#define CHART_BINS 100U
#define CHART_BIN_MESSAGES 8.0 /* for each port; with fewer, the chart would show single ones */

struct port_use {
    struct series bytes; /* of data, either way */
    struct {
        uint64_t sent, received;
    } frames[PERIODS_MAX];
};

struct spread_use {
    bool active;
    uint32_t period_count, period;
    uint64_t ends_ns[PERIODS_MAX];
    struct port_use *ports[TESTBED_HOSTS_MAX][HOST_PORTS_MAX];
};

static int spread_begin(void *state, const struct source_trial *trial)
{
    struct spread_use *spread = state;
    uint64_t last_ns = 0;

    spread->active = plan_spreads(trial->plan);
    for (size_t i = 0; spread->active && i < 2 * (size_t)trial->plan->flow_count; i++) {
        const struct plan_end *end = channel_end(trial, i);

        if (end->emulated && !spread->ports[end->host][end->device])
            spread->ports[end->host][end->device] = TRIAL_ARRAY(struct port_use, 1);
    }
    EACH (change, trial->reports.link_changes)
        if (change->time_ns > last_ns && change->time_ns < trial->stop_ns &&
            spread->period_count + 1 < PERIODS_MAX)
            last_ns = spread->ends_ns[spread->period_count++] = change->time_ns;
    spread->ends_ns[spread->period_count++] = TIME_NEVER;
    return 0;
}

static int spread_records(void *state, const struct source_trial *trial,
                          const struct record *records, size_t count)
{
    struct spread_use *spread = state;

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

static json_t *describe_period(const struct spread_use *spread, const struct source_trial *trial,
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

static void draw(struct spread_use *spread, const struct source_trial *trial, struct result *result,
                 uint64_t end_ns)
{
    const struct testbed *testbed = trial->testbed;
    json_t *chart =
        chart_add(result, "Load by port", "Data packets that each of the tester's ports carried.",
                  (struct axis){ "time", "ns", false }, (struct axis){ "rate", "bit/s", false });
    double turns = (double)trial->counts[COUNTER_SPREAD_SENT] / CHART_BIN_MESSAGES /
                   (double)max_u64(trial->plan->groups[0].spread.ports, 1);
    uint64_t bins = min_u64(max_u64((uint64_t)turns, 8), CHART_BINS);

    for (size_t h = 0; h < testbed->host_count; h++) {
        for (size_t p = 0; p < testbed->hosts[h].port_count; p++) {
            if (!spread->ports[h][p])
                continue;
            series_fit(&spread->ports[h][p]->bytes, end_ns,
                       max_u64(end_ns / bins, trial->plan->bin_ns));
            chart_rate(chart,
                       text_join(testbed->host_count > 1 ? testbed->hosts[h].name : NULL, " ",
                                 testbed->hosts[h].ports[p].name),
                       &spread->ports[h][p]->bytes, end_ns, 8);
        }
    }
}

static void report_count(struct result *result, const char *key, const char *help, uint64_t count)
{
    result_figure(result, (struct topic){ key, "", help, NULL }, estimate_around((double)count, 0));
}

static void report_messages(const struct source_trial *trial, struct result *result)
{
    uint64_t sent = trial->counts[COUNTER_SPREAD_SENT];
    uint64_t delivered = trial->counts[COUNTER_SPREAD_DELIVERED];
    uint64_t moved = trial->counts[COUNTER_SPREAD_MOVED];
    uint64_t lost = excess_u64(sent, delivered);

    report_count(result, "spread.sent", "messages that spread flows began", sent);
    report_count(result, "spread.delivered", "those that their receiver acknowledged", delivered);
    report_count(result, "spread.lost", "those that it had not when the trial ended", lost);
    report_count(result, "spread.moved", "times that one was taken off a path that went down",
                 moved);
    report_count(result, "spread.repeated", "moved ones that their path also sent on its return",
                 trial->counts[COUNTER_SPREAD_REPEATED]);
    if (lost && !trial->reports.stopped)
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
    struct spread_use *spread = state;
    uint64_t end_ns = min_u64(trial->stop_ns, trial->plan->duration_ns);

    if (!spread->active)
        return 0;
    for (uint32_t period = 0; period < spread->period_count; period++)
        json_array_append_new(port_rows(result)->periods,
                              describe_period(spread, trial, period, end_ns));
    draw(spread, trial, result, end_ns);
    if (trial->evidence & EVIDENCE_COUNTERS)
        report_messages(trial, result);
    return 0;
}

static bool spread_is_active(const void *state)
{
    return ((const struct spread_use *)state)->active;
}

const struct measure measure_spread = {
    .name = "spread",
    .always = true,
    .reads_bins = true,
    .any_path = true,
    .evidence = EVIDENCE_FRAMES | EVIDENCE_STIMULUS,
    .per_trial = true,
    .state_bytes = sizeof(struct spread_use),
    .begin_trial = spread_begin,
    .records = spread_records,
    .needs_cnps_in_order = spread_is_active,
    .end_trial = spread_end,
};
