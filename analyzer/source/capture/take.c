/* From a captured frame to a record in the ring. */
#include "analyzer/source/capture/capture.h"
#include "analyzer/source/capture/inspect.h"
#include "analyzer/source/channel.h"

#define SORT_DEPTH 256U

static uint32_t frame_place(const struct capture *capture)
{
    return place_of(capture->file->number, capture->frame->interface);
}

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
static void hold(struct capture *capture, const struct record *record)
{
    uint64_t at = capture->held++;

    if (record->time_ns < capture->held_ns)
        sort_in(capture, at);
    else
        capture->held_ns = record->time_ns;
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

static void look_for_copies(struct capture *capture, struct direction *direction,
                            struct record *record)
{
    if (!roce_is(record->opcode, ROCE_IS_REQUEST))
        direction->copies.naks += !roce_syndrome_is_ack(record->syndrome);
    else if (record->psn != direction->top_psn)
        direction->copies.stale++;
    if (!copies_ruled_out(&direction->copies, record->time_ns))
        note_if_repeated(capture, direction, record);
}

void capture_hold(struct capture *capture)
{
    struct record *record = record_at(capture, capture->held);

    if (record->flow != FLOW_NONE)
        look_for_copies(capture, &capture->pairing.directions[record->flow], record);
    hold(capture, record);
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
        repeats_see(repeats, record, frame_place(capture), reply);
    }
}

static void gather(struct capture *capture, const struct captured_frame *frame,
                   const struct roce_packet *packet)
{
    two_taps_add(capture->taps, record_at(capture, capture->held), capture->frame,
                 frame_place(capture), frame, packet);
}

static void count_packet(struct capture *capture, const struct record *record,
                         struct direction *direction, bool becn)
{
    capture->counts.icrc_unchecked += !(record->flags & (RECORD_ICRC_GOOD | RECORD_ICRC_BAD));
    if (becn && direction && record->opcode != ROCE_CNP)
        direction->sets_becn = true;
}

static void hold_packet(struct capture *capture, struct record *record, struct direction *direction)
{
    if (direction) {
        look_for_repeats(capture, direction, record);
        look_for_copies(capture, direction, record);
    }
    hold(capture, record);
}

static void hold_roce(struct capture *capture, const struct decapsulated *found, uint64_t time_ns)
{
    const struct roce_packet *packet = &found->packet;
    const struct roce_layout *layout = &packet->layout;
    struct record *record = record_at(capture, capture->held);
    struct direction *direction;

    *record = record_from_packet(packet, time_ns, FLOW_NONE, 0);
    if ((direction = pairing_learn(&capture->pairing, found, record)))
        record->flow = direction->number;
    if (packet->whole)
        record->flags |= icrc_verdict(found->frame.bytes, layout->ip, layout->bth, layout->icrc);
    capture->counts.over_limit += !direction && !pairing_is_management(&packet->header);
    capture->counts.tunnelled += found->tunnels > 0;
    capture->notes.outer_marks += found->outer_mark;
    count_packet(capture, record, direction, has_becn(found->frame.bytes + layout->bth));
    if (capture->taps)
        gather(capture, &found->frame, packet);
    else
        hold_packet(capture, record, direction);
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
            hold(capture, record_at(capture, capture->held));
    }
}

__attribute__((flatten, noinline)) static void
hold_any(struct capture *capture, const struct captured_frame *frame, uint64_t time_ns)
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

/*
 * What hold_any() does, but faster, with the record that lookalikes_read() left at the ring's head.
 * Returns false if the frame teaches something new about pairs. The benchmark's row `pcap` needs
 * this second path.
 */
static bool hold_usual(struct capture *capture, struct record *record, uint64_t time_ns)
{
    struct direction *direction;

    record->time_ns = time_ns;
    if (!(direction = pairing_follow(&capture->pairing, record->flow, record)))
        return false;
    record->flow = direction->number;
    capture->counts.by_class[FRAME_ROCE]++;
    count_packet(capture, record, direction, record->port);
    record->port = 0;
    hold_packet(capture, record, direction);
    return true;
}

/* Takes the frames whose records lie at the ring's head. */
__attribute__((flatten, noinline)) static void
take_usual(struct capture *capture, const struct stamped_frame *frames, size_t count)
{
    struct record *record = record_at(capture, capture->held);

    /* Either way holds one record, so the next is at the head in its turn. */
    for (const struct stamped_frame *end = frames + count; frames < end; frames++, record++) {
        uint64_t time_ns = timestamps_add(&capture->stamps, frames->epoch_ns);

        capture->frame = frames;
        if (!hold_usual(capture, record, time_ns))
            hold_any(capture, &frames->frame, time_ns);
    }
}

/* Takes at least one frame, and returns how many. */
static size_t take_some(struct capture *capture, const struct stamped_frame *frames, size_t count)
{
    size_t most = min_u64(count, HELD_RECORDS - capture->held % HELD_RECORDS);
    size_t usual = capture->taps ? 0
                                 : lookalikes_read(&capture->lookalikes, &capture->pairing, frames,
                                                   most, record_at(capture, capture->held));

    if (usual)
        take_usual(capture, frames, usual);
    if (usual == most)
        return usual;
    capture->frame = &frames[usual];
    hold_any(capture, &frames[usual].frame,
             timestamps_add(&capture->stamps, frames[usual].epoch_ns));
    return usual + 1;
}

void capture_take_frames(struct capture *capture, size_t most)
{
    struct stamped_frame frames[LOOKALIKES_BATCH];
    size_t count = 0;

    while (most && (count = capture_input_next(&capture->input, &capture->file, frames,
                                               min_u64(most, LOOKALIKES_BATCH)))) {
        capture->frame = frames;
        capture->several_places |= frame_place(capture) != capture->first_place;
        for (size_t taken = 0; taken < count;)
            taken += take_some(capture, frames + taken, count - taken);
        most -= count;
    }
    capture->frame = NULL;
    capture->ended = !count;
}
