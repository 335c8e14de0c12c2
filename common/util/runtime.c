#include "common/util/runtime.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <mntent.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/un.h>
#include <unistd.h>

#include "common/config/pci.h"
#include "common/util/paths.h"

#define PREFIX "anytest-"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"
#define MIB (UINT64_C(1) << 20)
#define PATH_ROOM (PATH_MAX + NAME_MAX + 8)

/* The folder in which DPDK itself keeps each prefix's files. */
static const char *base_dir(void)
{
    const char *dir = getenv("RUNTIME_DIRECTORY");

    if (!dir)
        dir = getuid() == 0 ? "/var/run" : getenv("XDG_RUNTIME_DIR");
    return dir ? dir : "/tmp";
}

int runtime_locate(const char *name, struct runtime *runtime, struct error *err)
{
    size_t length = strlen(name);

    if (!length || length >= RUNTIME_NAME_MAX || strspn(name, NAME_CHARACTERS) != length)
        return error_set(err, -EINVAL,
                         "\"%s\" cannot name a pipeline; use up to %d letters, digits, '.', '_' "
                         "and '-'",
                         name, RUNTIME_NAME_MAX - 1);
    memcpy(runtime->name, name, length + 1);
    snprintf(runtime->prefix, sizeof(runtime->prefix), PREFIX "%s", name);
    snprintf(runtime->dir, sizeof(runtime->dir), "%s/dpdk/" PREFIX "%s", base_dir(), name);
    if (snprintf(runtime->socket, sizeof(runtime->socket), "%s/dpdk/" PREFIX "%s/control",
                 base_dir(), name) >= (int)sizeof(runtime->socket))
        return error_set(
            err, -ENAMETOOLONG,
            "%s is too long a path for a socket; set RUNTIME_DIRECTORY to a shorter one",
            runtime->dir);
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

int runtime_check_running(const struct runtime *runtime, struct error *err)
{
    char parent[PATH_ROOM];
    const char *joint = "; these are: ";
    struct runtime other;
    struct error ignored;

    if (runtime_is_locked(runtime, "primary"))
        return 0;
    error_format(err, "no pipeline named %s is running", runtime->name);
    snprintf(parent, sizeof(parent), "%s/dpdk", base_dir());
    DIR *dir = opendir(parent);

    for (struct dirent *entry; dir && (entry = readdir(dir));) {
        if (strncmp(entry->d_name, PREFIX, strlen(PREFIX)) != 0 ||
            runtime_locate(entry->d_name + strlen(PREFIX), &other, &ignored) ||
            !runtime_is_locked(&other, "primary"))
            continue;
        error_format(err, "%s%s%s", err->text, joint, other.name);
        joint = ", ";
    }
    if (dir)
        closedir(dir);
    return -ENOENT;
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

/* DPDK names them PREFIXmap_N. */
static void remove_hugepages_in(const char *mount, const char *prefix)
{
    DIR *dir = opendir(mount);
    size_t length = strlen(prefix);

    for (struct dirent *entry; dir && (entry = readdir(dir));) {
        const char *rest = entry->d_name + length;

        if (!strncmp(entry->d_name, prefix, length) && !strncmp(rest, "map_", 4) &&
            strspn(rest + 4, "0123456789") == strlen(rest + 4))
            unlinkat(dirfd(dir), entry->d_name, 0);
    }
    if (dir)
        closedir(dir);
}

static const char *next_hugetlbfs(FILE *mounts)
{
    for (struct mntent *entry; mounts && (entry = getmntent(mounts));)
        if (!strcmp(entry->mnt_type, "hugetlbfs"))
            return entry->mnt_dir;
    return NULL;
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
    FILE *mounts = setmntent("/proc/mounts", "r");

    for (const char *mount; (mount = next_hugetlbfs(mounts));)
        remove_hugepages_in(mount, runtime->prefix);
    if (mounts)
        endmntent(mounts);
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

    snprintf(parent, sizeof(parent), "%s/dpdk", base_dir());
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
    char parent[PATH_ROOM];
    struct runtime runtime;
    struct error ignored;

    snprintf(parent, sizeof(parent), "%s/dpdk", base_dir());
    DIR *dir = opendir(parent);

    for (struct dirent *entry; dir && (entry = readdir(dir));)
        if (!strncmp(entry->d_name, PREFIX, strlen(PREFIX)) &&
            !runtime_locate(entry->d_name + strlen(PREFIX), &runtime, &ignored))
            runtime_remove(&runtime);
    if (dir)
        closedir(dir);
}

uint64_t runtime_memory_bytes(const struct testbed *testbed, const struct host_conf *host)
{
    const uint64_t control_bytes = 24 * MIB, queue_bytes = 10 * MIB, events_bytes = 3 * MIB;
    uint64_t lanes = host->port_count ? testbed->tester.lanes : 0;
    uint64_t producers = 2 * lanes + (host->nic_count ? 1 : 0);
    uint64_t bytes = control_bytes + lanes * (host->port_count * queue_bytes + events_bytes) +
                     producers * (testbed->tester.ring_records * UINT64_C(32) + MIB / 2);

    for (size_t i = 0; i < host->port_count; i++)
        if (port_is_pci(&host->ports[i])) /* a deep RX queue, and the driver's own */
            bytes += lanes * 40 * MIB + 8 * MIB;
    if (testbed->kind == TESTBED_MODEL)
        bytes += 8 * MIB;
    return (bytes / (2 * MIB) + 1) * 2 * MIB;
}

static uint64_t read_pages(uint64_t page_bytes, const char *what)
{
    char path[128], text[32] = "";

    snprintf(path, sizeof(path), "/sys/kernel/mm/hugepages/hugepages-%ukB/%s_hugepages",
             (unsigned)(page_bytes / 1024), what);
    FILE *file = fopen(path, "re");

    if (!file)
        return 0;
    bool got = fgets(text, sizeof(text), file);

    fclose(file);
    return got ? strtoull(text, NULL, 10) : 0;
}

static uint64_t free_bytes(const char *mount)
{
    struct statfs status;

    if (statfs(mount, &status))
        return 0;

    uint64_t page_bytes = (uint64_t)status.f_bsize;
    uint64_t pages = read_pages(page_bytes, "free");

    pages -= min_u64(pages, read_pages(page_bytes, "resv"));
    if (status.f_blocks) /* mounted with a size */
        pages = min_u64(pages, status.f_bavail);
    return pages * page_bytes;
}

int runtime_find_hugepages(uint64_t bytes, char mount[PATH_MAX], struct error *err)
{
    FILE *mounts = setmntent("/proc/mounts", "r");
    uint64_t most_bytes = 0;
    bool writable = false;
    char setup[PATH_MAX];

    for (const char *dir; most_bytes < bytes && (dir = next_hugetlbfs(mounts));) {
        if (access(dir, W_OK))
            continue;
        writable = true;
        most_bytes = max_u64(most_bytes, free_bytes(dir));
        snprintf(mount, PATH_MAX, "%s", dir);
    }
    if (mounts)
        endmntent(mounts);
    if (!writable)
        return error_set(err, -ENOENT, "no hugetlbfs mount is writable; `%s hugepages` makes one",
                         paths_setup(setup));
    if (most_bytes < bytes)
        return error_set(
            err, -ENOMEM,
            "%u MiB of hugepages are needed and %u MiB are free; raise vm.nr_hugepages",
            (unsigned)(bytes / MIB), (unsigned)(most_bytes / MIB));
    return 0;
}
