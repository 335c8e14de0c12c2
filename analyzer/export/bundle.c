/* What a vendor needs to see a finding, and to repeat it. The report is made from the packed trace.
 */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "analyzer/analysis/analysis.h"
#include "analyzer/export/excerpt.h"
#include "analyzer/export/files.h"
#include "analyzer/export/nics.h"
#include "analyzer/export/redact.h"
#include "analyzer/report/report.h"
#include "analyzer/verdict/search_run.h"
#include "common/trace/pack.h"
#include "common/trace/pcapng.h"
#include "common/util/csv.h"

#define REBUILT_FILE "rebuilt-headers.pcapng"

struct bundle {
    const struct exported *run;
    char trace_path[PATH_MAX];
    struct result result;
    uint32_t trial; /* that of the first finding, or else the last */
    FILE *frames;   /* the run's, or NULL */
};

static int analyze(struct bundle *bundle, struct error *err)
{
    struct source *source;

    result_open(&bundle->result);
    int rc = trace_source_open(bundle->trace_path, 0, UINT32_MAX, &source, err);

    if (rc)
        return rc;
    rc = analysis_run(source, &bundle->result, err);
    source->ops->close(source);
    if (strcmp(member_text(bundle->run->shown.run, "command"), "run") != 0)
        bundle->trial = (uint32_t)bundle->run->shown.trial_count - 1;
    const struct finding *first = FIND(finding, bundle->result.findings, finding->trial);

    if (first)
        bundle->trial = first->trial->index;
    return rc;
}

static const json_t *chosen_trial(const struct bundle *bundle)
{
    return bundle->run->shown.trials[bundle->trial].info;
}

static int put_scenario(const struct bundle *bundle, FILE *out, struct error *err)
{
    (void)err;
    fputs(member_text(chosen_trial(bundle), "scenario"), out);
    return 0;
}

/* The run's folder alone has the `model.` and `lab.` keys, without which nothing would repeat. */
static int put_testbed(const struct bundle *bundle, FILE *out, struct error *err)
{
    const struct exported *run = bundle->run;
    char path[PATH_MAX];
    struct config config;
    int rc = files_join(run->location.folder, "config/testbed.cfg", path, err);

    if (rc || !*run->location.folder || access(path, F_OK)) {
        fputs(member_text(chosen_trial(bundle), "testbed"), out);
        return rc;
    }
    if ((rc = config_load(&(struct config_request){ .testbed.file = path }, &config, err)))
        return rc;
    if (run->aliases && !(rc = aliases_learn(run->aliases, &config.testbed)))
        redact_config(run->aliases, &config);
    char *text = rc ? NULL : config_text(&config, CONFIG_TESTBED);

    config_free(&config);
    if (!text)
        return error_set(err, -ENOMEM, "out of memory");
    fputs(text, out);
    free(text);
    return 0;
}

static void put_host_counters(size_t trial, const json_t *host, FILE *out)
{
    json_t *stage, *count;
    const char *name;
    size_t i;

    json_array_foreach (json_object_get(host, "stages"), i, stage)
        json_object_foreach (json_object_get(stage, "counters"), name, count) {
            const char *cells[] = { member_text(host, "name"), member_text(stage, "name"), name };

            fprintf(out, "%zu,", trial);
            for (size_t c = 0; c < ARRAY_SIZE(cells); c++) {
                csv_text(out, cells[c]);
                fputc(',', out);
            }
            fprintf(out, "%" JSON_INTEGER_FORMAT "\n", json_integer_value(count));
        }
}

static int put_counters(const struct bundle *bundle, FILE *out, struct error *err)
{
    const struct trace_meta *meta = &bundle->run->shown;
    json_t *host;
    size_t i;

    (void)err;
    fputs("trial,host,stage,counter,count\n", out);
    for (size_t trial = 0; trial < meta->trial_count; trial++)
        json_array_foreach (json_object_get(meta->trials[trial].info, "hosts"), i, host)
            put_host_counters(trial, host, out);
    return 0;
}

static int put_nics(const struct bundle *bundle, FILE *out, struct error *err)
{
    (void)err;
    nics_write_csv(&bundle->run->shown, out);
    return 0;
}

static bool has_nics(const struct bundle *bundle)
{
    return json_object_get(bundle->result.sections, "nics");
}

static void put_versions(const struct bundle *bundle, FILE *out)
{
    json_t *nic, *version;
    const char *name;
    size_t i;

    json_array_foreach (json_object_get(bundle->result.sections, "nics"), i, nic) {
        fprintf(out, "%s %s", member_text(nic, "host"), member_text(nic, "name"));
        json_object_foreach (json_object_get(nic, "versions"), name, version)
            fprintf(out, "; %s %s", name,
                    json_is_string(version) ? json_string_value(version) : "");
        fputc('\n', out);
    }
    if (has_nics(bundle))
        fputc('\n', out);
}

static int put_capture(const struct bundle *bundle, FILE *out, struct error *err)
{
    return bundle->frames
               ? excerpt_copy(bundle->run, bundle->frames, out, err)
               : excerpt_rebuild(bundle->run, bundle->trace_path, bundle->trial, out, err);
}

static void put_commands(const struct bundle *bundle, FILE *out)
{
    const json_t *run = bundle->run->shown.run;
    const char *command = member_text(run, "command");
    bool saved = false;

    fputs("To repeat it, put your own devices and addresses in testbed.cfg, and run:\n\n", out);
    EACH (finding, bundle->result.findings) {
        if (!finding->diagnosed)
            continue;
        fprintf(out, "    anytest run %s --testbed testbed.cfg\n",
                finding->diagnosed->scenario_file);
        saved = true;
    }
    if (!saved)
        fputs("    anytest run scenario.cfg --testbed testbed.cfg\n", out);
    if (strcmp(command, "run") != 0)
        fprintf(out, "\nThat is one trial, of the %zu that `anytest %s` ran.\n",
                bundle->run->shown.trial_count, command);
}

static int put_readme(const struct bundle *bundle, FILE *out, struct error *err)
{
    const json_t *run = bundle->run->shown.run;

    (void)err;
    fprintf(out, "%s\n\nRecorded at %s by Anytest %s; analyzed by Anytest " ANYTEST_VERSION ".\n\n",
            bundle->result.verdict, member_text(run, "started"), member_text(run, "version"));
    put_versions(bundle, out);
    put_commands(bundle, out);
    fprintf(out,
            "\nreport.html, result.json  the findings, figures and evidence\n"
            "scenario.cfg              the traffic of trial %" PRIu32 "\n"
            "counters.csv              the tester's counters, by trial and stage\n"
            "trace.h5                  every record; `anytest analyze` and h5py read it\n",
            bundle->trial);
    if (has_nics(bundle))
        fputs("nics.csv                  versions, settings and counters, before and after each "
              "trial\n",
              out);
    fprintf(out, "%-25s up to %u frames, %s\n", bundle->frames ? PCAPNG_RUN_FILE : REBUILT_FILE,
            EXCERPT_FRAMES,
            bundle->frames ? "the run's first" : "NOT captured: rebuilt from that trial's records");
    if (bundle->run->aliases)
        fputs("\nNames and addresses are aliases, the same in every file. Logs are left out.\n",
              out);
    return 0;
}

static int put_files(const struct bundle *bundle, const char *folder, struct error *err)
{
    const struct {
        const char *name;
        int (*put)(const struct bundle *bundle, FILE *out, struct error *err);
    } files[] = {
        { "README.txt", put_readme },
        { "scenario.cfg", put_scenario },
        { "testbed.cfg", put_testbed },
        { "counters.csv", put_counters },
        { "nics.csv", has_nics(bundle) ? put_nics : NULL },
        { bundle->frames ? PCAPNG_RUN_FILE : REBUILT_FILE, put_capture },
    };
    int rc = report_save(&bundle->result, folder, false, err);

    for (size_t i = 0; !rc && i < ARRAY_SIZE(files); i++) {
        FILE *out;

        if (files[i].put && !(rc = files_create(folder, files[i].name, &out, err)))
            rc = files_finish(out, files[i].name, files[i].put(bundle, out, err), err);
    }
    return rc;
}

int export_bundle(const struct exported *run, const char *folder, struct error *err)
{
    struct bundle bundle = { .run = run };
    const char *home = run->location.folder;
    char frames[PATH_MAX];
    int rc = files_join(folder, "trace.h5", bundle.trace_path, err);

    if (rc || (rc = files_join(home, PCAPNG_RUN_FILE, frames, err)) ||
        (rc = trace_pack(run->location.file, &run->stored, &run->shown, bundle.trace_path, err)))
        return rc;
    bundle.frames = *home ? fopen(frames, "re") : NULL;
    rc = analyze(&bundle, err);
    if (!rc)
        rc = put_files(&bundle, folder, err);
    if (!rc && *home && !run->aliases)
        rc = files_copy_folder(home, folder, "logs", err);
    if (bundle.frames)
        fclose(bundle.frames);
    return rc;
}
