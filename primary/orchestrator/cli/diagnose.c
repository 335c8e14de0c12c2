/* anytest diagnose: from a symptom to the guilty role and its trigger. */
#include <errno.h>

#include "common/config/nics.h"
#include "primary/orchestrator/cli/commands.h"
#include "primary/orchestrator/cli/drive.h"
#include "primary/orchestrator/cli/roles.h"
#include "primary/orchestrator/search/diagnosis.h"
#include "primary/orchestrator/search/scale.h"

struct job {
    struct drive drive;
    struct roles roles;
    struct diagnosis diagnosis;
};

/* Narrows np and rp to the NIC that the user named, and leaves out a role that it does not have. */
static int choose_device(const char *name, const struct testbed *testbed, struct job *job,
                         struct error *err)
{
    const struct nic_conf *nic;
    int rc = nics_find(testbed, name, &nic, err);

    if (rc)
        return rc;
    for (enum role role = ROLE_NP; role <= ROLE_RP; role++) {
        job->roles.tested[role] &=
            nics_number(testbed, nic, role, &job->diagnosis.devices[role].first);
        job->diagnosis.devices[role].end = job->diagnosis.devices[role].first + 1;
    }
    if (!job->roles.tested[ROLE_NP] && !job->roles.tested[ROLE_RP])
        return error_set(err, -EINVAL, "--device %s has none of the roles that are to be tested",
                         name);
    return 0;
}

static int choose_subjects(const struct options *options, const struct testbed *testbed,
                           struct job *job, struct error *err)
{
    int rc = roles_find(options, testbed, &job->roles, err);

    for (enum role role = ROLE_NP; role < ROLE_E2E; role++)
        job->diagnosis.devices[role].end = scale_devices(testbed, role);
    if (!rc && options->device)
        rc = choose_device(options->device, testbed, job, err);
    memcpy(job->diagnosis.roles, job->roles.tested, sizeof(job->roles.tested));
    return rc;
}

static int perform(struct experiment *experiment, const void *context, struct error *err)
{
    const struct job *job = context;

    roles_record(&job->roles, &experiment->journal);
    for (enum role role = ROLE_NP; role < ROLE_E2E; role++)
        if (job->diagnosis.devices[role].end - job->diagnosis.devices[role].first <
            scale_devices(job->drive.testbed, role))
            journal_list(&experiment->journal, "narrowed_roles", role_name(role));
    if (job->diagnosis.symptom)
        json_object_set_new(experiment->journal.meta.run, "symptom",
                            json_string(job->diagnosis.symptom->name));
    return drive_run(experiment, &job->drive, err);
}

static int diagnose_checked(const struct options *options, struct error *err)
{
    struct config config;
    struct job job = {
        .drive = { .options = options,
                   .testbed = &config.testbed,
                   .search = search_diagnosis,
                   .context = &job.diagnosis,
                   .steps_max = DIAGNOSIS_STEPS_MAX,
                   .longest_ns = SEARCH_DURATION_MAX_NS },
        .diagnosis = { .symptom = options->symptom ? symptom_named(options->symptom) : NULL,
                       .end_to_end = !options->role || options->symptom,
                       .hosts = !options->role },
    };
    int status = EXIT_CLEAN;

    if (options->symptom && !job.diagnosis.symptom)
        return error_set(err, EXIT_USAGE,
                         "--symptom is \"%s\"; choose collapse, unfairness or latency",
                         options->symptom);
    if (drive_load_testbed(options, &config, err))
        return EXIT_USAGE;
    if (choose_subjects(options, &config.testbed, &job, err))
        status = EXIT_USAGE;
    else if (options->dry_run)
        drive_describe_bounds(&config.testbed, DIAGNOSIS_STEPS_MAX);
    if (status == EXIT_CLEAN && !options->dry_run)
        status = conduct(
            &(struct programme){
                .command = "diagnose", .title = "diagnose", .perform = perform, .context = &job },
            options, &config, err);
    config_free(&config);
    return status;
}

int command_diagnose(int argc, char **argv, struct error *err)
{
    struct options options;
    int rc = options_parse(argc, argv, &options, err);

    if (!rc && options.operand)
        rc = error_set(
            err, -EINVAL,
            "diagnose takes no scenario, but \"%s\" was given; to name a symptom use --symptom",
            options.operand);
    int status = rc ? EXIT_USAGE : diagnose_checked(&options, err);

    options_free(&options);
    return status;
}
