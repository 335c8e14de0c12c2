#include "analyzer/measures/connections/connection.h"

#define MTU_MIN_BYTES 256U
#define STRAY_DELAY_MAX_NS NS_PER_MS /* a packet later than this was not merely overtaken */
/* Longer than any NIC takes to act on a NAK, with a full switch buffer in between. */
#define NAK_PATIENCE_NS (4 * NS_PER_MS)
#define PATIENCE_ROUND_TRIPS 10U
#define LATE_PACKETS_MIN 2U
#define NAK_REPEATS_MIN 3U

static uint64_t patience_ns(const struct connection *c)
{
    return max_u64(NAK_PATIENCE_NS, PATIENCE_ROUND_TRIPS * c->most_round_trip_ns);
}

static uint64_t least_timeout_ns(const struct connection *c, const struct source_trial *trial)
{
    return max_u64(roce_ack_timeout_ns(1), 2 * c->least_round_trip_ns) + trial->resolution_ns;
}

static void breach(struct connection *c, uint32_t *count, int64_t position)
{
    ++*count;
    c->conduct.psn = (uint32_t)position & PSN_MASK;
}

/* A late start is a breach only once the packet turns out to be still owed. */
static void confirm_skip(struct connection *c, int64_t position)
{
    if (c->conduct.skip_open && position <= c->conduct.skipped_position)
        breach(c, &c->conduct.skipped, c->conduct.skipped_position);
    c->conduct.skip_open = false;
}

static void go_back(struct connection *c, const struct record *record, int64_t position,
                    bool repeated)
{
    c->counts.resends += repeated;
    c->counts.rewinds++;
    c->last = position;
    c->timer_ns = record->time_ns;
    c->timed.open = false;
}

static void judge_resend(struct connection *c, const struct record *record, int64_t position)
{
    struct conduct *conduct = &c->conduct;
    /* A requester that CNPs have slowed may be silent for long. */
    struct resend resend = resend_judge(&c->due, position, record->time_ns,
                                        c->counts.frames[PACKET_CNP] ? TIME_NEVER : patience_ns(c));

    if (resend.overdue || c->late_packets >= LATE_PACKETS_MIN) {
        breach(c, &conduct->ignored, c->due.position);
    } else if (resend.skipped) {
        uint32_t packets = (uint32_t)(position - c->due.position);

        conduct->same_skips = packets == conduct->skip_packets ? conduct->same_skips + 1 : 1;
        conduct->skip_packets = packets;
        conduct->skipped_position = c->due.position;
        conduct->skip_open = true;
    } else if (resend.rewound && !c->reads) {
        breach(c, &conduct->rewound, c->due.position);
    }
}

static void take_wait(struct connection *c, const struct record *record)
{
    uint64_t wait_ns = record->time_ns - c->timer_ns;
    uint64_t busy_ns = c->request_ns - min_u64(c->request_ns, c->timer_ns);

    /* Unless the requester sent until the timeout, any later packet may have restarted the timer.
     */
    c->wait_error_ns =
        max_u64(c->wait_error_ns, c->least_round_trip_ns + (busy_ns < wait_ns / 2 ? busy_ns : 0));
    c->first_waits_ns[c->timed_ladders++] = wait_ns;
}

static void climb_ladder(struct connection *c, const struct record *record)
{
    struct ladder *ladder = &c->ladder;
    uint64_t wait_ns = record->time_ns - c->timer_ns;

    c->stalled_ns += wait_ns;
    if (!ladder->rungs || ladder->psn != record->psn)
        *ladder = (struct ladder){ .psn = record->psn, .wire_bytes = record->wire_bytes };
    if (!ladder->rungs && c->timed_ladders < LADDERS_TIMED)
        take_wait(c, record);
    if (ladder->rungs < LADDER_RUNGS)
        ladder->waits_ns[ladder->rungs] = wait_ns;
    if (++ladder->rungs > c->tallest.rungs)
        c->tallest = *ladder;
}

static void time_out(struct connection *c, const struct record *record, int64_t position,
                     bool repeated)
{
    confirm_skip(c, position);
    climb_ladder(c, record);
    c->counts.timeouts++;
    c->counts.lost += position > c->acknowledged;
    c->conduct.silent_gaps += !repeated;
    go_back(c, record, position, repeated);
}

static void count_stray(struct connection *c, bool repeated)
{
    *(repeated ? &c->counts.duplicates : &c->counts.reordered) += 1;
}

static void settle_doubt(struct connection *c, const struct source_trial *trial, int64_t next)
{
    const struct record *record = &c->doubt.record;

    c->doubt.open = false;
    if (next != c->doubt.position + 1 || next > c->last)
        count_stray(c, c->doubt.repeated);
    else if (record->time_ns >= c->timer_ns + least_timeout_ns(c, trial))
        time_out(c, record, c->doubt.position, c->doubt.repeated);
    else /* too soon for a timeout, so the capture lacks the NAK */
        go_back(c, record, c->doubt.position, c->doubt.repeated);
}

static void step_back(struct connection *c, const struct source_trial *trial,
                      const struct record *record, int64_t position, bool repeated)
{
    uint64_t quiet_ns = record->time_ns - max_u64(c->request_ns, c->timer_ns);
    uint64_t enough_ns = least_timeout_ns(c, trial);

    if (!repeated || position <= c->acknowledged)
        enough_ns = max_u64(enough_ns, STRAY_DELAY_MAX_NS);
    if (c->due.cue) {
        if (c->due.cue == CUE_NAK)
            judge_resend(c, record, position);
        c->due.cue = CUE_NONE;
        go_back(c, record, position, repeated);
    } else if (quiet_ns >= enough_ns) {
        time_out(c, record, position, repeated);
    } else if (record->opcode == ROCE_READ_REQUEST && (!repeated || position != c->last)) {
        /* A gap in READ responses draws no NAK, only this request for the rest. */
        c->counts.lost++;
        go_back(c, record, position, true);
    } else {
        c->doubt.record = *record;
        c->doubt.position = position;
        c->doubt.repeated = repeated;
        c->doubt.open = true;
    }
}

uint32_t connection_mtu_bytes(const struct connection *c)
{
    /* Headers are shorter than the least MTU. */
    return c->full_packet_bytes < MTU_MIN_BYTES
               ? 0
               : (uint32_t)min_u64(1U << (31 - __builtin_clz(c->full_packet_bytes)), ROCE_MTU_MAX);
}

/* The last PSN that the request at `top` takes, if the MTU, while unknown, is as guessed. */
static int64_t reach(const struct connection *c, uint32_t guess_bytes)
{
    if (!c->read_bytes)
        return c->top;
    return c->top - 1 +
           roce_message_packets((uint32_t)c->read_bytes, c->full_packet_bytes >= MTU_MIN_BYTES
                                                             ? connection_mtu_bytes(c)
                                                             : guess_bytes);
}

static void step_on(struct connection *c, const struct source_trial *trial,
                    const struct record *record, int64_t position)
{
    bool read = record->opcode == ROCE_READ_REQUEST;
    bool asks = read || record->flags & RECORD_ACK_REQ;

    c->counts.gaps += position > reach(c, MTU_MIN_BYTES) + 1;
    if (c->acknowledged >= (asks ? c->asked : c->top))
        c->timer_ns = record->time_ns;
    if (asks)
        c->asked = position;
    c->open_asks += asks;
    c->top = c->last = position;
    c->read_bytes = read ? record->aux : 0;
    c->reads |= read;
    c->late_packets += c->due.cue && record->time_ns - c->due.time_ns > patience_ns(c);
    if (!c->timed.open && asks) {
        c->timed.position = position;
        c->timed.time_ns = record->time_ns;
        c->timed.open = true;
    }
    connection_count_message(c, trial, record);
}

static void see_request(struct connection *c, const struct source_trial *trial,
                        const struct record *record)
{
    bool first = !c->used.started;
    int repeated = psn_set_add(&c->used, record->psn);
    int64_t position = psn_set_position(&c->used, record->psn);

    if (first) {
        c->top = c->last = c->asked = c->acknowledged = position - 1;
        c->reliable = roce_is(record->opcode, ROCE_IS_RC);
    }
    c->counts.psns += !repeated;
    if (c->doubt.open)
        settle_doubt(c, trial, position);
    if (position > reach(c, ROCE_MTU_MAX) || !c->reliable) {
        step_on(c, trial, record, position);
    } else if (position > c->last && position <= c->top) {
        c->counts.resends += (unsigned)repeated;
        c->counts.lost += !repeated;
        c->last = position;
    } else {
        step_back(c, trial, record, position, repeated);
    }
    if (!repeated && position < c->top && record->opcode != ROCE_READ_REQUEST)
        connection_count_message(c, trial, record);
    c->request_ns = record->time_ns;
}

static void take_round_trip(struct connection *c, const struct record *reply, int64_t position)
{
    uint64_t time_ns;

    if (!c->timed.open || position < c->timed.position)
        return;
    c->timed.open = false;
    /* An ACK that covers later packets was sent for the one that it names. */
    if (position != c->timed.position && position != c->top)
        return;
    time_ns = reply->time_ns - (position == c->timed.position ? c->timed.time_ns : c->request_ns);
    c->least_round_trip_ns =
        c->round_trip_ns.count ? min_u64(c->least_round_trip_ns, time_ns) : time_ns;
    c->most_round_trip_ns = max_u64(c->most_round_trip_ns, time_ns);
    running_add(&c->round_trip_ns, (double)time_ns);
}

static void acknowledge(struct connection *c, const struct record *reply, int64_t position)
{
    if (position <= c->acknowledged)
        return;
    c->acknowledged = position;
    c->open_asks = 0;
    c->timer_ns = reply->time_ns;
    c->ladder.rungs = 0;
    if (position >= c->top)
        c->answered_packet_bytes = c->largest_packet_bytes;
    /* The packet arrived after all: it was overtaken, or the capture lacks its resend. */
    resend_acknowledge(&c->due, position + 1);
    c->conduct.skip_open &= position < c->conduct.skipped_position;
}

static void see_nak(struct connection *c, const struct record *reply, int64_t position)
{
    bool rnr = roce_syndrome_is_rnr(reply->syndrome);

    if (position <= c->acknowledged)
        return;
    acknowledge(c, reply, position - 1);
    c->timed.open = false;
    c->ladder.rungs = 0;
    if (c->due.cue && !rnr) {
        if (++c->nak_repeats == NAK_REPEATS_MIN)
            breach(c, &c->conduct.repeated_naks, position);
        return;
    }
    confirm_skip(c, position);
    c->due = (struct resend_due){ rnr ? CUE_RNR : CUE_NAK, position, position, reply->time_ns };
    c->nak_repeats = c->late_packets = 0;
    c->conduct.naks += !rnr;
    c->counts.lost += !rnr;
}

static void see_response(struct connection *c, const struct record *reply)
{
    int64_t position = psn_set_position(&c->used, reply->psn);

    connection_count_refusal(c, reply->syndrome);
    c->reply_ns = reply->time_ns;
    /* The capture may begin between a request and its response. */
    if (!c->used.started || position < c->used.first)
        return;
    if (roce_is(reply->opcode, ROCE_IS_READ))
        c->counts.psns += !psn_set_add(&c->used, reply->psn);
    if (roce_syndrome_is_ack(reply->syndrome)) {
        take_round_trip(c, reply, position);
        acknowledge(c, reply, position);
    } else if (!c->fatal_syndrome) {
        see_nak(c, reply, position);
    }
}

void connection_see(struct connection *c, const struct source_trial *trial,
                    const struct record *record)
{
    connection_count_frame(c, record);
    if (roce_is(record->opcode, ROCE_IS_REQUEST))
        see_request(c, trial, record);
    /* The requester drops a damaged response, whatever it seems to say. */
    else if (roce_is(record->opcode, ROCE_IS_RESPONSE) && !(record->flags & RECORD_ICRC_BAD))
        see_response(c, record);
}

/* PSNs that the responder acknowledged although the capture never showed them. */
static uint64_t missed_psns(const struct connection *c)
{
    const struct psn_set *used = &c->used;
    int64_t missed = used->highest - used->first + 1 - (int64_t)c->counts.psns;

    if (!used->started)
        return 0;
    for (const struct psn_hole *hole = used->holes; hole < used->holes + used->hole_count; hole++)
        if (hole->last > c->acknowledged)
            missed -=
                hole->last - (hole->first > c->acknowledged ? hole->first - 1 : c->acknowledged);
    return (uint64_t)missed;
}

void connection_end(struct connection *c)
{
    if (c->doubt.open)
        count_stray(c, c->doubt.repeated);
    if (c->due.cue == CUE_NAK && c->late_packets >= LATE_PACKETS_MIN)
        breach(c, &c->conduct.ignored, c->due.position);
    for (enum packet_type type = 0; type < PACKET_TYPES; type++)
        c->counts.all_frames += c->counts.frames[type];
    c->counts.cnps = c->counts.frames[PACKET_CNP] + c->counts.frames[PACKET_REQUESTER_CNP];
    c->counts.icrc_not_captured = c->counts.all_frames - c->counts.icrc_good - c->counts.icrc_bad;
    c->counts.missed_by_capture = missed_psns(c);
}
