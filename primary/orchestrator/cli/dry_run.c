#include "primary/orchestrator/cli/dry_run.h"

#include "common/config/units.h"
#include "primary/orchestrator/remote/start_host.h"
#include "primary/orchestrator/run/perftest_steps.h"

/* The addresses that the plan uses on one port or NIC. */
struct span {
    const struct roce_ip *lowest, *highest;
};

static struct span find_span(const struct plan *plan, size_t host, bool emulated, size_t device)
{
    struct span span = { 0 };

    for (uint32_t i = 0; i < 2 * plan->flow_count; i++) {
        const struct plan_end *end = &plan->flows[i / 2].end[i % 2];

        if (end->host != host || end->emulated != emulated || end->device != device)
            continue;
        if (!span.lowest || memcmp(&end->ip, span.lowest, sizeof(end->ip)) < 0)
            span.lowest = &end->ip;
        if (!span.highest || memcmp(&end->ip, span.highest, sizeof(end->ip)) > 0)
            span.highest = &end->ip;
    }
    return span;
}

static void print_device(FILE *out, const char *kind, const char *name, const char *device,
                         struct span span)
{
    char text[ROCE_IP_TEXT_MAX];

    if (!span.lowest)
        return;
    fprintf(out, "%17s %s %s (%s): %s", "", kind, name, device, roce_ip_format(span.lowest, text));
    if (!roce_ip_equal(span.lowest, span.highest))
        fprintf(out, " to %s", roce_ip_format(span.highest, text));
    fputc('\n', out);
}

static void print_host(FILE *out, const struct host_conf *host, size_t index,
                       const struct plan *plan)
{
    fprintf(out, "%-17s %s (launcher %s)\n", "Host", host->name, launcher_of(host)->name);
    for (size_t i = 0; i < host->port_count; i++)
        print_device(out, "port", host->ports[i].name, host->ports[i].device,
                     find_span(plan, index, true, i));
    for (size_t i = 0; i < host->nic_count; i++)
        print_device(out, "NIC", host->nics[i].name, host->nics[i].device,
                     find_span(plan, index, false, i));
}

static void print_class(FILE *out, const struct plan *plan)
{
    for (uint32_t i = 0; i < plan->group_count; i++) {
        const struct plan_group *group = &plan->groups[i];

        fprintf(out, "%-17s DSCP %u: flows \"%s\", %u QP%s\n", i ? "" : "Class", group->conf.dscp,
                group->conf.name, group->flow_count, group->flow_count == 1 ? "" : "s");
    }
    if (plan->role == ROLE_RP || plan->role == ROLE_CP)
        fprintf(out, "%17s DSCP %u: any CNPs that we send\n", "", plan->cnp_dscp);
    if (plan->vlan)
        fprintf(out, "%-17s %u\n", "VLAN", plan->vlan);
}

static bool may_send_fillers(const struct testbed *testbed)
{
    const struct tester_conf *tester = &testbed->tester;

    return tester->pacer == PACER_FILLER ||
           (tester->pacer == PACER_AUTO && tester->filler != FILLER_NONE &&
            testbed->kind == TESTBED_HARDWARE);
}

void dry_run_print(FILE *out, const struct config *config, const struct plan *plan)
{
    const struct testbed *testbed = &config->testbed;
    char first[UNITS_TEXT_MAX], second[UNITS_TEXT_MAX];

    fprintf(out, "Dry run of %s on the testbed %s. Nothing was sent.\n\n", config->scenario.name,
            testbed->name);
    for (size_t i = 0; i < testbed->host_count; i++)
        print_host(out, &testbed->hosts[i], i, plan);
    print_class(out, plan);
    fprintf(out, "%-17s %s from any one port or NIC, on a link of %s\n", "Peak rate",
            units_format(UNITS_RATE, plan_peak_bps(plan), first),
            units_format(UNITS_RATE, plan->link_bps, second));
    if (may_send_fillers(testbed))
        fprintf(out, "%17s and filler frames, which may keep each port at the link's rate\n", "");
    fprintf(out, "%-17s %s, then up to %s for replies\n", "Longest duration",
            units_format(UNITS_TIME, plan->duration_ns, first),
            units_format(UNITS_TIME, plan->linger_ns, second));
    perftest_print(out, config, plan);
}
