/* Finds the RoCE or pause frame in a captured one, through any tunnels. Safe on any bytes. */
#pragma once

#include "common/roce/frame.h"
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
};

/* Takes found->frame as captured, and leaves there what was inside the tunnels. */
enum frame_class decap_frame(struct decapsulated *found);
