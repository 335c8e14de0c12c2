/* Whether the tester's machines kept time: their stalls and their clocks. */
#include "analyzer/trust/invariants.h"
#include "common/config/pipeline_memory.h"

#define STALL_RESOLUTIONS 20
#define STALL_MIN_NS (100 * NS_PER_US)       /* interrupts take less */
#define CLOCK_ERROR_SHARE 20                 /* of a shared load; stimulus_rate allows as much */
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

/* How long the RX queue lasts at the pace of the trial's data, if the tester receives any. */
static double rx_queue_ns(const struct trial_totals *totals)
{
    double descriptors = NIC_RX_DESCRIPTORS << nic_rx_shift(totals->trial->plan->link_bps);

    return descriptors * totals->trial->testbed->tester.lanes * (double)totals_stop_ns(totals) /
           fmax((double)totals->frames.counts[TOTAL_RECEIVED], 1);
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
        limit_ns = fmax((double)(STALL_RESOLUTIONS * trial->resolution_ns),
                        fmin(STALL_MIN_NS, rx_queue_ns(totals)));
    if (stage->longest_stall_ns <= limit_ns)
        return HELD("no sending or receiving stage stalled for more than %s",
                    quantity(limit_ns, "ns"));
    return BROKEN("stage %s of host %s stalled for %s, where tester.max_stall allows %s; give the "
                  "stages cores of their own",
                  stage->name, stage->host, quantity(stage->longest_stall_ns, "ns"),
                  quantity(limit_ns, "ns"));
}

/* The model's one host stands for two when it reports an error between them. */
static unsigned clock_of(const struct source_trial *trial, const struct plan_end *end)
{
    bool apart = trial->testbed->kind == TESTBED_MODEL && trial->reports.clock_error_ns[0];

    return apart ? !end->emulated : end->host;
}

/* A host times something if it emulates an end, or if its NIC starts to send by its clock. */
static uint64_t timing_hosts(const struct source_trial *trial)
{
    const struct plan *plan = trial->plan;
    uint64_t hosts = 0;

    for (uint32_t i = 0; i < 2 * plan->flow_count; i++) {
        const struct plan_end *end = &plan->flows[i / 2].end[i % 2];

        if (end->host != PLAN_NO_HOST && (end->emulated || i % 2 == SIDE_REQUESTER))
            hosts |= UINT64_C(1) << clock_of(trial, end);
    }
    return hosts;
}

static uint64_t group_stop_ns(const struct plan *plan, const struct plan_group *group)
{
    return min_u64(group->conf.stop_ns, plan->duration_ns);
}

/* Whether some requester of the one group starts by another clock than some of the other. */
static bool start_apart(const struct source_trial *trial, const struct plan_group *a,
                        const struct plan_group *b)
{
    const struct plan_flow *flows = trial->plan->flows;
    unsigned clock = clock_of(trial, &flows[a->first_flow].end[SIDE_REQUESTER]);

    for (uint32_t f = b->first_flow; f < b->first_flow + b->flow_count; f++)
        if (clock_of(trial, &flows[f].end[SIDE_REQUESTER]) != clock)
            return true;
    return false;
}

/* Loads that several hosts make together must overlap. */
static uint64_t shared_load_limit_ns(const struct source_trial *trial)
{
    const struct plan *plan = trial->plan;
    const struct plan_group *end = plan->groups + plan->group_count;
    uint64_t limit_ns = TIME_NEVER;

    for (const struct plan_group *a = plan->groups; a < end; a++) {
        for (const struct plan_group *b = a; b < end && !a->conf.crowd; b++) {
            uint64_t from_ns = max_u64(a->conf.start_ns, b->conf.start_ns);
            uint64_t until_ns = min_u64(group_stop_ns(plan, a), group_stop_ns(plan, b));

            if (!b->conf.crowd && from_ns < until_ns && start_apart(trial, a, b))
                limit_ns = min_u64(limit_ns, (until_ns - from_ns) / CLOCK_ERROR_SHARE);
        }
    }
    return limit_ns;
}

/* What the tester does to a NIC's flow at a time of its own must fall well inside that flow. */
static uint64_t rule_limit_ns(const struct plan *plan, const struct plan_rule *rule,
                              const struct plan_group *group)
{
    const uint64_t *at_ns = &plan->times_ns[rule->first_time];
    uint64_t first_ns = rule->time_count ? at_ns[0] : rule->from_ns;
    uint64_t last_ns = rule->time_count ? at_ns[rule->time_count - 1] : rule->until_ns;
    uint64_t limit_ns = plan->duration_ns / CLOCK_ERROR_SHARE, stop_ns = group_stop_ns(plan, group);

    if (rule->since == SINCE_FIRST_PACKET || plan_group_emulates(plan, group, SIDE_REQUESTER) ||
        (!plan_rule_is_timed(rule) && !rule->from_ns && rule->until_ns == TIME_NEVER))
        return TIME_NEVER;
    if (first_ns > group->conf.start_ns)
        limit_ns = min_u64(limit_ns, (first_ns - group->conf.start_ns) / 2);
    return last_ns < stop_ns ? min_u64(limit_ns, (stop_ns - last_ns) / 2) : limit_ns;
}

/* If hosts need not act together, it is enough that most of a NIC's flow falls within the trial. */
static uint64_t clock_limit_ns(const struct source_trial *trial)
{
    const struct plan *plan = trial->plan;
    uint64_t limit_ns = min_u64(shared_load_limit_ns(trial), plan->duration_ns / 2);

    for (const struct plan_rule *rule = plan->rules; rule < plan->rules + plan->rule_count; rule++)
        for (uint32_t g = 0; g < plan->group_count; g++)
            if (plan_selects_group(plan, rule->group, g))
                limit_ns = min_u64(limit_ns, rule_limit_ns(plan, rule, &plan->groups[g]));
    return max_u64(limit_ns, trial->resolution_ns);
}

struct invariant_row judge_clocks_aligned(const struct trial_totals *totals)
{
    const struct source_trial *trial = totals->trial;
    uint64_t hosts = timing_hosts(trial), error_ns = 0;
    uint64_t limit_ns = trial->testbed->tester.max_clock_error_ns, nic_limit_ns = limit_ns;
    struct worst_port nic = trial->reports.port_clock_error_ns;

    if (!limit_ns) {
        limit_ns = clock_limit_ns(trial);
        nic_limit_ns =
            max_u64(min_u64(trial->plan->duration_ns / CLOCK_ERROR_SHARE, NIC_CLOCK_ERROR_NS),
                    trial->resolution_ns);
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
