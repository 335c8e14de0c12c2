#include "common/util/publish.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static int write_draft(const char *path, const struct iovec *parts, size_t count)
{
    FILE *file = fopen(path, "we");
    int status = 0;

    if (!file)
        return -errno;
    for (size_t i = 0; i < count && status == 0; i++)
        if (parts[i].iov_len > 0 && fwrite(parts[i].iov_base, parts[i].iov_len, 1, file) != 1)
            status = -errno;
    if (fclose(file) != 0 && status == 0)
        status = -errno;
    return status;
}

int publish_file(const char *path, const struct iovec *parts, size_t count, struct error *err)
{
    char draft[PATH_MAX];
    int status;

    if (snprintf(draft, sizeof(draft), "%s.new", path) >= (int)sizeof(draft))
        return error_set(err, -ENAMETOOLONG, "the path is too long: %s", path);
    status = write_draft(draft, parts, count);
    if (status == 0 && rename(draft, path) < 0)
        status = -errno;
    if (status == 0)
        return 0;
    unlink(draft);
    return error_set(err, status, "cannot write %s: %s", path, strerror(-status));
}

int publish_new_name(const char *draft, const char *path)
{
    struct stat status;

    if (renameat2(AT_FDCWD, draft, AT_FDCWD, path, RENAME_NOREPLACE) == 0)
        return 0;
    /* 9p and NFS refuse the flag; there a look just before must do. */
    if (errno == EEXIST || lstat(path, &status) == 0)
        return -EEXIST;
    return rename(draft, path) == 0 ? 0 : -errno;
}
