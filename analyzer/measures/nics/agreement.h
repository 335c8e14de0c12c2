/* Whether a NIC's own counters agree with what the tester saw of it on the wire. Pure. */
#pragma once

#include <jansson.h>

#include "common/trace/record.h"

enum wire_count {
    WIRE_FRAMES,
    WIRE_MARKS,
    WIRE_CNPS,
    WIRE_NAKS, /* of a sequence error */
    WIRE_RNR_NAKS,
    WIRE_BAD_ICRCS,
    WIRE_COUNTS
};

enum wire_direction {
    WIRE_TO_NIC,
    WIRE_FROM_NIC
};

struct wire {
    uint64_t counts[2][WIRE_COUNTS]; /* by enum wire_direction */
    bool unseen;                     /* some of its traffic is not in the trace */
};

/* A frame, or a bin of them, between the tester and the NIC. Only data comes many `times`. */
void wire_add(struct wire *wire, const struct record *record, uint64_t times);

/* {name: by how much it rose}, of a snapshot's hw_counters and port_counters; null if it fell. */
json_t *agreement_changes(const json_t *snapshot);

/*
 * {name: {counted, wire, what, outcome, detail}}, for each counter that the wire can vouch for.
 * An outcome is "agrees", "cannot tell" or "disagrees". `stale`: the counters may predate the end.
 */
json_t *agreement_judge(const json_t *changes, const struct wire *wire, bool stale);
