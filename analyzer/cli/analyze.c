/* anytest analyze */
#include <errno.h>
#include <glib.h>
#include <unistd.h>

#include "analyzer/analysis/analysis.h"
#include "analyzer/analysis/application.h"
#include "analyzer/analysis/location.h"
#include "analyzer/analysis/survey_result.h"
#include "analyzer/cli/commands.h"
#include "analyzer/report/report.h"
#include "analyzer/source/calls/calls.h"
#include "common/config/units.h"

struct analyze_options {
    const char *output, *trials, *link_rate, *nics, *requests, *bytes;
    bool json, quiet, no_files, live, list_measures, version;
    struct option_optional draft;
};

#define MODEL_NICS 9 /* so that a scenario runs there as it is */
#define AT(member) OPTION(struct analyze_options, member)

static const struct option_row rows[] = {
    { "output", 'o', "DIR", AT(output),
      "write them into DIR, which must not hold an earlier result" },
    { "json", 0, NULL, AT(json), "print result.json instead of the summary" },
    { "quiet", 'q', NULL, AT(quiet), "print no summary" },
    { "trials", 0, "FROM..TO", AT(trials),
      "only these trials, counted from 0; files are written only with -o" },
    { "no-files", 0, NULL, AT(no_files), "write no file" },
    { "link-rate", 0, "RATE", AT(link_rate),
      "of the captured link, such as 100Gbps; it makes pause times exact" },
    { "write-scenario", 0, "[FILE]", AT(draft),
      "write a scenario that replays a capture or an application's trace into a\n"
      "new FILE (- is standard output); by default scenario.cfg, here or in DIR" },
    { "nics", 0, "N", AT(nics),
      "that scenario uses at most so many NICs (default: 9, as the model has)" },
    { "requests", 0, "N", AT(requests),
      "it lists at most so many requests (default and most: 65536)" },
    { "bytes", 0, "SIZE", AT(bytes), "they move at most so much (default: 4GiB)" },
    { "live", 0, NULL, AT(live), "watch a running pipeline instead; see `anytest watch --help`" },
    { "list-measures", 0, NULL, AT(list_measures), "print the measures that a scenario can name" },
    { "version", 0, NULL, AT(version), "print the version" },
    { 0 },
};

static const char usage[] =
    "anytest analyze PATH... [-o DIR] [--json] [--quiet] [--trials FROM..TO] [--no-files]\n"
    "                            [--link-rate RATE] [--write-scenario [FILE]]\n\n"
    "Analyzes a run folder, a trace.h5, or a pcap, pcapng or ERF capture (- is standard input).\n"
    "Several captures count as one: a rotated set in any order, or those of taps at both ends.\n"
    "So do the folders that `anytest trace` wrote of one job.\n"
    "A run's result.json and report.html go into its folder; a capture's need -o.";

static int parse_trials(const char *text, struct analysis_request *request, struct error *err)
{
    g_auto(GStrv) ends = g_strsplit(text, "..", 2);
    guint64 first, last;

    if (!g_ascii_string_to_unsigned(ends[0], 10, 0, UINT32_MAX, &first, NULL) ||
        !g_ascii_string_to_unsigned(ends[ends[1] ? 1 : 0], 10, first, UINT32_MAX, &last, NULL))
        return error_set(err, -EINVAL, "--trials is \"%s\"; give one trial or a range, as in 0..3",
                         text);
    request->first_trial = (uint32_t)first;
    request->last_trial = (uint32_t)last;
    return 0;
}

static int read_limit(const char *flag, const char *text, enum units kind, double least,
                      double most, double *value, struct error *err)
{
    struct quantity given = { .value = *value };

    if (text && (units_parse(kind, text, &given) || !(given.value >= least && given.value <= most)))
        return error_set(err, -EINVAL, "%s is \"%s\"; give a number from %.0f to %.0f", flag, text,
                         least, most);
    *value = (double)given.value;
    return 0;
}

static int read_limits(const struct analyze_options *options, struct draft_limits *limits,
                       struct error *err)
{
    double nics = MODEL_NICS, entries = WORKLOAD_REQUESTS_MAX, bytes = WORKLOAD_MODEL_BYTES;

    if (read_limit("--nics", options->nics, UNITS_COUNT, 2, WORKLOAD_NODES_MAX, &nics, err) ||
        read_limit("--requests", options->requests, UNITS_COUNT, 1, WORKLOAD_REQUESTS_MAX, &entries,
                   err) ||
        read_limit("--bytes", options->bytes, UNITS_SIZE, 1, 1e18, &bytes, err))
        return -EINVAL;
    *limits = (struct draft_limits){ (uint32_t)nics, (uint32_t)entries, (uint64_t)bytes };
    return 0;
}

static int read_options(const struct analyze_options *options, struct analysis_request *request,
                        struct error *err)
{
    struct quantity rate = { 0 };

    if (options->link_rate && (units_parse(UNITS_RATE, options->link_rate, &rate) ||
                               !(rate.value >= 1e6 && rate.value <= 1e14)))
        return error_set(err, -EINVAL, "--link-rate is \"%s\"; give a rate such as 100Gbps",
                         options->link_rate);
    if (options->output && options->no_files)
        return error_set(err, -EINVAL, "-o asks for files and --no-files for none; give only one");
    if (options->json && text_is(options->draft.value, "-"))
        return error_set(err, -EINVAL,
                         "--json takes standard output; give --write-scenario a file");
    *request = (struct analysis_request){ .some_trials = options->trials,
                                          .link_rate_bps = (uint64_t)rate.value };
    if (read_limits(options, &request->draft_limits, err))
        return -EINVAL;
    return options->trials ? parse_trials(options->trials, request, err) : 0;
}

/* NULL when no file is to be written. Some trials' result never replaces the whole run's. */
static const char *output_folder(const struct analyze_options *options, const char *own_folder)
{
    if (options->output)
        return options->output;
    return options->no_files || options->trials || access(own_folder, W_OK) ? NULL : own_folder;
}

/* `own_folder` is the input's, or "". */
static int save_and_print(const struct analyze_options *options, const struct result *result,
                          const char *own_folder, struct error *err)
{
    struct presentation how = { output_folder(options, own_folder), !options->output, options->json,
                                options->quiet, options->no_files };

    return present(result, how, err);
}

/* Where the scenario is to be written, or NULL. Free it. */
static char *draft_path(const struct analyze_options *options)
{
    if (options->draft.value && *options->draft.value)
        return g_strdup(options->draft.value);
    return options->draft.given
               ? g_strconcat(options->output ? options->output : ".", "/scenario.cfg", NULL)
               : NULL;
}

static int analyze_survey(const char *path, const struct analyze_options *options,
                          struct error *err)
{
    struct result result;
    int rc = options->output ? report_check_unused(options->output, err) : 0;

    if (options->trials || options->link_rate || options->draft.given)
        return error_set(err, -EINVAL,
                         "%s is the folder of a scan or a triage, which has neither "
                         "trials nor a capture",
                         path);
    if (rc || (rc = survey_result(path, &result, err)))
        return rc;
    rc = save_and_print(options, &result, path, err);
    return rc ? rc : result.status;
}

/* Several paths must all be captures. */
static int locate(const char *const *paths, struct analysis_request *request,
                  struct location *location, struct error *err)
{
    request->captures = paths;
    for (; *paths; paths++, request->capture_count++) {
        int rc = source_locate(*paths, location, err);

        if (rc)
            return rc;
        if (location->is_trace && request->captures[1])
            return error_set(err, -EINVAL,
                             "%s is a run; give one run folder, trace.h5 or set of captures. "
                             "`anytest compare` takes two runs",
                             *paths);
    }
    return 0;
}

/* The result of a whole job goes into its folder, and that of several paths needs -o. */
static int locate_application(const char *const *paths, const struct analyze_options *options,
                              struct location *location, struct error *err)
{
    *location = (struct location){ 0 };
    if (options->trials || options->link_rate)
        return error_set(err, -EINVAL,
                         "%s is an application's trace, which has neither trials nor a capture",
                         *paths);
    if (!paths[1] && g_file_test(*paths, G_FILE_TEST_IS_DIR))
        g_strlcpy(location->folder, *paths, sizeof(location->folder));
    return 0;
}

static void close_draft(struct draft **draft)
{
    draft_close(*draft);
}

static int analyze(const char *const *paths, const struct analyze_options *options,
                   struct error *err)
{
    g_autofree char *draft = draft_path(options);
    struct analysis_request request;
    struct location location;
    struct result result;
    int rc = read_options(options, &request, err);

    if (!rc && !paths[1] && survey_lies_in(*paths))
        return analyze_survey(*paths, options, err);

    __attribute__((cleanup(close_draft))) struct draft *drafted = NULL;
    bool of_application = calls_lie_in(*paths);

    if (rc || (rc = of_application ? locate_application(paths, options, &location, err)
                                   : locate(paths, &request, &location, err)))
        return rc;
    request.draft = draft ? &drafted : NULL;
    request.undrawn = !output_folder(options, location.folder);
    if (location.is_trace && (draft || options->link_rate))
        return error_set(
            err, -EINVAL, "%s is for a capture%s; a run's folder has its scenario and testbed",
            draft ? "--write-scenario" : "--link-rate", draft ? " or an application's trace" : "");
    if ((draft && (rc = draft_check_unused(draft, err))) ||
        (options->output && (rc = report_check_unused(options->output, err))) ||
        (rc = of_application ? analyze_application(paths, &request, &result, err)
                             : analyze_location(&location, request, &result, err)))
        return rc;
    if ((rc = save_and_print(options, &result, location.folder, err)) ||
        (draft && (rc = draft_write(drafted, draft, err))))
        return rc;
    if (draft && !options->json && !options->quiet)
        printf("Scenario: %s\n", draft);
    return result.status;
}

int analyze_command(int argc, char **argv, struct error *err)
{
    struct analyze_options options = { 0 };
    const char *paths[argc + OPERANDS_MAX];

    memset(paths, 0, sizeof(paths));
    if (command_line_asks_help(argc, argv))
        return print_help(usage, rows,
                          "0 no finding, 1 a finding, 2 bad usage or input, 3 no verdict");
    if (command_line_parse(&(struct command_line){ "anytest analyze", rows, (size_t)argc }, argc,
                           argv, &options, paths, err))
        return -EINVAL;
    if (options.version)
        puts("anytest-analyze " ANYTEST_VERSION);
    for (size_t i = 0; options.list_measures && analysis_measure_name(i); i++)
        puts(analysis_measure_name(i));
    if (options.version || options.list_measures)
        return EXIT_CLEAN;
    /* Of several paths, the one that follows --write-scenario is its file. */
    for (size_t i = 0; paths[1] && paths[i]; i++)
        if (paths[i] == options.draft.next_word) {
            options.draft.value = paths[i];
            memmove(&paths[i], &paths[i + 1], ((size_t)argc - i) * sizeof(*paths));
            break;
        }
    options.quiet |= text_is(options.draft.value, "-"); /* the scenario takes standard output */
    if (!paths[0])
        return error_set(err, -EINVAL,
                         "give one run folder, trace.h5 or capture; see `anytest analyze --help`");
    return analyze(paths, &options, err);
}
