#include "common/util/runtime.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <glib.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/util/hugepages.h"
#include "common/util/own_folder.h"
#include "common/util/text.h"

#define PREFIX "anytest-"
#define LISTEN_BACKLOG 16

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
    g_strlcpy(runtime->name, name, sizeof(runtime->name));
    g_strlcpy(runtime->base, base, sizeof(runtime->base));
    snprintf(runtime->prefix, sizeof(runtime->prefix), PREFIX "%s", name);
    g_snprintf(runtime->dir, sizeof(runtime->dir), "%s/dpdk/" PREFIX "%s", base, name);
    if (strlen(runtime->dir) + sizeof("/control") > G_SIZEOF_MEMBER(struct sockaddr_un, sun_path))
        return error_set(
            err, -ENAMETOOLONG,
            "%s is too long a path for a socket; set RUNTIME_DIRECTORY to a shorter one",
            runtime->dir);
    return 0;
}

static int open_lock(const struct runtime *runtime, const char *stage, int flags)
{
    g_autofree char *path = g_strdup_printf("%s/%s.lock", runtime->dir, stage);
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

/* The folder of this user's pipelines, or NULL. */
static GDir *open_pipelines(void)
{
    char base[PATH_MAX];
    g_autofree char *path =
        find_base(base, &(struct error){ "" }) ? NULL : g_build_filename(base, "dpdk", NULL);

    return path ? g_dir_open(path, 0, NULL) : NULL;
}

/* The next pipeline that has a folder there, alive or dead. */
static bool next_pipeline(GDir *pipelines, struct runtime *runtime)
{
    for (const char *name; pipelines && (name = g_dir_read_name(pipelines));)
        if (g_str_has_prefix(name, PREFIX) &&
            !runtime_locate(name + strlen(PREFIX), runtime, &(struct error){ "" }))
            return true;
    return false;
}

/* Returns how many pipelines run, with their names in `names` and the last in `last`. */
static unsigned list_running(struct runtime *last, struct error *names)
{
    g_autoptr(GDir) pipelines = open_pipelines();
    unsigned count = 0;

    for (struct runtime found; next_pipeline(pipelines, &found);) {
        if (!runtime_is_locked(&found, "primary"))
            continue;
        error_format(names, "%s%s%s", names->text, count++ ? ", " : "", found.name);
        *last = found;
    }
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

struct sockaddr_un runtime_address(const struct runtime *runtime, const char *socket_name)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };

    g_snprintf(address.sun_path, sizeof(address.sun_path), "%s/%s", runtime->dir, socket_name);
    return address;
}

int runtime_listen(const struct runtime *runtime, const char *socket_name, int flags,
                   struct error *err)
{
    struct sockaddr_un address = runtime_address(runtime, socket_name);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | flags, 0);

    if (fd >= 0 && !bind(fd, (struct sockaddr *)&address, sizeof(address)) &&
        !listen(fd, LISTEN_BACKLOG))
        return fd;
    error_format(err, "cannot listen on %s: %s", address.sun_path, strerror(errno));
    if (fd >= 0)
        close(fd);
    return -EIO;
}

int runtime_connect(const struct runtime *runtime, struct error *err)
{
    struct sockaddr_un address = runtime_address(runtime, "control");
    int fd = runtime_check_running(runtime, err);

    if (fd)
        return fd;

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
    (void)status, (void)kind;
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
    g_autofree char *parent = g_path_get_dirname(runtime->dir);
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
    g_autofree char *path = g_build_filename(runtime->dir, "primary.lock", NULL);

    /* A stage that was attaching as its primary left makes a hugepage file with no folder. */
    mkdir(runtime->dir, 0700);
    int fd = runtime_lock(runtime, "primary");

    if (fd < 0)
        return;
    remove_leftovers(runtime);

    unlink(path);
    rmdir(runtime->dir);
    close(fd);
}

void runtime_sweep(void)
{
    g_autoptr(GDir) pipelines = open_pipelines();

    for (struct runtime runtime; next_pipeline(pipelines, &runtime);)
        runtime_remove(&runtime);
}
