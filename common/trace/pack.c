#include "common/trace/pack.h"

#include <errno.h>
#include <stdlib.h>

#include "common/trace/meta_put.h"
#include "common/trace/stream_reader.h"
#include "common/trace/stream_type.h"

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

static bool write_rows(hid_t dataset, hid_t type, hsize_t first, hsize_t count, const void *rows)
{
    HDF_SCOPED stored = H5Dget_space(dataset);
    HDF_SCOPED given = H5Screate_simple(1, &count, NULL);

    return H5Sselect_hyperslab(stored, H5S_SELECT_SET, &first, NULL, &count, NULL) >= 0 &&
           H5Dwrite(dataset, type, given, stored, H5P_DEFAULT, rows) >= 0;
}

static int copy_records(struct stream_reader *reader, hid_t group, const char *name,
                        struct error *err)
{
    uint64_t total = stream_reader_rows(reader);
    HDF_SCOPED type = stream_record_type();
    HDF_SCOPED dataset = create_records(group, name, type, total);

    if (hdf_put_number(dataset, "format", H5T_STD_U8LE, TRACE_FORMAT) < 0)
        return cannot_write(err);
    struct record *rows = calloc(CHUNK_ROWS, sizeof(*rows));
    int rc = rows ? 0 : error_set(err, -ENOMEM, "out of memory");

    for (uint64_t first = 0; !rc && first < total; first += CHUNK_ROWS) {
        ssize_t count = stream_reader_read(reader, first, rows, CHUNK_ROWS, err);

        if (count < 0)
            rc = (int)count;
        else if (!write_rows(dataset, type, first, (hsize_t)count, rows))
            rc = cannot_write(err);
    }
    free(rows);
    return rc;
}

static bool is_needed(const struct trace_meta *meta, const json_t *name)
{
    json_t *host, *stream;
    size_t h, s;

    for (const struct trace_trial *trial = meta->trials; trial < meta->trials + meta->trial_count;
         trial++)
        json_array_foreach (json_object_get(trial->info, "hosts"), h, host)
            json_array_foreach (json_object_get(host, "streams"), s, stream)
                if (json_is_true(json_object_get(trial->info, "complete")) &&
                    json_equal(json_object_get(stream, "name"), name))
                    return true;
    return false;
}

/* A run that was cut short may lack a stream; the analysis then says so of either form. */
static int copy_streams(const char *from, const struct trace_meta *stored, const json_t *new_names,
                        hid_t file, struct error *err)
{
    HDF_SCOPED group = H5Gcreate2(file, "streams", H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
    json_t *name;
    size_t i;

    json_array_foreach (json_object_get(stored->run, "streams"), i, name) {
        struct stream_reader *reader;

        if (!json_is_string(name))
            return hdf_damaged(from, "its list of streams", err);
        int rc = stream_reader_open(from, json_string_value(name), &reader, err);

        if (rc && !is_needed(stored, name))
            continue;
        if (!rc)
            rc = copy_records(reader, group, json_string_value(json_array_get(new_names, i)), err);
        stream_reader_close(reader);
        if (rc)
            return rc;
    }
    return 0;
}

int trace_pack(const char *from, const struct trace_meta *stored, const struct trace_meta *shown,
               const char *path, struct error *err)
{
    HDF_SCOPED access = hdf_access_list();

    H5Pset_libver_bounds(access, H5F_LIBVER_V110, H5F_LIBVER_V110);
    errno = 0;
    hid_t file = H5Fcreate(path, H5F_ACC_EXCL, H5P_DEFAULT, access);

    if (file < 0)
        return cannot_write(err);
    int rc = trace_meta_put(file, shown)
                 ? copy_streams(from, stored, json_object_get(shown->run, "streams"), file, err)
                 : cannot_write(err);

    return H5Fclose(file) < 0 && !rc ? cannot_write(err) : rc;
}
