/* Whether the tester's machines kept time: their stalls and their clocks. */
#include "analyzer/trust/invariants.h"

#define STALL_RESOLUTIONS 20
#define STALL_MIN_NS (100 * NS_PER_US)       /* interrupts take less */
#define CLOCK_ERROR_SHARE 20                 /* of the duration; stimulus_rate allows as much */
#define NIC_CLOCK_ERROR_NS (100 * NS_PER_US) /* more is a step, however long the trial */

const struct stage_report *longest_stall(const struct source_trial *trial)
{
    const struct stage_report *longest = NULL;

    EACH (stage, trial->reports.stages)
        if (stage->handles_traffic &&
            stage->longest_stall_ns >= (longest ? longest->longest_stall_ns : 0))
            longest = stage;
    return longest;
}

struct invariant_row judge_no_stall(const struct trial_totals *totals)
{
    const struct source_trial *trial = totals->trial;
    const struct stage_report *stage = longest_stall(trial);
    double limit_ns = (double)trial->testbed->tester.max_stall_ns;

    if (trial->testbed->kind == TESTBED_MODEL)
        return HELD("virtual time waits for every stage");
    if (!stage)
        return NOT_JUDGED;
    if (limit_ns == 0)
        limit_ns = (double)max_u64(STALL_RESOLUTIONS * trial->resolution_ns, STALL_MIN_NS);
    if (stage->longest_stall_ns <= limit_ns)
        return HELD("no sending or receiving stage stalled for more than %s",
                    quantity(limit_ns, "ns"));
    return BROKEN("stage %s of host %s stalled for %s, where tester.max_stall allows %s; give the "
                  "stages cores of their own",
                  stage->name, stage->host, quantity(stage->longest_stall_ns, "ns"),
                  quantity(limit_ns, "ns"));
}

/*
 * A host times something if it emulates an end, or if its NIC starts to send by its clock. The
 * model's one host stands for two when it reports an error between them.
 */
static uint64_t timing_hosts(const struct source_trial *trial)
{
    const struct plan *plan = trial->plan;
    bool apart = trial->testbed->kind == TESTBED_MODEL && trial->reports.clock_error_ns[0];
    uint64_t hosts = 0;

    for (uint32_t i = 0; i < 2 * plan->flow_count; i++) {
        const struct plan_end *end = &plan->flows[i / 2].end[i % 2];

        if (end->host != PLAN_NO_HOST && (end->emulated || i % 2 == SIDE_REQUESTER))
            hosts |= UINT64_C(1) << (apart ? !end->emulated : end->host);
    }
    return hosts;
}

struct invariant_row judge_clocks_aligned(const struct trial_totals *totals)
{
    const struct source_trial *trial = totals->trial;
    uint64_t hosts = timing_hosts(trial), error_ns = 0;
    uint64_t limit_ns = trial->testbed->tester.max_clock_error_ns, nic_limit_ns = limit_ns;
    struct worst_port nic = trial->reports.port_clock_error_ns;

    if (!limit_ns) {
        limit_ns = max_u64(trial->plan->duration_ns / CLOCK_ERROR_SHARE, trial->resolution_ns);
        nic_limit_ns = min_u64(limit_ns, max_u64(NIC_CLOCK_ERROR_NS, trial->resolution_ns));
    }
    if (nic.count > nic_limit_ns)
        return BROKEN(
            "the timestamps of port %s may be %s off the clock of host %s, where "
            "tester.max_clock_error allows %s; see that PTP does not step the NIC's clock",
            nic.port, quantity((double)nic.count, "ns"), nic.host,
            quantity((double)nic_limit_ns, "ns"));
    if (nic.count && __builtin_popcountll(hosts) < 2)
        return HELD("the ports' timestamps were within %s of the host's clock",
                    quantity((double)nic.count, "ns"));
    if (__builtin_popcountll(hosts) < 2)
        return HELD("one clock timed the whole trial");
    for (size_t h = 0; h < TESTBED_HOSTS_MAX; h++)
        if (hosts >> h & 1)
            error_ns = max_u64(error_ns, trial->reports.clock_error_ns[h] + nic.count);
    if (error_ns <= limit_ns)
        return HELD("the hosts' clocks agreed to within %s", quantity((double)error_ns, "ns"));
    return BROKEN("the hosts' clocks may differ by %s, where tester.max_clock_error allows %s; "
                  "lengthen the trial, or run the orchestrator nearer to the hosts",
                  quantity((double)error_ns, "ns"), quantity((double)limit_ns, "ns"));
}
