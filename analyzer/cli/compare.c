/* anytest compare */
#include <errno.h>

#include "analyzer/analysis/location.h"
#include "analyzer/cli/commands.h"
#include "analyzer/compare/settings.h"
#include "analyzer/report/report.h"
#include "analyzer/verdict/comparison.h"

struct compare_options {
    const char *output;
    bool json;
};

static const struct option_row rows[] = {
    { "output", 'o', "DIR", OPTION(struct compare_options, output),
      "write result.json and report.html into DIR" },
    { "json", 0, NULL, OPTION(struct compare_options, json),
      "print result.json instead of the summary" },
    { 0 },
};

#define USAGE                                                                                      \
    "anytest compare A B [-o DIR] [--json]\n\n"                                                    \
    "Analyzes two run folders of any command, or two captures, and sets them side by side.\n"      \
    "It lists the versions and settings that changed. A figure differs when its two 95%%\n"        \
    "intervals lie more than %g%% apart. Both runs must be on one kind of testbed."

static int compare(const char **paths, const struct compare_options *options, struct error *err)
{
    struct compared runs[2] = { { .path = paths[0] }, { .path = paths[1] } };
    struct location locations[2];
    json_t *settings[2] = { NULL }; /* a capture has none */
    struct result result;
    int rc = options->output ? report_check_unused(options->output, err) : 0;

    for (size_t i = 0; !rc && i < 2; i++) {
        if (!(rc = source_locate(paths[i], &locations[i], err)) && locations[i].is_trace)
            rc = settings_read(locations[i].file, &settings[i], err);
        arena_json(settings[i]);
    }
    if (!rc && !text_is(settings_kind(settings[0]), settings_kind(settings[1])))
        rc = error_set(err, -EINVAL,
                       "%.300s is of kind %s and %.300s of kind %s; their figures would differ for "
                       "that reason alone, so compare two runs on one kind of testbed",
                       paths[0], settings_kind(settings[0]), paths[1], settings_kind(settings[1]));
    for (size_t i = 0; !rc && i < 2; i++)
        rc = analyze_location(&locations[i], (struct analysis_request){ 0 }, &runs[i].result, err);
    if (rc)
        return rc;
    result_open(&result);
    json_t *changes = arena_json(settings_changed(settings[0], settings[1]));
    json_t *nics = arena_json(settings_compare_nics(&runs[0].result, &runs[1].result, changes));

    /* The sections that every result has, such as the counts of packets, are the later run's. */
    json_object_update_existing(result.sections, runs[1].result.sections);
    comparison_conclude((struct comparison){ &runs[0], &runs[1], changes, nics, NULL }, &result);
    rc = present(&result, (struct presentation){ options->output, .json = options->json }, err);
    return rc ? rc : result.status;
}

int compare_command(int argc, char **argv, struct error *err)
{
    struct compare_options options = { 0 };
    const char *paths[OPERANDS_MAX];

    if (command_line_asks_help(argc, argv))
        return print_help(textf(USAGE, 100 * DIFFERENCE_FLOOR), rows,
                          "0 no difference, 1 a difference, 2 bad usage or input, 3 no verdict");
    if (command_line_parse(&(struct command_line){ "anytest compare", rows, 2 }, argc, argv,
                           &options, paths, err))
        return -EINVAL;
    if (!paths[1])
        return error_set(
            err, -EINVAL,
            "compare needs two run folders, the earlier first; see `anytest compare --help`");
    return compare(paths, &options, err);
}
