#include "primary/orchestrator/run/fit_workload.h"

#include <glib.h>
#include <math.h>

#include "common/config/key.h"
#include "common/plan/workload.h"
#include "common/util/arena.h"

#define SLOWDOWN_MAX 50
#define WAIT_NS 200e3 /* a generous round trip */
#define LAB_WAIT_NS 20e6
/* For ACK timeouts, and hosts that stall. Time that is not needed costs nothing. */
#define SPARE_NS 10e9
#define LAB_SPARE_NS 60e9

void fit_workload_mtu(struct config *config)
{
    struct scenario *scenario = &config->scenario;
    char *note = scenario->workload.original.left_out;
    uint32_t link_bytes = config->testbed.link.mtu_bytes;

    if (!scenario->workload.original.duration_ns || scenario->mtu_bytes <= link_bytes)
        return;
    g_strlcat(note,
              textf("%sThe MTU is the link's %u, and was %u.", *note ? " " : "", link_bytes,
                    scenario->mtu_bytes),
              sizeof(scenario->workload.original.left_out));
    scenario->mtu_bytes = link_bytes;
}

/* The busiest link's time, and the longest that one QP pauses and waits. */
static double needed_ns(const struct plan *plan, const struct testbed *testbed)
{
    double bytes[TESTBED_HOSTS_MAX][HOST_NICS_MAX][2] = { { { 0 } } }, most_bytes = 0;
    double wait_ns = testbed->kind == TESTBED_LAB ? LAB_WAIT_NS : WAIT_NS, own_ns = 0, most_ns = 0;

    for (uint32_t i = 0; i < plan->workload.request_count; i++) {
        const struct request_conf *request = &plan->requests[i];
        bool waits = request->waits[WAIT_COMPLETED].count || request->waits[WAIT_RECEIVED].count;
        double each_ns = 2 * (double)max_u64(request->gap_ns, request->reaction_ns) +
                         wait_ns / (waits ? 1 : plan->groups->conf.depth);

        own_ns = (i && request->qp == request[-1].qp ? own_ns : 0) + request->count * each_ns;
        most_ns = fmax(most_ns, own_ns);
        for (int side = 0; side < 2; side++) {
            const struct plan_end *end = &plan->flows[request->qp].end[side];
            double *sum = &bytes[end->host][end->device][side ^ (request->verb == REQUEST_READ)];

            *sum += request->count * (double)workload_wire_bytes(plan, request->bytes);
            most_bytes = fmax(most_bytes, *sum);
        }
    }

    double limit_ns = plan->workload.limit_bps
                          ? 2 * 8e9 * plan->workload.node_count / (double)plan->workload.limit_bps
                          : 0;

    double spare_ns = testbed->kind == TESTBED_LAB ? LAB_SPARE_NS : SPARE_NS;

    return spare_ns + most_ns +
           most_bytes * fmax(SLOWDOWN_MAX * 8e9 / (double)plan->link_bps, limit_ns);
}

void fit_workload_duration(struct config *config)
{
    uint64_t *duration_ns = &config->scenario.duration_ns;
    uint64_t limit_ns = config->testbed.limits.duration_ns ?: KEY_TIME_MAX_NS;

    if (!workload_is_set(&config->scenario.workload))
        return;

    g_autofree struct plan *plan = g_new(struct plan, 1);

    *duration_ns = min_u64(max_u64(*duration_ns, config->testbed.tester.min_duration_ns), limit_ns);
    /* Whatever keeps it from compiling is said later. */
    if (plan_compile(&config->scenario, &config->testbed, 0, plan, &(struct error){ "" }))
        return;

    double wanted_ns = ceil(needed_ns(plan, &config->testbed) / 1e6) * 1e6;

    *duration_ns = max_u64(*duration_ns, (uint64_t)fmin(wanted_ns, (double)limit_ns));
}
