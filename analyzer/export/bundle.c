/* What a vendor needs to see a finding and repeat it. The report is made from the packed trace. */
#include <errno.h>
#include <glib.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "analyzer/analysis/location.h"
#include "analyzer/export/export.h"
#include "analyzer/measures/nics/nics.h"
#include "analyzer/report/report.h"
#include "analyzer/source/stored_trial.h"
#include "analyzer/verdict/search_run.h"
#include "common/trace/pcapng.h"
#include "common/util/csv.h"

struct vendor_bundle {
    const struct exported *run;
    struct location packed;
    struct result result;
    uint32_t trial; /* that of the first finding, or else the last */
    FILE *frames;   /* the run's, or NULL */
};

static int put_scenario(const void *context, FILE *out, struct error *err)
{
    const struct vendor_bundle *bundle = context;

    (void)err;
    fputs(exported_config(bundle->run, bundle->trial).scenario.text, out);
    return 0;
}

/* The run's folder alone has the `model.` and `lab.` keys, without which nothing would repeat. */
static int put_testbed(const void *context, FILE *out, struct error *err)
{
    const struct vendor_bundle *bundle = context;
    const struct exported *run = bundle->run;
    g_autofree char *path = g_build_filename(run->location.folder, "config/testbed.cfg", NULL);
    struct config config;

    if (!*run->location.folder || access(path, F_OK)) {
        fputs(exported_config(run, bundle->trial).testbed.text, out);
        return 0;
    }
    int rc = config_load(&(struct config_request){ .testbed.file = path }, &config, err);

    if (rc)
        return rc;
    if (run->aliases) {
        aliases_learn(run->aliases, &config.testbed);
        redact_config(run->aliases, &config);
    }
    g_autofree char *text = config_text(&config, CONFIG_TESTBED);

    config_free(&config);
    fputs(text, out);
    return 0;
}

/* A row of CSV: the trial, these texts up to a NULL, and the facts' values. A fact may be NULL. */
static void put_row(FILE *out, size_t trial, const char **texts, const struct fact **facts,
                    size_t count)
{
    fprintf(out, "%zu", trial);
    for (; *texts; texts++) {
        fputc(',', out);
        csv_text(out, *texts);
    }
    for (size_t i = 0; i < count; i++) {
        fputc(',', out);
        if (facts[i] && facts[i]->text)
            csv_text(out, facts[i]->text);
        else if (facts[i])
            fprintf(out, "%" PRId64, facts[i]->number);
    }
    fputc('\n', out);
}

static int put_counters(const void *context, FILE *out, struct error *err)
{
    const struct trace_meta *meta = &((const struct vendor_bundle *)context)->run->meta;

    (void)err;
    fputs("trial,host,stage,counter,count\n", out);
    for (size_t trial = 0; trial < meta->trial_count; trial++)
        EACH (stage, stored_trial_read(meta, trial).reports.stages)
            for (const struct fact *counter = stage->counters; counter; counter = counter->next)
                put_row(out, trial,
                        (const char *[]){ stage->host, stage->name, counter->name, NULL }, &counter,
                        1);
    return 0;
}

static void put_group(FILE *out, size_t trial, const struct snapshot *of, const char *interface,
                      const char *group, struct fact *before, struct fact *after)
{
    EACH (fact, before)
        put_row(out, trial,
                (const char *[]){ of->host, of->name, interface, group, fact->name, NULL },
                (const struct fact *[]){ fact, fact_find(after, fact->name) }, 2);
}

static void put_snapshot(FILE *out, size_t trial, const struct snapshot *of)
{
    const struct device_state *before = &of->before, *after = &of->after;
    const struct interface_state *next = after->interfaces;

    put_group(out, trial, of, "", "versions", before->versions, after->versions);
    put_group(out, trial, of, "", "hw_counters", before->hw_counters, after->hw_counters);
    put_group(out, trial, of, "", "port_counters", before->port_counters, after->port_counters);
    EACH (then, before->interfaces) {
        struct interface_state now = next ? *next : (struct interface_state){ 0 };

        put_group(out, trial, of, then->name, "settings", then->settings, now.settings);
        put_group(out, trial, of, then->name, "pause_counters", then->pause_counters,
                  now.pause_counters);
        next = now.next;
    }
}

static int put_nics(const void *context, FILE *out, struct error *err)
{
    const struct trace_meta *meta = &((const struct vendor_bundle *)context)->run->meta;

    (void)err;
    fputs("trial,host,device,interface,group,name,before,after\n", out);
    for (size_t trial = 0; trial < meta->trial_count; trial++)
        EACH (snapshot, stored_trial_read(meta, trial).reports.snapshots)
            put_snapshot(out, trial, snapshot);
    return 0;
}

static void put_versions(const struct vendor_bundle *bundle, FILE *out)
{
    EACH (nic, bundle->result.nics) {
        fprintf(out, "%s %s", nic->host, nic->name);
        EACH (version, nic->versions)
            fprintf(out, "; %s %s", version->name, version->text ? version->text : "");
        fputs(nic->next ? "\n" : "\n\n", out);
    }
}

static const char *capture_name(const struct vendor_bundle *bundle)
{
    return bundle->frames ? PCAPNG_RUN_FILE : "rebuilt-headers.pcapng";
}

static int put_capture(const void *context, FILE *out, struct error *err)
{
    const struct vendor_bundle *bundle = context;

    return bundle->frames
               ? excerpt_copy(bundle->run, bundle->frames, out, err)
               : excerpt_rebuild(bundle->run, bundle->packed.file, bundle->trial, out, err);
}

static void put_commands(const struct vendor_bundle *bundle, FILE *out)
{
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
    if (strcmp(bundle->run->command, "run") != 0)
        fprintf(out, "\nThat is one trial, of the %zu that `anytest %s` ran.\n",
                bundle->run->meta.trial_count, bundle->run->command);
}

static int put_readme(const void *context, FILE *out, struct error *err)
{
    const struct vendor_bundle *bundle = context;

    (void)err;
    fprintf(out, "%s\n\nRecorded at %s by Anytest %s; analyzed by Anytest " ANYTEST_VERSION ".\n\n",
            bundle->result.verdict, bundle->run->started, bundle->run->version);
    put_versions(bundle, out);
    put_commands(bundle, out);
    fprintf(out,
            "\nreport.html, result.json  the findings, figures and evidence\n"
            "scenario.cfg              the traffic of trial %" PRIu32 "\n"
            "counters.csv              the tester's counters, by trial and stage\n"
            "trace.h5                  every record; `anytest analyze` and h5py read it\n",
            bundle->trial);
    if (bundle->result.nics)
        fputs("nics.csv                  versions, settings and counters, before and after each "
              "trial\n",
              out);
    fprintf(out, "%-25s up to %u frames, %s\n", capture_name(bundle), EXCERPT_FRAMES,
            bundle->frames ? "the run's first" : "NOT captured: rebuilt from that trial's records");
    if (bundle->run->aliases)
        fputs("\nNames and addresses are aliases, the same in every file. Logs are left out.\n",
              out);
    return 0;
}

static int put_files(const struct vendor_bundle *bundle, const char *folder, struct error *err)
{
    const struct {
        const char *name;
        file_writer *put;
    } files[] = {
        { "README.txt", put_readme },
        { "scenario.cfg", put_scenario },
        { "testbed.cfg", put_testbed },
        { "counters.csv", put_counters },
        { "nics.csv", bundle->result.nics ? put_nics : NULL },
        { capture_name(bundle), put_capture },
    };
    int rc = report_save(&bundle->result, folder, false, err);

    for (size_t i = 0; !rc && i < ARRAY_SIZE(files); i++) {
        g_autofree char *path = g_build_filename(folder, files[i].name, NULL);

        if (files[i].put)
            rc = files_write(path, files[i].name, files[i].put, bundle, err);
    }
    return rc;
}

int export_bundle(const struct exported *run, const char *folder, struct error *err)
{
    struct vendor_bundle bundle = { .run = run };
    const char *home = run->location.folder;
    g_autofree char *trace = g_build_filename(folder, "trace.h5", NULL);
    g_autofree char *frames = g_build_filename(home, PCAPNG_RUN_FILE, NULL);
    int rc;

    if (mkdir(folder, 0777))
        return error_set(err, -EIO, "cannot make a folder: %s", strerror(errno));
    if ((rc = trace_pack(run->location.file, &run->meta, run->streams, trace, err)) ||
        (rc = source_locate(trace, &bundle.packed, err)) ||
        (rc =
             analyze_location(&bundle.packed, (struct analysis_request){ 0 }, &bundle.result, err)))
        return rc;
    const struct finding *first = FIND(finding, bundle.result.findings, finding->trial);

    if (first)
        bundle.trial = first->trial->index;
    else if (strcmp(run->command, "run") != 0)
        bundle.trial = (uint32_t)run->meta.trial_count - 1;
    bundle.frames = *home ? fopen(frames, "re") : NULL;
    rc = put_files(&bundle, folder, err);
    if (bundle.frames)
        fclose(bundle.frames);
    return rc || !*home || run->aliases ? rc : files_copy_subfolder(home, folder, "logs", err);
}
