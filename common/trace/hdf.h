/* What the trace's files share of HDF5. Private to this folder; for one thread at a time. */
#pragma once

#include <glib.h>
#include <hdf5.h>

#include "common/util/base.h"
#include "common/util/error.h"

/* Releases an identifier of any class; one that is invalid is ignored. */
void hdf_release(const hid_t *id);

/* Declares an identifier that is released with its scope. */
#define HDF_SCOPED __attribute__((cleanup(hdf_release))) hid_t

/* A file built in memory: the library copes badly with a write that fails, so it does none. */
struct hdf_image {
    void *bytes; /* complete once the file is closed; the caller frees it */
    size_t size, limit;
};

/* `access` is a file access list, to which the driver is added. */
hid_t hdf_image_create(struct hdf_image *image, hid_t access);

/* A new file access list. Also stops the library from printing its error stack. */
hid_t hdf_access_list(void);

/* Opens a file of ours to read into a HDF_SCOPED `file`. `what` is "trace" or "stream". */
int hdf_open(const char *path, const char *what, hid_t *file, struct error *err);

/* Says that `part` of the file could not be read, and returns -EBADMSG. */
int hdf_damaged(const char *path, const char *part, struct error *err);

/* These two return a negative value on failure, as the library does. */
herr_t hdf_put_number(hid_t object, const char *name, hid_t stored_type, uint64_t value);
herr_t hdf_get_number(hid_t object, const char *name, uint64_t *value);

/* Writes the attribute "format". */
bool hdf_put_format(hid_t object);

/* One column of a table: an unsigned integer of up to 8 bytes, or text if it is wider. */
struct hdf_column {
    const char *name;
    size_t offset, size;
};

#define HDF_COLUMN(tag, member)                                                                    \
#member, offsetof(struct tag, member), sizeof((struct tag){ 0 }.member)

hid_t hdf_row_type(const struct hdf_column *columns, size_t count, size_t row_size);

/* The row type of a struct record. */
hid_t hdf_record_type(void);

/* UTF-8 text of `size` bytes with its NUL, or of H5T_VARIABLE size. */
hid_t hdf_text_type(size_t size);

/* The rows of a list, or 1 for a scalar; negative for any other shape. */
int64_t hdf_rows(hid_t dataset);

/* The dataspace in which `count` rows from `first` are selected. */
hid_t hdf_select_rows(hid_t dataset, hsize_t first, hsize_t count);

/* The library reads a table that lacks a column without complaint, so readers ask first. */
bool hdf_has_columns(hid_t dataset, hid_t row_type);

/* In meta.c: writes all of a trace but /streams. */
struct trace_meta;
bool trace_meta_put(hid_t file, const struct trace_meta *meta);
