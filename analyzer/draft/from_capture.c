/*
 * A capture's messages as a workload. The wire shows when a message left, and not when it was
 * posted. So one that follows on the heels of the last belongs to its burst, and is posted with it;
 * one that follows promptly on the last one's answer waits for that; any other keeps its distance.
 */
#include <math.h>

#include "analyzer/draft/sources.h"
#include "analyzer/source/channel.h"
#include "common/roce/psn.h"

#define MTU_USUAL_BYTES 1024U
#define CAPTURE_DEPTH 128U

struct message {
    int verb;
    uint32_t first_psn;
    bool sized; /* by a RETH */
    uint64_t bytes, packets;
    uint64_t first_ns, last_ns; /* of its packets */
};

struct captured_qp {
    bool begun, open; /* the latter: `current` lacks its last packet */
    uint32_t qp, next_psn;
    uint32_t largest_bytes; /* of a packet's payload */
    struct message current, previous;
    uint64_t messages;
    uint64_t posted_ns;   /* of the previous, as the replay would have it */
    uint64_t answered_ns; /* likewise; 0 until then */
};

struct capture_watch {
    const struct source_trial *trial;
    struct draft *draft;
    GArray *flows;
    uint64_t start_ns;
    bool full_packet; /* one has shown the MTU */
};

static uint32_t header_bytes(const struct capture_watch *watch, const struct record *frame)
{
    return watch->trial->notes->flows[frame->flow].framing_bytes +
           roce_opcodes[frame->opcode].extension_bytes;
}

static void post(struct capture_watch *watch, struct captured_qp *flow)
{
    const struct message *now = &flow->current, *before = &flow->previous;
    struct request_conf request = { .qp = flow->qp,
                                    .verb = now->verb,
                                    .bytes = (uint32_t)min_u64(now->bytes, UINT32_MAX) };
    /* Coarse timestamps can make a pause of one step out of none. */
    uint64_t pause_ns = excess_u64(now->first_ns, before->last_ns + watch->trial->resolution_ns);
    bool answered = flow->answered_ns && flow->answered_ns <= now->first_ns;

    if (!flow->messages) {
        request.gap_ns = now->first_ns - watch->start_ns;
    } else if (answered &&
               now->first_ns - flow->answered_ns <= flow->answered_ns - before->first_ns &&
               flow->messages < INT32_MAX) {
        request.waits[WAIT_COMPLETED] = (struct request_wait){ flow->qp, (uint32_t)flow->messages };
        request.reaction_ns = now->first_ns - flow->answered_ns;
    } else if (before->packets < 2 ||
               pause_ns * (before->packets - 1) > 2 * (before->last_ns - before->first_ns)) {
        request.gap_ns = now->first_ns - flow->posted_ns;
    }
    if (request.gap_ns || request.waits[WAIT_COMPLETED].count || !flow->messages)
        flow->posted_ns = now->first_ns;
    draft_post(watch->draft, request, now->first_ns);
    draft_qp(watch->draft, flow->qp)->bytes += request.bytes;
    flow->messages++;
    flow->previous = *now;
    flow->answered_ns = 0;
    flow->open = false;
}

static int verb_of(uint8_t opcode)
{
    if (roce_is(opcode, ROCE_IS_WRITE))
        return roce_is(opcode, ROCE_HAS_IMM) ? REQUEST_WRITE_IMM : REQUEST_WRITE;
    return roce_is(opcode, ROCE_IS_SEND) ? REQUEST_SEND : REQUEST_READ;
}

/* A packet that is sent again is the network's doing, and no part of the load. */
static void take_request(struct capture_watch *watch, struct captured_qp *flow,
                         const struct record *frame)
{
    uint32_t payload_bytes = frame->wire_bytes - MIN(frame->wire_bytes, header_bytes(watch, frame));
    int32_t skipped = flow->begun ? psn_diff(frame->psn, flow->next_psn) : 0;
    struct message *now = &flow->current;

    if (!flow->begun) {
        flow->qp = draft_add_qp(watch->draft, (struct draft_qp){ .dscp = frame->tos >> 2U });
        watch->draft->not_ect &= !(frame->tos & ROCE_CE);
        watch->start_ns = min_u64(watch->start_ns, frame->time_ns);
    }
    flow->begun = true;
    if (skipped < 0)
        return;
    flow->next_psn = psn_add(frame->psn, 1);
    if (flow->open && roce_is(frame->opcode, ROCE_IS_FIRST))
        post(watch, flow);
    if (!flow->open)
        *now = (struct message){ .first_psn = frame->psn, .first_ns = frame->time_ns };
    else if (!now->sized) /* packets that were lost before the tap, or by it */
        now->bytes += (uint64_t)skipped * flow->largest_bytes;
    flow->open = true;
    flow->largest_bytes = MAX(flow->largest_bytes, payload_bytes);
    now->verb = verb_of(frame->opcode);
    now->packets++;
    now->last_ns = frame->time_ns;
    now->sized |= roce_is(frame->opcode, ROCE_HAS_RETH);
    if (roce_is(frame->opcode, ROCE_HAS_RETH))
        now->bytes = frame->aux;
    else if (!now->sized)
        now->bytes += roce_is(frame->opcode, ROCE_HAS_ATOMIC) ? ATOMIC_BYTES : payload_bytes;
    if (roce_is(frame->opcode, ROCE_IS_LAST) || now->verb == REQUEST_READ)
        post(watch, flow);
}

/* The least MTU that holds the payload; a packet that is not a message's last shows it exactly. */
static void take_mtu(struct capture_watch *watch, const struct record *frame)
{
    bool full = !roce_is(frame->opcode, ROCE_IS_LAST);
    uint32_t mtu_bytes = full ? 256 : MTU_USUAL_BYTES;

    if (watch->full_packet || !roce_is(frame->opcode, ROCE_HAS_PAYLOAD))
        return;
    while (mtu_bytes < ROCE_MTU_MAX && mtu_bytes + header_bytes(watch, frame) < frame->wire_bytes)
        mtu_bytes *= 2;
    watch->draft->mtu_bytes = full ? mtu_bytes : MAX(watch->draft->mtu_bytes, mtu_bytes);
    watch->full_packet = full;
}

/* A READ takes a PSN for each response, so one that is resumed in its middle is no new request. */
static void take_full_response(const struct capture_watch *watch, struct captured_qp *flow,
                               const struct record *frame)
{
    const struct message *read = &flow->previous;
    /* The two directions' framing may differ by a tag. */
    double payload_bytes = fmax((double)frame->wire_bytes - header_bytes(watch, frame), 256);
    double packets = ceil((double)read->bytes / exp2(round(log2(payload_bytes))));
    uint32_t end_psn = psn_add(read->first_psn, (uint32_t)packets);

    if (flow->messages && read->verb == REQUEST_READ && psn_diff(end_psn, flow->next_psn) > 0)
        flow->next_psn = end_psn;
}

static void take_frame(struct capture_watch *watch, const struct record *frame)
{
    if (frame->flow >= watch->flows->len)
        g_array_set_size(watch->flows, frame->flow + 1);

    struct captured_qp *flow = &g_array_index(watch->flows, struct captured_qp, frame->flow);

    take_mtu(watch, frame);
    if (!(frame->flags & RECORD_REVERSE) && roce_is(frame->opcode, ROCE_IS_REQUEST) &&
        !roce_is(frame->opcode, ROCE_HAS_DETH)) {
        take_request(watch, flow, frame);
    } else if (frame->opcode == ROCE_READ_FIRST || frame->opcode == ROCE_READ_MIDDLE) {
        take_full_response(watch, flow, frame);
    } else if (frame->flags & RECORD_REVERSE && flow->messages && !flow->open &&
               !flow->answered_ns && roce_is(frame->opcode, ROCE_HAS_AETH) &&
               roce_syndrome_is_ack(frame->syndrome) &&
               psn_diff(frame->psn, flow->next_psn) >= -1) {
        flow->answered_ns = frame->time_ns;
        draft_complete(watch->draft, flow->qp, flow->messages, flow->previous.first_ns,
                       frame->time_ns);
    }
}

void draft_take_records(struct capture_watch *watch, const struct source_trial *trial,
                        const struct record *records, size_t count)
{
    watch->trial = trial;
    for (size_t i = 0; i < count; i++)
        if (records[i].kind == RECORD_RECEIVED && records[i].flow != FLOW_NONE)
            take_frame(watch, &records[i]);
}

struct capture_watch *draft_watch_capture(struct draft *draft)
{
    struct capture_watch *watch = g_new(struct capture_watch, 1);

    *watch = (struct capture_watch){ .draft = draft,
                                     .flows = g_array_new(false, true, sizeof(struct captured_qp)),
                                     .start_ns = TIME_NEVER };
    draft->name = "a capture";
    draft->mtu_bytes = MTU_USUAL_BYTES;
    draft->depth = CAPTURE_DEPTH;
    draft->not_ect = true;
    return watch;
}

/* Traffic within one NIC gets a node for each end. */
static uint32_t node_of(struct draft *draft, GHashTable *known, const struct roce_ip *ip,
                        bool second)
{
    char text[ROCE_IP_TEXT_MAX];
    const char *name = textf("%s%s", second ? "the other end at " : "", roce_ip_format(ip, text));

    if (!g_hash_table_contains(known, name)) {
        g_array_append_vals(draft->nodes, &(struct draft_node){ name, *ip, false }, 1);
        g_hash_table_insert(known, (void *)name, GUINT_TO_POINTER(draft->nodes->len - 1));
    }
    return GPOINTER_TO_UINT(g_hash_table_lookup(known, name));
}

void draft_finish_capture(struct capture_watch *watch)
{
    g_autoptr(GHashTable) known = g_hash_table_new(g_str_hash, g_str_equal);
    struct draft *draft = watch->draft;

    for (guint i = 0; i < watch->flows->len; i++) {
        struct captured_qp *flow = &g_array_index(watch->flows, struct captured_qp, i);
        const struct trace_flow *ends = &watch->trial->flows[i];

        if (!flow->begun)
            continue;
        /* Of a message that the capture ended in, only what was seen. */
        flow->current.bytes =
            min_u64(flow->current.bytes, flow->current.packets * flow->largest_bytes);
        if (flow->open)
            post(watch, flow);
        draft_qp(draft, flow->qp)->from = node_of(draft, known, &ends->requester_ip, false);
        draft_qp(draft, flow->qp)->to =
            node_of(draft, known, &ends->responder_ip,
                    roce_ip_equal(&ends->requester_ip, &ends->responder_ip));
    }
    draft_choose_nodes(draft);
    draft_finish(draft);
}

void draft_unwatch_capture(struct capture_watch *watch)
{
    g_array_unref(watch->flows);
    g_free(watch);
}
