#include "analyzer/live/view.h"

#include <math.h>

#include "analyzer/base/text.h"
#include "common/plan/plan.h"

static void copy_members(json_t *to, const json_t *from, const char *const *keys)
{
    for (; *keys; keys++)
        if (json_object_get(from, *keys))
            json_object_set(to, *keys, json_object_get(from, *keys));
}

static json_t *describe_stage(const json_t *stage, const json_t *earlier, uint64_t span_ns)
{
    double cpu_ns = member_number(stage, "cpu_ns") - member_number(earlier, "cpu_ns");
    json_t *row = json_object();

    copy_members(row, stage,
                 (const char *[]){ "name", "state", "pid", "ring_fill", "longest_stall_ns",
                                   "silent_ns", "dropped", NULL });
    json_object_set_new(row, "cpu_share", number_json(round(100 * cpu_ns / (double)span_ns) / 100));
    return row;
}

static void add_traffic(json_t *view, const json_t *result)
{
    const json_t *measured = json_object_get(result, "measured");
    const json_t *packets = json_object_get(result, "packets");
    const json_t *by_qp = json_object_get(json_object_get(result, "observed"), "by_qp");

    member_set_count(view, "sent_bps",
                     member_count(json_object_get(measured, "throughput.sent"), "value"));
    member_set_count(view, "received_bps",
                     member_count(json_object_get(measured, "throughput.received"), "value"));
    member_set_count(view, "frames", member_count(packets, "roce"));
    member_set_count(view, "marks", member_count(packets, "ce"));
    member_set_count(view, "cnps", member_count(packets, "cnp"));
    member_set_count(view, "naks", member_count(packets, "nak"));
    member_set_count(view, "rnr_naks", member_count(packets, "rnr_nak"));
    member_set_count(view, "resent", member_count(packets, "retransmitted"));
    member_set_count(view, "active_qps", member_count(by_qp, "active_qps"));
    json_object_set_new(view, "qps", json_array());
    copy_members(view, by_qp, (const char *[]){ "delay", "qps", NULL });
}

json_t *view_make(const struct slice *slice, const json_t *result, const json_t *stats,
                  const json_t *earlier, uint64_t span_ns)
{
    json_t *view = json_object(), *stages = json_array(), *stage;
    size_t i;

    copy_members(view, stats, (const char *[]){ "name", "host", "virtual", "phase", NULL });
    if (slice->trial) {
        member_set_count(view, "trial", slice->trial->index);
        json_object_set_new(view, "scenario", text_json("%s", slice->trial->label));
        member_set_count(view, "link_bps", slice->trial->plan->link_bps);
        member_set_count(view, "duration_ns", slice->trial->plan->duration_ns);
    }
    member_set_count(view, "from_ns", slice->from_ns);
    member_set_count(view, "until_ns", slice->until_ns);
    member_set_count(view, "records", slice->records);
    member_set_count(view, "dropped_records", slice->dropped_records);
    add_traffic(view, result);
    json_array_foreach (json_object_get(stats, "stages"), i, stage)
        json_array_append_new(
            stages,
            describe_stage(stage, json_array_get(json_object_get(earlier, "stages"), i), span_ns));
    json_object_set_new(view, "stages", stages);
    return view;
}
