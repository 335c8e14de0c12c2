#include "common/roce/pause.h"

#include "common/roce/layers.h"
#include "common/roce/wire.h"

#define OPCODE_PAUSE 0x0001
#define OPCODE_PFC 0x0101

bool pause_parse_body(const uint8_t *body, uint32_t body_bytes, struct pause_frame *pause)
{
    bool pfc = body_bytes >= 4 + 2 * PAUSE_PRIORITIES && load_be16(body) == OPCODE_PFC;

    if (!pfc && (body_bytes < 4 || load_be16(body) != OPCODE_PAUSE))
        return false;
    pause->global = !pfc;
    pause->enabled = pfc ? body[3] : 0xff;
    for (size_t i = 0; i < PAUSE_PRIORITIES; i++)
        pause->quanta[i] = load_be16(pfc ? body + 4 + 2 * i : body + 2);
    return true;
}

bool pause_parse(const uint8_t *frame, uint32_t frame_bytes, struct pause_frame *pause)
{
    struct link_header link;

    return link_parse(frame, frame_bytes, &link) && link.type == LINK_MAC_CONTROL &&
           pause_parse_body(frame + link.bytes, frame_bytes - link.bytes, pause);
}

uint32_t pause_build(uint8_t *frame, const struct roce_mac *src, const struct pause_frame *pause)
{
    static const struct roce_mac mac_control = { { 0x01, 0x80, 0xc2, 0x00, 0x00, 0x01 } };
    uint8_t *body;

    memset(frame, 0, ETHER_FRAME_MIN);
    body = link_build(frame, &mac_control, src, &(struct link_header){ .type = LINK_MAC_CONTROL });
    store_be16(body, OPCODE_PFC);
    store_be16(body + 2, pause->enabled);
    for (size_t i = 0; i < PAUSE_PRIORITIES; i++)
        store_be16(body + 4 + 2 * i, pause->quanta[i]);
    return ETHER_FRAME_MIN;
}
