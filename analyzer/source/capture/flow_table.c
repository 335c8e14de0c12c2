#include "analyzer/source/capture/flow_table.h"

void flow_table_init(struct flow_table *table)
{
    direction_table_init(&table->senders, CAPTURE_FLOWS_MAX);
    direction_table_init(&table->receivers, CAPTURE_FLOWS_MAX);
}

void flow_table_free(struct flow_table *table)
{
    direction_table_free(&table->senders);
    direction_table_free(&table->receivers);
}

static struct trace_flow *add_flow(struct flow_table *table, const struct roce_ip *requester,
                                   const struct roce_ip *responder)
{
    if (table->count == CAPTURE_FLOWS_MAX)
        return NULL;
    table->flows[table->count] = (struct trace_flow){
        .requester_ip = *requester,
        .responder_ip = *responder,
        .sender = (uint16_t)direction_table_add(&table->senders,
                                                &(struct direction_key){ .src = *requester }),
        .receiver = (uint16_t)direction_table_add(&table->receivers,
                                                  &(struct direction_key){ .dst = *responder }),
    };
    return &table->flows[table->count++];
}

/* The flow whose requests go in `direction`. It takes over that of replies which came first. */
static struct trace_flow *request_flow(struct flow_table *table, struct direction *direction)
{
    const struct direction *peer = direction->peer;
    struct trace_flow *flow = direction->request_flow;

    if (!flow) {
        flow = peer && peer->lone_reply_flow
                   ? peer->lone_reply_flow
                   : add_flow(table, &direction->key->src, &direction->key->dst);
        if (!flow)
            return NULL;
        direction->request_flow = flow;
    }
    flow->requester_qpn = peer ? peer->key->dest_qp : direction->key->src_qp;
    flow->responder_qpn = direction->key->dest_qp;
    flow->first_psn = direction->first_psn;
    flow->src_port = direction->src_port;
    table->notes[flow - table->flows] = direction->notes;
    table->notes[flow - table->flows].reply_hop_limit = peer ? peer->notes.hop_limit : 0;
    direction->request_flow_number = (uint32_t)(flow - table->flows);
    direction->described = true;
    return flow;
}

static struct trace_flow *reply_flow(struct flow_table *table, struct direction *direction)
{
    if (direction->peer)
        return request_flow(table, direction->peer);
    table->lone_replies++;
    if (!direction->lone_reply_flow) {
        direction->lone_reply_flow = add_flow(table, &direction->key->dst, &direction->key->src);
        if (direction->lone_reply_flow)
            direction->lone_reply_flow->requester_qpn = direction->key->dest_qp;
    }
    return direction->lone_reply_flow;
}

uint32_t flow_table_find(struct flow_table *table, struct direction *direction, bool reverse)
{
    const struct trace_flow *flow =
        reverse ? reply_flow(table, direction) : request_flow(table, direction);

    return flow ? (uint32_t)(flow - table->flows) : FLOW_NONE;
}

void flow_table_note_echoes(struct flow_table *table, const struct pairing *pairing)
{
    for (const struct direction *direction = pairing->directions;
         direction < pairing->directions + pairing->direction_count; direction++)
        if (direction->sets_becn && direction->peer) {
            if (direction->request_flow)
                table->notes[direction->request_flow - table->flows].echoes_marks = true;
            if (direction->peer->request_flow)
                table->notes[direction->peer->request_flow - table->flows].echoes_marks = true;
        }
}
