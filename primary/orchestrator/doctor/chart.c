#include "primary/orchestrator/doctor/chart.h"

#include "common/util/member.h"
#include "primary/orchestrator/doctor/checkup.h"
#include "primary/orchestrator/remote/start_host.h"

static void note_absence(struct checkup *checkup, const struct host_conf *host,
                         const struct error *problem)
{
    if (!*problem->text) {
        checkup_add(checkup, OUTCOME_NOTE, "reach", "not checked: %s",
                    host->launcher == LAUNCHER_PERFTEST ? "it runs nothing of ours"
                                                        : "it exists only during a run");
        return;
    }
    checkup_add(checkup, OUTCOME_BLOCKS, "reach", "%s", problem->text);
    checkup_remedy(checkup, "%s",
                   host_is_away(host) ? "Check the host's `login`, and the keys under `launch`."
                                      : "Mend what it names, and try again.");
}

/* The first device of an earlier host that has this board with another firmware. */
static const json_t *find_unlike(const struct visit *visits, size_t before, const json_t *ours,
                                 size_t *host)
{
    const char *name;
    json_t *theirs;

    for (*host = 0; *host < before && *member_text(ours, "board"); ++*host)
        json_object_foreach (json_object_get(visits[*host].answer, "versions"), name, theirs)
            if (member_is(theirs, "board", member_text(ours, "board")))
                return member_is(theirs, "firmware", member_text(ours, "firmware")) ? NULL : theirs;
    return NULL;
}

static void compare_firmware(struct checkup *checkup, const struct testbed *testbed,
                             const struct visit *visits, size_t index)
{
    json_t *ours;
    size_t other;

    json_object_foreach (json_object_get(visits[index].answer, "versions"), checkup->subject,
                         ours) {
        const json_t *theirs = find_unlike(visits, index, ours, &other);

        if (!theirs)
            continue;
        checkup_add(checkup, OUTCOME_WARN, "versions",
                    "its firmware is %s, and the same board in %s has %s",
                    member_text(ours, "firmware"), testbed->hosts[other].name,
                    member_text(theirs, "firmware"));
        checkup_remedy(checkup, "Unless that is the test, level them: congestion control differs "
                                "between versions.");
    }
}

json_t *chart_open(const struct testbed *testbed, const struct visit *visits)
{
    json_t *hosts = json_array();

    for (size_t i = 0; i < testbed->host_count; i++) {
        const struct host_conf *host = &testbed->hosts[i];
        struct checkup checkup = { .rows = json_array(), .subject = "" };

        json_array_extend(checkup.rows, json_object_get(visits[i].answer, "checks"));
        if (visits[i].answer)
            compare_firmware(&checkup, testbed, visits, i);
        else
            note_absence(&checkup, host, &visits[i].problem);
        json_array_append_new(hosts, json_pack("{ss ss so}", "name", host->name, "launcher",
                                               launcher_of(host)->name, "checks", checkup.rows));
    }
    return json_pack("{si ss sb so s[]}", "format", 1, "testbed", testbed->name, "simulated",
                     testbed->kind == TESTBED_MODEL, "hosts", hosts, "paths");
}

struct subset_choice chart_usable(const json_t *chart, const struct testbed *testbed)
{
    struct subset_choice choice = { 0 };

    for (size_t h = 0; h < testbed->host_count; h++) {
        const struct host_conf *host = &testbed->hosts[h];
        const json_t *rows =
            json_object_get(json_array_get(json_object_get(chart, "hosts"), h), "checks");

        if (host->launcher == LAUNCHER_PERFTEST || checkup_blocks(rows, ""))
            continue;
        for (size_t i = 0; i < host->port_count + host->nic_count; i++)
            if (!checkup_blocks(rows, i < host->port_count ? host->ports[i].name
                                                           : host->nics[i - host->port_count].name))
                choice.devices[h] |= UINT64_C(1) << i;
    }
    return choice;
}

static json_int_t count_all(const json_t *chart, const char *outcome)
{
    size_t count = checkup_count(json_object_get(chart, "paths"), outcome), i;
    json_t *host;

    json_array_foreach (json_object_get(chart, "hosts"), i, host)
        count += checkup_count(json_object_get(host, "checks"), outcome);
    return (json_int_t)count;
}

bool chart_close(json_t *chart, bool finished)
{
    json_int_t failures = count_all(chart, "fail");

    json_object_update_new(chart, json_pack("{sb sI sI}", "ok", finished && !failures, "failures",
                                            failures, "warnings", count_all(chart, "warn")));
    return finished && !failures;
}
