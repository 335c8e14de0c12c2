/* The measure that follows each connection of a capture. */
#include "analyzer/measures/connections/connection.h"
#include "analyzer/source/capture/pairing.h"

#define FLOWS_WITH_SERIES 1024U
#define CURVES_MAX 8U
#define FRAMES_PER_BIN 50U
#define BINS_MIN 16U
#define TIMEOUT_WIDEST 0.25

struct connections {
    struct connection
        rows[CAPTURE_FLOWS_MAX]; /* zeroed pages cost nothing until a flow uses them */
    size_t flow_count;
    struct series bytes[FLOWS_WITH_SERIES];
    bool answers[CAPTURE_FLOWS_MAX], sends_cnp[CAPTURE_FLOWS_MAX]; /* by trace_flow.receiver */
};

static int connections_records(void *state, const struct source_trial *trial,
                               const struct record *records, size_t count)
{
    struct connections *all = state;

    all->flow_count = trial->flow_count;
    for (const struct record *record = records; record < records + count; record++) {
        if (record->flow == FLOW_NONE)
            continue;
        connection_see(&all->rows[record->flow], trial, record);
        if (record->flow < FLOWS_WITH_SERIES && record_is_data(record))
            series_add(&all->bytes[record->flow], record->time_ns, record->wire_bytes);
    }
    return 0;
}

static uint64_t troubles(const struct connection *c)
{
    return c->counts.naks + c->counts.timeouts + c->counts.rnr_naks + c->counts.icrc_bad;
}

static int most_troubled_first(const void *first, const void *second)
{
    const struct connection *a = *(struct connection *const *)first,
                            *b = *(struct connection *const *)second;

    if (troubles(a) != troubles(b))
        return troubles(a) > troubles(b) ? -1 : 1;
    if (a->counts.data_bytes != b->counts.data_bytes)
        return a->counts.data_bytes > b->counts.data_bytes ? -1 : 1;
    return a->index < b->index ? -1 : 1;
}

/* Ends each connection, and links them in the order of the report. */
static const struct connection *list_connections(struct connections *all,
                                                 const struct source_trial *trial)
{
    g_autofree struct connection **order = g_new0(struct connection *, trial->flow_count + 1);
    bool any_cnp = false;

    for (size_t i = 0; i < trial->flow_count; i++) {
        struct connection *c = order[i] = &all->rows[i];

        connection_end(c);
        c->index = i;
        c->flow = &trial->flows[i];
        c->notes = &trial->notes->flows[i];
        all->answers[c->flow->receiver] |= connection_has_replies(c);
        any_cnp |= all->sends_cnp[c->flow->receiver] |= c->counts.frames[PACKET_CNP] > 0;
    }
    qsort(order, trial->flow_count, sizeof(struct connection *), most_troubled_first);
    for (size_t i = 0; i < trial->flow_count; i++) {
        order[i]->next = order[i + 1];
        order[i]->receiver_answers = all->answers[order[i]->flow->receiver];
        order[i]->receiver_lacks_cnps = any_cnp && !all->sends_cnp[order[i]->flow->receiver];
    }
    return order[0];
}

static void report_ack_timeout(const struct connection *list, struct result *result)
{
    const struct connection *timed = NULL;
    const char *obstacle = NULL;
    struct samples waits_ns = { 0 };
    double error_ns = 0;
    struct estimate wait_ns;

    EACH (c, list) {
        if (!c->counts.timeouts || (obstacle = connection_obstacle(c)))
            continue;
        for (uint32_t i = 0; i < c->timed_ladders; i++)
            samples_add(&waits_ns, (double)c->first_waits_ns[i]);
        error_ns = fmax(error_ns, (double)(c->wait_error_ns + result->trial->resolution_ns));
        timed = c;
    }
    if (!timed) {
        if (obstacle)
            result_undetermined(result, parameter_topic(RP_ACK_TIMEOUT, NULL),
                                textf("connections resent, but %s", obstacle));
        return;
    }
    wait_ns = ack_timeout_estimate(&waits_ns, error_ns);
    /* A capture does not show whether its QPs have one setting, so the interval covers every wait.
     */
    wait_ns.low = fmin(wait_ns.low, waits_ns.values[0] - error_ns);
    wait_ns.high = fmax(wait_ns.high, waits_ns.values[waits_ns.count - 1] + error_ns);
    result_figure_or_bound(
        result, parameter_topic(RP_ACK_TIMEOUT, channel_name(result->trial, timed->index * 2 + 1)),
        wait_ns, TIMEOUT_WIDEST * wait_ns.value,
        "the waits before resends differ, or the timestamps are coarse");
}

static void draw(struct connections *all, const struct connection *list, struct result *result)
{
    uint64_t end_ns = result->trial->stop_ns, width_ns = 0;
    json_t *chart = NULL;
    unsigned curves = 0;

    for (const struct connection *c = list; end_ns && c && curves < CURVES_MAX; c = c->next) {
        if (c->index >= FLOWS_WITH_SERIES || connection_data_packets(c) < 2)
            continue;
        if (!curves++) {
            chart = chart_add(result, "Rate of each connection",
                              "The first eight in the table of connections, resends included.",
                              (struct axis){ "time", "ns", false },
                              (struct axis){ "rate", "bit/s", false });
            width_ns =
                max_u64(end_ns / max_u64(connection_data_packets(c) / FRAMES_PER_BIN, BINS_MIN),
                        result->trial->resolution_ns);
        }
        series_fit(&all->bytes[c->index], end_ns, width_ns);
        chart_rate(chart, connection_name(c), &all->bytes[c->index], end_ns, 8);
    }
}

static const char *headline(const struct connection *list, const struct connection_counts *totals)
{
    size_t judged = COUNT(c, list, !connection_obstacle(c));

    if (!judged)
        return "no RC connection shows both its directions for sure, so loss cannot be judged";
    if (totals->lost || totals->timeouts || totals->rnr_naks)
        return textf("connections met loss or waits (packets lost: %" PRIu64 ", timeouts: %" PRIu64
                     ", RNR NAKs: %" PRIu64 ")",
                     totals->lost, totals->timeouts, totals->rnr_naks);
    return textf("no transport fault shows on the %zu connection%s seen in both directions", judged,
                 plural(judged));
}

static int connections_end(void *state, const struct source_trial *trial, struct result *result)
{
    const struct connection *list = list_connections(state, trial);
    struct connection_counts totals = connections_tabulate(list, result);

    report_ack_timeout(list, result);
    connections_find_faults(list, result);
    connections_judge_harm(list, result);
    result_headline(result, headline(list, &totals));
    draw(state, list, result);
    connections_describe_traffic(list, result);
    return 0;
}

static void connections_close(void *state)
{
    struct connections *all = state;

    for (size_t i = 0; i < all->flow_count; i++)
        psn_set_free(&all->rows[i].used);
}

const struct measure measure_connections = {
    .name = "connections",
    .evidence = EVIDENCE_CAPTURE,
    .state_bytes = sizeof(struct connections),
    .records = connections_records,
    .end_trial = connections_end,
    .close = connections_close,
};
