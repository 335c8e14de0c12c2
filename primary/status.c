#include "primary/status.h"

#include <errno.h>
#include <stdlib.h>

#include "primary/perftest_watch.h"
#include "primary/trial.h"

static json_t *describe_stage(const struct primary *primary, const struct slot *slot)
{
    static const char *const states[] = { "absent", "ready", "failed", "gone" };
    enum stage_state state = stages_state(&primary->stages, slot);

    return json_pack("{ss ss si ss*}", "name", slot->name, "state", states[state], "pid",
                     (int)slot->pid, "error", state == STATE_FAILED ? slot->error.text : NULL);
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

int status_report(struct primary *primary, json_t *request, json_t *answer, struct error *err)
{
    const struct control *control = primary->control;
    enum phase phase = order_phase(control->order);
    json_t *stages = json_array(), *streams = json_array();

    (void)request;
    for (uint32_t i = 0; i < control->slot_count; i++) {
        json_array_append_new(stages, describe_stage(primary, &control->slots[i]));
        if (control->slots[i].records)
            json_array_append_new(streams, json_string(control->slots[i].stream));
    }
    json_object_set_new(answer, "paused_ns", json_integer((json_int_t)paused_ns(primary)));
    json_object_update_new(answer,
                           json_pack("{so ss sb sb so so so}", "now_ns",
                                     json_integer((json_int_t)timeline_now_ns(&primary->timeline)),
                                     "phase", phase_name(phase), "done",
                                     phase == PHASE_RUN && !trial_is_running(primary), "virtual",
                                     control->virtual_time, "stages", stages, "streams", streams,
                                     "ports", ports_describe(&primary->ports)));
    if (primary->stages.trial_open && ports_check(&primary->ports, err))
        return -EADDRINUSE;
    return phase == PHASE_RUN ? perftest_watch_report(control, answer, err) : 0;
}

int status_describe(struct primary *primary, json_t *request, json_t *answer, struct error *err)
{
    char *testbed = config_text(&primary->config, CONFIG_TESTBED);
    json_t *fields =
        json_pack("{ss ss}", "testbed", testbed, "stream_dir", primary->control->stream_dir);

    (void)request;
    free(testbed);
    if (!fields)
        return error_set(err, -EILSEQ, "the path of the pipeline's streams is not UTF-8");
    return json_object_update_new(answer, fields);
}
