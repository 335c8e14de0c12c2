/* Deals a spread group's messages at its rate, each to the best port and peer address. */
#include "tx-engine/spread/spread.h"

#include <glib.h>

#include "tx-engine/sources.h"
#include "tx-engine/stream.h"

/* A READ is one packet, whose gap is that of all its responses. 0 while the stream is silent. */
static uint64_t message_gap_ps(const struct stream *stream)
{
    const uint64_t *gap_ps = stream->gap_ps;
    uint64_t packets = stream->group->message_packets;

    if (packets == 1 || stream->group->conf.verb == ROCE_VERB_READ)
        return gap_ps[PLACE_FIRST];

    double sum_ps = (double)gap_ps[PLACE_FIRST] +
                    (double)(packets - 2) * (double)gap_ps[PLACE_MIDDLE] +
                    (double)gap_ps[PLACE_LAST];

    return (uint64_t)min_double(sum_ps, 1e18);
}

static double pinned_bps(const struct engine *engine, uint32_t port, uint64_t time_ps)
{
    double bps = 0;

    for (uint32_t g = 0; g < engine->plan->group_count; g++) {
        const struct stream *stream = engine->streams[g][port];

        if (stream && !stream->group->conf.spread && stream->source.due_ps != TIME_NEVER &&
            stream->start_ps <= time_ps)
            bps += (double)stream->message_wire_bytes * 8e12 / (double)message_gap_ps(stream);
    }
    return bps;
}

/* Returns the flow whose QP is to carry the bundle's next message, or FLOW_NONE. */
static uint32_t choose_path(struct engine *engine, uint32_t first, uint64_t time_ps)
{
    const struct plan *plan = engine->plan;
    const uint8_t *distance = engine->stage->control->links.distance[engine->stage->lane];
    uint32_t end = first + plan_group_paths(engine_group(engine, first));
    struct port_offer ports[HOST_PORTS_MAX] = { { 0 } }, peers[HOST_PORTS_MAX] = { { 0 } };
    uint32_t flows[HOST_PORTS_MAX];

    for (uint32_t f = first; f < end; f++) {
        uint32_t port = plan->flows[f].end[SIDE_REQUESTER].device;

        if (!ports[port].open && path_is_open(engine, f))
            ports[port] =
                (struct port_offer){ true, distance[port], pinned_bps(engine, port, time_ps) };
    }
    int port = port_choose(&engine->spread->ports, ports, plan->numa_range);

    for (uint32_t f = first; f < end; f++) {
        uint32_t peer = plan->flows[f].end[SIDE_RESPONDER].device;

        if (plan->flows[f].end[SIDE_REQUESTER].device == port && path_is_open(engine, f)) {
            peers[peer].open = true;
            flows[peer] = f;
        }
    }
    int peer = port_choose(&engine->spread->peers, peers, 0);

    return peer < 0 ? FLOW_NONE : flows[peer];
}

static void deal(struct engine *engine, struct dealer *dealer, struct spread_bundle *bundle,
                 uint32_t flow)
{
    const struct plan_end *ends = engine->plan->flows[flow].end;
    uint64_t bytes = dealer->stream->message_wire_bytes;

    port_loads_add(&engine->spread->ports, ends[SIDE_REQUESTER].device, bytes);
    port_loads_add(&engine->spread->peers, ends[SIDE_RESPONDER].device, bytes);
    if (!path_deal(engine, flow, dealer->next_ps)) {
        engine_count(engine, flow, COUNTER_SPREAD_REPEATED, 1);
    } else if (bundle->moved) {
        bundle->moved--;
    } else {
        bundle->fresh--;
        engine_count(engine, flow, COUNTER_SPREAD_SENT, 1);
    }
    dealer->next_ps = time_add(dealer->next_ps, message_gap_ps(dealer->stream));
}

static void serve_dealer(struct engine *engine, struct tx_source *source,
                         struct send_time departure)
{
    struct dealer *dealer = (struct dealer *)source;
    uint32_t first = dealer->ready[dealer->head++ & dealer->mask];
    struct spread_bundle *bundle = &engine->spread->flows[first].bundle;
    uint64_t at_ps = departure.at_ps;

    bundle->queued = false;
    if (dealer_has_work(engine, dealer, bundle, at_ps)) {
        port_loads_age(&engine->spread->ports, at_ps);
        port_loads_age(&engine->spread->peers, at_ps);

        uint32_t flow = choose_path(engine, first, at_ps);

        if (flow == FLOW_NONE) {
            slot_count(engine->stage->slot, COUNTER_SPREAD_WAITS, 1);
            paths_check_any_left(engine, first, at_ps);
        } else {
            uint64_t behind_ps = CATCH_UP_PACKETS * dealer->stream->gap_ps[PLACE_MIDDLE];

            dealer->next_ps = max_u64(dealer->next_ps, excess_u64(at_ps, behind_ps));
            deal(engine, dealer, bundle, flow);
            dealer_enqueue(dealer, bundle, first);
        }
    }
    dealer_note_due(dealer);
}

void spread_set_rate(struct engine *engine, uint32_t g, uint64_t rate_bps, uint64_t time_ps)
{
    struct dealer *dealer = engine->spread ? engine->spread->dealers[g] : NULL;

    if (!dealer)
        return;
    dealer->paused = !rate_bps;
    dealer->next_ps = min_u64(dealer->next_ps, time_add(max_u64(time_ps, dealer->stream->start_ps),
                                                        message_gap_ps(dealer->stream)));
    spread_wake_group(engine, dealer->group, time_ps);
    dealer_note_due(dealer);
}

static struct dealer *add_dealer(struct engine *engine, const struct stream *stream)
{
    const struct plan_group *group = stream->group;
    uint32_t places = rte_align32pow2(group->flow_count);
    struct dealer *dealer = engine_add_source(
        engine, sizeof(*dealer) + places * sizeof(dealer->ready[0]),
        &(struct tx_source){ .stimulus = true, .finishes = true, .serve = serve_dealer });

    dealer->group = group;
    dealer->stream = stream;
    dealer->mask = places - 1;
    dealer->paused = !group->rate_bps;
    dealer->next_ps = stream->start_ps;
    dealer->stop_ps = engine_time_ps(engine, group->conf.stop_ns);
    return dealer;
}

static void open_flow(struct engine *engine, uint32_t flow)
{
    const struct plan_flow *planned = &engine->plan->flows[flow];
    const struct plan_group *group = engine_group(engine, flow);
    struct dealer **dealer = &engine->spread->dealers[planned->group];

    if (!*dealer)
        *dealer = add_dealer(engine,
                             engine->streams[planned->group][planned->end[SIDE_REQUESTER].device]);
    engine->spread->flows[flow].path.room = group->conf.depth;
    engine->spread->flows[flow].bundle.fresh =
        group->spread.messages ? group->spread.messages : UINT64_MAX;
    requester_cap(&engine->requesters[flow], group, 0);
}

void spread_open(struct engine *engine)
{
    const struct plan *plan = engine->plan;
    uint64_t largest_bytes = 1;

    if (!plan_spreads(plan))
        return;
    engine->spread =
        g_malloc0(sizeof(struct spread) + plan->flow_count * sizeof(struct spread_flow));
    for (uint32_t f = 0; f < plan->flow_count; f++)
        if (spread_is_ours(engine, f))
            open_flow(engine, f);
    for (uint32_t g = 0; g < plan->group_count; g++)
        if (engine->spread->dealers[g])
            largest_bytes =
                max_u64(largest_bytes, engine->spread->dealers[g]->stream->message_wire_bytes);
    engine->spread->ports = engine->spread->peers = port_loads_new(plan->link_bps, largest_bytes);
    spread_follow_links(engine, engine->start_ps);
}
