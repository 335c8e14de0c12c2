/*
 * An experiment: one run folder, one pipeline on each host, and any number of trials on them.
 *
 *     experiment_open, experiment_start, experiment_trial..., experiment_stop, experiment_close
 *
 * analysis.h reads the folder, between trials or at the end. -EINTR means that the user asked to
 * stop; signals_catch() must have been called.
 */
#pragma once

#include "primary/orchestrator/run/journal.h"

struct experiment_spec {
    const char *command; /* "run" */
    const char *title;   /* a scenario's or suite's name */
    const char *folder;  /* NULL: runs/DATE-TITLE */
    const char *name;    /* NULL: a fresh one */
    bool attach;         /* to the pipeline of that name, which was started by hand */
    json_t *identity;    /* what it was asked to do; NULL: it cannot be resumed */
    bool resume;
    bool many_trials; /* on the model, tester.mode = auto then means solo, which is faster */
};

struct experiment {
    char name[RUNTIME_NAME_MAX];
    char folder[PATH_MAX]; /* absolute */
    int name_fd;
    bool virtual_time, many_trials;
    bool told_of_pwrite;
    unsigned pause_allowance; /* so many more trials may pass limits.pause, and not end the run */
    int resume_fd;
    size_t pending;     /* the journal's last so many trials are yet to be replayed */
    json_t *run_before; /* the run object as resuming found it */
    char *layout;       /* what the running hosts were started with */
    struct journal journal;
    struct fleet fleet;
};

/* Claims the name and the folder. A failure is the user's to mend, and needs no close. */
int experiment_open(struct experiment *experiment, const struct experiment_spec *spec,
                    const struct config *config, struct error *err);

/* Starts every host, in place of any that run. Each start has stream files of its own. */
int experiment_start(struct experiment *experiment, const struct config *config, struct error *err);

/* Whether hosts that were started with one can run the other's trials. */
bool experiment_same_layout(const struct config *config, const struct config *other);
bool experiment_suits(const struct experiment *experiment, const struct config *config);

/* Writes a file of that name into the folder, whole or not at all. */
int experiment_store(const struct experiment *experiment, const char *name, const json_t *content,
                     struct error *err);

/*
 * Runs the next trial and adds it to the trace. The testbed's hosts and `tester.` keys must be
 * those that it started with. A first request to stop ends the stimulus early; the trial is still
 * completed, and the result is -EINTR. A trial that a restart disturbs is run again under the
 * same number.
 */
int experiment_trial(struct experiment *experiment, const struct config *config, const char *label,
                     struct error *err);

static inline size_t experiment_trial_count(const struct experiment *experiment)
{
    return experiment->journal.meta.trial_count - experiment->pending;
}

/*
 * Ends every host. `outcome` is 0 or the error, told in `err`, that ended the experiment: the trace
 * records it. Returns it, or an error of its own if there was none.
 */
int experiment_stop(struct experiment *experiment, int outcome, struct error *err);

void experiment_close(struct experiment *experiment);
