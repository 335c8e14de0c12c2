#include "primary/orchestrator/cli/conduct.h"

#include <errno.h>
#include <stdlib.h>

#include "common/util/member.h"
#include "primary/orchestrator/agent/attach.h"
#include "primary/orchestrator/cli/dry_run.h"
#include "primary/orchestrator/run/analysis.h"
#include "primary/orchestrator/run/frames.h"
#include "primary/orchestrator/run/port_facts.h"
#include "primary/orchestrator/system/signals.h"

#define DEFAULT_TESTBED "model"

static int load_attached(const struct options *options, struct config_request request,
                         struct config *config, struct error *err)
{
    struct runtime runtime;
    json_t *description;

    if (!options->name || options->testbed)
        return error_set(err, -EINVAL,
                         "--attach needs the --name of a running primary, and no --testbed: it "
                         "uses that primary's");
    int rc = runtime_locate(options->name, &runtime, err);

    if (rc || (rc = borrowing_describe(&runtime, &description, err)))
        return rc;
    request.testbed = (struct config_source){ .text = member_text(description, "testbed") };
    rc = config_load(&request, config, err);
    json_decref(description);
    if (rc ||
        (config->testbed.host_count == 1 && config->testbed.hosts->launcher == LAUNCHER_LOCAL))
        return rc;
    config_free(config);
    return error_set(err, -ENOTSUP,
                     "--attach needs a testbed of one local host; for that of %s, leave out "
                     "--attach and let anytest start the hosts",
                     options->name);
}

int conduct_load(const struct options *options, const char *scenario, const json_t *sets,
                 const char *const *known_measures, struct config *config, struct error *err)
{
    size_t count = options->set_count + json_array_size(sets);
    const char **all = calloc(count + 1, sizeof(*all));

    if (!all)
        return error_set(err, -ENOMEM, "out of memory");
    for (size_t i = 0; i < count; i++)
        all[i] = i < options->set_count
                     ? options->sets[i]
                     : json_string_value(json_array_get(sets, i - options->set_count));

    struct config_request request = {
        .scenario.file = scenario,
        .testbed.file = options->testbed ? options->testbed : DEFAULT_TESTBED,
        .sets = all,
        .set_count = count,
        .known_measures = known_measures,
        /* What the user wrote is vetted. A search may use the first part of a scenario alone. */
        .must_reach = known_measures != NULL,
    };
    int rc = options->attach ? load_attached(options, request, config, err)
                             : config_load(&request, config, err);

    free(all);
    if (!rc)
        port_facts_take_speed(&config->testbed);
    return rc;
}

int conduct_check(const struct config *config, bool describe, struct error *err)
{
    struct plan *plan = malloc(sizeof(*plan));

    if (!plan)
        return error_set(err, -ENOMEM, "out of memory");
    int rc = plan_compile(&config->scenario, &config->testbed, 0, plan, err);

    if (!rc && describe)
        dry_run_print(stdout, config, plan);
    free(plan);
    return rc;
}

/* Analyzes whatever was recorded. `outcome` and `err` are those of experiment_stop(). */
static int conclude(const struct experiment *experiment, int outcome, struct error *err)
{
    bool failed = outcome && outcome != -EINTR;
    int status = -EINTR;
    struct error unanalyzed = { "interrupted" };

    if (!experiment_trial_count(experiment)) {
        if (!failed)
            return error_set(err, EXIT_NO_VERDICT, "interrupted before any traffic was sent");
        return error_set(err, EXIT_NO_VERDICT, "%s\nThe logs are in %s/logs", err->text,
                         experiment->folder);
    }
    if (signals_count() < 2)
        status = analysis_report(experiment->folder, &unanalyzed);
    if (failed)
        return error_set(err, EXIT_NO_VERDICT, "%s\nThe trace and the logs are in %s", err->text,
                         experiment->folder);
    if (status < 0)
        return error_set(err, EXIT_NO_VERDICT, "%s; `anytest analyze` can read the trace in %s",
                         unanalyzed.text, experiment->folder);
    err->text[0] = '\0';
    /* The user's input was sound, so a trace that the analyzer refuses is not bad usage. */
    return status == EXIT_USAGE ? EXIT_NO_VERDICT : status;
}

/* What a run that resumes must have in common with the first. Each name completes a refusal. */
static json_t *identity_of(const char *command, const struct options *options,
                           const struct config *config, json_t *input)
{
    char *scenario = config_text(config, CONFIG_SCENARIO);
    char *testbed = config_text(config, CONFIG_TESTBED);
    json_t *sets = json_array();

    for (size_t i = 0; i < options->set_count; i++)
        json_array_append_new(sets, json_string(options->sets[i]));
    json_t *identity = json_pack("{ss ss ss* ss* ss* so}", "command", command, "version of Anytest",
                                 ANYTEST_VERSION, "--role", options->role, "--device",
                                 options->device, "--symptom", options->symptom, "--set", sets);

    json_object_update(identity, input);
    json_object_set_new(identity, "scenario", json_string(scenario));
    json_object_set_new(identity, "testbed", json_string(testbed));
    free(scenario);
    free(testbed);
    return identity;
}

static int stop(struct experiment *experiment, const struct tester_conf *tester, int outcome,
                struct error *err)
{
    struct error unmerged;

    outcome = experiment_stop(experiment, outcome, err);
    if (!tester->pcap || !experiment_trial_count(experiment) || signals_count() > 1)
        return outcome;
    int rc = frames_merge(experiment, tester->pcap_limit_bytes, &unmerged);

    return rc && (!outcome || outcome == -EINTR) ? error_set(err, rc, "%s", unmerged.text)
                                                 : outcome;
}

static int finish(struct experiment *experiment, const struct experiment_spec *spec,
                  const struct tester_conf *tester, int outcome, struct error *err)
{
    if (outcome == -ESTALE)
        return EXIT_USAGE;
    int status = conclude(experiment, stop(experiment, tester, outcome, err), err);

    if (outcome && spec->identity && !spec->attach)
        error_format(err, "%s%sTo go on, repeat the command with: -o %s --resume", err->text,
                     *err->text ? "\n" : "", spec->folder ? spec->folder : experiment->folder);
    return status;
}

int conduct(const struct programme *programme, const struct options *options,
            const struct config *config, struct error *err)
{
    return conduct_on(programme, options, config, NULL, err);
}

int conduct_on(const struct programme *programme, const struct options *options,
               const struct config *config, json_t *input, struct error *err)
{
    struct experiment_spec spec = {
        .command = programme->command,
        .title = programme->title,
        .folder = options->folder,
        .name = options->name,
        .attach = options->attach,
        .resume = options->resume,
    };
    struct experiment experiment;
    int status = EXIT_USAGE;

    if (options_takes(programme->command, "--resume"))
        spec.identity = identity_of(programme->command, options, config, input);
    signals_catch();
    if (!experiment_open(&experiment, &spec, config, err)) {
        /* Resuming needs no host until the stored trials run out. */
        int rc = spec.resume ? 0 : experiment_start(&experiment, config, err);

        if (!rc)
            rc = programme->perform(&experiment, programme->context, err);
        status = finish(&experiment, &spec, &config->testbed.tester, rc, err);
        experiment_close(&experiment);
    }
    json_decref(spec.identity);
    return status;
}
