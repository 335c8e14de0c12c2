/* anytest-analyze: a trace or a capture in, a verdict and a report out. */
#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <unistd.h>

#include "analyzer/analysis/analysis.h"
#include "analyzer/cli/compare.h"
#include "analyzer/cli/export.h"
#include "analyzer/cli/options.h"
#include "analyzer/cli/watch.h"
#include "analyzer/report/report.h"
#include "analyzer/report/scenario_draft.h"
#include "analyzer/source/locate.h"

static int analyze(const struct options *options, const struct location *location,
                   struct result *result, struct error *err)
{
    struct source *source;
    int rc;

    result_open(result);
    result->folder = location->folder;
    result->partial = options->some_trials;
    if (location->is_trace)
        rc = trace_source_open(location->file, options->first_trial, options->last_trial, &source,
                               err);
    else if (options->some_trials)
        rc = error_set(err, -EINVAL, "a capture has no trials; leave out --trials");
    else
        rc = capture_source_open(location->file, options->link_rate_bps, &source, err);
    if (rc)
        return rc;
    rc = analysis_run(source, result, err);
    source->ops->close(source);
    return rc;
}

/* NULL when no file is to be written. Some trials' result never replaces the whole run's. */
static const char *output_folder(const struct options *options, const struct location *location)
{
    if (options->output)
        return options->output;
    if (options->no_files || options->some_trials || access(location->folder, W_OK))
        return NULL;
    return location->folder;
}

static int print(const struct options *options, const struct result *result, const char *folder)
{
    if (options->json)
        return report_json(result, stdout);
    if (options->quiet)
        return 0;
    report_terminal(result, stdout);
    if (folder)
        printf("\nReport: %s%s" REPORT_HTML_NAME "\n", folder,
               folder[strlen(folder) - 1] == '/' ? "" : "/");
    else if (!options->no_files)
        puts("\nNo report was written; add -o DIR for one with charts.");
    return 0;
}

/* Leaves `path` empty when no scenario is to be written. */
static int place_draft(const struct options *options, const struct location *location,
                       char path[PATH_MAX], struct error *err)
{
    *path = '\0';
    if (location->is_trace && (options->draft || options->link_rate_bps))
        return error_set(err, -EINVAL,
                         "%s is for a capture; a run's folder has its scenario and testbed",
                         options->draft ? "--write-scenario" : "--link-rate");
    if (!options->draft)
        return 0;
    if (options->draft_path && *options->draft_path)
        snprintf(path, PATH_MAX, "%s", options->draft_path);
    else
        snprintf(path, PATH_MAX, "%s/scenario.cfg", options->output ? options->output : ".");
    return draft_check_unused(path, err);
}

static int write_draft(const struct options *options, const struct result *result, const char *path,
                       struct error *err)
{
    int rc = draft_write(result, path, err);

    if (!rc && !options->json && !options->quiet && strcmp(path, "-") != 0)
        printf("Scenario: %s\n", path);
    return rc;
}

/* Returns the verdict's exit status, or a negative errno. */
static int run(const struct options *options, struct error *err)
{
    struct location location;
    struct result result = { 0 };
    char draft[PATH_MAX];
    int rc = source_locate(options->path, &location, err);

    if (!rc)
        rc = place_draft(options, &location, draft, err);
    if (!rc && options->output)
        rc = report_check_unused(options->output, err);
    if (!rc)
        rc = analyze(options, &location, &result, err);
    if (!rc) {
        const char *folder = output_folder(options, &location);

        /* What was measured is printed even if it cannot be saved. */
        if (folder)
            rc = report_save(&result, folder, !options->output, err);
        if (strcmp(draft, "-") != 0 && print(options, &result, rc ? NULL : folder))
            rc = error_set(err, -ENOMEM, "out of memory");
    }
    if (!rc && *draft)
        rc = write_draft(options, &result, draft, err);
    if (!rc)
        rc = result.status;
    return rc;
}

static int perform(const struct options *options, struct error *err)
{
    switch (options->task) {
    case TASK_HELP:
        options_print_help(stdout);
        return EXIT_CLEAN;
    case TASK_VERSION:
        puts("anytest-analyze " ANYTEST_VERSION);
        return EXIT_CLEAN;
    case TASK_LIST_MEASURES:
        for (size_t i = 0; analysis_measure_name(i); i++)
            puts(analysis_measure_name(i));
        return EXIT_CLEAN;
    default:
        return run(options, err);
    }
}

static bool wants_live(int argc, char **argv)
{
    for (int i = 1; i < argc && strcmp(argv[i], "--") != 0; i++)
        if (strcmp(argv[i], "--live") == 0)
            return true;
    return false;
}

/* Returns an exit status, or a negative errno. */
static int dispatch(int argc, char **argv, struct error *err)
{
    struct options options;

    if (argc > 1 && strcmp(argv[1], "--compare") == 0)
        return compare_command(argc - 1, argv + 1, err);
    if (argc > 1 && strcmp(argv[1], "--export") == 0)
        return export_command(argc - 1, argv + 1, err);
    int rc = options_parse(argc, argv, &options, err);

    return rc ? rc : perform(&options, err);
}

int main(int argc, char **argv)
{
    struct error err;

    signal(SIGXFSZ, SIG_IGN); /* the write fails instead, and says why */
    if (wants_live(argc, argv)) {
        int status = watch_main(argc, argv, &err);

        if (status)
            fprintf(stderr, "anytest: %s\n", err.text);
        return status;
    }
    int rc = dispatch(argc, argv, &err);

    if ((fflush(stdout) || ferror(stdout)) && rc >= 0)
        rc = error_set(&err, -ENOSPC, "cannot write to standard output: %s", strerror(errno));
    if (rc >= 0)
        return rc;
    fprintf(stderr, "anytest: %s\n", err.text);
    return rc == -ENOMEM || rc == -ENOSPC || rc == -EDQUOT ? EXIT_NO_VERDICT : EXIT_USAGE;
}
