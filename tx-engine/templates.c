#include "tx-engine/templates.h"

static void restore_tail(const struct templates *templates, uint32_t index)
{
    uint8_t *payload = (uint8_t *)templates->frames[index]->buf_addr + TEMPLATE_PAYLOAD_OFFSET;
    uint32_t end = templates->tails[index] >> 1;
    uint32_t from = end < PLAN_STAMP_BYTES ? 0 : end - PLAN_STAMP_BYTES;

    memcpy(payload + from, templates->pattern + from, TEMPLATE_TAIL_BYTES);
}

void templates_fill(struct templates *templates, const uint8_t *pattern, uint32_t mtu_bytes)
{
    templates->pattern = pattern;
    for (uint32_t i = 0; i < TX_TEMPLATES; i++) {
        memcpy((uint8_t *)templates->frames[i]->buf_addr + TEMPLATE_PAYLOAD_OFFSET, pattern,
               mtu_bytes);
        templates->tails[i] = templates_tail(mtu_bytes, false);
    }
}

void templates_move_tail(struct templates *templates, uint32_t index, uint16_t tail)
{
    uint8_t *payload = (uint8_t *)templates->frames[index]->buf_addr + TEMPLATE_PAYLOAD_OFFSET;
    uint32_t end = tail >> 1;

    restore_tail(templates, index);
    memset(payload + end, 0, -end % 4);
    templates->tails[index] = tail;
}
