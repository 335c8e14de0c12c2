/* Priority flow control frames (IEEE 802.1Qbb), and plain 802.3x pauses read as all priorities. */
#pragma once

#include "common/roce/address.h"

#define PAUSE_PRIORITIES 8
#define PAUSE_QUANTUM_BITS 512

struct pause_frame {
    uint8_t enabled; /* bit n: quanta[n] counts */
    bool global;     /* it is an 802.3x pause */
    uint16_t quanta[PAUSE_PRIORITIES];
};

bool pause_parse(const uint8_t *frame, uint32_t frame_bytes, struct pause_frame *pause);

/* The same for what follows the link header of a MAC control frame. */
bool pause_parse_body(const uint8_t *body, uint32_t body_bytes, struct pause_frame *pause);

/* Writes 60 bytes and returns that length. */
uint32_t pause_build(uint8_t *frame, const struct roce_mac *src, const struct pause_frame *pause);
