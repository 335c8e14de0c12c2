#include "common/util/publish.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

/* g_file_set_contents() would sync the disk between trials, and leave random names after a kill. */
int publish_file(const char *path, const struct iovec *parts, size_t count, struct error *err)
{
    g_autofree char *partial = g_strconcat(path, ".new", NULL);
    FILE *file = fopen(partial, "we");
    int status = file ? 0 : -errno;

    for (size_t i = 0; i < count && status == 0; i++)
        if (parts[i].iov_len > 0 && fwrite(parts[i].iov_base, parts[i].iov_len, 1, file) != 1)
            status = -errno;
    if (file && fclose(file) != 0 && status == 0)
        status = -errno;
    if (status == 0 && rename(partial, path) == 0)
        return 0;
    status = status ? status : -errno;
    unlink(partial);
    return error_set(err, status, "cannot write %s: %s", path, strerror(-status));
}

int publish_text(const char *path, const char *text, struct error *err)
{
    return publish_file(path, &(struct iovec){ (char *)text, strlen(text) }, 1, err);
}

int publish_new_name(const char *partial, const char *path)
{
    if (renameat2(AT_FDCWD, partial, AT_FDCWD, path, RENAME_NOREPLACE) == 0)
        return 0;
    /* 9p and NFS refuse the flag; there a look just before must do. */
    if (errno == EEXIST || lstat(path, &(struct stat){ 0 }) == 0)
        return -EEXIST;
    return rename(partial, path) == 0 ? 0 : -errno;
}
