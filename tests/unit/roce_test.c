#include <stdlib.h>

#include "common/roce/icrc.h"
#include "common/roce/layers.h"
#include "common/roce/pause.h"
#include "common/roce/psn.h"
#include "common/util/base.h"
#include "common/util/random.h"
#include "tests/unit/support.h"

/* A ConnectX-4 Lx's CNP, two RoCEv1 frames from hardware, and a UC SEND over IPv6. */
static const char cnp_hex[] = "e41d2dab2bc27cfe90643b32080045c2003c718c4000401191610a0011010a001201"
                              "000012b7002800008100ffff4000011800000000"
                              "0000000000000000000000000000000082fd002a";
static const char v1_write_hex[] =
    "7cfe90753cd87cfe90753cd889156020000000281b40"
    "00000000000000000000ffff0f00000200000000000000000000ffff0f000002"
    "0a70ffff0000010a80a788bc000055d4c0726000000047b3000000050000000001000000e3d856bb";
static const char v1_ack_hex[] = "7cfe90753cd87cfe90753cd889156020000000141b40"
                                 "00000000000000000000ffff0f00000200000000000000000000ffff0f000002"
                                 "1140ffff0000010900a788c00000000525f0c038";
static const char v6_hex[] = "02000000000202000000000186dd6e21face002c11ff"
                             "2022000000000000000000000000102320230000000000000000000000001024"
                             "c00012b7002ce7c52460ffff000000d300cf1710"
                             "4630818be28935d90e9a95505401be885e5000003e5b743b";

static uint8_t frame[ROCE_FRAME_MAX + 64];

static uint32_t load_hex(const char *hex)
{
    uint32_t bytes = 0;

    for (; *hex; hex += 2)
        frame[bytes++] = (uint8_t)strtoul((char[]){ hex[0], hex[1], 0 }, NULL, 16);
    return bytes;
}

static struct roce_packet parse_good(uint32_t bytes)
{
    struct roce_packet packet;

    assert_int_equal(roce_parse(frame, bytes, bytes, &packet), ROCE_PARSED);
    assert_true(packet.whole);
    assert_true(icrc_check(frame, &packet));
    return packet;
}

static struct roce_ip ip_of(const char *text)
{
    struct roce_ip ip;

    assert_int_equal(roce_ip_parse(text, &ip), 0);
    return ip;
}

static uint32_t random_u32(struct random *random)
{
    return (uint32_t)random_next(random);
}

static struct roce_path random_path(struct random *random)
{
    bool v4 = random_u32(random) & 1;
    struct roce_ip base = ip_of(v4 ? "10.0.0.0" : "2001:db8::");
    struct roce_path path = { .hop_limit = 64 };

    path.src_ip = roce_ip_add(&base, random_u32(random));
    path.dst_ip = roce_ip_add(&base, random_u32(random));
    path.src_port = (uint16_t)random_u32(random);
    path.tos = (uint8_t)random_u32(random);
    path.tagged = random_u32(random) & 1;
    path.vlan_tci = path.tagged ? (uint16_t)random_u32(random) : 0;
    path.flow_label = v4 ? 0 : random_u32(random) & 0xfffff;
    return path;
}

static struct roce_header random_header(struct random *random)
{
    struct roce_header header = { .opcode = 0 };
    uint32_t *words[] = { &header.dest_qp, &header.psn,  &header.msn,
                          &header.src_qp,  &header.rkey, &header.dma_bytes };

    do
        header.opcode = (uint8_t)random_u32(random);
    while (!roce_opcodes[header.opcode].name);
    for (size_t i = 0; i < ARRAY_SIZE(words); i++)
        *words[i] = random_u32(random) & (i < 4 ? PSN_MASK : UINT32_MAX);
    header.syndrome = (uint8_t)random_u32(random);
    header.ack_req = random_u32(random) & 1;
    header.vaddr = random_next(random);
    if (roce_is(header.opcode, ROCE_HAS_PAYLOAD))
        header.payload_bytes = random_u32(random) % (header.psn & 1 ? ROCE_MTU_MAX + 1 : 128);
    return header;
}

static uint32_t build_random(struct random *random)
{
    struct roce_path path = random_path(random);
    struct roce_header header = random_header(random);
    uint8_t payload[ROCE_MTU_MAX];

    for (uint32_t i = 0; i < header.payload_bytes; i++)
        payload[i] = (uint8_t)random_u32(random);
    return roce_build(frame, &path, &header, payload);
}

static void known_frames_parse_and_check(void **state)
{
    struct roce_packet packet = parse_good(load_hex(cnp_hex));
    char text[ROCE_IP_TEXT_MAX];

    (void)state;
    assert_int_equal(packet.header.opcode, ROCE_CNP);
    assert_int_equal(packet.header.dest_qp, 0x118);
    assert_int_equal(packet.header.payload_bytes, ROCE_CNP_PAYLOAD_BYTES);
    assert_int_equal(packet.path.tos, roce_tos(48, ROCE_ECT0));
    assert_string_equal(roce_ip_format(&packet.path.src_ip, text), "10.0.17.1");

    packet = parse_good(load_hex(v1_write_hex));
    assert_true(packet.v1 && packet.header.ack_req);
    assert_int_equal(packet.header.psn, 0xa788bc);
    assert_int_equal(packet.header.vaddr, 0x55d4c0726000);
    assert_int_equal(packet.header.dma_bytes, 5);
    assert_int_equal(packet.header.payload_bytes, 5);

    assert_int_equal(parse_good(load_hex(v1_ack_hex)).header.msn, 5);

    packet = parse_good(load_hex(v6_hex));
    assert_int_equal(packet.path.tos, 0xe2);
    assert_int_equal(packet.path.flow_label, 0x1face);
    assert_int_equal(packet.header.payload_bytes, 18);
}

static void icrc_covers_all_but_the_variant_fields(void **state)
{
    uint32_t bytes = load_hex(cnp_hex);
    struct roce_packet packet = parse_good(bytes);

    (void)state;
    for (uint32_t at = packet.layout.ip + 1U; at < bytes; at++) {
        bool variant =
            at == 15 || at == 22 || at == 24 || at == 25 || at == 40 || at == 41 || at == 46;

        frame[at] ^= 0x10;
        assert_int_equal(icrc_check(frame, &packet), variant);
        frame[at] ^= 0x10;
    }
}

static void icrc_patch_equals_the_full_one(void **state)
{
    struct random random = random_stream(1, 0);
    struct icrc_patch patch;

    (void)state;
    for (int round = 0; round < 2000; round++) {
        struct roce_layout layout = parse_good(build_random(&random)).layout;
        uint32_t icrc = icrc_compute(frame, &layout);
        uint32_t psn_at = layout.bth + 8U;
        uint32_t at = psn_at + (round % 2 ? random_u32(&random) % (layout.icrc - psn_at - 3) : 0);

        icrc_patch_init(&patch, layout.icrc - at - 4);
        for (int step = 0; step < 8; step++) {
            uint32_t change = random_u32(&random);

            store_be32(frame + at, load_be32(frame + at) ^ change);
            icrc ^= icrc_patch_delta(&patch, change);
            assert_int_equal(icrc, icrc_compute(frame, &layout));
        }
    }
}

static void a_parsed_frame_builds_the_same_bytes(void **state)
{
    struct random random = random_stream(2, 0);
    uint8_t again[ROCE_FRAME_MAX];

    (void)state;
    for (int round = 0; round < 2000; round++) {
        uint32_t bytes = build_random(&random);
        struct roce_packet packet = parse_good(bytes);

        packet.path.tos = (uint8_t)random_u32(&random);
        roce_set_tos(frame + packet.layout.ip, packet.path.tos);
        assert_int_equal(
            roce_build(again, &packet.path, &packet.header, frame + packet.layout.payload), bytes);
        assert_memory_equal(again, frame, bytes);
        assert_int_equal(parse_good(bytes + 8).frame_bytes, bytes); /* padding and FCS */
    }
}

/* Each prefix ends its own allocation, so that a sanitizer sees any read beyond it. */
static void check_prefix(const struct roce_packet *whole, uint32_t captured)
{
    uint8_t *prefix = memcpy(malloc(captured), frame, captured);
    bool port_seen = captured >= whole->layout.bth - 4U;
    enum roce_parsed expected = port_seen ? ROCE_CUT : ROCE_FOREIGN;
    struct roce_packet packet;

    assert_int_equal(roce_parse(prefix, captured, captured, &packet),
                     port_seen ? ROCE_MALFORMED : ROCE_FOREIGN);
    assert_int_equal(roce_parse(prefix, captured, whole->frame_bytes, &packet),
                     captured >= whole->layout.payload ? ROCE_PARSED : expected);
    if (captured >= whole->layout.bth + ROCE_BTH_BYTES) {
        assert_false(packet.whole);
        assert_int_equal(packet.header.psn, whole->header.psn);
        assert_int_equal(packet.header.payload_bytes, whole->header.payload_bytes);
    }
    free(prefix);
}

static void cut_frames_give_what_was_captured(void **state)
{
    struct random random = random_stream(3, 0);

    (void)state;
    for (int round = 0; round < 200; round++) {
        struct roce_packet whole = parse_good(build_random(&random));

        for (uint32_t captured = 1; captured < min_u64(whole.frame_bytes, 160); captured++)
            check_prefix(&whole, captured);
    }
}

static void wrong_lengths_are_malformed(void **state)
{
    static const struct {
        uint32_t at;
        uint8_t value;
        enum roce_parsed parsed;
    } edits[] = {
        { 17, 0x3d, ROCE_MALFORMED },           /* IP longer than the frame */
        { 17, 0x10, ROCE_MALFORMED },           /* IP shorter than its header */
        { 39, 0x24, ROCE_MALFORMED },           /* UDP disagrees with IP */
        { 42, ROCE_FETCH_ADD, ROCE_MALFORMED }, /* no room for its extension header */
        { 14, 0x44, ROCE_FOREIGN },             /* an impossible header length */
        { 21, 0x01, ROCE_FOREIGN },             /* a later fragment */
        { 23, IPPROTO_TCP, ROCE_FOREIGN },
        { 37, 0xb8, ROCE_FOREIGN }, /* another port */
        { 42, 0xff, ROCE_PARSED },  /* an unknown opcode */
    };
    struct roce_packet packet;

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(edits); i++) {
        uint32_t bytes = load_hex(cnp_hex);

        frame[edits[i].at] = edits[i].value;
        assert_int_equal(roce_parse(frame, bytes, bytes, &packet), edits[i].parsed);
    }
}

static void psns_wrap(void **state)
{
    (void)state;
    assert_int_equal(psn_add(PSN_MASK, 1), 0);
    assert_int_equal(psn_add(5, UINT64_C(3) << 32), 5);
    assert_int_equal(psn_diff(2, PSN_MASK), 3);
    assert_int_equal(psn_diff(PSN_MASK, 2), -3);
    assert_int_equal(psn_diff(0x7fffff, 0), 0x7fffff);
    assert_int_equal(psn_diff(0x800000, 0), -0x800000);
}

static void codes_follow_the_specification(void **state)
{
    static const uint64_t wait_us[] = { 655360, 10, 20, 30, 40, 60, 80, 120 };

    (void)state;
    for (size_t code = 0; code < ARRAY_SIZE(wait_us); code++)
        assert_int_equal(roce_rnr_wait_ns((uint8_t)code), wait_us[code] * NS_PER_US);
    assert_int_equal(roce_rnr_wait_ns(ROCE_SYNDROME_RNR + 31), 491520 * NS_PER_US);
    assert_int_equal(roce_data_opcode(ROCE_VERB_WRITE, true, false), 0x06);
    assert_int_equal(roce_data_opcode(ROCE_VERB_SEND, false, true), 0x02);
    assert_int_equal(roce_data_opcode(ROCE_VERB_READ, true, true), 0x10);
}

static void addresses_parse_and_count(void **state)
{
    static const char *const bad[] = { "",
                                       "10.0.0",
                                       "10.0.0.256",
                                       "2:0:0:0:0:1",
                                       "02:00:00:00:00:0g",
                                       "02:00-00:00:00:01",
                                       "02:00:00:00:00:01:" };
    struct roce_ip v4 = ip_of("10.0.0.255"), v6 = ip_of("2001:db8::ffff:ffff");
    char text[ROCE_IP_TEXT_MAX];
    struct roce_mac mac;

    (void)state;
    v4 = roce_ip_add(&v4, 2);
    v6 = roce_ip_add(&v6, 1);
    assert_string_equal(roce_ip_format(&v4, text), "10.0.1.1");
    assert_string_equal(roce_ip_format(&v6, text), "2001:db8::1:0:0");
    assert_int_equal(roce_mac_parse("0C-42-a1-00-ff-09", &mac), 0);
    assert_string_equal(roce_mac_format(&mac, text), "0c:42:a1:00:ff:09");
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
        assert_true(roce_ip_parse(bad[i], &v4) < 0 && roce_mac_parse(bad[i], &mac) < 0);
}

static void a_plain_pause_stops_every_priority(void **state)
{
    uint32_t bytes = load_hex("0180c2000001020000000001880800010123");
    struct pause_frame pause;

    (void)state;
    assert_false(pause_parse(frame, bytes - 1, &pause));
    assert_true(pause_parse(frame, bytes, &pause));
    assert_int_equal(pause.enabled, 0xff);
    assert_int_equal(pause.quanta[7], 0x123);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(known_frames_parse_and_check),
        cmocka_unit_test(icrc_covers_all_but_the_variant_fields),
        cmocka_unit_test(icrc_patch_equals_the_full_one),
        cmocka_unit_test(a_parsed_frame_builds_the_same_bytes),
        cmocka_unit_test(cut_frames_give_what_was_captured),
        cmocka_unit_test(wrong_lengths_are_malformed),
        cmocka_unit_test(psns_wrap),
        cmocka_unit_test(codes_follow_the_specification),
        cmocka_unit_test(addresses_parse_and_count),
        cmocka_unit_test(a_plain_pause_stops_every_priority),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
