/* The invariant CRC: in full, and updated in constant time. */
#pragma once

#include <endian.h>

#include "common/roce/frame.h"

/* The ICRC of the bytes from layout->ip to layout->icrc (IPv4 or IPv6 by the version nibble). */
uint32_t icrc_compute(const uint8_t *frame, const struct roce_layout *layout);

/* Whether a parsed, whole frame carries the right ICRC. */
bool icrc_check(const uint8_t *frame, const struct roce_packet *packet);

/*
 * Sets to ones the fields that the network may change (IBTA annex A17.3.3), in headers whose IP
 * header begins with `first_byte` and lies `bth` bytes before the BTH.
 */
void icrc_mask_variant_fields(uint8_t *ip, uint8_t first_byte, uint32_t bth);

/* What a CRC's register becomes over so many bytes of zeros. */
uint32_t icrc_carry(uint32_t state, uint32_t zero_bytes);

/* Stored little-endian, unlike the rest of the frame. */
static inline void icrc_store(uint8_t *at, uint32_t icrc)
{
    uint32_t stored = htole32(icrc);

    memcpy(at, &stored, sizeof(stored));
}

static inline uint32_t icrc_load(const uint8_t *at)
{
    uint32_t stored;

    memcpy(&stored, at, sizeof(stored));
    return le32toh(stored);
}

/*
 * A CRC is linear: flipping bits of one 32-bit field flips the CRC by an amount that depends only
 * on those bits and on the field's distance from the end.
 */
struct icrc_patch {
    uint32_t table[4][256];
};

/* `bytes_after` lie between the end of the field and the ICRC. */
void icrc_patch_init(struct icrc_patch *patch, uint32_t bytes_after);

/* What to XOR into the ICRC when the big-endian field is XORed with `change`. */
static inline uint32_t icrc_patch_delta(const struct icrc_patch *patch, uint32_t change)
{
    uint32_t top =
        __builtin_constant_p(change >> 24) && !(change >> 24) ? 0 : patch->table[0][change >> 24];

    return top ^ patch->table[1][(change >> 16) & 0xff] ^ patch->table[2][(change >> 8) & 0xff] ^
           patch->table[3][change & 0xff];
}
