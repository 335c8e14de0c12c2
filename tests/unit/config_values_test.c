/* Good input means what the user meant, and survives being written out. */
#include "common/config/parameters.h"
#include "tests/unit/config_support.h"

#include "common/roce/wire.h"
#include "common/util/text.h"

static void units_convert(void **state)
{
    static const struct {
        const char *set;
        size_t offset;
        uint64_t expected;
    } cases[] = {
#define TIME(text, ns)                                                                             \
    { "model.np.cnp_interval=" text, offsetof(struct config, model.params.np.cnp_interval_ns), ns }
#define RATE(text, bps)                                                                            \
    {                                                                                              \
        "link.rate=" text, offsetof(struct config, testbed.link.rate_bps), bps                     \
    }
#define SIZE(text, bytes)                                                                          \
    {                                                                                              \
        "model.cp.buffer=" text, offsetof(struct config, model.params.cp.buffer_bytes), bytes      \
    }
        TIME("2500ns", 2500),
        TIME("2.5us", 2500),
        TIME("4\u00b5s", 4000),
        TIME("4 \u03bcs", 4000),
        TIME(" 4\u00a0us ", 4000),
        TIME("\"4us\"", 4000),
        TIME("4000", 4000),
        TIME("4e3", 4000),
        TIME("0.29s", 290000000),
        TIME("0", 0),
        TIME("1min", 60000000000),
        RATE("100 Gbps", 100000000000),
        RATE("100Gb/s", 100000000000),
        RATE("2.5Gbit/s", 2500000000),
        RATE("100g", 100000000000),
        RATE("100000000000L", 100000000000),
        RATE("10Tbps", 10000000000000),
        SIZE("150KB", 150000),
        SIZE("150 kB", 150000),
        SIZE("1KiB", 1024),
        SIZE("1.5MiB", 1572864),
        SIZE("0x1000", 4096),
        { "seed=18446744073709551615", offsetof(struct config, scenario.seed), UINT64_MAX },
        { "model.np.cnp_capacity=100000", offsetof(struct config, model.params.np.cnp_capacity),
          100000 },
        { "model.np.cnp_capacity=100k/s", offsetof(struct config, model.params.np.cnp_capacity),
          100000 },
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        LOAD(.scenario.text = MINIMAL, .testbed.file = "model", SETS(cases[i].set));
        assert_int_equal(*(uint64_t *)((char *)&loaded + cases[i].offset), cases[i].expected);
    }
    assert_true(LOAD(.testbed.file = "model", SETS("tolerance=20%"))->testbed.tolerance == 0.2);
}

static void a_figure_that_rounds_up_takes_the_next_unit(void **state)
{
    (void)state;
    assert_string_equal(quantity_digits(999400, "ns", 3), "999 us");
    assert_string_equal(quantity_digits(999600, "ns", 3), "1 ms");
    assert_string_equal(quantity(999600, "ns"), "999.6 us");
}

static void sloppy_text_loads(void **state)
{
    static const char *const texts[] = {
        "\ufeff" MINIMAL "seed = 100000000000;",
        "role = \"np\";\r\nduration = \"1ms\";\r\nflows = ({});\r\nseed = 100000000000L;\r\n",
        "# old\rrole = \"np\"\rduration = \"1ms\"\rflows = {}\rseed = 100000000000",
        HEAD "flows = ({ qps = 1.0, },); measures = [\"a\",]; seed = 1e11; # no newline",
        HEAD "flows\u00a0=\u00a0({});; seed : \u201c100000000000\u201d",
        "role = NP; duration = '1 ms'; flows { } /* conf/*.cfg */ seed = \"1000\" \"00000000\";",
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
        LOAD(.scenario.text = texts[i]);
        assert_int_equal(loaded.scenario.seed, 100000000000);
        assert_int_equal(loaded.scenario.duration_ns, NS_PER_MS);
        assert_int_equal(loaded.scenario.flow_count, 1);
    }
    LOAD(.scenario.text = MINIMAL "question = \"\u201c#1\u201d, /* \\\"it\\\" [a,] 100\";");
    assert_string_equal(loaded.scenario.question, "\u201c#1\u201d, /* \"it\" [a,] 100");
    LOAD(.scenario.text = MINIMAL "question = 'a\\'; name = \"b\";");
    assert_string_equal(loaded.scenario.question, "a\\");
    assert_string_equal(loaded.scenario.name, "b");
}

static void defaults_apply(void **state)
{
    const struct scenario *scenario = &loaded.scenario;

    (void)state;
    LOAD(.scenario.text = HEAD "flows = {}; phases = { at = 1; }; rules = { action = drop; };");
    assert_string_equal(scenario->flows->name, "0");
    assert_int_equal(rate_bps(scenario->flows->rate, 1000), 1000);
    assert_int_equal(scenario->flows->message_bytes, 65536);
    assert_int_equal(scenario->flows->ecn, ROCE_ECT0);
    assert_int_equal(scenario->flows->stop_ns, TIME_NEVER);
    assert_int_equal(scenario->flows->first_psn, CONFIG_ANY);
    assert_false(scenario->flows->open_loop);
    assert_int_equal(scenario->phases->ecn, -1);
    assert_int_equal(scenario->phases->rate.kind, RATE_UNSET);
    assert_int_equal(scenario->rules->action, ACTION_DROP);
    assert_true(LOAD(.scenario.text = MINIMAL, SETS("role=cp"))->scenario.flows->open_loop);
}

#define TWO HEAD "flows = ({ name = \"a\"; }, { name = \"b.c\"; });"

static void sets_select_entries(void **state)
{
    static const char *const second[] = { "flows.1.qps=3", "flows[1].qps=3", "flows.b.c.qps = 3",
                                          "flows.1={ qps = 3; }", "flows=({}, { qps = 3 })" };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(second); i++) {
        LOAD(.scenario.text = TWO, SETS("flows.qps=2", "flows.a.qps=1", second[i]));
        assert_int_equal(loaded.scenario.flows[0].qps, 1);
        assert_int_equal(loaded.scenario.flows[1].qps, 3);
    }
    LOAD(.scenario.text = TWO,
         SETS("flows.qps=2", "measures=a, b", "question=(a) or \"b\", c", "link.mtu=256"));
    assert_int_equal(loaded.scenario.flows[1].qps, 2);
    assert_string_equal(loaded.scenario.measures[1], "b");
    assert_string_equal(loaded.scenario.question, "(a) or \"b\", c");
    LOAD(.testbed.file = "lab", SETS("hosts.ports.nic.roles=np,cp-sender", "lab.quanta=[5]"));
    assert_int_equal(loaded.testbed.hosts->ports->roles, PORT_NP | PORT_CP_SENDER);
    assert_int_equal(loaded.lab.quanta[0], 5);
    assert_int_equal(loaded.lab.quanta[1], 1000);
    assert_int_equal(LOAD(.testbed.file = "model", SETS("declared={ np.cnp_interval = 1 }"))
                         ->testbed.declared.stated,
                     1);
}

#define ELASTIC MINIMAL "elastic = true; phases = ({ at = 100us; }, { at = 500us; });"

static void elastic_stretches_what_the_file_states(void **state)
{
    const struct scenario *scenario = &loaded.scenario;

    (void)state;
    LOAD(.scenario.text = ELASTIC, .testbed.file = "lab", SETS("phases.0.at=7us"));
    assert_int_equal(scenario->duration_ns, NS_PER_S);
    assert_int_equal(scenario->phases[0].at_ns, 7 * NS_PER_US);
    assert_int_equal(scenario->phases[1].at_ns, 500 * NS_PER_MS);
    assert_int_equal(scenario->flows->ack_delay_ns, 10 * NS_PER_US);
    assert_int_equal(scenario->flows->stop_ns, TIME_NEVER);
    LOAD(.scenario.text = ELASTIC, .testbed.file = "lab", SETS("duration=4ms"));
    assert_int_equal(scenario->duration_ns, 4 * NS_PER_MS);
    assert_int_equal(scenario->phases[1].at_ns, 2 * NS_PER_MS);
    LOAD(.scenario.text = ELASTIC, .testbed.file = "lab", SETS("duration=200us"));
    assert_int_equal(scenario->phases[1].at_ns, 500 * NS_PER_US);
    LOAD(.scenario.text = ELASTIC, .testbed.file = "lab", SETS("elastic=false"));
    assert_int_equal(scenario->duration_ns, NS_PER_MS);
    REFUSED("elastic stretches at past 24h",
            .scenario.text = MINIMAL "elastic = true; phases = { at = 1h; };",
            .testbed.file = "lab");
}

static void faults_are_derived(void **state)
{
    const struct model_conf *model = &loaded.model;

    (void)state;
    LOAD(.testbed.file = "model", SETS("model.fault.key=np.cnp_interval", "model.fault.value=16us",
                                       "model.fault.when=qps >= 48", "model.rp.first_cut=0.7"));
    assert_int_equal(model->fault.condition, FAULT_QPS);
    assert_int_equal(model->fault.threshold, 48);
    assert_int_equal(model->fault.params.np.cnp_interval_ns, 16000);
    assert_int_equal(model->params.np.cnp_interval_ns, 4000);
    assert_true(model->fault.params.rp.first_cut == 0.7);
    LOAD(.testbed.text = ON_MODEL
         "model.fault = { key = \"np.cnp_on_nak\"; value = true; when = \"mtu>=2KiB\"; };");
    assert_int_equal(model->fault.condition, FAULT_MTU);
    assert_int_equal(model->fault.threshold, 2048);
    assert_true(model->fault.params.np.cnp_on_nak);
}

static void model_declares_its_defaults(void **state)
{
    const struct declared *declared = &loaded.testbed.declared;

    (void)state;
    LOAD(.testbed.file = "model");
    assert_memory_equal(&loaded.testbed.declared.params, &loaded.model.params,
                        sizeof(loaded.model.params));
    assert_true(parameter_declared(&parameters[NP_CNP_INTERVAL], declared).number == 4000);
    assert_string_equal(parameter_unit(&parameters[NP_CNP_INTERVAL]), "ns");
    assert_string_equal(parameter_declared(&parameters[CP_MARK_POINT], declared).choice, "dequeue");
    LOAD(.testbed.file = "lab");
    assert_false(parameter_declared(&parameters[CP_KMIN], declared).kind);
}

#define assert_same_list(a, b, list, count)                                                        \
    (assert_int_equal((a).count, (b).count),                                                       \
     assert_memory_equal((a).list, (b).list, (a).count * sizeof(*(a).list)))

static void text_round_trips(void **state)
{
    struct config first =
        *LOAD(.scenario.text = ELASTIC
              "name = \"x/y\"; question = \"<b>\\\"\\\\\\n\t\u00b5\"; sequence = { gap = 3; };",
              .testbed.file = "lab",
              SETS("duration=3ms", "seed=18446744073709551615", "flows.rate=33.333333333333333%",
                   "flows.jitter=0.1234567890123456789", "mtu=max", "declared.cp.pmax=1e-9",
                   "lab.buffer=1000001", "hosts.ports.gateway_mac=02:00:00:00:00:01"));
    char *scenario = config_text(&first, CONFIG_SCENARIO),
         *testbed = config_text(&first, CONFIG_TESTBED);

    (void)state;
    memset(&loaded, 0, sizeof(loaded));
    LOAD(.scenario.text = scenario, .testbed.text = testbed);
    assert_int_equal(loaded.scenario.duration_ns, 3 * NS_PER_MS);
    assert_memory_equal(&first.scenario, &loaded.scenario, offsetof(struct scenario, flows));
    assert_same_list(first.scenario, loaded.scenario, flows, flow_count);
    assert_same_list(first.scenario, loaded.scenario, phases, phase_count);
    assert_same_list(first.scenario, loaded.scenario, steps, step_count);
    assert_memory_equal(&first.testbed, &loaded.testbed, offsetof(struct testbed, hosts));
    assert_same_list(first.testbed.hosts[0], loaded.testbed.hosts[0], ports, port_count);
    assert_same_list(first.testbed.hosts[1], loaded.testbed.hosts[1], nics, nic_count);
    assert_memory_equal(&first.lab, &loaded.lab, sizeof(first.lab));
    config_free(&first);
    free(scenario);
    free(testbed);
}

static void text_keeps_a_class_that_is_not_the_links(void **state)
{
    const char *testbed = ON_MODEL "link.dscp = 24;";
    char *text = config_text(
        LOAD(.scenario.text = HEAD "flows = ({ dscp = 26; }, {});", .testbed.text = testbed),
        CONFIG_SCENARIO);

    (void)state;
    LOAD(.scenario.text = text, .testbed.text = testbed);
    assert_int_equal(loaded.scenario.flows[0].dscp, 26);
    assert_int_equal(loaded.scenario.flows[1].dscp, 24);
    free(text);
}

static void public_text_keeps_the_secrets(void **state)
{
    char *plain = config_text(LOAD(.testbed.file = "model"), CONFIG_TESTBED_PUBLIC);
    char *changed = config_text(
        LOAD(.testbed.file = "model", SETS("model.np.cnp_interval=77us", "model.noise=5",
                                           "model.fault={ key = cp.pmax; value = 1 }")),
        CONFIG_TESTBED_PUBLIC);

    (void)state;
    assert_string_equal(plain, changed);
    assert_int_equal(LOAD(.testbed.text = changed)->model.params.np.cnp_interval_ns, 4000);
    free(plain);
    free(changed);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(units_convert),
        cmocka_unit_test(a_figure_that_rounds_up_takes_the_next_unit),
        cmocka_unit_test(sloppy_text_loads),
        cmocka_unit_test(defaults_apply),
        cmocka_unit_test(sets_select_entries),
        cmocka_unit_test(elastic_stretches_what_the_file_states),
        cmocka_unit_test(faults_are_derived),
        cmocka_unit_test(model_declares_its_defaults),
        cmocka_unit_test(text_round_trips),
        cmocka_unit_test(text_keeps_a_class_that_is_not_the_links),
        cmocka_unit_test(public_text_keeps_the_secrets),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
