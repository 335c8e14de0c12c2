#include "tests/unit/config_support.h"

#include "primary/orchestrator/inspect/snapshot.h"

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

        snapshots_prune(snapshots, plan, &loaded.testbed, host);
        assert_int_equal(json_array_size(snapshots), host == 2 ? 1 : 2);
        json_decref(snapshots);
    }
    free(plan);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_the_snapshots_of_idle_nics_are_dropped),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
