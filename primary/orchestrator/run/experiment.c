#include "primary/orchestrator/run/experiment.h"

#include <errno.h>
#include <unistd.h>

#include "common/util/publish.h"
#include "primary/orchestrator/run/claim.h"
#include "primary/orchestrator/run/port_facts.h"
#include "primary/orchestrator/run/resume.h"
#include "primary/orchestrator/system/progress.h"

/* Takes the text. */
static int store_text(const char *folder, const char *name, char *text, const char *ending,
                      struct error *err)
{
    g_autofree char *path = g_build_filename(folder, name, NULL),
                    *whole = g_strconcat(text, ending, NULL);

    free(text);
    return publish_text(path, whole, err);
}

int experiment_store(const struct experiment *experiment, const char *name, const json_t *content,
                     struct error *err)
{
    return store_text(experiment->folder, name, json_dumps(content, JSON_INDENT(2)), "\n", err);
}

static int open_new(struct experiment *experiment, const struct experiment_spec *spec,
                    const struct config *config, struct error *err)
{
    const char *folder = experiment->folder;
    int rc = claim_folder(spec->folder, spec->title, experiment->folder, err);
    g_autofree char *resume_file = g_build_filename(folder, RESUME_FILE, NULL);

    if (rc == -EEXIST && spec->identity && !access(resume_file, F_OK))
        error_format(err, "%s, or add --resume to go on with the run in it", err->text);
    if (!rc && spec->identity &&
        !(rc = experiment_store(experiment, RESUME_FILE, spec->identity, err)))
        rc = resume_lock(experiment, folder, err);
    if (!rc && config->scenario.flow_count) /* a search has no one scenario */
        rc = store_text(folder, "config/scenario.cfg", config_text(config, CONFIG_SCENARIO), "",
                        err);
    if (!rc)
        rc = store_text(folder, "config/testbed.cfg", config_text(config, CONFIG_TESTBED), "", err);
    journal_open(&experiment->journal, folder, spec->command, spec->title, &config->testbed);
    return rc;
}

int experiment_open(struct experiment *experiment, const struct experiment_spec *spec,
                    const struct config *config, struct error *err)
{
    *experiment = (struct experiment){ .fleet.attach = spec->attach,
                                       .resume_fd = -1,
                                       .many_trials = spec->many_trials };
    frozen_set_limit(config->testbed.tester.hang_timeout_ns);
    experiment->name_fd = claim_name(spec->name, experiment->name, err);
    if (experiment->name_fd < 0)
        return experiment->name_fd;
    int rc = spec->resume ? resume_open(experiment, spec, &config->testbed, err)
                          : open_new(experiment, spec, config, err);

    if (rc)
        experiment_close(experiment);
    return rc;
}

/* The model is made anew for each trial, and only the analyzer reads what is declared. */
static char *layout_of(const struct config *config)
{
    struct config layout = { .testbed = config->testbed, .lab = config->lab };

    layout.testbed.declared = (struct declared){ 0 };
    layout.testbed.tolerance = 0;
    return config_text(&layout, CONFIG_TESTBED);
}

bool experiment_suits(const struct experiment *experiment, const struct config *config)
{
    g_autofree char *layout = layout_of(config);

    return !g_strcmp0(layout, experiment->layout);
}

bool experiment_same_layout(const struct config *config, const struct config *other)
{
    g_autofree char *layout = layout_of(config), *others = layout_of(other);

    return !g_strcmp0(layout, others);
}

int experiment_start(struct experiment *experiment, const struct config *config, struct error *err)
{
    struct fleet *fleet = &experiment->fleet;
    struct config started = *config;

    if (experiment->many_trials && config->testbed.kind == TESTBED_MODEL &&
        config->testbed.tester.mode == MODE_AUTO)
        started.testbed.tester.mode = MODE_SOLO;
    fleet_stop(fleet);
    free(experiment->layout);
    experiment->layout = layout_of(config);
    fleet->generation = journal_count_start(&experiment->journal);
    int rc = journal_write(&experiment->journal, err);

    if (rc)
        return rc;
    progress_show(-1, "starting the testbed %s", config->testbed.name);
    rc = fleet_start(fleet, &started, experiment->name, experiment->folder, err);
    if (rc)
        return rc;
    experiment->virtual_time = fleet->hosts[0].answer.virtual_time;
    journal_add_hosts(&experiment->journal, fleet);
    rc = port_facts_review(fleet, &config->testbed, err);
    return rc ? rc : journal_write(&experiment->journal, err);
}

int experiment_stop(struct experiment *experiment, int outcome, struct error *err)
{
    struct error unwritten;

    progress_show(-1, "stopping");
    fleet_stop(&experiment->fleet);
    progress_clear();
    if (!outcome)
        return 0;
    journal_set_failure(&experiment->journal, outcome == -EINTR ? NULL : err);
    int rc = journal_write(&experiment->journal, &unwritten);

    if (rc && outcome == -EINTR)
        return error_set(err, rc, "%s", unwritten.text);
    return outcome;
}

void experiment_close(struct experiment *experiment)
{
    fleet_stop(&experiment->fleet);
    journal_close(&experiment->journal);
    close_fd(&experiment->name_fd);
    close_fd(&experiment->resume_fd);
    json_decref(experiment->run_before);
    free(experiment->layout);
}
