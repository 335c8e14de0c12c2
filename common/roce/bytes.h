/* Big-endian fields at any alignment. */
#pragma once

#include <endian.h>
#include <stdint.h>
#include <string.h>

static inline uint16_t load_be16(const uint8_t *at)
{
    uint16_t value;

    memcpy(&value, at, sizeof(value));
    return be16toh(value);
}

static inline uint32_t load_be32(const uint8_t *at)
{
    uint32_t value;

    memcpy(&value, at, sizeof(value));
    return be32toh(value);
}

static inline uint64_t load_be64(const uint8_t *at)
{
    return (uint64_t)load_be32(at) << 32 | load_be32(at + 4);
}

/* Stores the low 16 bits. */
static inline void store_be16(uint8_t *at, uint32_t value)
{
    uint16_t stored = htobe16((uint16_t)value);

    memcpy(at, &stored, sizeof(stored));
}

static inline void store_be32(uint8_t *at, uint32_t value)
{
    uint32_t stored = htobe32(value);

    memcpy(at, &stored, sizeof(stored));
}

static inline void store_be64(uint8_t *at, uint64_t value)
{
    store_be32(at, (uint32_t)(value >> 32));
    store_be32(at + 4, (uint32_t)value);
}
