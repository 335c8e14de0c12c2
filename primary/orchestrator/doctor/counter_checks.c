#include "primary/orchestrator/doctor/counter_checks.h"

#include "primary/orchestrator/counters/suspects.h"
#include "primary/orchestrator/doctor/answers.h"

static void add_suspect(const struct testbed *testbed, const struct nic_suspect *suspect,
                        struct check_list *checks)
{
    const struct nic *nic = suspect->nic;
    /* As with a link that is slower than link.rate, the tests would measure the wrong thing. */
    bool fails = suspect->rule == RULE_PCIE && testbed->kind == TESTBED_HARDWARE &&
                 nic_pcie_bps(nic) > 0 && nic_pcie_bps(nic) < (double)testbed->link.rate_bps;

    checks->subject = nic->subject;
    check_add(checks, fails ? CHECK_FAIL : CHECK_WARN, rules[suspect->rule].check, "%s %s. %s",
              nic->settings[SET_BOND] && suspect->rule != RULE_BOND ? nic->name : "it",
              suspect->summary, suspect->evidence);
    check_remedy(checks, "%s", rules[suspect->rule].remedy);
}

static void add_host(const struct testbed *testbed, const struct suspects *suspects,
                     const char *host, struct check_list *checks)
{
    g_autoptr(GHashTable) told = g_hash_table_new(NULL, NULL);

    /* The row of versions has compared the firmware, and does so for two hosts as well. */
    EACH_SUSPECT (suspect, suspects) {
        if (!text_is(suspect->nic->host, host) || suspect->rule == RULE_FIRMWARE)
            continue;
        add_suspect(testbed, suspect, checks);
        g_hash_table_add(told, (void *)suspect->nic->subject);
    }
    EACH_NIC (nic, suspects->nics) {
        if (!text_is(nic->host, host) || !nic->tracks->len ||
            !g_hash_table_add(told, (void *)nic->subject))
            continue;
        checks->subject = nic->subject;
        check_add(checks, nic->unsettled ? CHECK_NOTE : CHECK_OK, "counters", "%s",
                  nic->unsettled
                      ? "some are high; `anytest triage --hosts` tells whether they still grow"
                      : "nothing in them is suspect");
    }
    checks->subject = NULL;
}

void counter_checks_add(const struct testbed *testbed, const struct host_answer *answers,
                        struct check_list *hosts)
{
    struct suspects suspects;
    struct census census;

    census_open(&census);
    for (size_t h = 0; h < testbed->host_count; h++)
        answer_snapshots(answers[h].answer, testbed->hosts[h].name, &census);
    census_join(&census);
    suspects_find(&suspects, &census, &testbed->declared);
    for (size_t h = 0; h < testbed->host_count; h++)
        add_host(testbed, &suspects, testbed->hosts[h].name, &hosts[h]);
    suspects_close(&suspects);
    census_close(&census);
}
