/*
 * A short cut to a file's next frames (the benchmark's row `pcap`). A usual frame lies whole in the
 * bytes at hand, in a little-endian pcap or pcapng, and comes from an interface that has had one
 * before. Any other frame, and all damage, is left where it is for reader_next().
 */
#include "analyzer/source/capture/reader_parts.h"

#define PREFETCH_BYTES 1024U /* only a frame's length tells where the next one is */

/* These return the bytes that the frame takes in the file, or 0 if it is not usual. */
typedef size_t frame_peeker(const struct reader *reader, const uint8_t *at, size_t at_hand,
                            struct stamped_frame *stamped);

static inline size_t peek_pcap(const struct reader *reader, const uint8_t *head, size_t at_hand,
                               struct stamped_frame *stamped)
{
    size_t bytes = at_hand > PCAP_HEAD_BYTES ? pcap_captured_bytes(head, false) : 0;

    if (!bytes || bytes > CAPTURED_BYTES_MAX || PCAP_HEAD_BYTES + bytes > at_hand)
        return 0;
    pcap_read_frame(reader->section, head, PCAP_HEAD_BYTES, false, stamped);
    return PCAP_HEAD_BYTES + bytes;
}

static inline size_t peek_pcapng(const struct reader *reader, const uint8_t *block, size_t at_hand,
                                 struct stamped_frame *stamped)
{
    if (at_hand < PCAPNG_FRAME_AT || load_word(block, false) != BLOCK_FRAME)
        return 0;
    size_t bytes = load_word(block + 4, false), number = load_word(block + 8, false);
    size_t captured_bytes = load_word(block + PCAPNG_FRAME_AT - 8, false);

    if (bytes > at_hand || bytes > PCAPNG_BLOCK_MAX || bytes % 4 ||
        PCAPNG_FRAME_AT + captured_bytes + 4 > bytes ||
        load_word(block + bytes - 4, false) != bytes || number >= reader->section_interfaces ||
        !reader->section[number].usual)
        return 0;
    stamped->epoch_ns = pcapng_time_ns(&reader->section[number], block, false);
    pcapng_read_frame(reader, &reader->section[number], block + PCAPNG_FRAME_AT,
                      (uint32_t)captured_bytes, block + bytes - 4, false, stamped);
    return bytes;
}

__attribute__((always_inline)) static inline size_t
read_frames(struct reader *reader, struct unpacker *in, uint64_t until_ns,
            struct stamped_frame *restrict frames, size_t most, frame_peeker *peek)
{
    const uint8_t *at = in->at, *end = in->end;
    struct stamped_frame *stamped = frames;

    for (size_t bytes; stamped < frames + most; stamped++, at += bytes) {
        __builtin_prefetch(at + PREFETCH_BYTES);
        if (!(bytes = peek(reader, at, (size_t)(end - at), stamped)) ||
            stamped->epoch_ns >= until_ns)
            break;
    }
    in->at = at;
    if (stamped > frames)
        reader->latest_ns = stamped[-1].epoch_ns;
    reader->frames += (size_t)(stamped - frames);
    return (size_t)(stamped - frames);
}

size_t reader_next_usual(struct reader *reader, struct unpacker *in, uint64_t until_ns,
                         struct stamped_frame *restrict frames, size_t most)
{
    if (reader->usual == USUAL_PCAP)
        return read_frames(reader, in, until_ns, frames, most, peek_pcap);
    if (reader->usual == USUAL_PCAPNG)
        return read_frames(reader, in, until_ns, frames, most, peek_pcapng);
    return 0;
}
