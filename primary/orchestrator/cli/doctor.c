/* anytest doctor: checks every host and path of a testbed, or drafts one. */
#include <errno.h>
#include <glib.h>
#include <unistd.h>

#include "common/util/publish.h"
#include "common/util/text.h"
#include "primary/orchestrator/cli/fleet_hosts.h"
#include "primary/orchestrator/cli/run_command.h"
#include "primary/orchestrator/doctor/draft.h"
#include "primary/orchestrator/doctor/probes.h"
#include "primary/orchestrator/doctor/report.h"
#include "primary/orchestrator/system/progress.h"
#include "primary/orchestrator/system/signals.h"

static int check_testbed(const struct options *options, struct error *err)
{
    struct config config FREED_ON_RETURN = { 0 };
    struct doctor_report report = { .testbed = &config.testbed };
    struct host_answer answers[TESTBED_HOSTS_MAX];
    int rc = 0;

    if (run_load(options, PROBE_SCENARIO, NULL, &config, err))
        return EXIT_USAGE;
    probes_prepare(&config);
    if (options->dry_run) {
        probes_describe(&config);
        return EXIT_CLEAN;
    }
    if (query_hosts(&config, (struct request){ OP_EXAMINE, .discover = !options->testbed }, answers,
                    err))
        return EXIT_NO_VERDICT;
    doctor_report_add_hosts(&report, answers);

    struct subset_choice usable = doctor_report_usable(&report);

    if (options->no_traffic)
        check_add(&report.paths, CHECK_NOTE, "RoCE", "not probed, because of --no-traffic");
    else if ((rc = probes_run(&config, &usable, options->folder, &report.paths, err)) == -EEXIST)
        return EXIT_USAGE;
    if (rc)
        check_add(&report.paths, CHECK_NOTE, "RoCE", "the probes did not finish: %s", err->text);
    else
        err->text[0] = '\0';
    report.finished = !rc;
    size_t failures = doctor_report_print(&report, options->json);

    return rc ? EXIT_NO_VERDICT : failures ? EXIT_FINDING : EXIT_CLEAN;
}

static int outline_host(GString *outline, const char *login, const char *launcher, size_t index,
                        struct error *err)
{
    const char *entry = hosts_entry(login, launcher, "ssh", err);

    if (!entry)
        return -EINVAL;
    if (index == TESTBED_HOSTS_MAX)
        return error_set(err, -EINVAL, "--hosts has more than %d hosts", TESTBED_HOSTS_MAX);
    /* A host must have a device, so one NIC stands in for those that are yet to be found. */
    g_string_append_printf(outline,
                           "%s{ %s nics = ({ name = \"nic\"; device = \"unknown\"; "
                           "roles = [\"sender\"]; address = \"198.18.0.%zu\"; }); }",
                           index ? ", " : "", entry, index + 1);
    return 0;
}

/* A testbed that says no more than how to reach the hosts. */
static int load_outline(const struct options *options, struct config *config, struct error *err)
{
    g_auto(GStrv) logins = hosts_expand(options->hosts ?: HERE, options->launcher, err);
    g_autoptr(GString) outline = g_string_new(
        "kind = \"hardware\"; limits = { rate = \"1Gbps\"; duration = \"1s\"; pause = \"1ms\"; };"
        "hosts = (");

    if (options->hosts && strstr(textf(",%s,", options->hosts), ",,"))
        return outline_host(outline, "", NULL, 0, err); /* as an unset variable leaves it */
    if (!logins)
        return -EINVAL;
    for (size_t i = 0; i < options->sets.count; i++)
        if (!g_str_has_prefix(options->sets.values[i], "launch."))
            return error_set(err, -EINVAL,
                             "with --write-testbed, --set takes only keys of launch.; edit the "
                             "draft for %s",
                             options->sets.values[i]);
    for (size_t i = 0; logins[i]; i++)
        if (outline_host(outline, logins[i], options->launcher, i, err))
            return -EINVAL;
    return config_load(
        &(struct config_request){ .testbed.text = g_string_append(outline, ");")->str,
                                  .sets = options->sets.values,
                                  .set_count = options->sets.count },
        config, err);
}

/* The `launch` group, as the outline's resolved text has it. */
static const char *launch_text(const struct config *outline)
{
    g_autofree char *text = config_text(outline, CONFIG_TESTBED);
    const char *start = strstr(text, "\nlaunch = {"), *end = start ? strstr(start, "\n};\n") : NULL;

    return end ? textf("%.*s\n};\n\n", (int)(end - start - 1), start + 1) : "";
}

static int draft_testbed(const struct options *options, struct error *err)
{
    const char *path = options->folder;
    struct config outline FREED_ON_RETURN = { 0 };
    struct draft_host *hosts = NULL;
    struct host_answer answers[TESTBED_HOSTS_MAX];

    if (path && !access(path, F_OK))
        return error_set(err, EXIT_USAGE, "%s exists; give -o a new file for the draft", path);
    if (load_outline(options, &outline, err))
        return EXIT_USAGE;
    if (query_hosts(&outline, (struct request){ .op = OP_SURVEY }, answers, err))
        return EXIT_NO_VERDICT;
    for (size_t i = 0; i < outline.testbed.host_count; i++) {
        struct draft_host *host =
            APPEND(hosts, (struct draft_host){ .conf = &outline.testbed.hosts[i],
                                               .devices = answer_devices(answers[i].answer) });
        const char *lack = draft_choose(hosts, host);

        if (lack)
            progress_notice("%s is left out: %s", host->conf->name,
                            answers[i].answer ? lack : answers[i].problem.text);
    }
    if (!FIND(host, hosts, host->device))
        return error_set(err, EXIT_NO_VERDICT,
                         "no host has a RoCE device to draft a testbed from; the shipped testbeds "
                         "connectx and bluefield are examples to start from");

    g_autofree char *text = draft_text(hosts, options->sets.count ? launch_text(&outline) : "");

    if (!path)
        fputs(text, stdout);
    else if (publish_text(path, text, err))
        return EXIT_NO_VERDICT;
    progress_notice("settle the lines marked CHECK, then run: anytest doctor --testbed %s",
                    path ? path : "FILE");
    return FIND(host, hosts, !host->device) ? EXIT_FINDING : EXIT_CLEAN;
}

static int doctor(const struct options *options, struct error *err)
{
    if (options->operands[0])
        return error_set(err, EXIT_USAGE,
                         "doctor takes no operand, but \"%s\" was given; name a testbed with "
                         "--testbed, and a file to write with -o",
                         options->operands[0]);
    if (!options->write_testbed && (options->hosts || options->launcher))
        return error_set(err, EXIT_USAGE, "--hosts and --launcher go with --write-testbed");
    if (options->write_testbed && (options->testbed || options->json || options->dry_run))
        return error_set(err, EXIT_USAGE,
                         "--write-testbed prints a new testbed and sends no RoCE, so it takes no "
                         "--testbed, --json or --dry-run; -o names a file for it");
    signals_catch();
    return options->write_testbed ? draft_testbed(options, err) : check_testbed(options, err);
}

static const struct option_row rows[] = {
    { "testbed", 0, "T", OPTIONS(testbed),
      "the hosts to check: a shipped name or a file (default: this machine)" },
    { "no-traffic", 0, NULL, OPTIONS(no_traffic), "check the hosts, but probe no path" },
    { "json", 0, NULL, OPTIONS(json), "print the checks as JSON" },
    { "write-testbed", 0, NULL, OPTIONS(write_testbed),
      "print a draft testbed instead; sends no RoCE" },
    { "hosts", 0, "LIST", OPTIONS(hosts),
      "the draft's hosts, such as gpu[1-4], the tester first (default: localhost)" },
    { "launcher", 0, "L", OPTIONS(launcher),
      "ssh, slurm or local: how those are reached (default: ssh)" },
    { NULL, 'o', "PATH", OPTIONS(folder),
      "a new file for the draft, or a new folder to keep the probes' trace in" },
    ROW_SET,
    ROW_DRY_RUN,
    { 0 },
};

const struct command command_doctor = {
    "doctor",
    "[--testbed T]",
    "check the hosts and paths of a testbed, or draft one",
    "Checks each host's programs, hugepages, locked memory, cores, drivers, IOMMU, links, MTU,\n"
    "GIDs, PCIe and counters, then sends a few small packets to see that RoCE passes both ways. "
    "It\n"
    "changes no setting, and gives the remedy for each failure. Exit status 1 means that a check\n"
    "failed.\n",
    rows,
    .operands_max = 1,
    .run = doctor
};
