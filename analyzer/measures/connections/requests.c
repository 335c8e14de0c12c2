/*
 * A request that is out of turn was resent, overtaken, or copied by the capture. This tells them
 * apart by what follows, wherever between the ends the capture was taken.
 */
#include "analyzer/measures/connections/follow.h"

#define STRAY_DELAY_MAX_NS NS_PER_MS /* a packet later than this was not merely overtaken */
#define STRAY_PACKETS_MAX 1024
#define RESEND_PACKETS_MIN 4U /* in a row, where none of them has been seen before */
#define EARLY_PACKETS 64U
#define EARLY_NS (20 * NS_PER_US)

static uint64_t least_timeout_ns(const struct connection *c, const struct source_trial *trial)
{
    return max_u64(roce_ack_timeout_ns(1), 2 * c->least_round_trip_ns) + trial->resolution_ns;
}

static void count_resends(struct connection *c, uint64_t repeats)
{
    c->counts.resends += repeats;
    c->timeout_resends += c->timed_out ? repeats : 0;
    c->pace.broken = true;
}

static void go_back(struct connection *c, const struct record *record, int64_t position,
                    bool repeated, bool timed_out)
{
    c->timed_out = timed_out;
    count_resends(c, repeated);
    c->last = position;
    c->jump = (struct psn_hole){ 0, -1 };
    c->timer_ns = record->time_ns;
    c->timed.open = false;
    if (!c->nak.resent)
        c->nak.resent_ns = record->time_ns;
    c->nak.resent = true;
}

static void obey(struct connection *c, const struct resend_due *due, const struct record *record,
                 int64_t position, bool repeated)
{
    if (!resend_is_stale(due, position)) {
        if (due->cue == CUE_NAK)
            conduct_see_resend(c, due, record, position);
        if (due->time_ns == c->due.time_ns)
            resend_settle(&c->due);
    }
    count_refills(c, !repeated && position != due->position);
    go_back(c, record, position, repeated, false);
}

static void time_out(struct connection *c, const struct source_trial *trial,
                     const struct record *record, int64_t position, bool repeated)
{
    conduct_see_timeout(c, trial, record, position, repeated);
    c->counts.timeouts++;
    if (position > c->acknowledged || !c->used.answered) {
        count_loss(c);
        /* A hole further on will count by itself. */
        c->counts.lost -= repeated && psn_set_missing(&c->used, position, c->top);
    }
    resend_settle(&c->due);
    go_back(c, record, position, repeated, true);
}

static void count_latecomers(struct connection *c, uint64_t packets)
{
    c->counts.reordered += packets;
    note_disorder(c);
}

void settle_strays(struct connection *c)
{
    uint32_t fills = c->doubt.packets - c->doubt.repeats;
    const struct resend_due *due = &c->doubt.due;

    c->doubt.open = false;
    if (!due->cue) {
        c->counts.duplicates += c->doubt.repeats;
        c->counts.reordered += fills;
        return;
    }
    note_disorder(c);
    c->counts.resends += c->doubt.repeats;
    if (c->doubt.position != due->position) {
        c->counts.reordered += fills;
        return;
    }
    c->lone_fills += c->nak.lost && c->nak.position == due->position;
    /* If it was only late, the resend is yet to come. */
    resend_acknowledge(&c->due, due->position + 1);
}

/* Returns whether the request belongs to the steps back that are in doubt. */
static bool settle_doubt(struct connection *c, const struct source_trial *trial, int64_t next,
                         bool repeated)
{
    const struct record *record = &c->doubt.record;
    bool asked = c->doubt.due.cue, first_repeated = c->doubt.repeats;

    if (next <= c->doubt.latest || next > c->last || (!asked && next != c->doubt.latest + 1)) {
        settle_strays(c);
        return false;
    }
    c->doubt.latest = next;
    if (asked && !repeated && ++c->doubt.packets < RESEND_PACKETS_MIN)
        return true;
    c->doubt.open = false;
    if (asked) {
        obey(c, &c->doubt.due, record, c->doubt.position, first_repeated);
        count_refills(c, c->doubt.packets - 1 - !repeated);
    } else if (record->time_ns >= c->timer_ns + least_timeout_ns(c, trial) &&
               (record->time_ns >= c->timer_ns + STRAY_DELAY_MAX_NS ||
                (c->used.answered && !c->counts.gaps && !c->counts.naks))) {
        time_out(c, trial, record, c->doubt.position, first_repeated);
    } else { /* too soon for a timeout, so the capture lacks the NAK */
        go_back(c, record, c->doubt.position, first_repeated, false);
    }
    return false;
}

static void start_doubt(struct connection *c, const struct record *record, int64_t position,
                        bool repeated)
{
    c->doubt.open = true;
    c->doubt.packets = 1;
    c->doubt.repeats = repeated;
    c->doubt.position = c->doubt.latest = position;
    c->doubt.record = *record;
    c->doubt.due = c->due;
}

/* A gap in READ responses draws no NAK, only a request for the rest. A late READ is not that. */
static bool asks_again(const struct connection *c, const struct record *record, int64_t position,
                       bool repeated)
{
    /* Requests that are resent for a NAK may overtake one another. */
    if (record->opcode != ROCE_READ_REQUEST ||
        (c->last < c->top && c->conduct.naks && !c->nak.implied &&
         record->time_ns - c->nak.time_ns < DISORDER_NS))
        return false;
    return position > c->top || (repeated ? position != c->last : position <= c->acknowledged);
}

void settle_nak(struct connection *c, bool overtaken)
{
    c->nak.open = false;
    if (!overtaken)
        return;
    note_disorder(c);
    c->counts.lost -= c->nak.lost;
    c->counts.losses -= c->nak.lost;
    c->counts.overtaken += c->nak.lost;
    c->nak.lost &= !c->nak.implied;
}

/* It stands for a NAK, unless a response came out of order just before. */
static void reread(struct connection *c, const struct source_trial *trial,
                   const struct record *record, int64_t position)
{
    bool lost;

    /* The requester moved on before the answer to its last such request can have reached it. */
    if (c->nak.implied && position > c->nak.position &&
        record->time_ns + trial->resolution_ns <= c->nak.time_ns + INSTANT_NS) {
        settle_nak(c, true);
        c->counts.reordered++;
    }
    lost = !c->counts.reordered || record->time_ns > c->disorder_ns + DISORDER_NS;
    c->nak = (typeof(c->nak)){ position,       0, record->time_ns, .open = true, .lost = lost,
                               .implied = true };
    c->counts.overtaken += !lost;
    if (lost)
        count_loss(c);
    go_back(c, record, position, true, false);
}

static void step_back(struct connection *c, const struct source_trial *trial,
                      const struct record *record, int64_t position, bool repeated)
{
    uint64_t quiet_ns = record->time_ns - max_u64(c->request_ns, c->timer_ns);
    bool awaited = !repeated || was_jumped(c, position);
    bool long_quiet = quiet_ns >= STRAY_DELAY_MAX_NS;

    c->due.withdrawn &= record->time_ns - c->due.time_ns < conduct_patience_ns(c);
    if (c->due.cue == CUE_NAK && awaited && !long_quiet) {
        start_doubt(c, record, position, repeated);
        return;
    }
    if (c->due.cue || (repeated && resend_is_stale(&c->due, position))) {
        obey(c, &c->due, record, position, repeated);
    } else if (quiet_ns >= least_timeout_ns(c, trial) &&
               (long_quiet || (!awaited && position > c->acknowledged))) {
        time_out(c, trial, record, position, repeated);
    } else if (asks_again(c, record, position, repeated)) {
        reread(c, trial, record, position);
    } else if (!repeated && c->top - position <= STRAY_PACKETS_MAX) {
        count_latecomers(c, 1);
    } else if (c->last < c->top && position != c->last) { /* within a resend */
        c->conduct.jumbles++;
        count_resends(c, repeated);
        if (awaited || c->reads)
            note_disorder(c);
        else
            c->last = position;
    } else {
        start_doubt(c, record, position, repeated);
    }
}

/* The last PSN that the request at `top` takes, if the MTU, while unknown, is as guessed. */
static int64_t reach(const struct connection *c, uint32_t guess_bytes)
{
    if (!c->read_bytes)
        return c->top;
    return c->top - 1 +
           roce_message_packets((uint32_t)c->read_bytes,
                                connection_mtu_bytes(c) ? connection_mtu_bytes(c) : guess_bytes);
}

void note_silence(struct connection *c, const struct record *record, int64_t position)
{
    c->silence.count++;
    if (record->time_ns - c->request_ns <= c->silence.until_ns - c->silence.from_ns)
        return;
    c->silence.from_ns = c->request_ns;
    c->silence.until_ns = record->time_ns;
    c->silence.position = c->top + 1;
    c->silence.sure = position == c->top + 1;
}

static void step_on(struct connection *c, const struct source_trial *trial,
                    const struct record *record, int64_t position)
{
    if (position > c->top + 1 && position > reach(c, MTU_MIN_BYTES) + 1) {
        c->counts.gaps++;
        c->jump = (struct psn_hole){ c->top + 1, position - 1 };
    }
    step_to(c, trial, record, position);
}

static void follow_resend(struct connection *c, int64_t position, bool repeated)
{
    if (position > c->last + 1 && !c->reads)
        c->jump = (struct psn_hole){ c->last + 1, position - 1 };
    count_resends(c, repeated);
    count_refills(c, !repeated && position != c->nak.position);
    if (c->due.cue == CUE_NAK && position == c->due.position)
        c->due.cue = CUE_NONE;
    c->last = position;
}

static void begin(struct connection *c, const struct record *record, int64_t position)
{
    c->start = position;
    c->top = c->last = c->asked = c->acknowledged = position - 1;
    c->nak.position = c->disorder_top = INT64_MIN;
    c->first_large = INT64_MAX;
    c->jump = (struct psn_hole){ 0, -1 };
    c->reliable = roce_is(record->opcode, ROCE_IS_RC);
    c->young = roce_is(record->opcode, ROCE_IS_FIRST);
}

static unsigned verb_traits(uint8_t opcode)
{
    return roce_opcodes[opcode].traits & (ROCE_IS_SEND | ROCE_IS_WRITE | ROCE_IS_READ);
}

/* Whether a request inside the PSNs of the READ at `top` asks for its rest, or for part of that. */
static bool rereads(const struct connection *c, const struct record *record, int64_t position)
{
    return position <= reach(c, ROCE_MTU_MAX) && record->opcode == ROCE_READ_REQUEST &&
           record->aux +
                   (uint64_t)(position - c->top) * MAX(connection_mtu_bytes(c), MTU_MIN_BYTES) <=
               c->read_bytes;
}

void follow_any_request(struct connection *c, const struct source_trial *trial,
                        const struct record *record)
{
    bool first = !c->used.started;
    bool repeated = psn_set_add(&c->used, record->psn);
    int64_t position = psn_set_position(&c->used, record->psn);
    bool sound = !(record->flags & RECORD_ICRC_BAD);

    if (first)
        begin(c, record, position);
    c->counts.psns += !repeated;
    /* What is sent again from before the start passed before the capture began. */
    if (position < c->start &&
        (c->due.cue || c->last < c->top || c->top - position > EARLY_PACKETS ||
         record->time_ns - c->first_ns > EARLY_NS))
        repeated = true;
    if (c->doubt.open && settle_doubt(c, trial, position, repeated)) {
        /* It is counted once the doubt is settled. */
    } else if (!c->reliable ||
               (position > c->top && !(c->read_bytes && rereads(c, record, position)))) {
        if (c->read_bytes && sound)
            conduct_see_request_after_read(c, record, position);
        step_on(c, trial, record, position);
    } else if (position == c->top && verb_traits(record->opcode) != verb_traits(c->top_opcode) &&
               sound && !c->counts.icrc_bad) {
        c->reuses++;
        c->reused_psn = record->psn;
        step_on(c, trial, record, position);
    } else if (position > c->last && position <= c->top) {
        follow_resend(c, position, repeated);
    } else {
        step_back(c, trial, record, position, repeated);
    }
    if (!repeated && position < c->top && record->opcode != ROCE_READ_REQUEST)
        connection_count_message(c, trial, record);
    c->request_ns = record->time_ns;
}
