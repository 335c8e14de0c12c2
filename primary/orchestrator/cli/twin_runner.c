#include "primary/orchestrator/cli/twin_runner.h"

#include <errno.h>
#include <glib.h>

#include "common/util/publish.h"
#include "common/util/tree.h"
#include "primary/orchestrator/system/progress.h"
#include "primary/orchestrator/twin/fitting.h"
#include "primary/orchestrator/twin/twin.h"

#define WORK_FOLDER "twin.work"

struct twin_job {
    const char *folder;
    uint64_t deadline_ns;
    const struct testbed *whole, *part; /* the fabric, and what the twin has of it */
    struct experiment experiment;
    bool open;
    int rc;
    struct error err;
};

static int run_trial(struct twin_job *job, const struct config *config, const char *purpose,
                     const struct search_result **result)
{
    struct experiment_spec spec = { "run", "twin", job->folder, .many_trials = true };
    int rc = 0;

    if (monotonic_ns() > job->deadline_ns)
        return error_set(&job->err, -ETIME, "the budget ran out");
    if (!job->open) {
        if ((rc = experiment_open(&job->experiment, &spec, config, &job->err)))
            return rc;
        job->open = true;
        rc = experiment_start(&job->experiment, config, &job->err);
    }
    progress_step(textf("on the twin: %s", purpose));
    if (rc || (rc = experiment_trial(&job->experiment, config, "twin", &job->err)))
        return rc;
    return run_read_result(&job->experiment, 1, result, &job->err);
}

static const struct search_result *run(void *context, const char *testbed,
                                       const struct scenario *load, const char *purpose)
{
    struct twin_job *job = context;
    struct config loaded FREED_ON_RETURN = { 0 };
    const struct search_result *result = NULL;

    job->rc = config_load(&(struct config_request){ .testbed.text = testbed }, &loaded, &job->err);
    if (!job->rc) {
        struct config config = loaded; /* borrows its lists */

        config.scenario = twin_fit_load(job->whole, job->part, load);
        job->rc = run_trial(job, &config, purpose, &result);
    }
    return job->rc ? NULL : result;
}

static int save(const struct experiment *experiment, const char *name, const char *text,
                struct error *err)
{
    return publish_text(arena_path(experiment->folder, name), text, err);
}

/* Every prediction of a twin that did not reproduce the fabric must say so. */
static int save_reservation(const struct experiment *experiment, struct twin twin,
                            const struct twin_report *report, struct error *err)
{
    const struct twin_check *missed = FIND(it, report->checks, !it->reproduced);

    if (!missed)
        return 0;
    twin.name =
        textf("%s (which did NOT reproduce the fabric's %s)", twin.name, missed->symptom->figure);

    const char *text = twin_text(&twin, NULL, 0, err);

    return text ? save(experiment, TWIN_TESTBED_FILE, text, err) : -EINVAL;
}

static int examine(const struct search_runner *runner, const struct search *search,
                   const struct twin *twin, struct twin_report *report, struct error *err)
{
    const struct experiment *experiment = runner->experiment;
    struct twin_job job = { arena_path(experiment->folder, WORK_FOLDER), runner->deadline_ns,
                            &runner->config->testbed, &twin->testbed, .open = false };
    const char *text = twin_text(twin, NULL, 0, &job.err);
    const struct scenario *shown = NULL;
    int rc = text ? save(experiment, TWIN_TESTBED_FILE, text, err) : 0;

    tree_remove(job.folder); /* of a run that was killed */
    if (text && !rc)
        *report = twin_examine(twin, search, (struct twin_runner){ run, &job }, &shown);
    if (job.open)
        experiment_close(&job.experiment);
    tree_remove(job.folder);
    if (!text || job.rc)
        report->absent = textf("%.*s", (int)strcspn(job.err.text, "\n"), job.err.text);
    if (job.rc == -EINTR) {
        report->absent = "it was interrupted";
        return error_set(err, -EINTR, "interrupted");
    }
    if (rc || !shown || (rc = save_reservation(experiment, *twin, report, err)))
        return rc;

    struct config own = { .scenario = twin_fit_load(job.whole, job.part, shown) };
    g_autofree char *load = config_text(&own, CONFIG_SCENARIO);

    return save(experiment, TWIN_LOAD_FILE, load, err);
}

int twin_runner_examine(const struct search_runner *runner, const struct search *search,
                        struct suspect *suspects, struct error *err)
{
    struct experiment *experiment = runner->experiment;
    g_autofree char *name = g_filename_display_basename(experiment->folder);
    struct twin_report report = { 0 };
    struct twin_trial *trials = NULL;
    int rc = 0;

    experiment_stop(experiment, 0, err);
    for (size_t step = 0; step < search->step_count; step++)
        if (search->steps[step].request->scenario.flow_count)
            APPEND(trials, (struct twin_trial){ .result = search->steps[step].result->last });

    g_autofree struct subset *part =
        twin_fit_testbed(runner->config, search->steps, search->step_count);
    const struct twin *twin = twin_from_trials(&part->config.testbed, name, trials, suspects);
    const char *lacking = twin_unmeasured_roles(twin);

    if (lacking)
        report.absent =
            textf("%s %s not measured", lacking, strstr(lacking, " and ") ? "were" : "was");
    else
        rc = examine(runner, search, twin, &report, err);
    json_object_set_new(experiment->journal.meta.run, TWIN_MEMBER, twin_json(&report));
    return rc;
}
