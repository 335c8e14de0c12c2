/* What the readers of the file formats share. Each that returns bool says whether it has a frame.
 */
#pragma once

#include <byteswap.h>

#include "analyzer/source/capture/reader.h"
#include "common/util/base.h"

#define INTERFACES_MAX 65536U
#define CAPTURED_BYTES_MAX (256U * 1024)
#define LINK_TYPE_ERF 197U
#define PCAP_HEAD_BYTES 16U
#define PCAPNG_SECTION 0x0a0d0d0aU
#define PCAPNG_BLOCK_MAX (16U << 20)
#define PCAPNG_FRAME_AT 28U

enum pcapng_block {
    BLOCK_INTERFACE = 1,
    BLOCK_OLD_FRAME = 2,
    BLOCK_SIMPLE_FRAME = 3,
    BLOCK_FRAME = 6,
};

static inline uint32_t load_word(const uint8_t *at, bool big_endian)
{
    return big_endian ? load_be32(at) : bswap_32(load_be32(at));
}

static inline uint32_t word(const struct reader *reader, const uint8_t *at)
{
    return load_word(at, reader->big_endian);
}

static inline uint16_t half_word(const struct reader *reader, const uint8_t *at)
{
    return reader->big_endian ? load_be16(at) : bswap_16(load_be16(at));
}

/* Sets all but the time. */
static inline void interface_set_frame(const struct reader_interface *interface,
                                       const uint8_t *bytes, uint32_t captured_bytes,
                                       uint32_t frame_bytes, struct stamped_frame *stamped)
{
    /* Some tools that cut frames record the cut length as the original one. */
    if (__builtin_expect(frame_bytes == interface->snap_bytes, false) &&
        frame_bytes == captured_bytes)
        frame_bytes = FRAME_BYTES_UNKNOWN;
    frame_bytes = MAX(frame_bytes, captured_bytes);
    stamped->frame =
        (struct captured_frame){ bytes, captured_bytes, frame_bytes, interface->frame_link };
    stamped->interface = interface->number;
    stamped->sent_by_tester = false;
}

static inline uint64_t ticks_to_ns(const struct reader_interface *interface, uint64_t ticks)
{
    return interface->tick_ns ? ticks * interface->tick_ns
                              : (uint64_t)((__uint128_t)ticks * NS_PER_S / interface->ticks_per_s);
}

static inline uint32_t pcap_captured_bytes(const uint8_t *head, bool big_endian)
{
    return load_word(head + 8, big_endian);
}

static inline void pcap_read_frame(const struct reader_interface *interface, const uint8_t *head,
                                   uint32_t head_bytes, bool big_endian,
                                   struct stamped_frame *stamped)
{
    interface_set_frame(interface, head + head_bytes, pcap_captured_bytes(head, big_endian),
                        load_word(head + 12, big_endian), stamped);
    stamped->epoch_ns = load_word(head, big_endian) * NS_PER_S +
                        load_word(head + 4, big_endian) * interface->tick_ns;
}

static inline uint64_t pcapng_time_ns(const struct reader_interface *interface,
                                      const uint8_t *block, bool big_endian)
{
    return interface->offset_ns +
           ticks_to_ns(interface, (uint64_t)load_word(block + 12, big_endian) << 32 |
                                      load_word(block + 16, big_endian));
}

/* By a frame's options. `end` is the block's closing length. */
__attribute__((pure)) bool pcapng_is_outbound(const struct reader *reader, const uint8_t *options,
                                              const uint8_t *end);

/* Sets all but the time. */
static inline void pcapng_read_frame(const struct reader *reader,
                                     const struct reader_interface *interface, const uint8_t *bytes,
                                     uint32_t captured_bytes, const uint8_t *end, bool big_endian,
                                     struct stamped_frame *stamped)
{
    interface_set_frame(interface, bytes, captured_bytes, load_word(bytes - 4, big_endian),
                        stamped);
    stamped->sent_by_tester =
        reader->from_tester &&
        pcapng_is_outbound(reader, bytes + captured_bytes + (-captured_bytes & 3), end);
}

bool reader_give_up(struct reader *reader, const char *fault);

/* Fewer bytes are left than a header, or than the `wanted_bytes` that a header gave. */
bool reader_run_out(struct reader *reader, const struct unpacker *in, uint32_t wanted_bytes);

/* Adds it to the section. Setting `section_interfaces` to zero begins a new one. */
struct reader_interface *reader_add_interface(struct reader *reader, uint32_t link_type,
                                              uint32_t snap_bytes, uint64_t ticks_per_s);

/* Takes a frame of that interface. `usual` is how reader_next_usual() may read the next ones. */
bool reader_deliver(struct reader *reader, struct reader_interface *interface,
                    struct stamped_frame *stamped, enum reader_usual usual);

bool reader_next_pcapng(struct reader *reader, struct unpacker *in, struct stamped_frame *stamped);
