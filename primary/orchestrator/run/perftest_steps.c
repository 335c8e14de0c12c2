#include "primary/orchestrator/run/perftest_steps.h"

#include "common/config/units.h"
#include "common/plan/perftest.h"
#include "primary/orchestrator/system/progress.h"

static void print_host(FILE *out, const struct testbed *testbed, const struct plan *plan,
                       const struct perftests *list, size_t host)
{
    char text[PERFTEST_COMMAND_MAX];
    bool introduced = false;

    for (uint32_t i = 0; i < list->count; i++) {
        if (list->all[i].host != host)
            continue;
        if (!introduced && testbed_boots_perftest(testbed))
            fprintf(out, "On host %s, the lab runs:\n", testbed->hosts[host].name);
        else if (!introduced)
            fprintf(out, "On host %s, run this within %s of the trial's asking for it:\n",
                    testbed->hosts[host].name, UNITS_TEXT(UNITS_TIME, testbed->perftest.wait_ns));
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

static int ask_perftest_hosts(struct fleet *fleet, const struct testbed *testbed,
                              const struct request *request, struct error *err)
{
    int rc = 0;

    for (size_t i = 0; !rc && i < fleet->count; i++)
        if (testbed->hosts[i].launcher == LAUNCHER_PERFTEST)
            rc = connection_ask(&fleet->hosts[i], request, err);
    return rc ? rc : fleet_gather(fleet, request->op, err);
}

int perftest_meet(struct fleet *fleet, const struct config *config, struct plan *plan, GArray *ends,
                  struct error *err)
{
    if (!plan->perftest_count)
        return 0;
    progress_clear();
    perftest_print(stderr, config, plan);
    progress_show(-1, "waiting for perftest");
    int rc = ask_perftest_hosts(fleet, &config->testbed, &(struct request){ .op = OP_MEET }, err);

    fleet_add_ends(fleet, OP_MEET, ends);
    return rc ? rc : flow_ends_bind(ends, plan, err);
}

uint64_t perftest_lead_ns(const struct plan *plan)
{
    return perftest_has_client(plan) ? PERFTEST_CALIBRATION_NS : 0;
}

int perftest_part(struct fleet *fleet, const struct testbed *testbed, const struct plan *plan,
                  struct error *err)
{
    struct request request = { OP_PART, .progress.count = plan->perftest_count };
    struct perftest_progress *total = &request.progress;

    if (!plan->perftest_count)
        return 0;
    EACH_HOST (host, fleet)
        for (size_t i = 0; i < host->answer.progress.count; i++) {
            total->messages[i] += host->answer.progress.messages[i];
            total->last_ns[i] = max_u64(total->last_ns[i], host->answer.progress.last_ns[i]);
        }
    progress_show(-1, "waiting for perftest to finish");
    return ask_perftest_hosts(fleet, testbed, &request, err);
}
