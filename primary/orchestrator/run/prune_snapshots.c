#include "primary/orchestrator/run/prune_snapshots.h"

#include "common/util/member.h"

static bool has_flow(const struct plan *plan, const struct testbed *testbed, size_t host,
                     const char *nic)
{
    for (uint32_t i = 0; i < 2 * plan->flow_count; i++) {
        const struct plan_end *end = &plan->flows[i / 2].end[i % 2];

        if (!end->emulated && end->host == host && end->device < testbed->hosts[host].nic_count &&
            !strcmp(testbed->hosts[host].nics[end->device].name, nic))
            return true;
    }
    return false;
}

void bystanders_drop(json_t *snapshots, const struct plan *plan, const struct testbed *testbed,
                     size_t host)
{
    for (size_t i = json_array_size(snapshots); i-- > 0;) {
        const json_t *snapshot = json_array_get(snapshots, i);

        if (member_is(snapshot, "kind", "nic") &&
            !json_array_size(json_object_get(snapshot, "paused")) &&
            !has_flow(plan, testbed, host, member_text(snapshot, "name")))
            json_array_remove(snapshots, i);
    }
}
