/* The engine's frames, patched into reused templates, against frames built whole. */
#include <endian.h>

#include "common/roce/psn.h"
#include "common/util/random.h"
#include "tests/unit/tx_fixture.h"
#include "tx-engine/engine.h"

#define TRIALS 48
#define FRAMES (3 * TX_TEMPLATES)
#define START_NS UINT64_C(0x2ffff0000) /* the stamps' upper half changes on the way */
#define LEAD_NS 20000
#define STEP_NS 250

static struct control control;

static uint32_t draw(struct random *random, uint32_t bound)
{
    return (uint32_t)(random_next(random) % bound);
}

static void draw_plan(struct random *random)
{
    uint32_t mtu = 256U << draw(random, 5);
    char scenario[1024], testbed[128];
    struct error err;
    int used = snprintf(scenario, sizeof(scenario),
                        "role = \"%s\"; duration = \"1s\"; mtu = %u; seed = %u;"
                        "phases = ({ at = \"20us\"; ecn = \"ce\"; }); flows = (",
                        draw(random, 2) ? "np" : "cp", mtu, draw(random, 1000));

    for (uint32_t groups = 1 + draw(random, 3); groups; groups--)
        used += snprintf(scenario + used, sizeof(scenario) - (size_t)used,
                         "{ open_loop = true; verb = \"%s\"; qps = %u; message = %u; dscp = %u;"
                         "rate = \"%u%%\"; ack_every = %u; first_psn = %u; }%s",
                         draw(random, 2) ? "write" : "send", 1 + draw(random, 5),
                         draw(random, 4) ? draw(random, 12 * mtu) : draw(random, 12),
                         draw(random, 64), 10 + draw(random, 91), 1 + draw(random, 9),
                         PSN_MASK - draw(random, 200), groups > 1 ? "," : ");");
    snprintf(testbed, sizeof(testbed), "link = { ip = %d; vlan = %s; };", draw(random, 2) ? 4 : 6,
             draw(random, 2) ? "7" : "\"none\"");
    assert_int_equal(compile_text(&control.plan, scenario, testbed, 0, &err), 0);
}

static uint32_t build_whole(uint8_t *frame, const struct record *record)
{
    const struct plan *plan = &control.plan;
    const struct plan_flow *flow = &plan->flows[record->flow];
    const struct plan_group *group = &plan->groups[flow->group];
    const struct plan_binding *peer = &flow->end[SIDE_RESPONDER].binding;
    uint32_t position = ((record->psn - flow->first_psn) & PSN_MASK) % group->message_packets;
    uint32_t bytes =
        RTE_MIN(group->conf.message_bytes - position * plan->mtu_bytes, plan->mtu_bytes);
    struct roce_path path = plan_path(plan, record->flow, SIDE_REQUESTER);
    struct roce_header header = {
        .opcode = roce_data_opcode((enum roce_verb)group->conf.verb, !position,
                                   position + 1 == group->message_packets),
        .ack_req = record->flags & RECORD_ACK_REQ,
        .dest_qp = peer->qpn,
        .psn = record->psn,
        .payload_bytes = bytes,
        .rkey = peer->rkey,
        .vaddr = peer->vaddr,
        .dma_bytes = group->conf.message_bytes,
    };
    uint64_t stamp = htobe64(record->time_ns);
    uint8_t payload[ROCE_MTU_MAX];

    for (uint32_t i = 0; i < bytes; i++)
        payload[i] = plan_payload_byte(plan, i);
    if (group->stamped)
        memcpy(payload + bytes - sizeof(stamp), &stamp, sizeof(stamp));
    path.tos = roce_tos(group->conf.dscp, record->time_ns < START_NS + 20000 ? ROCE_ECT0 : ROCE_CE);
    assert_int_equal(record->opcode, header.opcode);
    assert_int_equal(record->tos, path.tos);
    return roce_build(frame, &path, &header, payload);
}

/* Plays the port too, by releasing each frame. */
static void check_batch(const struct batch *batch)
{
    uint8_t expected[ROCE_FRAME_MAX];
    uint32_t wire_bytes = 0;

    assert_int_equal(batch->frame_count, batch->record_count);
    for (uint32_t i = 0; i < batch->frame_count; i++) {
        struct rte_mbuf *frame = batch->frames[i];
        uint32_t bytes = build_whole(expected, &batch->records[i]);

        assert_int_equal(frame->pkt_len, bytes);
        assert_int_equal(batch->records[i].wire_bytes, ether_wire_bytes(bytes));
        assert_memory_equal(rte_pktmbuf_mtod(frame, uint8_t *), expected, bytes);
        assert_int_equal(rte_mbuf_refcnt_read(frame), 1);
        assert_int_equal(template_state(frame), TEMPLATE_PREPARED);
        template_set(frame, TEMPLATE_FREE);
        wire_bytes += ether_wire_bytes(bytes);
    }
    assert_int_equal(batch->recorded_bytes, wire_bytes);
}

static void check_trial(void)
{
    struct stage stage = { .control = &control, .slot = &control.slots[0] };
    struct engine *engine;
    struct batch batch;

    engine = engine_open(&stage);
    engine_connect(engine);
    do { /* the announcements; here all ports share one set of templates */
        engine_prepare(engine, &batch, 0, START_NS);
        for (uint32_t i = 0; i < batch.frame_count; i++)
            template_set(batch.frames[i], TEMPLATE_FREE);
    } while (batch.frame_count);
    engine_start(engine);
    for (uint32_t frames = 0; frames < FRAMES; frames += batch.frame_count) {
        engine_prepare(engine, &batch, START_NS, control.trial.stop_ns);
        assert_int_equal(batch.frame_count, BATCH_MAX);
        check_batch(&batch);
    }
    engine_close(engine);
}

static int make_ports(void **state)
{
    struct rte_mbuf **templates = reset_lane(&control);

    (void)state;
    control.virtual_time = true;
    control.timestamps.offset = offsetof(struct rte_mbuf, dynfield1) + 4;
    control.trial.start_ns = START_NS;
    control.trial.stop_ns = START_NS + NS_PER_S;
    control.port_count = 9;
    for (uint32_t i = 0; i < control.port_count; i++)
        control.ports[i] = (struct shm_port){ .pacer = PACER_TIMESTAMP,
                                              .clock.ns_per_tick = 1,
                                              .templates[0] = templates };
    return 0;
}

static void patched_frames_equal_built_ones(void **state)
{
    struct random random = random_stream(1, 0);

    (void)state;
    for (int trial = 0; trial < TRIALS; trial++) {
        draw_plan(&random);
        check_trial();
    }
}

/* By how much the clock pacer hands a frame to its port before its time, at worst. */
static uint64_t earliest_release_ns(bool outruns_link)
{
    struct stage stage = { .control = &control, .slot = &control.slots[0] };
    uint64_t now_ns = START_NS, worst_ns = 0;
    uint32_t frames = 0;
    struct engine *engine;
    struct batch batch;
    struct error err;

    for (struct shm_port *port = control.ports; port < control.ports + control.port_count; port++) {
        port->pacer = PACER_CLOCK;
        port->send_step_ns = STEP_NS;
        port->outruns_link = outruns_link;
    }
    control.virtual_time = false;
    assert_int_equal(compile_text(&control.plan,
                                  "role = \"np\"; duration = \"1s\"; mtu = 1024;"
                                  "flows = ({ open_loop = true; rate = \"100%\"; });",
                                  "", 0, &err),
                     0);
    engine = engine_open(&stage);
    engine_connect(engine);
    engine_start(engine);
    for (int turn = 0; turn < 1000; turn++, now_ns += 100) {
        engine_prepare(engine, &batch, now_ns, now_ns + LEAD_NS);
        now_ns = max_u64(now_ns, batch.release_ns);
        for (uint32_t i = 0; i < batch.record_count; i++)
            worst_ns = max_u64(worst_ns, batch.records[i].time_ns -
                                             min_u64(batch.records[i].time_ns, now_ns));
        for (uint32_t i = 0; i < batch.frame_count; i++)
            template_set(batch.frames[i], TEMPLATE_FREE);
        frames += batch.record_count;
    }
    engine_close(engine);
    /* It still keeps the link full. */
    assert_true(frames >= (now_ns - START_NS) /
                              ps_to_ns(ether_wire_ps(1024 + ROCE_HEADERS_MAX + ETHER_OVERHEAD_BYTES,
                                                     control.plan.link_bps)));
    return worst_ns;
}

static void a_port_that_is_faster_than_the_link_gets_no_frame_early(void **state)
{
    (void)state;
    assert_in_range(earliest_release_ns(false), LEAD_NS / 2, LEAD_NS);
    assert_in_range(earliest_release_ns(true), 0, STEP_NS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(patched_frames_equal_built_ones),
        cmocka_unit_test(a_port_that_is_faster_than_the_link_gets_no_frame_early),
    };

    return cmocka_run_group_tests(tests, make_ports, NULL);
}
