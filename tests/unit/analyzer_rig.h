/* Feeds the analyzer made-up records, as trials of a scenario on the shipped model testbed. */
#pragma once

#include <stdlib.h>

#include "analyzer/analysis/analysis.h"
#include "analyzer/report/report.h"
#include "common/config/config.h"
#include "common/plan/plan.h"
#include "common/roce/psn.h"
#include "tests/unit/support.h"

#define RIG_RECORDS_MAX 200000U
#define RIG_FLOWS_MAX 64U
#define RIG_FRAME_BYTES 1106U
#define RIG_FRAME_NS 88.48
#define RIG_FIRST_PSN 0xfffff0U

struct rig {
    struct source source;
    struct source_trial trial;
    struct config config;
    struct plan plan;
    struct trace_flow flows[RIG_FLOWS_MAX];
    uint32_t sent[RIG_FLOWS_MAX];
    struct record records[RIG_RECORDS_MAX];
    size_t count, at;
    unsigned trials; /* each gives the same records */
    struct result result;
};

static inline int rig_next_trial(struct source *source, const struct source_trial **trial,
                                 struct error *err)
{
    struct rig *rig = (struct rig *)source;

    (void)err;
    rig->at = 0;
    *trial = &rig->trial;
    return ++rig->trial.index < rig->trials;
}

static inline ssize_t rig_read(struct source *source, const struct record **batch,
                               struct error *err)
{
    struct rig *rig = (struct rig *)source;
    size_t count = min_u64(rig->count - rig->at, 1000);

    (void)err;
    *batch = &rig->records[rig->at];
    rig->at += count;
    return (ssize_t)count;
}

/* Replaces the rig's configuration and plan. `request.sets` is NULL, or ends with NULL. */
static inline void rig_load(struct rig *rig, struct config_request request)
{
    struct error err;

    request.testbed.file = "conf/testbeds/model.cfg";
    while (request.sets && request.sets[request.set_count])
        request.set_count++;
    config_free(&rig->config);
    if (config_load(&request, &rig->config, &err) ||
        plan_compile(&rig->config.scenario, &rig->config.testbed, 0, &rig->plan, &err))
        fail_msg("%s", err.text);
}

/* `sets` ends with NULL. */
static inline struct rig *rig_open(const char *const *sets)
{
    static const struct source_ops ops = { rig_next_trial, rig_read, .close = NULL };
    const char *scenario = "role = \"np\"; duration = \"2ms\"; measures = [\"cnp\"];"
                           "flows = ({ ecn = \"ce\"; });";
    struct rig *rig = calloc(1, sizeof(*rig));

    if (!rig)
        abort();
    rig_load(rig, (struct config_request){ .scenario.text = scenario, .sets = sets });
    for (uint32_t i = 0; i < rig->plan.flow_count; i++)
        rig->flows[i] = (struct trace_flow){
            .requester_ip = rig->plan.flows[i].end[SIDE_REQUESTER].ip,
            .responder_ip = rig->plan.flows[i].end[SIDE_RESPONDER].ip,
            .requester_qpn = 100 + i % rig->plan.groups[0].conf.qps,
            .first_psn = RIG_FIRST_PSN,
        };
    rig->source = (struct source){
        .ops = &ops, .kind = "trace", .about = json_object(), .warnings = json_array()
    };
    rig->trials = 1;
    rig->trial = (struct source_trial){
        .index = UINT32_MAX,
        .complete = true,
        .evidence = EVIDENCE_FRAMES | EVIDENCE_STIMULUS | EVIDENCE_COUNTERS,
        .flows = rig->flows,
        .flow_count = rig->plan.flow_count,
        .resolution_ns = 1,
        .stop_ns = rig->plan.duration_ns,
        .scenario = &rig->config.scenario,
        .testbed = &rig->config.testbed,
        .plan = &rig->plan,
    };
    return rig;
}

#define RIG_OPEN(...) rig_open((const char *const[]){ __VA_ARGS__, NULL })

static inline struct record *rig_add(struct rig *rig, struct record record)
{
    assert_true(rig->count < RIG_RECORDS_MAX);
    rig->records[rig->count] = record;
    return &rig->records[rig->count++];
}

/* The flow's next packet, marked CE. */
static inline struct record *rig_send(struct rig *rig, double time_ns, uint32_t flow)
{
    return rig_add(rig, (struct record){ .time_ns = (uint64_t)time_ns,
                                         .flow = flow,
                                         .psn = psn_add(RIG_FIRST_PSN, rig->sent[flow]++),
                                         .wire_bytes = RIG_FRAME_BYTES,
                                         .kind = RECORD_SENT,
                                         .opcode = ROCE_WRITE_ONLY,
                                         .tos = ROCE_CE });
}

/* A CNP, or an ACK of all that the flow has sent. */
static inline struct record *rig_reply(struct rig *rig, double time_ns, uint32_t flow,
                                       uint8_t opcode)
{
    return rig_add(rig, (struct record){ .time_ns = (uint64_t)time_ns,
                                         .flow = flow,
                                         .psn = psn_add(RIG_FIRST_PSN - 1, rig->sent[flow]),
                                         .wire_bytes = 98,
                                         .kind = RECORD_RECEIVED,
                                         .opcode = opcode,
                                         .flags = RECORD_REVERSE });
}

static inline int rig_compare(const void *left, const void *right)
{
    const struct record *a = left, *b = right;

    return (a->time_ns > b->time_ns) - (a->time_ns < b->time_ns);
}

/* Returns the exit status. */
static inline int rig_analyze(struct rig *rig)
{
    struct error err;

    qsort(rig->records, rig->count, sizeof(*rig->records), rig_compare);
    result_open(&rig->result);
    assert_int_equal(analysis_run(&rig->source, NULL, &rig->result, &err), 0);
    return rig->result.status;
}

static inline json_t *rig_get(const struct rig *rig, const char *section, const char *key)
{
    json_t *member = json_object_get(report_as_json(&rig->result), section);

    return key ? json_object_get(member, key) : member;
}

/* NULL unless it was measured. */
static inline json_t *rig_value(const struct rig *rig, const char *key)
{
    return json_object_get(rig_get(rig, "measured", key), "value");
}

/* Why it is undetermined, or "". */
static inline const char *rig_reason(const struct rig *rig, const char *key)
{
    return member_text(rig_get(rig, "undetermined", key), "reason");
}

static inline json_t *rig_first_finding(const struct rig *rig)
{
    return json_array_get(rig_get(rig, "findings", NULL), 0);
}

static inline void rig_close(struct rig *rig)
{
    json_decref(rig->source.about);
    json_decref(rig->source.warnings);
    config_free(&rig->config);
    free(rig);
}
