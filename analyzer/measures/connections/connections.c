/* The measure that follows each connection of a capture. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "analyzer/core/measure.h"
#include "analyzer/measures/connections/listing.h"
#include "analyzer/source/capture/pairing.h"

#define FLOWS_WITH_SERIES 1024U
#define CURVES_MAX 8U
#define FRAMES_PER_BIN 50U
#define BINS_MIN 16U

struct connections {
    struct connection *rows; /* zeroed pages cost nothing until a flow uses them */
    size_t flow_count;
    struct series bytes[FLOWS_WITH_SERIES];
    struct responder_host hosts[CAPTURE_FLOWS_MAX];
};

static int connections_begin(void *state, const struct source_trial *trial)
{
    struct connections *all = state;

    (void)trial;
    all->rows = calloc(CAPTURE_FLOWS_MAX, sizeof(*all->rows));
    return all->rows ? 0 : -ENOMEM;
}

static int connections_records(void *state, const struct source_trial *trial,
                               const struct record *records, size_t count)
{
    struct connections *all = state;

    all->flow_count = trial->flow_count;
    for (const struct record *record = records; record < records + count; record++) {
        if (record->flow == FLOW_NONE)
            continue;
        if (connection_see(&all->rows[record->flow], trial, record))
            return -ENOMEM;
        if (record->flow < FLOWS_WITH_SERIES && record_is_data(record))
            series_add(&all->bytes[record->flow], record->time_ns, record->wire_bytes);
    }
    return 0;
}

static uint64_t troubles(const struct connection *c)
{
    return c->counts.naks + c->counts.timeouts + c->counts.rnr_naks + c->counts.icrc_bad;
}

static int compare_listed(const void *first, const void *second)
{
    const struct listed *a = first, *b = second;
    uint64_t a_bytes = a->connection->counts.data_bytes, b_bytes = b->connection->counts.data_bytes;

    if (troubles(a->connection) != troubles(b->connection))
        return troubles(a->connection) > troubles(b->connection) ? -1 : 1;
    if (a_bytes != b_bytes)
        return a_bytes > b_bytes ? -1 : 1;
    return a->index < b->index ? -1 : 1;
}

static void draw(struct connections *all, const struct listing *listing, struct result *result)
{
    uint64_t end_ns = listing->trial->stop_ns, width_ns = 0;
    json_t *chart = NULL;

    for (size_t i = 0, curves = 0; end_ns && i < listing->count && curves < CURVES_MAX; i++) {
        const struct listed *listed = &listing->items[i];
        const uint64_t *frames = listed->connection->counts.frames;
        uint64_t packets = frames[PACKET_REQUEST] + frames[PACKET_READ_RESPONSE];

        if (listed->index >= FLOWS_WITH_SERIES || packets < 2)
            continue;
        if (!curves++) {
            chart = chart_add(result, "Rate of each connection",
                              "The first eight in the table of connections, resends included.",
                              (struct axis){ "time", "ns", false },
                              (struct axis){ "rate", "bit/s", false });
            width_ns = max_u64(end_ns / max_u64(packets / FRAMES_PER_BIN, BINS_MIN),
                               listing->trial->resolution_ns);
        }
        series_fit(&all->bytes[listed->index], end_ns, width_ns);
        chart_rate(chart, listed_name(listed).text, &all->bytes[listed->index], end_ns, 8);
    }
}

static void offer_headline(const struct listing *listing, struct result *result)
{
    const json_t *totals = json_object_get(result->sections, "connection_totals");
    uint64_t lost = member_count(totals, "lost"), waits = member_count(totals, "rnr_naks");
    size_t judged = 0;

    for (size_t i = 0; i < listing->count; i++)
        judged += !listed_obstacle(&listing->items[i]);
    if (!judged)
        result_headline(result, "no RC connection shows both its directions for sure, so "
                                "loss cannot be judged");
    else if (lost || waits || member_count(totals, "timeouts"))
        result_headline(result, textf("connections met loss or waits (packets lost: %" PRIu64
                                      ", timeouts: %" PRIu64 ", RNR NAKs: %" PRIu64 ")",
                                      lost, member_count(totals, "timeouts"), waits));
    else
        result_headline(result, textf("no transport fault shows on the %zu connection%s seen "
                                      "in both directions",
                                      judged, judged == 1 ? "" : "s"));
}

static int connections_end(void *state, const struct source_trial *trial, struct result *result)
{
    struct connections *all = state;
    struct listing listing = { trial, calloc(trial->flow_count + 1, sizeof(struct listed)),
                               trial->flow_count, all->hosts, false };
    int rc;

    if (!listing.items)
        return -ENOMEM;
    for (size_t i = 0; i < listing.count; i++) {
        struct responder_host *host = &all->hosts[trial->flows[i].receiver];

        connection_end(&all->rows[i]);
        listing.items[i] =
            (struct listed){ &all->rows[i], &trial->flows[i], &trial->notes->flows[i], i };
        host->answers |= connection_has_replies(&all->rows[i]);
        host->sends_cnp |= all->rows[i].counts.frames[PACKET_CNP] > 0;
        listing.any_cnp |= host->sends_cnp;
    }
    qsort(listing.items, listing.count, sizeof(*listing.items), compare_listed);
    listing_tabulate(&listing, result);
    listing_report_timeouts(&listing, result);
    listing_find_faults(&listing, result);
    listing_judge_harm(&listing, result);
    offer_headline(&listing, result);
    draw(all, &listing, result);
    rc = listing_describe_traffic(&listing, result);
    free(listing.items);
    return rc;
}

static void connections_close(void *state)
{
    struct connections *all = state;

    for (size_t i = 0; i < all->flow_count; i++)
        psn_set_free(&all->rows[i].used);
    free(all->rows);
}

const struct measure measure_connections = {
    .name = "connections",
    .evidence = EVIDENCE_CAPTURE,
    .state_bytes = sizeof(struct connections),
    .begin_trial = connections_begin,
    .records = connections_records,
    .end_trial = connections_end,
    .close = connections_close,
};
