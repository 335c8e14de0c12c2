#include "primary/trial.h"

#include <errno.h>

#include "common/util/member.h"
#include "primary/monitor/monitor.h"
#include "primary/stages/repair.h"
#include "primary/virtual_time.h"

#define VIRTUAL_LEAD_IN_NS (100 * NS_PER_US) /* for the hosts' announcements */
#define WALL_LEAD_IN_NS (10 * NS_PER_MS)

static int expect(const struct primary *primary, enum phase phase, const char *after,
                  struct error *err)
{
    if (order_phase(primary->control->order) != phase)
        return error_set(err, -EPROTO, "that order must follow `%s`", after);
    return 0;
}

bool trial_is_running(const struct primary *primary)
{
    return order_phase(primary->control->order) == PHASE_RUN &&
           (primary->round_open || timeline_now_ns(&primary->timeline) < primary->timeline.end_ns);
}

/* Ports and rings were made for the testbed that the pipeline started with. */
static int check_same_layout(const struct primary *primary, const struct testbed *testbed,
                             struct error *err)
{
    const struct control *control = primary->control;

    if (testbed->kind != primary->config.testbed.kind || testbed->host_count <= control->host ||
        testbed->hosts[control->host].port_count != control->port_count ||
        testbed->hosts[control->host].nic_count != control->nic_count ||
        testbed->tester.lanes != control->tester.lanes)
        return error_set(
            err, -EINVAL,
            "the trial's hosts, ports or lanes differ from the pipeline's; start a new "
            "pipeline for it");
    return 0;
}

/* These keys are the trial's, so that --pcap works on a pipeline that was started by hand. */
static void take_pcap_keys(struct tester_conf *ours, const struct tester_conf *wanted)
{
    ours->pcap = wanted->pcap;
    ours->pcap_snap_bytes = wanted->pcap_snap_bytes;
    ours->pcap_limit_bytes = wanted->pcap_limit_bytes;
}

static int compile(struct primary *primary, const struct config *config, uint32_t trial,
                   struct error *err)
{
    int rc = check_same_layout(primary, &config->testbed, err);

    if (rc)
        return rc;
    monitor_expect_trial(primary->monitor, config);
    rc = plan_compile(&config->scenario, &config->testbed, trial, &primary->control->plan, err);
    if (rc)
        return rc;
    take_pcap_keys(&primary->control->tester, &config->testbed.tester);
    link_watch_load(primary->link_watch, config);
    if (!primary->model)
        return 0;
    virtual_time_load(primary, &config->model);
    return model_load(primary->model, &config->model, err);
}

json_t *trial_disturbers(const struct primary *primary)
{
    json_t *names = NULL;

    for (uint32_t i = 0; i < primary->control->slot_count; i++) {
        if (!primary->stages.health[i].disturbed)
            continue;
        names = names ? names : json_array();
        json_array_append_new(names, json_string(primary->control->slots[i].name));
    }
    return names;
}

static void open_trial(struct primary *primary)
{
    struct control *control = primary->control;

    primary->stages.trial_open = true;
    primary->stages.reclaimed_mbufs = 0;
    primary->stage.slot->checksum = (struct checksum){ 0 };
    for (size_t i = 0; i < ARRAY_SIZE(control->paid_ps); i++)
        control->paid_ps[i] = 0;
    for (uint32_t i = 1; i < control->slot_count; i++) {
        primary->stages.health[i].disturbed = false;
        primary->stages.health[i].lives_at_load = control->slots[i].lives;
        if (control->slots[i].state != STATE_READY)
            stages_note_missing(&primary->stages, i);
    }
}

/* This host's emulated ends get their port's MAC. Due before the stages load the plan. */
static void take_port_macs(struct control *control)
{
    for (uint32_t i = 0; i < 2 * control->plan.flow_count; i++) {
        struct plan_end *end = &control->plan.flows[i / 2].end[i % 2];

        if (end->emulated && end->host == control->host)
            end->binding.mac = control->ports[end->device].mac;
    }
}

/* This host's ends, with what the NICs chose for theirs while they loaded the plan. */
static GArray *bind_local_ends(struct control *control)
{
    GArray *ends = g_array_new(FALSE, FALSE, sizeof(struct flow_end));

    for (uint32_t i = 0; i < 2 * control->plan.flow_count; i++) {
        struct plan_end *end = &control->plan.flows[i / 2].end[i % 2];

        if (end->host != control->host)
            continue;
        if (!end->emulated)
            end->binding = control->nic_bindings[i / 2][i % 2];
        g_array_append_vals(ends, &(struct flow_end){ i / 2, i % 2, end->binding, -1 }, 1);
    }
    return ends;
}

static int load(struct primary *primary, const struct request *request, struct answer *answer,
                struct error *err)
{
    struct control *control = primary->control;
    struct config_request wanted = { .scenario.text = request->scenario,
                                     .testbed.text = request->testbed };
    struct config config = { 0 };
    int rc = control->order ? expect(primary, PHASE_FLUSH, "drain", err) : 0;

    if (!rc)
        rc = config_load(&wanted, &config, err);
    if (!rc)
        rc = compile(primary, &config, request->trial, err);
    config_free(&config);
    if (!rc)
        rc = ports_load(&primary->ports, err);
    if (rc)
        return rc;
    for (uint32_t i = 0; i < control->slot_count; i++)
        for (int c = 0; c < COUNTER_COUNT; c++)
            primary->counted[i][c] = control->slots[i].counters[c];
    control->trial.start_ns = control->trial.stop_ns = primary->timeline.end_ns =
        timeline_now_ns(&primary->timeline);
    take_port_macs(control);
    peers_place(&control->peers, &control->plan, control->host);
    open_trial(primary);
    rc = orders_give(&primary->stages, PHASE_LOAD, err);
    if (!rc)
        answer->ends = bind_local_ends(control);
    return rc;
}

static void record_port_clocks(struct primary *primary, uint64_t time_ns)
{
    for (uint32_t i = 0; i < primary->control->port_count; i++) {
        const struct shm_port *port = &primary->control->ports[i];
        struct record record = {
            .time_ns = time_ns, .flow = FLOW_NONE, .kind = RECORD_CLOCK, .port = (uint8_t)i
        };

        if (!port->rx_timestamps)
            continue;
        record.aux = port->clock.base_ticks +
                     (uint64_t)((double)(time_ns - port->clock.base_ns) / port->clock.ns_per_tick);
        recorder_put(&primary->stage.recorder, &record, 1);
    }
}

static int run(struct primary *primary, uint64_t start_ns, struct answer *answer, struct error *err)
{
    struct control *control = primary->control;

    int rc = expect(primary, PHASE_ARM, "arm", err);

    if (rc)
        return rc;
    if (primary->model || !start_ns)
        start_ns = timeline_now_ns(&primary->timeline) +
                   (primary->model ? VIRTUAL_LEAD_IN_NS : WALL_LEAD_IN_NS);
    control->trial.start_ns = start_ns;
    control->trial.stop_ns = start_ns + control->plan.duration_ns;
    primary->timeline.end_ns = control->trial.stop_ns + control->plan.linger_ns;
    /* The hosts of the model's NICs begin, and so end, that much later. */
    answer->clock_error_ns = control->model_host.tester.clock_offset_ns;
    primary->timeline.end_ns += answer->clock_error_ns;
    record_port_clocks(primary, max_u64(start_ns, timeline_now_ns(&primary->timeline)));
    if (primary->model)
        virtual_time_begin(primary);
    for (uint32_t i = 1; i < control->slot_count; i++)
        if (primary->stages.health[i].disturbed)
            stages_note_missing(&primary->stages, i);
    link_watch_run(primary->link_watch);
    monitor_show_trial(primary->monitor, primary->counted);
    costs_begin(&primary->stages);
    answer->start_ns = start_ns;
    return orders_give(&primary->stages, PHASE_RUN, err);
}

static json_t *counted_in_trial(const struct primary *primary, uint32_t index)
{
    const struct slot *slot = &primary->control->slots[index];
    json_t *counters = json_object();

    for (int c = 0; c < COUNTER_COUNT; c++) {
        uint64_t count = slot->counters[c] - primary->counted[index][c];

        if (count)
            member_set_count(counters, counter_names[c], count);
    }
    return counters;
}

static json_t *rules_reached(const struct plan *plan, const struct slot *slot)
{
    json_t *rules = json_array();

    for (uint32_t i = 0; i < plan->rule_count; i++)
        if (slot->rules_reached[i])
            json_array_append_new(rules, json_integer(i));
    return rules;
}

static json_t *describe_stage(const struct primary *primary, uint32_t index)
{
    const struct slot *slot = &primary->control->slots[index];
    uint32_t restarts = slot->lives - primary->stages.health[index].lives_at_load;
    bool has_rules = slot->kind == STAGE_TX || slot->kind == STAGE_RX;

    return json_pack("{ss si so so* so*}", "name", slot->name, "pid", (int)slot->pid, "counters",
                     counted_in_trial(primary, index), "restarts",
                     restarts ? json_integer(restarts) : NULL, "rules_reached",
                     has_rules ? rules_reached(&primary->control->plan, slot) : NULL);
}

/* No checksum covers the gap record that is added after a stage's death. */
static struct stream_rows rows_in_trial(const struct primary *primary, uint32_t index)
{
    const struct slot *slot = &primary->control->slots[index];
    uint64_t first_row = primary->counted[index][COUNTER_RECORDS];
    uint64_t end_row = slot->counters[COUNTER_RECORDS];
    bool covered =
        slot->checksum.rows == end_row - first_row && !primary->stages.health[index].disturbed;

    return (struct stream_rows){ slot->stream, first_row, end_row,
                                 covered ? (int64_t)checksum_value(&slot->checksum) : -1 };
}

static int drain(struct primary *primary, struct answer *answer, struct error *err)
{
    struct control *control = primary->control;
    json_t *facts = answer->facts;

    timeline_stop(&primary->timeline);
    primary->timeline.end_ns =
        min_u64(primary->timeline.end_ns,
                max_u64(timeline_now_ns(&primary->timeline), control->trial.stop_ns));
    int rc = orders_give(&primary->stages, PHASE_DRAIN, err);

    if (!rc)
        rc = orders_give(&primary->stages, PHASE_FLUSH, err);
    if (!rc && primary->model)
        rc = model_drain(primary->model, &primary->stage, err);
    if (rc)
        return rc;
    if (primary->model)
        answer->snapshots = model_snapshots(primary->model, primary->host);
    primary->stages.trial_open = false;
    json_object_set_new(facts, "mbufs",
                        repair_count_mbufs(control, primary->stages.reclaimed_mbufs));
    ports_drain(&primary->ports, facts); /* it counts the ports' drops, so before the counters */

    json_t *stages = json_array();

    for (uint32_t i = 0; i < control->slot_count; i++) {
        json_array_append_new(stages, describe_stage(primary, i));
        if (control->slots[i].records)
            answer->streams[answer->stream_count++] = rows_in_trial(primary, i);
    }
    costs_report(&primary->stages, facts, stages);
    link_watch_report(primary->link_watch, facts);
    return json_object_update_new(facts, json_pack("{ss sI sI sI so}", "name", primary->host->name,
                                                   "start_ns", (json_int_t)control->trial.start_ns,
                                                   "stop_ns", (json_int_t)control->trial.stop_ns,
                                                   "end_ns", (json_int_t)primary->timeline.end_ns,
                                                   "stages", stages));
}

int trial_obey(struct primary *primary, const struct request *request, struct answer *answer,
               struct error *err)
{
    int rc;

    switch (request->op) {
    case OP_LOAD:
        return load(primary, request, answer, err);
    case OP_CONNECT:
        if ((rc = expect(primary, PHASE_LOAD, "load", err)) ||
            (rc = flow_ends_bind(request->ends, &primary->control->plan, err)))
            return rc;
        return orders_give(&primary->stages, PHASE_CONNECT, err);
    case OP_ARM:
        if ((rc = expect(primary, PHASE_CONNECT, "connect", err)) ||
            (rc = ports_arm(&primary->ports, err)))
            return rc;
        return orders_give(&primary->stages, PHASE_ARM, err);
    case OP_RUN:
        return run(primary, request->start_ns, answer, err);
    case OP_STOP:
        timeline_stop(&primary->timeline);
        return 0;
    case OP_DRAIN:
        return drain(primary, answer, err);
    default:
        return error_set(err, -EPROTO, "unknown order \"%s\"", op_name(request->op));
    }
}
