#include "analyzer/export/files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <stdalign.h>
#include <stdbool.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static int cannot(const char *verb, const char *name, struct error *err)
{
    int cause = errno ? errno : EIO;

    return error_set(err, -cause, "cannot %s %s: %s", verb, name, strerror(cause));
}

int files_write(const char *path, const char *name, file_writer *put, const void *context,
                struct error *err)
{
    FILE *out = fopen(path, "wxe");

    if (!out)
        return cannot("create", name, err);
    int rc = put(context, out, err);
    bool failed = ferror(out);

    return (fclose(out) || failed) && !rc ? cannot("write", name, err) : rc;
}

/* Closes `fd`. */
static int copy_bytes(int fd, const char *name, FILE *out, struct error *err)
{
    char block[BUFSIZ];
    ssize_t got = -1;

    while (fd >= 0 && (got = read(fd, block, sizeof(block))) > 0)
        fwrite(block, 1, (size_t)got, out);
    int rc = got < 0 ? cannot("read", name, err) : 0;

    if (fd >= 0)
        close(fd);
    return rc;
}

static int put_copy(const void *path, FILE *out, struct error *err)
{
    return copy_bytes(open(path, O_RDONLY | O_CLOEXEC), path, out, err);
}

int files_copy_subfolder(const char *from, const char *to, const char *name, struct error *err)
{
    g_autofree char *source = g_build_filename(from, name, NULL);
    g_autofree char *target = g_build_filename(to, name, NULL);

    if (access(source, R_OK))
        return errno == ENOENT ? 0 : cannot("read", source, err);
    g_autoptr(GDir) folder = g_dir_open(source, 0, NULL);
    int rc = mkdir(target, 0777) ? cannot("create", name, err) : 0;

    for (const char *file; !rc && folder && (file = g_dir_read_name(folder));) {
        g_autofree char *path = g_build_filename(source, file, NULL);
        g_autofree char *copy = g_build_filename(target, file, NULL);
        struct stat status;

        if (!lstat(path, &status) && S_ISREG(status.st_mode))
            rc = files_write(copy, file, put_copy, path, err);
    }
    return rc;
}

/* It runs tar, because loading libarchive would add 3 ms to every start of the analyzer. */
int files_put_archive(const void *folder, FILE *out, struct error *err)
{
    g_autofree char *parent = g_path_get_dirname(folder), *name = g_path_get_basename(folder);
    char *words[] = {
        "tar", "-czf-", "--owner=0", "--group=0", "--numeric-owner", "--mode=u=rwX,go=rX",
        name,  NULL
    };
    g_autoptr(GError) error = NULL;
    int fd, pid, status;

    if (!g_spawn_async_with_pipes(parent, words, NULL,
                                  G_SPAWN_SEARCH_PATH | G_SPAWN_DO_NOT_REAP_CHILD, NULL, NULL, &pid,
                                  NULL, &fd, NULL, &error))
        return error_set(err, -EIO, "%s; install tar, or give --bundle a folder", error->message);
    int rc = copy_bytes(fd, "tar's output", out, err);

    if (waitpid(pid, &status, 0) < 0 || status)
        return error_set(err, -EIO, "tar failed; give --bundle a folder");
    return rc;
}

/* It is written by hand, because nftw() and GLib allocate memory, which a handler must not. */
/* NOLINTNEXTLINE(misc-no-recursion): as deep as a bundle's folders */
void files_remove(int parent_fd, const char *name)
{
    int fd = openat(parent_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    alignas(struct dirent64) char entries[2048];

    for (long size; fd >= 0 && (size = syscall(SYS_getdents64, fd, entries, sizeof(entries))) > 0;)
        for (long at = 0; at < size;) {
            const struct dirent64 *entry = (const struct dirent64 *)(entries + at);

            if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
                files_remove(fd, entry->d_name);
            at += entry->d_reclen;
        }
    unlinkat(parent_fd, name, fd < 0 ? 0 : AT_REMOVEDIR);
    if (fd >= 0)
        close(fd);
}
