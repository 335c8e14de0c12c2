#include "common/roce/icrc.h"

#include <isa-l/crc.h>

#include "common/roce/layers.h"
#include "common/util/base.h"

#define LRH_BYTES 8U             /* ones stand in for InfiniBand's local route header */
#define HALF_LRH_CRC 0xffffffffU /* of four bytes of ones */

/*
 * Each call of ISA-L ends with a reduction, and a ragged length costs more. So a short frame is
 * copied whole and takes one call. The longest IPv4 header, UDP and the BTH always fit.
 */
#define HEAD_BYTES 128U

void icrc_mask_variant_fields(uint8_t *ip, uint8_t first_byte, uint32_t bth)
{
    uint32_t ip_bytes = IPV6_HEADER_BYTES;

    if (first_byte >> 4 == 4) {
        ip_bytes = ipv4_header_bytes(&first_byte);
        ip[1] = ip[8] = ip[10] = ip[11] = 0xff;
    } else {
        ip[0] |= 0x0f;
        ip[1] = ip[2] = ip[3] = ip[7] = 0xff;
    }
    if (bth > ip_bytes) /* RoCEv1 has no UDP checksum */
        ip[bth - 2] = ip[bth - 1] = 0xff;
    ip[bth + 4] = 0xff;
}

/*
 * IPv4 without options, UDP and the BTH fill three vectors with the LRH. Masked whole, they reach
 * ISA-L without a wait for single bytes' stores, and leave it a payload of an even length.
 */
#define PLAIN_HEADER_BYTES (IPV4_HEADER_BYTES + UDP_HEADER_BYTES + ROCE_BTH_BYTES)

static uint32_t compute_plain(const uint8_t *ip, uint32_t covered)
{
    typedef uint8_t chunk __attribute__((vector_size(16), aligned(1), may_alias));
    static const uint8_t variant[LRH_BYTES + PLAIN_HEADER_BYTES + ROCE_AETH_BYTES] = {
        [0] = 0xff,  0xff, 0xff, 0xff, /* the LRH, */
        [4] = 0xff,  0xff, 0xff, 0xff, /* both halves */
        [9] = 0xff,                    /* TOS */
        [16] = 0xff,                   /* TTL */
        [18] = 0xff, 0xff,             /* IP's checksum */
        [34] = 0xff, 0xff,             /* UDP's */
        [40] = 0xff,                   /* FECN and BECN */
    };
    /* An ACK fills them with half of the LRH, and so takes one call. */
    uint32_t shift = covered == PLAIN_HEADER_BYTES + ROCE_AETH_BYTES ? ROCE_AETH_BYTES : 0;
    const chunk *seen = (const chunk *)(ip - LRH_BYTES + shift);
    const chunk *mask = (const chunk *)(variant + shift);
    const chunk head[] = { seen[0] | mask[0], seen[1] | mask[1], seen[2] | mask[2] };

    if (shift)
        return crc32_gzip_refl(HALF_LRH_CRC, (const uint8_t *)head, sizeof(head));
    return crc32_gzip_refl(crc32_gzip_refl(0, (const uint8_t *)head, sizeof(head)),
                           ip + PLAIN_HEADER_BYTES, covered - PLAIN_HEADER_BYTES);
}

static uint32_t compute_any(const uint8_t *frame, const struct roce_layout *layout)
{
    uint8_t head[HEAD_BYTES];
    const uint8_t *ip = frame + layout->ip;
    uint32_t covered = (uint32_t)(layout->icrc - layout->ip);
    uint32_t copied = (uint32_t)min_u64(covered, HEAD_BYTES - LRH_BYTES);
    uint32_t crc;

    memset(head, 0xff, LRH_BYTES);
    if (copied < covered) /* a constant length, so that the copy is inlined */
        memcpy(head + LRH_BYTES, ip, HEAD_BYTES - LRH_BYTES);
    else
        memmove(head + LRH_BYTES, ip, covered);
    icrc_mask_variant_fields(head + LRH_BYTES, ip[0], (uint32_t)(layout->bth - layout->ip));
    crc = crc32_gzip_refl(0, head, LRH_BYTES + copied);
    return copied < covered ? crc32_gzip_refl(crc, ip + copied, covered - copied) : crc;
}

uint32_t icrc_compute(const uint8_t *frame, const struct roce_layout *layout)
{
    if (frame[layout->ip] == 0x45 && layout->ip >= LRH_BYTES &&
        layout->bth == layout->ip + IPV4_HEADER_BYTES + UDP_HEADER_BYTES)
        return compute_plain(frame + layout->ip, (uint32_t)(layout->icrc - layout->ip));
    return compute_any(frame, layout);
}

bool icrc_check(const uint8_t *frame, const struct roce_packet *packet)
{
    return icrc_load(frame + packet->layout.icrc) == icrc_compute(frame, &packet->layout);
}

uint32_t icrc_carry(uint32_t state, uint32_t zero_bytes)
{
    static const uint8_t zeros[1024];
    uint32_t crc = ~state; /* ISA-L inverts it at the start and at the end */

    while (zero_bytes) {
        uint32_t step = (uint32_t)min_u64(zero_bytes, sizeof(zeros));

        crc = crc32_gzip_refl(crc, zeros, step);
        zero_bytes -= step;
    }
    return ~crc;
}

void icrc_patch_init(struct icrc_patch *patch, uint32_t bytes_after)
{
    for (unsigned byte = 0; byte < 4; byte++) {
        uint32_t *table = patch->table[byte];

        table[0] = 0;
        for (unsigned bit = 1; bit < 256; bit <<= 1) {
            table[bit] = icrc_carry(bit << 8 * byte, 4 + bytes_after);
            for (unsigned lower = 1; lower < bit; lower++)
                table[bit | lower] = table[bit] ^ table[lower];
        }
    }
}
