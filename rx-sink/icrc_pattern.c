#include "rx-sink/icrc_pattern.h"

#define PAYLOAD_MIN_BYTES 64 /* a shorter frame's whole CRC costs no more */

static bool cpu_multiplies(void)
{
#ifdef __x86_64__
    return __builtin_cpu_supports("avx") && __builtin_cpu_supports("pclmul");
#else
    return false;
#endif
}

bool icrc_pattern_suits(const struct roce_layout *layout)
{
    uint32_t payload_bytes = (uint32_t)(layout->icrc - layout->payload);

    return payload_bytes >= PAYLOAD_MIN_BYTES && layout->icrc <= ROCE_FRAME_MAX &&
           (size_t)(layout->payload - layout->ip) <= ICRC_PATTERN_CHUNKS * sizeof(icrc_chunk) &&
           cpu_multiplies();
}

static void weigh_moving_bytes(struct icrc_pattern *pattern)
{
    uint8_t headers[2 * ROCE_HEADERS_MAX] = { 0 }, *frame = headers + ROCE_HEADERS_MAX;

    for (uint32_t nth = 0; nth < ICRC_MOVING_BYTES; nth++) {
        uint8_t *byte = &frame[icrc_moving_offset(pattern->layout, nth)];
        uint32_t *parts = pattern->moving_parts[nth];

        for (*byte = 1; *byte; *byte = (uint8_t)(*byte << 1)) {
            uint32_t part = icrc_pattern_part(pattern, frame, 0);

            for (uint32_t lower = 0, bit = *byte; lower < bit; lower++)
                parts[bit | lower] = part ^ parts[lower];
        }
    }
}

void icrc_pattern_learn(struct icrc_pattern *pattern, const uint8_t *frame,
                        const struct roce_layout *layout)
{
    icrc_chunk ignored[ICRC_PATTERN_CHUNKS];
    uint8_t *ip = (uint8_t *)(ignored + ICRC_PATTERN_CHUNKS) - (layout->payload - layout->ip);
    uint32_t payload_bytes = (uint32_t)(layout->icrc - layout->payload);

    memset(ignored, 0xff, sizeof(ignored));
    memset(ip, 0, (size_t)(layout->payload - layout->ip));
    icrc_mask_variant_fields(ip, frame[layout->ip], (uint32_t)(layout->bth - layout->ip));
    for (uint32_t nth = 0; nth < ICRC_PATTERN_CHUNKS; nth++) {
        uint32_t after = payload_bytes + nth * (uint32_t)sizeof(icrc_chunk);

        pattern->covered[nth] = ~ignored[ICRC_PATTERN_CHUNKS - 1 - nth];
        pattern->weights[nth] = (icrc_chunk){ icrc_carry(1, after + 8), icrc_carry(1, after) };
    }
    pattern->layout = *layout;
    pattern->residue = icrc_pattern_residue(pattern, frame);
    pattern->tail = icrc_tail(frame, *layout);
    pattern->tail_part = icrc_reduce((icrc_chunk){ pattern->tail });
    weigh_moving_bytes(pattern);
    memcpy(pattern->frame + layout->payload, frame + layout->payload, payload_bytes);
}
