#include "analyzer/measures/transport/responder.h"

#define PATIENCE 4 /* times the slowest answer seen */
#define EARLY_KEPT 64
#define NOTHING ((struct owed){ .position = -1 })

struct responder_judge responder_judge_new(struct responder_tally *tally, uint32_t flow,
                                           uint32_t first_psn, uint32_t mtu_bytes,
                                           const struct flow_conf *conf)
{
    return (struct responder_judge){
        .tally = tally,
        .flow = flow,
        .first_psn = first_psn,
        .mtu_bytes = mtu_bytes,
        .message_packets = roce_message_packets(conf->message_bytes, mtu_bytes),
        .rnr_code = conf->rnr_timer,
        .naked = -1,
        .missed = -1,
        .asked = NOTHING,
        .duplicate = NOTHING,
        .replay = NOTHING,
        .missing = NOTHING,
    };
}

static struct check *check_of(const struct responder_judge *judge, enum parameter_id which)
{
    return &judge->tally->checks[which];
}

static struct check_event event_at(const struct responder_judge *judge, uint64_t time_ns,
                                   int64_t position, int64_t due)
{
    return (struct check_event){ time_ns, judge->flow,
                                 psn_add(judge->first_psn, (uint64_t)position),
                                 psn_add(judge->first_psn, (uint64_t)due), judge->verb };
}

static struct check_event event_of(const struct responder_judge *judge, const struct owed *owed)
{
    return event_at(judge, owed->time_ns, judge->acked, owed->position);
}

/* The position of PSN 0. */
static int64_t wrap_position(const struct responder_judge *judge)
{
    return (int64_t)PSN_MASK + 1 - judge->first_psn;
}

/* The rule that a gap of this kind tests, beyond those of every gap. */
static enum parameter_id rule_of(enum gap_kind kind)
{
    if (kind == GAP_CORRUPTED)
        return NP_DROPS_BAD_ICRC;
    return kind == GAP_REORDERED ? NP_NAKS_REORDERING : NP_ACKS_IN_ORDER;
}

static struct owed why_missing(const struct responder_judge *judge)
{
    if (judge->missing.position == judge->expected)
        return judge->missing;
    return (struct owed){ .position = judge->expected, .kind = GAP_REORDERED };
}

static void take_early(struct responder_judge *judge, uint64_t time_ns)
{
    struct owed gap = why_missing(judge);

    gap.time_ns = time_ns;
    if (judge->silent)
        check_hold(check_of(judge, NP_NAKS_ONCE), event_of(judge, &gap));
    else if (judge->gap_count == RESPONDER_GAPS_MAX)
        judge->diverged = judge->tally->overflowed = true;
    else
        judge->gaps[judge->gap_count++] = gap;
    judge->silent = true;
}

/* A duplicate is owed an answer of its own only if its original's had already come. */
static void take_duplicate(struct responder_judge *judge, const struct record *record,
                           struct owed request)
{
    bool answered = request.position < judge->acked;

    if (record->opcode == ROCE_READ_REQUEST) {
        if (answered && (judge->replay.position < 0 || request.position < judge->replay.position))
            judge->replay = request;
        return;
    }
    judge->duplicates++;
    if (answered && record->flags & RECORD_ACK_REQ)
        judge->duplicate = request;
}

/* A sent record has no room for the length; our READs run to the end of their message. */
static uint32_t read_packets(const struct responder_judge *judge, const struct record *record)
{
    if (record->kind == RECORD_SENT)
        return judge->message_packets - (uint32_t)(judge->expected % judge->message_packets);
    return roce_message_packets((uint32_t)record->aux, judge->mtu_bytes);
}

static void take_expected(struct responder_judge *judge, const struct record *record,
                          struct owed request)
{
    bool read = record->opcode == ROCE_READ_REQUEST;
    uint32_t packets = read ? read_packets(judge, record) : 1;

    judge->silent = false;
    judge->expected += packets;
    judge->early = packets < EARLY_KEPT ? judge->early >> packets : 0;
    if (!read && !(record->flags & RECORD_ACK_REQ))
        return;
    judge->tally->ack_requests += !read;
    judge->unanswered++;
    judge->asked = request;
    judge->asked.position = judge->expected - 1;
}

static void note_early(struct responder_judge *judge, const struct record *record, int64_t position)
{
    int64_t end = position + (record->opcode == ROCE_READ_REQUEST ? judge->message_packets : 1);

    judge->highest = end - 1 > judge->highest ? end - 1 : judge->highest;
    for (; position < end && position - judge->expected < EARLY_KEPT; position++)
        judge->early |= UINT64_C(1) << (position - judge->expected);
}

/*
 * Whether a device that keeps early packets could have all before `end`. If so it has left the
 * reference behind, rightly.
 */
static bool kept_early(struct responder_judge *judge, int64_t end)
{
    int64_t run = ~judge->early ? __builtin_ctzll(~judge->early) : INT32_MAX;

    if (end <= judge->expected || end > judge->highest + 1)
        return false;
    /* Far beyond a gap, it is not known which packets were delivered. */
    if (end > judge->expected + run && (!run || judge->highest - judge->expected < EARLY_KEPT / 2))
        return false;
    judge->tally->placed |= judge->gap_count && judge->gaps[0].position < judge->expected;
    return judge->diverged = true;
}

static void take_request(struct responder_judge *judge, const struct record *record,
                         int64_t position)
{
    struct owed request = { position, record->time_ns, record->opcode, GAP_DROPPED };

    judge->verb = check_verb(record->opcode);
    if (!record_on_wire(record) || record->flags & RECORD_ICRC_BAD) {
        request.kind = record_on_wire(record) ? GAP_CORRUPTED : GAP_DROPPED;
        if (position == judge->expected)
            judge->missing = request;
    } else if (position > judge->expected) {
        note_early(judge, record, position);
        take_early(judge, record->time_ns);
    } else if (position < judge->expected) {
        take_duplicate(judge, record, request);
    } else {
        take_expected(judge, record, request);
    }
}

static struct owed pop_gap(struct responder_judge *judge)
{
    struct owed gap = judge->gaps[0];

    memmove(judge->gaps, judge->gaps + 1, --judge->gap_count * sizeof(gap));
    return gap;
}

static void miss_nak(struct responder_judge *judge)
{
    struct owed gap = pop_gap(judge);

    judge->missed = gap.position;
    if (gap.kind != GAP_REFUSED)
        check_breach(check_of(judge, NP_NAKS_GAP), event_of(judge, &gap));
}

static void note_wait(struct responder_judge *judge, const struct owed *owed, uint64_t time_ns)
{
    judge->tally->slowest_ns = max_u64(judge->tally->slowest_ns, time_ns - owed->time_ns);
}

/* Any reply shows that the device has all before `end`. */
static void advance(struct responder_judge *judge, int64_t end, uint64_t time_ns)
{
    while (judge->gap_count && judge->gaps[0].position < end)
        miss_nak(judge);
    if (end > judge->acked)
        judge->acked = end;
    if (judge->unanswered && judge->asked.position < end) {
        check_of(judge, NP_ANSWERS_REQUESTS)->held[judge->verb] += judge->unanswered;
        note_wait(judge, &judge->asked, time_ns);
        judge->unanswered = 0;
    }
    if (!judge->wrapped && end > wrap_position(judge)) {
        check_hold(check_of(judge, NP_WRAPS_PSN), event_of(judge, &judge->asked));
        judge->wrapped = true;
    }
}

static void take_ack(struct responder_judge *judge, const struct record *record, int64_t position)
{
    struct check_event event = event_at(judge, record->time_ns, position, judge->expected);
    bool repeated = position < judge->acked;

    if (kept_early(judge, position + 1))
        return;
    if (position >= judge->expected) {
        bool gap = judge->silent || judge->missing.position == judge->expected;

        check_breach(check_of(judge, rule_of(gap ? why_missing(judge).kind : GAP_DROPPED)), event);
        judge->diverged = true;
        return;
    }
    if (record->opcode != ROCE_ACK && position == judge->replay.position) {
        check_hold(check_of(judge, NP_REPLAYS_READS), event);
        judge->replay = NOTHING;
    } else if (record->opcode == ROCE_ACK && repeated && judge->duplicates) {
        check_hold(check_of(judge, NP_ACKS_DUPLICATES), event);
        judge->duplicates--;
    }
    if (position >= judge->duplicate.position)
        judge->duplicate = NOTHING;
    judge->tally->acks += record->opcode == ROCE_ACK && !repeated;
    advance(judge, position + 1, record->time_ns);
}

static void take_right_nak(struct responder_judge *judge, struct check_event event)
{
    struct owed gap = pop_gap(judge);

    judge->naked = gap.position;
    if (gap.kind == GAP_REFUSED)
        return;
    note_wait(judge, &gap, event.time_ns);
    check_hold(check_of(judge, NP_NAKS_GAP), event);
    check_hold(check_of(judge, NP_NAK_NAMES_GAP), event);
    check_hold(check_of(judge, rule_of(gap.kind)), event);
    if (gap.kind == GAP_DROPPED && gap.opcode != ROCE_READ_REQUEST)
        judge->tally
            ->naked_losses[roce_is(gap.opcode, ROCE_IS_FIRST)][roce_is(gap.opcode, ROCE_IS_LAST)]++;
}

/* A NAK for a packet that the reference has may be true: the path may have lost that packet. */
static void take_wrong_nak(struct responder_judge *judge, int64_t position,
                           struct check_event event)
{
    if (position > judge->expected || position < judge->acked)
        check_breach(check_of(judge, NP_NAK_NAMES_GAP), event);
    else if (position == wrap_position(judge))
        check_breach(check_of(judge, NP_WRAPS_PSN), event);
    else if (judge->gap_count)
        check_doubt(check_of(judge, NP_NAK_NAMES_GAP), event);
    judge->tally->strays +=
        position <= judge->expected && position >= judge->acked && position != wrap_position(judge);
    judge->diverged = true;
}

static void take_sequence_nak(struct responder_judge *judge, uint64_t time_ns, int64_t position)
{
    struct check_event event = event_at(
        judge, time_ns, position, judge->gap_count ? judge->gaps[0].position : judge->expected);
    uint32_t at = 0;

    while (at < judge->gap_count && judge->gaps[at].position != position)
        at++;
    judge->duplicate = NOTHING;
    if (at < judge->gap_count) {
        advance(judge, position, time_ns);
        take_right_nak(judge, event);
    } else if (kept_early(judge, position)) {
        return;
    } else if (position == judge->missed) { /* a later reply overtook it */
        judge->tally->strays++;
        judge->diverged = true;
    } else if (position == judge->naked) {
        check_breach(check_of(judge, NP_NAKS_ONCE), event_at(judge, time_ns, position, position));
    } else {
        take_wrong_nak(judge, position, event);
    }
}

/* Only the device knows whether it has a receive, so the reference follows it back. */
static void take_rnr_nak(struct responder_judge *judge, const struct record *record,
                         int64_t position)
{
    struct check_event event = event_at(judge, record->time_ns, position, position);
    uint32_t code = record->syndrome & (ROCE_SYNDROME_RNR - 1U);

    check_decide(check_of(judge, NP_RNR_CODE_AS_SET), code == judge->rnr_code, event);
    judge->tally->rnr_codes |= 1U << code;
    advance(judge, position, record->time_ns);
    judge->expected = position;
    judge->silent = true;
    judge->unanswered = 0;
    judge->duplicate = NOTHING;
    judge->missing = (struct owed){ position, record->time_ns, 0, GAP_REFUSED };
    judge->gaps[0] = judge->missing;
    judge->gap_count = 1;
}

void responder_judge_frame(struct responder_judge *judge, const struct record *record)
{
    int64_t position = judge->expected +
                       psn_diff(record->psn, psn_add(judge->first_psn, (uint64_t)judge->expected));

    if (judge->diverged)
        return;
    if (roce_is(record->opcode, ROCE_IS_RC | ROCE_IS_REQUEST)) {
        take_request(judge, record, position);
    } else if (!roce_is(record->opcode, ROCE_IS_RESPONSE) || record->flags & RECORD_ICRC_BAD) {
        return;
    } else if (roce_syndrome_is_ack(record->syndrome)) {
        take_ack(judge, record, position);
    } else if (roce_syndrome_is_rnr(record->syndrome)) {
        take_rnr_nak(judge, record, position);
    } else if (record->syndrome == ROCE_SYNDROME_NAK_SEQUENCE) {
        take_sequence_nak(judge, record->time_ns, position);
    } else {
        check_breach(check_of(judge, NP_ANSWERS_REQUESTS),
                     event_at(judge, record->time_ns, position, position));
        judge->diverged = true;
    }
}

static bool overdue(const struct responder_judge *judge, const struct owed *owed, uint64_t end_ns)
{
    return owed->position >= 0 && owed->time_ns + PATIENCE * judge->tally->slowest_ns < end_ns;
}

void responder_judge_end(struct responder_judge *judge, uint64_t end_ns)
{
    bool at_wrap = !judge->wrapped && judge->acked && judge->asked.position >= wrap_position(judge);

    if (judge->diverged)
        return;
    judge->tally->discarded |= judge->early & 1 && judge->acked == judge->expected;
    while (judge->gap_count && overdue(judge, &judge->gaps[0], end_ns))
        miss_nak(judge);
    if (judge->unanswered && overdue(judge, &judge->asked, end_ns))
        check_breach(check_of(judge, at_wrap ? NP_WRAPS_PSN : NP_ANSWERS_REQUESTS),
                     event_of(judge, &judge->asked));
    if (overdue(judge, &judge->duplicate, end_ns))
        check_breach(check_of(judge, NP_ACKS_DUPLICATES), event_of(judge, &judge->duplicate));
    if (overdue(judge, &judge->replay, end_ns))
        check_breach(check_of(judge, NP_REPLAYS_READS), event_of(judge, &judge->replay));
}
