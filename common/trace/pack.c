#include "common/trace/pack.h"

#include <errno.h>

#include "common/trace/hdf.h"
#include "common/trace/stream_reader.h"

#define CHUNK_ROWS 16384U /* fits the 1 MiB chunk cache that readers have by default */
#define DEFLATE_LEVEL 4

void trace_pack_prepare(void)
{
    H5dont_atexit();
}

static int cannot_write(struct error *err)
{
    int cause = errno ? errno : EIO;

    return error_set(err, -cause, "cannot write the HDF5 file: %s", strerror(cause));
}

static hid_t create_records(hid_t group, const char *name, hid_t type, hsize_t rows)
{
    hsize_t chunk = min_u64(rows, CHUNK_ROWS);
    HDF_SCOPED space = H5Screate_simple(1, &rows, NULL);
    HDF_SCOPED layout = H5Pcreate(H5P_DATASET_CREATE);
    HDF_SCOPED access = H5Pcreate(H5P_DATASET_ACCESS);

    /* Without a cache, a write that fails says so at once. */
    if (H5Pset_chunk_cache(access, 0, 0, H5D_CHUNK_CACHE_W0_DEFAULT) < 0 ||
        (rows && (H5Pset_chunk(layout, 1, &chunk) < 0 || H5Pset_shuffle(layout) < 0 ||
                  H5Pset_deflate(layout, DEFLATE_LEVEL) < 0)))
        return H5I_INVALID_HID;
    return H5Dcreate2(group, name, type, space, H5P_DEFAULT, layout, access);
}

static int copy_records(struct stream_reader *reader, hid_t group, const char *name,
                        struct error *err)
{
    uint64_t total = stream_reader_rows(reader);
    HDF_SCOPED type = hdf_record_type();
    HDF_SCOPED dataset = create_records(group, name, type, total);
    static struct record rows[CHUNK_ROWS]; /* HDF5 serves one thread at a time anyway */

    if (!hdf_put_format(dataset))
        return cannot_write(err);
    for (uint64_t first = 0; first < total; first += CHUNK_ROWS) {
        hsize_t count = min_u64(total - first, CHUNK_ROWS);
        HDF_SCOPED given = H5Screate_simple(1, &count, NULL);
        HDF_SCOPED stored = hdf_select_rows(dataset, first, count);
        ssize_t read = stream_reader_read(reader, first, rows, count, err);

        if (read < 0)
            return (int)read;
        if (H5Dwrite(dataset, type, given, stored, H5P_DEFAULT, rows) < 0)
            return cannot_write(err);
    }
    return 0;
}

static int copy_streams(const char *from, const struct packed_stream *streams, hid_t file,
                        struct error *err)
{
    HDF_SCOPED group = H5Gcreate2(file, "streams", H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
    int rc = 0;

    for (const struct packed_stream *stream = streams; !rc && stream; stream = stream->next) {
        struct stream_reader *reader;

        if (!(rc = stream_reader_open(from, stream->stored_name, &reader, err)))
            rc = copy_records(reader, group, stream->name, err);
        else if (!stream->needed)
            rc = 0;
        stream_reader_close(reader);
    }
    return rc;
}

int trace_pack(const char *from, const struct trace_meta *meta, const struct packed_stream *streams,
               const char *path, struct error *err)
{
    HDF_SCOPED access = hdf_access_list();

    H5Pset_libver_bounds(access, H5F_LIBVER_V110, H5F_LIBVER_V110);
    errno = 0;
    hid_t file = H5Fcreate(path, H5F_ACC_EXCL, H5P_DEFAULT, access);

    if (file < 0)
        return cannot_write(err);
    int rc =
        trace_meta_put(file, meta) ? copy_streams(from, streams, file, err) : cannot_write(err);

    return H5Fclose(file) < 0 && !rc ? cannot_write(err) : rc;
}
