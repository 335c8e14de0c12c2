#include "analyzer/source/capture/capture.h"

#include <errno.h>
#include <glib.h>

#include "analyzer/source/channel.h"
#include "common/roce/icrc.h"
#include "common/roce/parse.h"

#define BATCH_RECORDS 2048U
#define SORT_DEPTH 256U

static struct record *record_at(struct capture *capture, uint64_t position)
{
    return &capture->records[position % HELD_RECORDS];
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
    uint32_t stored = __builtin_bswap32(load_be32(frame + layout.icrc));

    return stored == icrc_compute(frame, &layout) ? RECORD_ICRC_GOOD : RECORD_ICRC_BAD;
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
    if (direction) {
        direction->copies.naks += !roce_syndrome_is_ack(record->syndrome);
        if (!copies_ruled_out(&direction->copies, time_ns))
            note_if_repeated(capture, direction, record);
    }
    hold(capture);
}

static void hold_roce(struct capture *capture, const struct decapsulated *found, uint64_t time_ns)
{
    const struct roce_packet *packet = &found->packet;
    struct direction *direction = pairing_learn(&capture->pairing, found, time_ns);

    capture->counts.over_limit += !direction && !pairing_is_management(&packet->header);
    capture->counts.tunnelled += found->tunnels > 0;
    hold_packet(capture, found->frame.bytes, packet, direction, time_ns);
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

/* Compiled as one function, but for the rare ways, which are marked noinline. */
__attribute__((flatten)) static void take_frame(u_char *context, const struct pcap_pkthdr *header,
                                                const u_char *bytes)
{
    struct capture *capture = (void *)context;
    struct captured_frame frame = { bytes, header->caplen,
                                    (uint32_t)max_u64(header->len, header->caplen),
                                    capture->input.link };
    /* pcap's seconds are unsigned 32 bits, which libpcap extends as if they had a sign. */
    uint64_t time_ns = timestamps_add(&capture->stamps, (uint32_t)header->ts.tv_sec * NS_PER_S +
                                                            (uint32_t)header->ts.tv_usec);

    /* Some tools that cut frames record the cut length as the original one. */
    if (header->len == capture->input.snap_bytes && header->len == header->caplen)
        frame.frame_bytes = FRAME_BYTES_UNKNOWN;
    if (!hold_usual(capture, &frame, time_ns))
        hold_any(capture, &frame, time_ns);
}

/* How many frames surely fit, if each is a pause for all priorities. */
static int room_in_frames(const struct capture *capture)
{
    return (int)((HELD_RECORDS - (capture->held - capture->released)) / PAUSE_PRIORITIES);
}

static void fill(struct capture *capture)
{
    while (capture->status == INPUT_FRAME && room_in_frames(capture))
        capture->status = capture_input_read(&capture->input, room_in_frames(capture), take_frame,
                                             (u_char *)capture);
    capture->trial.resolution_ns = timestamps_resolution_ns(&capture->stamps);
    if (capture->status != INPUT_FRAME)
        capture->trial.stop_ns = capture->stamps.latest_ns;
}

/* Whether the record is the capture's own copy. A mark that only the copy carried is kept. */
static bool is_copy(struct capture *capture, const struct direction *direction,
                    struct record *record)
{
    const struct direction *peer = direction->peer ? direction->peer : direction->guessed_by;
    enum frame_sight sight = record->port;

    record->port = 0;
    if (!copies_explain(&capture->copies, &direction->copies, peer ? &peer->copies : NULL))
        return false;
    if (sight == SIGHT_MARKED_LATER)
        record->tos |= ROCE_CE;
    capture->counts.copies += sight == SIGHT_SECOND;
    return sight == SIGHT_SECOND;
}

/* Returns whether the record is to be passed on. */
static bool release(struct capture *capture, struct record *record)
{
    struct direction *direction;

    if (record->flow == FLOW_NONE)
        return true;
    direction = &capture->pairing.directions[record->flow];
    if (!direction->peer && !roce_is(record->opcode, ROCE_IS_REQUEST))
        pairing_settle(&capture->pairing, direction);
    if (record->port && is_copy(capture, direction, record))
        return false;
    capture->counts.over_limit += !flow_table_assign(&capture->flows, direction, record);
    return true;
}

static ssize_t capture_read(struct source *source, const struct record **batch, struct error *err)
{
    struct capture *capture = (struct capture *)source;
    struct record *records;
    size_t count, kept = 0;

    (void)err; /* what was read before a fault is analyzed; capture_describe() tells of the rest */
    do {
        fill(capture);
        /* Only the last batch is short, so none wraps around the ring. */
        records = record_at(capture, capture->released);
        count = min_u64(capture->held - capture->released, BATCH_RECORDS);
        for (size_t i = 0; i < count; i++)
            if (release(capture, &records[i]) && kept++ != i)
                records[kept - 1] = records[i];
        capture->released += count;
    } while (count && !kept);
    capture->trial.flow_count = capture->flows.count;
    if (!count)
        capture_describe(capture);
    *batch = records;
    return (ssize_t)kept;
}

static int capture_next_trial(struct source *source, const struct source_trial **trial,
                              struct error *err)
{
    struct capture *capture = (struct capture *)source;

    (void)err;
    if (capture->trial_given)
        return 0;
    capture->trial_given = true;
    *trial = &capture->trial;
    return 1;
}

static void capture_close(struct source *source)
{
    struct capture *capture = (struct capture *)source;

    capture_input_close(&capture->input);
    pairing_free(&capture->pairing);
    flow_table_free(&capture->flows);
    json_decref(source->about);
    json_decref(source->warnings);
    g_free(capture);
}

int capture_source_open(const char *path, uint64_t link_rate_bps, struct source **source,
                        struct error *err)
{
    static const struct source_ops ops = { capture_next_trial, capture_read, capture_close };
    struct capture *capture = g_new0(struct capture, 1);
    int rc = capture_input_open(&capture->input, path, err);

    capture->source = (struct source){
        .ops = &ops, .kind = "capture", .about = json_object(), .warnings = json_array()
    };
    pairing_init(&capture->pairing);
    flow_table_init(&capture->flows);
    capture->notes = (struct capture_notes){ .link_rate_bps = link_rate_bps,
                                             .flows = capture->flows.notes,
                                             .from_tester = capture->input.from_tester };
    capture->trial = (struct source_trial){ .label = "capture",
                                            .complete = true,
                                            .evidence = EVIDENCE_FRAMES | EVIDENCE_CAPTURE,
                                            .notes = &capture->notes,
                                            .flows = capture->flows.flows,
                                            .stop_ns = TIME_NEVER };
    if (!rc)
        fill(capture);
    if (capture->status == INPUT_UNREADABLE && !capture->stamps.count)
        rc = error_set(err, -EINVAL, "no frame can be read: %s; " UNREADABLE_REMEDY,
                       capture->input.fault);
    if (rc) {
        error_prefix(err, "%s", strcmp(path, "-") == 0 ? "standard input" : path);
        capture_close(&capture->source);
        return rc;
    }
    *source = &capture->source;
    return 0;
}
