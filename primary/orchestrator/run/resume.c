#include "primary/orchestrator/run/resume.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "common/util/member.h"
#include "common/util/text.h"
#include "primary/orchestrator/system/progress.h"

/* Where a file system has no locks, the user's word that the run is over must do. */
int resume_lock(struct experiment *experiment, const char *shown, struct error *err)
{
    g_autofree char *path = g_build_filename(experiment->folder, RESUME_FILE, NULL);

    experiment->resume_fd = open(path, O_RDWR | O_CLOEXEC);
    if (experiment->resume_fd < 0 && errno == ENOENT)
        return error_set(err, -ENOENT,
                         "%s holds no sweep, suite, fingerprint or diagnosis to resume; leave out "
                         "--resume to start one in a new folder",
                         shown);
    if (experiment->resume_fd < 0)
        return error_set(err, -EIO, "cannot open %s: %s", path, strerror(errno));
    if (flock(experiment->resume_fd, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK)
        return error_set(err, -EBUSY, "the run in %s is still going; stop it first", shown);
    return 0;
}

/* The name of the first member that is not the same in both, or NULL. */
static const char *first_difference(json_t *ours, json_t *theirs)
{
    const char *name;
    json_t *value;

    json_object_foreach (ours, name, value)
        if (!json_equal(value, json_object_get(theirs, name)))
            return name;
    json_object_foreach (theirs, name, value)
        if (!json_object_get(ours, name))
            return name;
    return NULL;
}

static int check_identity(const struct experiment *experiment, const struct experiment_spec *spec,
                          struct error *err)
{
    json_auto_t *stored = json_loadfd(experiment->resume_fd, 0, NULL);
    const char *name = first_difference(spec->identity, stored);

    if (!stored)
        return error_set(err, -EINVAL, "%s/" RESUME_FILE " is damaged; start again in a new folder",
                         spec->folder);
    if (name)
        return error_set(err, -EINVAL,
                         "cannot resume the %s in %s: it was started with a different %s; repeat "
                         "the command that " RESUME_FILE " records, or start in a new folder",
                         member_text(stored, "command"), spec->folder, name);
    return 0;
}

static bool is_whole(const json_t *trial)
{
    json_t *host;
    size_t i;

    json_array_foreach (json_object_get(trial, "hosts"), i, host)
        if (json_object_get(host, "link_fault"))
            return false;
    return member_flag(trial, "complete") && !member_flag(trial, "stopped") &&
           !json_object_get(trial, "disturbed");
}

static int reopen_journal(struct experiment *experiment, const struct experiment_spec *spec,
                          const struct testbed *testbed, struct error *err)
{
    struct journal *journal = &experiment->journal;
    struct trace_meta *meta = &journal->meta;

    journal_open(journal, experiment->folder, spec->command, spec->title, testbed);
    if (access(journal->path, F_OK) && errno == ENOENT)
        return 0;
    trace_meta_free(meta);
    int rc = trace_meta_read(journal->path, meta, err);

    if (rc)
        return rc;
    experiment->run_before = json_deep_copy(meta->run);
    if (meta->trial_count && !is_whole(meta->trials[meta->trial_count - 1].info))
        journal_drop_trial(journal);
    experiment->pending = meta->trial_count;
    json_object_set_new(meta->run, "interrupted", json_false());
    json_object_del(meta->run, "error");
    return journal_write(journal, err);
}

int resume_open(struct experiment *experiment, const struct experiment_spec *spec,
                const struct testbed *testbed, struct error *err)
{
    int rc;

    if (!realpath(spec->folder, experiment->folder))
        return error_set(err, -ENOENT, "cannot resume in %s: %s; give -o the run's folder",
                         spec->folder, strerror(errno));
    if ((rc = resume_lock(experiment, spec->folder, err)) ||
        (rc = check_identity(experiment, spec, err)) ||
        (rc = reopen_journal(experiment, spec, testbed, err)))
        return rc;
    progress_notice("resuming after %zu finished trial%s", experiment->pending,
                    plural(experiment->pending));
    return 0;
}

int resume_replay(struct experiment *experiment, const struct config *config, const char *label,
                  struct error *err)
{
    struct journal *journal = &experiment->journal;
    size_t index = experiment_trial_count(experiment);
    const json_t *trial = journal->meta.trials[index].info;
    g_autofree char *scenario = config_text(config, CONFIG_SCENARIO);
    g_autofree char *testbed = config_text(config, CONFIG_TESTBED_PUBLIC);

    if (member_is(trial, "label", label) && member_is(trial, "scenario", scenario) &&
        member_is(trial, "testbed", testbed)) {
        experiment->pending--;
        return 0;
    }
    json_object_update(journal->meta.run, experiment->run_before);
    int rc = journal_write(journal, err);

    return rc ? rc
              : error_set(err, -ESTALE,
                          "cannot resume: trial %zu (%s) would now be a different one, so a "
                          "scenario or the streams have changed; start in a new folder",
                          index, member_text(trial, "label"));
}
