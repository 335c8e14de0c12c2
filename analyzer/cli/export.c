#include "analyzer/cli/export.h"

#include <errno.h>
#include <getopt.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "analyzer/export/export.h"
#include "analyzer/export/files.h"
#include "analyzer/export/redact.h"
#include "common/trace/pack.h"
#include "common/util/publish.h"

#define SEE_HELP "; see `anytest export --help`"
#define DRAFT_NAME "export"
#define BUNDLE_NAME "anytest-bundle"

enum form {
    FORM_CSV = 'c',
    FORM_HDF5 = '5',
    FORM_BUNDLE = 'b'
};

struct request {
    const char *path, *target;
    enum form form;
    bool redact, help;
};

static void print_help(void)
{
    fputs(
        "Usage: anytest export RUN --csv FILE | --hdf5 FILE | --bundle PATH [--redact]\n\n"
        "Writes a run folder, or an exported HDF5 file, in another form. It overwrites nothing.\n\n"
        "  --csv FILE       a row for each record; - is standard output\n"
        "  --hdf5 FILE      one compressed file, which `anytest analyze` and h5py read\n"
        "  --bundle PATH    for a vendor: the report, the smallest scenario, its command, the\n"
        "                   counters and a short capture, in a new folder or in a .tar.gz\n"
        "  --redact         rename hosts, devices and addresses; leave out paths and logs\n\n"
        "Exit status: 0 written, 2 bad usage or input, 3 out of disk or memory.\n",
        stdout);
}

static int take_option(int letter, const char *word, struct request *request, struct error *err)
{
    request->redact |= letter == 'r';
    request->help |= letter == 'h';
    if (letter == 'r' || letter == 'h')
        return 0;
    if (letter == '?')
        return error_set(err, -EINVAL, "unknown option %s" SEE_HELP, word);
    /* In `--csv --redact` the name was forgotten, and an export with nothing redacted unwanted. */
    if (letter == ':' || !*optarg || strncmp(optarg, "--", 2) == 0)
        return error_set(err, -EINVAL, "--csv, --hdf5 and --bundle need a name to write" SEE_HELP);
    if (request->target)
        return error_set(err, -EINVAL, "give only one of --csv, --hdf5 and --bundle");
    request->form = (enum form)letter;
    request->target = optarg;
    return 0;
}

static int parse(int argc, char **argv, struct request *request, struct error *err)
{
    static const struct option known[] = { { "csv", required_argument, NULL, FORM_CSV },
                                           { "hdf5", required_argument, NULL, FORM_HDF5 },
                                           { "bundle", required_argument, NULL, FORM_BUNDLE },
                                           { "redact", no_argument, NULL, 'r' },
                                           { "help", no_argument, NULL, 'h' },
                                           { NULL, 0, NULL, 0 } };
    int letter, rc = 0;

    while (!rc && (letter = getopt_long(argc, argv, ":h", known, NULL)) != -1)
        rc = take_option(letter, argv[optind - 1], request, err);
    if (rc || request->help)
        return rc;
    if (argc - optind != 1 || !request->target)
        return error_set(err, -EINVAL,
                         "export needs one run, and --csv, --hdf5 or --bundle" SEE_HELP);
    if (strcmp(request->target, "-") == 0 && request->form != FORM_CSV)
        return error_set(err, -EINVAL, "only --csv can go to standard output; give a name");
    request->path = argv[optind];
    return 0;
}

/* What the analysis needs from beside the trace goes into the run object. */
static int embed_files(const char *folder, json_t *run, struct error *err)
{
    static const char *const names[] = { "sweep.json", "baseline.json" };
    json_t *files = json_object();
    char path[PATH_MAX];
    int rc = 0;

    for (size_t i = 0; *folder && !rc && i < ARRAY_SIZE(names); i++)
        if (!(rc = files_join(folder, names[i], path, err)))
            json_object_set_new(files, names[i], json_load_file(path, 0, NULL));
    if (json_object_size(files))
        json_object_set(run, "files", files);
    json_decref(files);
    return rc;
}

/* The metadata is copied, not read twice, because a run that is still going changes it. */
static int copy_meta(const struct trace_meta *from, struct trace_meta *to)
{
    to->run = json_deep_copy(from->run);
    to->trials = calloc(from->trial_count, sizeof(*to->trials));
    if (!to->run || !to->trials)
        return -ENOMEM;
    for (const struct trace_trial *old = from->trials; to->trial_count < from->trial_count; old++) {
        struct trace_trial *trial = &to->trials[to->trial_count++];

        *trial = (struct trace_trial){ json_deep_copy(old->info),
                                       calloc(old->flow_count + 1, sizeof(*old->flows)),
                                       old->flow_count };
        if (!trial->info || !trial->flows)
            return -ENOMEM;
        memcpy(trial->flows, old->flows, old->flow_count * sizeof(*old->flows));
    }
    return 0;
}

static int open_run(const struct request *request, struct exported *run, struct error *err)
{
    const char *file = run->location.file;
    int rc = source_locate(request->path, &run->location, err);

    if (!rc && !run->location.is_trace)
        return error_set(
            err, -EINVAL,
            "%s is not a run; give a run folder, its trace.h5, or an exported HDF5 file",
            request->path);
    if (rc || (rc = trace_meta_read(file, &run->stored, err)))
        return rc;
    if (!run->stored.trial_count)
        return error_set(err, -EINVAL, "%s has no trial to export; its logs say why",
                         request->path);
    if (copy_meta(&run->stored, &run->shown) ||
        (request->redact && !(run->aliases = aliases_open())))
        return error_set(err, -ENOMEM, "out of memory");
    rc = embed_files(run->location.folder, run->shown.run, err);
    if (rc || !run->aliases || (rc = redact_learn(run->aliases, file, &run->stored, err)))
        return rc;
    return redact_meta(run->aliases, &run->shown, err);
}

static bool ends_with(const char *text, const char *end)
{
    return strlen(text) >= strlen(end) && strcmp(text + strlen(text) - strlen(end), end) == 0;
}

static int write_bundle(const struct exported *run, const char *folder, struct error *err)
{
    if (mkdir(folder, 0777))
        return error_set(err, -EIO, "cannot make a folder: %s", strerror(errno));
    return export_bundle(run, folder, err);
}

static int write_draft(const struct request *request, const struct exported *run,
                       const char *scratch, const char *draft, struct error *err)
{
    char folder[PATH_MAX];
    FILE *out;
    int rc;

    if (request->form == FORM_HDF5)
        return trace_pack(run->location.file, &run->stored, &run->shown, draft, err);
    if (request->form == FORM_CSV) {
        rc = files_create(scratch, DRAFT_NAME, &out, err);
        return rc ? rc : files_finish(out, request->target, export_csv(run, out, err), err);
    }
    if (!ends_with(request->target, ".tar.gz") && !ends_with(request->target, ".tgz"))
        return write_bundle(run, draft, err);
    if ((rc = files_join(scratch, BUNDLE_NAME, folder, err)) ||
        (rc = write_bundle(run, folder, err)))
        return rc;
    return files_archive(folder, draft, err);
}

static int refuse_taken(const char *target, struct error *err)
{
    return error_set(err, -EEXIST, "%s exists, and is left as it is; give a new name", target);
}

static int check_unused(const char *target, struct error *err)
{
    struct stat status;

    return lstat(target, &status) ? 0 : refuse_taken(target, err);
}

static int publish(const char *draft, const char *target, struct error *err)
{
    int rc = publish_new_name(draft, target);

    if (rc == -EEXIST)
        return refuse_taken(target, err);
    return rc ? error_set(err, -EIO, "cannot create %s: %s", target, strerror(-rc)) : 0;
}

static char unfinished[PATH_MAX]; /* the folder in which the export grows */

static void on_stop(int number)
{
    files_remove(unfinished);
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

/* The export gets its name only once it is whole. */
static int write_target(const struct request *request, const struct exported *run,
                        struct error *err)
{
    const char *target = request->target;
    char draft[PATH_MAX];
    int length = (int)strlen(target), rc = check_unused(target, err);

    if (rc)
        return rc;
    while (length > 1 && target[length - 1] == '/')
        length--;
    snprintf(unfinished, sizeof(unfinished), "%.*s.partial-XXXXXX", length, target);
    remove_when_stopped();
    if (!mkdtemp(unfinished))
        return error_set(err, -EINVAL,
                         "cannot create %s: %s; give a name in a folder that you "
                         "can write",
                         target, strerror(errno));
    signal(SIGXFSZ, SIG_IGN);
    if (!(rc = files_join(unfinished, DRAFT_NAME, draft, err)) &&
        !(rc = write_draft(request, run, unfinished, draft, err)) &&
        !(rc = publish(draft, target, err)))
        printf("Wrote %s\n", target);
    files_remove(unfinished);
    return rc;
}

int export_command(int argc, char **argv, struct error *err)
{
    struct request request = { 0 };
    struct exported run = { 0 };
    int rc = parse(argc, argv, &request, err);

    if (!rc && request.help)
        print_help();
    if (rc || request.help)
        return rc;
    trace_pack_prepare();
    if (!(rc = open_run(&request, &run, err)))
        rc = strcmp(request.target, "-") == 0 ? export_csv(&run, stdout, err)
                                              : write_target(&request, &run, err);
    aliases_close(run.aliases);
    trace_meta_free(&run.stored);
    trace_meta_free(&run.shown);
    return rc;
}
