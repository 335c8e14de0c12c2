#include "analyzer/cli/options.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>

#include "common/config/units.h"

#define SEE_HELP "; see `anytest analyze --help`"

void options_print_help(FILE *out)
{
    fputs(
        "Usage: anytest analyze PATH [-o DIR] [--json] [--quiet] [--trials FROM..TO] "
        "[--no-files]\n"
        "                            [--link-rate RATE] [--write-scenario [FILE]]\n\n"
        "Analyzes a run folder, a trace.h5, or a pcap or pcapng capture (- is standard input).\n"
        "A run's result.json and report.html go into its folder; a capture's need -o.\n\n"
        "  -o, --output DIR    write them into DIR, which must not hold an earlier result\n"
        "  --json              print result.json instead of the summary\n"
        "  --quiet             print no summary\n"
        "  --trials FROM..TO   only these trials, counted from 0; files are written only with -o\n"
        "  --no-files          write no file\n"
        "  --link-rate RATE    of the captured link, such as 100Gbps; it makes pause times exact\n"
        "  --write-scenario [FILE]\n"
        "                      draft a scenario of the capture's traffic into a new FILE (- is\n"
        "                      standard output); by default scenario.cfg, here or in DIR\n"
        "  --live              watch a running pipeline instead; see `anytest watch --help`\n"
        "  --list-measures     print the measures that a scenario can name\n"
        "  --help, --version\n\n"
        "Exit status: 0 no finding, 1 a finding, 2 bad usage or input, 3 no verdict.\n",
        out);
}

/* Returns what follows the number, or NULL. */
static const char *parse_index(const char *text, uint32_t *index)
{
    unsigned long long value;
    char *end;

    if (!isdigit((unsigned char)*text))
        return NULL;
    value = strtoull(text, &end, 10);
    *index = (uint32_t)value;
    return value <= UINT32_MAX ? end : NULL;
}

static int parse_trials(const char *text, struct options *options, struct error *err)
{
    const char *rest = parse_index(text, &options->first_trial);

    options->some_trials = true;
    options->last_trial = options->first_trial;
    if (rest && strncmp(rest, "..", 2) == 0)
        rest = parse_index(rest + 2, &options->last_trial);
    if (!rest || *rest || options->last_trial < options->first_trial)
        return error_set(err, -EINVAL, "--trials is \"%s\"; give one trial or a range, as in 0..3",
                         text);
    return 0;
}

static int parse_link_rate(const char *text, struct options *options, struct error *err)
{
    struct quantity rate;

    if (units_parse(UNITS_RATE, text, &rate) || !(rate.value >= 1e6 && rate.value <= 1e14))
        return error_set(err, -EINVAL, "--link-rate is \"%s\"; give a rate such as 100Gbps", text);
    options->link_rate_bps = (uint64_t)rate.value;
    return 0;
}

static int take_option(int letter, const char *word, struct options *options, struct error *err)
{
    const char *value = optarg ? optarg : "";

    switch (letter) {
    case 'o':
        options->output = value;
        return *value ? 0 : error_set(err, -EINVAL, "-o needs a folder's name");
    case 't':
        return parse_trials(value, options, err);
    case 'r':
        return parse_link_rate(value, options, err);
    case 'w':
        options->draft = true;
        options->draft_path = optarg;
        return 0;
    case 'j':
        options->json = true;
        return 0;
    case 'q':
        options->quiet = true;
        return 0;
    case 'n':
        options->no_files = true;
        return 0;
    case 'h':
        options->task = TASK_HELP;
        return 0;
    case 'v':
        options->task = TASK_VERSION;
        return 0;
    case 'l':
        options->task = TASK_LIST_MEASURES;
        return 0;
    case ':':
        return error_set(err, -EINVAL, "%s needs a value" SEE_HELP, word);
    default:
        if (optopt && strncmp(word, "--", 2) != 0)
            return error_set(err, -EINVAL, "unknown option -%c" SEE_HELP, optopt);
        return error_set(err, -EINVAL, "unknown option %s" SEE_HELP, word);
    }
}

int options_parse(int argc, char **argv, struct options *options, struct error *err)
{
    static const struct option known[] = {
        { "output", required_argument, NULL, 'o' },
        { "trials", required_argument, NULL, 't' },
        { "link-rate", required_argument, NULL, 'r' },
        { "write-scenario", optional_argument, NULL, 'w' },
        { "json", no_argument, NULL, 'j' },
        { "quiet", no_argument, NULL, 'q' },
        { "no-files", no_argument, NULL, 'n' },
        { "help", no_argument, NULL, 'h' },
        { "list-measures", no_argument, NULL, 'l' },
        { "version", no_argument, NULL, 'v' },
        { NULL, 0, NULL, 0 },
    };
    const char *after_draft = NULL;
    int letter, rc;

    *options = (struct options){ .last_trial = UINT32_MAX };
    while ((letter = getopt_long(argc, argv, ":o:qh", known, NULL)) != -1) {
        if ((rc = take_option(letter, argv[optind - 1], options, err)))
            return rc;
        if (letter == 'w' && !optarg)
            after_draft = argv[optind];
    }
    if (options->task != TASK_ANALYZE)
        return 0;
    /* Of two paths, the one that follows --write-scenario is its file. */
    if (argc - optind == 2 && argv[optind] == after_draft)
        options->draft_path = argv[optind++];
    else if (argc - optind == 2 && argv[optind + 1] == after_draft)
        options->draft_path = argv[--argc];
    if (argc - optind != 1)
        return error_set(err, -EINVAL, "give one run folder, trace.h5 or capture" SEE_HELP);
    if (options->output && options->no_files)
        return error_set(err, -EINVAL, "-o asks for files and --no-files for none; give only one");
    if (options->json && options->draft_path && strcmp(options->draft_path, "-") == 0)
        return error_set(err, -EINVAL,
                         "--json takes standard output; give --write-scenario a file");
    options->path = argv[optind];
    return 0;
}
