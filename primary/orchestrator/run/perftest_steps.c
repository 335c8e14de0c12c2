#include "primary/orchestrator/run/perftest_steps.h"

#include "common/config/units.h"
#include "common/plan/perftest.h"
#include "primary/orchestrator/system/message.h"
#include "primary/orchestrator/system/progress.h"

static bool runs_perftest(const struct host_conf *host)
{
    return host->launcher == LAUNCHER_PERFTEST;
}

static void print_host(FILE *out, const struct testbed *testbed, const struct plan *plan,
                       const struct perftests *list, size_t host)
{
    char text[PERFTEST_COMMAND_MAX], wait[UNITS_TEXT_MAX];
    bool introduced = false;

    for (uint32_t i = 0; i < list->count; i++) {
        if (list->all[i].host != host)
            continue;
        if (!introduced && testbed_boots_perftest(testbed))
            fprintf(out, "On host %s, the lab runs:\n", testbed->hosts[host].name);
        else if (!introduced)
            fprintf(out, "On host %s, run this within %s of the trial's asking for it:\n",
                    testbed->hosts[host].name,
                    units_format(UNITS_TIME, testbed->perftest.wait_ns, wait));
        introduced = true;
        fprintf(out, "  %s%s\n", perftest_command(plan, testbed, list, i, text),
                list->count > 1 ? " &" : "");
    }
}

void perftest_print(FILE *out, const struct config *config, const struct plan *plan)
{
    const struct testbed *testbed = &config->testbed;
    struct perftests list;

    perftest_list(plan, &list);
    for (size_t host = 0; host < testbed->host_count; host++)
        print_host(out, testbed, plan, &list, host);
    for (const struct perftest *perftest = list.all; perftest < list.all + list.count; perftest++) {
        struct error departures = perftest_departures(plan, config, perftest);

        if (*departures.text)
            fprintf(out, "perftest departs from flows \"%s\": %s.\n",
                    plan->groups[perftest->group].conf.name, departures.text);
    }
}

/* Releases the request. */
static int ask_stand_ins(struct fleet *fleet, const struct testbed *testbed, json_t *request,
                         struct error *err)
{
    int rc = 0;

    for (size_t i = 0; !rc && i < fleet->count; i++)
        if (runs_perftest(&testbed->hosts[i]))
            rc = remote_ask(&fleet->hosts[i], json_incref(request), err);
    if (!rc)
        rc = fleet_gather(fleet, member_text(request, "op"), err);
    json_decref(request);
    return rc;
}

static void take_ends(json_t *met, struct plan *plan, json_t *ends)
{
    json_t *end;
    size_t i;

    json_array_foreach (met, i, end) {
        uint64_t flow = (uint64_t)json_integer_value(json_array_get(end, 0));

        if (flow < plan->flow_count)
            plan->flows[flow].first_psn =
                (uint32_t)json_integer_value(json_array_get(end, json_array_size(end) - 1));
    }
    json_array_extend(ends, met);
}

int perftest_meet(struct fleet *fleet, const struct config *config, struct plan *plan, json_t *ends,
                  struct error *err)
{
    const struct testbed *testbed = &config->testbed;

    if (!plan->perftest_count)
        return 0;
    progress_clear();
    perftest_print(stderr, config, plan);
    progress_show(-1, "waiting for perftest");
    int rc = ask_stand_ins(fleet, testbed, message_new("meet"), err);

    for (size_t i = 0; !rc && i < fleet->count; i++)
        if (runs_perftest(&testbed->hosts[i]))
            take_ends(json_object_get(fleet->hosts[i].answer, "ends"), plan, ends);
    return rc;
}

uint64_t perftest_lead_ns(const struct plan *plan)
{
    return perftest_has_client(plan) ? PERFTEST_CALIBRATION_NS : 0;
}

/* Over all hosts, from their answers to `status`. */
static json_t *sum_confirmed(const struct fleet *fleet, uint32_t index, uint64_t from_ns)
{
    uint64_t messages = 0, last_ns = from_ns;

    for (size_t h = 0; h < fleet->count; h++) {
        const json_t *entry =
            json_array_get(json_object_get(fleet->hosts[h].answer, "confirmed"), index);

        messages += member_count(entry, "messages");
        last_ns = max_u64(last_ns, member_count(entry, "last_ns"));
    }
    return json_pack("{sI sI}", "messages", (json_int_t)messages, "span_ns",
                     (json_int_t)(last_ns - from_ns));
}

int perftest_part(struct fleet *fleet, const struct testbed *testbed, const struct plan *plan,
                  struct error *err)
{
    struct perftests list;

    if (!plan->perftest_count)
        return 0;
    perftest_list(plan, &list);

    json_t *confirmed = json_array();

    for (uint32_t i = 0; i < list.count; i++)
        json_array_append_new(
            confirmed, sum_confirmed(fleet, i, plan->groups[list.all[i].group].conf.start_ns));
    progress_show(-1, "waiting for perftest to finish");
    return ask_stand_ins(fleet, testbed, json_pack("{ss so}", "op", "part", "confirmed", confirmed),
                         err);
}
