/* The short cuts through a capture's frames give what the plain way gives. */
#include <sys/mman.h>
#include <unistd.h>

#include "analyzer/source/capture/inspect.h"
#include "analyzer/source/capture/lookalikes.h"
#include "analyzer/source/capture/reader_parts.h"
#include "tests/unit/chance.h"
#include "tests/unit/support.h"

#define FLIPPED_BYTES 104U
#define FILE_FRAMES 3000U
#define SNAP_BYTES 128U

static struct lookalikes lookalikes;
static struct pairing pairing, no_keys;

/* Makes the frame's key known. False if it is not one for lookalikes_read(). */
static bool plain_record(const struct captured_frame *frame, struct record *record)
{
    struct decapsulated found = { .frame = *frame };
    const struct roce_packet *packet = &found.packet;

    if (decap_frame(&found) != FRAME_ROCE || found.tunnels ||
        pairing_is_management(&packet->header))
        return false;
    struct direction_key key = pairing_key(packet);

    *record = record_from_packet(packet, 0, direction_table_add(&pairing.keys, &key),
                                 has_becn(frame->bytes + packet->layout.bth));
    if (packet->whole)
        record->flags |= icrc_check(frame->bytes, packet) ? RECORD_ICRC_GOOD : RECORD_ICRC_BAD;
    return true;
}

/* Gives it a copy of just the captured bytes, so that a sanitizer sees any read beyond them. */
static void assert_read_as_plain(struct captured_frame frame)
{
    g_autofree uint8_t *bytes =
        memcpy(g_malloc(frame.captured_bytes), frame.bytes, frame.captured_bytes);
    struct record plain, quick;

    frame.bytes = bytes;
    bool sound = plain_record(&frame, &plain);

    assert_int_equal(lookalikes_read(&lookalikes, &pairing,
                                     &(struct stamped_frame){ .frame = frame }, 1, &quick),
                     sound);
    if (sound)
        assert_memory_equal(&quick, &plain, sizeof(plain));
}

static void assert_read_after(struct captured_frame first, struct captured_frame second)
{
    assert_read_as_plain(first);
    assert_read_as_plain(second);
}

static void try_variants(struct captured_frame frame)
{
    uint8_t bytes[ROCE_FRAME_MAX];
    struct captured_frame other = frame;

    other.bytes = memcpy(bytes, frame.bytes, frame.captured_bytes);
    for (uint32_t bit = 0; bit < 8 * MIN(frame.captured_bytes, FLIPPED_BYTES); bit++) {
        bytes[bit / 8] ^= (uint8_t)(1U << bit % 8);
        assert_read_after(frame, other);
        bytes[bit / 8] = frame.bytes[bit / 8];
    }
    for (other.link = 0; other.link < CAPTURE_LINKS; other.link++)
        assert_read_after(frame, other);
    for (other = frame; --other.captured_bytes;)
        assert_read_after(frame, other);
    for (other = frame; --other.frame_bytes >= other.captured_bytes;)
        assert_read_after(frame, other);
}

static struct captured_frame build(uint8_t *bytes, bool ipv6, bool tagged, uint8_t opcode)
{
    struct roce_path path = { .src_port = 0xc001, .tagged = tagged, .tos = 2, .hop_limit = 64 };
    struct roce_header header = { .opcode = opcode,
                                  .syndrome = ROCE_SYNDROME_ACK,
                                  .dest_qp = 0x101,
                                  .src_qp = 9,
                                  .psn = 77,
                                  .msn = 5,
                                  .dma_bytes = 4096,
                                  .payload_bytes = roce_is(opcode, ROCE_HAS_PAYLOAD) ? 255 : 0 };

    roce_ip_parse(ipv6 ? "fd00::1" : "10.0.0.1", &path.src_ip);
    roce_ip_parse(ipv6 ? "fd00::2" : "10.0.0.2", &path.dst_ip);
    uint32_t frame_bytes = roce_build(bytes, &path, &header, NULL);

    return (struct captured_frame){ bytes, frame_bytes, frame_bytes, CAPTURE_ETHERNET };
}

static void no_bit_or_length_misleads_a_lookalike(void **state)
{
    static const uint8_t opcodes[] = { ROCE_WRITE_FIRST, ROCE_WRITE_MIDDLE, ROCE_READ_REQUEST,
                                       ROCE_READ_LAST,   ROCE_ACK,          ROCE_FETCH_ADD,
                                       ROCE_UD_SEND_ONLY };
    uint8_t bytes[ROCE_FRAME_MAX];

    (void)state;
    for (unsigned form = 0; form < 4 * ARRAY_SIZE(opcodes); form++) {
        struct captured_frame frame = build(bytes, form & 1, form & 2, opcodes[form / 4]);

        try_variants(frame);
        frame.captured_bytes = MIN(frame.captured_bytes, SNAP_BYTES);
        try_variants(frame);
    }
}

static void the_next_packet_needs_no_look_up(void **state)
{
    uint8_t bytes[ROCE_FRAME_MAX];
    struct record record;

    (void)state;
    for (unsigned form = 0; form < 4; form++) {
        struct stamped_frame stamped = { .frame =
                                             build(bytes, form & 1, form & 2, ROCE_WRITE_MIDDLE) };
        struct roce_packet packet;

        assert_read_as_plain(stamped.frame);
        roce_parse(bytes, stamped.frame.captured_bytes, stamped.frame.frame_bytes, &packet);
        roce_set_tos(bytes + packet.layout.ip, ROCE_CE);
        store_be16(bytes + packet.layout.bth - UDP_HEADER_BYTES, 0xc002);
        store_be32(bytes + packet.layout.bth + 8, 78);
        assert_int_equal(lookalikes_read(&lookalikes, &no_keys, &stamped, 1, &record), 1);
        assert_int_equal(record.psn, 78);
    }
}

static void put_words(GByteArray *file, const uint32_t *words, size_t count)
{
    for (size_t i = 0; i < count; i++)
        g_byte_array_append(file, (const uint8_t *)&(uint32_t){ htole32(words[i]) }, 4);
}

#define PUT(file, ...)                                                                             \
    put_words(file, (const uint32_t[]){ __VA_ARGS__ }, ARRAY_SIZE(((uint32_t[]){ __VA_ARGS__ })))

/* Its interfaces count in microseconds, nanoseconds and 1/1024 s. The last is no Ethernet. */
static void put_pcapng_head(GByteArray *file)
{
    static const uint32_t resolutions[] = { 6, 9, 0x8a, 6 };

    PUT(file, PCAPNG_SECTION, 28, 0x1a2b3c4d, 1, UINT32_MAX, UINT32_MAX, 28);
    for (size_t i = 0; i < ARRAY_SIZE(resolutions); i++)
        PUT(file, BLOCK_INTERFACE, 28, i < 3 ? 1 : LINK_TYPE_INFINIBAND, SNAP_BYTES, 0x10009,
            resolutions[i], 28);
}

static void put_frame(GByteArray *file, bool pcapng, uint32_t ticks)
{
    static const uint8_t zeros[SNAP_BYTES];
    uint32_t captured = pick(2) ? SNAP_BYTES : pick(SNAP_BYTES), padded = (captured + 3) & ~3U;
    uint32_t frame_bytes = pick(2) ? captured : pick(2000);

    if (pcapng && !pick(50))
        PUT(file, BLOCK_SIMPLE_FRAME, 20, 4, 0, 20);
    if (pcapng)
        PUT(file, BLOCK_FRAME, 32 + padded, pick(20) ? pick(3) : 3, 1, ticks, captured,
            frame_bytes);
    else
        PUT(file, 1, ticks, captured, frame_bytes);
    g_byte_array_append(file, zeros, pcapng ? padded : captured);
    if (pcapng)
        PUT(file, 32 + padded);
}

/* Several files that `cat` has joined, with some bytes overwritten. */
static GByteArray *make_file(bool pcapng, unsigned damage)
{
    GByteArray *file = g_byte_array_new();

    for (uint32_t i = 0; i < FILE_FRAMES; i++) {
        if (i % 1000 == 0 && pcapng)
            put_pcapng_head(file);
        else if (i % 1000 == 0)
            PUT(file, pick(2) ? 0xa1b2c3d4 : 0xa1b23c4d, 0x40002, 0, 0, SNAP_BYTES, i ? 113 : 1);
        put_frame(file, pcapng, i);
    }
    while (damage--)
        file->data[pick(file->len)] = (uint8_t)pick(256);
    return file;
}

static void open_bytes(struct unpacker *in, const GByteArray *file)
{
    int fd = memfd_create("capture", 0);

    assert_int_equal(pwrite(fd, file->data, file->len, 0), file->len);
    unpack_open(in, fd);
}

static void assert_same_frame(const struct stamped_frame *a, const struct stamped_frame *b)
{
    assert_int_equal(a->epoch_ns, b->epoch_ns);
    assert_int_equal(a->interface, b->interface);
    assert_int_equal(a->frame.link, b->frame.link);
    assert_int_equal(a->frame.frame_bytes, b->frame.frame_bytes);
    assert_int_equal(a->frame.captured_bytes, b->frame.captured_bytes);
    assert_memory_equal(a->frame.bytes, b->frame.bytes, a->frame.captured_bytes);
}

/* Returns how many frames took the short cut. */
static size_t read_both_ways(const GByteArray *file)
{
    struct reader plain = { 0 }, quick = { 0 };
    struct stamped_frame expected, frames[16];
    struct unpacker plain_in, quick_in;
    size_t usual = 0;

    open_bytes(&plain_in, file);
    open_bytes(&quick_in, file);
    while (reader_next(&quick, &quick_in, frames)) {
        uint64_t until_ns = pick(8) ? TIME_NEVER : frames->epoch_ns + pick(3);
        size_t count = reader_next_usual(&quick, &quick_in, until_ns, frames + 1, pick(16));

        for (size_t i = 0; i <= count; i++) {
            assert_true(reader_next(&plain, &plain_in, &expected));
            assert_same_frame(&frames[i], &expected);
            assert_true(!i || expected.epoch_ns < until_ns);
        }
        assert_int_equal(quick.frames, plain.frames);
        assert_int_equal(quick.unit_ns, plain.unit_ns);
        usual += count;
    }
    assert_false(reader_next(&plain, &plain_in, &expected));
    assert_int_equal(quick.status, plain.status);
    assert_int_equal(quick.foreign_frames, plain.foreign_frames);
    reader_clear(&plain);
    reader_clear(&quick);
    unpack_close(&plain_in);
    unpack_close(&quick_in);
    return usual;
}

static void usual_frames_are_read_as_any_other(void **state)
{
    (void)state;
    for (unsigned round = 0; round < 200; round++) {
        g_autoptr(GByteArray) file = make_file(round % 2, round / 2);
        size_t usual = read_both_ways(file);

        assert_true(round > 1 || usual > FILE_FRAMES / 2);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_bit_or_length_misleads_a_lookalike),
        cmocka_unit_test(the_next_packet_needs_no_look_up),
        cmocka_unit_test(usual_frames_are_read_as_any_other),
    };

    pairing_init(&pairing);
    pairing_init(&no_keys);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
