#include "analyzer/trust/machine.h"

#include <math.h>

#include "analyzer/trust/judgement.h"
#include "analyzer/trust/pci.h"
#include "common/plan/plan.h"

#define STALL_RESOLUTIONS 20
#define STALL_MIN_NS (100 * NS_PER_US)       /* interrupts take less */
#define CLOCK_ERROR_SHARE 20                 /* of the duration; stimulus_rate allows as much */
#define NIC_CLOCK_ERROR_NS (100 * NS_PER_US) /* more is a step, however long the trial */
#define STOPPED_NS (2 * NS_PER_S)            /* no load on a machine explains this */

struct stall {
    const char *host, *stage;
    uint64_t ns;
};

static bool in_virtual_time(const struct source_trial *trial)
{
    return trial->testbed->kind == TESTBED_MODEL;
}

/* The logger has its rings, and a verbs stage that posts nothing leaves all to its NIC. */
static bool handles_traffic(const json_t *stage)
{
    const char *name = member_text(stage, "name");

    return strncmp(name, "tx", 2) == 0 || strncmp(name, "rx", 2) == 0 ||
           member_count(json_object_get(stage, "counters"), "verbs_posts");
}

static struct stall longest_stall(const struct source_trial *trial)
{
    struct stall longest = { 0 };
    json_t *host, *stage;
    size_t h, s;

    json_array_foreach (json_object_get(trial->info, "hosts"), h, host)
        json_array_foreach (json_object_get(host, "stages"), s, stage)
            if (handles_traffic(stage) && json_object_get(stage, "longest_stall_ns") &&
                member_count(stage, "longest_stall_ns") >= longest.ns)
                longest = (struct stall){ member_text(host, "name"), member_text(stage, "name"),
                                          member_count(stage, "longest_stall_ns") };
    return longest;
}

struct judgement judge_no_stall(const struct tally *tally)
{
    const struct source_trial *trial = tally->trial;
    struct stall stall = longest_stall(trial);
    uint64_t limit_ns = trial->testbed->tester.max_stall_ns;

    if (in_virtual_time(trial))
        return HELD("virtual time waits for every stage");
    if (!stall.stage)
        return NOT_JUDGED;
    if (!limit_ns)
        limit_ns = max_u64(STALL_RESOLUTIONS * trial->resolution_ns, STALL_MIN_NS);

    struct phrase took = quantity_phrase((double)stall.ns, "ns"),
                  limit = quantity_phrase((double)limit_ns, "ns");

    if (stall.ns <= limit_ns)
        return HELD("no sending or receiving stage stalled for more than %s", limit.text);
    return BROKEN("stage %s of host %s stalled for %s, where tester.max_stall allows %s; give the "
                  "stages cores of their own",
                  stall.stage, stall.host, took.text, limit.text);
}

/* A host times something if it emulates an end, or if its NIC starts to send by its clock. */
static uint64_t timing_hosts(const struct plan *plan)
{
    uint64_t hosts = 0;

    for (uint32_t i = 0; i < 2 * plan->flow_count; i++) {
        const struct plan_end *end = &plan->flows[i / 2].end[i % 2];

        if (end->host != PLAN_NO_HOST && (end->emulated || i % 2 == SIDE_REQUESTER))
            hosts |= UINT64_C(1) << end->host;
    }
    return hosts;
}

struct judgement judge_clocks_aligned(const struct tally *tally)
{
    const struct source_trial *trial = tally->trial;
    uint64_t hosts = timing_hosts(trial->plan), error_ns = 0;
    uint64_t limit_ns = trial->testbed->tester.max_clock_error_ns;
    json_t *host;
    size_t h;

    struct pci_extreme nic = pci_ports_largest(trial->info, "clock_error_ns");

    if (!limit_ns)
        limit_ns = max_u64(trial->plan->duration_ns / CLOCK_ERROR_SHARE, trial->resolution_ns);

    uint64_t nic_limit_ns =
        trial->testbed->tester.max_clock_error_ns
            ? limit_ns
            : min_u64(limit_ns, max_u64(NIC_CLOCK_ERROR_NS, trial->resolution_ns));

    if (nic.count > nic_limit_ns)
        return BROKEN(
            "the timestamps of port %s may be %s off the clock of host %s, where "
            "tester.max_clock_error allows %s; see that PTP does not step the NIC's clock",
            nic.port, quantity((double)nic.count, "ns"), nic.host,
            quantity((double)nic_limit_ns, "ns"));
    if (nic.count && __builtin_popcountll(hosts) < 2)
        return HELD("the ports' timestamps were within %s of the host's clock",
                    quantity((double)nic.count, "ns"));
    if (in_virtual_time(trial) || __builtin_popcountll(hosts) < 2)
        return HELD("one clock timed the whole trial");
    json_array_foreach (json_object_get(trial->info, "hosts"), h, host)
        if (h < TESTBED_HOSTS_MAX && hosts >> h & 1)
            error_ns = max_u64(error_ns, member_count(host, "clock_error_ns"));
    error_ns += nic.count;

    struct phrase error = quantity_phrase((double)error_ns, "ns");

    if (error_ns <= limit_ns)
        return HELD("the hosts' clocks agreed to within %s", error.text);
    return BROKEN("the hosts' clocks may differ by %s, where tester.max_clock_error allows %s; "
                  "lengthen the trial, or run the orchestrator nearer to the hosts",
                  error.text, quantity((double)limit_ns, "ns"));
}

struct judgement judge_lease_held(const struct tally *tally)
{
    const struct source_trial *trial = tally->trial;

    if (!member_count(trial->counters, "lease_lapses"))
        return HELD("the senders never lost touch with the orchestrator");
    return BROKEN("the senders stopped when they had not heard from the orchestrator for %s; "
                  "unload its machine, or raise tester.lease",
                  quantity((double)trial->testbed->tester.lease_ns, "ns"));
}

static json_t *find_stage(json_t *rows, const char *host, const char *name)
{
    json_t *row;
    size_t i;

    json_array_foreach (rows, i, row)
        if (!strcmp(member_text(row, "host"), host) && !strcmp(member_text(row, "name"), name))
            return row;
    row = json_pack("{ss ss}", "host", host, "name", name);
    return json_array_append_new(rows, row) ? NULL : row;
}

static void keep_largest(json_t *row, const json_t *stage, const char *key)
{
    json_t *value = json_object_get(stage, key);

    if (json_is_integer(value) && member_count(stage, key) >= member_count(row, key))
        json_object_set(row, key, value);
}

static void add_stage(json_t *row, const json_t *host, const json_t *stage)
{
    double cpu_ns = member_number(row, "cpu_ns") + member_number(stage, "cpu_ns");
    double wall_ns = member_number(row, "wall_ns") + member_number(host, "wall_ns");

    json_object_set_new(row, "cpu_share", number_json(round(1000 * cpu_ns / wall_ns) / 1000));
    keep_largest(row, stage, "longest_stall_ns");
    keep_largest(row, stage, "peak_rss_bytes");
    json_object_set_new(row, "cpu_ns", number_json(cpu_ns));
    json_object_set_new(row, "wall_ns", number_json(wall_ns));
}

static void warn_of_stop(struct result *result, const struct source_trial *trial)
{
    struct stall stall = longest_stall(trial);

    if (in_virtual_time(trial) && stall.ns >= STOPPED_NS)
        result_warning(result, textf("Stage %s was stopped for %s in trial %u. Virtual time "
                                     "waited for it, so no record changed.",
                                     stall.stage, quantity((double)stall.ns, "ns"),
                                     (unsigned)trial->index));
}

void machine_report_stages(struct result *result, const struct source_trial *trial)
{
    json_t *host, *stage;
    size_t h, s;

    json_array_foreach (json_object_get(trial->info, "hosts"), h, host) {
        if (!member_count(host, "wall_ns"))
            continue;
        if (!json_object_get(result->sections, "stages"))
            result_section(result, "stages", json_array());
        json_array_foreach (json_object_get(host, "stages"), s, stage)
            add_stage(find_stage(json_object_get(result->sections, "stages"),
                                 member_text(host, "name"), member_text(stage, "name")),
                      host, stage);
    }
    warn_of_stop(result, trial);
}
