#include "tx-engine/pacer.h"

#define FILLER_WIRE_MIN (ETHER_FRAME_MIN + ETHER_OVERHEAD_BYTES)
#define FILLER_WIRE_MAX (1514U + ETHER_OVERHEAD_BYTES)

static void send_filler(struct turn *turn, struct wire *wire, uint32_t wire_bytes)
{
    /* No bridge forwards this reserved address; the type is IEEE's for local experiments. */
    uint8_t header[14] = { 0x01, 0x80, 0xc2, 0x00, 0x00, 0x0f, [12] = 0x88, 0xb5 };
    uint32_t offset = TEMPLATE_PAYLOAD_OFFSET - sizeof(header);

    memcpy(header + 6, &wire->port->mac, sizeof(wire->port->mac));
    memcpy((uint8_t *)templates_head(&wire->templates)->buf_addr + offset, header, sizeof(header));
    pacer_commit(turn, wire, offset, wire_bytes - ETHER_OVERHEAD_BYTES, wire->free_ps,
                 ether_wire_ps(wire_bytes, turn->link_bps));
    turn->batch->fillers++;
}

static uint64_t bytes_between(const struct turn *turn, uint64_t from_ps, uint64_t to_ps)
{
    return (uint64_t)((double)(to_ps - from_ps) * (double)turn->link_bps / 8e12 + 0.5);
}

uint64_t pacer_reachable_ps(const struct turn *turn, const struct wire *wire, uint64_t at_ps)
{
    uint64_t from_ps = max_u64(wire->free_ps, turn->now_ps);
    uint64_t gap_bytes = bytes_between(turn, from_ps, at_ps);

    if (gap_bytes < FILLER_WIRE_MIN)
        return from_ps;
    return from_ps + (uint64_t)((double)gap_bytes * 8e12 / (double)turn->link_bps + 0.5);
}

bool pacer_fill(struct turn *turn, struct wire *wire, uint64_t due_ps)
{
    wire->free_ps = max_u64(wire->free_ps, turn->now_ps);
    while (wire->free_ps < due_ps) {
        uint64_t gap_bytes = bytes_between(turn, wire->free_ps, due_ps);

        if (gap_bytes < FILLER_WIRE_MIN)
            break;
        if (wire->free_ps >= turn->until_ps || batch_is_full(turn->batch) ||
            !templates_ready(&wire->templates))
            return false;
        if (gap_bytes > FILLER_WIRE_MAX) /* leave enough for one more */
            gap_bytes = min_u64(FILLER_WIRE_MAX, gap_bytes - FILLER_WIRE_MIN);
        send_filler(turn, wire, (uint32_t)gap_bytes);
    }
    return true;
}
