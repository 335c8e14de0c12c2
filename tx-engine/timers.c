/* The requesters' deadlines, found by a scan so that no packet touches a timer queue. */

#include "tx-engine/sources.h"

#define SCAN_NS_PER_QP 100 /* the least time between scans, so that they stay a small load */

struct timers {
    struct tx_source source;
    uint64_t shortest_ns; /* no timer that starts after a scan can expire sooner than this */
    uint32_t flow_count;
    uint32_t flows[];
};

void timers_note(struct engine *engine, uint32_t flow, bool had_failed, uint64_t time_ps)
{
    const struct requester *qp = &engine->requesters[flow];

    if (!had_failed && qp->state == REQUESTER_FAILED)
        engine_count(engine, flow, COUNTER_TX_QP_FAILURES, 1);
    if (qp->state == REQUESTER_RNR_WAIT)
        engine->timers->due_ps = min_u64(engine->timers->due_ps, ns_to_ps(qp->deadline_ns));
    if (engine_spreads(engine, flow))
        spread_note(engine, flow, time_ps);
    else
        streams_wake(engine, flow, time_ps);
}

static void time_out(struct engine *engine, uint32_t flow, uint64_t time_ps)
{
    engine_count(engine, flow, COUNTER_TX_TIMEOUTS, 1);
    if (engine_spreads(engine, flow))
        spread_time_out(engine, flow, time_ps);
}

static void serve_scan(struct engine *engine, struct tx_source *source, struct send_time departure)
{
    struct timers *timers = (struct timers *)source;
    uint64_t now_ns = departure.at_ps / PS_PER_NS;
    uint64_t next_ns = time_add(now_ns, timers->shortest_ns);

    for (uint32_t i = 0; i < timers->flow_count; i++) {
        uint32_t flow = timers->flows[i];
        struct requester *qp = &engine->requesters[flow];

        if (departure.at_ps >= engine->stop_ps && !engine_spreads(engine, flow))
            continue;
        if (qp->deadline_ns <= now_ns) {
            if (engine_spreads(engine, flow))
                qp->retries = 0; /* a spread flow gives up only when all its paths are silent */
            if (requester_on_deadline(qp, engine_group(engine, flow)))
                time_out(engine, flow, departure.at_ps);
            timers_note(engine, flow, false, departure.at_ps);
        }
        next_ns = min_u64(next_ns, qp->deadline_ns);
    }
    source->due_ps = ns_to_ps(max_u64(next_ns, now_ns + timers->flow_count * SCAN_NS_PER_QP));
}

void timers_open(struct engine *engine)
{
    const struct plan *plan = engine->plan;
    struct timers *timers = engine_add_source(
        engine, sizeof(*timers) + plan->flow_count * sizeof(timers->flows[0]),
        &(struct tx_source){
            .stimulus = true, .finishes = plan_spreads(plan), .serve = serve_scan });

    engine->timers = &timers->source;
    timers->shortest_ns = TIME_NEVER;
    for (uint32_t f = 0; f < plan->flow_count; f++) {
        const struct flow_conf *conf = &engine_group(engine, f)->conf;

        if (!engine_owns(engine, f, SIDE_REQUESTER) || conf->open_loop)
            continue;
        timers->flows[timers->flow_count++] = f;
        if (conf->ack_timeout)
            timers->shortest_ns =
                min_u64(timers->shortest_ns, roce_ack_timeout_ns(conf->ack_timeout));
    }
    timers->source.due_ps = engine_time_ps(engine, timers->shortest_ns);
}
