/* anytest export */
#include "analyzer/export/export.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <signal.h>
#include <sys/stat.h>

#include "analyzer/cli/commands.h"
#include "analyzer/source/calls/calls.h"
#include "common/config/units.h"
#include "common/util/publish.h"

struct export_options {
    struct option_list csv, hdf5, bundle; /* lists, so that one given twice can be refused */
    bool redact, rates;
    const char *bin;
};

struct export_job {
    struct export_options options;
    struct exported run;
    struct rates_request rates;
};

#define AT(member) OPTION(struct export_options, member)

static const struct option_row rows[] = {
    { "csv", 0, "FILE", AT(csv), "a row for each record; - is standard output" },
    { "rates", 0, NULL, AT(rates),
      "with --csv: each QP's rate over time instead, ready to plot. It also\n"
      "takes captures, or an application's trace" },
    { "bin", 0, "TIME", AT(bin),
      "of each rate, such as 100us; by default a trial has 50 to 250 bins" },
    { "hdf5", 0, "FILE", AT(hdf5), "one compressed file, which `anytest analyze` and h5py read" },
    { "bundle", 0, "PATH", AT(bundle),
      "for a vendor: the report, the smallest scenario, its command, the\n"
      "counters and a short capture, in a new folder or in a .tar.gz" },
    { "redact", 0, NULL, AT(redact),
      "rename hosts, devices and addresses; leave out paths and logs" },
    { 0 },
};

static const char usage[] =
    "anytest export RUN --csv FILE | --hdf5 FILE | --bundle PATH [--redact]\n"
    "       anytest export PATH... --csv FILE --rates [--bin TIME]\n\n"
    "Writes a run folder, or an exported HDF5 file, in another form. It overwrites nothing.";

static char unfinished[PATH_MAX]; /* the folder in which the export grows */

static void on_stop(int number)
{
    files_remove(AT_FDCWD, unfinished);
    raise(number); /* which now has its usual effect */
}

static void remove_when_stopped(void)
{
    static const int stops[] = { SIGINT, SIGTERM, SIGHUP };
    struct sigaction action = { .sa_handler = on_stop, .sa_flags = (int)SA_RESETHAND }, before;

    for (size_t i = 0; i < ARRAY_SIZE(stops); i++)
        if (!sigaction(stops[i], NULL, &before) && before.sa_handler != SIG_IGN)
            sigaction(stops[i], &action, NULL);
}

static int put_csv(const void *context, FILE *out, struct error *err)
{
    const struct export_job *job = context;

    return job->options.rates ? export_rates(&job->rates, out, err)
                              : export_csv(&job->run, out, err);
}

/* Writes the export at `draft`, which lies in the unfinished folder. */
static int write_draft(const struct export_job *job, const char *target, const char *draft,
                       struct error *err)
{
    const struct export_options *options = &job->options;
    const struct exported *run = &job->run;

    if (options->hdf5.count)
        return trace_pack(run->location.file, &run->meta, run->streams, draft, err);
    if (options->csv.count)
        return files_write(draft, target, put_csv, job, err);
    if (!g_str_has_suffix(target, ".tar.gz") && !g_str_has_suffix(target, ".tgz"))
        return export_bundle(run, draft, err);
    g_autofree char *folder = g_build_filename(unfinished, "anytest-bundle", NULL);
    int rc = export_bundle(run, folder, err);

    return rc ? rc : files_write(draft, target, files_put_archive, folder, err);
}

static int refuse_taken(const char *target, struct error *err)
{
    return error_set(err, -EEXIST, "%s exists, and is left as it is; give a new name", target);
}

static int publish(const char *draft, const char *target, struct error *err)
{
    int rc = publish_new_name(draft, target);

    if (rc == -EEXIST)
        return refuse_taken(target, err);
    return rc ? error_set(err, -EIO, "cannot create %s: %s", target, strerror(-rc)) : 0;
}

/* The export gets its name only once it is whole. */
static int write_target(const struct export_job *job, const char *target, struct error *err)
{
    int length = (int)strlen(target), rc;
    struct stat status;

    if (!lstat(target, &status))
        return refuse_taken(target, err);
    while (length > 1 && target[length - 1] == '/')
        length--;
    snprintf(unfinished, sizeof(unfinished), "%.*s.partial-XXXXXX", length, target);
    remove_when_stopped();
    if (!mkdtemp(unfinished))
        return error_set(err, -EINVAL,
                         "cannot create %s: %s; give a name in a folder that you can write", target,
                         strerror(errno));
    g_autofree char *draft = g_build_filename(unfinished, "export", NULL);

    if (!(rc = write_draft(job, target, draft, err)) && !(rc = publish(draft, target, err)))
        printf("Wrote %s\n", target);
    files_remove(AT_FDCWD, unfinished);
    return rc;
}

static int read_rate_options(struct export_job *job, struct error *err)
{
    const struct export_options *options = &job->options;
    struct quantity bin = { 0 };

    if ((options->rates && !options->csv.count) || (options->bin && !options->rates))
        return error_set(err, -EINVAL, "rates are written by --csv FILE --rates [--bin TIME]");
    if (options->bin && (units_parse(UNITS_TIME, options->bin, &bin) || bin.bare ||
                         !(bin.value >= 1 && bin.value <= 1e18)))
        return error_set(err, -EINVAL, "--bin is \"%s\"; give a time such as 100us", options->bin);
    job->rates.bin_ns = (uint64_t)bin.value;
    return 0;
}

/* Only rates can come from something other than one run. */
static int open_input(struct export_job *job, struct error *err)
{
    const char *const *paths = job->rates.paths;
    bool of_application = job->options.rates && calls_lie_in(*paths);
    bool of_run = !job->options.rates;
    struct location location;

    for (size_t i = 0; !of_application && !of_run && paths[i]; i++) {
        int rc = source_locate(paths[i], &location, err);

        if (rc)
            return rc;
        of_run = location.is_trace;
    }
    if (of_run && paths[1])
        return error_set(err, -EINVAL, "give one run; only --rates takes several captures");
    if (!of_run && job->options.redact)
        return error_set(err, -EINVAL, "--redact is for a run, and %s is none", *paths);
    if (!of_run)
        return 0;
    job->rates.run = &job->run;
    trace_pack_prepare();
    return exported_open(*paths, job->options.redact, &job->run, err);
}

int export_command(int argc, char **argv, struct error *err)
{
    const char *paths[argc + OPERANDS_MAX];
    struct export_job job = { .rates.paths = paths };
    const struct export_options *options = &job.options;

    memset(paths, 0, sizeof(paths));
    if (command_line_asks_help(argc, argv))
        return print_help(usage, rows, "0 written, 2 bad usage or input, 3 out of disk or memory");
    if (command_line_parse(&(struct command_line){ "anytest export", rows, (size_t)argc }, argc,
                           argv, &job.options, paths, err) ||
        read_rate_options(&job, err))
        return -EINVAL;
    struct option_list form = options->csv.count    ? options->csv
                              : options->hdf5.count ? options->hdf5
                                                    : options->bundle;

    if (options->csv.count + options->hdf5.count + options->bundle.count > 1)
        return error_set(err, -EINVAL, "give only one of --csv, --hdf5 and --bundle");
    if (!paths[0] || !form.count)
        return error_set(
            err, -EINVAL,
            "export needs one run, and --csv, --hdf5 or --bundle; see `anytest export --help`");
    bool piped = text_is(form.values[0], "-");

    if (piped && !options->csv.count)
        return error_set(err, -EINVAL, "only --csv can go to standard output; give a name");
    int rc = open_input(&job, err);

    if (!rc)
        rc = piped ? put_csv(&job, stdout, err) : write_target(&job, form.values[0], err);
    trace_meta_free(&job.run.meta);
    return rc;
}
