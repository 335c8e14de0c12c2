#include "analyzer/switch/passages.h"

#include <errno.h>
#include <stdlib.h>

#include "analyzer/switch/baseline.h"
#include "common/plan/plan.h"
#include "common/roce/psn.h"

#define ROOM_FIRST 64U
#define REORDER_MAX (1U << 17) /* a PSN further ahead than this was not sent by the plan */

struct flow_index {
    bool followed;
    uint32_t *slots; /* by packet number: the index in `sent` plus 1, or 0 */
    size_t room;
    uint32_t sent_count;
    uint32_t arrived_end; /* the highest slot that arrived */
};

/* Returns the array with room for element `index`; NULL leaves it as it was. */
static void *with_room(void *array, size_t *room, size_t index, size_t element_bytes)
{
    size_t wanted = max_u64(max_u64(2 * *room, index + 1), ROOM_FIRST);
    void *grown;

    if (index < *room)
        return array;
    if (!(grown = realloc(array, wanted * element_bytes)))
        return NULL;

    *room = wanted;
    return grown;
}

/* Keeps the two large arrays, since fresh pages cost more than all the arithmetic. */
static void empty(struct passages *passages)
{
    for (size_t i = 0; i < passages->flow_count; i++)
        free(passages->flows[i].slots);
    free(passages->flows);
    *passages = (struct passages){ .sent = passages->sent,
                                   .sent_room = passages->sent_room,
                                   .arrivals = passages->arrivals,
                                   .arrival_room = passages->arrival_room };
}

void passages_close(void *state)
{
    struct passages *passages = state;

    empty(passages);
    free(passages->sent);
    free(passages->arrivals);
}

int passages_begin(void *state, const struct source_trial *trial)
{
    struct passages *passages = state;

    empty(passages);
    if (!(passages->flows = calloc(trial->flow_count + 1, sizeof(*passages->flows))))
        return -ENOMEM;
    passages->flow_count = trial->flow_count;
    for (size_t i = 0; i < trial->flow_count; i++) {
        const struct plan_flow *flow = &trial->plan->flows[i];
        const struct flow_conf *conf = &trial->plan->groups[flow->group].conf;

        /* Only in open loop does a PSN name one transmission. */
        passages->flows[i].followed = conf->open_loop && !conf->crowd &&
                                      flow->end[SIDE_REQUESTER].emulated &&
                                      flow->end[SIDE_RESPONDER].emulated;
    }
    return 0;
}

static int add_sent(struct passages *passages, const struct record *record, uint32_t number)
{
    struct flow_index *flow = &passages->flows[record->flow];
    size_t old_room = flow->room;
    struct passage *sent;
    uint32_t *slots;

    if (passages->sent_count == PASSAGES_MAX) {
        passages->left_out++;
        return 0;
    }
    if (number > flow->sent_count + REORDER_MAX)
        return 0;
    if (!(slots = with_room(flow->slots, &flow->room, number, sizeof(*slots))))
        return -ENOMEM;
    memset(slots + old_room, 0, (flow->room - old_room) * sizeof(*slots));
    flow->slots = slots;
    if (slots[number])
        return 0;
    sent = with_room(passages->sent, &passages->sent_room, passages->sent_count, sizeof(*sent));
    if (!sent)
        return -ENOMEM;
    passages->sent = sent;
    sent[passages->sent_count++] = (struct passage){ .sent_ns = (int64_t)record->time_ns,
                                                     .flow = (uint16_t)record->flow,
                                                     .wire_bytes = record->wire_bytes,
                                                     .sent_tos = record->tos };
    slots[number] = (uint32_t)passages->sent_count;
    flow->sent_count++;
    passages->frame_bytes = (uint32_t)max_u64(passages->frame_bytes, record->wire_bytes);
    return 0;
}

/* Pairing waits for the end, because on another host's clock an arrival can precede its start. */
static int add_arrival(struct passages *passages, const struct record *record, uint32_t number)
{
    struct arrival *arrivals;

    if (passages->left_out >= PASSAGES_MAX || passages->arrival_count >= 2 * (size_t)PASSAGES_MAX)
        return 0;
    arrivals = with_room(passages->arrivals, &passages->arrival_room, passages->arrival_count,
                         sizeof(*arrivals));
    if (!arrivals)
        return -ENOMEM;
    passages->arrivals = arrivals;
    arrivals[passages->arrival_count++] =
        (struct arrival){ (int64_t)record->time_ns, number, (uint16_t)record->flow, record->tos };
    return 0;
}

int passages_records(void *state, const struct source_trial *trial, const struct record *records,
                     size_t count)
{
    struct passages *passages = state;
    int rc = 0;

    for (const struct record *record = records; !rc && record < records + count; record++) {
        if (!record_on_wire(record) || record->flow == FLOW_NONE || !record_is_data(record) ||
            record->flags & RECORD_REVERSE || !passages->flows[record->flow].followed)
            continue;

        uint32_t number = (record->psn - trial->flows[record->flow].first_psn) & PSN_MASK;

        rc = record->kind == RECORD_SENT ? add_sent(passages, record, number)
                                         : add_arrival(passages, record, number);
    }
    return rc;
}

static void pair(struct passages *passages)
{
    size_t kept = 0;

    for (size_t i = 0; i < passages->arrival_count; i++) {
        struct arrival arrival = passages->arrivals[i];
        struct flow_index *flow = &passages->flows[arrival.flow];
        uint32_t slot = arrival.packet < flow->room ? flow->slots[arrival.packet] : 0;
        struct passage *packet = slot ? &passages->sent[slot - 1] : NULL;

        if (!packet || packet->fate == PASSAGE_ARRIVED)
            continue;
        packet->fate = PASSAGE_ARRIVED;
        packet->wait_ns = arrival.time_ns - packet->sent_ns;
        packet->arrived_tos = arrival.tos;
        packet->overtaken = slot < flow->arrived_end;
        flow->arrived_end = (uint32_t)max_u64(flow->arrived_end, slot);
        arrival.packet = slot - 1;
        passages->arrivals[kept++] = arrival;
    }
    passages->arrival_count = kept;
}

/* A missing packet is lost if a later one of its QP came, or if the path had fallen silent. */
static void find_losses(struct passages *passages, const struct source_trial *trial)
{
    size_t count = passages->arrival_count;
    uint64_t last_ns = count ? (uint64_t)passages->arrivals[count - 1].time_ns : 0;
    bool drained = trial->complete && !passages->left_out &&
                   last_ns < time_add(trial->stop_ns, trial->plan->linger_ns / 2);

    for (size_t i = 0; i < passages->sent_count; i++) {
        struct passage *packet = &passages->sent[i];

        if (packet->fate != PASSAGE_ARRIVED &&
            (drained || i < passages->flows[packet->flow].arrived_end))
            packet->fate = PASSAGE_LOST;
    }
}

int passages_settle(struct passages *passages, const struct source_trial *trial,
                    struct result *result)
{
    if (passages->left_out)
        result_warning(result, text_json("Delay, loss and marks cover the first %u packets of "
                                         "trial %u.",
                                         PASSAGES_MAX, trial->index));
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
