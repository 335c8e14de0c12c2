/* A record as HDF5 sees it. Private to this folder. */
#pragma once

#include "common/trace/hdf.h"
#include "common/trace/record.h"

static inline hid_t stream_record_type(void)
{
    static const struct hdf_column columns[] = {
        HDF_COLUMN(struct record, time_ns, false),    HDF_COLUMN(struct record, aux, false),
        HDF_COLUMN(struct record, flow, false),       HDF_COLUMN(struct record, psn, false),
        HDF_COLUMN(struct record, wire_bytes, false), HDF_COLUMN(struct record, kind, false),
        HDF_COLUMN(struct record, opcode, false),     HDF_COLUMN(struct record, syndrome, false),
        HDF_COLUMN(struct record, tos, false),        HDF_COLUMN(struct record, flags, false),
        HDF_COLUMN(struct record, port, false),
    };

    return hdf_row_type(columns, ARRAY_SIZE(columns), sizeof(struct record));
}
