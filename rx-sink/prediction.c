#include "rx-sink/prediction.h"

#include "rx-sink/icrc_pattern.h"

static void widen_mask(struct prediction *prediction, const uint8_t *frame)
{
    const struct roce_layout layout = prediction->packet.layout;
    uint8_t *free_bits = (uint8_t *)prediction->qp_mask;

    memset(free_bits, 0xff, sizeof(prediction->qp_mask));
    memset(free_bits + layout.ip, 0, (size_t)(layout.payload - layout.ip));
    icrc_mask_variant_fields(free_bits + layout.ip, frame[layout.ip],
                             (uint32_t)(layout.bth - layout.ip));
    for (uint32_t nth = 0; nth < ICRC_MOVING_BYTES; nth++)
        free_bits[icrc_moving_offset(layout, nth)] = 0xff;
    for (uint32_t nth = 0; nth < PREDICTION_CHUNKS; nth++)
        prediction->qp_mask[nth] = ~prediction->qp_mask[nth] | prediction->mask[nth];
}

void prediction_learn(struct prediction *prediction, const uint8_t *frame, uint32_t frame_bytes,
                      const struct roce_packet *packet)
{
    const struct roce_layout *layout = &packet->layout;
    uint8_t *mask = (uint8_t *)prediction->mask;

    if (packet->v1 || frame_bytes < sizeof(prediction->mask) ||
        layout->payload > sizeof(prediction->mask))
        return;

    uint8_t *ip = mask + layout->ip, *bth = mask + layout->bth;

    prediction->packet = *packet;
    prediction->frame_bytes = frame_bytes;
    prediction->v4 = frame[layout->ip] >> 4 == 4;
    memcpy(prediction->wanted, frame, sizeof(prediction->wanted));
    memset(mask, 0, sizeof(prediction->mask));
    for (uint8_t *type = mask + 12; type < ip; type += LINK_TAG_BYTES)
        type[0] = type[1] = 0xff;
    if (prediction->v4) { /* version and both lengths, fragment, protocol */
        ip[0] = ip[2] = ip[3] = ip[6] = ip[7] = ip[9] = 0xff;
    } else { /* version, length, next header */
        ip[0] = 0xf0;
        ip[4] = ip[5] = ip[6] = 0xff;
    }
    memset(bth - 6, 0xff, 4); /* UDP's destination port and length */
    bth[0] = 0xff;
    bth[1] = 0x30; /* the pad count */
    if (prediction_is_middle(packet->header.opcode))
        widen_mask(prediction, frame);
}
