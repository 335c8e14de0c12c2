/* Carries out what rx asks of tx, each event at its own time. */

#include <rte_ring_elem.h>

#include "tx-engine/emit.h"
#include "tx-engine/sources.h"

#define INBOX_EVENTS 32U

struct inbox {
    struct tx_source source;
    struct plan_addresses unannounced;
    uint32_t next, count;
    struct lane_event events[INBOX_EVENTS];
};

static void answer_neighbour(struct engine *engine, struct tx_wire *wire,
                             const struct neighbour_query *query, struct send_time departure)
{
    uint8_t *frame = template_buffer(templates_head(&wire->templates));

    pacer_commit_any(&engine->turn, wire, 0, neighbour_build_answer(frame, query, &wire->port->mac),
                     departure.at_ps);
    if (roce_ip_is_set(&query->asker))
        slot_count(engine->stage->slot, COUNTER_NEIGHBOUR_ANSWERS, 1);
}

static void tell_requester(struct engine *engine, const struct lane_event *event, uint64_t at_ps)
{
    struct requester *qp = &engine->requesters[event->flow];
    const struct plan_group *group = engine_group(engine, event->flow);
    bool had_failed = qp->state == REQUESTER_FAILED;

    if (event->kind == EVENT_ACKED)
        requester_on_ack(qp, group, event->psn, event->syndrome, at_ps / PS_PER_NS);
    else
        requester_on_read_data(qp, group, event->psn, at_ps / PS_PER_NS);
    timers_note(engine, event->flow, had_failed, at_ps);
}

static bool joins_reads(const struct engine *engine, const struct lane_event *event)
{
    return event->kind == EVENT_SERVE_READ ||
           (event->kind == EVENT_REPLY &&
            engine_group(engine, event->flow)->conf.verb == ROCE_VERB_READ);
}

static void serve_event(struct engine *engine, struct tx_source *source, struct send_time departure)
{
    struct inbox *inbox = (struct inbox *)source;
    const struct lane_event *event = &inbox->events[inbox->next++];

    departure.late_ps = 0; /* a reply has no plan to be late for */
    if (event->kind == EVENT_NEIGHBOUR)
        answer_neighbour(engine, source->wire, &event->query, departure);
    else if (!engine->timers)
        return; /* the trial has not begun: this is about no packet of its flows */
    else if (event->kind == EVENT_FIRST_PACKET)
        timed_cnps_begin(engine, event->flow, ns_to_ps(event->seq));
    else if (event->kind == EVENT_CNP)
        emit_cnp(engine, event->flow, departure);
    else if (joins_reads(engine, event))
        reads_accept(engine, event);
    else if (event->kind == EVENT_REPLY)
        emit_ack(engine, event->flow, event->seq, event->syndrome, event->msn, event->injected,
                 departure);
    else
        tell_requester(engine, event, departure.at_ps);
}

static uint32_t fetch(struct engine *engine, struct inbox *inbox)
{
    const struct stage *stage = engine->stage;

    if (!inbox->unannounced.count)
        return rte_ring_sc_dequeue_burst_elem(stage->control->events[stage->lane], inbox->events,
                                              sizeof(struct lane_event), INBOX_EVENTS, NULL);

    const struct plan_end *end = inbox->unannounced.ends[--inbox->unannounced.count];

    inbox->events[0] = (struct lane_event){
        .kind = EVENT_NEIGHBOUR,
        .port = end->device,
        .query = { .target = end->ip,
                   .tagged = engine->plan->vlan != 0,
                   .vlan_tci = plan_vlan_tci(engine->plan, 0) },
    };
    return 1;
}

uint64_t inbox_refresh(struct engine *engine)
{
    struct inbox *inbox = engine->inbox;

    inbox->source.due_ps = TIME_NEVER;
    if (inbox->next == inbox->count) {
        inbox->next = 0;
        inbox->count = fetch(engine, inbox);
        if (!inbox->count)
            return TIME_NEVER;
    }
    const struct lane_event *event = &inbox->events[inbox->next];
    bool sends =
        event->kind == EVENT_NEIGHBOUR || event->kind == EVENT_CNP || event->kind == EVENT_REPLY;

    /* In virtual time rx may be adding later events right now; they must change nothing yet. */
    uint64_t heard_ns = event->time_ns + engine->virtual_lead_ns;

    if (ns_to_ps(heard_ns) < engine->turn.until_ps) {
        /* A reply's record never ties with that of the packet which it answers. */
        inbox->source.due_ps = ns_to_ps(event->time_ns + sends);
        inbox->source.wire = sends ? &engine->wires[event->port] : NULL;
    }
    return heard_ns;
}

void inbox_announce(struct engine *engine)
{
    plan_list_addresses(engine->plan, engine->stage->control->host, engine->stage->lane,
                        &engine->inbox->unannounced);
}

void inbox_open(struct engine *engine)
{
    engine->inbox = engine_add_source(engine, sizeof(struct inbox),
                                      &(struct tx_source){ .serve = serve_event });
}
