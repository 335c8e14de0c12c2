/* What stock perftest was told and what it reported, and where it left the scenario. */
#include "analyzer/core/judged.h"
#include "analyzer/core/measure.h"

#define LATE_SHARE 10 /* of the duration */

struct beginnings {
    uint64_t first_ns[SCENARIO_GROUPS_MAX]; /* of each group's requests, or TIME_NEVER */
};

static int perftest_begin(void *state, const struct source_trial *trial)
{
    struct beginnings *beginnings = state;

    for (uint32_t i = 0; i < trial->plan->group_count; i++)
        beginnings->first_ns[i] = TIME_NEVER;
    return 0;
}

static int perftest_records(void *state, const struct source_trial *trial,
                            const struct record *records, size_t count)
{
    struct beginnings *beginnings = state;

    if (!trial->plan->perftest_count)
        return 0;
    for (const struct record *record = records; record < records + count; record++) {
        if (record->kind != RECORD_RECEIVED || record->flow >= trial->flow_count ||
            !roce_is(record->opcode, ROCE_IS_REQUEST))
            continue;
        uint64_t *first_ns = &beginnings->first_ns[trial->plan->flows[record->flow].group];

        *first_ns = min_u64(*first_ns, record->time_ns);
    }
    return 0;
}

static void warn_of_late_starts(const struct beginnings *beginnings, const struct plan *plan,
                                struct result *result)
{
    const struct flow_conf *latest = NULL;
    uint64_t worst_ns = plan->duration_ns / LATE_SHARE;

    for (uint32_t i = 0; i < plan->group_count; i++) {
        const struct plan_group *group = &plan->groups[i];
        uint64_t first_ns = beginnings->first_ns[i];

        if (!plan->flows[group->first_flow].end[SIDE_REQUESTER].perftest ||
            first_ns == TIME_NEVER || first_ns <= group->conf.start_ns + worst_ns)
            continue;
        worst_ns = first_ns - group->conf.start_ns;
        latest = &group->conf;
    }
    if (latest)
        result_warning(result, textf("perftest began flows \"%s\" %s late, so it missed any "
                                     "rule that is timed before then; lengthen the trial.",
                                     latest->name, quantity((double)worst_ns, "ns")));
}

static void warn_of_departures(const json_t *account, struct result *result)
{
    const char *flows = member_text(account, "flows");

    if (*member_text(account, "departures"))
        result_warning(result, textf("perftest departs from flows \"%s\": %s.", flows,
                                     member_text(account, "departures")));
    if (!json_is_true(json_object_get(account, "finished")))
        result_warning(result, textf("perftest did not finish flows \"%s\", whose rules may "
                                     "keep a message from ever completing.",
                                     flows));
}

static void tabulate(const json_t *accounts, struct result *result)
{
    static const char *const members[] = { "flows",    "role",        "version",     "finished",
                                           "messages", "payload_bps", "command_line" };
    json_t *rows = result_table(result, "perftest",
                                json_pack("[[ss][ss][ss][ss][ss][ss][ss]]", "flows", "", "as", "",
                                          "version", "", "finished", "", "messages", "",
                                          "payload rate", "bit/s", "command", ""));
    json_t *account;
    size_t i;

    json_array_foreach (accounts, i, account) {
        json_t *cells = json_array();

        for (size_t m = 0; m < ARRAY_SIZE(members); m++) {
            json_t *cell = json_object_get(account, members[m]);

            json_array_append(cells, cell ? cell : json_null());
        }
        json_array_append_new(rows, cells);
    }
}

static int perftest_end(void *state, const struct source_trial *trial, struct result *result)
{
    json_t *accounts, *host, *account;
    size_t i;

    if (!trial->plan->perftest_count)
        return 0;
    accounts = json_array();
    json_array_foreach (json_object_get(trial->info, "hosts"), i, host)
        json_array_extend(accounts, json_object_get(host, "perftest"));
    json_array_foreach (accounts, i, account)
        warn_of_departures(account, result);
    warn_of_late_starts(state, trial->plan, result);
    tabulate(accounts, result);
    result_observed(result, "perftest", accounts);
    return 0;
}

const struct measure measure_perftest = {
    .name = "perftest",
    .always = true,
    .any_path = true,
    .evidence = EVIDENCE_STIMULUS,
    .state_bytes = sizeof(struct beginnings),
    .begin_trial = perftest_begin,
    .records = perftest_records,
    .end_trial = perftest_end,
};
