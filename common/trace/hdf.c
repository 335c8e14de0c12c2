#include "common/trace/hdf.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/trace/record.h"

#define IMAGE_STEP_BYTES 4096

void hdf_release(const hid_t *id)
{
    if (*id >= 0)
        H5Idec_ref(*id);
}

hid_t hdf_access_list(void)
{
    H5Eset_auto2(H5E_DEFAULT, NULL, NULL);
    return H5Pcreate(H5P_FILE_ACCESS);
}

/* The next four let us keep the memory in which the library's core driver builds a file. */
static void *image_resize(void *bytes, size_t size, H5FD_file_image_op_t op, void *context)
{
    struct hdf_image *image = context;
    void *resized = size <= image->limit ? realloc(bytes, size) : NULL;

    (void)op;
    if (resized) {
        image->bytes = resized;
        image->size = size;
    }
    return resized;
}

static herr_t image_keep(void *bytes, H5FD_file_image_op_t op, void *context)
{
    (void)bytes;
    (void)op;
    (void)context;
    return 0;
}

static void *context_share(void *context)
{
    return context;
}

static herr_t context_keep(void *context)
{
    (void)context;
    return 0;
}

hid_t hdf_image_create(struct hdf_image *image, hid_t access)
{
    H5FD_file_image_callbacks_t callbacks = {
        .image_realloc = image_resize,
        .image_free = image_keep,
        .udata_copy = context_share,
        .udata_free = context_keep,
        .udata = image,
    };

    if (H5Pset_fapl_core(access, IMAGE_STEP_BYTES, false) < 0 ||
        H5Pset_file_image_callbacks(access, &callbacks) < 0)
        return H5I_INVALID_HID;
    /* The driver would first load a file of this name, so it is one that cannot exist. */
    return H5Fcreate("/dev/null/image", H5F_ACC_TRUNC, H5P_DEFAULT, access);
}

int hdf_damaged(const char *path, const char *part, struct error *err)
{
    return error_set(err, -EBADMSG,
                     "%s is damaged: cannot read %s; copy the run folder again, or repeat the run",
                     path, part);
}

/* The library's own account of these failures is not fit for a user. */
static int check_signature(const char *path, const char *what, struct error *err)
{
    static const char signature[] = "\211HDF\r\n\032\n";
    char start[sizeof(signature) - 1];
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    ssize_t got = fd < 0 ? -1 : pread(fd, start, sizeof(start), 0);
    int cause = errno;

    if (fd >= 0)
        close(fd);
    if (got < 0)
        return error_set(err, -cause, "cannot read the %s %s: %s%s", what, path, strerror(cause),
                         cause == ENOENT ? "; a run folder must be kept whole" : "");
    if (got == 0)
        return error_set(err, -EBADMSG, "%s is empty; copy the run folder again", path);
    if (memcmp(start, signature, (size_t)got) != 0)
        return error_set(err, -EINVAL, "%s is not an Anytest %s: it is not an HDF5 file", path,
                         what);
    return 0;
}

static herr_t note_truncation(unsigned depth, const H5E_error2_t *entry, void *truncated)
{
    (void)depth;
    if (entry->min_num == H5E_TRUNCATED)
        *(bool *)truncated = true;
    return 0;
}

static int explain_open_failure(const char *path, struct error *err)
{
    const off_t superblock_bytes = 48;
    bool truncated = false;
    struct stat status = { 0 };

    H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, note_truncation, &truncated);
    if (stat(path, &status) == 0 && (truncated || status.st_size < superblock_bytes))
        return error_set(err, -EBADMSG,
                         "%s is truncated: it ends after %jd bytes; copy the run folder again",
                         path, (intmax_t)status.st_size);
    return hdf_damaged(path, "its header", err);
}

static int check_format(hid_t file, const char *path, const char *what, struct error *err)
{
    uint64_t format;

    if (H5Aexists(file, "format") < 0)
        return hdf_damaged(path, "its attributes", err);
    if (hdf_get_number(file, "format", &format) < 0 || format == 0)
        return error_set(err, -EINVAL,
                         "%s is not an Anytest %s: it is an HDF5 file with no format number", path,
                         what);
    if (format > TRACE_FORMAT)
        return error_set(err, -ENOTSUP,
                         "%s has format %" PRIu64 ", which is newer than this program's (%d); "
                         "use a newer Anytest",
                         path, format, TRACE_FORMAT);
    return 0;
}

int hdf_open(const char *path, const char *what, hid_t *file, struct error *err)
{
    HDF_SCOPED access = hdf_access_list();
    int rc = check_signature(path, what, err);

    if (rc)
        return rc;
#if H5_VERSION_GE(1, 10, 7)
    /* On NFS the library's lock would collide with the logger's. */
    H5Pset_file_locking(access, false, true);
#endif
    *file = H5Fopen(path, H5F_ACC_RDONLY, access);
    return *file < 0 ? explain_open_failure(path, err) : check_format(*file, path, what, err);
}

herr_t hdf_put_number(hid_t object, const char *name, hid_t stored_type, uint64_t value)
{
    HDF_SCOPED space = H5Screate(H5S_SCALAR);
    HDF_SCOPED attribute = H5Acreate2(object, name, stored_type, space, H5P_DEFAULT, H5P_DEFAULT);

    return H5Awrite(attribute, H5T_NATIVE_UINT64, &value);
}

bool hdf_put_format(hid_t object)
{
    return hdf_put_number(object, "format", H5T_STD_U8LE, TRACE_FORMAT) >= 0;
}

herr_t hdf_get_number(hid_t object, const char *name, uint64_t *value)
{
    HDF_SCOPED attribute = H5Aopen(object, name, H5P_DEFAULT);
    HDF_SCOPED space = H5Aget_space(attribute);

    if (H5Sget_simple_extent_npoints(space) != 1)
        return -1;
    return H5Aread(attribute, H5T_NATIVE_UINT64, value);
}

hid_t hdf_text_type(size_t size)
{
    hid_t type = H5Tcopy(H5T_C_S1);

    H5Tset_size(type, size);
    H5Tset_cset(type, H5T_CSET_UTF8);
    return type;
}

hid_t hdf_row_type(const struct hdf_column *columns, size_t count, size_t row_size)
{
    const hid_t numbers[] = { H5T_NATIVE_UINT8, H5T_NATIVE_UINT16, H5T_NATIVE_UINT32,
                              H5T_NATIVE_UINT64 };
    hid_t row = H5Tcreate(H5T_COMPOUND, row_size);

    for (const struct hdf_column *column = columns; column < columns + count; column++) {
        HDF_SCOPED type = column->size > sizeof(uint64_t)
                              ? hdf_text_type(column->size)
                              : H5Tcopy(numbers[__builtin_ctzl(column->size)]);

        H5Tinsert(row, column->name, column->offset, type);
    }
    return row;
}

hid_t hdf_record_type(void)
{
    static const struct hdf_column columns[] = {
        { HDF_COLUMN(record, time_ns) },    { HDF_COLUMN(record, aux) },
        { HDF_COLUMN(record, flow) },       { HDF_COLUMN(record, psn) },
        { HDF_COLUMN(record, wire_bytes) }, { HDF_COLUMN(record, kind) },
        { HDF_COLUMN(record, opcode) },     { HDF_COLUMN(record, syndrome) },
        { HDF_COLUMN(record, tos) },        { HDF_COLUMN(record, flags) },
        { HDF_COLUMN(record, port) },
    };

    return hdf_row_type(columns, ARRAY_SIZE(columns), sizeof(struct record));
}

int64_t hdf_rows(hid_t dataset)
{
    HDF_SCOPED space = H5Dget_space(dataset);

    return H5Sget_simple_extent_ndims(space) > 1 ? -1 : H5Sget_simple_extent_npoints(space);
}

hid_t hdf_select_rows(hid_t dataset, hsize_t first, hsize_t count)
{
    hid_t space = H5Dget_space(dataset);

    H5Sselect_hyperslab(space, H5S_SELECT_SET, &first, NULL, &count, NULL);
    return space;
}

bool hdf_has_columns(hid_t dataset, hid_t row_type)
{
    HDF_SCOPED stored = H5Dget_type(dataset);
    int count = H5Tget_nmembers(row_type);
    bool found = count > 0 && H5Tget_class(stored) == H5T_COMPOUND;

    for (int i = 0; found && i < count; i++) {
        char *name = H5Tget_member_name(row_type, (unsigned)i);

        found = name && H5Tget_member_index(stored, name) >= 0;
        H5free_memory(name);
    }
    return found;
}
