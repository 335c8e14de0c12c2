/* anytest diagnose: from a symptom to the guilty role and its trigger. */
#include <errno.h>

#include "common/config/nics.h"
#include "primary/orchestrator/cli/twin_runner.h"
#include "primary/orchestrator/cli/workload.h"

struct diagnose_job {
    struct search_runner runner;
    struct diagnosis diagnosis;
    const struct scenario *workload;
};

/* --device narrows np and rp to one NIC, and leaves out a role that the NIC does not have. */
static int choose_devices(struct diagnose_job *job, const char *only, struct error *err)
{
    const struct testbed *testbed = &job->runner.config->testbed;
    const struct nic_conf *nic = NULL;
    bool *roles = job->runner.roles;
    uint32_t tested = 0;

    if (only && nics_find(testbed, only, &nic, err))
        return -EINVAL;
    for (enum role role = 0; role < DEVICE_ROLES; role++) {
        struct device_range *devices = &job->diagnosis.devices[role];

        devices->end = search_devices(testbed, role);
        if (only && role != ROLE_CP) {
            uint32_t number;
            bool has_role = nics_number(testbed, nic, role, &number);

            roles[role] &= has_role;
            devices->first = has_role ? number : 0; /* the end-to-end loads need both ends */
            devices->end = devices->first + 1;
        }
        job->diagnosis.roles[role] = roles[role];
        tested += roles[role] ? devices->end - devices->first : 0;
    }
    if (only && !roles[ROLE_NP] && !roles[ROLE_RP])
        return error_set(err, -EINVAL, "--device %s has none of the roles that are to be tested",
                         only);
    return search_runner_set_budget(&job->runner, tested, err);
}

static int perform(struct experiment *experiment, void *context, struct error *err)
{
    struct diagnose_job *job = context;
    const struct diagnosis *diagnosis = &job->diagnosis;
    struct search *search = search_runner_start(&job->runner, experiment, DIAGNOSIS_STEPS_MAX, err);

    for (enum role role = 0; role < DEVICE_ROLES; role++)
        if (diagnosis->devices[role].end - diagnosis->devices[role].first <
            search_devices(&search->testbed, role))
            journal_list(&experiment->journal, "narrowed_roles", role_name(role));
    if (diagnosis->symptom)
        json_object_set_new(experiment->journal.meta.run, "symptom",
                            json_string(diagnosis->symptom->name));
    search->workload = job->workload;

    struct suspect *suspects = search_diagnosis(search, diagnosis);

    if (!search->rc && diagnosis->end_to_end)
        search->rc = twin_runner_examine(&job->runner, search, suspects, err);
    return search_runner_finish(&job->runner, search);
}

static int diagnose(const struct options *options, struct error *err)
{
    struct config config FREED_ON_RETURN = { 0 }, workload FREED_ON_RETURN = { 0 };
    struct diagnose_job job = {
        .runner = { .options = options, .config = &config },
        .diagnosis = { .symptom = options->symptom ? symptom_named(options->symptom) : NULL,
                       .end_to_end = !options->role || options->symptom || options->workload,
                       .hosts = !options->role },
    };

    if (options->operands[0] && !options->workload)
        return error_set(
            err, EXIT_USAGE,
            "diagnose takes no scenario, but \"%s\" was given; to name a symptom use --symptom",
            options->operands[0]);
    if (options->symptom && !job.diagnosis.symptom)
        return error_set(err, EXIT_USAGE,
                         "--symptom is \"%s\"; choose collapse, unfairness, latency, pause or slow",
                         options->symptom);
    if (run_load(options, NULL, NULL, &config, err) ||
        (options->workload && workload_load(options, &workload, &config.testbed, err)) ||
        search_runner_find_roles(&job.runner, err) || choose_devices(&job, options->device, err))
        return EXIT_USAGE;
    job.workload = options->workload ? &workload.scenario : NULL;
    if (options->dry_run)
        return search_plan_print(&job.runner, "diagnose", &job.diagnosis);
    return run_command(&(struct run_job){ "diagnose", "diagnose", perform, &job, .resumable = true,
                                          .searches = true, .input = workload_identity(&workload) },
                       options, &config, err);
}

static const struct option_row rows[] = {
    ROW_ROLE,
    ROW_DEVICE,
    { "symptom", 0, "S", OPTIONS(symptom),
      "collapse, unfairness, latency, pause or slow (default: look for any fault)" },
    ROW_WORKLOAD,
    ROW_TESTBED,
    ROWS_OF_A_RUN,
    ROW_BUDGET,
    ROW_RESUME,
    { 0 },
};

const struct command command_diagnose = {
    "diagnose",
    "[--symptom S]",
    "name the device at fault, and what triggers the fault",
    "Runs the gates, measures every NIC and the switch alone and at scale, tries for the symptom\n"
    "end to end, and narrows each fault down to the fewest senders and QPs and the least MTU that\n"
    "show it. A symptom limits it to the parameters that can cause that symptom.\n",
    rows,
    .operands_max = SIZE_MAX,
    .run = diagnose
};
