#include "analyzer/live/view.h"

#include <errno.h>
#include <glib.h>

#include "common/plan/plan.h"
#include "common/util/monitor.h"

static struct stage_view *add_stage(struct view *view, const char *name, const char *state)
{
    view->stages[view->stage_count] = (struct stage_view){
        g_intern_string(name), g_intern_string(state), NAN, NAN, NAN, NAN, NAN, 0, NULL
    };
    return &view->stages[view->stage_count++];
}

static void read_stage(struct view *view, json_t *row, double span_ns)
{
    double *cpu_ns = &view->cpu_ns[view->stage_count], earlier_ns = *cpu_ns;
    struct stage_view *stage = add_stage(view, member_text(row, "name"), member_text(row, "state"));
    const char *reason;
    json_t *count;

    json_unpack(row, "{s?F s?F s?F s?F s?F s?o}", "cpu_ns", cpu_ns, "pid", &stage->pid, "ring_fill",
                &stage->ring_fill, "longest_stall_ns", &stage->longest_stall_ns, "silent_ns",
                &stage->silent_ns, "dropped", &stage->dropped_by_reason);
    stage->cpu_share = view->asked_ns ? round(100 * (*cpu_ns - earlier_ns) / span_ns) / 100 : 0;
    json_object_foreach (stage->dropped_by_reason, reason, count)
        stage->dropped += json_number_value(count);
}

int view_ask_primary(struct view *view, const struct runtime *runtime, struct error *err)
{
    json_t *stats, *row;
    int rc = monitor_ask(runtime, json_pack("{ss}", "op", "stats"), &stats, err);
    uint64_t now_ns = monotonic_ns();
    size_t i;

    view->stage_count = 0;
    if (rc) {
        view->phase = rc == -ENOENT ? "ended" : "unknown";
        add_stage(view, "primary", rc == -ENOENT ? "ended" : "hung");
        return rc;
    }
    arena_json(stats);
    view->name = g_intern_string(member_text(stats, "name"));
    view->host = g_intern_string(member_text(stats, "host"));
    view->phase = g_intern_string(member_text(stats, "phase"));
    view->simulated = member_flag(stats, "virtual");
    json_array_foreach (json_object_get(stats, "stages"), i, row)
        if (i < VIEW_STAGES_MAX)
            read_stage(view, row, (double)(now_ns - view->asked_ns));
    view->asked_ns = now_ns;
    return 0;
}

static double measured_bps(const struct result *result, const char *key)
{
    const struct measurement *rate = measurement_known(result->measurements, key);

    return rate ? rate->value.number : 0;
}

void view_take_slice(struct view *view, const struct slice *slice, const struct result *result)
{
    view->slice = *slice;
    if (slice->trial) {
        view->scenario = g_intern_string(slice->trial->label);
        view->trial = slice->trial->index;
        view->link_bps = slice->trial->plan->link_bps;
        view->duration_ns = slice->trial->plan->duration_ns;
    }
    view->sent_bps = measured_bps(result, "throughput.sent");
    view->received_bps = measured_bps(result, "throughput.received");
    view->frames = result->frame_counts ? *result->frame_counts : (struct frame_counts){ 0 };
    view->overview = result->qps ? *result->qps : (struct qp_overview){ 0 };
    view->overview.delay_kind = g_intern_string(view->overview.delay_kind);
    view->qp_count = 0;
    for (const struct qp_row *row = view->overview.rows; row && view->qp_count < VIEW_QPS_MAX;
         row = row->next) {
        struct qp_row *copy = &view->qps[view->qp_count++];

        *copy = *row;
        copy->group = g_intern_string(row->group);
        copy->requester = g_intern_string(row->requester);
    }
}

static json_t *stage_json(const struct stage_view *stage)
{
    return json_pack("{ss ss so* so* so* so* sO* so*}", "name", stage->name, "state", stage->state,
                     "pid", finite_json(stage->pid), "ring_fill", finite_json(stage->ring_fill),
                     "longest_stall_ns", finite_json(stage->longest_stall_ns), "silent_ns",
                     finite_json(stage->silent_ns), "dropped", stage->dropped_by_reason,
                     "cpu_share", finite_json(stage->cpu_share));
}

json_t *view_json(const struct view *view)
{
    const struct {
        const char *name;
        uint64_t value;
    } counts[] = {
        { "from_ns", view->slice.from_ns },
        { "until_ns", view->slice.until_ns },
        { "records", view->slice.records },
        { "dropped_records", view->slice.dropped_records },
        { "sent_bps", (uint64_t)view->sent_bps },
        { "received_bps", (uint64_t)view->received_bps },
        { "frames", view->frames.roce },
        { "marks", view->frames.ce },
        { "cnps", view->frames.cnp },
        { "naks", view->frames.nak },
        { "rnr_naks", view->frames.rnr_nak },
        { "resent", view->frames.retransmitted },
        { "active_qps", view->overview.active_qps },
    };
    json_t *stages = json_array(), *qps = json_incref(view->overview.rows_json);
    json_t *line = arena_json(json_pack("{ss ss sb ss}", "name", view->name, "host", view->host,
                                        "virtual", view->simulated, "phase", view->phase));

    if (view->scenario)
        json_object_update_new(line, json_pack("{sI ss sI sI}", "trial", view->trial, "scenario",
                                               view->scenario, "link_bps", view->link_bps,
                                               "duration_ns", view->duration_ns));
    for (size_t i = 0; i < ARRAY_SIZE(counts); i++)
        member_set_count(line, counts[i].name, counts[i].value);
    for (size_t i = 0; i < view->stage_count; i++)
        json_array_append_new(stages, stage_json(&view->stages[i]));
    json_object_update_new(line, json_pack("{so sO* so}", "qps", qps ? qps : json_array(), "delay",
                                           view->overview.delay_json, "stages", stages));
    return line;
}
