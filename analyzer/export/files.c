#include "analyzer/export/files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <stdalign.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <tar.h>
#include <unistd.h>
#include <zlib.h>

#include "common/util/base.h"

#define TAR_BLOCK_BYTES 512U
#define TAR_SIZE_DIGITS 11

struct tar_header {
    char name[100], mode[8], uid[8], gid[8], size[12], mtime[12], checksum[8], type;
    char link[100], magic[6], version[2], user[32], group[32], major[8], minor[8];
    char prefix[155], pad[12];
};

static int cannot(const char *verb, const char *name, struct error *err)
{
    int cause = errno ? errno : EIO;

    return error_set(err, -cause, "cannot %s %s: %s", verb, name, strerror(cause));
}

int files_join(const char *folder, const char *name, char path[PATH_MAX], struct error *err)
{
    if (snprintf(path, PATH_MAX, "%s/%s", folder, name) >= PATH_MAX)
        return error_set(err, -ENAMETOOLONG, "the path is too long: %s/%s", folder, name);
    return 0;
}

int files_create(const char *folder, const char *name, FILE **out, struct error *err)
{
    char path[PATH_MAX];
    int rc = files_join(folder, name, path, err);

    if (rc)
        return rc;
    *out = fopen(path, "wxe");
    return *out ? 0 : cannot("create", name, err);
}

int files_finish(FILE *out, const char *name, int outcome, struct error *err)
{
    bool failed = ferror(out);

    return (fclose(out) || failed) && !outcome ? cannot("write", name, err) : outcome;
}

static int copy_file(const char *from, const char *to, const char *name, struct error *err)
{
    char path[PATH_MAX], block[BUFSIZ];
    struct stat status;
    FILE *out;
    int rc = files_join(from, name, path, err);

    if (rc || lstat(path, &status) || !S_ISREG(status.st_mode))
        return rc;
    FILE *in = fopen(path, "re");

    if (!in)
        return cannot("read", path, err);
    if (!(rc = files_create(to, name, &out, err))) {
        for (size_t got; (got = fread(block, 1, sizeof(block), in));)
            fwrite(block, 1, got, out);
        rc = files_finish(out, name, ferror(in) ? cannot("read", path, err) : 0, err);
    }
    fclose(in);
    return rc;
}

int files_copy_folder(const char *from, const char *to, const char *name, struct error *err)
{
    char source[PATH_MAX], target[PATH_MAX];
    int rc = files_join(from, name, source, err);

    if (rc || (rc = files_join(to, name, target, err)))
        return rc;
    DIR *folder = opendir(source);

    if (!folder)
        return errno == ENOENT ? 0 : cannot("read", source, err);
    if (mkdir(target, 0777))
        rc = cannot("create", name, err);
    for (const struct dirent *entry; !rc && (entry = readdir(folder));)
        rc = copy_file(source, target, entry->d_name, err);
    closedir(folder);
    return rc;
}

static void put_octal(char *field, size_t digits, uint64_t value)
{
    for (; digits--; value >>= 3)
        field[digits] = (char)('0' + (value & 7));
}

/* `name` has a folder before it. False if it or the size does not fit. */
static bool fill_header(struct tar_header *header, const char *name, const struct stat *status)
{
    const char *last = strrchr(name, '/') + 1;
    size_t folder_bytes = (size_t)(last - name) - 1, last_bytes = strlen(last);
    unsigned sum = 0;

    if (last_bytes > sizeof(header->name) || folder_bytes > sizeof(header->prefix) ||
        status->st_size >> 3 * TAR_SIZE_DIGITS)
        return false;
    *header = (struct tar_header){ .mode = "0000644",
                                   .uid = "0000000",
                                   .gid = "0000000",
                                   .type = REGTYPE,
                                   .magic = TMAGIC,
                                   .version = { '0', '0' } };
    memcpy(header->name, last, last_bytes);
    memcpy(header->prefix, name, folder_bytes);
    put_octal(header->size, TAR_SIZE_DIGITS, (uint64_t)status->st_size);
    put_octal(header->mtime, sizeof(header->mtime) - 1, (uint64_t)status->st_mtime);
    memset(header->checksum, ' ', sizeof(header->checksum));
    for (size_t i = 0; i < sizeof(*header); i++)
        sum += ((const uint8_t *)header)[i];
    put_octal(header->checksum, sizeof(header->checksum) - 1, sum);
    return true;
}

static int archive_file(gzFile archive, const FTSENT *file, const char *name, struct error *err)
{
    char block[TAR_BLOCK_BYTES];
    struct tar_header header;

    if (!fill_header(&header, name, file->fts_statp))
        return error_set(err, -EINVAL,
                         "%s is too large, or its name too long, for a tar file; give --bundle a "
                         "folder",
                         name);
    FILE *in = fopen(file->fts_path, "re");

    if (!in)
        return cannot("read", name, err);
    bool good = gzwrite(archive, &header, sizeof(header)) > 0;

    for (size_t got; good && (got = fread(block, 1, sizeof(block), in));) {
        memset(block + got, 0, sizeof(block) - got);
        good = gzwrite(archive, block, sizeof(block)) > 0;
    }
    int rc = good && !ferror(in) ? 0 : cannot("archive", name, err);

    fclose(in);
    return rc;
}

static FTS *walk(const char *folder)
{
    return fts_open((char *[]){ (char *)folder, NULL }, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
}

int files_archive(const char *folder, const char *path, struct error *err)
{
    static const char ending[2 * TAR_BLOCK_BYTES];
    size_t hidden = (size_t)(strrchr(folder, '/') + 1 - folder);
    gzFile archive = gzopen(path, "wxe");

    if (!archive)
        return cannot("create", "the archive", err);
    FTS *tree = walk(folder);
    int rc = tree ? 0 : cannot("read", folder, err);

    for (const FTSENT *entry; !rc && (entry = fts_read(tree));)
        if (entry->fts_info == FTS_F)
            rc = archive_file(archive, entry, entry->fts_path + hidden, err);
    if (tree)
        fts_close(tree);
    bool ended = gzwrite(archive, ending, sizeof(ending)) > 0;

    return (gzclose(archive) != Z_OK || !ended) && !rc ? cannot("write", "the archive", err) : rc;
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as a bundle's folders */
static void remove_at(int parent_fd, const char *name)
{
    int fd = openat(parent_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    alignas(struct dirent64) char entries[2048];

    for (long size; fd >= 0 && (size = syscall(SYS_getdents64, fd, entries, sizeof(entries))) > 0;)
        for (long at = 0; at < size;) {
            const struct dirent64 *entry = (const struct dirent64 *)(entries + at);

            if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
                remove_at(fd, entry->d_name);
            at += entry->d_reclen;
        }
    unlinkat(parent_fd, name, fd < 0 ? 0 : AT_REMOVEDIR);
    if (fd >= 0)
        close(fd);
}

void files_remove(const char *folder)
{
    remove_at(AT_FDCWD, folder);
}
