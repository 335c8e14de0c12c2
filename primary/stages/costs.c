/* What a trial cost each stage: CPU time, memory and its longest stall. */
#include "common/util/member.h"
#include "primary/stages/stages.h"

void costs_begin(struct stages *stages)
{
    vitals_sample(stages->own);
    stages->run_wall_ns = monotonic_ns();
    for (uint32_t i = 0; i < stages->control->slot_count; i++)
        stages->run_cpu_ns[i] = stages->control->slots[i].vitals.cpu_ns;
}

void costs_report(struct stages *stages, json_t *host, json_t *rows)
{
    if (!stages->run_wall_ns)
        return;
    vitals_sample(stages->own);
    member_set_count(host, "wall_ns", monotonic_ns() - stages->run_wall_ns);
    stages->run_wall_ns = 0;
    for (uint32_t i = 0; i < stages->control->slot_count; i++) {
        const struct slot *slot = &stages->control->slots[i];
        json_t *stage = json_array_get(rows, i);

        member_set_count(stage, "cpu_ns", slot->vitals.cpu_ns - stages->run_cpu_ns[i]);
        member_set_count(stage, "peak_rss_bytes", slot->vitals.peak_rss_bytes);
        if (slot->kind != STAGE_PRIMARY) /* it sleeps until it is asked */
            member_set_count(stage, "longest_stall_ns", slot->vitals.longest_stall_ns);
    }
}
