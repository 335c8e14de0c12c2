#include "primary/orchestrator/experiment/experiment.h"

#include <errno.h>
#include <stdlib.h>

#include "primary/orchestrator/experiment/claim.h"
#include "primary/orchestrator/experiment/progress.h"
#include "primary/orchestrator/system/files.h"
#include "primary/orchestrator/system/message.h"

int experiment_open(struct experiment *experiment, const struct experiment_spec *spec,
                    const struct config *config, struct error *err)
{
    *experiment = (struct experiment){ .fleet.attach = spec->attach };
    experiment->name_fd = claim_name(spec->name, experiment->name, err);
    if (experiment->name_fd < 0)
        return experiment->name_fd;
    int rc = claim_folder(spec->folder, spec->title, experiment->folder, err);

    if (!rc)
        rc = journal_open(&experiment->journal, experiment->folder, spec->command, spec->title,
                          &config->testbed, err);
    if (rc)
        close_fd(&experiment->name_fd);
    return rc;
}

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

int experiment_start(struct experiment *experiment, const struct config *config, struct error *err)
{
    struct fleet *fleet = &experiment->fleet;
    int rc = store_config(experiment->folder, "scenario", config, CONFIG_SCENARIO, err);

    if (rc || (rc = store_config(experiment->folder, "testbed", config, CONFIG_TESTBED, err)) ||
        (rc = journal_write(&experiment->journal, err)))
        return rc;
    progress_show(-1, "starting the testbed %s", config->testbed.name);
    rc = fleet_start(fleet, config, experiment->name, experiment->folder, err);
    if (rc)
        return rc;
    for (size_t i = 0; i < fleet->count; i++) {
        const char *notice = message_text(fleet->hosts[i].answer, "notice");

        if (*notice)
            progress_notice("host %s: %s", fleet->hosts[i].name, notice);
    }
    journal_add_hosts(&experiment->journal, fleet);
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
}
