/* Finds the RoCE or pause frame in a captured one, through any tunnels. Safe on any bytes. */
#pragma once

#include "common/roce/frame.h"
#include "common/roce/layers.h"
#include "common/roce/pause.h"

#define FRAME_BYTES_UNKNOWN UINT32_MAX

enum capture_link {
    CAPTURE_ETHERNET,
    CAPTURE_COOKED_V1,
    CAPTURE_COOKED_V2,
    CAPTURE_RAW_IP,
    CAPTURE_LINKS
};

struct captured_frame {
    const uint8_t *bytes;
    uint32_t captured_bytes;
    uint32_t frame_bytes; /* before any cut */
    enum capture_link link;
};

enum frame_class {
    FRAME_ROCE,
    FRAME_ROCE_PARTIAL, /* cut inside its extension headers, but with its BTH and any AETH */
    FRAME_TOO_SHORT,    /* RoCE, cut before it says what it is */
    FRAME_MALFORMED,
    FRAME_PAUSE,
    FRAME_OTHER,
    FRAME_CLASSES
};

struct decapsulated {
    struct captured_frame frame; /* packet.layout counts from its first byte */
    struct roce_packet packet;   /* frame_bytes is what the frame took on Ethernet */
    struct pause_frame pause;
    unsigned tunnels;
    bool outer_mark; /* its CE was only on a tunnel's header */
};

static const struct {
    uint8_t bytes, type_at;
} link_formats[CAPTURE_LINKS] = {
    [CAPTURE_ETHERNET] = { LINK_HEADER_BYTES, 12 },
    [CAPTURE_COOKED_V1] = { 16, 14 },
    [CAPTURE_COOKED_V2] = { 20, 0 },
    [CAPTURE_RAW_IP] = { 0, 0 },
};

/* False when nothing was captured after the link header. */
static inline bool decap_link(const struct captured_frame *frame, struct link_header *link)
{
    *link = (struct link_header){ .bytes = link_formats[frame->link].bytes };
    if (frame->captured_bytes <= link->bytes)
        return false;
    if (frame->link == CAPTURE_RAW_IP)
        link->type = frame->bytes[0] >> 4 == 4 ? LINK_IPV4 : LINK_IPV6;
    else
        link->type = load_be16(frame->bytes + link_formats[frame->link].type_at);
    link_skip_tags(frame->bytes, frame->captured_bytes, link);
    return true;
}

static inline void decap_count_as_ethernet(const struct captured_frame *frame,
                                           struct roce_packet *packet)
{
    packet->frame_bytes += LINK_HEADER_BYTES - link_formats[frame->link].bytes;
}

/* Takes found->frame as captured, and leaves there what was inside the tunnels. */
enum frame_class decap_frame(struct decapsulated *found);
