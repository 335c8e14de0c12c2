#include "primary/orchestrator/cli/conduct.h"

#include <errno.h>
#include <stdlib.h>

#include "primary/orchestrator/cli/dry_run.h"
#include "primary/orchestrator/experiment/analysis.h"
#include "primary/orchestrator/host/borrowing.h"
#include "primary/orchestrator/system/message.h"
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
    request.testbed = (struct config_source){ .text = message_text(description, "testbed") };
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
    };
    int rc = options->attach ? load_attached(options, request, config, err)
                             : config_load(&request, config, err);

    free(all);
    return rc;
}

int conduct_check(const struct config *config, bool describe, struct error *err)
{
    struct plan *plan = calloc(1, sizeof(*plan));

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

int conduct(const struct programme *programme, const struct options *options,
            const struct config *config, struct error *err)
{
    struct experiment_spec spec = {
        .command = programme->command,
        .title = programme->title,
        .folder = options->folder,
        .name = options->name,
        .attach = options->attach,
    };
    struct experiment experiment;

    signals_catch();
    if (experiment_open(&experiment, &spec, config, err))
        return EXIT_USAGE;
    int rc = experiment_start(&experiment, config, err);

    if (!rc)
        rc = programme->perform(&experiment, programme->context, err);
    int status = conclude(&experiment, experiment_stop(&experiment, rc, err), err);

    experiment_close(&experiment);
    return status;
}
