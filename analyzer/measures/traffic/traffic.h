/* What the measures of traffic leave in a result, for the report and for `anytest watch`. */
#pragma once

#include "analyzer/core/result.h"

/* RoCE frames on the wire, in all trials. */
struct frame_counts {
    uint64_t roce, ce, cnp, nak, rnr_nak, retransmitted, icrc_bad, icrc_checked;
    uint64_t payloads, payloads_unread; /* that the tester received */
    uint64_t by_opcode[256];
    uint64_t acknowledged;                        /* request packets */
    uint64_t memory_good_bytes, memory_bad_bytes; /* of ours, as found in the NIC's memory */
};

struct qp_row {
    struct qp_row *next;
    uint32_t flow, requester_qpn;
    const char *group, *requester;
    uint64_t marks, cnps, naks;
    double rate_bps, delay_ns; /* the mean delay; NAN if none was timed */
};

/* The busiest QPs of the latest trial. */
struct qp_overview {
    size_t active_qps;
    struct qp_row *rows;
    const char *delay_kind; /* such as "round trip"; NULL if nothing was timed */
    double median_ns, p99_ns;
    json_t *rows_json, *delay_json; /* as result.json has them; the latter may be NULL */
};
