/* From a captured frame to a record in the ring. */
#include "analyzer/source/capture/capture.h"
#include "analyzer/source/channel.h"
#include "common/roce/icrc.h"
#include "common/roce/parse.h"

#define SORT_DEPTH 256U
#define BECN_BYTE 4U /* of the BTH */
#define BECN_BIT 0x40U

/*
 * Captures from several queues or ports are slightly out of order. A record moves back to its
 * place in time, but never past one of its own direction: that would invent a reordering.
 */
__attribute__((noinline)) static void sort_in(struct capture *capture, uint64_t at)
{
    struct record record = *record_at(capture, at);
    uint64_t floor = at > SORT_DEPTH ? at - SORT_DEPTH : 0;

    for (; at > 0 && record_at(capture, at - 1)->time_ns > record.time_ns; at--) {
        const struct record *before = record_at(capture, at - 1);
        struct capture_counts *counts = &capture->counts;

        if (at == floor || before->flow == record.flow) {
            counts->delayed++;
            counts->longest_delay_ns =
                max_u64(counts->longest_delay_ns, before->time_ns - record.time_ns);
            record.time_ns = before->time_ns;
            break;
        }
        *record_at(capture, at) = *before;
    }
    *record_at(capture, at) = record;
}

/* Holds the record that was written at the ring's head. */
static void hold(struct capture *capture)
{
    uint64_t at = capture->held++;

    if (at > 0 && record_at(capture, at - 1)->time_ns > record_at(capture, at)->time_ns)
        sort_in(capture, at);
}

__attribute__((noinline)) static void
note_if_repeated(struct capture *capture, struct direction *direction, struct record *record)
{
    const struct seen_frame *seen =
        copies_see(&capture->copies, &direction->copies, record, capture->held);

    if (!seen)
        return;
    record->port = SIGHT_SECOND;
    if (!record_is_ce(record))
        return;
    /* Find the frame's first record, which sorting may have moved a little later. */
    for (uint64_t at = max_u64(seen->position, capture->released);
         at < min_u64(seen->position + SORT_DEPTH, capture->held); at++) {
        struct record *first = record_at(capture, at);

        if (first->flow == record->flow && first->psn == record->psn && !first->port) {
            first->port = SIGHT_MARKED_LATER;
            return;
        }
    }
}

/* The layout comes by value, so that the rest of the packet can stay in registers. */
static uint8_t icrc_verdict(const uint8_t *frame, struct roce_layout layout)
{
    uint32_t stored = icrc_load(frame + layout.icrc);

    return stored == icrc_compute(frame, &layout) ? RECORD_ICRC_GOOD : RECORD_ICRC_BAD;
}

void capture_hold(struct capture *capture)
{
    struct record *record = record_at(capture, capture->held);

    if (record->flow != FLOW_NONE) {
        struct direction *direction = &capture->pairing.directions[record->flow];

        direction->copies.naks += !roce_syndrome_is_ack(record->syndrome);
        direction->copies.stale +=
            record->psn != direction->top_psn && roce_is(record->opcode, ROCE_IS_REQUEST);
        if (!copies_ruled_out(&direction->copies, record->time_ns))
            note_if_repeated(capture, direction, record);
    }
    hold(capture);
}

static void look_for_repeats(struct capture *capture, const struct direction *direction,
                             const struct record *record)
{
    bool reply = roce_is(record->opcode, ROCE_IS_RESPONSE);

    if (reply ? roce_syndrome_is_ack(record->syndrome)
              : capture->several_places && record->opcode != ROCE_CNP) {
        struct repeats *repeats = &capture->repeats[direction->number][reply];

        /* Until a second place showed, requests were not followed here. */
        if (!reply && !repeats->fresh)
            *repeats = (struct repeats){ .fresh = 1,
                                         .top = direction->top_psn,
                                         .place = capture->first_place,
                                         .latest_again = direction->top_psn };
        repeats_see(repeats, record, capture_file_place(capture->file), reply);
    }
}

static void gather(struct capture *capture, const struct captured_frame *frame,
                   const struct roce_packet *packet)
{
    two_taps_add(capture->taps, record_at(capture, capture->held), &capture->file->stamped,
                 capture_file_place(capture->file), frame, packet);
}

static void hold_packet(struct capture *capture, const uint8_t *frame,
                        const struct roce_packet *packet, struct direction *direction,
                        uint64_t time_ns)
{
    struct record *record = record_at(capture, capture->held);

    *record = record_from_packet(packet, time_ns, direction ? direction->number : FLOW_NONE, 0);
    if (packet->whole)
        record->flags |= icrc_verdict(frame, packet->layout);
    else
        capture->counts.icrc_unchecked++;
    if (frame[packet->layout.bth + BECN_BYTE] & BECN_BIT && record->opcode != ROCE_CNP && direction)
        direction->sets_becn = true;
    if (capture->taps)
        return;
    if (direction)
        look_for_repeats(capture, direction, record);
    capture_hold(capture);
}

static void hold_roce(struct capture *capture, const struct decapsulated *found, uint64_t time_ns)
{
    const struct roce_packet *packet = &found->packet;
    struct direction *direction = pairing_learn(&capture->pairing, found, time_ns);

    capture->counts.over_limit += !direction && !pairing_is_management(&packet->header);
    capture->counts.tunnelled += found->tunnels > 0;
    capture->notes.outer_marks += found->outer_mark;
    hold_packet(capture, found->frame.bytes, packet, direction, time_ns);
    if (capture->taps)
        gather(capture, &found->frame, packet);
}

static uint8_t pauser_of(struct capture *capture, const struct captured_frame *frame)
{
    struct capture_notes *notes = &capture->notes;
    /* Ethernet and cooked v1 headers hold the sender's address at the same place. */
    const uint8_t *address = frame->bytes + (frame->link == CAPTURE_COOKED_V2 ? 12 : 6);
    size_t i = 0;

    while (i < notes->pauser_count &&
           memcmp(&notes->pausers[i], address, sizeof(struct roce_mac)) != 0)
        i++;
    if (i == notes->pauser_count && i < PAUSERS_MAX)
        memcpy(&notes->pausers[notes->pauser_count++], address, sizeof(struct roce_mac));
    capture->counts.over_pauser_limit += i == PAUSERS_MAX;
    return (uint8_t)min_u64(i, PAUSERS_MAX - 1);
}

static void hold_pause(struct capture *capture, const struct decapsulated *found, uint64_t time_ns)
{
    const struct pause_frame *pause = &found->pause;
    uint8_t pauser = pauser_of(capture, &found->frame);

    for (uint8_t priority = 0; priority < PAUSE_PRIORITIES; priority++) {
        if (!(pause->enabled & 1U << priority))
            continue;
        *record_at(capture, capture->held) = (struct record){ .time_ns = time_ns,
                                                              .aux = pause->quanta[priority],
                                                              .flow = FLOW_NONE,
                                                              .kind = RECORD_PAUSE,
                                                              .opcode = priority,
                                                              .syndrome = pause->global,
                                                              .port = pauser };
        if (capture->taps)
            gather(capture, NULL, NULL);
        else
            hold(capture);
    }
}

__attribute__((noinline)) static void hold_any(struct capture *capture,
                                               const struct captured_frame *frame, uint64_t time_ns)
{
    struct decapsulated found;

    found.frame = *frame;
    enum frame_class class = decap_frame(&found);

    capture->counts.by_class[class]++;
    capture->counts.empty += !frame->captured_bytes;
    if (class == FRAME_ROCE || class == FRAME_ROCE_PARTIAL)
        hold_roce(capture, &found, time_ns);
    else if (class == FRAME_PAUSE)
        hold_pause(capture, &found, time_ns);
}

static bool hold_after_link(struct capture *capture, const struct captured_frame *frame,
                            const struct link_header *link, uint64_t time_ns)
{
    struct direction *direction;
    struct roce_packet packet;

    if (parse_frame(frame->bytes, frame->captured_bytes, frame->frame_bytes, link, &packet) !=
            ROCE_PARSED ||
        !(direction = pairing_follow(&capture->pairing, &packet, time_ns)))
        return false;
    decap_count_as_ethernet(frame, &packet);
    capture->counts.by_class[FRAME_ROCE]++;
    hold_packet(capture, frame->bytes, &packet, direction, time_ns);
    return true;
}

/*
 * What hold_any() does, but faster, for a sound frame of a known direction that is in no tunnel.
 * Returns false for any other frame. The benchmark's row `pcap` needs this second path.
 */
static bool hold_usual(struct capture *capture, const struct captured_frame *frame,
                       uint64_t time_ns)
{
    struct link_header link;

    if (!decap_link(frame, &link))
        return false;
    /* IPv4 gets a copy of the code, in which most of an address is a constant. */
    if (link.type == LINK_IPV4)
        return hold_after_link(capture, frame,
                               &(struct link_header){ .bytes = link.bytes, .type = LINK_IPV4 },
                               time_ns);
    return hold_after_link(capture, frame, &link, time_ns);
}

static void take_frame(struct capture *capture, const struct capture_file *file)
{
    uint64_t time_ns = timestamps_add(&capture->stamps, file->stamped.epoch_ns);

    capture->file = file;
    capture->several_places |= capture_file_place(file) != capture->first_place;
    if (capture->taps || !hold_usual(capture, &file->stamped.frame, time_ns))
        hold_any(capture, &file->stamped.frame, time_ns);
}

/* Compiled as one function, but for the rare ways, which are marked noinline. */
__attribute__((flatten)) void capture_take_frames(struct capture *capture, size_t most)
{
    const struct capture_file *file = NULL;

    while (most-- && (file = capture_input_next(&capture->input)))
        take_frame(capture, file);
    capture->ended = !file;
}
