/* The per-connection table. A figure that the capture cannot support is null, with the reason. */
#include "analyzer/measures/connections/connection.h"

#define ROWS_MAX 256U
#define ROUND_TRIP_TICKS_MIN 4.0

static const char no_requests[] = "the capture holds none of their requests";
static const char no_replies[] = "the capture holds none of their replies";
static const char unreliable[] = "UC and UD have no acknowledgements";
static const char guessed[] = "their directions were paired by order alone";
static const char coarse[] = "the timestamps are too coarse for their round trip";

static const char restarted[] = "a new QP took its number and its PSNs";

const char *connection_obstacle(const struct connection *c)
{
    if (!c->used.started)
        return no_requests;
    if (!c->reliable)
        return unreliable;
    if (!connection_has_replies(c))
        return no_replies;
    if (c->restarted)
        return restarted;
    return c->notes->guessed ? guessed : NULL;
}

const char *connection_name(const struct connection *c)
{
    char requester[ROCE_IP_TEXT_MAX], responder[ROCE_IP_TEXT_MAX];

    return textf("%s to %s QP %u", roce_ip_format(&c->flow->requester_ip, requester),
                 roce_ip_format(&c->flow->responder_ip, responder), c->flow->responder_qpn);
}

static json_t *dscp_json(const struct connection *c)
{
    static const char *const names[PACKET_TYPES] = { "request", "read_response", "ack", "cnp",
                                                     "requester_cnp" };
    json_t *types = json_object();

    for (enum packet_type type = 0; type < PACKET_TYPES; type++) {
        json_t *values = c->dscps[type] ? json_array() : NULL;

        for (uint64_t rest = c->dscps[type]; rest; rest &= rest - 1)
            json_array_append_new(values, json_integer(__builtin_ctzll(rest)));
        json_object_set_new(types, names[type], values);
    }
    return types;
}

static bool round_trip_is_coarse(const struct connection *c, const struct source_trial *trial)
{
    return c->round_trip_ns.count &&
           c->round_trip_ns.mean < ROUND_TRIP_TICKS_MIN * (double)trial->resolution_ns;
}

static json_t *round_trip_json(const struct connection *c)
{
    if (!c->round_trip_ns.count)
        return json_null();
    return json_pack("{sI so sI sI}", "least", (json_int_t)c->least_round_trip_ns, "mean",
                     number_json(round(c->round_trip_ns.mean)), "most",
                     (json_int_t)c->most_round_trip_ns, "samples",
                     (json_int_t)c->round_trip_ns.count);
}

static json_t *rate_json(const struct connection *c, const struct source_trial *trial)
{
    double span_ns = (double)(c->last_data_ns - c->first_ns);
    double packets = (double)connection_data_packets(c);

    if (span_ns < 2 * ROUND_TRIP_TICKS_MIN * (double)trial->resolution_ns)
        return json_null();
    /* The span holds one gap fewer than packets. */
    return number_json(round((double)c->counts.data_bytes * (1 - 1 / packets) * 8e9 / span_ns));
}

double connection_goodput_bps(const struct connection *c, const struct source_trial *trial)
{
    uint64_t packets = connection_data_packets(c);
    uint64_t payload_bytes = excess_u64(c->counts.data_bytes,
                                        c->counts.header_bytes + packets * c->notes->framing_bytes);
    /* A READ request shares its PSN with the first response. */
    double psn_bytes =
        (double)payload_bytes / (double)max_u64(packets - c->counts.read_requests, 1);

    if (connection_obstacle(c) ||
        connection_life_ns(c) < 2 * ROUND_TRIP_TICKS_MIN * (double)trial->resolution_ns)
        return NAN;
    return round((double)connection_acknowledged(c) * psn_bytes * 8e9 / connection_life_ns(c));
}

static json_t *share_json(double share)
{
    return number_json(round(share * 1000) / 1000);
}

static void add_harm(json_t *row, const struct connection *c, const struct source_trial *trial)
{
    bool timed =
        (double)c->pace.messages.time_ns >= 8 * ROUND_TRIP_TICKS_MIN * (double)trial->resolution_ns;

    json_object_update_new(
        row,
        json_pack("{so so so so ss?}", "goodput", number_json(connection_goodput_bps(c, trial)),
                  "message_rate", number_json(timed ? round(stretch_bps(c->pace.messages)) : NAN),
                  "paused_share", share_json(fmin((double)c->paused_ns / connection_life_ns(c), 1)),
                  "harm", share_json(c->harm), "harm_text", c->harm_text));
}

#define AT(member) offsetof(struct connection_counts, member)

static const struct count_column {
    const char *name;
    size_t offset;
    bool needs_replies;
} columns[] = {
    { "frames", AT(all_frames), false },
    { "data_bytes", AT(data_bytes), false },
    { "messages", AT(messages), false },
    { "lost", AT(lost), true },
    { "missed_by_capture", AT(missed_by_capture), true },
    { "naks", AT(naks), false },
    { "resends", AT(resends), false },
    { "timeouts", AT(timeouts), true },
    { "duplicates", AT(duplicates), false },
    { "reordered", AT(reordered), false },
    { "overtaken", AT(overtaken), true },
    { "rnr_naks", AT(rnr_naks), false },
    { "rnr_wait_ns", AT(rnr_wait_ns), false },
    { "ce", AT(ce), false },
    { "cnps", AT(cnps), false },
    { "icrc_good", AT(icrc_good), false },
    { "icrc_bad", AT(icrc_bad), false },
    { "icrc_not_captured", AT(icrc_not_captured), false },
};

static uint64_t count_in(const struct connection_counts *counts, const struct count_column *column)
{
    return *(const uint64_t *)((const char *)counts + column->offset);
}

static const char *withheld_reason(const struct connection *c, const struct source_trial *trial)
{
    const char *obstacle = connection_obstacle(c);

    return !obstacle && round_trip_is_coarse(c, trial) ? coarse : obstacle;
}

static json_t *row_json(const struct connection *c, const struct source_trial *trial)
{
    const struct trace_flow *flow = c->flow;
    const char *withheld = withheld_reason(c, trial);
    json_t *row =
        json_pack("{ss si ss si si so so so}", "requester", channel_name(trial, c->index * 2 + 1),
                  "requester_qpn", flow->requester_qpn, "responder",
                  channel_name(trial, c->index * 2), "responder_qpn", flow->responder_qpn,
                  "src_port", flow->src_port, "rate", rate_json(c, trial), "round_trip_ns",
                  withheld ? json_null() : round_trip_json(c), "dscp", dscp_json(c));

    for (const struct count_column *column = columns; column < columns + ARRAY_SIZE(columns);
         column++)
        json_object_set_new(row, column->name,
                            column->needs_replies && connection_obstacle(c)
                                ? json_null()
                                : json_integer((json_int_t)count_in(&c->counts, column)));
    add_harm(row, c, trial);
    json_object_set_new(row, "withheld", json_string(withheld));
    return row;
}

static void warn_of_withheld(const struct connection *list, struct result *result)
{
    static const char *const reasons[] = { no_requests, no_replies, guessed, coarse };

    for (size_t i = 0; i < ARRAY_SIZE(reasons); i++) {
        size_t count = COUNT(c, list, withheld_reason(c, result->trial) == reasons[i]);

        if (count)
            result_warning(result, textf("Connections whose %s withheld: %zu, because %s.",
                                         reasons[i] == coarse ? "round trip is"
                                                              : "loss, timeouts and round trip are",
                                         count, reasons[i]));
    }
}

struct connection_counts connections_tabulate(const struct connection *list, struct result *result)
{
    json_t *rows = json_array(),
           *sums = json_pack("{sI}", "connections", (json_int_t)result->trial->flow_count);
    struct connection_counts totals = { 0 };

    EACH (c, list) {
        if (json_array_size(rows) < ROWS_MAX)
            json_array_append_new(rows, row_json(c, result->trial));
        for (size_t i = 0; i < ARRAY_SIZE(columns); i++)
            if (!columns[i].needs_replies || !connection_obstacle(c))
                *(uint64_t *)((char *)&totals + columns[i].offset) +=
                    count_in(&c->counts, &columns[i]);
    }
    for (size_t i = 0; list && i < ARRAY_SIZE(columns); i++)
        json_object_set_new(sums, columns[i].name,
                            json_integer((json_int_t)count_in(&totals, &columns[i])));
    result_section(result, "connections", rows);
    result_section(result, "connection_totals", sums);
    warn_of_withheld(list, result);
    if (totals.missed_by_capture)
        result_warning(result,
                       textf("Packets that the capture itself missed: %" PRIu64 ". They were "
                             "acknowledged, so the network did not lose them; rates read low.",
                             totals.missed_by_capture));
    return totals;
}
