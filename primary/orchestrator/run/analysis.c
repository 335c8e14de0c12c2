#include "primary/orchestrator/run/analysis.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/util/paths.h"
#include "primary/orchestrator/system/files.h"
#include "primary/orchestrator/system/process.h"
#include "primary/orchestrator/system/progress.h"
#include "primary/orchestrator/system/signals.h"

#define TICK_NS (20 * NS_PER_MS)
#define WORDS_MAX 8

/* What it printed, held in memory. */
struct output {
    int out_fd, err_fd;
};

/* It takes as long as it needs, unless it is frozen or more than `signals` requests have come. */
static int await_analyzer(struct process *process, int signals, struct error *err)
{
    int rc = 0;

    for (; !rc && !process_ended(process); progress_tick()) {
        if (signals_count() > signals || signals_overdue(STOP_ANALYSIS))
            return error_set(err, -EINTR, "interrupted");
        rc = frozen_check(&process->watch, process->pid, ANALYZER_PROGRAM, err);
        sleep_ns(TICK_NS); /* SIGCHLD cuts it short */
    }
    return rc;
}

/* Returns its exit status. */
static int run_analyzer(const char *const *args, struct output output, int signals,
                        struct error *err)
{
    char path[PATH_MAX], fate[PROCESS_FATE_MAX];
    const char *argv[WORDS_MAX] = { path };
    struct process_spec spec = {
        .argv = argv,
        .fds = { -1, output.out_fd, output.err_fd },
        .own_session = true,
        .dies_with_us = true,
        .ignores_sigpipe = true, /* a reader that has gone must not cost the report */
    };
    struct process process;
    int rc = paths_program(ANALYZER_PROGRAM, path, err);

    for (size_t i = 0; args[i]; i++)
        argv[i + 1] = args[i];
    if (rc || (rc = process_spawn(&spec, &process, err)))
        return rc;
    rc = await_analyzer(&process, signals, err);
    process_finish(&process);
    if (rc)
        return rc;
    if (process.signal || process.status > EXIT_NO_VERDICT)
        return error_set(err, -ECHILD, ANALYZER_PROGRAM " %s", process_fate(&process, fate));
    return process.status;
}

int analysis_report(const char *folder, struct error *err)
{
    progress_clear();
    return run_analyzer((const char *[]){ folder, NULL }, (struct output){ -1, -1 },
                        signals_count(), err);
}

static char *read_whole(int fd)
{
    off_t size = lseek(fd, 0, SEEK_END);
    char *text = size > 0 ? calloc((size_t)size + 1, 1) : NULL;

    if (text && pread(fd, text, (size_t)size, 0) != size) {
        free(text);
        return NULL;
    }
    return text;
}

/* What it prints on standard output, to be freed. */
static int capture(const char *const *args, char **text, struct error *err)
{
    struct output output = {
        .out_fd = memfd_create("anytest-output", MFD_CLOEXEC),
        .err_fd = memfd_create("anytest-errors", MFD_CLOEXEC),
    };
    char tail[768];
    int rc;

    if (output.out_fd < 0 || output.err_fd < 0)
        rc = error_set(err, -EMFILE, "cannot run " ANALYZER_PROGRAM ": %s", strerror(errno));
    else
        rc = run_analyzer(args, output, 0, err);
    if (rc >= 0 && !(*text = read_whole(output.out_fd)))
        rc = error_set(err, -EIO, ANALYZER_PROGRAM " gave no answer: %s",
                       log_tail(output.err_fd, 1, tail, sizeof(tail)));
    close_fd(&output.out_fd);
    close_fd(&output.err_fd);
    return rc < 0 ? rc : 0;
}

int analysis_result(const struct experiment *experiment, size_t first, json_t **result,
                    struct error *err)
{
    char path[PATH_MAX], *text;
    json_error_t problem;
    int rc = journal_write_excerpt(&experiment->journal, first, experiment_trial_count(experiment),
                                   path, err);

    if (rc)
        return rc;
    rc = capture((const char *[]){ path, "--json", "--no-files", "--trials", "0..65535", NULL },
                 &text, err);
    unlink(path);
    if (rc)
        return rc;
    *result = json_loads(text, 0, &problem);
    free(text);
    return *result ? 0 : error_set(err, -EBADMSG, ANALYZER_PROGRAM " wrote: %s", problem.text);
}

int analysis_measures(const char ***names, struct error *err)
{
    char *text, *rest;
    size_t count = 0;
    int rc = capture((const char *[]){ "--list-measures", NULL }, &text, err);

    if (rc)
        return rc;
    size_t size = strlen(text) + 1, slots = size / 2 + 1;

    *names = calloc(1, slots * sizeof(**names) + size);
    if (!*names) {
        free(text);
        return error_set(err, -ENOMEM, "out of memory");
    }
    char *lines = memcpy(*names + slots, text, size);

    for (char *line = strtok_r(lines, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        line[strcspn(line, " \t")] = '\0';
        (*names)[count++] = line;
    }
    free(text);
    return 0;
}
