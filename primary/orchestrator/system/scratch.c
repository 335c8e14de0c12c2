#include "primary/orchestrator/system/scratch.h"

#include <dirent.h>
#include <errno.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "primary/orchestrator/system/files.h"

#define OPEN_FOLDERS_MAX 16

static int remove_entry(const char *path, const struct stat *file, int type, struct FTW *place)
{
    (void)file, (void)type, (void)place;
    remove(path);
    return 0;
}

static void remove_tree(const char *path)
{
    nftw(path, remove_entry, OPEN_FOLDERS_MAX, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

/* The janitor must not hold the run's name, a host's input or the user's terminal. */
static void close_all_but(int kept_fd)
{
    DIR *fds = opendir("/proc/self/fd");
    const struct dirent *entry;

    if (!fds)
        return;
    while ((entry = readdir(fds))) {
        int fd = (int)strtol(entry->d_name, NULL, 10);

        if (fd != kept_fd && fd != dirfd(fds))
            close(fd);
    }
    closedir(fds);
}

static void be_janitor(const char *path, int lifeline_fd)
{
    char byte;

    setsid();
    close_all_but(lifeline_fd);
    while (read(lifeline_fd, &byte, 1) < 0 && errno == EINTR)
        continue;
    remove_tree(path);
}

static int start_janitor(struct scratch *scratch)
{
    int lifeline[2];

    if (pipe(lifeline)) /* no O_CLOEXEC: the launchers hold it too */
        return -errno;
    pid_t pid = fork();
    int rc = pid < 0 ? -errno : 0;

    if (pid == 0) {
        close(lifeline[1]);
        be_janitor(scratch->path, lifeline[0]);
        _exit(EXIT_CLEAN);
    }
    close(lifeline[0]);
    scratch->lifeline_fd = lifeline[1];
    scratch->janitor.pid = rc ? 0 : pid;
    return rc;
}

int scratch_create(struct scratch *scratch, struct error *err)
{
    const char *base = getenv("TMPDIR");

    *scratch = (struct scratch){ .lifeline_fd = -1 };
    if (!base || *base != '/')
        base = "/tmp";
    int rc = path_format(scratch->path, err, "%s/anytest-lab-XXXXXX", base);

    if (!rc && !mkdtemp(scratch->path))
        rc = error_set(err, -EIO, "cannot create a folder in %s: %s; set TMPDIR to another", base,
                       strerror(errno));
    if (rc) {
        scratch->path[0] = '\0';
        return rc;
    }
    rc = start_janitor(scratch);
    return rc ? error_set(err, rc, "cannot start a process: %s", strerror(-rc)) : 0;
}

void scratch_remove(struct scratch *scratch)
{
    if (!scratch->path[0])
        return;
    remove_tree(scratch->path);
    process_finish(&scratch->janitor);
    close_fd(&scratch->lifeline_fd);
    scratch->path[0] = '\0';
}
