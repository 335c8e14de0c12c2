/* What the readers of the file formats share. Each that returns bool says whether it has a frame.
 */
#pragma once

#include <byteswap.h>

#include "analyzer/source/capture/reader.h"
#include "common/util/base.h"

#define INTERFACES_MAX 65536U
#define LINK_TYPE_ERF 197U
#define PCAPNG_SECTION 0x0a0d0d0aU

static inline uint32_t word(const struct reader *reader, const uint8_t *at)
{
    return reader->big_endian ? load_be32(at) : bswap_32(load_be32(at));
}

static inline uint16_t half_word(const struct reader *reader, const uint8_t *at)
{
    return reader->big_endian ? load_be16(at) : bswap_16(load_be16(at));
}

bool reader_give_up(struct reader *reader, const char *fault);

/* Fewer bytes are left than a header, or than the `wanted_bytes` that a header gave. */
bool reader_run_out(struct reader *reader, const struct unpacker *in, uint32_t wanted_bytes);

struct reader_interface *reader_add_interface(struct reader *reader, uint32_t link_type,
                                              uint32_t snap_bytes, uint64_t ticks_per_s);

/* Takes a frame whose bytes, lengths, time and interface are set. */
bool reader_deliver(struct reader *reader, const struct reader_interface *interface,
                    struct stamped_frame *stamped);

bool reader_next_pcapng(struct reader *reader, struct unpacker *in, struct stamped_frame *stamped);
