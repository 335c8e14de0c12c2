#include "tx-engine/verbs/replay.h"

#include <glib.h>

#include "common/util/sort.h"

#define RECENT 16U /* a wait for anything older is long over, and has no reaction left */

struct replay_flow;

/* A flow's completions, or its arrivals at the responder. */
struct replay_events {
    uint64_t count;
    uint64_t times_ns[RECENT];
    struct replay_flow *waiters;
};

/* While it has requests left, it is either in the queue of those due, or among some waiters. */
struct replay_flow {
    struct request_cursor cursor;
    uint64_t posted;
    uint64_t due_ns; /* of its next post, once that is queued; until then, of its last */
    uint64_t turn;   /* of its last post; of two that are due together, the earlier goes first */
    bool held;
    struct replay_flow *next_waiter;
    struct replay_events events[WAIT_KINDS];
};

struct replay {
    const struct plan *plan;
    struct replay_flow *flows;
    GSequence *due;
    uint64_t now_ns; /* never falls, so posts come in order of time */
    uint64_t under_way, turns;
    uint32_t unfinished, waiting; /* flows */
    bool ended;
    bool two_ways; /* a NIC may send for its own requests and for others' READs: half for each */
    double paid_ns[HOST_NICS_MAX];
};

static int sooner(const void *a, const void *b, void *unused)
{
    const struct replay_flow *x = a, *y = b;

    (void)unused;
    return x->due_ns != y->due_ns ? COMPARE(x->due_ns, y->due_ns) : COMPARE(x->turn, y->turn);
}

/* Returns false, and joins the waiters, if there have been too few. Else raises `*time_ns`. */
static bool has_come(struct replay *replay, struct replay_flow *flow, struct replay_events *events,
                     uint64_t count, uint64_t *time_ns)
{
    if (events->count < count) {
        flow->next_waiter = events->waiters;
        events->waiters = flow;
        replay->waiting++;
        return false;
    }
    if (events->count - count < RECENT)
        *time_ns = max_u64(*time_ns, events->times_ns[count % RECENT]);
    return true;
}

/* The gap counts from when the last post was due, so that our own lateness does not add up. */
static void schedule(struct replay *replay, struct replay_flow *flow)
{
    const struct plan *plan = replay->plan;
    const struct request_conf *request = flow->cursor.request;
    uint64_t waited_ns = 0, room_ns = 0;

    if (!request)
        return;

    uint32_t depth = plan->groups[plan->flows[request->qp].group].conf.depth;

    for (enum wait_kind kind = 0; kind < WAIT_KINDS; kind++) {
        struct request_wait wait = request->waits[kind];

        if (wait.count && !has_come(replay, flow, &replay->flows[wait.qp].events[kind],
                                    (uint64_t)wait.count + flow->cursor.repeat, &waited_ns))
            return;
    }
    if (flow->posted >= depth &&
        !has_come(replay, flow, &flow->events[WAIT_COMPLETED], flow->posted + 1 - depth, &room_ns))
        return;
    flow->due_ns = max_u64(max_u64(time_add(flow->due_ns, request->gap_ns), room_ns),
                           waited_ns ? waited_ns + request->reaction_ns : 0);
    g_sequence_insert_sorted(replay->due, flow, sooner, NULL);
}

struct replay *replay_open(const struct plan *plan, uint32_t host)
{
    if (!plan->workload.request_count)
        return NULL;

    struct replay *replay = g_new0(struct replay, 1);
    g_autofree struct request_cursor *cursors = g_malloc_n(plan->flow_count, sizeof(*cursors));

    replay->plan = plan;
    replay->flows = g_new0(struct replay_flow, plan->flow_count);
    replay->due = g_sequence_new(NULL);
    for (uint32_t i = 1; i < plan->workload.request_count; i++)
        replay->two_ways |=
            (plan->requests[i].verb == REQUEST_READ) != (plan->requests->verb == REQUEST_READ);
    workload_rewind(plan, cursors);
    for (uint32_t i = 0; i < plan->flow_count; i++) {
        if (plan->flows[i].end[SIDE_REQUESTER].host != host || !cursors[i].request)
            continue;
        replay->flows[i].cursor = cursors[i];
        replay->flows[i].turn = ++replay->turns;
        replay->unfinished++;
        schedule(replay, &replay->flows[i]);
    }
    return replay;
}

void replay_close(struct replay *replay)
{
    if (!replay)
        return;
    g_sequence_free(replay->due);
    g_free(replay->flows);
    g_free(replay);
}

uint64_t replay_wake_ns(const struct replay *replay)
{
    GSequenceIter *first = g_sequence_get_begin_iter(replay->due);

    return g_sequence_iter_is_end(first) ? TIME_NEVER
                                         : ((struct replay_flow *)g_sequence_get(first))->due_ns;
}

/* Returns false, and queues it for later, if its NIC has used up limits.rate. */
static bool pay(struct replay *replay, struct replay_flow *flow)
{
    const struct plan *plan = replay->plan;
    const struct request_conf *request = flow->cursor.request;
    double *paid_ns = &replay->paid_ns[plan->flows[request->qp].end[SIDE_REQUESTER].device];
    /* A READ's data leaves the peer, which every other node may be reading too. */
    double share = (request->verb == REQUEST_READ ? plan->workload.node_count - 1 : 1) *
                   (replay->two_ways ? 2 : 1);

    if (!plan->workload.limit_bps)
        return true;
    if (*paid_ns >= (double)replay->now_ns + 1) {
        flow->due_ns = (uint64_t)*paid_ns;
        flow->held = true;
        g_sequence_insert_sorted(replay->due, flow, sooner, NULL);
        return false;
    }
    *paid_ns = MAX(*paid_ns, (double)replay->now_ns) +
               share * (double)workload_wire_bytes(plan, request->bytes) * 8e9 /
                   (double)plan->workload.limit_bps;
    return true;
}

bool replay_take(struct replay *replay, uint64_t now_ns, uint64_t until_ns,
                 struct workload_post *post)
{
    replay->now_ns = max_u64(replay->now_ns, now_ns);
    while (max_u64(replay_wake_ns(replay), replay->now_ns) < until_ns) {
        GSequenceIter *first = g_sequence_get_begin_iter(replay->due);
        struct replay_flow *flow = g_sequence_get(first);

        g_sequence_remove(first);
        replay->now_ns = max_u64(replay->now_ns, flow->due_ns);
        if (!flow->cursor.request || !pay(replay, flow))
            continue;
        *post = (struct workload_post){ replay->now_ns, flow->posted++, flow->cursor.request->qp,
                                        flow->cursor.request, flow->held };
        flow->held = false;
        flow->turn = ++replay->turns;
        replay->under_way++;
        workload_advance(replay->plan, &flow->cursor);
        replay->unfinished -= !flow->cursor.request;
        schedule(replay, flow);
        return true;
    }
    return false;
}

static void add_event(struct replay *replay, struct replay_events *events, uint64_t time_ns)
{
    struct replay_flow *waiter = events->waiters;

    events->times_ns[++events->count % RECENT] = time_ns;
    events->waiters = NULL;
    while (waiter) {
        struct replay_flow *next = waiter->next_waiter;

        replay->waiting--;
        schedule(replay, waiter);
        waiter = next;
    }
}

uint64_t replay_complete(struct replay *replay, uint32_t flow, uint64_t time_ns, bool failed)
{
    struct replay_flow *own = &replay->flows[flow];

    if (failed && own->cursor.request) {
        own->cursor.request = NULL;
        replay->unfinished--;
    }
    replay->under_way--;
    add_event(replay, &own->events[WAIT_COMPLETED], time_ns);
    return own->events[WAIT_COMPLETED].count - 1;
}

void replay_receive(struct replay *replay, uint32_t flow, uint64_t time_ns)
{
    add_event(replay, &replay->flows[flow].events[WAIT_RECEIVED], time_ns);
}

bool replay_awaits(const struct replay *replay)
{
    return replay->under_way || replay->waiting;
}

bool replay_just_ended(struct replay *replay)
{
    bool was = replay->ended;

    replay->ended = !replay->under_way && !replay->unfinished;
    return replay->ended && !was;
}
