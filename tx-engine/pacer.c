#include "tx-engine/pacer.h"

void pacer_send_filler(struct turn *turn, struct tx_wire *wire, uint32_t wire_bytes)
{
    uint32_t offset = TEMPLATE_PAYLOAD_OFFSET - wire->filler_bytes;

    memcpy(template_buffer(templates_head(&wire->templates)) + offset, wire->filler,
           wire->filler_bytes);
    pacer_commit_any(turn, wire, offset, wire_bytes - ETHER_OVERHEAD_BYTES, wire->free_ps);
    turn->batch->fillers++;
}

static uint64_t bytes_between(const struct turn *turn, uint64_t from_ps, uint64_t to_ps)
{
    return (uint64_t)((double)(to_ps - from_ps) * (double)turn->link_bps / 8e12 + 0.5);
}

uint64_t pacer_reachable_ps(const struct turn *turn, const struct tx_wire *wire, uint64_t at_ps)
{
    uint64_t from_ps = max_u64(wire->free_ps, turn->now_ps);
    uint64_t gap_bytes = bytes_between(turn, from_ps, at_ps);

    if (gap_bytes < FILLER_WIRE_MIN)
        return from_ps;
    return from_ps + (uint64_t)((double)gap_bytes * 8e12 / (double)turn->link_bps + 0.5);
}

bool pacer_fill(struct turn *turn, struct tx_wire *wire, uint64_t due_ps)
{
    wire->free_ps = max_u64(wire->free_ps, turn->now_ps);
    while (wire->filler_bytes && wire->free_ps < due_ps) {
        uint64_t gap_bytes = bytes_between(turn, wire->free_ps, due_ps);

        if (gap_bytes < FILLER_WIRE_MIN)
            break;
        if (wire->free_ps >= turn->until_ps || batch_is_full(turn->batch) ||
            !templates_ready(&wire->templates))
            return false;
        if (gap_bytes > FILLER_WIRE_MAX) /* leave enough for one more */
            gap_bytes = min_u64(FILLER_WIRE_MAX, gap_bytes - FILLER_WIRE_MIN);
        pacer_send_filler(turn, wire, (uint32_t)gap_bytes);
    }
    return true;
}
