#include "primary/orchestrator/cli/options.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/util/runtime.h"

enum option_kind {
    OPTION_TEXT,
    OPTION_SET,
    OPTION_VARY,
    OPTION_SWITCH
};

struct option_row {
    const char *flag, *value;
    enum option_kind kind;
    size_t offset;
    const char *help;
    const char *command; /* those that take it; NULL: all */
};

#define MEASURING "run sweep suite fingerprint diagnose"

static const struct option_row rows[] = {
    { "--role", "ROLE", OPTION_TEXT, offsetof(struct options, role),
      "only the receiver NIC (np), the sender NIC (rp) or the switch (cp)",
      "fingerprint diagnose" },
    { "--device", "NIC", OPTION_TEXT, offsetof(struct options, device),
      "of the NICs, test only this one: its name in the testbed, or HOST/NAME", "diagnose suite" },
    { "--symptom", "S", OPTION_TEXT, offsetof(struct options, symptom),
      "collapse, unfairness or latency (default: look for any fault)", "diagnose" },
    { "--vary", "KEY=VALUES", OPTION_VARY, 0,
      "A,B,C or FROM..TO[:STEP], for any key that --set takes; repeatable", "sweep" },
    { "--baseline", "DIR", OPTION_TEXT, offsetof(struct options, baseline),
      "an earlier run of the suite; a figure that has moved since is a regression", "suite" },
    { "--testbed", "T", OPTION_TEXT, offsetof(struct options, testbed),
      "the hosts to check: a shipped name or a file (default: this machine)", "doctor" },
    { "--no-traffic", "", OPTION_SWITCH, offsetof(struct options, no_traffic),
      "check the hosts, but probe no path", "doctor" },
    { "--json", "", OPTION_SWITCH, offsetof(struct options, json), "print the checks as JSON",
      "doctor" },
    { "--write-testbed", "", OPTION_SWITCH, offsetof(struct options, write_testbed),
      "print a draft testbed instead; sends no RoCE", "doctor" },
    { "--hosts", "A,B,C", OPTION_TEXT, offsetof(struct options, hosts),
      "the draft's hosts, the tester first (default: localhost)", "doctor" },
    { "--launcher", "L", OPTION_TEXT, offsetof(struct options, launcher),
      "ssh, slurm or local: how those are reached (default: ssh)", "doctor" },
    { "-o", "PATH", OPTION_TEXT, offsetof(struct options, folder),
      "a new file for the draft, or a new folder to keep the probes' trace in", "doctor" },
    { "--testbed", "T", OPTION_TEXT, offsetof(struct options, testbed),
      "where to run: a shipped name or a file (required; model is a simulation)", "suite" },
    { "--testbed", "T", OPTION_TEXT, offsetof(struct options, testbed),
      "where to run: a shipped name or a file (default: model, a simulation)", NULL },
    { "--set", "KEY=VALUE", OPTION_SET, 0,
      "change a scenario or testbed key (see `anytest help keys`); repeatable", NULL },
    { "-o", "DIR", OPTION_TEXT, offsetof(struct options, folder),
      "a new or empty folder for the results (default: one under runs/)", NULL },
    { "--resume", "", OPTION_SWITCH, offsetof(struct options, resume),
      "go on with the interrupted run of this same command in the folder of -o",
      "sweep suite fingerprint diagnose" },
    { "--name", "NAME", OPTION_TEXT, offsetof(struct options, name),
      "names the run's processes and hugepage files (default: a fresh name)", MEASURING },
    { "--attach", "", OPTION_SWITCH, offsetof(struct options, attach),
      "use the pipeline called --name, which was started by hand, and its testbed", MEASURING },
    { "--check-recording", "", OPTION_SWITCH, offsetof(struct options, check_recording),
      "run the trial with and without a record for each packet, and compare", "run" },
    { "--pcap", "", OPTION_SWITCH, offsetof(struct options, pcap),
      "also write the frames sent and received to frames.pcapng, for Wireshark", MEASURING },
    { "--dry-run", "", OPTION_SWITCH, offsetof(struct options, dry_run),
      "check the input and print what would be sent; send nothing", NULL },
};

static bool takes(const char *command, const struct option_row *row)
{
    return !row->command || strstr(row->command, command);
}

void options_explain_unknown(const struct nearest *nearest, const char *where, struct error *err)
{
    const char *kind = nearest->wanted[0] == '-' ? "option" : "command";

    if (nearest->best[0])
        error_format(err, "unknown %s \"%s\"; did you mean \"%s\"?", kind, nearest->wanted,
                     nearest->best);
    else
        error_format(err, "unknown %s \"%s\"; `%s --help` lists them", kind, nearest->wanted,
                     where);
}

int options_refuse_rest(int argc, char **argv, int used, struct error *err)
{
    if (argc <= used)
        return 0;
    return error_set(err, -EINVAL, "unexpected argument \"%s\"; see `anytest %s --help`",
                     argv[used], argv[0]);
}

/* `value` becomes what is attached to the flag, as in --name=x and -ox, or NULL. */
static const struct option_row *find_row(const char *command, const char *word, const char **value)
{
    for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
        size_t length = strlen(rows[i].flag);

        if (!takes(command, &rows[i]) || strncmp(word, rows[i].flag, length) != 0)
            continue;
        const char *rest = word + length;

        if (!*rest || *rest == '=' || rows[i].flag[1] != '-') {
            *value = *rest ? rest + (*rest == '=') : NULL;
            return &rows[i];
        }
    }
    return NULL;
}

void options_print_help(FILE *out, const char *command)
{
    const char *value;

    fputc('\n', out);
    for (size_t i = 0; i < ARRAY_SIZE(rows); i++)
        if (find_row(command, rows[i].flag, &value) == &rows[i])
            fprintf(out, "  %s %-*s %s\n", rows[i].flag, 17 - (int)strlen(rows[i].flag),
                    rows[i].value, rows[i].help);
}

bool options_takes(const char *command, const char *flag)
{
    const char *value;

    return find_row(command, flag, &value);
}

static int refuse_flag(const char *command, const char *word, struct error *err)
{
    char flag[128], where[64];

    snprintf(flag, sizeof(flag), "%.*s", (int)strcspn(word, "="), word);
    snprintf(where, sizeof(where), "anytest %s", command);
    struct nearest nearest = { .wanted = flag };

    for (size_t i = 0; i < ARRAY_SIZE(rows); i++)
        if (takes(command, &rows[i]))
            nearest_offer(&nearest, rows[i].flag);
    nearest_offer(&nearest, "--help");
    options_explain_unknown(&nearest, where, err);
    return -EINVAL;
}

static int store(const struct option_row *row, const char *value, struct options *options,
                 struct error *err)
{
    void *field = (char *)options + row->offset;

    if (row->kind == OPTION_SWITCH) {
        *(bool *)field = true;
        return value ? error_set(err, -EINVAL, "%s takes no value", row->flag) : 0;
    }
    if (!value || !*value)
        return error_set(err, -EINVAL, "%s needs a value: %s %s", row->flag, row->flag, row->value);
    if (row->kind == OPTION_SET)
        options->sets[options->set_count++] = value;
    else if (row->kind == OPTION_VARY)
        options->varies[options->vary_count++] = value;
    else
        *(const char **)field = value;
    return 0;
}

/* Moves `at` on if the flag takes the next word. */
static int parse_flag(int argc, char **argv, int *at, struct options *options, struct error *err)
{
    const char *value;
    const struct option_row *row = find_row(argv[0], argv[*at], &value);

    if (!row)
        return refuse_flag(argv[0], argv[*at], err);
    /* In `-o --dry-run` the value was forgotten, and traffic is the last thing wanted. */
    if (!value && row->kind != OPTION_SWITCH && *at + 1 < argc &&
        strncmp(argv[*at + 1], "--", 2) != 0)
        value = argv[++*at];
    return store(row, value, options, err);
}

int options_parse(int argc, char **argv, struct options *options, struct error *err)
{
    bool flags_ended = false;
    int rc = 0;

    *options = (struct options){ .sets = calloc((size_t)argc, sizeof(*options->sets)) };
    options->varies = calloc((size_t)argc, sizeof(*options->varies));
    if (!options->sets || !options->varies)
        return error_set(err, -ENOMEM, "out of memory");
    for (int i = 1; !rc && i < argc; i++) {
        if (!flags_ended && strcmp(argv[i], "--") == 0)
            flags_ended = true;
        else if (!flags_ended && argv[i][0] == '-' && argv[i][1])
            rc = parse_flag(argc, argv, &i, options, err);
        else if (options->operand)
            rc = options_refuse_rest(argc, argv, i, err);
        else
            options->operand = argv[i];
    }
    if (options->pcap)
        options->sets[options->set_count++] = "tester.pcap=true";
    if (!rc && options->operand && options->testbed && !strcmp(options->operand, "-") &&
        !strcmp(options->testbed, "-"))
        return error_set(err, -EINVAL,
                         "standard input can give the scenario or the testbed, not both");
    if (!rc && options->resume && (!options->folder || options->attach))
        return error_set(err, -EINVAL,
                         "--resume needs -o with the interrupted run's folder, and no --attach");
    return !rc && options->name ? runtime_locate(options->name, &(struct runtime){ 0 }, err) : rc;
}

void options_free(struct options *options)
{
    free(options->sets);
    free(options->varies);
    options->sets = options->varies = NULL;
}
