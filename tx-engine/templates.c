#include "tx-engine/templates.h"

/* The longest run of free ones begins after the last that was sent. */
static uint32_t find_oldest(const struct templates *templates)
{
    uint32_t oldest = 0, longest = 0;

    for (uint32_t i = 0, run = 0; i < 2 * templates->count; i++) {
        run = template_is_free(templates->frames[i % templates->count]) ? run + 1 : 0;
        if (run <= longest)
            continue;
        longest = run;
        oldest = (i + 1 - run) % templates->count;
    }
    return oldest;
}

void templates_open(struct templates *templates, const struct shm_port *port, uint32_t lane)
{
    templates->frames = port->templates[lane];
    templates->count = port_templates(port);
    templates->in_turn = port->has_descriptors;
    if (!templates->in_turn)
        return;
    templates->next = find_oldest(templates);
    for (uint32_t i = 0; i < templates->count; i++) /* the last trial's pacer may have set a flag */
        templates->frames[i]->ol_flags = 0;
}

void templates_pass_held(struct templates *templates)
{
    if (templates->in_turn && !templates_ready(templates))
        templates->next = find_oldest(templates);
}

void templates_fill(struct templates *templates, const uint8_t *pattern, uint32_t mtu_bytes)
{
    templates->pattern = pattern;
    for (uint32_t i = 0; i < templates->count; i++) {
        memcpy(template_buffer(templates->frames[i]) + TEMPLATE_PAYLOAD_OFFSET, pattern, mtu_bytes);
        templates->tails[i] = templates_tail(mtu_bytes, false);
    }
}

void templates_move_tail(struct templates *templates, uint32_t index, uint16_t tail)
{
    uint8_t *payload = template_buffer(templates->frames[index]) + TEMPLATE_PAYLOAD_OFFSET;
    uint32_t old_end = templates->tails[index] >> 1, end = tail >> 1;
    uint32_t from = old_end < PLAN_STAMP_BYTES ? 0 : old_end - PLAN_STAMP_BYTES;

    memcpy(payload + from, templates->pattern + from, TEMPLATE_TAIL_BYTES);
    memset(payload + end, 0, -end % 4);
    templates->tails[index] = tail;
}
