/* How fast a connection's data flows. Rates are on the wire, and count by PSN, so that frames that
 * the capture missed do not lower them. */
#pragma once

#include "analyzer/measures/rp/mild_dcqcn.h"
#include "analyzer/source/channel.h"

#define LINE_RATE_ERROR 0.03 /* of a rate that a capture shows */
#define ETHERNET_RATES 9U
extern const double ethernet_bps[ETHERNET_RATES];

/* The slowest Ethernet that can carry a rate, as an index. */
size_t ethernet_carrying(double rate_bps);

static inline bool is_ethernet_rate(double rate_bps, double tolerance)
{
    return fabs(rate_bps / ethernet_bps[ethernet_carrying(rate_bps)] - 1) <= tolerance;
}

/* Gaps between packets, added up. */
struct stretch {
    uint64_t gaps, time_ns, bytes;
};

static inline struct stretch stretch_since(struct stretch now, struct stretch then)
{
    return (struct stretch){ now.gaps - then.gaps, now.time_ns - then.time_ns,
                             now.bytes - then.bytes };
}

static inline double stretch_bps(struct stretch stretch)
{
    return stretch.time_ns ? (double)stretch.bytes * 8e9 / (double)stretch.time_ns : NAN;
}

/* All that one address sends. */
struct host_pace {
    uint64_t bytes, packets;
    uint64_t window_ns, window_bytes;
    double peak_bps;
    double unslowed_bps;     /* by ignored_cnps.c: of its QPs that held their rate under CNPs */
    struct host_hold *holds; /* by pauses.h */
};

/* A time in which a connection's messages ran at a fraction of its earlier rate. */
struct slump {
    uint64_t from_ns, windows;
    struct stretch stretch;
    double before_bps;
};

/* Of the direction that carries most of the payload. */
struct pace {
    struct host_pace *host;
    bool reverse; /* READ responses */
    bool inside;  /* the packet at `psn` did not end its message */
    bool broken;  /* a pause or a resend has come since that packet */
    uint32_t psn, silences;
    uint64_t time_ns, host_bytes; /* at that packet */
    uint64_t bytes, other_bytes;  /* up to it; and of the other direction */
    struct stretch flowing;       /* all gaps that nothing broke */
    struct stretch messages;      /* those inside a message, which the application does not set */
    uint64_t shared_bytes;        /* what its sender sent in those, on any connection */
    struct stretch window;        /* `messages` and `shared_bytes`, when the latest window began */
    uint64_t window_ns;
    double window_bps, peak_bps;
    struct slump slump, longest_slump;
};

/* CNPs with no time for recovery between them, during which the rate has held. */
struct cnp_train {
    struct mild_dcqcn mildest;
    struct stretch window; /* pace.flowing, when the latest window began */
    uint64_t cnp_ns, from_ns, until_ns, cnps, windows;
    uint64_t marks_before;
    double limit_bps; /* of `mildest`, when that window began */
    double free_bps;  /* before the connection's first CNP, or 0 */
    double least_bps, most_bps;
    bool notified, interrupted, marked, proved;
};

/* The rate of its sender's link while the connection was inside a message. */
static inline double pace_shared_bps(const struct pace *pace)
{
    return stretch_bps((struct stretch){ 0, pace->messages.time_ns, pace->shared_bytes });
}

/* The fastest that its sender was seen to send. */
static inline double pace_top_bps(const struct pace *pace)
{
    return fmax(pace->host ? pace->host->peak_bps : 0, pace->peak_bps);
}
