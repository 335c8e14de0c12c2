#include "primary/costs.h"

#include "common/util/member.h"

void costs_begin(struct primary *primary)
{
    vitals_sample(&primary->stage);
    primary->run_wall_ns = monotonic_ns();
    for (uint32_t i = 0; i < primary->control->slot_count; i++)
        primary->run_cpu_ns[i] = primary->control->slots[i].vitals.cpu_ns;
}

void costs_report(struct primary *primary, json_t *host, json_t *stages)
{
    if (!primary->run_wall_ns)
        return;
    vitals_sample(&primary->stage);
    member_set_count(host, "wall_ns", monotonic_ns() - primary->run_wall_ns);
    primary->run_wall_ns = 0;
    for (uint32_t i = 0; i < primary->control->slot_count; i++) {
        const struct slot *slot = &primary->control->slots[i];
        json_t *stage = json_array_get(stages, i);

        member_set_count(stage, "cpu_ns", slot->vitals.cpu_ns - primary->run_cpu_ns[i]);
        member_set_count(stage, "peak_rss_bytes", slot->vitals.peak_rss_bytes);
        if (slot->kind != STAGE_PRIMARY) /* it sleeps until it is asked */
            member_set_count(stage, "longest_stall_ns", slot->vitals.longest_stall_ns);
    }
}
