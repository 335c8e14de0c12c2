/* anytest doctor: checks every host and path of a testbed, or drafts one. */
#include <errno.h>

#include "primary/orchestrator/cli/commands.h"
#include "primary/orchestrator/cli/doctor_draft.h"
#include "primary/orchestrator/cli/doctor_probes.h"
#include "primary/orchestrator/doctor/chart.h"
#include "primary/orchestrator/system/signals.h"

static int probe_paths(const struct options *options, const struct config *config, json_t *chart,
                       struct error *err)
{
    struct checkup checkup = { .rows = json_object_get(chart, "paths"), .subject = "" };
    struct subset_choice usable = chart_usable(chart, &config->testbed);

    if (!options->no_traffic)
        return doctor_probes_run(config, &usable, options->folder, &checkup, err);
    checkup_add(&checkup, OUTCOME_NOTE, "RoCE", "not probed, because of --no-traffic");
    return 0;
}

/* `outcome` and `err` are those of the probes. */
static int conclude(const struct options *options, json_t *chart, int outcome, struct error *err)
{
    struct checkup paths = { .rows = json_object_get(chart, "paths"), .subject = "" };

    if (outcome)
        checkup_add(&paths, OUTCOME_NOTE, "RoCE", "the probes did not finish: %s", err->text);
    else
        err->text[0] = '\0';
    bool healthy = chart_close(chart, !outcome);

    if (!options->json)
        chart_print(chart, stdout);
    else if (!json_dumpf(chart, stdout, JSON_INDENT(2)))
        putchar('\n');
    return outcome ? EXIT_NO_VERDICT : healthy ? EXIT_CLEAN : EXIT_FINDING;
}

static int examine(const struct options *options, const struct config *config, struct error *err)
{
    struct visit *visits;

    if (visit_hosts(config, json_pack("{ss sb}", "op", "examine", "discover", !options->testbed),
                    &visits, err))
        return EXIT_NO_VERDICT;
    json_t *chart = chart_open(&config->testbed, visits);
    int rc = probe_paths(options, config, chart, err);
    int status = rc == -EEXIST ? EXIT_USAGE : conclude(options, chart, rc, err);

    json_decref(chart);
    visits_free(visits, config->testbed.host_count);
    return status;
}

static int check_testbed(const struct options *options, struct error *err)
{
    struct config config;
    int status;

    if (doctor_probes_load(options, &config, err))
        return EXIT_USAGE;
    if (options->dry_run)
        status = doctor_probes_describe(&config, err) ? EXIT_NO_VERDICT : EXIT_CLEAN;
    else
        status = examine(options, &config, err);
    config_free(&config);
    return status;
}

static int check_usage(const struct options *options, struct error *err)
{
    if (options->operand)
        return error_set(err, -EINVAL,
                         "doctor takes no operand, but \"%s\" was given; name a testbed with "
                         "--testbed, and a file to write with -o",
                         options->operand);
    if (!options->write_testbed && (options->hosts || options->launcher))
        return error_set(err, -EINVAL, "--hosts and --launcher go with --write-testbed");
    if (options->write_testbed && (options->testbed || options->json || options->dry_run))
        return error_set(err, -EINVAL,
                         "--write-testbed prints a new testbed and sends no RoCE, so it takes no "
                         "--testbed, --json or --dry-run; -o names a file for it");
    return 0;
}

int command_doctor(int argc, char **argv, struct error *err)
{
    struct options options;
    int status = EXIT_USAGE;

    if (!options_parse(argc, argv, &options, err) && !check_usage(&options, err)) {
        signals_catch();
        status =
            options.write_testbed ? doctor_draft_run(&options, err) : check_testbed(&options, err);
    }
    options_free(&options);
    return status;
}
