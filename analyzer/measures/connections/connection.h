/* Follows one flow's transport as a capture between its ends shows it, and reports on all. */
#pragma once

#include <glib.h>
#include <inttypes.h>

#include "analyzer/core/finding.h"
#include "analyzer/core/measure.h"
#include "analyzer/measures/transport/go_back_n.h"
#include "analyzer/measures/transport/psn_set.h"

#define LADDER_RUNGS 8U
#define LADDERS_TIMED 8U

enum packet_type {
    PACKET_REQUEST,
    PACKET_READ_RESPONSE,
    PACKET_ACK,
    PACKET_CNP,
    PACKET_REQUESTER_CNP, /* for marks on READ responses */
    PACKET_TYPES
};

/* Timeouts in a row at one PSN, with no reply between them. */
struct ladder {
    uint64_t waits_ns[LADDER_RUNGS];
    uint32_t rungs, psn;
    uint16_t wire_bytes;
};

/* How the ends kept the rules of go-back-N. */
struct conduct {
    uint32_t naks;             /* sequence NAKs for distinct losses */
    uint32_t skipped, rewound; /* resends that began after, and before, the NAKed PSN */
    uint32_t ignored;          /* the requester carried on, or waited for its timeout */
    uint32_t repeated_naks;    /* gaps that drew a stream of NAKs */
    uint32_t silent_gaps;      /* gaps that drew none, and ended in a timeout */
    uint32_t skip_packets, same_skips;
    uint32_t psn;             /* of the latest breach */
    int64_t skipped_position; /* while `skip_open`: still owed after a late start */
    bool skip_open;
};

struct connection_counts {
    uint64_t frames[PACKET_TYPES];
    uint64_t data_bytes;                        /* on the wire, resends included */
    uint64_t messages, message_bytes, verbs[3]; /* by enum roce_verb */
    uint64_t psns;                              /* distinct ones seen */
    uint64_t gaps, lost, resends, timeouts, duplicates, reordered;
    uint64_t rewinds; /* times that the requester went back */
    uint64_t naks, rnr_naks, rnr_wait_ns, ce;
    uint64_t icrc_good, icrc_bad, damaged_resends;
    uint64_t all_frames, cnps, icrc_not_captured, missed_by_capture; /* set by connection_end() */
};

/* Starts zeroed. */
struct connection {
    struct connection_counts counts;
    uint64_t dscps[PACKET_TYPES]; /* bit n: DSCP n was seen */
    uint64_t first_ns, last_data_ns, last_ns;
    uint16_t full_packet_bytes, answered_packet_bytes, largest_packet_bytes;
    uint8_t rnr_code, fatal_syndrome;
    bool reliable, ect, reads, damaged;
    uint32_t damaged_psn; /* of the latest data with a wrong ICRC, while `damaged` */

    struct psn_set used; /* by requests and READ responses */
    int64_t top, last;   /* of the requests: the highest, and the latest in sequence */
    uint64_t read_bytes; /* of the request at `top`, if it is a READ */
    int64_t asked;       /* the latest that wants an answer */
    int64_t acknowledged;
    uint64_t open_asks;  /* new requests that wanted an answer, since the latest progress */
    uint64_t reply_ns;   /* of the latest response */
    uint64_t request_ns; /* of the latest request */
    uint64_t timer_ns;   /* the requester's timer cannot have started before this */
    uint64_t send_bytes; /* of the SEND under way */

    struct {
        int64_t position;
        uint64_t time_ns;
        bool open;
    } timed; /* the request whose round trip is being taken */
    struct running round_trip_ns;
    uint64_t least_round_trip_ns, most_round_trip_ns;

    /* A step back that the next request will show to be a resend or a stray. */
    struct {
        struct record record;
        int64_t position;
        bool open, repeated;
    } doubt;
    struct resend_due due; /* a NAK or RNR NAK that the requester has not yet acted on */
    uint32_t nak_repeats, late_packets; /* since that NAK; new packets that came long after it */
    struct conduct conduct;
    struct ladder ladder, tallest;
    uint64_t stalled_ns; /* all the waits that ended in a timeout */
    /* The waits before the first timeout of each ladder, and by how much they may be off. */
    uint64_t first_waits_ns[LADDERS_TIMED], wait_error_ns;
    uint32_t timed_ladders;

    /* Set once all is read. Those that met loss or waits come first, and then the busiest. */
    const struct connection *next;
    size_t index; /* in the trial's flows */
    const struct trace_flow *flow;
    const struct flow_notes *notes;
    bool receiver_answers;    /* on this connection or another */
    bool receiver_lacks_cnps; /* the capture holds only other receivers' CNPs */
};

/* connection.c follows the PSNs. */

/* Takes each of the flow's records. */
void connection_see(struct connection *c, const struct source_trial *trial,
                    const struct record *record);

/* Settles what was left open at the capture's end. */
void connection_end(struct connection *c);

static inline bool connection_has_replies(const struct connection *connection)
{
    return connection->counts.frames[PACKET_ACK] || connection->counts.frames[PACKET_READ_RESPONSE];
}

/* The MTU, from a packet that did not end its message; 0 if there was none. */
uint32_t connection_mtu_bytes(const struct connection *connection);

static inline uint64_t connection_data_packets(const struct connection *c)
{
    return c->counts.frames[PACKET_REQUEST] + c->counts.frames[PACKET_READ_RESPONSE];
}

/* counts.c counts every frame, each request with a new PSN, and each response's syndrome. */
void connection_count_frame(struct connection *c, const struct record *record);
void connection_count_message(struct connection *c, const struct source_trial *trial,
                              const struct record *record);
void connection_count_refusal(struct connection *c, uint8_t syndrome);

/* Why a connection's replies cannot be set against its requests, or NULL if they can. */
const char *connection_obstacle(const struct connection *c);

/* "REQUESTER to RESPONDER QP N" */
const char *connection_name(const struct connection *c);

/* Writes "connections" and "connection_totals", warns of what the capture lost, and returns the
 * totals. */
struct connection_counts connections_tabulate(const struct connection *list, struct result *result);

/* Writes the findings, and warns of what may be one. */
void connections_find_faults(const struct connection *list, struct result *result);

/* Reports as harm the timeouts or resends that cost a real share of the traffic. */
void connections_judge_harm(const struct connection *list, struct result *result);

/* Writes "traffic", from which a scenario is drafted. */
void connections_describe_traffic(const struct connection *list, struct result *result);
