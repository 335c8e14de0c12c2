/*
 * A frame names only the QP that it goes to, so a capture shows directions, not connections.
 * This finds which two directions belong together.
 */
#pragma once

#include <stdlib.h>
#include <sys/queue.h>

#include "analyzer/source/capture/cm.h"
#include "analyzer/source/capture/copies.h"
#include "analyzer/source/capture/direction_table.h"
#include "analyzer/source/channel.h"
#include "common/roce/psn.h"

#define CAPTURE_FLOWS_MAX 65536U
#define DIRECTIONS_MAX (2 * CAPTURE_FLOWS_MAX)
#define READ_MTU_MIN_BYTES 256U
#define PSN_SPAN_MAX (1U << 20) /* more than any requester keeps unacknowledged */
#define REUSE_QUIET_NS (100 * NS_PER_MS)

/* Requesters, ranked by how well they explain a reply. */
struct ranking {
    struct direction *best; /* the oldest with the top score */
    unsigned score;
    bool tied;
};

/* The frames from one address to one QP at another. */
struct direction {
    const struct direction_key *key;
    struct direction *peer;

    /* The likeliest peer so far, and the direction whose likeliest peer this one is. */
    struct ranking guess;
    struct direction *guessed_by;
    uint32_t number;       /* its place in `directions` */
    uint32_t search_pause; /* replies to let pass before the next search */

    struct direction_list *waits_in; /* a requester, until it is paired */
    TAILQ_ENTRY(direction) waiting;
    bool requests, marked;
    bool sets_becn; /* in a frame that is no CNP */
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
    uint32_t request_flow_number;
    bool described; /* its request flow is up to date; pairing clears this */
    bool marks_seen, data_is_response;
};

TAILQ_HEAD(direction_list, direction);

struct pairing {
    struct direction directions[DIRECTIONS_MAX];
    uint32_t direction_count;
    struct direction_table keys, host_pairs;
    struct direction *current[DIRECTIONS_MAX];     /* by key: a QP number can be used again */
    struct direction_list waiting[DIRECTIONS_MAX]; /* by host pair, oldest first */
    struct cm_watch cm;
    bool psns_jumped;           /* some direction_was_reused() */
    uint64_t connections, tied; /* pairs made, and those among them that had an equal rival */
};

/* `pairing` starts zeroed. Its arrays take memory only as they fill. */
void pairing_init(struct pairing *pairing);
void pairing_free(struct pairing *pairing);

/* Whether a frame belongs to the management QPs, and so to no flow. */
static inline bool pairing_is_management(const struct roce_header *header)
{
    return header->dest_qp <= CM_QP && roce_is(header->opcode, ROCE_HAS_DETH);
}

static inline struct direction_key pairing_key(const struct roce_packet *packet)
{
    return (struct direction_key){ packet->path.src_ip, packet->path.dst_ip, packet->header.dest_qp,
                                   packet->header.src_qp };
}

/* KEY_NONE if the key is new, or the frame is for the management QPs. */
static inline uint32_t pairing_key_number(const struct pairing *pairing,
                                          const struct roce_packet *packet)
{
    struct direction_key key = pairing_key(packet);

    return pairing_is_management(&packet->header) ? KEY_NONE
                                                  : direction_table_find(&pairing->keys, &key);
}

/* A message that starts far from all earlier PSNs, after a silence, is a new QP's. */
static inline bool direction_was_reused(const struct direction *direction,
                                        const struct record *record)
{
    return direction->requests && record->time_ns > direction->request_ns + REUSE_QUIET_NS &&
           roce_is(record->opcode, ROCE_IS_REQUEST | ROCE_IS_FIRST) &&
           (uint32_t)abs(psn_diff(record->psn, direction->top_psn)) >
               PSN_SPAN_MAX + direction->read_reach;
}

/* What tells whether a reply is for a requester that has no peer yet. */
static inline void direction_widen(struct direction *direction, const struct record *request,
                                   int32_t ahead)
{
    if (ahead >= 0)
        direction->psn_span =
            (uint32_t)min_u64(direction->psn_span + (uint32_t)ahead, PSN_SPAN_MAX);
    else if ((uint32_t)-ahead > direction->psn_span) /* a resend from before the capture */
        direction->psn_span = (uint32_t)min_u64((uint32_t)-ahead, PSN_SPAN_MAX);
    direction->marked |= record_is_ce(request);
}

static inline void direction_advance(struct direction *direction, const struct record *request)
{
    int32_t ahead = psn_diff(request->psn, direction->top_psn);

    if (direction->waits_in)
        direction_widen(direction, request, ahead);
    if (ahead >= 0) {
        direction->top_psn = request->psn;
        direction->read_reach =
            request->opcode == ROCE_READ_REQUEST ? (uint32_t)request->aux / READ_MTU_MIN_BYTES : 0;
    }
    direction->request_ns = request->time_ns;
}

/* The fast way for a frame that teaches nothing new about pairs. For any other it returns NULL. */
static inline struct direction *pairing_follow(struct pairing *pairing, uint32_t key_number,
                                               const struct record *record)
{
    struct direction *direction = pairing->current[key_number];

    if (!direction)
        return NULL;
    if (!roce_is(record->opcode, ROCE_IS_REQUEST))
        return direction->peer && !direction->search_pause ? direction : NULL;
    if (!direction->requests || direction_was_reused(direction, record))
        return NULL;
    direction_advance(direction, record);
    return direction;
}

/* Learns from any RoCE frame. Returns its direction; NULL for management or with no room. */
struct direction *pairing_learn(struct pairing *pairing, const struct decapsulated *found,
                                const struct record *record);

/* For when a reply can wait no longer: pairs its direction with the likeliest peer, if any. */
void pairing_settle(struct pairing *pairing, struct direction *direction);
