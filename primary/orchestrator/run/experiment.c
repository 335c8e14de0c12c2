#include "primary/orchestrator/run/experiment.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/util/member.h"
#include "common/util/publish.h"
#include "primary/orchestrator/run/claim.h"
#include "primary/orchestrator/run/port_facts.h"
#include "primary/orchestrator/run/resume.h"
#include "primary/orchestrator/system/files.h"
#include "primary/orchestrator/system/progress.h"

static int store_config(const char *folder, const char *name, const struct config *config,
                        enum config_part part, struct error *err)
{
    char path[PATH_MAX];
    int rc = path_format(path, err, "%s/config/%s.cfg", folder, name);

    if (rc)
        return rc;
    char *text = config_text(config, part);
    FILE *file = text ? fopen(path, "wxe") : NULL;
    bool written = file && fputs(text, file) >= 0;

    if (!file || fclose(file) || !written)
        rc = error_set(err, -EIO, "cannot write %s: %s", path, strerror(errno));
    free(text);
    return rc;
}

int experiment_store(const struct experiment *experiment, const char *name, const json_t *content,
                     struct error *err)
{
    char path[PATH_MAX];
    int rc = path_format(path, err, "%s/%s", experiment->folder, name);

    if (rc)
        return rc;
    char *text = json_dumps(content, JSON_INDENT(2));

    if (!text)
        return error_set(err, -ENOMEM, "out of memory");
    rc = publish_file(path, (struct iovec[]){ { text, strlen(text) }, { "\n", 1 } }, 2, err);
    free(text);
    return rc;
}

static void suggest_resuming(const struct experiment_spec *spec, struct error *err)
{
    char path[PATH_MAX];
    struct error ignored;

    if (spec->folder && spec->identity &&
        !path_format(path, &ignored, "%s/" RESUME_FILE, spec->folder) && !access(path, F_OK))
        error_format(err, "%s, or add --resume to go on with the run in it", err->text);
}

static int open_new(struct experiment *experiment, const struct experiment_spec *spec,
                    const struct config *config, struct error *err)
{
    const char *folder = experiment->folder;
    int rc = claim_folder(spec->folder, spec->title, experiment->folder, err);

    if (rc == -EEXIST)
        suggest_resuming(spec, err);
    if (rc || (spec->identity && (rc = resume_allow(experiment, spec->identity, err))) ||
        (rc = store_config(folder, "scenario", config, CONFIG_SCENARIO, err)) ||
        (rc = store_config(folder, "testbed", config, CONFIG_TESTBED, err)))
        return rc;
    return journal_open(&experiment->journal, folder, spec->command, spec->title, &config->testbed,
                        err);
}

int experiment_open(struct experiment *experiment, const struct experiment_spec *spec,
                    const struct config *config, struct error *err)
{
    *experiment = (struct experiment){ .fleet.attach = spec->attach, .resume_fd = -1 };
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
    char *layout = layout_of(config);
    bool same = layout && experiment->layout && strcmp(layout, experiment->layout) == 0;

    free(layout);
    return same;
}

bool experiment_same_layout(const struct config *config, const struct config *other)
{
    struct experiment started = { .layout = layout_of(other) };
    bool same = experiment_suits(&started, config);

    free(started.layout);
    return same;
}

int experiment_start(struct experiment *experiment, const struct config *config, struct error *err)
{
    struct fleet *fleet = &experiment->fleet;

    fleet_stop(fleet);
    free(experiment->layout);
    experiment->layout = layout_of(config);
    fleet->generation = journal_count_start(&experiment->journal);
    int rc = journal_write(&experiment->journal, err);

    if (rc)
        return rc;
    progress_show(-1, "starting the testbed %s", config->testbed.name);
    rc = fleet_start(fleet, config, experiment->name, experiment->folder, err);
    if (rc)
        return rc;
    for (size_t i = 0; i < fleet->count; i++) {
        const char *notice = member_text(fleet->hosts[i].answer, "notice");

        if (*notice)
            progress_notice("host %s: %s", fleet->hosts[i].name, notice);
    }
    journal_add_hosts(&experiment->journal, fleet);
    rc = port_facts_review(fleet, &config->testbed, err);
    if (rc)
        return rc;
    return journal_write(&experiment->journal, err);
}

int experiment_stop(struct experiment *experiment, int outcome, struct error *err)
{
    struct error unwritten;

    progress_show(-1, "stopping");
    fleet_stop(&experiment->fleet);
    progress_clear();
    if (!outcome)
        return 0;
    if (outcome == -EINTR)
        journal_set_interrupted(&experiment->journal);
    else
        journal_set_error(&experiment->journal, err);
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
