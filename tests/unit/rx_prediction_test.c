/* A frame that matches a prediction must be one that the parser reads the same way. */
#include "common/util/base.h"
#include "rx-sink/prediction.h"
#include "tests/unit/support.h"

static uint32_t build(uint8_t *frame, bool v4, bool tagged, uint8_t opcode)
{
    struct roce_path path = { .tagged = tagged, .vlan_tci = 7, .tos = 0x6a, .src_port = 50000 };
    struct roce_header header = { .opcode = opcode, .dest_qp = 17, .psn = 9, .payload_bytes = 256 };

    assert_int_equal(roce_ip_parse(v4 ? "198.18.0.1" : "fd00::1", &path.src_ip), 0);
    assert_int_equal(roce_ip_parse(v4 ? "198.18.0.2" : "fd00::2", &path.dst_ip), 0);
    return roce_build(frame, &path, &header, NULL);
}

static struct prediction learnt_from(const uint8_t *frame, uint32_t bytes)
{
    struct prediction prediction = PREDICTION_NONE;
    struct roce_packet packet;

    assert_int_equal(roce_parse(frame, bytes, bytes, &packet), ROCE_PARSED);
    prediction_learn(&prediction, frame, bytes, &packet);
    return prediction;
}

static void assert_parses_alike(const struct prediction *prediction, const uint8_t *frame,
                                uint32_t bytes)
{
    struct prediction_fields fields = prediction_read(prediction, frame);
    struct roce_packet packet;

    assert_int_equal(roce_parse(frame, bytes, bytes, &packet), ROCE_PARSED);

    struct roce_ip_words dst_ip = roce_ip_load_words(packet.path.dst_ip.bytes);

    assert_memory_equal(&packet.layout, &prediction->packet.layout, sizeof(packet.layout));
    assert_int_equal(packet.frame_bytes, prediction->packet.frame_bytes);
    assert_int_equal(packet.header.opcode, prediction->packet.header.opcode);
    assert_int_equal(packet.header.payload_bytes, prediction->packet.header.payload_bytes);
    assert_memory_equal(&dst_ip, &fields.dst_ip, sizeof(dst_ip));
    assert_int_equal(packet.header.dest_qp, fields.dest_qp);
    assert_int_equal(packet.header.psn, fields.psn);
    assert_int_equal(packet.header.ack_req, fields.ack_req);
    assert_int_equal(packet.path.tos, fields.tos);
}

static void no_flipped_bit_fools_it(void **state)
{
    (void)state;
    for (unsigned form = 0; form < 4; form++) {
        uint8_t frame[ROCE_FRAME_MAX];
        uint32_t bytes =
            build(frame, form & 1, form & 2, roce_data_opcode(ROCE_VERB_WRITE, false, false));
        struct prediction prediction = learnt_from(frame, bytes);
        uint32_t refused = 0;

        assert_false(prediction_matches(&prediction, frame, bytes - 1));
        for (uint32_t bit = 0; bit < 8 * bytes; bit++) {
            frame[bit / 8] ^= (uint8_t)(1 << bit % 8);
            if (prediction_matches(&prediction, frame, bytes))
                assert_parses_alike(&prediction, frame, bytes);
            else
                refused++;
            frame[bit / 8] ^= (uint8_t)(1 << bit % 8);
        }
        assert_in_range(refused, 1, 128); /* so every QP's frames match */
    }
}

static void it_reads_the_extensions_of_every_opcode(void **state)
{
    (void)state;
    for (uint8_t opcode = 0; opcode < (uint8_t)PREDICTION_OPCODES; opcode++) {
        uint8_t frame[ROCE_FRAME_MAX];
        uint32_t bytes = build(frame, false, false, opcode);
        struct prediction prediction = learnt_from(frame, bytes);
        struct roce_layout layout = prediction.packet.layout;
        struct roce_packet packet;

        assert_true(roce_is(opcode, ROCE_IS_RC | ROCE_IS_REQUEST | ROCE_HAS_PAYLOAD));
        for (uint32_t at = layout.bth + ROCE_BTH_BYTES; at < layout.payload; at++)
            frame[at] = (uint8_t)at;
        assert_true(prediction_matches(&prediction, frame, bytes));
        assert_int_equal(roce_parse(frame, bytes, bytes, &packet), ROCE_PARSED);

        const struct roce_header *header = &prediction_complete(&prediction, frame)->header;

        assert_int_equal(header->vaddr, packet.header.vaddr);
        assert_int_equal(header->rkey, packet.header.rkey);
        assert_int_equal(header->dma_bytes, packet.header.dma_bytes);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_flipped_bit_fools_it),
        cmocka_unit_test(it_reads_the_extensions_of_every_opcode),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
