/* A row of the table /flows. Private to this folder. */
#pragma once

#include "common/roce/address.h"
#include "common/trace/hdf.h"

struct flow_row {
    uint32_t trial;
    char requester_ip[ROCE_IP_TEXT_MAX], responder_ip[ROCE_IP_TEXT_MAX]; /* empty: none */
    uint32_t requester_qpn, responder_qpn, first_psn;
    uint16_t group, sender, receiver, src_port;
};

static inline hid_t flow_row_type(void)
{
    static const struct hdf_column columns[] = {
        HDF_COLUMN(struct flow_row, trial, false),
        HDF_COLUMN(struct flow_row, requester_ip, true),
        HDF_COLUMN(struct flow_row, responder_ip, true),
        HDF_COLUMN(struct flow_row, requester_qpn, false),
        HDF_COLUMN(struct flow_row, responder_qpn, false),
        HDF_COLUMN(struct flow_row, first_psn, false),
        HDF_COLUMN(struct flow_row, group, false),
        HDF_COLUMN(struct flow_row, sender, false),
        HDF_COLUMN(struct flow_row, receiver, false),
        HDF_COLUMN(struct flow_row, src_port, false),
    };

    return hdf_row_type(columns, ARRAY_SIZE(columns), sizeof(struct flow_row));
}
