/* Follows one flow's transport as one point between its ends shows it. */
#pragma once

#include <glib.h>
#include <inttypes.h>

#include "analyzer/core/measure.h"
#include "analyzer/core/parameter_output.h"
#include "analyzer/measures/connections/pace.h"
#include "analyzer/measures/transport/go_back_n.h"
#include "analyzer/measures/transport/psn_set.h"

#define LADDER_RUNGS 8U
#define LADDERS_TIMED 8U
#define NAKS_KEPT 4U
#define MTU_MIN_BYTES 256U
#define OUTAGE_NS (10 * NS_PER_MS)
/* A tail loss leaves a last request or two unanswered; more, and all was lost. */
#define UNANSWERED_MANY 3U
#define ETHERNET_WIRE_BYTES_MAX 1542U /* at the usual MTU of 1500, with a VLAN tag */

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
    uint64_t from_ns, until_ns;
    uint64_t error_ns; /* of the first wait */
    uint32_t rungs, psn;
    uint32_t unanswered; /* requests that asked for an answer, and passed here with none missing */
};

static inline uint64_t ladder_ns(const struct ladder *ladder)
{
    return ladder->until_ns - ladder->from_ns;
}

/* How the ends kept the rules of go-back-N, before any innocent explanation is weighed. */
struct conduct {
    uint32_t naks;             /* sequence NAKs for distinct gaps */
    uint32_t skipped, rewound; /* resends that began after, and before, the NAKed PSN */
    uint32_t ignored;          /* the requester carried on, or waited for its timeout */
    uint32_t repeated_naks;    /* gaps that drew a stream of NAKs */
    uint32_t silent_gaps;      /* gaps that drew none, although what followed was thrown away */
    uint32_t skip_packets, same_skips;
    uint32_t jumbles;         /* resends and NAKs that came out of order */
    uint32_t psn;             /* of the latest breach */
    int64_t skipped_position; /* while `skip_open`: still owed after a late start */
    int64_t silent_top;       /* while `silent_open`: the highest PSN beyond such a gap */
    int64_t named[NAKS_KEPT]; /* by the latest NAKs */
    bool skip_open, silent_open;
    bool skips_message; /* the latest skip went to the start of a message */
};

/* A READ, and how many PSNs its requester left for it. */
struct read_span {
    uint32_t bytes, psns, psn;
    bool answered; /* before the next request left */
};

struct connection_counts {
    uint64_t frames[PACKET_TYPES];
    uint64_t data_bytes;                  /* on the wire, resends included */
    uint64_t header_bytes, read_requests; /* among those: extension headers, and READs */
    uint64_t unknown_bytes;               /* of frames whose opcode is not known */
    uint64_t marked_data; /* `ce` counts ACKs and CNPs too, which another queue marks */
    uint64_t ce, icrc_good, icrc_bad, damaged_resends;
    uint64_t psns;                              /* distinct ones seen */
    uint64_t messages, message_bytes, verbs[3]; /* by enum roce_verb */
    uint64_t gaps, lost, resends, timeouts, duplicates, reordered;
    uint64_t losses;    /* NAKs, timeouts and repeated READs that a loss explains */
    uint64_t overtaken; /* NAKs that reordering explains */
    uint64_t naks, rnr_naks, rnr_wait_ns;
    uint64_t all_frames, cnps, icrc_not_captured, missed_by_capture; /* set by connection_end() */
};

/* What all the connections of one requester, or of one responder, show of it together. */
struct end_totals {
    uint64_t naks, breaches; /* of go-back-N, after those NAKs */
    /* The two connections that bring it most data, from different senders. */
    const struct connection *busiest[2];
    /* Of a requester: */
    uint64_t rewinds, timeouts;
    /* Of a responder: */
    uint64_t losses, reply_ns;
    bool answers, answers_large, sends_cnp, echoes_marks;
};

/* Starts zeroed. */
struct connection {
    struct connection_counts counts;
    uint64_t dscps[PACKET_TYPES]; /* bit n: DSCP n was seen */
    uint64_t first_ns, last_data_ns, last_ns;
    uint64_t last_payload_ns;      /* a READ request is data too, but goes the other way */
    uint16_t full_packet_bytes[2]; /* of requests, and of READ responses */
    uint16_t largest_packet_bytes;
    uint8_t rnr_code, fatal_syndrome;
    bool reliable, ect, reads, damaged;
    bool restarted;     /* a new QP took its number, and PSNs near its own */
    bool hold_unknown;  /* it met a pause that pauses.h had no room to follow */
    bool marked_later;  /* its marks are those that a second tap saw */
    bool asks;          /* some request asked for an answer */
    bool young;         /* its first message is in the capture, as its responder's count shows */
    bool reaction_idle; /* until a CNP or a break, reaction.h needs none of its packets */
    bool mid_message;   /* after the request at `top` */
    uint8_t top_opcode;
    uint32_t damaged_psn; /* of the latest data with a wrong ICRC, while `damaged` */

    /* By steady.h. A shape of 0 is none. */
    struct {
        uint64_t middle;     /* the shape of the latest plain middle packet */
        uint64_t expected;   /* the same, while the next such packet may take the short cut */
        int64_t first_large; /* such packets leave `first_large` alone if it is at most this */
    } steady;
    struct psn_set used; /* by requests and READ responses */
    int64_t start;
    int64_t top, last;   /* of the requests: the highest, and the latest in sequence */
    uint64_t read_bytes; /* of the request at `top`, if it is a READ */
    int64_t asked;       /* the latest that wants an answer */
    int64_t acknowledged;
    int64_t first_large; /* the first request beyond a standard Ethernet frame, or INT64_MAX */
    uint64_t open_asks;  /* new requests that wanted an answer, since the latest progress */
    uint64_t reply_ns;   /* of the latest response */
    uint64_t ack_msn;    /* the responder's count of messages in the latest ACK; or 0 */
    uint64_t request_ns; /* of the latest request */
    uint64_t timer_ns;   /* the requester's timer cannot have started before this */
    uint64_t send_bytes; /* of the SEND under way */

    struct {
        int64_t position;
        uint64_t time_ns;
        bool open;
    } timed; /* the request whose round trip is being taken */
    /* Steps back that later requests will show to be a resend or strays. */
    struct {
        bool open;
        uint32_t packets, repeats;
        int64_t position, latest;
        struct record record;
        struct resend_due due;
    } doubt;
    struct resend_due due; /* a NAK or RNR NAK that the requester has not yet acted on */
    struct pace pace;
    struct hold *holds;        /* by pauses.h, once it has met a pause */
    struct reaction *reaction; /* by reaction.h, on the first connections */

    struct running round_trip_ns;
    uint64_t least_round_trip_ns, most_round_trip_ns, latest_round_trip_ns;
    struct psn_hole jump; /* what the latest step forward passed over */
    /* What the latest sequence NAK named. */
    struct {
        int64_t position, in_flight;
        uint64_t time_ns, resent_ns;
        bool resent;                    /* the requester has gone back since */
        uint32_t repeats, late_packets; /* NAKs since; new packets that came long after it */
        bool open;                      /* not yet acknowledged */
        bool absent;                    /* it had not passed here in its turn */
        bool lost;                      /* it counts as that */
        bool implied;                   /* by a READ for what is missing */
    } nak;
    /* Of READ responses. A new pass begins where the responder starts again. */
    struct {
        int64_t top;   /* of this pass */
        uint32_t dips; /* since that one, how many came from below it */
        uint64_t repeats;
    } responses;
    int64_t disorder_top; /* `top`, when reordering last showed */
    uint64_t disorder_ns;
    uint64_t lone_fills; /* a NAKed packet came alone: late, or as a selective repeat */
    uint64_t refills;    /* packets that only a resend brought here, and that no NAK named */
    uint64_t timeout_resends;
    bool timed_out; /* the latest resend began so */
    struct conduct conduct;
    struct read_span span, odd_span; /* one to be checked; the latest that did not fit */
    uint32_t spans, odd_spans;
    uint32_t reuses, reused_psn; /* requests of another verb than their PSN first had */

    struct ladder ladder, tallest, longest;
    uint64_t stalled_ns; /* all the waits that ended in a timeout */
    uint64_t quiet_ns;   /* the part of them after the last request */
    /* The waits that show the ACK timeout, and by how much they may be off. */
    uint64_t first_waits_ns[LADDERS_TIMED], wait_error_ns;
    uint32_t timed_ladders;
    struct {
        uint64_t from_ns, until_ns;
        int64_t position;
        uint32_t count;
        bool sure; /* the capture did not merely pause */
    } silence;     /* the longest inside a message, which no resend ended */
    struct rnr_run {
        uint64_t from_ns, until_ns;
        uint32_t count, psn;
    } rnr_run, longest_rnr_run; /* RNR NAKs in a row for one PSN */
    struct cnp_train train;

    /* Set once all is read. The list begins with the most harmed. */
    struct connection *next;
    size_t index; /* in the trial's flows */
    const struct trace_flow *flow;
    const struct flow_notes *notes;
    struct end_totals *requester, *responder;
    bool receiver_lacks_cnps;             /* the capture holds only other receivers' CNPs */
    bool shares_receiver;                 /* with another sender's bulk data, at the same time */
    bool loss_explained, stall_explained; /* by a finding */
    uint64_t paused_ns;
    double harm; /* the share of its goodput or time that its worst harm took */
    const char *harm_text;
};

/* connection.c settles what was left open at the capture's end. */
void connection_end(struct connection *c, const struct source_trial *trial);

/* conduct.c notes what the ends did, for connection.c. */
uint64_t conduct_patience_ns(const struct connection *c);
void conduct_see_resend(struct connection *c, const struct resend_due *due,
                        const struct record *record, int64_t position);
void conduct_see_nak(struct connection *c, int64_t position);
void conduct_see_nak_again(struct connection *c, const struct record *reply);
void conduct_see_timeout(struct connection *c, const struct source_trial *trial,
                         const struct record *record, int64_t position, bool repeated);
void conduct_see_progress(struct connection *c, const struct source_trial *trial, int64_t position);
void conduct_see_request_after_read(struct connection *c, const struct record *record,
                                    int64_t position);
void conduct_end(struct connection *c, const struct source_trial *trial);

static inline bool connection_has_replies(const struct connection *connection)
{
    return connection->counts.frames[PACKET_ACK] || connection->counts.frames[PACKET_READ_RESPONSE];
}

static inline uint64_t connection_data_packets(const struct connection *c)
{
    return c->counts.frames[PACKET_REQUEST] + c->counts.frames[PACKET_READ_RESPONSE];
}

/* Of the PSNs from its first in the capture. */
static inline uint64_t connection_acknowledged(const struct connection *c)
{
    return (uint64_t)MAX(MIN(c->acknowledged, c->used.highest) - c->start + 1, 0);
}

static inline double connection_life_ns(const struct connection *c)
{
    return (double)max_u64(c->last_ns - c->first_ns, 1);
}

static inline bool connection_met_pause(const struct connection *c)
{
    return c->holds || c->hold_unknown;
}

/* The marks that show a queue between its sender and the capture point. */
static inline uint64_t connection_marks_before(const struct connection *c)
{
    return c->marked_later ? 0 : c->counts.marked_data;
}

/* The address that sends its data, or else the one that takes it. */
static inline const struct roce_ip *connection_data_ip(const struct connection *c, bool source)
{
    return source == c->pace.reverse ? &c->flow->responder_ip : &c->flow->requester_ip;
}

/* The CNPs that went to the end that sends its data. */
static inline uint64_t connection_cnps(const struct connection *c)
{
    return c->counts.frames[c->pace.reverse ? PACKET_REQUESTER_CNP : PACKET_CNP];
}

static inline void connection_note_harm(struct connection *c, double share, const char *text)
{
    if (share <= c->harm)
        return;
    c->harm = fmin(share, 1);
    c->harm_text = text;
}

/* The MTU, from a packet that did not end its message; 0 if there was none. */
uint32_t packet_mtu_bytes(uint16_t full_packet_bytes);

static inline uint32_t connection_mtu_bytes(const struct connection *c)
{
    return packet_mtu_bytes(c->full_packet_bytes[c->full_packet_bytes[1] > 0]);
}

/* table.c */

/* Why a connection's replies cannot be set against its requests, or NULL if they can. */
const char *connection_obstacle(const struct connection *c);

/* "REQUESTER to RESPONDER QP N" */
const char *connection_name(const struct connection *c);

/* The payload that was acknowledged, in bit/s; NAN if the capture cannot tell. */
double connection_goodput_bps(const struct connection *c, const struct source_trial *trial);

/* Writes "connections" and "connection_totals", warns of what the capture lost, and returns the
 * totals. */
struct connection_counts connections_tabulate(const struct connection *list, struct result *result);

/* traffic.c writes "traffic", from which a scenario is drafted. */
void connections_describe_traffic(const struct connection *list, struct result *result);
