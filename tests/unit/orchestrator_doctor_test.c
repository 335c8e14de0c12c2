#include "tests/unit/config_support.h"

#include "common/plan/plan.h"
#include "common/util/member.h"
#include "primary/orchestrator/doctor/passage.h"
#include "primary/orchestrator/run/prune_snapshots.h"
#include "primary/orchestrator/search/diagnosis.h"

#define PATHS_MAX 16

static bool ends_at(const struct plan_end *placed, const struct path_end *end)
{
    return &loaded.testbed.hosts[placed->host] == end->host &&
           (placed->emulated ? &end->host->ports[placed->device] == end->port
                             : &end->host->nics[placed->device] == end->nic);
}

static void a_probe_takes_the_path_that_it_names(void **state)
{
    struct plan *plan = malloc(sizeof(*plan));
    struct path paths[PATHS_MAX];
    struct error err;

    (void)state;
    LOAD(.scenario.file = "conf/gate/reach.cfg", .testbed.file = "conf/testbeds/connectx.cfg");
    /* One receiver NIC; three sender NICs, each to the port and to that; three sender ports. */
    assert_int_equal(paths_list(&loaded.testbed, NULL), 1 + 3 + 3 + 3);
    for (size_t i = 0, count = paths_list(&loaded.testbed, paths); plan && i < count; i++) {
        path_take(&paths[i], &loaded);
        assert_int_equal(plan_compile(&loaded.scenario, &loaded.testbed, 0, plan, &err), 0);
        assert_true(ends_at(&plan->flows[0].end[SIDE_REQUESTER], &paths[i].sender));
        assert_true(ends_at(&plan->flows[0].end[SIDE_RESPONDER], &paths[i].receiver));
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
    struct path paths[PATHS_MAX];

    (void)state;
    paths_list(&LOAD(.testbed.file = "conf/testbeds/connectx.cfg")->testbed, paths);
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct checkup checkup = { .rows = json_array(), .subject = "" };
        const struct path *path = paths;

        while (path->role != cases[i].role)
            path++;
        passage_judge(&checkup, &loaded.testbed, path,
                      (struct passage){ .sent = true,
                                        .arrived = cases[i].arrived,
                                        .would_know = cases[i].would_know });
        const json_t *row = json_array_get(checkup.rows, 0);

        assert_true(member_is(row, "outcome", "fail"));
        assert_int_equal(!strstr(member_text(row, "remedy"), "pci/0000:3b:00."), !cases[i].deaf);
        assert_true(!cases[i].deaf || strstr(member_text(row, "detail"), cases[i].deaf));
        json_decref(checkup.rows);
    }
}

/* No trial with a port gets an answer. Returns whether the NICs were loaded end to end. */
static bool loads_past_deaf_ports(bool nics_answer)
{
    const struct diagnosis diagnosis = { .roles = { true, true, true }, .end_to_end = true };
    json_t *results = json_array();
    bool load = false;

    for (bool over = false; !over && !load;) {
        struct search search = { .testbed = &loaded.testbed,
                                 .results = results,
                                 .context = &diagnosis };

        search_diagnosis(&search);
        over = !search.scenario;
        load = !over && !strncmp(search.scenario, "e2e/", 4);
        json_array_append_new(results,
                              json_pack("{s[{ss sb}]}", "invariants", "name", "device_answered",
                                        "held", nics_answer && !strncmp(search.purpose, "e2e", 3)));
        search_close(&search);
    }
    json_decref(results);
    return load;
}

static void a_diagnosis_tries_the_symptoms_if_the_nics_reach_each_other(void **state)
{
    (void)state;
    LOAD(.testbed.file = "conf/testbeds/connectx.cfg");
    assert_true(loads_past_deaf_ports(true));
    assert_false(loads_past_deaf_ports(false));
}

static void only_the_snapshots_of_idle_nics_are_dropped(void **state)
{
    struct plan *plan = malloc(sizeof(*plan));
    struct error err;

    (void)state;
    LOAD(.scenario.file = "conf/gate/reach.cfg", .testbed.file = "conf/testbeds/connectx.cfg");
    assert_int_equal(plan_compile(&loaded.scenario, &loaded.testbed, 0, plan, &err), 0);
    /* Host 1 has the receiver, host 2 is idle, and host 3 is idle but was paused. */
    for (size_t host = 1; host <= 3; host++) {
        json_t *snapshots =
            json_pack("[{ss ss} {ss ss s[o*]}]", "name", "p0", "kind", "port", "name", "cx", "kind",
                      "nic", "paused", host == 3 ? json_object() : NULL);

        bystanders_drop(snapshots, plan, &loaded.testbed, host);
        assert_int_equal(json_array_size(snapshots), host == 2 ? 1 : 2);
        json_decref(snapshots);
    }
    free(plan);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_probe_takes_the_path_that_it_names),
        cmocka_unit_test(the_firmware_is_suspected_only_where_a_port_heard_nothing),
        cmocka_unit_test(a_diagnosis_tries_the_symptoms_if_the_nics_reach_each_other),
        cmocka_unit_test(only_the_snapshots_of_idle_nics_are_dropped),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
