/*
 * What becomes of a spread flow's QPs. One that loses its link or its peer gives up the messages
 * that are not acknowledged, keeps its PSNs, and goes on from them when the path returns.
 */
#include "tx-engine/sources.h"
#include "tx-engine/spread/spread.h"

#define SILENT_TIMEOUTS 2 /* one may be a lost packet */

static struct spread_path *path_of(const struct engine *engine, uint32_t flow)
{
    return &engine->spread->flows[flow].path;
}

static bool is_silent(const struct spread_path *path)
{
    return path->timeouts >= SILENT_TIMEOUTS;
}

static uint32_t timeouts_allowed(const struct engine *engine, uint32_t flow)
{
    return (uint32_t)max_u64(engine_group(engine, flow)->spread.retries + 1, SILENT_TIMEOUTS);
}

static void log_change(struct engine *engine, uint32_t flow, enum link_change_kind kind,
                       uint64_t time_ps)
{
    const struct plan_flow *planned = &engine->plan->flows[flow];

    link_log_add(&engine->stage->control->links.logs[1 + engine->stage->lane],
                 (struct link_change){
                     .time_ns = ps_to_ns(max_u64(time_ps, engine->start_ps)),
                     .start_ns = ps_to_ns(engine->start_ps),
                     .trial = engine->plan->trial,
                     .kind = (uint8_t)kind,
                     .port = planned->end[SIDE_REQUESTER].device,
                     .peer = planned->end[SIDE_RESPONDER].ip,
                 });
}

/* A silent QP resends its oldest packet at each timeout, and so learns of its peer's return. */
static void set_limit(struct engine *engine, uint32_t flow, uint64_t time_ps)
{
    const struct plan_group *group = engine_group(engine, flow);
    const struct spread_path *path = path_of(engine, flow);
    struct requester *qp = &engine->requesters[flow];
    uint64_t limit = is_silent(path) ? qp->acked + 1 : path->dealt * group->message_packets;

    requester_cap(qp, group, path->unplugged ? 0 : limit);
    streams_wake(engine, flow, time_ps);
}

bool path_is_open(const struct engine *engine, uint32_t flow)
{
    const struct spread_path *path = path_of(engine, flow);

    return !path->unplugged && !path->failed && path->dealt - path->done < path->room &&
           !engine->spread->silent[engine_peer_row(engine, flow)];
}

bool path_deal(struct engine *engine, uint32_t flow, uint64_t time_ps)
{
    struct spread_path *path = path_of(engine, flow);
    bool repeat = path->dealt++ < path->moved_below;

    set_limit(engine, flow, time_ps);
    return !repeat;
}

static uint64_t owned_between(const struct spread_path *path, uint64_t from, uint64_t until)
{
    return excess_u64(until, max_u64(from, path->moved_below));
}

static void move_messages_off(struct engine *engine, uint32_t flow)
{
    const struct plan_group *group = engine_group(engine, flow);
    struct requester *qp = &engine->requesters[flow];
    struct spread_path *path = path_of(engine, flow);
    uint64_t moved = owned_between(path, path->done, path->dealt);

    requester_rewind(qp, group);
    path->moved_below = (qp->sent + group->message_packets - 1) / group->message_packets;
    path->dealt = path->done;
    path->room = 1;
    engine->spread->flows[spread_first_flow(engine, flow)].bundle.moved += moved;
    engine_count(engine, flow, COUNTER_SPREAD_MOVED, moved);
}

static void join(struct engine *engine, uint32_t flow)
{
    const struct plan_end *ends = engine->plan->flows[flow].end;

    port_loads_join(&engine->spread->ports, ends[SIDE_REQUESTER].device);
    port_loads_join(&engine->spread->peers, ends[SIDE_RESPONDER].device);
}

static void forget_timeouts(struct engine *engine, uint32_t flow, uint64_t time_ps)
{
    struct spread *spread = engine->spread;
    struct spread_path *path = path_of(engine, flow);
    uint16_t row = engine_peer_row(engine, flow);
    bool was_silent = is_silent(path);

    spread->exhausted[row] -= path->timeouts >= timeouts_allowed(engine, flow);
    path->timeouts = 0;
    if (!was_silent || --spread->silent[row])
        return;
    log_change(engine, flow, CHANGE_PEER_UP, time_ps);
    join(engine, flow);
    spread_wake_all(engine, time_ps);
}

static void take_acks(struct engine *engine, uint32_t flow, uint64_t time_ps)
{
    const struct plan_group *group = engine_group(engine, flow);
    struct spread_path *path = path_of(engine, flow);

    path->heard = engine->requesters[flow].acked;

    uint64_t done = path->heard / group->message_packets;

    engine_count(engine, flow, COUNTER_SPREAD_DELIVERED, owned_between(path, path->done, done));
    /* An ACK that was on its way when they moved can cover messages that are no longer dealt. */
    engine_count(engine, flow, COUNTER_SPREAD_REPEATED, excess_u64(done, path->dealt));
    path->room = (uint32_t)min_u64(path->room + done - path->done, group->conf.depth);
    path->done = done;
    path->dealt = max_u64(path->dealt, done);
    forget_timeouts(engine, flow, time_ps);
}

void spread_note(struct engine *engine, uint32_t flow, uint64_t time_ps)
{
    const struct requester *qp = &engine->requesters[flow];
    struct spread_path *path = path_of(engine, flow);

    if (qp->acked > path->heard)
        take_acks(engine, flow, time_ps);
    if (qp->state == REQUESTER_FAILED && !path->failed) {
        path->failed = true;
        forget_timeouts(engine, flow, time_ps);
        move_messages_off(engine, flow);
        log_change(engine, flow, CHANGE_QP_FAILED, time_ps);
    }
    set_limit(engine, flow, time_ps);
    spread_wake(engine, flow, time_ps);
}

void spread_time_out(struct engine *engine, uint32_t flow, uint64_t time_ps)
{
    struct spread *spread = engine->spread;
    struct spread_path *path = path_of(engine, flow);
    uint16_t row = engine_peer_row(engine, flow);

    if (++path->timeouts == SILENT_TIMEOUTS) {
        move_messages_off(engine, flow);
        if (!spread->silent[row]++) {
            log_change(engine, flow, CHANGE_PEER_DOWN, time_ps);
            engine_count(engine, flow, COUNTER_PEER_DOWNS, 1);
        }
    }
    if (path->timeouts == timeouts_allowed(engine, flow) && !spread->exhausted[row]++)
        spread_wake_all(engine, time_ps);
}

void paths_check_any_left(struct engine *engine, uint32_t first_flow, uint64_t time_ps)
{
    struct spread *spread = engine->spread;
    uint32_t end = first_flow + plan_group_paths(engine_group(engine, first_flow));

    for (uint32_t f = first_flow; f < end; f++)
        if (!path_of(engine, f)->unplugged && !path_of(engine, f)->failed &&
            !spread->exhausted[engine_peer_row(engine, f)])
            return;
    if (!spread->gave_up)
        log_change(engine, first_flow, CHANGE_NONE_LEFT, time_ps);
    spread->gave_up = true;
}

/* A link that is down on another host shows only as silence. */
static bool lacks_link(const struct engine *engine, const struct plan_end *end)
{
    return end->emulated && end->host == engine->stage->control->host &&
           engine->links_down >> end->device & 1;
}

void spread_follow_links(struct engine *engine, uint64_t time_ps)
{
    engine->links_down = engine->stage->control->links.down;
    for (uint32_t f = 0; f < engine->plan->flow_count; f++) {
        const struct plan_end *ends = engine->plan->flows[f].end;
        struct spread_path *path = path_of(engine, f);
        bool unplugged = lacks_link(engine, &ends[0]) || lacks_link(engine, &ends[1]);

        if (!spread_is_ours(engine, f) || unplugged == path->unplugged)
            continue;
        path->unplugged = unplugged;
        if (unplugged)
            move_messages_off(engine, f);
        else
            join(engine, f);
        set_limit(engine, f, time_ps);
    }
    spread_wake_all(engine, time_ps);
}
