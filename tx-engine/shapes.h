/*
 * Ready-made headers for the data packets of a group, so that a packet costs one copy and a few
 * table look-ups whatever its length.
 */
#pragma once

#include "common/roce/bytes.h"
#include "common/roce/icrc.h"
#include "common/util/hot_loop.h"
#include "tx-engine/requester.h"
#include "tx-engine/templates.h"

#define SHAPE_LINE_BYTES 64U

struct shape_patches {
    struct icrc_patch psn, stamp[2];
};

/* All packets of a group at one place in their message. */
struct shape {
    /* For each flow: its ICRC with the PSN word and stamp 0, then filling, then its headers. */
    uint8_t *images;
    uint32_t image_bytes; /* one cache line or two */
    uint16_t header_bytes, ip_offset;
    uint16_t psn_back;                   /* from the BTH's last word to the payload */
    uint16_t payload_bytes, icrc_offset; /* the latter from the payload */
    uint16_t frame_bytes, wire_bytes;
    uint16_t tail;
    uint8_t opcode, tos;
    bool stamped;
    uint64_t wire_ps;
    struct seal seal;
    struct shape_patches *patches;
};

/* The headers of what an emulated end sends, through its port's gateway if it has one. */
struct roce_path shapes_path(const struct control *control, uint32_t flow, enum side from);

/* One for each place. A READ group's are its responses, of which only the middle has images. */
struct shape *shapes_open(const struct control *control, uint32_t lane,
                          const struct plan_group *group, const uint8_t *pattern);
void shapes_close(struct shape *shapes);

static __rte_always_inline void copy_line(uint8_t *to, const uint8_t *from)
{
    bytes32 low = ((const bytes32 *)from)[0], high = ((const bytes32 *)from)[1];

    ((bytes32 *)to)[0] = low;
    ((bytes32 *)to)[1] = high;
}

/* The BTH's last word. */
static inline uint32_t shape_psn_word(uint32_t psn, bool ack_req)
{
    return psn | (uint32_t)ack_req << 31;
}

/* Completes the frame around `payload` for the group's `nth` flow. */
static __rte_always_inline void shape_write(const struct shape *shape, uint8_t *payload,
                                            uint32_t nth, uint32_t psn_word, uint8_t tos,
                                            uint64_t time_ns)
{
    const uint8_t *image = shape->images + (size_t)nth * shape->image_bytes;
    uint32_t icrc;

    /* Loads first, so that none waits behind a store. */
    memcpy(&icrc, image, sizeof(icrc));
    icrc ^= icrc_patch_delta(&shape->patches->psn, psn_word);
    copy_line(payload - shape->image_bytes, image);
    if (unlikely(shape->image_bytes > SHAPE_LINE_BYTES))
        copy_line(payload - SHAPE_LINE_BYTES, image + SHAPE_LINE_BYTES);
    store_be32(payload - shape->psn_back, psn_word);
    if (unlikely(tos != shape->tos))
        roce_set_tos(payload - shape->header_bytes + shape->ip_offset, tos);
    if (unlikely(shape->stamped)) {
        uint32_t high = (uint32_t)(time_ns >> 32), low = (uint32_t)time_ns;

        store_be32(payload + shape->payload_bytes - 8, high);
        store_be32(payload + shape->payload_bytes - 4, low);
        icrc ^= icrc_patch_delta(&shape->patches->stamp[0], high) ^
                icrc_patch_delta(&shape->patches->stamp[1], low);
    }
    icrc_store(payload + shape->icrc_offset, icrc);
}
