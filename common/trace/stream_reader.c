#include "common/trace/stream_reader.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/trace/hdf.h"
#include "common/trace/stream_file.h"

#define OPEN_ATTEMPTS 4
#define OPEN_PAUSE_US 3000

struct stream_reader {
    hid_t dataset, type; /* the dataset keeps its file open */
    uint64_t rows, pipeline;
    int fd;         /* in place of the dataset, if the rows lie as they do in memory; or -1 */
    haddr_t offset; /* of those rows */
    char *path;
};

/*
 * H5Dread() compares the two types anew in each call, which costs as much as the read itself. And
 * each file that stays open takes half a megabyte of fresh memory, which a short trial notices.
 */
static void find_plain_rows(struct stream_reader *reader, hid_t file)
{
    HDF_SCOPED stored = H5Dget_type(reader->dataset);
    HDF_SCOPED access = H5Fget_access_plist(file);
    void *handle;

    reader->offset = H5Dget_offset(reader->dataset);
    if (reader->offset <= INT64_MAX && H5Tequal(stored, reader->type) > 0 &&
        H5Dget_storage_size(reader->dataset) / sizeof(struct record) >= reader->rows &&
        H5Pget_driver(access) == H5FD_SEC2 && H5Fget_vfd_handle(file, access, &handle) >= 0)
        reader->fd = fcntl(*(int *)handle, F_DUPFD_CLOEXEC, 0);
    if (reader->fd >= 0) {
        hdf_release(&reader->dataset);
        reader->dataset = H5I_INVALID_HID;
    }
}

static int open_records(struct stream_reader *reader, const char *dataset, struct error *err)
{
    HDF_SCOPED file = H5I_INVALID_HID;
    int status = hdf_open(reader->path, "stream", &file, err);
    int64_t rows;

    if (status < 0)
        return status;
    if (H5Lexists(file, dataset, H5P_DEFAULT) == 0)
        return error_set(err, -EINVAL, "%s is not an Anytest stream: it has no dataset \"%s\"",
                         reader->path, dataset);
    hdf_get_number(file, "pipeline", &reader->pipeline); /* a packed trace has none */
    reader->type = hdf_record_type();
    reader->dataset = H5Dopen2(file, dataset, H5P_DEFAULT);
    rows = hdf_rows(reader->dataset);
    if (rows < 0)
        return hdf_damaged(reader->path, "its records", err);
    if (!hdf_has_columns(reader->dataset, reader->type))
        return error_set(err, -EINVAL, "%s is not an Anytest stream: its records lack fields",
                         reader->path);
    reader->rows = (uint64_t)rows;
    find_plain_rows(reader, file);
    return 0;
}

static int open_once(const char *path, const char *dataset, struct stream_reader **reader,
                     struct error *err)
{
    *reader = g_new(struct stream_reader, 1);
    **reader = (struct stream_reader){ H5I_INVALID_HID, H5I_INVALID_HID, .fd = -1,
                                       .path = g_strdup(path) };
    int status = open_records(*reader, dataset, err);

    if (status < 0)
        g_clear_pointer(reader, stream_reader_close);
    return status;
}

int stream_reader_open_file(const char *path, struct stream_reader **reader, struct error *err)
{
    int status = open_once(path, STREAM_DATASET, reader, err);

    /* A header that was read while the logger replaced it fails its checksum, but only once. */
    for (int attempt = 1; status == -EBADMSG && attempt < OPEN_ATTEMPTS; attempt++) {
        usleep(OPEN_PAUSE_US);
        status = open_once(path, STREAM_DATASET, reader, err);
    }
    return status;
}

/* The library would also look in the working directory, and might find another run's stream. */
static int open_beside(const char *trace_path, const char *target, struct stream_reader **reader,
                       struct error *err)
{
    g_autofree char *real_path = realpath(trace_path, NULL);

    if (target[0] == '/')
        return error_set(err, -EINVAL, "%s links to %s; a trace's links must be relative",
                         trace_path, target);
    if (!real_path)
        return error_set(err, -ENOENT, "cannot find %s: %s", trace_path, strerror(errno));
    g_autofree char *path = g_build_filename(dirname(real_path), target, NULL);

    return stream_reader_open_file(path, reader, err);
}

int stream_reader_open(const char *trace_path, const char *name, struct stream_reader **reader,
                       struct error *err)
{
    HDF_SCOPED trace = H5I_INVALID_HID;
    g_autofree char *link = g_strconcat("streams/", name, NULL);
    char value[PATH_MAX] = { 0 };
    const char *target, *object;
    H5L_info_t info;
    int status = hdf_open(trace_path, "trace", &trace, err);

    *reader = NULL;
    if (status < 0)
        return status;
    if (strchr(name, '/') || H5Lget_info(trace, link, &info, H5P_DEFAULT) < 0)
        return error_set(err, -ENOENT, "%s has no stream named \"%s\"", trace_path, name);
    if (info.type == H5L_TYPE_HARD) /* a packed trace holds its streams itself */
        return open_once(trace_path, link, reader, err);
    if (info.type != H5L_TYPE_EXTERNAL || info.u.val_size >= sizeof(value) ||
        H5Lget_val(trace, link, value, sizeof(value), H5P_DEFAULT) < 0 ||
        H5Lunpack_elink_val(value, info.u.val_size, NULL, &target, &object) < 0)
        return hdf_damaged(trace_path, link, err);
    return open_beside(trace_path, target, reader, err);
}

uint64_t stream_reader_pipeline(const struct stream_reader *reader)
{
    return reader->pipeline;
}

uint64_t stream_reader_rows(const struct stream_reader *reader)
{
    return reader->rows;
}

ssize_t stream_reader_read(struct stream_reader *reader, uint64_t first_row, struct record *records,
                           size_t count, struct error *err)
{
    hsize_t rows = first_row < reader->rows ? min_u64(count, reader->rows - first_row) : 0;
    size_t bytes = rows * sizeof(*records);
    off_t offset = (off_t)(reader->offset + first_row * sizeof(*records));

    if (!rows || (reader->fd >= 0 && pread(reader->fd, records, bytes, offset) == (ssize_t)bytes))
        return (ssize_t)rows;
    if (reader->fd >= 0)
        return hdf_damaged(reader->path, "its records", err);
    HDF_SCOPED stored = hdf_select_rows(reader->dataset, first_row, rows);
    HDF_SCOPED wanted = H5Screate_simple(1, &rows, NULL);

    if (H5Dread(reader->dataset, reader->type, wanted, stored, H5P_DEFAULT, records) < 0)
        return hdf_damaged(reader->path, "its records", err);
    return (ssize_t)rows;
}

void stream_reader_close(struct stream_reader *reader)
{
    if (!reader)
        return;
    if (reader->fd >= 0)
        close(reader->fd);
    hdf_release(&reader->dataset);
    hdf_release(&reader->type);
    g_free(reader->path);
    g_free(reader);
}
