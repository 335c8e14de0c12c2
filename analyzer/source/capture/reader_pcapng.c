#include "analyzer/base/text.h"
#include "analyzer/source/capture/reader_parts.h"

#define PCAPNG_BYTE_ORDER 0x1a2b3c4dU
#define PCAPNG_BLOCK_MIN 12U
#define PCAPNG_SECTION_OPTIONS_AT 24U
#define PCAPNG_OUTBOUND 2U

enum pcapng_option {
    OPTION_FRAME_FLAGS = 2,
    OPTION_APPLICATION = 4,
    OPTION_RESOLUTION = 9,
    OPTION_OFFSET = 14,
};

/* The value of an option of at least that size, or NULL. `end` is the block's closing length. */
static const uint8_t *find_option(const struct reader *reader, const uint8_t *at,
                                  const uint8_t *end, enum pcapng_option code, size_t bytes)
{
    for (size_t size; end - at >= 4 && (size = half_word(reader, at + 2)) <= (size_t)(end - at - 4);
         at += 4 + size + (-size & 3))
        if (half_word(reader, at) == code && size >= bytes)
            return at + 4;
    return NULL;
}

static bool take_interface(struct reader *reader, const uint8_t *block, const uint8_t *end)
{
    if (end - block < 16 || reader->interfaces->len == INTERFACES_MAX)
        return reader_give_up(reader, "an interface's description is damaged");
    const uint8_t *resolution = find_option(reader, block + 16, end, OPTION_RESOLUTION, 1);
    const uint8_t *offset = find_option(reader, block + 16, end, OPTION_OFFSET, 8);
    unsigned base = resolution && *resolution & 0x80 ? 2 : 10;
    uint64_t ticks_per_s = 1;

    for (unsigned power = resolution ? *resolution & 0x7fU : 6; power; power--)
        if (__builtin_mul_overflow(ticks_per_s, base, &ticks_per_s))
            return reader_give_up(reader, "an interface's timestamps are too fine to be true");
    struct reader_interface *interface = reader_add_interface(
        reader, half_word(reader, block + 8), word(reader, block + 12), ticks_per_s);

    if (offset)
        interface->offset_ns =
            NS_PER_S * (reader->big_endian ? load_be64(offset) : bswap_64(load_be64(offset)));
    return false;
}

bool pcapng_is_outbound(const struct reader *reader, const uint8_t *options, const uint8_t *end)
{
    const uint8_t *flags = find_option(reader, options, end, OPTION_FRAME_FLAGS, 4);

    return flags && (word(reader, flags) & 3) == PCAPNG_OUTBOUND;
}

static bool take_frame(struct reader *reader, const uint8_t *block, const uint8_t *end,
                       struct stamped_frame *stamped)
{
    enum pcapng_block type = word(reader, block);
    bool simple = type == BLOCK_SIMPLE_FRAME; /* it has no interface, time or captured length */
    size_t head_bytes = simple ? 12 : PCAPNG_FRAME_AT;

    if ((size_t)(end - block) < head_bytes)
        return reader_give_up(reader, "a frame's block is too short");
    const uint8_t *bytes = block + head_bytes;
    uint32_t number = type == BLOCK_FRAME ? word(reader, block + 8)
                      : simple            ? 0
                                          : half_word(reader, block + 8);
    uint32_t frame_bytes = word(reader, bytes - 4), room = (uint32_t)(end - bytes);
    uint32_t captured = simple ? (uint32_t)min_u64(frame_bytes, room) : word(reader, bytes - 8);

    if (number >= reader->section_interfaces || captured > room)
        return reader_give_up(reader, "a frame's interface or length is wrong");
    struct reader_interface *interface = &reader->section[number];

    if (!simple)
        reader->latest_ns = pcapng_time_ns(interface, block, reader->big_endian);
    if (interface->ticks_per_s < NS_PER_S && interface->link_type != LINK_TYPE_ERF)
        reader->unit_ns = max_u64(reader->unit_ns, ticks_to_ns(interface, 1));
    pcapng_read_frame(reader, interface, bytes, captured, end, reader->big_endian, stamped);
    stamped->epoch_ns = reader->latest_ns;
    return reader_deliver(reader, interface, stamped, USUAL_PCAPNG);
}

static bool is_from_tester(const struct reader *reader, const uint8_t *section, const uint8_t *end)
{
    static const char name[] = "Anytest ";
    const uint8_t *application = find_option(reader, section + PCAPNG_SECTION_OPTIONS_AT, end,
                                             OPTION_APPLICATION, strlen(name));

    return application && !memcmp(application, name, strlen(name));
}

bool reader_next_pcapng(struct reader *reader, struct unpacker *in, struct stamped_frame *stamped)
{
    const uint8_t *block = unpack_peek(in, PCAPNG_BLOCK_MIN);

    if (!block)
        return reader_run_out(reader, in, 0);
    if (load_be32(block) == PCAPNG_SECTION)
        reader->big_endian = load_be32(block + 8) == PCAPNG_BYTE_ORDER;
    uint32_t type = word(reader, block), bytes = word(reader, block + 4);

    if (bytes < PCAPNG_BLOCK_MIN || bytes % 4 || bytes > PCAPNG_BLOCK_MAX)
        return reader_give_up(reader, textf("a block claims a length of %u bytes", bytes));
    if (!(block = unpack_peek(in, bytes)))
        return reader_run_out(reader, in, bytes);
    const uint8_t *end = block + bytes - 4;

    in->at += bytes;
    if (word(reader, end) != bytes)
        return reader_give_up(reader, "a block's two lengths differ");
    if (type == BLOCK_FRAME || type == BLOCK_OLD_FRAME || type == BLOCK_SIMPLE_FRAME)
        return take_frame(reader, block, end, stamped);
    if (type == PCAPNG_SECTION) {
        reader->section_interfaces = 0;
        reader->from_tester = is_from_tester(reader, block, end);
    }
    return type == BLOCK_INTERFACE && take_interface(reader, block, end);
}
