/* --dry-run: what an operator wants to know before traffic goes onto a network. */
#include <glib.h>

#include "common/config/units.h"
#include "common/util/text.h"
#include "primary/orchestrator/cli/run_command.h"
#include "primary/orchestrator/remote/start_host.h"
#include "primary/orchestrator/run/perftest_steps.h"

/* With the addresses that the plan uses on it; nothing if it uses none. */
static void print_device(const struct plan *plan, size_t host, bool is_port, size_t index,
                         const char *name, const char *device)
{
    const struct roce_ip *lowest = NULL, *highest = NULL;
    char text[ROCE_IP_TEXT_MAX];

    for (uint32_t i = 0; i < 2 * plan->flow_count; i++) {
        const struct plan_end *end = &plan->flows[i / 2].end[i % 2];

        if (end->host != host || end->emulated != is_port || end->device != index)
            continue;
        if (!lowest || memcmp(&end->ip, lowest, sizeof(end->ip)) < 0)
            lowest = &end->ip;
        if (!highest || memcmp(&end->ip, highest, sizeof(end->ip)) > 0)
            highest = &end->ip;
    }
    if (!lowest)
        return;
    printf("%17s %s %s (%s): %s", "", is_port ? "port" : "NIC", name, device,
           roce_ip_format(lowest, text));
    if (!roce_ip_equal(lowest, highest))
        printf(" to %s", roce_ip_format(highest, text));
    putchar('\n');
}

static void print_host(const struct host_conf *host, size_t index, const struct plan *plan)
{
    printf("%-17s %s (launcher %s)\n", "Host", host->name, launcher_of(host)->name);
    for (size_t i = 0; i < host->port_count; i++)
        print_device(plan, index, true, i, host->ports[i].name, host->ports[i].device);
    for (size_t i = 0; i < host->nic_count; i++)
        print_device(plan, index, false, i, host->nics[i].name, host->nics[i].device);
}

static void print_class(const struct plan *plan)
{
    for (uint32_t i = 0; i < plan->group_count; i++) {
        const struct plan_group *group = &plan->groups[i];

        printf("%-17s DSCP %u: flows \"%s\", %u QP%s\n", i ? "" : "Class", group->conf.dscp,
               group->conf.name, group->flow_count, plural(group->flow_count));
    }
    if (plan->role == ROLE_RP || plan->role == ROLE_CP)
        printf("%17s DSCP %u: any CNPs that we send\n", "", plan->cnp_dscp);
    if (plan->vlan)
        printf("%-17s %u\n", "VLAN", plan->vlan);
}

bool dry_run_may_send_fillers(const struct testbed *testbed)
{
    const struct tester_conf *tester = &testbed->tester;

    return tester->pacer == PACER_FILLER ||
           (tester->pacer == PACER_AUTO && tester->filler != FILLER_NONE &&
            testbed->kind == TESTBED_HARDWARE);
}

static void print_plan(const struct config *config, const struct plan *plan)
{
    const struct testbed *testbed = &config->testbed;

    printf("Dry run of %s on the testbed %s. Nothing was sent.\n\n", config->scenario.name,
           testbed->name);
    for (size_t i = 0; i < testbed->host_count; i++)
        print_host(&testbed->hosts[i], i, plan);
    print_class(plan);
    printf("%-17s %s from any one port or NIC, on a link of %s\n", "Peak rate",
           UNITS_TEXT(UNITS_RATE, plan_peak_bps(plan)), UNITS_TEXT(UNITS_RATE, plan->link_bps));
    if (dry_run_may_send_fillers(testbed))
        printf("%17s and filler frames, which may keep each port at the link's rate\n", "");
    printf("%-17s %s, then up to %s for replies\n", "Longest duration",
           UNITS_TEXT(UNITS_TIME, plan->duration_ns), UNITS_TEXT(UNITS_TIME, plan->linger_ns));
    perftest_print(stdout, config, plan);
}

int run_check(const struct config *config, bool describe, struct error *err)
{
    g_autofree struct plan *plan = g_new(struct plan, 1);
    int rc = plan_compile(&config->scenario, &config->testbed, 0, plan, err);

    if (!rc && describe)
        print_plan(config, plan);
    return rc;
}
