#include "primary/orchestrator/cli/commands.h"

#include <errno.h>
#include <glib.h>
#include <unistd.h>

#include "common/config/findings_reference.h"
#include "common/protocol/probe.h"
#include "common/util/paths.h"
#include "primary/orchestrator/agent/agent.h"
#include "primary/orchestrator/run/analysis.h"
#include "primary/orchestrator/system/build.h"
#include "primary/orchestrator/triage/triage.h"

static int print_shipped(const char *heading, enum config_part part, struct error *err)
{
    g_autofree struct config_summary *list = NULL;
    size_t count, width = 0;
    int rc = config_shipped(part, &list, &count, err);

    if (rc)
        return rc;
    for (size_t i = 0; i < count; i++)
        width = max_u64(width, strlen(list[i].name));
    puts(heading);
    for (size_t i = 0; i < count; i++)
        printf("  %-*s  %s\n", (int)width, list[i].name, list[i].text);
    return 0;
}

static int list(const struct options *options, struct error *err)
{
    (void)options;
    if (print_shipped("Scenarios (anytest run SCENARIO):", CONFIG_SCENARIO, err) ||
        print_shipped("\nSuites (anytest suite NAME --testbed T):", CONFIG_SUITE, err) ||
        print_shipped("\nTestbeds (--testbed T):", CONFIG_TESTBED, err))
        return EXIT_NO_VERDICT;
    return EXIT_CLEAN;
}

/* Hands over to another of our programs. `first` is NULL or a word; `rest` ends with NULL. */
static int become(const char *program, const char *first, char **rest, struct error *err)
{
    g_autoptr(GArray) words = g_array_new(true, false, sizeof(char *));
    char path[PATH_MAX];

    if (paths_program(program, path, err))
        return EXIT_NO_VERDICT;
    g_array_append_vals(words, (const char *[]){ path, first }, first ? 2 : 1);
    g_array_append_vals(words, rest, g_strv_length(rest));
    execv(path, (char **)(void *)words->data);
    return error_set(err, EXIT_NO_VERDICT, "cannot start %s: %s", path, strerror(errno));
}

static int host(const struct options *options, struct error *err)
{
    if (options->probe)
        return become(PROBE_PROGRAM, options->probe, (char *[]){ NULL }, err);
    if (options->counters)
        live_serve(options->counters);
    else if (options->build)
        puts(build_identity());
    else
        return agent_serve();
    return EXIT_CLEAN;
}

static int help(const struct options *options, struct error *err);

static const struct command command_list = {
    "list", "", "list the shipped scenarios, suites and testbeds",
    "Lists the shipped scenarios, each with the question that it answers, the suites and the\n"
    "testbeds.\n",
    .run = list
};

static const struct command command_help = {
    "help",
    "[COMMAND | TOPIC]",
    "explain a command, or the topic keys or findings",
    "Explains a command. `anytest help keys` lists every key of scenarios and testbeds with its\n"
    "type and default. `anytest help findings` lists the devices' parameters and checks.\n",
    (const struct option_row[]){ { "markdown", 0, NULL, OPTIONS(markdown),
                                   "print the topic as the manual's reference page" },
                                 { 0 } },
    .operands_max = 1,
    .run = help
};

static const struct command command_host = {
    "host",
    "",
    NULL,
    "Internal: supervises one host's stages for an orchestrator, which speaks JSON lines on\n"
    "standard input and output.\n",
    (const struct option_row[]){
        { "build", 0, NULL, OPTIONS(build), "print the identity of this build" },
        { "probe", 0, "NODE", OPTIONS(probe), "serve a scan instead, under that name" },
        { "counters", 0, "NODE", OPTIONS(counters), "serve a triage instead, under that name" },
        { 0 } },
    .run = host
};

/* clang-format off */
static const struct command *const commands[] = {
    &command_run, &command_triage, &command_scan, &command_trace, &command_replay,
    &command_diagnose, &command_fingerprint, &command_whatif, &command_suite,
    &command_sweep,
    &(struct command){ "compare", "A B [-o DIR] [--json]", "set two runs side by side",
                       .analyzer_flag = "--compare" },
    &(struct command){ "analyze", "PATH [-o DIR] [--json]",
                       "analyze a run, an application's trace, or a capture", .analyzer_flag = "" },
    &(struct command){ "export", "RUN --FORM PATH",
                       "write a run as CSV, one HDF5 file or a vendor's bundle",
                       .analyzer_flag = "--export" },
    &command_collect,
    &(struct command){ "watch", "[--name N] [--json]",
                       "show a running pipeline's traffic and health", .analyzer_flag = "--live" },
    &command_stats, &command_stage, &command_doctor, &command_list, &command_help, &command_host,
};
/* clang-format on */

static int exec_analyzer(const struct command *command, char **arguments, struct error *err)
{
    const char *flag = command->analyzer_flag;

    return become(ANALYZER_PROGRAM, *flag ? flag : NULL, arguments, err);
}

static void print_overview(FILE *out)
{
    fputs("Anytest tests the NICs and switches of a RoCEv2 network.\n\n"
          "Usage: anytest COMMAND [ARGUMENT]...\n\n",
          out);
    for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
        if (commands[i]->summary)
            fprintf(out, "  %-11s %-23s %s\n", commands[i]->name, commands[i]->usage,
                    commands[i]->summary);
    fputs("\n  anytest COMMAND --help   lists a command's options\n"
          "  anytest --version        prints the version\n\n"
          "Exit status: 0 no finding, 1 a finding, 2 bad usage or input, 3 no verdict.\n"
          "To try it with no hardware: anytest run np/cnp-line-rate\n",
          out);
}

static int print_help(const struct command *command, struct error *err)
{
    if (command->analyzer_flag)
        return exec_analyzer(command, (char *[]){ "--help", NULL }, err);
    printf("Usage: anytest %s%s%s\n\n%s%s", command->name, *command->usage ? " " : "",
           command->usage, command->help, command->options ? "\n" : "");
    command_line_print_options(stdout, command->options);
    return EXIT_CLEAN;
}

/* `others` are further words, up to NULL, that would have been right in its place. */
static const struct command *find(const char *name, const char *const *others, struct error *err)
{
    struct suggestion nearest = { .wanted = name };

    for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
        if (text_is(name, commands[i]->name))
            return commands[i];
        if (commands[i]->summary)
            suggestion_offer(&nearest, commands[i]->name);
    }
    for (; *others; others++)
        suggestion_offer(&nearest, *others);
    command_line_refuse_unknown(&nearest, "anytest", err);
    return NULL;
}

static int help(const struct options *options, struct error *err)
{
    const char *subject = options->operands[0];
    const struct command *command;

    if (text_is(subject, "keys"))
        config_print_reference(stdout, options->markdown);
    else if (text_is(subject, "findings"))
        findings_print_reference(stdout, options->markdown);
    else if (options->markdown)
        return error_set(err, EXIT_USAGE,
                         "--markdown goes with `anytest help keys` or `anytest help findings`");
    else if (!subject)
        print_overview(stdout);
    else if ((command = find(subject, (const char *[]){ "keys", "findings", NULL }, err)))
        return print_help(command, err);
    else
        return EXIT_USAGE;
    return EXIT_CLEAN;
}

static int parse_and_run(const struct command *command, int argc, char **argv, struct error *err)
{
    struct command_line line = { textf("anytest %s", command->name), command->options,
                                 command->operands_max };
    g_autofree const char **operands = g_new0(const char *, (size_t)argc + OPERANDS_MAX);
    struct options options = { .all_operands = operands };

    if (command_line_parse(&line, argc, argv, &options, operands, err))
        return EXIT_USAGE;
    memcpy(options.operands, operands, sizeof(options.operands));
    if (text_is(options.operands[0], "-") && text_is(options.testbed, "-"))
        return error_set(err, EXIT_USAGE,
                         "standard input can give the scenario or the testbed, not both");
    if (options.resume && (!options.folder || options.attach))
        return error_set(err, EXIT_USAGE,
                         "--resume needs -o with the interrupted run's folder, and no --attach");
    if (options.name && runtime_locate(options.name, &(struct runtime){ 0 }, err))
        return EXIT_USAGE;
    if (command->loads_scenarios && analysis_measures(&options.measures, err))
        return EXIT_NO_VERDICT;
    int status = command->run(&options, err);

    free(options.measures);
    return status;
}

int commands_dispatch(int argc, char **argv, struct error *err)
{
    if (argc < 1) {
        print_overview(stderr);
        return EXIT_USAGE;
    }
    if (text_is(argv[0], "--help") || text_is(argv[0], "-h"))
        return parse_and_run(&command_help, argc, argv, err);
    if (text_is(argv[0], "--version")) {
        puts("anytest " ANYTEST_VERSION);
        return EXIT_CLEAN;
    }
    const struct command *command =
        find(argv[0], (const char *[]){ "--help", "--version", NULL }, err);

    if (!command)
        return EXIT_USAGE;
    if (command_line_asks_help(argc, argv))
        return print_help(command, err);
    return command->analyzer_flag ? exec_analyzer(command, argv + 1, err)
                                  : parse_and_run(command, argc, argv, err);
}
