#include "common/trace/stream_file.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/trace/hdf.h"
#include "common/util/publish.h"

static bool add_records(hid_t file, hid_t layout, hsize_t rows)
{
    HDF_SCOPED type = hdf_record_type();
    HDF_SCOPED space = H5Screate_simple(1, &rows, NULL);
    HDF_SCOPED records =
        H5Dcreate2(file, STREAM_DATASET, type, space, H5P_DEFAULT, layout, H5P_DEFAULT);

    return hdf_put_format(records) && (rows == 0 || H5Dget_offset(records) == STREAM_PAGE_BYTES);
}

/* A dataset without a name moves the stored end of the file, and no reader lists it. */
static bool add_spare(hid_t file, hid_t layout, hsize_t bytes)
{
    HDF_SCOPED space = H5Screate_simple(1, &bytes, NULL);
    HDF_SCOPED spare = H5Dcreate_anon(file, H5T_STD_U8LE, space, layout, H5P_DEFAULT);

    return H5Oincr_refcount(spare) >= 0;
}

static bool render(const struct stream_header *header, struct hdf_image *image)
{
    HDF_SCOPED access = hdf_access_list();
    HDF_SCOPED layout = H5Pcreate(H5P_DATASET_CREATE);
    hid_t file;
    bool good;

    /* Space is given out at once and never filled, so the library touches only the header. */
    if (H5Pset_alloc_time(layout, H5D_ALLOC_TIME_EARLY) < 0 ||
        H5Pset_fill_time(layout, H5D_FILL_TIME_NEVER) < 0 ||
        H5Pset_obj_track_times(layout, false) < 0 ||
        H5Pset_libver_bounds(access, H5F_LIBVER_V18, H5F_LIBVER_V18) < 0 ||
        H5Pset_meta_block_size(access, STREAM_PAGE_BYTES) < 0 ||
        H5Pset_small_data_block_size(access, 0) < 0)
        return false;
    file = hdf_image_create(image, access);
    /* What varies comes last, so that every object keeps its address from commit to commit. */
    good = hdf_put_format(file) &&
           hdf_put_number(file, "pipeline", H5T_STD_U64LE, header->pipeline) >= 0 &&
           add_records(file, layout, header->rows) &&
           (header->spare_bytes == 0 || add_spare(file, layout, header->spare_bytes));
    /* Closing writes the header alone; a flush would ask for memory for the whole file. */
    return H5Fclose(file) >= 0 && good;
}

int stream_header_render(const struct stream_header *header, uint8_t page[STREAM_PAGE_BYTES],
                         struct error *err)
{
    struct hdf_image image = { .limit = STREAM_PAGE_BYTES };
    bool good = render(header, &image) && image.size == STREAM_PAGE_BYTES;

    if (good)
        memcpy(page, image.bytes, STREAM_PAGE_BYTES);
    free(image.bytes);
    if (!good)
        return error_set(err, -EIO, "HDF5 %d.%d.%d did not lay a stream's header out in one page",
                         H5_VERS_MAJOR, H5_VERS_MINOR, H5_VERS_RELEASE);
    return 0;
}

int stream_write_file(const char *path, const struct record *records, size_t count,
                      struct error *err)
{
    uint8_t page[STREAM_PAGE_BYTES];
    const struct iovec parts[] = {
        { page, sizeof(page) },
        { (void *)records, count * sizeof(*records) },
    };
    int status = stream_header_render(&(struct stream_header){ .rows = count }, page, err);

    return status < 0 ? status : publish_file(path, parts, ARRAY_SIZE(parts), err);
}
