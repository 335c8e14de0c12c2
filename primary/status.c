#include "primary/status.h"

#include <errno.h>

#include "primary/trial.h"

static struct roster_entry describe_stage(const struct primary *primary, const struct slot *slot)
{
    static const enum roster_state states[] = {
        [STATE_ABSENT] = ROSTER_ABSENT,
        [STATE_READY] = ROSTER_READY,
        [STATE_FAILED] = ROSTER_FAILED,
        [STATE_GONE] = ROSTER_GONE,
    };
    enum stage_state state = stages_state(&primary->stages, slot);
    struct roster_entry entry = { .state = states[state],
                                  .pid = slot->pid,
                                  .error = state == STATE_FAILED ? slot->error.text : NULL };

    g_strlcpy(entry.name, slot->name, sizeof(entry.name));
    return entry;
}

/* In this trial so far. Only one lane is sent a port's pause frames. */
static uint64_t paused_ns(const struct primary *primary)
{
    const struct control *control = primary->control;
    uint64_t longest_ns = 0;

    for (uint32_t i = 0; i < control->slot_count; i++)
        longest_ns = max_u64(longest_ns, control->slots[i].counters[COUNTER_RX_PAUSED_NS] -
                                             primary->counted[i][COUNTER_RX_PAUSED_NS]);
    return longest_ns;
}

static bool workload_has_ended(const struct primary *primary)
{
    const struct control *control = primary->control;
    bool ended = !control->nic_count;

    for (uint32_t i = 0; i < control->slot_count; i++)
        ended |= control->slots[i].counters[COUNTER_WORKLOAD_ENDS] >
                 primary->counted[i][COUNTER_WORKLOAD_ENDS];
    return ended && control->plan.workload.request_count;
}

/* What the lanes have seen of NICs that stock perftest drives. Fails once one has been cut off. */
static int sum_perftests(const struct control *control, struct perftest_progress *total,
                         struct error *err)
{
    total->count = control->plan.perftest_count;
    for (uint32_t lane = 0; total->count && lane < control->tester.lanes; lane++) {
        const struct perftest_watch *watch = &control->perftest_watches[lane];

        if (watch->faulted)
            return error_set(err, -EPROTO, "%s", watch->fault.text);
        for (size_t i = 0; i < total->count; i++) {
            total->messages[i] += watch->confirmed[i].messages;
            total->last_ns[i] = max_u64(total->last_ns[i], watch->confirmed[i].last_ns);
        }
    }
    return 0;
}

int status_report(struct primary *primary, struct answer *answer, struct error *err)
{
    const struct control *control = primary->control;
    enum phase phase = order_phase(control->order);

    for (uint32_t i = 0; i < control->slot_count; i++) {
        answer->roster.stages[answer->roster.count++] = describe_stage(primary, &control->slots[i]);
        if (control->slots[i].records)
            answer->streams[answer->stream_count++].name = control->slots[i].stream;
    }
    answer->paused_ns = paused_ns(primary);
    if (primary->model && control->limits.pause_ns && phase == PHASE_RUN)
        answer->snapshots = model_snapshots(primary->model, primary->host);
    answer->now_ns = timeline_now_ns(&primary->timeline);
    answer->phase = phase_name(phase);
    answer->done = phase == PHASE_RUN && !trial_is_running(primary);
    answer->workload_ended = phase == PHASE_RUN && workload_has_ended(primary);
    answer->virtual_time = control->virtual_time;
    json_object_set_new(answer->facts, "ports", ports_describe(&primary->ports));
    if (primary->stages.trial_open && ports_check(&primary->ports, err))
        return -EADDRINUSE;
    return phase == PHASE_RUN ? sum_perftests(control, &answer->progress, err) : 0;
}

void status_describe(struct primary *primary, struct answer *answer)
{
    answer->testbed = config_text(&primary->config, CONFIG_TESTBED);
    answer->path = primary->control->stream_dir;
}
