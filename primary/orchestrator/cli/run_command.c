#include "primary/orchestrator/cli/run_command.h"

#include <errno.h>
#include <glib.h>
#include <inttypes.h>

#include "common/result/json.h"
#include "primary/orchestrator/run/analysis.h"
#include "primary/orchestrator/run/fit_workers.h"
#include "primary/orchestrator/run/fit_workload.h"
#include "primary/orchestrator/run/merge_pcapng.h"
#include "primary/orchestrator/run/port_facts.h"
#include "primary/orchestrator/run/resume.h"
#include "primary/orchestrator/system/progress.h"
#include "primary/orchestrator/system/signals.h"

#define DEFAULT_TESTBED "model"

static int load_attached(const struct options *options, struct config_request request,
                         struct config *config, struct error *err)
{
    struct runtime runtime;
    ANSWER_SCOPED struct answer description = { 0 };

    if (!options->name || options->testbed)
        return error_set(err, -EINVAL,
                         "--attach needs the --name of a running primary, and no --testbed: it "
                         "uses that primary's");
    int rc = runtime_locate(options->name, &runtime, err);

    if (rc || (rc = primary_describe(&runtime, &description, err)))
        return rc;
    request.testbed = (struct config_source){ .text = description.testbed };
    rc = config_load(&request, config, err);
    if (rc ||
        (config->testbed.host_count == 1 && config->testbed.hosts->launcher == LAUNCHER_LOCAL))
        return rc;
    config_free(config);
    return error_set(err, -ENOTSUP,
                     "--attach needs a testbed of one local host; for that of %s, leave out "
                     "--attach and let anytest start the hosts",
                     options->name);
}

static int load(const struct options *options, struct config_request request, struct config *config,
                struct error *err)
{
    int rc = options->attach ? load_attached(options, request, config, err)
                             : config_load(&request, config, err);

    if (rc)
        return rc;
    port_facts_take_speed(&config->testbed);
    fit_workers_rate(config);
    return 0;
}

static bool is_set(const struct config_request *request, const char *start)
{
    for (size_t i = 0; i < request->set_count; i++)
        if (g_str_has_prefix(request->sets[i], start))
            return true;
    return false;
}

int run_load(const struct options *options, const char *scenario, const struct text_list *sets,
             struct config *config, struct error *err)
{
    const char **all = g_new(const char *, options->sets.count + 2 + LENGTH(sets));
    bool as_text = options->scenario_text && scenario && scenario == options->operands[0];
    struct config_request request = {
        .scenario = { as_text ? NULL : scenario, as_text ? options->scenario_text : NULL },
        .testbed.file = options->testbed ?: DEFAULT_TESTBED,
        .sets = all,
        .known_measures = options->measures,
        /* A search may use only the first part of a scenario. */
        .must_reach = options->measures != NULL,
    };

    /* Beside --workload, the shipped scenarios of a search have none to change. */
    bool of_search = options->workload && scenario != options->operands[0];

    for (size_t i = 0; i < options->sets.count; i++)
        if (!of_search || !g_str_has_prefix(options->sets.values[i], "workload."))
            all[request.set_count++] = options->sets.values[i];
    if (options->pcap)
        all[request.set_count++] = "tester.pcap=true";
    for (; sets; sets = sets->next)
        all[request.set_count++] = sets->text;

    int rc = load(options, request, config, err);
    uint64_t needed_ns = rc ? 0 : fit_workers_duration_ns(config);

    if (!rc && !is_set(&request, "mtu="))
        fit_workload_mtu(config);
    if (!rc && !is_set(&request, "duration="))
        fit_workload_duration(config);
    if (needed_ns && !is_set(&request, "duration=")) {
        /* Only loading knows which times the file states, so only it can stretch them. */
        all[request.set_count++] = textf("duration=%" PRIu64 "ns", needed_ns);
        config_free(config);
        rc = load(options, request, config, err);
    }
    g_free(all);
    return rc;
}

int run_next_trial(struct experiment *experiment, const struct config *config, const char *purpose,
                   const struct trial_tags *tags, struct error *err)
{
    int rc;

    if (experiment->pending)
        return resume_replay(experiment, config, purpose, err);
    /* A resumed run has no hosts yet, and a sweep may change what they were started with. */
    if (!experiment_suits(experiment, config) && (rc = experiment_start(experiment, config, err)))
        return rc;
    progress_step(textf("%zu: %s", experiment_trial_count(experiment), purpose));
    experiment->journal.tags = arena_json(tags_json(tags));
    return experiment_trial(experiment, config, purpose, err);
}

int run_read_result(const struct experiment *experiment, size_t trials,
                    const struct search_result **result, struct error *err)
{
    json_t *json = NULL;
    int rc = analysis_result(experiment, experiment_trial_count(experiment) - trials, &json, err);

    *result = search_result_from_json(json);
    json_decref(json);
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
static json_t *identity_of(const struct run_job *job, const struct options *options,
                           const struct config *config)
{
    g_autofree char *scenario = config_text(config, CONFIG_SCENARIO);
    g_autofree char *testbed = config_text(config, CONFIG_TESTBED);
    json_t *sets = json_array();

    for (size_t i = 0; i < options->sets.count; i++)
        json_array_append_new(sets, json_string(options->sets.values[i]));
    json_t *identity =
        json_pack("{ss ss ss* ss* ss* so}", "command", job->command, "version of Anytest",
                  ANYTEST_VERSION, "--role", options->role, "--device", options->device,
                  "--symptom", options->symptom, "--set", sets);

    json_object_update(identity, job->input);
    if (config->scenario.flow_count)
        json_object_set_new(identity, "scenario", json_string(scenario));
    json_object_set_new(identity, "testbed", json_string(testbed));
    return arena_json(identity);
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

int run_command(const struct run_job *job, const struct options *options,
                const struct config *config, struct error *err)
{
    struct experiment_spec spec = {
        .command = job->command,
        .title = job->title,
        .folder = options->folder,
        .name = options->name,
        .attach = options->attach,
        .identity = job->resumable ? identity_of(job, options, config) : NULL,
        .resume = options->resume,
        .many_trials = job->searches,
    };
    struct experiment experiment;
    int status = EXIT_USAGE;

    signals_catch();
    if (experiment_open(&experiment, &spec, config, err))
        return status;
    /* Resuming needs no host until the stored trials run out. */
    int rc = spec.resume ? 0 : experiment_start(&experiment, config, err);

    if (!rc)
        rc = job->perform(&experiment, job->context, err);
    if (rc != -ESTALE) {
        status = conclude(&experiment, stop(&experiment, &config->testbed.tester, rc, err), err);
        if (rc && job->resumable && !spec.attach)
            error_format(err, "%s%sTo go on, repeat the command with: -o %s --resume", err->text,
                         *err->text ? "\n" : "", spec.folder ? spec.folder : experiment.folder);
    }
    experiment_close(&experiment);
    return status;
}
