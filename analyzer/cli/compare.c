#include "analyzer/cli/compare.h"

#include <errno.h>
#include <getopt.h>

#include "analyzer/analysis/analysis.h"
#include "analyzer/compare/nics.h"
#include "analyzer/compare/settings.h"
#include "analyzer/report/report.h"
#include "analyzer/source/locate.h"
#include "analyzer/verdict/comparison.h"
#include "analyzer/verdict/difference.h"

#define SEE_HELP "; see `anytest compare --help`"

struct request {
    const char *output; /* or NULL */
    bool json, help;
    struct compared runs[2];
    json_t *settings[2]; /* NULL for a capture */
    struct location locations[2];
};

static void print_help(void)
{
    printf("Usage: anytest compare A B [-o DIR] [--json]\n\n"
           "Analyzes two run folders of any command, or two captures, and sets them side by side.\n"
           "It lists the versions and settings that changed. A figure differs when its two 95%%\n"
           "intervals lie more than %g%% apart. Both runs must be on one kind of testbed.\n\n"
           "  -o, --output DIR    write result.json and report.html into DIR\n"
           "  --json              print result.json instead of the summary\n\n"
           "Exit status: 0 no difference, 1 a difference, 2 bad usage or input, 3 no verdict.\n",
           100 * DIFFERENCE_FLOOR);
}

static int parse(int argc, char **argv, struct request *request, struct error *err)
{
    static const struct option known[] = { { "output", required_argument, NULL, 'o' },
                                           { "json", no_argument, NULL, 'j' },
                                           { "help", no_argument, NULL, 'h' },
                                           { NULL, 0, NULL, 0 } };
    int letter;

    while ((letter = getopt_long(argc, argv, ":o:h", known, NULL)) != -1) {
        if (letter == ':' || (letter == 'o' && !*optarg))
            return error_set(err, -EINVAL, "-o needs a folder's name" SEE_HELP);
        if (letter == '?')
            return error_set(err, -EINVAL, "unknown option %s" SEE_HELP, argv[optind - 1]);
        if (letter == 'o')
            request->output = optarg;
        request->json |= letter == 'j';
        request->help |= letter == 'h';
    }
    if (request->help)
        return 0;
    if (argc - optind != 2)
        return error_set(err, -EINVAL, "compare needs two run folders, the earlier first" SEE_HELP);
    request->runs[0].path = argv[optind];
    request->runs[1].path = argv[optind + 1];
    return 0;
}

static int locate(const char *path, struct location *location, json_t **settings, struct error *err)
{
    int rc = source_locate(path, location, err);

    return rc || !location->is_trace ? rc : settings_read(location->file, settings, err);
}

static int analyze(struct compared *run, const struct location *location, struct error *err)
{
    struct source *source;
    int rc;

    result_open(&run->result);
    run->result.folder = location->folder;
    rc = location->is_trace ? trace_source_open(location->file, 0, UINT32_MAX, &source, err)
                            : capture_source_open(location->file, 0, &source, err);
    if (rc)
        return rc;
    rc = analysis_run(source, &run->result, err);
    source->ops->close(source);
    return rc;
}

static int check_alike(const struct request *request, struct error *err)
{
    const char *a = settings_kind(request->settings[0]), *b = settings_kind(request->settings[1]);

    if (text_is(a, b))
        return 0;
    return error_set(err, -EINVAL,
                     "%.300s is of kind %s and %.300s of kind %s; their figures would differ for "
                     "that reason alone, so compare two runs on one kind of testbed",
                     request->runs[0].path, a, request->runs[1].path, b);
}

static int present(const struct request *request, const struct result *result, struct error *err)
{
    int rc = request->output ? report_save(result, request->output, false, err) : 0;

    if (request->json)
        return report_json(result, stdout) ? error_set(err, -ENOMEM, "out of memory") : rc;
    report_terminal(result, stdout);
    if (!request->output)
        puts("\nNo report was written; add -o DIR for one with charts.");
    else if (!rc)
        printf("\nReport: %s/" REPORT_HTML_NAME "\n", request->output);
    return rc;
}

static int compare(struct request *request, struct result *result, struct error *err)
{
    struct compared *runs = request->runs;
    int rc = request->output ? report_check_unused(request->output, err) : 0;

    for (size_t i = 0; !rc && i < ARRAY_SIZE(request->runs); i++)
        rc = locate(runs[i].path, &request->locations[i], &request->settings[i], err);
    if (!rc)
        rc = check_alike(request, err);
    for (size_t i = 0; !rc && i < ARRAY_SIZE(request->runs); i++)
        rc = analyze(&runs[i], &request->locations[i], err);
    if (rc)
        return rc;
    result_open(result);
    json_t *changes = arena_json(settings_changed(request->settings[0], request->settings[1]));
    json_t *nics =
        arena_json(nics_compare(runs[0].result.sections, runs[1].result.sections, changes));

    result_section(result, "packets",
                   json_deep_copy(json_object_get(runs[1].result.sections, "packets")));
    comparison_conclude((struct comparison){ &runs[0], &runs[1], changes, nics, NULL }, result);
    rc = present(request, result, err);
    return rc ? rc : result->status;
}

int compare_command(int argc, char **argv, struct error *err)
{
    struct request request = { 0 };
    struct result result = { 0 };
    int rc = parse(argc, argv, &request, err);

    if (!rc && request.help)
        print_help();
    else if (!rc)
        rc = compare(&request, &result, err);
    for (size_t i = 0; i < ARRAY_SIZE(request.runs); i++) {
        json_decref(request.settings[i]);
    }
    return rc;
}
