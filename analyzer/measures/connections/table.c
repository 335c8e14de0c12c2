/* The per-connection table. A figure that the capture cannot support is null, with the reason. */
#include <inttypes.h>
#include <math.h>

#include "analyzer/measures/connections/listing.h"

#define ROWS_MAX 256U
#define ROUND_TRIP_TICKS_MIN 4.0
#define WARNED_REASONS 4U

static const char no_requests[] = "the capture holds none of their requests";
static const char no_replies[] = "the capture holds none of their replies";
static const char unreliable[] = "UC and UD have no acknowledgements";
static const char guessed[] = "their directions were paired by order alone";
static const char coarse[] = "the timestamps are too coarse for their round trip";

const char *listed_obstacle(const struct listed *listed)
{
    const struct connection *c = listed->connection;

    if (!c->used.started)
        return no_requests;
    if (!c->reliable)
        return unreliable;
    if (!connection_has_replies(c))
        return no_replies;
    return listed->notes->guessed ? guessed : NULL;
}

static json_t *address_json(const struct roce_ip *ip)
{
    char text[ROCE_IP_TEXT_MAX];

    return json_string(roce_ip_format(ip, text));
}

struct phrase listed_name(const struct listed *listed)
{
    char requester[ROCE_IP_TEXT_MAX], responder[ROCE_IP_TEXT_MAX];
    struct phrase name;

    snprintf(name.text, sizeof(name.text), "%s to %s QP %u",
             roce_ip_format(&listed->flow->requester_ip, requester),
             roce_ip_format(&listed->flow->responder_ip, responder), listed->flow->responder_qpn);
    return name;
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
    double packets =
        (double)(c->counts.frames[PACKET_REQUEST] + c->counts.frames[PACKET_READ_RESPONSE]);

    if (span_ns < 2 * ROUND_TRIP_TICKS_MIN * (double)trial->resolution_ns)
        return json_null();
    /* The span holds one gap fewer than packets. */
    return number_json(round((double)c->counts.data_bytes * (1 - 1 / packets) * 8e9 / span_ns));
}

static uint64_t frames_of(const struct connection_counts *counts)
{
    uint64_t frames = 0;

    for (enum packet_type type = 0; type < PACKET_TYPES; type++)
        frames += counts->frames[type];
    return frames;
}

#define COUNTS 17U

struct count {
    const char *name;
    uint64_t value;
    bool needs_replies;
};

static void list_counts(const struct connection *c, struct count counts[COUNTS])
{
    const struct connection_counts *n = &c->counts;
    const struct count all[COUNTS] = {
        { "frames", frames_of(n), false },
        { "data_bytes", n->data_bytes, false },
        { "messages", n->messages, false },
        { "lost", n->lost, true },
        { "missed_by_capture", connection_missed(c), true },
        { "naks", n->naks, false },
        { "resends", n->resends, false },
        { "timeouts", n->timeouts, true },
        { "duplicates", n->duplicates, false },
        { "reordered", n->reordered, false },
        { "rnr_naks", n->rnr_naks, false },
        { "rnr_wait_ns", n->rnr_wait_ns, false },
        { "ce", n->ce, false },
        { "cnps", n->frames[PACKET_CNP] + n->frames[PACKET_REQUESTER_CNP], false },
        { "icrc_good", n->icrc_good, false },
        { "icrc_bad", n->icrc_bad, false },
        { "icrc_not_captured", frames_of(n) - n->icrc_good - n->icrc_bad, false },
    };

    memcpy(counts, all, sizeof(all));
}

static const char *withheld_reason(const struct listed *listed, const struct source_trial *trial)
{
    const char *obstacle = listed_obstacle(listed);

    return !obstacle && round_trip_is_coarse(listed->connection, trial) ? coarse : obstacle;
}

static json_t *row_json(const struct listed *listed, const struct source_trial *trial)
{
    const struct connection *c = listed->connection;
    const struct trace_flow *flow = listed->flow;
    const char *withheld = withheld_reason(listed, trial);
    struct count counts[COUNTS];
    json_t *row =
        json_pack("{so si so si si so so so}", "requester", address_json(&flow->requester_ip),
                  "requester_qpn", flow->requester_qpn, "responder",
                  address_json(&flow->responder_ip), "responder_qpn", flow->responder_qpn,
                  "src_port", flow->src_port, "rate", rate_json(c, trial), "round_trip_ns",
                  withheld ? json_null() : round_trip_json(c), "dscp", dscp_json(c));

    list_counts(c, counts);
    for (size_t i = 0; i < COUNTS; i++)
        json_object_set_new(row, counts[i].name,
                            counts[i].needs_replies && listed_obstacle(listed)
                                ? json_null()
                                : json_integer((json_int_t)counts[i].value));
    json_object_set_new(row, "withheld", json_string(withheld));
    return row;
}

static json_t *totals_json(const struct listing *listing)
{
    json_t *totals = json_pack("{sI}", "connections", (json_int_t)listing->count);
    struct count counts[COUNTS];
    uint64_t sums[COUNTS] = { 0 };

    for (size_t n = 0; n < listing->count; n++) {
        bool blind = listed_obstacle(&listing->items[n]);

        list_counts(listing->items[n].connection, counts);
        for (size_t i = 0; i < COUNTS; i++)
            sums[i] += counts[i].needs_replies && blind ? 0 : counts[i].value;
    }
    for (size_t i = 0; listing->count && i < COUNTS; i++)
        json_object_set_new(totals, counts[i].name, json_integer((json_int_t)sums[i]));
    return totals;
}

static void warn_of_withheld(const struct listing *listing, struct result *result)
{
    static const char *const reasons[WARNED_REASONS] = { no_requests, no_replies, guessed, coarse };
    size_t counts[WARNED_REASONS] = { 0 };

    for (size_t n = 0; n < listing->count; n++) {
        const char *reason = withheld_reason(&listing->items[n], listing->trial);

        for (size_t i = 0; i < WARNED_REASONS; i++)
            counts[i] += reason == reasons[i];
    }
    for (size_t i = 0; i < WARNED_REASONS; i++)
        if (counts[i])
            result_warning(result, textf("Connections whose %s withheld: %zu, because %s.",
                                         reasons[i] == coarse ? "round trip is"
                                                              : "loss, timeouts and round trip are",
                                         counts[i], reasons[i]));
}

void listing_tabulate(const struct listing *listing, struct result *result)
{
    json_t *rows = json_array(), *totals = totals_json(listing);
    uint64_t missed = member_count(totals, "missed_by_capture");

    for (size_t i = 0; i < min_u64(listing->count, ROWS_MAX); i++)
        json_array_append_new(rows, row_json(&listing->items[i], listing->trial));
    result_section(result, "connections", rows);
    result_section(result, "connection_totals", totals);
    warn_of_withheld(listing, result);
    if (missed)
        result_warning(result,
                       textf("Packets that the capture itself missed: %" PRIu64 ". They were "
                             "acknowledged, so the network did not lose them; rates read low.",
                             missed));
}
