/* Whatever frames come, the fast path must leave the records and events that the slow one does. */
#include <rte_ring_elem.h>

#include "common/roce/bytes.h"
#include "rx-sink/sink.h"
#include "tests/unit/plan_support.h"

#define BURSTS 200U
#define RING_ENTRIES 4096U
#define MESSAGE_PACKETS 32U
#define QPS 6U
#define FLOWS(verb) "{ verb = \"" verb "\"; qps = 3; message = 8192; ack_coalesce = 2; }"
#define SENDER(rules)                                                                              \
    SCENARIO("rp",                                                                                 \
             "mtu = 256; flows = (" FLOWS("write") "," FLOWS("send") "); rules = (" rules ");")
#define SWITCH SCENARIO("cp", "mtu = 256; flows = (" FLOWS("send") "," FLOWS("send") ");")

struct lane {
    struct control control;
    struct stage stage;
    struct peer_counts by_peer;
    struct sink sink;
};

static struct lane slow, fast;
static struct random dice;
static uint64_t next_seqs[QPS], fast_frames, bad_frames;
static uint8_t frames[ARRIVALS_MAX][ROCE_FRAME_MAX];

static bool one_in(uint64_t count)
{
    return random_next(&dice) % count == 0;
}

static struct rte_ring *new_ring(size_t element_bytes)
{
    struct rte_ring *ring =
        aligned_alloc(RTE_CACHE_LINE_SIZE,
                      (size_t)rte_ring_get_memsize_elem((unsigned)element_bytes, RING_ENTRIES));

    assert_int_equal(rte_ring_init(ring, "ring", RING_ENTRIES, RING_F_SP_ENQ | RING_F_SC_DEQ), 0);
    return ring;
}

static void open_lane(struct lane *lane, const char *scenario, bool v6, enum icrc_policy policy)
{
    struct plan *plan = &lane->control.plan;
    struct error err;

    memset(lane, 0, sizeof(*lane));
    assert_int_equal(compile_text(plan, scenario, "", 0, &err), 0);
    assert_int_equal(plan->flow_count, QPS);
    for (uint32_t end = 0; v6 && end < 2 * QPS; end++)
        plan->flows[end / 2].end[end % 2].ip.bytes[0] = 0xfd;
    for (uint32_t flow = 0; flow < QPS; flow++) /* so that each byte of the PSN changes */
        plan->flows[flow].first_psn = psn_add(flow << 16, PSN_MASK - 1000);
    lane->control.tester.check_icrc = policy;
    lane->control.slots->records = new_ring(sizeof(struct record));
    lane->control.slots->by_peer = &lane->by_peer;
    lane->control.events[0] = new_ring(sizeof(struct lane_event));
    lane->stage = (struct stage){ .control = &lane->control,
                                  .slot = lane->control.slots,
                                  .recorder.stage = &lane->stage };
    sink_open(&lane->sink, &lane->stage);
}

static void close_lane(struct lane *lane)
{
    sink_close(&lane->sink);
    free(lane->control.slots->records);
    free(lane->control.events[0]);
}

/* As a NIC's, with an IP ID that varies; and now and then out of turn, tagged or damaged. */
static uint32_t build(uint8_t *frame, uint32_t flow, bool tagged, bool damages)
{
    const struct plan *plan = &slow.control.plan;
    uint64_t seq = one_in(40) ? next_seqs[flow] + random_next(&dice) % 5 - 2 : next_seqs[flow]++;
    bool last = (seq + 1) % MESSAGE_PACKETS == 0;
    struct roce_path path = plan_path(plan, flow, SIDE_REQUESTER);
    struct roce_header header = {
        .opcode = roce_data_opcode((enum roce_verb)plan->groups[plan->flows[flow].group].conf.verb,
                                   seq % MESSAGE_PACKETS == 0, last),
        .ack_req = last || one_in(50),
        .dest_qp = plan->flows[flow].end[SIDE_RESPONDER].binding.qpn,
        .psn = psn_add(plan->flows[flow].first_psn, seq),
        .payload_bytes = last && one_in(2) ? random_next(&dice) % 256 : plan->mtu_bytes,
        .dma_bytes = (uint32_t)random_next(&dice),
    };
    uint8_t payload[ROCE_MTU_MAX] = { 1, 2, 3 };
    struct roce_packet packet;

    path.tagged = tagged != one_in(100);
    path.tos = (uint8_t)random_next(&dice);
    path.src_port = one_in(8) ? (uint16_t)random_next(&dice) : path.src_port;
    store_be64(payload + plan->mtu_bytes - PLAN_STAMP_BYTES, one_in(3) ? random_next(&dice) : 7);

    uint32_t bytes = roce_build(frame, &path, &header, payload);

    assert_int_equal(roce_parse(frame, bytes, bytes, &packet), ROCE_PARSED);
    if (roce_ip_is_v4(&path.src_ip))
        store_be16(frame + packet.layout.ip + 4, (uint16_t)random_next(&dice));
    icrc_store(frame + packet.layout.icrc, icrc_compute(frame, &packet.layout));
    if (damages && one_in(10)) {
        uint64_t bit = random_next(&dice) % (8 * (one_in(2) ? bytes : packet.layout.payload));

        frame[bit / 8] ^= (uint8_t)(1U << bit % 8);
    }
    return bytes;
}

static void take_both_ways(const struct arrivals *arrivals, uint8_t port)
{
    checker_note_poll(&slow.sink.checker, ARRIVALS_MAX);
    checker_note_poll(&fast.sink.checker, ARRIVALS_MAX);
    for (uint32_t i = 0; i < ARRIVALS_MAX; i++) {
        slow.sink.likely_bth = UINT32_MAX; /* so that it predicts nothing, and parses each frame */
        assert_int_equal(sink_take(&slow.sink, port, arrivals, i, i + 1), 0);
    }
    fast_frames += sink_take(&fast.sink, port, arrivals, 0, ARRIVALS_MAX);
    sink_flush(&slow.sink);
    sink_flush(&fast.sink);
}

static void assert_same_output(void)
{
    struct record records[2];
    struct lane_event events[2];

    for (int counter = 0; counter < COUNTER_COUNT; counter++)
        assert_int_equal(slow.stage.slot->counters[counter], fast.stage.slot->counters[counter]);
    while (!rte_ring_sc_dequeue_elem(slow.stage.slot->records, &records[0], sizeof(*records))) {
        assert_int_equal(
            rte_ring_sc_dequeue_elem(fast.stage.slot->records, &records[1], sizeof(*records)), 0);
        assert_memory_equal(&records[0], &records[1], sizeof(*records));
        bad_frames += records->flags & RECORD_ICRC_BAD ? 1 : 0;
    }
    assert_int_equal(rte_ring_count(slow.control.events[0]),
                     rte_ring_count(fast.control.events[0]));
    while (!rte_ring_sc_dequeue_elem(slow.control.events[0], &events[0], sizeof(*events))) {
        rte_ring_sc_dequeue_elem(fast.control.events[0], &events[1], sizeof(*events));
        assert_true(events[0].time_ns == events[1].time_ns && events[0].kind == events[1].kind &&
                    events[0].flow == events[1].flow && events[0].seq == events[1].seq &&
                    events[0].syndrome == events[1].syndrome && events[0].msn == events[1].msn);
    }
}

static void compare(const char *scenario, bool v6, bool tagged, enum icrc_policy policy)
{
    struct arrivals arrivals;
    uint64_t time_ns = 0;
    uint32_t flow = 0;

    open_lane(&slow, scenario, v6, policy);
    open_lane(&fast, scenario, v6, policy);
    memset(next_seqs, 0, sizeof(next_seqs));
    fast_frames = bad_frames = 0;
    for (uint32_t burst = 0; burst < BURSTS; burst++) {
        uint8_t port = slow.control.plan.flows->end[SIDE_RESPONDER].device;

        for (uint32_t i = 0; i < ARRIVALS_MAX; i++) {
            flow = one_in(4) ? (uint32_t)(random_next(&dice) % QPS) : flow;
            arrivals.frames[i] = frames[i];
            /* The first bad ICRC ends all skipping, so that comes late. */
            arrivals.bytes[i] = build(frames[i], flow, tagged, burst > BURSTS / 2);
            arrivals.times_ns[i] = time_ns += random_next(&dice) % 100;
        }
        take_both_ways(&arrivals, one_in(20) ? port + 1 : port);
        assert_same_output();
    }
    assert_true(fast_frames > BURSTS * ARRIVALS_MAX / 2);
    assert_true(bad_frames > 0 || policy == ICRC_NONE);
    close_lane(&slow);
    close_lane(&fast);
}

static void both_paths_agree(void **state)
{
    static const char *const scenarios[] = {
        SENDER(""),
        SENDER("{ action = \"delay\"; delay = \"3us\"; every = 2; }, { action = \"drop\"; every = "
               "90; },"
               "{ action = \"mark\"; every = 7; }"),
        SWITCH,
    };
    static const enum icrc_policy policies[] = { ICRC_AUTO, ICRC_ALL, ICRC_NONE };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(scenarios); i++)
        for (unsigned form = 0; form < 4 * ARRAY_SIZE(policies); form++)
            compare(scenarios[i], form & 1, form & 2, policies[form / 4]);
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(both_paths_agree) };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
