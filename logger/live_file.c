#include "logger/live_file.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <inttypes.h>
#include <stdalign.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/trace/stream_reader.h"
#include "common/util/publish.h"
#include "logger/write_queue.h"

/*
 * A reader takes the file's length, the end that its header claims, and the row count at three
 * different moments. Each of these stays this far ahead of the next, so that any mix is valid.
 */
#define MARGIN_BYTES (UINT64_C(128) << 20)
#define PROBE_BYTES (1 << 20)
#define LOCK_WAIT_S 60
#define LOCK_PAUSE_US 1000

static_assert(STREAM_PAGE_BYTES == WRITE_BLOCK_BYTES, "one block write must commit");

int live_file_failure(const struct live_file *file, int code, struct error *err)
{
    const char *remedy = "";

    if (code == -ENOSPC || code == -EDQUOT)
        remedy = "; the disk is full: free some space, or put the run on another with -o";
    else if (code == -EFBIG)
        remedy = "; raise the limit on file size (ulimit -f), or shorten the run";
    return error_set(err, code, "cannot write %s: %s%s", file->path, strerror(-code), remedy);
}

/*
 * Direct writes can land after their process is dead. They hold its open file, and so this lock,
 * until they have.
 */
static int lock(struct live_file *file, struct patience patience, struct error *err)
{
    struct flock whole = { .l_type = F_WRLCK, .l_whence = SEEK_SET };
    uint64_t deadline_ns = monotonic_ns() + LOCK_WAIT_S * NS_PER_S;

    while (fcntl(file->fd, F_OFD_SETLK, &whole) < 0) {
        if (errno != EAGAIN && errno != EACCES && errno != EINTR)
            return 0; /* this file system has no locks */
        if (monotonic_ns() > deadline_ns ||
            (patience.keep_waiting && !patience.keep_waiting(patience.context)))
            return error_set(err, -EBUSY, "another logger still holds %s; stop it first",
                             file->path);
        usleep(LOCK_PAUSE_US);
    }
    file->locked = true;
    return 0;
}

static bool holes_are_free(int fd, const struct stat *before)
{
    struct stat after;
    bool is_free = ftruncate(fd, before->st_size + PROBE_BYTES) == 0 && fstat(fd, &after) == 0 &&
                   (after.st_blocks - before->st_blocks) * S_BLKSIZE < PROBE_BYTES / 2;

    return ftruncate(fd, before->st_size) == 0 && is_free;
}

static int prepare(struct live_file *file, struct error *err)
{
    struct stat status;

    if (fstat(file->fd, &status) < 0)
        return live_file_failure(file, -errno, err);
    file->length_bytes = (uint64_t)status.st_size;
    file->sparse = holes_are_free(file->fd, &status);
    fcntl(file->fd, F_SETFL, O_DIRECT); /* where it is refused, writes are buffered */
    return live_file_commit(file, file->rows, err);
}

static int create(struct live_file *file, struct patience patience, struct error *err)
{
    g_autofree char *temporary = g_strdup_printf("%s.%" PRIx64, file->path, file->pipeline);
    int status;

    file->fd = open(temporary, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    if (file->fd < 0)
        return live_file_failure(file, -errno, err);
    status = lock(file, patience, err);
    if (status == 0)
        status = prepare(file, err);
    if (status == 0 && (status = publish_new_name(temporary, file->path)) < 0)
        live_file_failure(file, status, err);
    if (status < 0)
        unlink(temporary);
    return status;
}

static int read_own_header(struct live_file *file, struct error *err)
{
    struct stream_reader *reader;
    int status = stream_reader_open_file(file->path, &reader, err);
    bool ours;

    if (status < 0) {
        error_prefix(err, "will not overwrite a file that is already there");
        return status;
    }
    ours = stream_reader_pipeline(reader) == file->pipeline;
    file->rows = stream_reader_rows(reader);
    stream_reader_close(reader);
    if (!ours)
        return error_set(err, -EEXIST,
                         "%s belongs to another run and will not be overwritten; choose another "
                         "folder for the streams",
                         file->path);
    return 0;
}

static int resume(struct live_file *file, struct patience patience, struct error *err)
{
    /* Asked before the lock too, which another run's logger would hold for as long as it lives. */
    int status = read_own_header(file, err);

    if (status < 0)
        return status;
    file->fd = open(file->path, O_WRONLY | O_CLOEXEC);
    if (file->fd < 0)
        return live_file_failure(file, -errno, err);
    status = lock(file, patience, err);
    if (status == 0)
        status = read_own_header(file, err);
    return status < 0 ? status : prepare(file, err);
}

int live_file_open(struct live_file *file, const char *path, uint64_t pipeline,
                   struct patience patience, struct error *err)
{
    int status;

    *file = (struct live_file){ .fd = -1, .pipeline = pipeline };
    if (snprintf(file->path, sizeof(file->path), "%s", path) >= (int)sizeof(file->path))
        return error_set(err, -ENAMETOOLONG, "the path is too long: %s", path);
    status = access(path, F_OK) == 0 ? resume(file, patience, err) : create(file, patience, err);
    if (status < 0)
        live_file_close(file);
    return status;
}

int live_file_render(struct live_file *file, uint64_t rows, uint8_t page[STREAM_PAGE_BYTES],
                     struct error *err)
{
    uint64_t end = stream_row_offset(rows);

    if (file->sparse && file->length_bytes < end + 2 * MARGIN_BYTES) {
        uint64_t length_bytes = end + 2 * MARGIN_BYTES + MARGIN_BYTES / 2;

        file->sparse = ftruncate(file->fd, (off_t)length_bytes) == 0;
        if (file->sparse)
            file->length_bytes = length_bytes;
    }
    return stream_header_render(
        &(struct stream_header){ rows, file->sparse ? MARGIN_BYTES : 0, file->pipeline }, page,
        err);
}

int live_file_commit(struct live_file *file, uint64_t rows, struct error *err)
{
    alignas(WRITE_BLOCK_BYTES) uint8_t page[STREAM_PAGE_BYTES];
    int status = live_file_render(file, rows, page, err);

    if (status < 0)
        return status;
    status = write_first_block(file->fd, page);
    if (status < 0)
        return live_file_failure(file, status, err);
    file->rows = rows;
    return 0;
}

int live_file_sync(struct live_file *file, struct error *err)
{
    if ((fcntl(file->fd, F_GETFL) & O_DIRECT) || fdatasync(file->fd) == 0 || errno == EINVAL)
        return 0;
    return live_file_failure(file, -errno, err);
}

int live_file_finish(struct live_file *file, uint64_t rows, struct error *err)
{
    file->sparse = false; /* so that the header claims no margin */

    int status = live_file_commit(file, rows, err);

    if (status < 0)
        return status;
    if (ftruncate(file->fd, (off_t)stream_row_offset(rows)) < 0)
        return live_file_failure(file, -errno, err);
    return live_file_sync(file, err);
}

void live_file_close(struct live_file *file)
{
    if (file->fd >= 0)
        close(file->fd);
    file->fd = -1;
}
