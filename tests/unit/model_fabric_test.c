/* The model as a lossless fabric of many paths, and the flaws of its tester's ports. */
#include "tests/unit/model_rig.h"

#define CLASS 3
#define RECEIVER_NIC (HOST_PORTS_MAX + RIG_RECEIVER)
#define IN_FLIGHT_BYTES 31250U /* in two links of 1 us and a reaction of 500 ns */

static void add_senders(enum role role, uint8_t senders, bool pfc)
{
    rig_reset(role);
    rig.conf.pfc = pfc;
    rig.conf.congestion_control = false;
    for (uint8_t sender = 0; sender < senders; sender++)
        rig_flow(sender);
}

static void offer(uint32_t packets, uint64_t gap_ns, uint64_t until_ns)
{
    rig_start();
    for (uint32_t flow = 0; flow < rig.plan.flow_count; flow++)
        rig_offer(flow, packets, gap_ns, ROCE_ECT0);
    rig_run(until_ns);
}

static struct link_counts counts_of(uint32_t device)
{
    struct link_counts counts = { 0 };

    assert_true(fabric_count(rig.fabric, device, &counts));
    return counts;
}

/* Returns the goodput in Gb/s. */
static double transfer(uint32_t messages)
{
    uint64_t taken_ns = rig_transfer_ns(ROCE_VERB_WRITE, messages, MESSAGE_BYTES);

    return 8.0 * rig.completion_count * MESSAGE_BYTES / (double)taken_ns;
}

static uint64_t sent_by_nic(uint32_t nic)
{
    return counts_of(HOST_PORTS_MAX + nic).tx[CLASS].packets;
}

/* The egress takes 90 ms for a packet, so the queue only fills. */
static uint64_t bytes_taken_by_a_stuck_switch(uint64_t xoff_bytes, uint64_t headroom_bytes)
{
    add_senders(ROLE_CP, 1, true);
    rig.conf.params.cp.rate_bps = 100000;
    rig.conf.params.cp.xoff_bytes = xoff_bytes;
    rig.conf.params.cp.headroom_bytes = headroom_bytes;
    offer(1000, LINE_GAP_NS, 2 * NS_PER_MS);
    return counts_of(0).tx[CLASS].wire_bytes;
}

static void a_port_stops_one_round_trip_after_xoff(void **state)
{
    (void)state;
    assert_near(bytes_taken_by_a_stuck_switch(200000, HEADROOM_ENOUGH_BYTES),
                200000 + IN_FLIGHT_BYTES + 2 * WRITE_WIRE_BYTES, 2 * WRITE_WIRE_BYTES);
    /* 65535 quanta last 335 us, and the pause is repeated after half of that. */
    assert_int_equal(rig.pauses, 12);
    assert_int_equal(counts_of(0).rx[CLASS].pauses, 12);
    assert_near(ps_to_ns(counts_of(0).rx[CLASS].paused_ps), 2 * NS_PER_MS - 18 * US, US);
    assert_near(fabric_backlog(rig.fabric, 0).overdue_ns, 2 * NS_PER_MS - 19 * US, US);
    assert_in_range(fabric_backlog(rig.fabric, 0).frames, 790, 795);
}

static uint32_t lost_with_headroom(uint64_t headroom_bytes)
{
    add_senders(ROLE_CP, 1, true);
    rig.conf.params.cp.rate_bps = GBPS;
    rig.conf.params.cp.xoff_bytes = 100000;
    rig.conf.params.cp.headroom_bytes = headroom_bytes;
    offer(130, LINE_GAP_NS, 2 * NS_PER_MS);
    return 130 - rig.count;
}

static void only_what_exceeds_the_headroom_is_dropped(void **state)
{
    (void)state;
    assert_int_equal(lost_with_headroom(HEADROOM_ENOUGH_BYTES), 0);
    assert_int_equal(lost_with_headroom(IN_FLIGHT_BYTES + WRITE_WIRE_BYTES), 0);
    assert_in_range(lost_with_headroom(IN_FLIGHT_BYTES - 10 * WRITE_WIRE_BYTES), 9, 11);
    assert_in_range(lost_with_headroom(0), 27, 29);
}

static void a_tester_may_only_count_its_pauses(void **state)
{
    (void)state;
    add_senders(ROLE_CP, 2, true);
    rig.conf.tester.pause_frames = false;
    rig.conf.params.cp.xoff_bytes = 100000;
    offer(5000, LINE_GAP_NS, 2 * NS_PER_MS);
    assert_int_equal(rig.pauses, 0);
    assert_int_equal(rig.count, 10000);
    assert_near(ps_to_ns(counts_of(1).rx[CLASS].paused_ps), 5000 * LINE_GAP_NS, 20 * US);
}

static void a_testers_pause_ends_at_the_switch(void **state)
{
    struct pause_frame pause = { .enabled = 1 << CLASS, .quanta[CLASS] = 20000 };
    uint8_t frame[ETHER_FRAME_MIN];

    (void)state;
    for (int sent = 0; sent <= 1; sent++) {
        add_senders(ROLE_RP, 1, true);
        rig.conf.tester.pause_frames = sent;
        rig_start();
        rig_post(0, ROCE_VERB_WRITE, 1 << 30, 0);
        fabric_send(rig.fabric, RIG_RECEIVER, 0, frame,
                    pause_build(frame, &(struct roce_mac){ { 2 } }, &pause), 50 * US, NULL);
        rig_run(150 * US);
        assert_near(rig_gbps(0, 60 * US, TIME_NEVER), sent ? 0 : 100, 0.1);
        assert_near(sent_by_nic(0), 150.0 * US / 88.48, 10);
    }
}

static void a_sender_that_ignores_pauses_overruns_the_headroom(void **state)
{
    (void)state;
    for (int heeds = 0; heeds <= 1; heeds++) {
        add_senders(ROLE_E2E, 2, true);
        rig.conf.params.cp.xoff_bytes = 100000;
        rig.conf.params.rp.heeds_pause = heeds;
        transfer(16);
        assert_true(counts_of(HOST_PORTS_MAX).rx[CLASS].pauses > 0);
        assert_int_equal(sent_by_nic(0) + sent_by_nic(1) == UINT64_C(2) * 16 * 64, heeds);
    }
}

static void a_slow_receiver_pauses_the_switch_and_that_the_sender(void **state)
{
    (void)state;
    add_senders(ROLE_E2E, 1, true);
    rig.conf.params.np.drain_rate_bps = 40 * GBPS;
    rig.conf.params.cp.xoff_bytes = 200000;
    assert_near(transfer(256), 40.0 * RIG_MTU / RIG_WIRE_BYTES, 0.2);
    assert_int_equal(sent_by_nic(0), 256 * 64);

    double all_ps = (double)ns_to_ps(rig.completions[255].time_ns);

    assert_near((double)counts_of(RECEIVER_NIC).tx[CLASS].paused_ps / all_ps, 0.6, 0.03);
    assert_near((double)counts_of(HOST_PORTS_MAX).rx[CLASS].paused_ps / all_ps, 0.6, 0.03);
}

static void without_pfc_a_slow_receiver_drops(void **state)
{
    (void)state;
    add_senders(ROLE_NP, 1, false);
    rig.conf.params.np.drain_rate_bps = 50 * GBPS;
    offer(2000, LINE_GAP_NS, NS_PER_MS);
    assert_near(counts_of(RECEIVER_NIC).rx[CLASS].discards, 1000 - 262144.0 / WRITE_WIRE_BYTES, 6);
    assert_int_equal(rig.pauses, 0);
    assert_int_equal(rig.log[0].syndrome, ROCE_SYNDROME_NAK_SEQUENCE);
}

static void counters_have_the_names_and_units_of_mlx5(void **state)
{
    struct link_counts before = { 0 }, after;
    json_int_t bytes, packets, pauses, paused_us, none;

    (void)state;
    packets = (json_int_t)(bytes_taken_by_a_stuck_switch(200000, 100000) / WRITE_WIRE_BYTES);
    after = counts_of(0);

    json_auto_t *snapshot = counts_snapshot("p0", false, &before, &after);

    assert_int_equal(json_unpack(snapshot, "{s{s[{s{sI}}]} s{s[{s{sI sI sI}}]}}", "before",
                                 "interfaces", "pause_counters", "rx_prio3_pause", &none, "after",
                                 "interfaces", "pause_counters", "tx_prio3_bytes", &bytes,
                                 "rx_prio3_pause", &pauses, "rx_prio3_pause_duration", &paused_us),
                     0);
    assert_int_equal(none, 0);
    assert_int_equal(bytes, packets * (WRITE_WIRE_BYTES - 20));
    assert_int_equal(pauses, 12);
    assert_in_range(paused_us, 1980, 1983);
}

static void a_shared_buffer_gives_each_ingress_an_eighth_of_what_is_free(void **state)
{
    (void)state;
    for (uint8_t senders = 2; senders <= 8; senders += 6) {
        add_senders(ROLE_CP, senders, false);
        rig.conf.shared_buffer = true;
        rig.conf.params.cp.rate_bps = GBPS / 100;
        rig.conf.params.cp.buffer_bytes = 1000000;
        offer(200, LINE_GAP_NS, NS_PER_S);
        assert_near(rig.count * WRITE_WIRE_BYTES, 1e6 * senders / (8 + senders), 8000);
    }
}

static void eight_paths_differ_in_delay(void **state)
{
    uint32_t seen = 0;

    (void)state;
    for (uint16_t port = 0; port < 64; port++) {
        add_senders(ROLE_CP, 1, false);
        rig.conf.paths = 8;
        rig.plan.flows[0].src_port = (uint16_t)(0xc000 + port);
        offer(1, 0, 20 * US);

        uint64_t extra_ns = rig.log[0].time_ns - (2000 + 9 * WRITE_WIRE_BYTES * 8 / 100);

        assert_int_equal(extra_ns % 125, 0);
        seen |= 1U << extra_ns / 125;
    }
    assert_int_equal(seen, 0xff);
}

static void spraying_fills_every_path_and_reorders(void **state)
{
    uint32_t overtaken = 0;

    (void)state;
    add_senders(ROLE_CP, 1, false);
    rig.conf.paths = 8;
    rig.conf.spray = true;
    offer(2000, LINE_GAP_NS, NS_PER_MS);
    for (uint32_t i = 1; i < rig.count; i++)
        overtaken += rig.log[i].packet < rig.log[i - 1].packet;
    assert_int_equal(rig.count, 2000);
    assert_true(overtaken > 200);
    assert_near(rig_gbps(0, 0, TIME_NEVER), 99.5, 1);
}

static void out_of_order_placement_hides_spraying(void **state)
{
    (void)state;
    for (uint32_t window = 0; window <= 64; window += 64) {
        add_senders(ROLE_E2E, 1, false);
        rig.conf.paths = 8;
        rig.conf.spray = true;
        rig.conf.params.np.reorder_window = window;
        rig.connect.ack_timeout = 5;
        assert_int_equal(transfer(32) > 85, window > 0);
        assert_int_equal(sent_by_nic(0) == UINT64_C(32) * 64, window > 0);
    }
}

static void a_packet_beyond_the_window_draws_the_nak(void **state)
{
    static const uint32_t order[] = { 0, 2, 3, 4, 5, 6, 1 };

    (void)state;
    for (uint32_t window = 4; window <= 5; window++) {
        add_senders(ROLE_NP, 1, false);
        rig.conf.params.np.reorder_window = window;
        rig_start();
        for (uint32_t i = 0; i < ARRAY_SIZE(order); i++)
            rig_send(0, SIDE_REQUESTER, rig_write(order[i], order[i] == 3), ROCE_ECT0, i * US);
        rig_run(50 * US);
        assert_int_equal(rig.count, window == 4 ? 2 : 1);
        assert_int_equal(rig.log[0].syndrome == ROCE_SYNDROME_NAK_SEQUENCE, window == 4);
        assert_int_equal(rig.log[rig.count - 1].packet, window + 1);
    }
}

static void selective_repeat_resends_what_a_bad_link_lost(void **state)
{
    (void)state;
    for (int recovery = RECOVERY_GO_BACK_N; recovery <= RECOVERY_SELECTIVE; recovery++) {
        add_senders(ROLE_E2E, 1, false);
        rig.conf.loss = 0.002;
        rig.conf.params.rp.recovery = recovery;
        rig.connect.ack_timeout = 5;
        transfer(256);

        uint64_t sent = sent_by_nic(0), lost = sent - counts_of(RECEIVER_NIC).rx[CLASS].packets;

        assert_near((double)lost / (double)sent, 0.002, 0.001);
        if (recovery == RECOVERY_SELECTIVE)
            assert_int_equal(sent, UINT64_C(256) * 64 + lost);
        else
            assert_true(sent > UINT64_C(256) * 64 + 50 * lost);
    }
}

static void selective_repeat_goes_back_for_a_peer_that_kept_nothing(void **state)
{
    struct roce_header reply = { .opcode = ROCE_ACK, .psn = 5 };

    (void)state;
    add_senders(ROLE_RP, 1, false);
    rig.conf.params.rp.recovery = RECOVERY_SELECTIVE;
    rig_start();
    rig_post(0, ROCE_VERB_WRITE, 10 * RIG_MTU, 0);
    reply.syndrome = ROCE_SYNDROME_NAK_SEQUENCE;
    rig_send(0, SIDE_RESPONDER, reply, ROCE_ECT0, 10 * US);
    rig_run(30 * US);
    assert_int_equal(rig.count, 11);
    assert_true(rig.log[10].packet == 5 && rig.log[10].ack_req);
    reply.syndrome = ROCE_SYNDROME_ACK;
    rig_send(0, SIDE_RESPONDER, reply, ROCE_ECT0, 30 * US);
    rig_run(60 * US);
    assert_int_equal(rig.count, 15);
    assert_int_equal(rig.log[11].packet, 6);
}

static void a_tick_clumps_departures(void **state)
{
    (void)state;
    add_senders(ROLE_CP, 1, false);
    rig.conf.tester.tick_ns = 500;
    offer(6, 200, 20 * US);
    assert_near(rig.log[1].time_ns - rig.log[0].time_ns, 500, 1);
    assert_near(rig.log[2].time_ns - rig.log[1].time_ns, LINE_GAP_NS, 1);
    assert_near(rig.log[3].time_ns - rig.log[0].time_ns, 1000, 1);
}

static void a_lane_above_its_ceiling_reads_late_and_then_loses(void **state)
{
    (void)state;
    add_senders(ROLE_CP, 1, false);
    rig.conf.tester.max_pps = 5000000;
    offer(10000, 100, NS_PER_MS);
    assert_near(rig.count, 5000, 10);
    assert_near(rig.log[rig.count - 1].time_ns, 500 * US, 3 * US);
    rig_run(2 * NS_PER_MS);
    assert_near(fabric_take_missed(rig.fabric, RIG_RECEIVER), 5000 - 4096, 2);
}

/* Middle packets that are like the last take a short cut, which must miss no damage. */
static void any_flipped_bit_of_a_familiar_frame_is_noticed(void **state)
{
    struct roce_header header = { .opcode = ROCE_WRITE_MIDDLE, .payload_bytes = RIG_MTU };
    static struct frame_memo memo = { .payload_bytes = RIG_MTU };
    uint8_t frame[ROCE_FRAME_MAX];
    struct roce_packet parsed;
    struct sim sim = { 0 };

    (void)state;
    add_senders(ROLE_NP, 1, false);
    for (uint32_t at = 0, bytes = 1; at < bytes; at++) {
        for (int flip = 0; flip <= 1; flip++) {
            header.psn++;
            header.ack_req = at % 2;
            bytes = rig_build(frame, 0, SIDE_REQUESTER, header, ROCE_ECT0, 0);
            frame[at] ^= (uint8_t)(flip << at % 8);

            struct packet *packet = packet_from_frame(&sim, frame, bytes, &memo, NULL);
            bool is_roce = roce_parse(frame, bytes, bytes, &parsed) == ROCE_PARSED;

            assert_int_equal(packet->kind == PACKET_ROCE, is_roce);
            assert_true(!is_roce || (packet->corrupt == !icrc_check(frame, &parsed) &&
                                     packet->header.psn == parsed.header.psn &&
                                     packet->header.ack_req == parsed.header.ack_req &&
                                     packet->path.tos == parsed.path.tos));
            packet_free(&sim, packet);
        }
    }
    assert_int_equal(memo.headers_bytes, 54);
    sim_close(&sim);
}

static bool arrives_corrupt(struct sim *sim, struct frame_memo *memo, uint8_t opcode, bool damaged,
                            uint8_t *unread_left)
{
    struct roce_header header = { .opcode = opcode, .payload_bytes = RIG_MTU };
    uint8_t frame[ROCE_FRAME_MAX];
    uint32_t bytes = rig_build(frame, 0, SIDE_REQUESTER, header, ROCE_ECT0, 0);

    frame[500] ^= damaged;
    return packet_from_frame(sim, frame, bytes, memo, unread_left)->corrupt;
}

static void a_pinned_payload_is_read_again_soon_and_after_any_other_frame(void **state)
{
    static struct frame_memo memo = { .payload_bytes = RIG_MTU };
    struct sim sim = { 0 };
    uint8_t left = 0;
    unsigned missed = 0;

    (void)state;
    add_senders(ROLE_NP, 1, false);
    for (int i = 0; i < 2; i++)
        assert_false(arrives_corrupt(&sim, &memo, ROCE_WRITE_MIDDLE, false, &left));
    while (missed < 100 && !arrives_corrupt(&sim, &memo, ROCE_WRITE_MIDDLE, true, &left))
        missed++;
    assert_int_equal(missed, PACKET_UNREAD_MAX);
    assert_true(arrives_corrupt(&sim, &memo, ROCE_WRITE_MIDDLE, true, &left));
    assert_false(arrives_corrupt(&sim, &memo, ROCE_WRITE_MIDDLE, false, &left));
    assert_false(arrives_corrupt(&sim, &memo, ROCE_WRITE_FIRST, false, &left));
    assert_true(arrives_corrupt(&sim, &memo, ROCE_WRITE_MIDDLE, true, &left));
    sim_close(&sim);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_port_stops_one_round_trip_after_xoff),
        cmocka_unit_test(only_what_exceeds_the_headroom_is_dropped),
        cmocka_unit_test(a_tester_may_only_count_its_pauses),
        cmocka_unit_test(a_testers_pause_ends_at_the_switch),
        cmocka_unit_test(a_sender_that_ignores_pauses_overruns_the_headroom),
        cmocka_unit_test(a_slow_receiver_pauses_the_switch_and_that_the_sender),
        cmocka_unit_test(without_pfc_a_slow_receiver_drops),
        cmocka_unit_test(counters_have_the_names_and_units_of_mlx5),
        cmocka_unit_test(a_shared_buffer_gives_each_ingress_an_eighth_of_what_is_free),
        cmocka_unit_test(eight_paths_differ_in_delay),
        cmocka_unit_test(spraying_fills_every_path_and_reorders),
        cmocka_unit_test(out_of_order_placement_hides_spraying),
        cmocka_unit_test(a_packet_beyond_the_window_draws_the_nak),
        cmocka_unit_test(selective_repeat_resends_what_a_bad_link_lost),
        cmocka_unit_test(selective_repeat_goes_back_for_a_peer_that_kept_nothing),
        cmocka_unit_test(a_tick_clumps_departures),
        cmocka_unit_test(a_lane_above_its_ceiling_reads_late_and_then_loses),
        cmocka_unit_test(any_flipped_bit_of_a_familiar_frame_is_noticed),
        cmocka_unit_test(a_pinned_payload_is_read_again_soon_and_after_any_other_frame),
    };

    return cmocka_run_group_tests(tests, NULL, rig_teardown);
}
