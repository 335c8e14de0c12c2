/* anytest collect: fetches the records that a run left on hosts which dropped out. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <sys/file.h>
#include <unistd.h>

#include "primary/orchestrator/cli/commands.h"
#include "primary/orchestrator/run/fleet.h"
#include "primary/orchestrator/run/merge_pcapng.h"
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
    g_autofree char *path = g_build_filename(notes, note, NULL);
    int fd = open(path, O_RDWR | O_CLOEXEC);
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
    g_autofree char *path = g_build_filename(folder, DOWNLOAD_NOTES, NULL);
    g_autofree struct dirent **notes = NULL;
    struct error problem;
    int failed = 0;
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
    if (failed)
        return error_set(err, EXIT_NO_VERDICT,
                         "%d of %d not collected; the notes in %s say where they lie", failed,
                         count, path);
    puts(count > 0 ? "`anytest analyze` on the folder now reads them too."
                   : "Nothing of this run is left on any host.");
    return EXIT_CLEAN;
}

static int collect(const struct options *options, struct error *err)
{
    const char *folder = options->operands[0];

    if (!folder)
        return error_set(err, EXIT_USAGE, "give a run's folder: anytest collect RUN");

    g_autofree char *stored = g_build_filename(folder, "config/testbed.cfg", NULL);
    struct config_request request = { .testbed.file = options->testbed ?: stored,
                                      .sets = options->sets.values,
                                      .set_count = options->sets.count };
    struct config config FREED_ON_RETURN = { 0 };

    if (access(stored, F_OK))
        return error_set(err, EXIT_USAGE, "%s is not a run's folder: it has no config/testbed.cfg",
                         folder);
    if (config_load(&request, &config, err))
        return EXIT_USAGE;
    signals_catch();
    int status = collect_all(&config, folder, err);

    if (!status && config.testbed.tester.pcap &&
        frames_merge_rest(folder, config.testbed.tester.pcap_limit_bytes, err))
        return EXIT_NO_VERDICT;
    return status;
}

static const struct option_row rows[] = {
    { "testbed", 0, "T", OPTIONS(testbed),
      "reach the hosts as T says, and not as the run's own testbed did" },
    { "set", 0, "KEY=VALUE", OPTIONS(sets), "change a testbed key; repeatable" },
    { 0 },
};

const struct command command_collect = {
    "collect",
    "RUN",
    "fetch the records that a run left on its hosts",
    "A host that dropped out of a run keeps the records that had not reached the run's folder.\n"
    "This fetches them, removes them there, and sends no traffic. It also merges the frames of\n"
    "a --pcap run that was stopped before it could.\n",
    rows,
    .operands_max = 1,
    .run = collect
};
