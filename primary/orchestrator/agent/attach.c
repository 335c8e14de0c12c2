#include "primary/orchestrator/agent/attach.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "common/trace/stream_file.h"
#include "common/util/jsonl.h"
#include "primary/orchestrator/system/files.h"
#include "primary/orchestrator/system/message.h"
#include "primary/orchestrator/system/process.h"

#define DESCRIBE_MS 30000

struct borrowing {
    char from[PATH_MAX], to[PATH_MAX];
    json_t *rows; /* copied so far, by stream */
};

int borrowing_describe(const struct runtime *runtime, json_t **description, struct error *err)
{
    int fd = runtime_connect(runtime, err);

    *description = NULL;
    if (fd < 0)
        return fd;
    struct jsonl channel = jsonl_open(fd, fd);
    int rc = jsonl_send(&channel, message_new("describe"), err);

    if (!rc)
        rc = jsonl_receive(&channel, DESCRIBE_MS, description, err);
    if (!rc && !member_flag(*description, "ok")) {
        rc = error_set(err, -EPROTO, "%s", member_text(*description, "error"));
        json_decref(*description);
        *description = NULL;
    }
    if (rc)
        error_prefix(err, "the primary of %s", runtime->name);
    jsonl_close(&channel);
    close(fd);
    return rc;
}

int borrowing_open(const struct runtime *runtime, const char *folder, const json_t *status,
                   struct borrowing **opened, struct error *err)
{
    struct borrowing *borrowing = *opened = calloc(1, sizeof(*borrowing));
    char path[PATH_MAX];
    json_t *description, *name;
    size_t i;

    if (!borrowing)
        return error_set(err, -ENOMEM, "out of memory");
    borrowing->rows = json_object();
    int rc = borrowing_describe(runtime, &description, err);

    if (!rc)
        rc = path_format(borrowing->from, err, "%s", member_text(description, "stream_dir"));
    json_decref(description);
    if (!rc)
        rc = path_format(borrowing->to, err, "%s/streams", folder);
    json_array_foreach (json_object_get(status, "streams"), i, name) {
        if (!rc)
            rc = path_format(path, err, "%s/%s.h5", borrowing->to, json_string_value(name));
        if (!rc)
            rc = stream_write_file(path, NULL, 0, err);
    }
    return rc;
}

/* Fails with errno set. */
static bool copy_rows(int from_fd, uint64_t first, uint64_t end, int to_fd, uint64_t to_row)
{
    off_t at = (off_t)stream_row_offset(first), stop = (off_t)stream_row_offset(end);

    if (lseek(to_fd, (off_t)stream_row_offset(to_row), SEEK_SET) < 0)
        return false;
    while (at < stop) {
        errno = ENODATA;
        if (sendfile(to_fd, from_fd, &at, (size_t)(stop - at)) <= 0 && errno != EINTR)
            return false;
    }
    return true;
}

static int copy_stream(struct borrowing *borrowing, json_t *stream, struct error *err)
{
    const char *name = member_text(stream, "name");
    uint64_t first = member_count(stream, "first_row"), end = member_count(stream, "end_row");
    uint64_t had = member_count(borrowing->rows, name);
    struct stream_header header = { .rows = had + end - first };
    uint8_t page[STREAM_PAGE_BYTES];
    char from[PATH_MAX], to[PATH_MAX];
    int rc = path_format(from, err, "%s/%s.h5", borrowing->from, name);

    if (rc || (rc = path_format(to, err, "%s/%s.h5", borrowing->to, name)) ||
        (rc = stream_header_render(&header, page, err)))
        return rc;
    int from_fd = open(from, O_RDONLY | O_CLOEXEC), to_fd = open(to, O_WRONLY | O_CLOEXEC);

    if (from_fd < 0 || to_fd < 0 || !copy_rows(from_fd, first, end, to_fd, had) ||
        pwrite(to_fd, page, sizeof(page), 0) != (ssize_t)sizeof(page))
        rc = error_set(err, -EIO, "cannot copy the records of %s to %s: %s", from, to,
                       strerror(errno));
    close_fd(&from_fd);
    close_fd(&to_fd);
    json_object_set_new(borrowing->rows, name, json_integer((json_int_t)header.rows));
    json_object_set_new(stream, "first_row", json_integer((json_int_t)had));
    json_object_set_new(stream, "end_row", json_integer((json_int_t)header.rows));
    return rc;
}

int borrowing_copy(struct borrowing *borrowing, json_t *drained, struct error *err)
{
    json_t *streams = json_object_get(drained, "streams");
    int rc = 0;

    for (size_t i = 0; !rc && i < json_array_size(streams); i++)
        rc = copy_stream(borrowing, json_array_get(streams, i), err);
    return rc;
}

void borrowing_close(struct borrowing *borrowing)
{
    if (borrowing)
        json_decref(borrowing->rows);
    free(borrowing);
}
