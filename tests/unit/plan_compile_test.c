#include <glib.h>

#include "tests/unit/plan_support.h"

static void senders_take_addresses_and_lanes_in_turn(void **state)
{
    const struct plan *plan =
        plan_of(SCENARIO("np", "flows = ({ senders = 3; first_sender = 1; qps = 2; });"),
                "tester.lanes = 2;");

    (void)state;
    assert_int_equal(plan->flow_count, 6);
    for (uint32_t f = 0; f < 6; f++) {
        const struct plan_end *sender = &plan->flows[f].end[SIDE_REQUESTER];
        const struct plan_end *receiver = &plan->flows[f].end[SIDE_RESPONDER];

        assert_true(sender->emulated && !receiver->emulated);
        assert_int_equal(sender->ip.bytes[15], 1 + f / 2);
        assert_int_equal(sender->lane, (1 + f / 2) % 2);
        assert_int_equal(sender->device, 0);
        assert_int_equal(receiver->device, 8);
    }
}

static void one_peers_qps_take_the_lanes_unless_they_share_a_source_port(void **state)
{
    const struct plan *plan = plan_of(
        SCENARIO(
            "rp",
            "flows = ({ qps = 6; }, { qps = 2; src_port = 50000; }, { qps = 2; crowd = true; });"),
        "tester.lanes = 3;");

    (void)state;
    for (uint32_t f = 0; f < plan->flow_count; f++)
        assert_int_equal(plan->flows[f].end[SIDE_RESPONDER].lane, f < 6 ? f % 3 : 0);
}

static void each_role_emulates_its_ends(void **state)
{
    const struct {
        const char *scenario;
        bool requester, responder;
        uint8_t device; /* of the second flow's requester */
    } cases[] = {
        { SCENARIO("rp", "flows = ({ senders = 2; });"), false, true, 1 },
        { SCENARIO("rp", "flows = ({ senders = 2; reverse = true; });"), true, false, 0 },
        { SCENARIO("cp", "flows = ({ senders = 2; first_sender = 3; });"), true, true, 4 },
        { SCENARIO("e2e", "flows = ({ senders = 2; });"), false, false, 1 },
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        const struct plan_end *ends = plan_of(cases[i].scenario, "")->flows[1].end;

        assert_int_equal(ends[SIDE_REQUESTER].emulated, cases[i].requester);
        assert_int_equal(ends[SIDE_RESPONDER].emulated, cases[i].responder);
        assert_int_equal(ends[SIDE_REQUESTER].device, cases[i].device);
    }
}

#define NIC(n, roles)                                                                              \
    "{ name = \"n" #n "\"; device = \"model\"; roles = [" roles "]; address = \"198.18.0.1" #n     \
    "\"; }"
#define PORT(n, roles)                                                                             \
    "{ name = \"p" #n "\"; device = \"model\"; roles = [" roles "]; address = \"198.18.1.1" #n     \
    "\"; }"
#define HOST(list, devices) "hosts = ({ name = \"h\"; " list " = (" devices "); });"
#define SENDS "\"sender\""
#define BOTH "\"sender\", \"receiver\""
#define CP_BOTH "\"cp_sender\", \"cp_receiver\""
#define THREE_NICS HOST("nics", NIC(0, BOTH) "," NIC(1, BOTH) "," NIC(2, BOTH))
#define E2E(flows) SCENARIO("e2e", "flows = ({" flows "});")

static void no_device_is_paired_with_itself(void **state)
{
    /* Each flow as its sender's device and its receiver's; NULL if it must be refused. */
    const char *const cases[][3] = {
        { E2E(""), THREE_NICS, "01 " },
        { E2E("first_sender = 1; first_receiver = 1;"), THREE_NICS, "10 " },
        { E2E("first_sender = 2; first_receiver = 1;"), THREE_NICS, "21 " },
        { E2E("senders = 2;"), THREE_NICS, "02 12 " },
        { E2E("}, { first_sender = 1;"), THREE_NICS, "02 12 " },
        { E2E("senders = 3; receivers = 3; qps = 3;"), THREE_NICS, "01 01 02 10 12 12 20 21 20 " },
        { E2E("senders = 2;"), HOST("nics", NIC(0, SENDS) "," NIC(1, BOTH) "," NIC(2, SENDS)),
          "01 21 " },
        { SCENARIO("cp", "flows = ({});"), HOST("ports", PORT(0, CP_BOTH) "," PORT(1, CP_BOTH)),
          "10 " },
        { E2E("senders = 3;"), THREE_NICS, NULL },
        { E2E(""), HOST("nics", NIC(0, BOTH)), NULL },
        { SCENARIO("cp", "flows = ({});"), HOST("ports", PORT(0, CP_BOTH)), NULL },
    };
    static struct plan plan;

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct error err = { "" }, pairs = { "" };
        int rc = compile_text(&plan, cases[i][0], cases[i][1], 0, &err);

        if (!cases[i][2]) {
            assert_true(rc < 0 && strstr(err.text, "0 of host h to itself"));
            continue;
        }
        assert_string_equal(err.text, "");
        for (const struct plan_flow *f = plan.flows; f < plan.flows + plan.flow_count; f++)
            error_format(&pairs, "%s%u%u ", pairs.text, f->end[0].device, f->end[1].device);
        assert_string_equal(pairs.text, cases[i][2]);
    }
}

static uint32_t qpn_of(const struct plan *plan, uint32_t flow)
{
    return plan->flows[flow].end[SIDE_REQUESTER].binding.qpn;
}

static void qp_numbers_repeat_only_when_asked_and_not_between_trials(void **state)
{
    static struct plan later;
    const char *same = SCENARIO("np", "flows = ({ senders = 2; qps = 2; same_qpns = true; });");
    const struct plan *plan = plan_of(SCENARIO("np", "flows = ({ senders = 2; qps = 2; });"), "");
    struct error err;

    (void)state;
    assert_int_not_equal(qpn_of(plan, 0), qpn_of(plan, 2));
    plan = plan_of(same, "");
    assert_int_equal(qpn_of(plan, 0), qpn_of(plan, 2));
    assert_int_not_equal(qpn_of(plan, 0), qpn_of(plan, 1));
    assert_int_equal(compile_text(&later, same, "", 126, &err), 0);
    assert_int_not_equal(qpn_of(plan, 0), qpn_of(&later, 0));
    assert_true(qpn_of(&later, 3) <= ROCE_QP_MASK);
}

static void source_ports_are_pinned_and_stay_in_range(void **state)
{
    const struct plan *plan =
        plan_of(SCENARIO("np", "flows = ({ qps = 3; src_port = 65533; src_port_step = 2; });"), "");

    (void)state;
    assert_int_equal(plan->flows[0].src_port, 65533);
    assert_int_equal(plan->flows[1].src_port, 65535);
    assert_int_equal(plan->flows[2].src_port, 49153);
}

static void the_peak_is_that_of_the_busiest_port_and_phase(void **state)
{
    const struct plan *plan = plan_of(
        SCENARIO("cp", "flows = ({ senders = 4; rate = \"40%\"; }, { name = \"b\"; rate = 0; });"
                       "phases = ({ at = \"10us\"; flows = \"b\"; rate = \"25Gbps\"; },"
                       "{ at = \"20us\"; rate = \"1Gbps\"; });"),
        "");

    (void)state;
    assert_int_equal(plan_peak_bps(plan), UINT64_C(35000000000));
    plan = plan_of(SCENARIO("np", "flows = ({ crowd = true; rate = \"1Gbps\"; },"
                                  "{ crowd = true; message = 64; messages = 1; });"),
                   "");
    assert_int_equal(plan_peak_bps(plan), UINT64_C(1000000000));
    plan =
        plan_of(SCENARIO("e2e", "flows = ({ verb = read; qps = 2; receivers = 2; rate = 10Gbps; },"
                                "{ verb = read; first_receiver = 1; rate = 10Gbps; });"),
                "hosts.nics = ({ name = s; address = 198.18.0.1; roles = sender; },"
                "{ name = a; address = 198.18.0.2; roles = receiver; },"
                "{ name = b; address = 198.18.0.3; roles = receiver; });"
                "hosts.nics.device = model;");
    assert_int_equal(plan_peak_bps(plan), UINT64_C(15000000000));
}

static uint64_t slack_of(const char *scenario)
{
    return plan_of(scenario, "")->slack_ns;
}

static void slack_follows_what_a_requester_keeps_in_flight(void **state)
{
    (void)state;
    assert_int_equal(slack_of(SCENARIO("cp", "flows = ({});")), TIME_NEVER);
    assert_in_range(slack_of(SCENARIO("rp", "flows = ({});")), 78000, 85000);
    assert_int_equal(slack_of(SCENARIO("rp", "flows = ({ depth = 1; });")), 0);
    assert_int_equal(slack_of(SCENARIO("np", "flows = ({ ack_timeout = 2; });")), 16384);
    assert_int_equal(slack_of(SCENARIO("np", "flows = ({}); rules = ({ action = \"drop\"; });")),
                     0);
}

static void what_cannot_run_is_refused_by_name(void **state)
{
    static const char *const cases[][3] = {
        { SCENARIO("rp", "flows = ({ senders = 9; });"), "", "needs 9 NIC(s)" },
        { SCENARIO("cp", "flows = ({ senders = 9; });"), "", "needs 9 port(s)" },
        { SCENARIO("cp", "flows = ({ qps = 17; receivers = 17; });"), "", "has 16 addresses" },
        { SCENARIO("np", "flows = ({}); mtu = 2048;"), "link.mtu = 1024;", "link.mtu" },
        { SCENARIO("np", "flows = ({});"), "limits.duration = \"10us\";", "limits.duration" },
        { SCENARIO("np", "flows = ({});"), "limits.rate = \"99Gbps\";", "limits.rate" },
        { SCENARIO("np", "flows = ({ rate = \"1%\"; });"),
          "limits.rate = \"50Gbps\"; tester.pacer = \"filler\";", "fillers included" },
        { SCENARIO("np", "flows = ({});"), "tester = { lanes = 2; pacer = \"filler\"; };",
          "a port to themselves" },
        { SCENARIO("e2e", "flows = ({});"),
          "hosts = { name = \"a,b\"; nics = { name = n; device = model; address = 198.18.0.1;"
          "roles = [sender, receiver]; }; };",
          "no frames from host a to host b" },
        { SCENARIO("rp", "flows = ({}); sequence = ({});"), "", "a NIC sends" },
        { SCENARIO("np", "flows = ({}); rules = ({ action = \"nak\"; });"), "",
          "emulated responder" },
        { SCENARIO("e2e", "flows = ({}); rules = ({ action = \"drop\"; });"), "", "emulated end" },
        { SCENARIO("cp", "flows = ({}); rules = ({ action = \"nak\"; });"), "", "open loop" },
        { SCENARIO("np", "flows = ({ crowd = true; }); rules = ({ action = \"drop\"; });"), "",
          "all flows are crowds" },
        { SCENARIO("rp", "flows = ({ verb = \"read\"; }); rules = ({ action = \"rnr\"; });"), "",
          "read_request" },
        { SCENARIO("np", "flows = ({}); rules = ({ action = \"drop\"; on = \"read_request\"; });"),
          "", "no READ request" },
    };
    static struct plan plan;
    struct error err;

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        assert_true(compile_text(&plan, cases[i][0], cases[i][1], 0, &err) < 0);
        assert_says(&err, cases[i][2]);
    }
}

/* A model's testbed of `hosts` hosts, each with a NIC and all the ports that it can have. */
static char *wide_testbed(unsigned hosts)
{
    GString *text = g_string_new("kind = \"model\"; hosts = (");

    for (unsigned h = 0; h < hosts; h++) {
        g_string_append_printf(text, "%s{ name = \"h%u\"; ports = (", h ? "," : "", h);
        for (unsigned p = 0; p < HOST_PORTS_MAX; p++)
            g_string_append_printf(text,
                                   "%s{ name = \"p%u\"; device = \"model\"; roles = [\"np\"];"
                                   "  address = \"10.%u.%u.0\"; addresses = 512; }",
                                   p ? "," : "", p, h, 2 * p);
        g_string_append_printf(text,
                               "); nics = ({ name = \"n\"; device = \"model\";"
                               "  roles = [\"receiver\"]; address = \"10.99.0.%u\"; }); }",
                               h + 1);
    }
    return g_string_free(g_string_append(text, ");"), FALSE);
}

static void every_address_of_a_lane_is_listed(void **state)
{
    g_autoptr(GString) scenario = g_string_new(SCENARIO("np", "flows = ("));
    g_autofree char *testbed = wide_testbed(1);
    static struct plan_addresses addresses;
    static struct plan plan;
    struct error err;

    (void)state;
    for (unsigned g = 0; g < 2 * HOST_PORTS_MAX; g++)
        g_string_append_printf(scenario, "%s{ senders = 256; first_sender = %u; port = %u; }",
                               g ? "," : "", g % 2 * 255, g / 2);
    g_string_append(scenario, ");");
    const struct config *config = LOAD(.scenario.text = scenario->str, .testbed.text = testbed);

    assert_int_equal(plan_compile(&config->scenario, &config->testbed, 0, &plan, &err), 0);
    plan_list_addresses(&plan, 0, 0, &addresses);
    assert_int_equal(addresses.count, HOST_PORTS_MAX * 511);
}

/* The trial is refused, but would open if an earlier release had stored it. */
static void refused_unless_stored(const struct config *config, const char *expected)
{
    static struct plan plan;
    struct error err;

    assert_true(plan_compile(&config->scenario, &config->testbed, 0, &plan, &err) < 0);
    assert_says(&err, expected);
    assert_int_equal(plan_compile_stored(&config->scenario, &config->testbed, 0, &plan, &err), 0);
}

static void accepted(const struct config *config)
{
    static struct plan plan;
    struct error err;

    if (plan_compile(&config->scenario, &config->testbed, 0, &plan, &err))
        fail_msg("refused: %s", err.text);
}

/* An earlier release may have judged the limits otherwise. */
static void a_stored_trial_is_not_held_to_the_limits(void **state)
{
    (void)state;
    refused_unless_stored(
        LOAD(.scenario.text = MINIMAL, .testbed.file = "model", SETS("limits.rate=1Gbps")),
        "limits.rate");
}

static void only_the_first_256_ports_can_be_used(void **state)
{
    const char *last = SCENARIO("np", "flows = ({ port = 255; first_receiver = 15; });");
    const char *next = SCENARIO("np", "flows = ({ port = 256; first_receiver = 16; });");
    g_autofree char *testbed = wide_testbed(17);

    (void)state;
    accepted(LOAD(.scenario.text = last, .testbed.text = testbed));
    refused_unless_stored(LOAD(.scenario.text = next, .testbed.text = testbed), "p0 of host h16");
}

#define PERFTEST_HOSTS(names, port_keys)                                                           \
    "kind = \"hardware\"; perftest = { address = \"198.18.9.1\"; };"                               \
    "limits = { rate = \"100Gbps\"; duration = \"10s\"; pause = \"1ms\"; };"                       \
    "hosts = ({ name = \"t\"; ports = ({ name = \"p\"; device = \"0000:3b:00.0\";"                 \
    "  roles = [\"np\"]; address = \"198.18.0.1\";" port_keys " }); },"                            \
    "{ name = \"" names "\"; launcher = \"perftest\"; nics = ({ name = \"n\";"                     \
    "  device = \"mlx5_0\"; roles = [\"receiver\"]; address = \"198.18.1.1\";"                     \
    "  mac = \"02:00:00:00:00:01\"; }); });"

static void perftest_hosts_cannot_share_a_mac(void **state)
{
    const char *routed = PERFTEST_HOSTS("g[1-2]", "gateway_mac = \"02:00:00:00:00:09\";");
    const char *shared = PERFTEST_HOSTS("g[1-2]", "");

    (void)state;
    accepted(LOAD(.scenario.text = MINIMAL, .testbed.text = PERFTEST_HOSTS("g1", "")));
    accepted(LOAD(.scenario.text = MINIMAL, .testbed.text = routed));
    refused_unless_stored(LOAD(.scenario.text = MINIMAL, .testbed.text = shared), "the same mac");
}

#define EXCEPTIONS(list)                                                                           \
    LOAD(.scenario.text = MINIMAL, .testbed.file = "model", SETS("model.exceptions=(" list ")"))

static void exceptions_to_the_marking_are_judged_together(void **state)
{
    (void)state;
    accepted(EXCEPTIONS("{key=cp.kmax; value=8MB}, {key=cp.kmin; value=4MB}"));
    accepted(EXCEPTIONS("{key=cp.kmin; value=4MB; when=\"qps >= 8\"},"
                        "{key=cp.kmax; value=8MB; when=\"qps >= 4\"}"));
    refused_unless_stored(EXCEPTIONS("{key=cp.kmax; value=200KB; when=\"senders >= 2\"},"
                                     "{key=cp.kmin; value=1MB; when=\"qps >= 8\"}"),
                          "must leave cp.kmin below");
    REFUSED("must leave cp.kmin below", .testbed.file = "model",
            SETS("model.exceptions=({key=cp.kmin; value=4MB},"
                 "{key=cp.kmax; value=8MB; when=\"qps >= 4\"})"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(senders_take_addresses_and_lanes_in_turn),
        cmocka_unit_test(one_peers_qps_take_the_lanes_unless_they_share_a_source_port),
        cmocka_unit_test(each_role_emulates_its_ends),
        cmocka_unit_test(no_device_is_paired_with_itself),
        cmocka_unit_test(qp_numbers_repeat_only_when_asked_and_not_between_trials),
        cmocka_unit_test(source_ports_are_pinned_and_stay_in_range),
        cmocka_unit_test(the_peak_is_that_of_the_busiest_port_and_phase),
        cmocka_unit_test(slack_follows_what_a_requester_keeps_in_flight),
        cmocka_unit_test(what_cannot_run_is_refused_by_name),
        cmocka_unit_test(a_stored_trial_is_not_held_to_the_limits),
        cmocka_unit_test(every_address_of_a_lane_is_listed),
        cmocka_unit_test(only_the_first_256_ports_can_be_used),
        cmocka_unit_test(perftest_hosts_cannot_share_a_mac),
        cmocka_unit_test(exceptions_to_the_marking_are_judged_together),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
