#include "tests/unit/config_support.h"

#include "common/plan/plan.h"
#include "primary/orchestrator/doctor/probe_result.h"
#include "primary/orchestrator/search/diagnosis.h"

static bool ends_at(const struct plan_end *placed, const struct path_end *end)
{
    return &loaded.testbed.hosts[placed->host] == end->host &&
           (placed->emulated ? &end->host->ports[placed->device] == end->port
                             : &end->host->nics[placed->device] == end->nic);
}

static void a_probe_takes_the_path_that_it_names(void **state)
{
    struct plan *plan = malloc(sizeof(*plan));
    struct error err;

    (void)state;
    LOAD(.scenario.file = "conf/gate/reach.cfg", .testbed.file = "conf/testbeds/connectx.cfg");
    /* One receiver NIC; three sender NICs, each to the port and to that; three sender ports. */
    assert_int_equal(LENGTH(paths_list(&loaded.testbed)), 1 + 3 + 3 + 3);
    EACH (path, plan ? paths_list(&loaded.testbed) : NULL) {
        path_take(path, &loaded);
        assert_int_equal(plan_compile(&loaded.scenario, &loaded.testbed, 0, plan, &err), 0);
        assert_true(ends_at(&plan->flows[0].end[SIDE_REQUESTER], &path->sender));
        assert_true(ends_at(&plan->flows[0].end[SIDE_RESPONDER], &path->receiver));
    }
    free(plan);
}

static void the_firmware_is_suspected_only_where_a_port_heard_nothing(void **state)
{
    static const struct {
        enum role role;
        bool arrived, would_know;
        const char *deaf; /* NULL: no port */
    } cases[] = {
        { ROLE_NP, true, true, "DPDK on tester p0" },
        { ROLE_NP, false, true, NULL },
        { ROLE_RP, false, true, "DPDK on tester p0" },
        { ROLE_RP, true, true, NULL },
        { ROLE_CP, false, true, "DPDK on tester p0" },
        { ROLE_CP, true, true, "DPDK on host-b p0" },
        { ROLE_E2E, false, false, NULL },
    };

    (void)state;
    LOAD(.testbed.file = "conf/testbeds/connectx.cfg");
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        const struct path *path = FIND(p, paths_list(&loaded.testbed), p->role == cases[i].role);
        struct check_list checks = { 0 };

        probe_judge(&checks, &loaded.testbed, path,
                    (struct probe_result){ .sent = true,
                                           .arrived = cases[i].arrived,
                                           .would_know = cases[i].would_know });
        assert_int_equal(checks.rows->outcome, CHECK_FAIL);
        assert_int_equal(!strstr(checks.rows->remedy, "pci/0000:3b:00."), !cases[i].deaf);
        assert_true(!cases[i].deaf || strstr(checks.rows->detail, cases[i].deaf));
    }
}

/* A testbed on which no trial with a port gets an answer. */
struct deaf_ports {
    bool nics_answer;
    bool answered; /* in the latest trial */
    bool loaded;   /* end to end */
};

static int load_shipped(void *context, const char *name, uint64_t duration_ns,
                        struct scenario *scenario, struct error *err)
{
    struct config_request request = { .scenario.file = textf("conf/%s.cfg", name) };
    struct config config;
    int rc = config_load(&request, &config, err);

    (void)context;
    (void)duration_ns;
    *scenario = scenario_copy(&config.scenario);
    config_free(&config);
    return rc;
}

static int run_on_deaf_ports(void *context, const struct trial_request *request, struct error *err)
{
    struct deaf_ports *testbed = context;

    (void)err;
    testbed->answered = testbed->nics_answer && request->scenario.role == ROLE_E2E;
    testbed->loaded |= !strncmp(request->purpose, "end to end", strlen("end to end"));
    return 1;
}

static int read_answer(void *context, size_t trials, const struct search_result **result,
                       struct error *err)
{
    const struct deaf_ports *testbed = context;

    (void)trials;
    (void)err;
    *result = search_result_from_json(arena_json(json_pack(
        "{s[{ss sb}]}", "invariants", "name", "device_answered", "held", testbed->answered)));
    return 0;
}

static bool loads_past_deaf_ports(bool nics_answer)
{
    static const struct search_ops ops = { load_shipped, run_on_deaf_ports, read_answer };
    struct deaf_ports testbed = { .nics_answer = nics_answer };
    struct error err;
    struct search *search =
        search_start(&loaded.testbed, DIAGNOSIS_STEPS_MAX, &ops, &testbed, &err);

    search_diagnosis(search, &(struct diagnosis){ .roles = { true, true, true },
                                                  .devices = { { 0, 1 }, { 0, 1 }, { 0, 1 } },
                                                  .end_to_end = true });
    assert_int_equal(search_finish(search), 0);
    return testbed.loaded;
}

static void a_diagnosis_tries_the_symptoms_if_the_nics_reach_each_other(void **state)
{
    (void)state;
    LOAD(.testbed.file = "conf/testbeds/connectx.cfg");
    assert_true(loads_past_deaf_ports(true));
    assert_false(loads_past_deaf_ports(false));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_probe_takes_the_path_that_it_names),
        cmocka_unit_test(the_firmware_is_suspected_only_where_a_port_heard_nothing),
        cmocka_unit_test(a_diagnosis_tries_the_symptoms_if_the_nics_reach_each_other),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
