#include "analyzer/measures/cp/transits.h"

#include <errno.h>
#include <stdlib.h>

#include "analyzer/measures/cp/baseline.h"
#include "common/plan/plan.h"
#include "common/roce/psn.h"

#define PACKETS_MAX UINT32_MAX /* what a slot can name */
#define REORDER_MAX (1U << 17) /* a PSN further ahead than this was not sent by the plan */
#define QUEUES_AT_ONCE 16U     /* arrivals from each queue lead to another place in `sent` */

struct flow_index {
    bool followed;
    struct spool slots;   /* uint32_t by packet number: the index in `sent` plus 1, or 0 */
    uint64_t next_number; /* after the highest that was sent, kept or not */
    uint32_t sent_count;
    uint32_t arrived_end; /* the highest slot that arrived */
};

int passages_leave(void *state)
{
    struct passages *passages = state;
    int lists_rc = pager_close(&passages->lists), indexes_rc = pager_close(&passages->indexes);

    free(passages->flows);
    *passages = (struct passages){ 0 };
    return lists_rc ? lists_rc : indexes_rc;
}

int passages_begin(void *state, const struct source_trial *trial)
{
    struct passages *passages = state;

    if (pager_open(&passages->lists, QUEUES_AT_ONCE) ||
        pager_open(&passages->indexes, trial->flow_count) ||
        !(passages->flows = calloc(trial->flow_count + 1, sizeof(*passages->flows))))
        return -ENOMEM;
    passages->sent.pager = passages->arrivals.pager = &passages->lists;
    passages->flow_count = trial->flow_count;
    for (size_t i = 0; i < trial->flow_count; i++) {
        const struct plan_flow *flow = &trial->plan->flows[i];
        const struct flow_conf *conf = &trial->plan->groups[flow->group].conf;

        passages->flows[i].slots.pager = &passages->indexes;
        /* Only in open loop does a PSN name one transmission. */
        passages->flows[i].followed = conf->open_loop && !conf->crowd &&
                                      flow->end[SIDE_REQUESTER].emulated &&
                                      flow->end[SIDE_RESPONDER].emulated;
    }
    return 0;
}

static bool lacks_room(const struct passages *passages)
{
    return passages->lists.spill.full || passages->indexes.spill.full;
}

static bool is_full(const struct passages *passages)
{
    return lacks_room(passages) || passages->sent.count == PACKETS_MAX;
}

/* PSNs wrap, so of the packets that have this one it is the nearest to the flow's latest. */
static uint64_t packet_number(const struct flow_index *flow, uint32_t psns_from_first)
{
    int64_t number =
        (int64_t)flow->next_number + psn_diff(psns_from_first, (uint32_t)flow->next_number);

    return (uint64_t)(number < 0 ? number + PSN_MASK + 1 : number);
}

static uint32_t slot_of(const struct flow_index *flow, uint64_t number)
{
    uint32_t slot;

    spool_get(&flow->slots, number, &slot, sizeof(slot));
    return slot;
}

static void add_sent(struct passages *passages, const struct record *record, uint64_t number)
{
    struct flow_index *flow = &passages->flows[record->flow];
    uint32_t slot = (uint32_t)passages->sent.count + 1;
    struct passage packet = { .sent_ns = (int64_t)record->time_ns,
                              .flow = (uint16_t)record->flow,
                              .wire_bytes = record->wire_bytes,
                              .sent_tos = record->tos };

    if (number > flow->next_number + REORDER_MAX)
        return;
    flow->next_number = max_u64(flow->next_number, number + 1);
    passages->cut |= is_full(passages);
    if (passages->cut || slot_of(flow, number))
        return;
    spool_append(&passages->sent, &packet, sizeof(packet));
    spool_put(&flow->slots, number, &slot, sizeof(slot));
    flow->sent_count++;
    passages->frame_bytes = (uint32_t)max_u64(passages->frame_bytes, record->wire_bytes);
}

/* Pairing waits for the end, because on another host's clock an arrival can precede its start. */
static void add_arrival(struct passages *passages, const struct record *record, uint64_t number)
{
    struct arrival arrival = { (int64_t)record->time_ns, (uint32_t)number, (uint16_t)record->flow,
                               record->tos };

    if (!is_full(passages) || number < passages->flows[record->flow].slots.count)
        spool_append(&passages->arrivals, &arrival, sizeof(arrival));
}

int passages_records(void *state, const struct source_trial *trial, const struct record *records,
                     size_t count)
{
    struct passages *passages = state;

    for (const struct record *record = records; record < records + count; record++) {
        if (!record_on_wire(record) || record->flow == FLOW_NONE || !record_is_data(record) ||
            record->flags & RECORD_REVERSE || !passages->flows[record->flow].followed)
            continue;

        uint64_t number = packet_number(&passages->flows[record->flow],
                                        record->psn - trial->flows[record->flow].first_psn);

        if (record->kind == RECORD_SENT)
            add_sent(passages, record, number);
        else
            add_arrival(passages, record, number);
    }
    return passages->lists.error ? passages->lists.error : passages->indexes.error;
}

static void pair(struct passages *passages)
{
    size_t kept = 0;

    for (size_t i = 0; i < passages->arrivals.count; i++) {
        struct arrival arrival = passages_arrival(passages, i);
        struct flow_index *flow = &passages->flows[arrival.flow];
        uint32_t slot = slot_of(flow, arrival.packet);
        struct passage packet;

        if (!slot || (packet = passages_sent(passages, slot - 1)).fate == PASSAGE_ARRIVED)
            continue;
        packet.fate = PASSAGE_ARRIVED;
        packet.wait_ns = arrival.time_ns - packet.sent_ns;
        packet.arrived_tos = arrival.tos;
        packet.overtaken = slot < flow->arrived_end;
        flow->arrived_end = (uint32_t)max_u64(flow->arrived_end, slot);
        arrival.packet = slot - 1;
        passages_update(passages, arrival.packet, &packet);
        spool_put(&passages->arrivals, kept++, &arrival, sizeof(arrival));
    }
    passages->arrivals.count = kept;
}

/* A missing packet is lost if a later one of its QP came, or if the path had fallen silent. */
static void find_losses(struct passages *passages, const struct source_trial *trial)
{
    size_t count = passages->arrivals.count;
    uint64_t last_ns = count ? (uint64_t)passages_arrival(passages, count - 1).time_ns : 0;
    bool drained = trial->complete && !passages->cut &&
                   last_ns < time_add(trial->stop_ns, trial->plan->linger_ns / 2);

    if (count == passages->sent.count)
        return;
    for (size_t i = 0; i < passages->sent.count; i++) {
        struct passage packet = passages_sent(passages, i);

        if (packet.fate == PASSAGE_ARRIVED ||
            (!drained && i >= passages->flows[packet.flow].arrived_end))
            continue;
        packet.fate = PASSAGE_LOST;
        passages_update(passages, i, &packet);
    }
}

int passages_settle(struct passages *passages, const struct source_trial *trial,
                    struct result *result)
{
    const char *remedy = lacks_room(passages) ? "; " SPILL_REMEDY : "";

    if (passages->cut) {
        result_warning(result,
                       textf("Delay, loss and marks cover the first %zu packets of trial %u%s.",
                             passages->sent.count, trial->index, remedy));
        result_undecided(result, textf("only the first %zu packets of trial %u were judged%s",
                                       passages->sent.count, trial->index, remedy));
    }
    pair(passages);
    find_losses(passages, trial);
    return baseline_remove(passages, trial);
}

uint16_t passages_main_sender(const struct passages *passages, const struct source_trial *trial)
{
    uint64_t counts[SCENARIO_SENDERS_MAX] = { 0 };
    uint16_t most = 0;

    for (size_t i = 0; i < passages->flow_count; i++) {
        uint16_t sender = trial->flows[i].sender % SCENARIO_SENDERS_MAX;

        counts[sender] += passages->flows[i].sent_count;
        if (counts[sender] > counts[most])
            most = sender;
    }
    return most;
}
