/* The measure that follows each connection of a capture. */
#include "analyzer/measures/connections/connections.h"

#define TIMEOUT_WIDEST 0.25
#define QUEUED_WAIT_MIN_NS (20 * NS_PER_MS)

/* Pauses and CNPs hold a resend back, and a queue before the capture point delays packets
 * unequally. */
static bool is_blurred(const struct connection *c)
{
    return c->hold_unknown || c->paused_ns * 20 > c->first_waits_ns[0] ||
           ((c->counts.ce || c->shares_receiver || connection_cnps(c)) &&
            c->first_waits_ns[0] < QUEUED_WAIT_MIN_NS);
}

static void report_ack_timeout(const struct connection *list, struct result *result)
{
    const struct connection *timed = NULL;
    const char *obstacle = NULL;
    struct topic topic = parameter_topic(RP_ACK_TIMEOUT, NULL);
    struct samples waits_ns = { 0 };
    double error_ns = 0, message_ns = 0;
    struct estimate wait_ns;

    EACH (c, list) {
        if (!c->counts.timeouts)
            continue;
        /* A pause holds a resend back. */
        if ((obstacle = connection_obstacle(c)) || !c->timed_ladders || is_blurred(c)) {
            obstacle =
                obstacle ? obstacle : "an outage, a pause or a queue may have changed the waits";
            continue;
        }
        for (uint32_t i = 0; i < c->timed_ladders; i++)
            samples_add(&waits_ns, (double)c->first_waits_ns[i]);
        error_ns = fmax(error_ns, (double)(c->wait_error_ns + result->trial->resolution_ns));
        /* A timer may start only with the packet that asks for an answer, a message later. */
        message_ns = fmax(message_ns, (double)c->pace.messages.time_ns /
                                          (double)max_u64(c->counts.messages, 1));
        timed = c;
    }
    if (!timed) {
        if (obstacle)
            result_undetermined(result, topic, textf("connections resent, but %s", obstacle));
        return;
    }
    wait_ns = ack_timeout_estimate(&waits_ns, error_ns);
    /* A capture does not show whether its QPs have one setting, so the interval covers every wait.
     */
    wait_ns.low = floor(fmin(wait_ns.low, waits_ns.values[0] - error_ns) - message_ns);
    wait_ns.high = ceil(fmax(wait_ns.high, waits_ns.values[waits_ns.count - 1] + error_ns));
    topic.device = channel_name(result->trial, timed->index * 2 + 1);
    if (wait_ns.high - wait_ns.low <= TIMEOUT_WIDEST * wait_ns.value)
        result_figure(result, topic, wait_ns);
    else
        result_bound(
            result, topic, NAN, wait_ns.high,
            "the waits before resends differ, or long messages or coarse timestamps blur them");
}

/* A vendor's probes are few and small. Another transport's data is neither. */
static void report_unknown(const struct connection *list, struct result *result)
{
    double unknown_bytes = 0, all_bytes = 0;

    EACH (c, list) {
        unknown_bytes += (double)c->counts.unknown_bytes;
        all_bytes += (double)(c->counts.unknown_bytes + c->counts.data_bytes);
    }
    if (unknown_bytes > HARM_SHARE * all_bytes)
        result_undecided(result,
                         textf("the capture was judged only in part: %s of its RoCE bytes are of "
                               "a transport that Anytest does not read, such as XRC or DC",
                               percent(unknown_bytes / all_bytes)));
}

static void report_restart(const struct connection *list, struct result *result)
{
    const struct connection *restarted = FIND(c, list, c->restarted);

    if (restarted)
        result_undecided(result,
                         textf("the capture was judged only in part: from %s, a new QP took the "
                               "number and the PSNs of an old one; capture one job at a time",
                               connection_name(restarted)));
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

static void connections_draw(void *state)
{
    ((struct connections *)state)->chart.drawn = true;
}

static int connections_end(void *state, const struct source_trial *trial, struct result *result)
{
    struct connections *all = state;
    struct connection_counts totals;
    const struct connection *list;

    connections_settle(all, trial);
    readings_report(&all->readings, result);
    list = connections_judge(all, trial->notes->from_tester, result);
    totals = connections_tabulate(list, result);
    report_ack_timeout(list, result);
    report_unknown(list, result);
    report_restart(list, result);
    result_headline(result, headline(list, &totals));
    rate_chart_draw(&all->chart, &all->pauses, list, result);
    connections_describe_traffic(list, result);
    return 0;
}

void connections_close(void *state)
{
    struct connections *all = state;

    for (size_t i = 0; i < all->flow_count; i++) {
        psn_set_free(&all->rows[i].used);
        g_free(all->rows[i].reaction);
    }
    all->flow_count = 0;
}

const struct measure measure_connections = {
    .name = "connections",
    .evidence = EVIDENCE_CAPTURE,
    .state_bytes = sizeof(struct connections),
    .will_be_drawn = connections_draw,
    .records = connections_records,
    .end_trial = connections_end,
    .close = connections_close,
};
