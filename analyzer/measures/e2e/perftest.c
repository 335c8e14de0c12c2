/* What stock perftest was told and what it reported, and where it left the scenario. */
#include "analyzer/core/measure.h"

#define LATE_SHARE 10 /* of the duration */

struct first_requests {
    uint64_t first_ns[SCENARIO_GROUPS_MAX]; /* of each group's requests; 0 if none came */
};

static int perftest_records(void *state, const struct source_trial *trial,
                            const struct record *records, size_t count)
{
    struct first_requests *requests = state;

    for (size_t i = 0; trial->plan->perftest_count && i < count; i++) {
        const struct record *record = &records[i];

        if (record->kind != RECORD_RECEIVED || record->flow >= trial->flow_count ||
            !roce_is(record->opcode, ROCE_IS_REQUEST))
            continue;
        uint64_t *first_ns = &requests->first_ns[trial->plan->flows[record->flow].group];

        *first_ns = *first_ns ? *first_ns : max_u64(record->time_ns, 1);
    }
    return 0;
}

static void warn_of_late_starts(const struct first_requests *requests, const struct plan *plan,
                                struct result *result)
{
    const struct flow_conf *latest = NULL;
    uint64_t worst_ns = plan->duration_ns / LATE_SHARE;

    for (uint32_t i = 0; i < plan->group_count; i++) {
        const struct plan_group *group = &plan->groups[i];
        uint64_t first_ns = requests->first_ns[i];

        if (!plan->flows[group->first_flow].end[SIDE_REQUESTER].perftest ||
            first_ns <= group->conf.start_ns + worst_ns)
            continue;
        worst_ns = first_ns - group->conf.start_ns;
        latest = &group->conf;
    }
    if (latest)
        result_warning(result, textf("perftest began flows \"%s\" %s late, so it missed any "
                                     "rule that is timed before then; lengthen the trial.",
                                     latest->name, quantity((double)worst_ns, "ns")));
}

static int perftest_end(void *state, const struct source_trial *trial, struct result *result)
{
    if (!trial->plan->perftest_count)
        return 0;
    json_t *rows = result_table(result, "perftest",
                                json_pack("[[ss][ss][ss][ss][ss][ss][ss]]", "flows", "", "as", "",
                                          "version", "", "finished", "", "messages", "",
                                          "payload rate", "bit/s", "command", ""));

    EACH (report, trial->reports.perftests) {
        json_array_append_new(rows,
                              json_pack("[sssboos]", report->flows, report->role, report->version,
                                        report->finished, number_json(report->messages),
                                        number_json(report->payload_bps), report->command_line));
        if (*report->departures)
            result_warning(result, textf("perftest departs from flows \"%s\": %s.", report->flows,
                                         report->departures));
        if (!report->finished)
            result_warning(result, textf("perftest did not finish flows \"%s\", whose rules may "
                                         "keep a message from ever completing.",
                                         report->flows));
    }
    warn_of_late_starts(state, trial->plan, result);
    result_observed(result, "perftest",
                    ARRAY_OF(report, trial->reports.perftests, json_incref(report->row)));
    return 0;
}

const struct measure measure_perftest = {
    .name = "perftest",
    .always = true,
    .any_path = true,
    .evidence = EVIDENCE_STIMULUS,
    .per_trial = true,
    .state_bytes = sizeof(struct first_requests),
    .records = perftest_records,
    .end_trial = perftest_end,
};
