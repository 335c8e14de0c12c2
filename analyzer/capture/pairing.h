/*
 * A frame names only the QP that it goes to, so a capture shows directions, not connections.
 * This finds which two directions belong together.
 */
#pragma once

#include <sys/queue.h>

#include "analyzer/capture/cm.h"
#include "analyzer/capture/copies.h"
#include "analyzer/capture/key_table.h"
#include "analyzer/source/source.h"

#define CAPTURE_FLOWS_MAX 65536U
#define DIRECTIONS_MAX (2 * CAPTURE_FLOWS_MAX)

/* Requesters, ranked by how well they explain a reply. */
struct ranking {
    struct direction *best; /* the oldest with the top score */
    unsigned score;
    bool tied;
};

/* The frames from one address to one QP at another. */
struct direction {
    const struct key *key;
    struct direction *peer;

    /* The likeliest peer so far, and the direction whose likeliest peer this one is. */
    struct ranking guess;
    struct direction *guessed_by;
    uint32_t search_pause; /* replies to let pass before the next search */

    struct direction_list *waits_in; /* a requester, until it is paired */
    TAILQ_ENTRY(direction) waiting;
    bool requests, marked;
    uint16_t src_port;
    uint32_t first_psn, top_psn;
    uint32_t psn_span;   /* from the lowest PSN requested to top_psn */
    uint32_t read_reach; /* the most PSNs that the request at top_psn can take */
    uint64_t request_ns;
    bool from_cm;
    uint32_t cm_id;
    struct flow_notes notes;
    struct copy_tally copies;

    /* These belong to flow_table.c. */
    struct trace_flow *request_flow, *lone_reply_flow;
    bool marks_seen, data_is_response;
};

TAILQ_HEAD(direction_list, direction);

struct pairing {
    struct direction *directions;
    uint32_t direction_count;
    struct key_table keys, host_pairs;
    struct direction **current;     /* by key: a QP number can be used again */
    struct direction_list *waiting; /* by host pair, oldest first */
    struct cm_watch cm;
    uint64_t connections, tied; /* pairs made, and those among them that had an equal rival */
};

/* `pairing` starts zeroed. Returns 0 or -ENOMEM, and needs pairing_free() either way. */
int pairing_init(struct pairing *pairing);
void pairing_free(struct pairing *pairing);

/* Whether a frame belongs to the management QPs, and so to no flow. */
static inline bool pairing_is_management(const struct roce_header *header)
{
    return header->dest_qp <= CM_QP && roce_is(header->opcode, ROCE_HAS_DETH);
}

/* Learns from a RoCE frame. Returns its direction; NULL for management, or when out of room. */
struct direction *pairing_learn(struct pairing *pairing, const struct decapsulated *found,
                                uint64_t time_ns);

/* For when a reply can wait no longer: pairs its direction with the likeliest peer, if any. */
void pairing_settle(struct pairing *pairing, struct direction *direction);
