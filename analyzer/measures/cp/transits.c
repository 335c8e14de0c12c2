#include "analyzer/measures/cp/transits.h"

#include "analyzer/measures/cp/baseline.h"
#include "common/roce/psn.h"

#define PACKETS_MAX UINT32_MAX /* what a slot can name */
#define REORDER_MAX (1U << 17) /* a PSN further ahead than this was not sent by the plan */
#define QUEUES_AT_ONCE 16U     /* arrivals from each queue lead to another place in `sent` */

struct flow_index {
    bool followed;
    struct spool slots;   /* uint32_t by packet number: the index in `sent` plus 1, or 0 */
    uint64_t next_number; /* after the highest that was sent, kept or not */
    uint32_t arrived_end; /* the highest slot that arrived */
};

int transits_leave(void *state)
{
    struct transits *transits = state;
    int lists_rc = pager_close(&transits->lists), indexes_rc = pager_close(&transits->indexes);

    g_free(transits->flows);
    *transits = (struct transits){ 0 };
    return lists_rc ? lists_rc : indexes_rc;
}

int transits_begin(void *state, const struct source_trial *trial)
{
    struct transits *transits = state;

    pager_open(&transits->lists, QUEUES_AT_ONCE);
    pager_open(&transits->indexes, trial->flow_count);
    transits->flows = g_new0(struct flow_index, trial->flow_count);
    transits->sent.pager = transits->arrivals.pager = &transits->lists;
    transits->flow_count = trial->flow_count;
    for (uint32_t i = 0; i < trial->flow_count; i++) {
        const struct plan_flow *flow = &trial->plan->flows[i];
        const struct flow_conf *conf = judged_conf(trial, i);
        bool ours = !conf->crowd && flow->end[SIDE_REQUESTER].emulated &&
                    flow->end[SIDE_RESPONDER].emulated;

        transits->flows[i].slots.pager = &transits->indexes;
        /* Only in open loop does a PSN name one transmission. */
        transits->flows[i].followed = ours && conf->open_loop;
        transits->closed_loop |= ours && !conf->open_loop;
    }
    return 0;
}

static bool lacks_room(const struct transits *transits)
{
    return transits->lists.spill.full || transits->indexes.spill.full;
}

static bool is_full(const struct transits *transits)
{
    return lacks_room(transits) || transits->sent.count == PACKETS_MAX;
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

static void add_sent(struct transits *transits, const struct record *record, uint64_t number)
{
    struct flow_index *flow = &transits->flows[record->flow];
    uint32_t slot = (uint32_t)transits->sent.count + 1;

    if (number > flow->next_number + REORDER_MAX)
        return;
    flow->next_number = max_u64(flow->next_number, number + 1);
    transits->cut |= is_full(transits);
    if (transits->cut || slot_of(flow, number))
        return;
    *transits_edit(transits, slot - 1) = (struct transit){ .sent_ns = (int64_t)record->time_ns,
                                                           .flow = (uint16_t)record->flow,
                                                           .wire_bytes = record->wire_bytes,
                                                           .sent_tos = record->tos };
    spool_put(&flow->slots, number, &slot, sizeof(slot));
    transits->frame_bytes = (uint32_t)max_u64(transits->frame_bytes, record->wire_bytes);
}

/* Pairing waits for the end, because on another host's clock an arrival can precede its start. */
static void add_arrival(struct transits *transits, const struct record *record, uint64_t number)
{
    if (!is_full(transits) || number < transits->flows[record->flow].slots.count)
        *transits_edit_arrival(transits, transits->arrivals.count) =
            (struct transit_arrival){ (int64_t)record->time_ns, (uint32_t)number,
                                      (uint16_t)record->flow, record->tos };
}

int transits_records(void *state, const struct source_trial *trial, const struct record *records,
                     size_t count)
{
    struct transits *transits = state;

    for (const struct record *record = records; record < records + count; record++) {
        if (!record_on_wire(record) || record->flow == FLOW_NONE || !record_is_data(record) ||
            record->flags & RECORD_REVERSE || !transits->flows[record->flow].followed)
            continue;

        uint64_t number = packet_number(&transits->flows[record->flow],
                                        record->psn - trial->flows[record->flow].first_psn);

        if (record->kind == RECORD_SENT)
            add_sent(transits, record, number);
        else
            add_arrival(transits, record, number);
    }
    return transits->lists.error ? transits->lists.error : transits->indexes.error;
}

static void pair(struct transits *transits, const struct baseline *baseline)
{
    size_t kept = 0;

    for (size_t i = 0; i < transits->arrivals.count; i++) {
        struct transit_arrival arrival = transits_arrival(transits, i);
        struct flow_index *flow = &transits->flows[arrival.flow];
        uint32_t slot = slot_of(flow, arrival.packet);
        struct transit *packet;

        if (!slot || (packet = transits_edit(transits, slot - 1))->fate == TRANSIT_ARRIVED)
            continue;
        packet->fate = TRANSIT_ARRIVED;
        packet->wait_ns = arrival.time_ns - packet->sent_ns;
        packet->arrived_tos = arrival.tos;
        packet->overtaken = slot < flow->arrived_end;
        baseline_add_to_drift(baseline, packet);
        flow->arrived_end = (uint32_t)max_u64(flow->arrived_end, slot);
        *transits_edit_arrival(transits, kept++) =
            (struct transit_arrival){ arrival.time_ns, slot - 1, arrival.flow, arrival.tos };
    }
    transits->arrivals.count = kept;
}

/* A missing packet is lost if a later one of its QP came, or if the path had fallen silent. */
static void find_waits_and_losses(struct transits *transits, const struct source_trial *trial,
                                  const struct baseline *baseline)
{
    size_t count = transits->arrivals.count;
    uint64_t last_ns = count ? (uint64_t)transits_arrival(transits, count - 1).time_ns : 0;
    bool drained = trial->complete && !transits->cut &&
                   last_ns < time_add(trial->stop_ns, trial->plan->linger_ns / 2);

    for (size_t i = 0; i < transits->sent.count; i++) {
        struct transit *packet = transits_edit(transits, i);
        struct class_transit *class = &transits->classes[transit_dscp(packet)];

        if (packet->fate == TRANSIT_ARRIVED) {
            packet->wait_ns = baseline_wait_ns(baseline, packet);
            histogram_add(&class->waits, (uint64_t)packet->wait_ns);
            class->marked += transit_marked(packet);
            class->overtaken += packet->overtaken;
        } else if (drained || i < transits->flows[packet->flow].arrived_end) {
            packet->fate = TRANSIT_LOST;
            class->lost++;
        }
    }
}

static void settle(struct transits *transits, const struct source_trial *trial)
{
    struct baseline baseline = baseline_open(transits, trial);

    transits->classes = TRIAL_ARRAY(struct class_transit, DSCP_COUNT);
    pair(transits, &baseline);
    baseline_fit_drifts(&baseline);
    for (size_t i = 0; i < transits->sent.count; i++) {
        struct transit packet = transits_sent(transits, i);

        if (packet.fate == TRANSIT_ARRIVED)
            baseline_add_to_offset(&baseline, &packet);
    }
    find_waits_and_losses(transits, trial, &baseline);
    if (transits->arrivals.count)
        baseline_describe(&baseline, transits);
}

void transits_settle(struct transits *transits, const struct source_trial *trial,
                     struct result *result)
{
    const char *remedy = lacks_room(transits) ? "; " SPILL_REMEDY : "";

    if (transits->cut) {
        result_warning(result,
                       textf("Delay, loss and marks cover the first %zu packets of trial %u%s.",
                             transits->sent.count, trial->index, remedy));
        result_undecided(result, textf("only the first %zu packets of trial %u were judged%s",
                                       transits->sent.count, trial->index, remedy));
    }
    if (transits->closed_loop && transits->sent.count)
        result_warning(result, "Delay, loss and marks cover only the flows in open loop.");
    else if (transits->closed_loop)
        result_undecided(result, TRANSITS_CLOSED_LOOP);
    if (!transits->classes)
        settle(transits, trial);
}
