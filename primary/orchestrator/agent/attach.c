#include "primary/orchestrator/agent/attach.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "common/trace/stream_file.h"
#include "primary/orchestrator/system/files.h"
#include "primary/orchestrator/system/process.h"

int attach_open(struct attachment *attachment, const struct runtime *runtime, const char *folder,
                const struct answer *status, struct error *err)
{
    ANSWER_SCOPED struct answer description = { 0 };
    int rc = primary_describe(runtime, &description, err);

    if (rc)
        return rc;
    g_strlcpy(attachment->from, description.path, PATH_MAX);
    snprintf(attachment->to, PATH_MAX, "%s/streams", folder);
    for (size_t i = 0; !rc && i < status->stream_count; i++) {
        g_autofree char *path =
            g_strdup_printf("%s/%s.h5", attachment->to, status->streams[i].name);

        rc = stream_write_file(path, NULL, 0, err);
    }
    return rc;
}

/* Fails with errno set. */
static bool append_rows(int from_fd, int to_fd, struct stream_rows *rows)
{
    off_t at = (off_t)stream_row_offset(rows->first_row),
          end = (off_t)stream_row_offset(rows->end_row);
    uint64_t had =
        ((uint64_t)lseek(to_fd, 0, SEEK_END) - STREAM_PAGE_BYTES) / sizeof(struct record);

    while (at < end) {
        errno = ENODATA;
        if (sendfile(to_fd, from_fd, &at, (size_t)(end - at)) <= 0 && errno != EINTR)
            return false;
    }
    rows->end_row = had + rows->end_row - rows->first_row;
    rows->first_row = had;
    return stream_count_rows(to_fd);
}

int attach_copy_trial(const struct attachment *attachment, struct answer *drained,
                      struct error *err)
{
    int rc = 0;

    for (size_t i = 0; !rc && i < drained->stream_count; i++) {
        struct stream_rows *rows = &drained->streams[i];
        g_autofree char *from = g_strdup_printf("%s/%s.h5", attachment->from, rows->name);
        g_autofree char *to = g_strdup_printf("%s/%s.h5", attachment->to, rows->name);
        int from_fd = open(from, O_RDONLY | O_CLOEXEC), to_fd = open(to, O_WRONLY | O_CLOEXEC);

        if (from_fd < 0 || to_fd < 0 || !append_rows(from_fd, to_fd, rows))
            rc = error_set(err, -EIO, "cannot copy the records of %s to %s: %s", from, to,
                           strerror(errno));
        close_fd(&from_fd);
        close_fd(&to_fd);
    }
    return rc;
}
