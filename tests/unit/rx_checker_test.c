/* Which ICRCs a lane checks, and that a known payload never changes what a check finds. */
#include "common/roce/bytes.h"
#include "rx-sink/checker.h"
#include "tests/unit/support.h"

#define FRAMES 1600U
#define WRITE_FIRST roce_data_opcode(ROCE_VERB_WRITE, true, false)
#define WRITE_MIDDLE roce_data_opcode(ROCE_VERB_WRITE, false, false)

static struct checker checker;
static struct roce_path path;
static struct roce_packet packet;
static uint8_t frame[ROCE_FRAME_MAX], payload[ROCE_MTU_MAX];
static uint32_t built;

static void start(enum icrc_policy policy, bool virtual_time, uint32_t waiting)
{
    checker_init(&checker, policy, virtual_time);
    checker_note_poll(&checker, waiting);
    path = (struct roce_path){ .hop_limit = 64 };
    assert_int_equal(roce_ip_parse("198.18.0.1", &path.src_ip), 0);
    assert_int_equal(roce_ip_parse("198.18.0.2", &path.dst_ip), 0);
    for (uint32_t i = 0; i < sizeof(payload); i++)
        payload[i] = (uint8_t)random_mix(i);
}

/* Each has other headers, and another stamp. */
static void build(uint8_t opcode, uint32_t payload_bytes)
{
    uint64_t bits = random_mix(++built);
    struct roce_header header = { .opcode = opcode,
                                  .dest_qp = (uint32_t)bits,
                                  .psn = built,
                                  .vaddr = bits,
                                  .payload_bytes = payload_bytes };

    path.src_port = (uint16_t)(bits >> 32);
    path.tos = (uint8_t)(bits >> 48);
    path.src_ip.bytes[15] = (uint8_t)(bits >> 56);
    if (payload_bytes >= sizeof(bits))
        store_be64(payload + payload_bytes - sizeof(bits), bits);

    uint32_t bytes = roce_build(frame, &path, &header, payload);

    assert_int_equal(roce_parse(frame, bytes, bytes, &packet), ROCE_PARSED);
}

static uint8_t take(void)
{
    return checker_take(&checker, frame, &packet);
}

static uint32_t count_read(uint8_t opcode, uint32_t payload_bytes)
{
    uint32_t read = 0, unread_before = checker.unread;

    for (uint32_t i = 0, in_a_row = 0; i < FRAMES; i++) {
        build(opcode, payload_bytes);

        uint8_t flags = take();

        assert_true(flags == RECORD_ICRC_GOOD || !flags);
        read += !!flags;
        in_a_row = flags ? 0 : in_a_row + 1;
        assert_true(in_a_row < 16 || checker.policy == ICRC_NONE);
    }
    assert_int_equal(checker.unread - unread_before, FRAMES - read);
    return read;
}

static void need_patterns(void)
{
    if (!icrc_pattern_suits(&(struct roce_layout){ 14, 42, 54, 1078 }))
        skip();
}

static void only_a_lane_that_is_behind_leaves_payloads_unread(void **state)
{
    (void)state;
    need_patterns();
    start(ICRC_AUTO, false, CHECKER_BEHIND_FRAMES - 1);
    assert_int_equal(count_read(WRITE_MIDDLE, 1024), FRAMES);
    checker_note_poll(&checker, CHECKER_BEHIND_FRAMES);
    assert_in_range(count_read(WRITE_MIDDLE, 1024), FRAMES / 16, FRAMES / 14);
    assert_in_range(count_read(WRITE_FIRST, 4096), FRAMES / 16, FRAMES / 14);
    checker_note_poll(&checker, 1);
    assert_int_equal(count_read(WRITE_MIDDLE, 1024), FRAMES);
}

static void true_and_virtual_time_read_all_and_false_reads_none(void **state)
{
    (void)state;
    start(ICRC_ALL, false, CHECKER_BEHIND_FRAMES);
    assert_int_equal(count_read(WRITE_MIDDLE, 1024), FRAMES);
    start(ICRC_AUTO, true, CHECKER_BEHIND_FRAMES);
    assert_int_equal(count_read(WRITE_MIDDLE, 1024), FRAMES);
    start(ICRC_NONE, true, 1);
    assert_int_equal(count_read(WRITE_MIDDLE, 1024), 0);
}

static void control_packets_and_unknown_payloads_are_all_read(void **state)
{
    (void)state;
    start(ICRC_AUTO, false, CHECKER_BEHIND_FRAMES);
    count_read(WRITE_MIDDLE, 1024);
    assert_int_equal(count_read(ROCE_ACK, 0), FRAMES);
    assert_int_equal(count_read(ROCE_READ_REQUEST, 0), FRAMES);
    assert_int_equal(count_read(ROCE_CNP, ROCE_CNP_PAYLOAD_BYTES), FRAMES);
    for (uint32_t i = 0; i < FRAMES; i++) {
        store_be32(payload + 500, i);
        build(WRITE_MIDDLE, 1024);
        assert_int_equal(take(), RECORD_ICRC_GOOD);
    }
}

static void a_payload_that_changes_is_learnt_anew(void **state)
{
    (void)state;
    need_patterns();
    start(ICRC_AUTO, false, CHECKER_BEHIND_FRAMES);
    count_read(WRITE_MIDDLE, 1024);
    payload[0]++;
    count_read(WRITE_MIDDLE, 1024);
    assert_in_range(count_read(WRITE_MIDDLE, 1024), FRAMES / 16, FRAMES / 14);
}

static void one_damaged_payload_that_is_read_makes_it_read_all(void **state)
{
    uint32_t missed = 0;

    (void)state;
    start(ICRC_AUTO, false, CHECKER_BEHIND_FRAMES);
    count_read(WRITE_MIDDLE, 1024);
    frame[packet.layout.payload + 100] ^= 1;
    for (uint8_t flags; (flags = take()) != RECORD_ICRC_BAD;)
        assert_true(!flags && ++missed < 16);
    assert_int_equal(count_read(WRITE_MIDDLE, 1024), FRAMES);
}

static void every_qp_has_payloads_read(void **state)
{
    (void)state;
    for (uint32_t qps = 14; qps <= 16; qps++) {
        uint32_t read = 0;

        start(ICRC_AUTO, false, CHECKER_BEHIND_FRAMES);
        build(WRITE_MIDDLE, 256);
        for (uint32_t i = 0; i < 10 * FRAMES; i++)
            read |= (uint32_t) !!take() << i % qps;
        assert_int_equal(read, (1U << qps) - 1);
    }
}

/* With each bit flipped in turn, it must find what the whole CRC finds. */
static void flip_each_bit(bool behind)
{
    const struct roce_layout layout = packet.layout;

    for (uint32_t at = layout.ip + 1U; at < layout.icrc + ROCE_ICRC_BYTES; at++) {
        bool may_miss =
            behind && at >= layout.payload && at + ICRC_PATTERN_TAIL_BYTES < layout.icrc;

        for (uint8_t bit = 1; bit && !may_miss; bit = (uint8_t)(bit << 1)) {
            uint8_t passed = behind ? 0 : RECORD_ICRC_GOOD;

            checker.may_skip = behind;
            frame[at] ^= bit;
            assert_int_equal(take(), icrc_check(frame, &packet) ? passed : RECORD_ICRC_BAD);
            frame[at] ^= bit;
        }
    }
}

static void damage_is_found_in_every_header_and_in_every_payload_read(void **state)
{
    (void)state;
    need_patterns();
    for (unsigned kind = 0; kind < 16; kind++) {
        start(ICRC_AUTO, false, 1);
        path.tagged = kind & 1;
        if (kind & 2) {
            assert_int_equal(roce_ip_parse("fd00::1", &path.src_ip), 0);
            assert_int_equal(roce_ip_parse("fd00::2", &path.dst_ip), 0);
        }
        for (int i = 0; i < 2; i++) {
            build(kind & 4 ? WRITE_FIRST : WRITE_MIDDLE, 256);
            assert_int_equal(take(), RECORD_ICRC_GOOD);
        }
        flip_each_bit(kind & 8);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_a_lane_that_is_behind_leaves_payloads_unread),
        cmocka_unit_test(true_and_virtual_time_read_all_and_false_reads_none),
        cmocka_unit_test(control_packets_and_unknown_payloads_are_all_read),
        cmocka_unit_test(a_payload_that_changes_is_learnt_anew),
        cmocka_unit_test(one_damaged_payload_that_is_read_makes_it_read_all),
        cmocka_unit_test(every_qp_has_payloads_read),
        cmocka_unit_test(damage_is_found_in_every_header_and_in_every_payload_read),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
