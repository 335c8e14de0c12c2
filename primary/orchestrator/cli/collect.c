/* anytest collect: fetches the records that a run left on hosts which dropped out. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "primary/orchestrator/cli/commands.h"
#include "primary/orchestrator/cli/options.h"
#include "primary/orchestrator/run/fleet.h"
#include "primary/orchestrator/run/frames.h"
#include "primary/orchestrator/system/files.h"
#include "primary/orchestrator/system/progress.h"
#include "primary/orchestrator/system/signals.h"

static int is_note(const struct dirent *entry)
{
    return file_name_is_plain(entry->d_name);
}

/* A note is named HOST-XXXXXX. */
static struct host_conf *find_host(const struct testbed *testbed, const char *note)
{
    const char *dash = strrchr(note, '-');

    for (struct host_conf *host = testbed->hosts;
         dash && host < testbed->hosts + testbed->host_count; host++)
        if (host_is_away(host) && strlen(host->name) == (size_t)(dash - note) &&
            !strncmp(host->name, note, strlen(host->name)))
            return host;
    return NULL;
}

static bool is_in_use(const char *notes, const char *note)
{
    char path[PATH_MAX];
    int fd = path_format(path, &(struct error){ "" }, "%s/%s", notes, note)
                 ? -1
                 : open(path, O_RDWR | O_CLOEXEC);
    bool locked = fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK;

    close_fd(&fd);
    return locked;
}

static int collect_note(const struct config *config, const char *folder, const char *note,
                        struct error *err)
{
    struct config alone = *config;

    alone.testbed.hosts = find_host(&config->testbed, note);
    alone.testbed.host_count = 1;
    if (!alone.testbed.hosts)
        return error_set(err, -ENOENT, DOWNLOAD_NOTES "/%s is of no host that ssh or srun reaches",
                         note);
    int rc = fleet_fetch(&(struct launch_site){ .config = &alone, .folder = folder }, note, err);

    if (!rc)
        printf("Collected the records of host %s.\n", alone.testbed.hosts->name);
    return rc;
}

static int collect_all(const struct config *config, const char *folder, struct error *err)
{
    char path[PATH_MAX];
    struct dirent **notes = NULL;
    struct error problem;
    int failed = 0;

    if (path_format(path, err, "%s/" DOWNLOAD_NOTES, folder))
        return EXIT_USAGE;
    int count = scandir(path, &notes, is_note, alphasort);

    if (count < 0 && errno != ENOENT)
        return error_set(err, EXIT_USAGE, "cannot read %s: %s", path, strerror(errno));
    for (int i = 0; i < count; i++) {
        const char *note = notes[i]->d_name;
        int rc = is_in_use(path, note)
                     ? error_set(&problem, -EBUSY, "%s belongs to a run that is still going", note)
                     : collect_note(config, folder, note, &problem);

        if (rc)
            progress_notice("%s", problem.text);
        failed += rc != 0;
        free(notes[i]);
    }
    free(notes);
    if (failed)
        return error_set(err, EXIT_NO_VERDICT,
                         "%d of %d not collected; the notes in %s say where "
                         "they lie",
                         failed, count, path);
    puts(count > 0 ? "`anytest analyze` on the folder now reads them too."
                   : "Nothing of this run is left on any host.");
    return EXIT_CLEAN;
}

static int collect(const struct options *options, struct error *err)
{
    char stored[PATH_MAX];
    struct config_request request = { .testbed.file = options->testbed ? options->testbed : stored,
                                      .sets = options->sets,
                                      .set_count = options->set_count };
    struct config config;

    if (!options->operand || options->folder || options->name || options->attach ||
        options->dry_run || options->pcap)
        return error_set(err, EXIT_USAGE,
                         "give a run's folder, and no option but --testbed and "
                         "--set: anytest collect RUN");
    if (path_format(stored, err, "%s/config/testbed.cfg", options->operand))
        return EXIT_USAGE;
    if (access(stored, F_OK))
        return error_set(err, EXIT_USAGE, "%s is not a run's folder: it has no config/testbed.cfg",
                         options->operand);
    if (config_load(&request, &config, err))
        return EXIT_USAGE;
    signals_catch();
    int status = collect_all(&config, options->operand, err);

    if (!status && config.testbed.tester.pcap &&
        frames_merge_rest(options->operand, config.testbed.tester.pcap_limit_bytes, err))
        status = EXIT_NO_VERDICT;
    config_free(&config);
    return status;
}

int command_collect(int argc, char **argv, struct error *err)
{
    struct options options;
    int status = options_parse(argc, argv, &options, err) ? EXIT_USAGE : collect(&options, err);

    options_free(&options);
    return status;
}
