/* What a connection's ends did after a NAK, a silence or a READ. faults.c weighs it. */
#include "analyzer/measures/connections/connection.h"

/* Longer than any NIC takes to act on a NAK, with a full switch buffer in between. */
#define NAK_PATIENCE_NS (4 * NS_PER_MS)
#define PATIENCE_ROUND_TRIPS 10U
#define LATE_PACKETS_MIN 2U
#define NAK_REPEATS_MIN 3U
#define NAK_STREAM_GAP_NS (50 * NS_PER_US) /* with more between them, a timer repeats the NAK */
#define NAK_STREAM_PACKETS 4
#define WAITS_AGREE 0.1
#define LONE_WAIT_MIN_NS NS_PER_MS

uint64_t conduct_patience_ns(const struct connection *c)
{
    return max_u64(NAK_PATIENCE_NS, PATIENCE_ROUND_TRIPS * c->most_round_trip_ns);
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

/* Behind a long queue, a timeout goes back to an earlier NAK's packet before the latest arrives. */
static bool was_named(const struct conduct *conduct, int64_t position)
{
    for (uint32_t i = 0; i < MIN(conduct->naks, NAKS_KEPT); i++)
        if (conduct->named[i] == position)
            return true;
    return false;
}

void conduct_see_resend(struct connection *c, const struct resend_due *due,
                        const struct record *record, int64_t position)
{
    struct conduct *conduct = &c->conduct;
    /* A requester that CNPs or pauses have slowed may be silent for long. */
    bool slowed = c->counts.frames[PACKET_CNP] || connection_met_pause(c);
    struct resend resend =
        resend_judge(due, position, record->time_ns, slowed ? TIME_NEVER : conduct_patience_ns(c));

    if (c->nak.repeats >= NAK_REPEATS_MIN &&
        c->nak.repeats * NAK_STREAM_PACKETS >= c->top - due->position)
        breach(c, &conduct->repeated_naks, due->position);
    if (resend.overdue && record->time_ns >= c->request_ns + conduct_patience_ns(c))
        c->stalled_ns += resend.wait_ns;
    if (resend.overdue || c->nak.late_packets >= LATE_PACKETS_MIN) {
        breach(c, &conduct->ignored, due->position);
    } else if (resend.skipped) {
        uint32_t packets = (uint32_t)(position - due->position);

        conduct->same_skips = packets == conduct->skip_packets ? conduct->same_skips + 1 : 1;
        conduct->skip_packets = packets;
        conduct->skipped_position = due->position;
        conduct->skip_open = true;
        conduct->skips_message = roce_is(record->opcode, ROCE_IS_FIRST);
    } else if (resend.rewound && !c->reads && position >= c->start &&
               !was_named(conduct, position)) {
        /* Before the start, it may obey a NAK that passed before the capture began. */
        breach(c, &conduct->rewound, due->position);
    }
}

void conduct_see_nak(struct connection *c, int64_t position)
{
    confirm_skip(c, position);
    c->conduct.named[c->conduct.naks++ % NAKS_KEPT] = position;
}

void conduct_see_nak_again(struct connection *c, const struct record *reply)
{
    c->nak.repeats += reply->time_ns - c->nak.time_ns < (c->nak.repeats + 1) * NAK_STREAM_GAP_NS;
}

static bool waits_agree(uint64_t first_ns, uint64_t second_ns)
{
    return fabs((double)first_ns - (double)second_ns) <= WAITS_AGREE * (double)second_ns;
}

/*
 * A wait is the ACK timeout only if no resend can have been lost before the capture point. A second
 * wait shows that, and so does a loss that lay beyond that point and took only the last packets.
 */
static uint64_t ladder_timeout_ns(const struct connection *c, const struct source_trial *trial)
{
    const struct ladder *ladder = &c->ladder;
    const uint64_t *waits_ns = ladder->waits_ns;

    if (ladder->rungs >= 2 && (waits_agree(waits_ns[0], waits_ns[1]) ||
                               (ladder->unanswered && waits_agree(2 * waits_ns[0], waits_ns[1]))))
        return waits_ns[0];
    if (ladder->rungs >= 3 && waits_agree(waits_ns[1], waits_ns[2]))
        return waits_ns[1];
    if (ladder->unanswered && trial->notes->from_tester)
        return waits_ns[0];
    /* A short wait may have been for a NAK that the capture missed, or that came before it. */
    return ladder->rungs == 1 && ladder->unanswered && ladder->unanswered < UNANSWERED_MANY &&
                   (waits_ns[0] >= LONE_WAIT_MIN_NS ||
                    (c->young && !c->counts.gaps && !c->counts.naks))
               ? waits_ns[0]
               : 0;
}

static void close_ladder(struct connection *c, const struct source_trial *trial)
{
    uint64_t wait_ns = c->ladder.rungs ? ladder_timeout_ns(c, trial) : 0;

    if (wait_ns && c->timed_ladders < LADDERS_TIMED) {
        c->first_waits_ns[c->timed_ladders++] = wait_ns;
        c->wait_error_ns = max_u64(c->wait_error_ns, c->ladder.error_ns);
    }
}

static void start_ladder(struct connection *c, const struct record *record, int64_t position,
                         bool repeated)
{
    uint64_t busy_ns = excess_u64(c->request_ns, c->timer_ns);
    /* What was acknowledged may come again from a second tap, whose clock is later by the wait. */
    bool whole = repeated && position > c->acknowledged &&
                 !psn_set_missing(&c->used, c->acknowledged + 1, c->top);

    c->ladder = (struct ladder){
        .from_ns = c->timer_ns,
        /* Unless the requester sent until the timeout, any packet may have restarted its timer. */
        .error_ns =
            c->least_round_trip_ns + (busy_ns < (record->time_ns - c->timer_ns) / 2 ? busy_ns : 0),
        .psn = record->psn,
        .unanswered = whole && c->asked > c->acknowledged ? (uint32_t)MAX(c->open_asks, 1) : 0,
    };
}

void conduct_see_timeout(struct connection *c, const struct source_trial *trial,
                         const struct record *record, int64_t position, bool repeated)
{
    struct ladder *ladder = &c->ladder;
    uint64_t wait_ns = record->time_ns - c->timer_ns;

    confirm_skip(c, position);
    c->conduct.silent_open = !repeated && !psn_set_missing(&c->used, position, c->top);
    c->conduct.silent_top = c->top;
    c->stalled_ns += wait_ns;
    c->quiet_ns += min_u64(wait_ns, excess_u64(record->time_ns, c->request_ns));
    if (!ladder->rungs || ladder->psn != record->psn) {
        close_ladder(c, trial);
        start_ladder(c, record, position, repeated);
    }
    if (ladder->rungs < LADDER_RUNGS)
        ladder->waits_ns[ladder->rungs] = wait_ns;
    ladder->until_ns = record->time_ns;
    if (++ladder->rungs > c->tallest.rungs)
        c->tallest = *ladder;
}

void conduct_see_progress(struct connection *c, const struct source_trial *trial, int64_t position)
{
    struct conduct *conduct = &c->conduct;

    /* The packet arrived after all: it was overtaken, or the capture lacks its resend. */
    conduct->skip_open &= position < conduct->skipped_position;
    if (!c->ladder.rungs)
        return;
    /* A responder that places packets out of order owes no NAK, and now acknowledges them all. */
    conduct->silent_gaps += conduct->silent_open && position < conduct->silent_top;
    if (ladder_ns(&c->ladder) > ladder_ns(&c->longest))
        c->longest = c->ladder;
    close_ladder(c, trial);
    c->ladder.rungs = 0;
}

static void check_span(struct connection *c)
{
    uint32_t mtu_bytes = packet_mtu_bytes(c->full_packet_bytes[1]);

    if (!c->span.psns || !mtu_bytes)
        return;
    c->spans++;
    if (c->span.psns != roce_message_packets(c->span.bytes, mtu_bytes)) {
        /* Too few PSNs is the surer sign: a missing request only adds to them. */
        if (!c->odd_spans++ || c->span.psns < roce_message_packets(c->span.bytes, mtu_bytes))
            c->odd_span = c->span;
    }
    c->span.psns = 0;
}

void conduct_see_request_after_read(struct connection *c, const struct record *record,
                                    int64_t position)
{
    check_span(c);
    c->span = (struct read_span){ (uint32_t)c->read_bytes, (uint32_t)(position - c->top),
                                  record->psn, c->acknowledged >= position };
    check_span(c);
}

void conduct_end(struct connection *c, const struct source_trial *trial)
{
    check_span(c);
    close_ladder(c, trial);
    /* Replies that the capture lacks may have restarted the timer until the last request. */
    if (!connection_has_replies(c))
        c->stalled_ns = c->quiet_ns;
    if (c->due.cue == CUE_NAK && c->nak.late_packets >= LATE_PACKETS_MIN)
        breach(c, &c->conduct.ignored, c->due.position);
}
