/*
 * A scan's orders and answers, which anytest-probe serves with verbs and anytest-fleet with its
 * model. Each is one line: "HOST VERB NUMBER... [: TEXT]". An answer has "@ " before that. One
 * stream may serve many hosts, and HOST "*" is each of them. No answer reaches 1024 bytes, where
 * srun would cut it and put another host's between the parts.
 */
#pragma once

#include <glib.h>

#include "common/util/base.h"

#define PROBE_PROGRAM "anytest-probe"
#define FLEET_PROGRAM "anytest-fleet"

#define PROBE_FLOWS_MAX 100
#define PROBE_NICS_MAX 256
#define PROBE_WIRE_BYTES 82     /* around a payload: headers, ICRC, FCS, preamble and gap */
#define PROBE_FIRST_PORT 0xc001 /* a flow label of 0 would leave the port to the driver */
#define PROBE_UNCOUNTED UINT32_MAX

/* What every program of a fanout says: once at its start, and after each "sync". */
#define FANOUT_READY "ready"
#define FANOUT_DONE "done"
#define FANOUT_EXIT "exit" /* from its wrapper: a status, and its last words */

enum probe_verb {
    PROBE_FIND,    /* answered by PROBE_NIC for each address of each RoCE port */
    PROBE_OPEN,    /* answered by PROBE_ENDS */
    PROBE_CONNECT, /* text: the peer's address */
    PROBE_SEND,    /* answered at the next sync, by PROBE_FLOW for each QP */
    PROBE_CLOSE,
    PROBE_SYNC,
    PROBE_NIC, /* text: "DEVICE ADDRESS PCI LEAF [TROUBLE]", with "-" for what is unknown */
    PROBE_ENDS,
    PROBE_FLOW,   /* text: the second router on its way, if that was asked and it answered */
    PROBE_FAILED, /* text: why the NIC cannot go on */
};

enum probe_side {
    PROBE_OUT,
    PROBE_IN,
    PROBE_SIDES,
};

/* A NIC has at most one set of QPs on each side. `nic` is its number on its host. */
struct probe_line {
    const char *host;
    enum probe_verb verb;
    const char *text; /* or NULL */
    union {
        uint64_t numbers[8 + 2 * PROBE_FLOWS_MAX];
        uint64_t nic;
        struct {
            uint64_t ip_version;
        } find;
        struct {
            uint64_t nic, side, count;
        } open;
        struct {
            uint64_t nic, side, count, rkey, address, mtu_bytes, tos, priority;
            struct {
                uint64_t qpn, port;
            } flows[PROBE_FLOWS_MAX];
        } connect;
        struct {
            uint64_t nic, packets, duration_ns;
            uint64_t rate_bps; /* on the wire, of all its flows; 0: no limit */
            uint64_t together; /* or else one flow after another */
            uint64_t trace;
        } send;
        struct {
            uint64_t nic, port, speed_bps, mtu_bytes, busy;
        } found;
        struct {
            uint64_t nic, side, count, rkey, address, qpns[PROBE_FLOWS_MAX];
        } ends;
        struct {
            uint64_t nic, index;
            uint64_t packets, elapsed_ns; /* acknowledged */
            uint64_t resends;             /* or PROBE_UNCOUNTED */
            uint64_t rtt_ns;              /* the least of a few small writes; 0: none came back */
        } flow;
    };
};

/* Appends what follows HOST and its space, with the line's end. */
void probe_format(const struct probe_line *line, GString *out);

/* Reads what follows HOST and its space. `line` points into `text`. Its counts are in range. */
bool probe_parse(const char *text, struct probe_line *line);

/* Prints an answer of that host. The caller flushes. */
void probe_answer(const char *host, const struct probe_line *line);

/*
 * Reads the next order from standard input.
 * `line` lasts until the next call. False at the end of the input. `only` is a host, or NULL.
 */
bool probe_next_order(const char *only, struct probe_line *line);
