/* A place is where a frame was captured: its file, and its interface in that file. */
#pragma once

#include <stdint.h>

#define PLACE_INTERFACE_BITS 12
#define COPY_AT_ONCE_NS 2000U /* a copy as quick as this came over no path */

static inline uint32_t place_of(uint32_t file, uint32_t interface)
{
    return file << PLACE_INTERFACE_BITS | (interface & ((1U << PLACE_INTERFACE_BITS) - 1));
}

static inline uint32_t place_file(uint32_t place)
{
    return place >> PLACE_INTERFACE_BITS;
}
