#include "primary/orchestrator/run/analysis.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#include "common/util/arena.h"
#include "common/util/paths.h"
#include "primary/orchestrator/system/files.h"
#include "primary/orchestrator/system/program.h"
#include "primary/orchestrator/system/progress.h"
#include "primary/orchestrator/system/signals.h"

#define TICK_NS (20 * NS_PER_MS)

/*
 * Returns its exit status. `argv` leaves its first place free. With `captured` NULL it prints for
 * the user, and only a request to stop that comes from now on ends it.
 */
static int run_analyzer(const char **argv, struct program *captured, struct error *err)
{
    char path[PATH_MAX];
    struct process_spec spec = {
        .argv = argv,
        .fds = { -1, -1, -1 },
        .own_session = true,
        .dies_with_us = true,
        .ignores_sigpipe = true, /* a reader that has gone must not cost the report */
    };
    struct process shown = { 0 }, *process = captured ? &captured->process : &shown;
    int signals = captured ? 0 : signals_count();
    int rc = paths_program(ANALYZER_PROGRAM, path, err);

    argv[0] = path;
    if (!rc)
        rc = captured ? program_start(captured, spec, err) : process_spawn(&spec, process, err);
    argv[0] = NULL;
    for (; !rc && !process_ended(process); progress_tick()) {
        if (signals_count() > signals || signals_overdue(STOP_ANALYSIS))
            rc = error_set(err, -EINTR, "interrupted");
        else if (!(rc = frozen_check(&process->watch, process->pid, ANALYZER_PROGRAM, err)))
            sleep_ns(TICK_NS); /* SIGCHLD cuts it short */
    }
    process_finish(&shown);
    if (!rc && (process->signal || process->status > EXIT_NO_VERDICT))
        return error_set(err, -ECHILD, ANALYZER_PROGRAM " %s", process_fate(process));
    return rc ? rc : process->status;
}

int analysis_report(const char *folder, struct error *err)
{
    progress_clear();
    return run_analyzer((const char *[]){ NULL, folder, NULL }, NULL, err);
}

/* What it prints on standard output, to be freed even after a failure. */
static int capture(const char **argv, char **text, struct error *err)
{
    PROGRAM_SCOPED struct program program = { 0 };
    int rc = run_analyzer(argv, &program, err);

    if (rc < 0)
        return rc;
    *text = program_text(&program);
    return **text ? 0
                  : error_set(err, -EIO, ANALYZER_PROGRAM " gave no answer: %s",
                              log_tail(program.err_fd, 1).text);
}

int analysis_result(const struct experiment *experiment, size_t first, json_t **result,
                    struct error *err)
{
    g_autofree char *path = g_strconcat(experiment->journal.path, TRACE_EXCERPT_SUFFIX, NULL);
    g_autofree char *text = NULL;
    json_error_t problem;
    int rc = journal_write_excerpt(&experiment->journal, first, experiment_trial_count(experiment),
                                   path, err);

    if (!rc)
        rc = capture(
            (const char *[]){ NULL, path, "--json", "--no-files", "--trials", "0..65535", NULL },
            &text, err);
    unlink(path);
    if (rc)
        return rc;
    *result = json_loads(text, 0, &problem);
    return *result ? 0 : error_set(err, -EBADMSG, ANALYZER_PROGRAM " wrote: %s", problem.text);
}

int analysis_draft(const char *const *paths, uint32_t nics, uint32_t entries, uint64_t bytes,
                   char **text, struct error *err)
{
    const char *head[] = { NULL,
                           "--write-scenario=-",
                           "--no-files",
                           textf("--nics=%u", nics),
                           textf("--requests=%u", entries),
                           textf("--bytes=%" PRIu64, bytes),
                           "--" };
    g_autoptr(GArray) argv = g_array_new(true, false, sizeof(*paths));
    PROGRAM_SCOPED struct program program = { 0 };

    g_array_append_vals(argv, head, ARRAY_SIZE(head));
    g_array_append_vals(argv, paths, g_strv_length((char **)paths));

    int rc = run_analyzer((const char **)(void *)argv->data, &program, err);

    if (rc == EXIT_USAGE) {
        struct error said = log_tail(program.err_fd, 1);
        const char *cause = strstr(said.text, ": ");

        return error_set(err, -EINVAL, "%s",
                         cause && g_str_has_prefix(said.text, "anytest") ? cause + 2 : said.text);
    }
    *text = rc < 0 ? NULL : program_text(&program);
    return MIN(rc, 0);
}

int analysis_measures(const char ***names, struct error *err)
{
    g_autofree char *text = NULL;
    char *rest;
    size_t count = 0;
    int rc = capture((const char *[]){ NULL, "--list-measures", NULL }, &text, err);

    if (rc)
        return rc;
    *names = g_new0(const char *, strlen(text) + 1);
    for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        line[strcspn(line, " \t")] = '\0';
        (*names)[count++] = g_intern_string(line);
    }
    return 0;
}
