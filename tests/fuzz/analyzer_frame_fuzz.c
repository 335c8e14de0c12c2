/* Every reader of a frame's bytes. The first byte chooses the link type and how much was cut. */
#include <assert.h>

#include "analyzer/source/capture/cm.h"
#include "common/roce/icrc.h"
#include "common/roce/neighbour.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void use_packet(const struct captured_frame *frame, const struct roce_packet *packet)
{
    const struct roce_layout *layout = &packet->layout;

    assert(layout->ip < layout->bth && layout->bth < layout->payload);
    assert(layout->payload + packet->header.payload_bytes <= layout->icrc);
    assert(layout->icrc + ROCE_ICRC_BYTES <= frame->frame_bytes);
    if (packet->whole)
        icrc_check(frame->bytes, packet);
}

static void read_as_a_port_does(const struct captured_frame *frame)
{
    uint8_t answer[NEIGHBOUR_FRAME_MAX];
    struct neighbour_query query;
    struct pause_frame pause;
    struct roce_packet packet;

    if (roce_parse(frame->bytes, frame->captured_bytes, frame->frame_bytes, &packet) == ROCE_PARSED)
        use_packet(frame, &packet);
    if (neighbour_parse(frame->bytes, frame->captured_bytes, &query))
        neighbour_build_answer(answer, &query, &query.asker_mac);
    pause_parse(frame->bytes, frame->captured_bytes, &pause);
}

static void read_as_a_capture_does(const struct captured_frame *frame)
{
    static struct cm_watch watch;
    struct decapsulated found = { .frame = *frame };
    enum frame_class class = decap_frame(&found);

    if (class != FRAME_ROCE && class != FRAME_ROCE_PARTIAL)
        return;
    use_packet(&found.frame, &found.packet);
    cm_watch_frame(&watch, &found);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct captured_frame frame;

    if (!size)
        return 0;
    frame.bytes = data + 1;
    frame.captured_bytes = (uint32_t)size - 1;
    frame.link = data[0] % CAPTURE_LINKS;
    frame.frame_bytes = data[0] & 0x80 ? FRAME_BYTES_UNKNOWN : frame.captured_bytes + data[0] / 4;
    read_as_a_port_does(&frame);
    read_as_a_capture_does(&frame);
    return 0;
}
