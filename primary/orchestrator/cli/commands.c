#include "primary/orchestrator/cli/commands.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/config/config.h"
#include "common/util/paths.h"
#include "primary/orchestrator/agent/agent.h"
#include "primary/orchestrator/cli/options.h"
#include "primary/orchestrator/run/analysis.h"
#include "primary/orchestrator/system/build.h"

struct command {
    const char *name, *operands;
    const char *summary; /* NULL: internal */
    const char *help;    /* NULL: the program that it runs answers --help */
    bool experiment;     /* it takes the options of options.h */
    int (*run)(int argc, char **argv, struct error *err);
};

static int command_analyze(int argc, char **argv, struct error *err)
{
    char path[PATH_MAX];

    (void)argc;
    if (paths_program(ANALYZER_PROGRAM, path, err))
        return EXIT_NO_VERDICT;
    argv[0] = path;
    execv(path, argv);
    return error_set(err, EXIT_NO_VERDICT, "cannot start %s: %s", path, strerror(errno));
}

/* A command of the analyzer's, which `flag` selects. */
static int hand_over(char *flag, int argc, char **argv, struct error *err)
{
    char **words = calloc((size_t)argc + 2, sizeof(*words));

    if (!words)
        return error_set(err, EXIT_NO_VERDICT, "out of memory");
    memcpy(words + 1, argv, (size_t)argc * sizeof(*words));
    words[1] = flag;
    int status = command_analyze(argc + 1, words, err);

    free(words);
    return status;
}

static int command_compare(int argc, char **argv, struct error *err)
{
    return hand_over("--compare", argc, argv, err);
}

static int command_export(int argc, char **argv, struct error *err)
{
    return hand_over("--export", argc, argv, err);
}

static int command_watch(int argc, char **argv, struct error *err)
{
    return hand_over("--live", argc, argv, err);
}

static int command_host(int argc, char **argv, struct error *err)
{
    if (argc == 2 && strcmp(argv[1], "--build") == 0) {
        puts(build_identity());
        return EXIT_CLEAN;
    }
    return options_refuse_rest(argc, argv, 1, err) ? EXIT_USAGE : agent_serve();
}

static int command_help(int argc, char **argv, struct error *err);

static const struct command commands[] = {
    { "run", "SCENARIO [OPTION]...", "run one experiment and report what it measured",
      "Runs a scenario on a testbed, records every packet, and analyzes the trace. SCENARIO is a\n"
      "name from `anytest list`, or a file. Ctrl-C stops the traffic and reports on what was\n"
      "recorded; a second Ctrl-C hurries.\n",
      true, command_run },
    { "diagnose", "[--symptom S]", "name the device at fault, and what triggers the fault",
      "Runs the gates, measures every NIC and the switch alone and at scale, tries for the "
      "symptom\n"
      "end to end, and narrows each fault down to the fewest senders and QPs and the least MTU "
      "that\n"
      "show it. A symptom limits it to the parameters that can cause that symptom.\n",
      true, command_diagnose },
    { "fingerprint", "[--role np|rp|cp]", "measure the devices' hidden parameters",
      "Runs the gates, then chooses trials from what it has seen so far, and reports each "
      "parameter\n"
      "with a 95% interval, or why the wire could not show it. Without --role it measures every\n"
      "role that the testbed has.\n",
      true, command_fingerprint },
    { "suite", "NAME --testbed T", "run a list of tests, to gate a change",
      "Runs each test of a suite on every NIC of its role, and repeats one that misses, to tell a\n"
      "fault from noise. NAME is a suite from `anytest list`, or a file. It also writes "
      "junit.xml.\n"
      "It has no default testbed.\n",
      true, command_suite },
    { "sweep", "SCENARIO --vary K=V,..", "run a scenario at many values of some keys",
      "Runs one trial for each combination of the values, at most 500, and writes a table, charts\n"
      "and sweep.csv. Values are a list (flows.qps=1,4,16) or a range (2us..8us), which may have "
      "a\n"
      "step (10%..90%:20%) or a factor (1..256:x4).\n",
      true, command_sweep },
    { "compare", "A B [-o DIR] [--json]", "set two runs side by side", NULL, false,
      command_compare },
    { "analyze", "PATH [-o DIR] [--json]", "analyze a run folder, trace.h5, pcap or pcapng", NULL,
      false, command_analyze },
    { "export", "RUN --FORM PATH", "write a run as CSV, one HDF5 file or a vendor's bundle", NULL,
      false, command_export },
    { "collect", "RUN", "fetch the records that a run left on its hosts",
      "A host that dropped out of a run keeps the records that had not reached the run's folder.\n"
      "This fetches them, removes them there, and sends no traffic. It also merges the frames of\n"
      "a --pcap run that was stopped before it could.\n\n"
      "  --testbed T       reach the hosts as T says, and not as the run's own testbed did\n"
      "  --set KEY=VALUE   change a testbed key; repeatable\n",
      false, command_collect },
    { "watch", "[--name N] [--json]", "show a running pipeline's traffic and health", NULL, false,
      command_watch },
    { "stats", "[FILTER] [--name N]", "print a running pipeline's counters",
      "Prints what was sent, received and dropped, the timeouts and the state, by port, NIC, peer\n"
      "and stage, since the pipeline started. FILTER is part of the name of a section (peers), of\n"
      "a row (tx0, 198.18.0.2) or of a counter (drops), and shows every count that it matches.\n\n"
      "  --name NAME       the run's --name; not needed while only one is running\n"
      "  --json            print them as JSON\n"
      "  --zero            afterwards, count what was shown from 0; the trace is not affected\n",
      false, command_stats },
    { "stage", "VERB [STAGE] --name N", "list, stop, start or restart a pipeline's stages",
      "VERB is list, stop, start or restart. STAGE is tx, rx (lane 0; tx1 is lane 1's), verbs or\n"
      "logger; without one it means all. The ports stay up, and a stage that was stopped stays so\n"
      "until it is started. `stop primary` ends a pipeline that was started by hand.\n\n"
      "  --name NAME       the --name of the run, or of the primary\n"
      "  --json            print the stages as JSON\n",
      false, command_stage },
    { "doctor", "[--testbed T]", "check the hosts and paths of a testbed, or draft one",
      "Checks each host's programs, hugepages, locked memory, cores, drivers, IOMMU, links, MTU "
      "and\n"
      "GIDs, then sends a few small packets to see that RoCE passes both ways. It changes no "
      "setting,\n"
      "and gives the remedy for each failure. Exit status 1 means that a check failed.\n",
      true, command_doctor },
    { "list", "", "list the shipped scenarios, suites and testbeds",
      "Lists the shipped scenarios, each with the question that it answers, the suites and the\n"
      "testbeds.\n",
      false, command_list },
    { "help", "[COMMAND | keys]", "explain a command, or every scenario and testbed key",
      "Explains a command. `anytest help keys` lists every key of scenarios and testbeds with its\n"
      "type and default; with --markdown it prints them as the manual's reference page.\n",
      false, command_help },
    { "host", "", NULL,
      "Internal: supervises one host's stages for an orchestrator, which speaks JSON lines on\n"
      "standard input and output. With --build it prints the identity of this build.\n",
      false, command_host },
};

static void print_overview(FILE *out)
{
    fputs("Anytest tests the NICs and switches of a RoCEv2 network.\n\n"
          "Usage: anytest COMMAND [ARGUMENT]...\n\n",
          out);
    for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
        if (commands[i].summary)
            fprintf(out, "  %-11s %-23s %s\n", commands[i].name, commands[i].operands,
                    commands[i].summary);
    }
    fputs("\n  anytest COMMAND --help   lists a command's options\n"
          "  anytest --version        prints the version\n\n"
          "Exit status: 0 no finding, 1 a finding, 2 bad usage or input, 3 no verdict.\n"
          "To try it with no hardware: anytest run np/cnp-line-rate\n",
          out);
}

static int print_help(const struct command *command, struct error *err)
{
    if (!command->help)
        return command->run(2, (char *[]){ "", "--help", NULL }, err);
    printf("Usage: anytest %s%s%s\n\n%s", command->name, *command->operands ? " " : "",
           command->operands, command->help);
    if (command->experiment)
        options_print_help(stdout, command->name);
    return EXIT_CLEAN;
}

/* `others` are further words, up to NULL, that would have been right in its place. */
static const struct command *find(const char *name, const char *const *others, struct error *err)
{
    struct nearest nearest = { .wanted = name };

    for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
        if (strcmp(name, commands[i].name) == 0)
            return &commands[i];
        if (commands[i].summary)
            nearest_offer(&nearest, commands[i].name);
    }
    for (; *others; others++)
        nearest_offer(&nearest, *others);
    options_explain_unknown(&nearest, "anytest", err);
    return NULL;
}

static int command_help(int argc, char **argv, struct error *err)
{
    if (argc == 1) {
        print_overview(stdout);
        return EXIT_CLEAN;
    }
    bool keys = strcmp(argv[1], "keys") == 0;
    bool markdown = keys && argc > 2 && strcmp(argv[2], "--markdown") == 0;

    if (options_refuse_rest(argc, argv, markdown ? 3 : 2, err))
        return EXIT_USAGE;
    if (keys) {
        config_print_reference(stdout, markdown);
        return EXIT_CLEAN;
    }
    const struct command *command = find(argv[1], (const char *[]){ "keys", NULL }, err);

    return command ? print_help(command, err) : EXIT_USAGE;
}

static bool is_help(const char *word)
{
    return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0;
}

int commands_dispatch(int argc, char **argv, struct error *err)
{
    if (argc < 1) {
        print_overview(stderr);
        return EXIT_USAGE;
    }
    if (is_help(argv[0]))
        return command_help(argc, argv, err);
    if (strcmp(argv[0], "--version") == 0) {
        puts("anytest " ANYTEST_VERSION);
        return EXIT_CLEAN;
    }
    const struct command *command =
        find(argv[0], (const char *[]){ "--help", "--version", NULL }, err);

    if (!command)
        return EXIT_USAGE;
    for (int i = 1; i < argc && strcmp(argv[i], "--") != 0; i++) {
        if (is_help(argv[i]))
            return print_help(command, err);
    }
    return command->run(argc, argv, err);
}
