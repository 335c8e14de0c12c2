/* A stream's file: one page of HDF5 header, then the records as they lie in memory. */
#pragma once

#include "common/trace/record.h"
#include "common/util/base.h"
#include "common/util/error.h"

#define STREAM_PAGE_BYTES 4096U
#define STREAM_DATASET "records"

struct stream_header {
    uint64_t rows;
    uint64_t spare_bytes; /* claimed beyond the last row; the file must be that long */
    uint64_t pipeline;    /* tells a restarted logger that the file is its own */
};

static inline uint64_t stream_row_offset(uint64_t row)
{
    return STREAM_PAGE_BYTES + row * sizeof(struct record);
}

int stream_header_render(const struct stream_header *header, uint8_t page[STREAM_PAGE_BYTES],
                         struct error *err);

/* Writes a finished stream at once, in place of any file at `path`. */
int stream_write_file(const char *path, const struct record *records, size_t count,
                      struct error *err);
