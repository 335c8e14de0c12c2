#include "common/util/runtime.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "common/util/hugepages.h"
#include "common/util/own_folder.h"

#define PREFIX "anytest-"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"
#define PATH_ROOM (PATH_MAX + NAME_MAX + 8)

/* Where DPDK would look by itself, unless other users can write there. */
static int find_base(char base[PATH_MAX], struct error *err)
{
    const char *parent = getenv("RUNTIME_DIRECTORY");

    if (!parent || !*parent) {
        parent =
            getuid() == 0 && own_folder_is("/var/run") ? "/var/run" : getenv("XDG_RUNTIME_DIR");
        if (!parent || !own_folder_is(parent))
            parent = "/tmp";
    }
    int rc = own_folder_make(parent, base);

    if (rc)
        error_format(err,
                     "cannot create a folder in %s: %s; set RUNTIME_DIRECTORY to a folder of your "
                     "own",
                     parent, strerror(-rc));
    return rc;
}

int runtime_locate(const char *name, struct runtime *runtime, struct error *err)
{
    size_t length = strlen(name);
    char base[PATH_MAX];

    if (!length || length >= RUNTIME_NAME_MAX || strspn(name, NAME_CHARACTERS) != length)
        return error_set(err, -EINVAL,
                         "\"%s\" cannot name a pipeline; use up to %d letters, digits, '.', '_' "
                         "and '-'",
                         name, RUNTIME_NAME_MAX - 1);
    int rc = find_base(base, err);

    if (rc)
        return rc;
    if (snprintf(runtime->socket, sizeof(runtime->socket), "%s/dpdk/" PREFIX "%s/control", base,
                 name) >= (int)sizeof(runtime->socket))
        return error_set(err, -ENAMETOOLONG,
                         "%s/dpdk/" PREFIX "%s is too long a path for a socket; set "
                         "RUNTIME_DIRECTORY to a shorter one",
                         base, name);
    memcpy(runtime->name, name, length + 1);
    memcpy(runtime->base, base, strlen(base) + 1);
    snprintf(runtime->prefix, sizeof(runtime->prefix), PREFIX "%s", name);
    snprintf(runtime->dir, sizeof(runtime->dir), "%s/dpdk/" PREFIX "%s", runtime->base, name);
    return 0;
}

static int open_lock(const struct runtime *runtime, const char *stage, int flags)
{
    char path[PATH_ROOM];

    snprintf(path, sizeof(path), "%s/%s.lock", runtime->dir, stage);
    int fd = open(path, O_RDWR | O_CLOEXEC | O_NOFOLLOW | flags, 0600);

    return fd < 0 ? -errno : fd;
}

int runtime_lock(const struct runtime *runtime, const char *stage)
{
    int fd = open_lock(runtime, stage, O_CREAT);
    struct stat status;

    if (fd < 0)
        return fd;
    if (fcntl(fd, F_OFD_SETLK, &(struct flock){ .l_type = F_WRLCK })) {
        close(fd);
        return -EBUSY;
    }
    if (fstat(fd, &status) || !status.st_nlink) { /* swept away while we waited */
        close(fd);
        return -ENOENT;
    }
    return fd;
}

bool runtime_is_locked(const struct runtime *runtime, const char *stage)
{
    struct flock lock = { .l_type = F_WRLCK };
    int fd = open_lock(runtime, stage, 0);

    if (fd < 0)
        return false;
    bool locked = !fcntl(fd, F_OFD_GETLK, &lock) && lock.l_type != F_UNLCK;

    close(fd);
    return locked;
}

static DIR *open_parent(void)
{
    char base[PATH_MAX], parent[PATH_ROOM];

    if (find_base(base, &(struct error){ "" }))
        return NULL;
    snprintf(parent, sizeof(parent), "%s/dpdk", base);
    return opendir(parent);
}

/* The next pipeline that has a folder there, alive or dead. */
static bool next_pipeline(DIR *parent, struct runtime *runtime)
{
    struct error ignored;

    for (struct dirent *entry; parent && (entry = readdir(parent));)
        if (!strncmp(entry->d_name, PREFIX, strlen(PREFIX)) &&
            !runtime_locate(entry->d_name + strlen(PREFIX), runtime, &ignored))
            return true;
    return false;
}

/* Returns how many pipelines run, with their names in `names` and the last in `last`. */
static unsigned list_running(struct runtime *last, struct error *names)
{
    DIR *parent = open_parent();
    unsigned count = 0;

    for (struct runtime found; next_pipeline(parent, &found);) {
        if (!runtime_is_locked(&found, "primary"))
            continue;
        error_format(names, "%s%s%s", names->text, count++ ? ", " : "", found.name);
        *last = found;
    }
    if (parent)
        closedir(parent);
    return count;
}

int runtime_check_running(const struct runtime *runtime, struct error *err)
{
    struct error names = { "" };
    struct runtime other;

    if (runtime_is_locked(runtime, "primary"))
        return 0;
    unsigned count = list_running(&other, &names);

    return error_set(err, -ENOENT, "no pipeline named %s is running%s%s", runtime->name,
                     count ? "; these are: " : "", names.text);
}

int runtime_find_running(const char *name, struct runtime *runtime, struct error *err)
{
    struct error names = { "" };

    if (name)
        return runtime_locate(name, runtime, err) ? -EINVAL : runtime_check_running(runtime, err);
    unsigned count = list_running(runtime, &names);

    if (count == 1)
        return 0;
    if (!count)
        return error_set(err, -ENOENT, "no pipeline is running; start a run first, as this user");
    return error_set(err, -EINVAL, "%u pipelines are running; choose one with --name: %s", count,
                     names.text);
}

int runtime_connect(const struct runtime *runtime, struct error *err)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    int fd = runtime_check_running(runtime, err);

    if (fd)
        return fd;
    memcpy(address.sun_path, runtime->socket, sizeof(address.sun_path));
    fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd >= 0 && !connect(fd, (struct sockaddr *)&address, sizeof(address)))
        return fd;
    error_format(err, "cannot reach the primary at %s: %s", address.sun_path, strerror(errno));
    if (fd >= 0)
        close(fd);
    return -ECONNREFUSED;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *where)
{
    (void)status;
    (void)kind;
    if (where->level && strcmp(path + where->base, "primary.lock") != 0)
        remove(path);
    return 0;
}

/* The caller holds the primary's lock, which stays. */
static void remove_leftovers(const struct runtime *runtime)
{
    hugepages_remove(runtime->prefix);
    nftw(runtime->dir, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

static int make_private_dir(const char *path, struct error *err)
{
    struct stat status;

    if ((mkdir(path, 0700) && errno != EEXIST) || lstat(path, &status))
        return error_set(err, errno == ENOENT ? -ENOENT : -EACCES,
                         "cannot create %s: %s; set RUNTIME_DIRECTORY to a folder of your own",
                         path, strerror(errno));
    if (!S_ISDIR(status.st_mode) || status.st_uid != geteuid())
        return error_set(
            err, -EACCES,
            "%s belongs to another user; set RUNTIME_DIRECTORY to a folder of your own", path);
    return 0;
}

int runtime_claim(const struct runtime *runtime, struct error *err)
{
    char parent[PATH_ROOM];

    snprintf(parent, sizeof(parent), "%s/dpdk", runtime->base);
    int fd = make_private_dir(parent, err);

    if (fd)
        return fd;
    /* Another run's sweep may hold the lock, or take the new folder, for an instant. */
    for (int tries = 0; tries < 20; tries++) {
        fd = make_private_dir(runtime->dir, err);
        if (fd == -EACCES)
            return fd;
        fd = runtime_lock(runtime, "primary");
        if (fd >= 0) {
            remove_leftovers(runtime);
            return fd;
        }
        usleep(10000);
    }
    if (fd == -EBUSY)
        return error_set(err, fd, "a pipeline named %s is already running; choose another --name",
                         runtime->name);
    return error_set(err, fd, "cannot lock %s: %s", runtime->dir, strerror(-fd));
}

void runtime_remove(const struct runtime *runtime)
{
    char path[PATH_ROOM];

    /* A stage that was attaching as its primary left makes a hugepage file with no folder. */
    mkdir(runtime->dir, 0700);
    int fd = runtime_lock(runtime, "primary");

    if (fd < 0)
        return;
    remove_leftovers(runtime);
    snprintf(path, sizeof(path), "%s/primary.lock", runtime->dir);
    unlink(path);
    rmdir(runtime->dir);
    close(fd);
}

void runtime_sweep(void)
{
    DIR *parent = open_parent();

    for (struct runtime runtime; next_pipeline(parent, &runtime);)
        runtime_remove(&runtime);
    if (parent)
        closedir(parent);
}
