/* Sets a connection's replies against its requests: which NAKs tell of loss, and which do not. */
#include "analyzer/measures/connections/follow.h"

#define PROMPT_NS (4 * NS_PER_US)
#define PROMPT_ROUND_TRIPS 0.75
#define RESTART_NS NS_PER_MS /* no ACK is overtaken by so much */
#define DIPS_MAX 16U         /* with more in a row, the responder began again unseen */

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
    c->latest_round_trip_ns = time_ns;
    running_add(&c->round_trip_ns, (double)time_ns);
}

/* Whether a reply left the responder before any resend for the latest NAK can have got there. */
static bool precedes_resend(const struct connection *c, const struct source_trial *trial,
                            const struct record *reply)
{
    uint64_t wait_ns = reply->time_ns - max_u64(c->nak.resent_ns, c->nak.time_ns);

    bool nak = !roce_syndrome_is_ack(reply->syndrome);

    /* Under a storm of NAKs no round trip can be timed, but the packets in flight stand for it. */
    if (c->nak.resent && !c->round_trip_ns.count)
        return nak && wait_ns <= PROMPT_NS && c->last > c->nak.position &&
               2 * (c->last - c->nak.position) < c->nak.in_flight;
    return (!c->nak.resent && (nak || !c->counts.gaps)) ||
           (double)(wait_ns + trial->resolution_ns) <
               PROMPT_ROUND_TRIPS * (double)c->least_round_trip_ns;
}

static void acknowledge(struct connection *c, const struct source_trial *trial,
                        const struct record *reply, int64_t position)
{
    if (position <= c->acknowledged)
        return;
    /* The packet may have been overtaken beyond the capture point. */
    if (c->nak.open && !c->nak.implied && position >= c->nak.position)
        settle_nak(c, !c->nak.absent && precedes_resend(c, trial, reply));
    conduct_see_progress(c, trial, position);
    c->acknowledged = position;
    c->open_asks = 0;
    c->timer_ns = reply->time_ns;
    resend_acknowledge(&c->due, position + 1);
}

/* Returns whether it tells of a new loss. */
static bool see_nak(struct connection *c, const struct source_trial *trial,
                    const struct record *reply, int64_t position)
{
    bool absent = was_jumped(c, position) || psn_set_missing(&c->used, position, position);

    if (position <= c->acknowledged) {
        c->conduct.jumbles++;
        return false;
    }
    if (c->doubt.open && c->doubt.due.cue && position > c->doubt.latest && c->doubt.packets > 1)
        settle_strays(c);
    acknowledge(c, trial, reply, position - 1);
    conduct_see_progress(c, trial, position - 1);
    c->timed.open = false;
    if (roce_syndrome_is_rnr(reply->syndrome)) {
        resend_ask(&c->due, CUE_RNR, position, position, reply->time_ns);
        return false;
    }
    if (c->due.cue || (position == c->nak.position && precedes_resend(c, trial, reply))) {
        conduct_see_nak_again(c, reply);
        return false;
    }
    conduct_see_nak(c, position);
    c->silence.sure |= position == c->silence.position;
    resend_ask(&c->due, CUE_NAK, position, position, reply->time_ns);
    /* After a latecomer, a responder asks for what it threw away because it came too early. */
    c->nak = (typeof(c->nak)){ position,
                               c->last - position,
                               reply->time_ns,
                               .open = true,
                               .absent = absent,
                               .lost = position > c->disorder_top ||
                                       reply->time_ns > c->disorder_ns + DISORDER_NS ||
                                       psn_set_missing(&c->used, position, position) };
    c->counts.overtaken += !c->nak.lost;
    if (c->nak.lost)
        count_loss(c);
    return c->nak.lost;
}

/* Returns how many responses turn out to have been overtaken within their pass. */
static uint32_t follow_pass(struct connection *c, const struct record *reply, int64_t position)
{
    uint32_t late = position > c->responses.top ? c->responses.dips : 0;

    if (position < c->responses.top && !roce_is(reply->opcode, ROCE_IS_FIRST) &&
        ++c->responses.dips <= DIPS_MAX)
        return 0;
    c->responses.top = position;
    c->responses.dips = 0;
    return late;
}

/*
 * Whether a response that fills a hole was sent before it was asked for again. The answer to a new
 * request begins with a first packet. READs queue at their responder, so their round trips are no
 * guide, unless the QP's very first is among them.
 */
static bool is_late_response(const struct connection *c, const struct source_trial *trial,
                             const struct record *reply, int64_t position)
{
    if (!c->nak.resent ||
        (c->nak.open && position == c->nak.position && !roce_is(reply->opcode, ROCE_IS_FIRST)))
        return true;
    return precedes_resend(c, trial, reply) &&
           (c->young || reply->time_ns - c->nak.time_ns <= INSTANT_NS);
}

static void see_read_response(struct connection *c, const struct source_trial *trial,
                              const struct record *reply, int64_t position)
{
    bool fresh = !psn_set_add(&c->used, reply->psn);
    bool late = fresh && position >= c->start && position < c->responses.top &&
                is_late_response(c, trial, reply, position);
    bool asked = c->nak.open && c->nak.implied && position == c->nak.position;

    c->counts.psns += fresh;
    /* A READ's first response has its request's PSN. */
    c->responses.repeats += !fresh && !roce_is(reply->opcode, ROCE_IS_FIRST);
    late |= asked && !roce_is(reply->opcode, ROCE_IS_FIRST) && position < c->responses.top &&
            reply->time_ns - c->nak.time_ns <= PROMPT_NS;
    if (follow_pass(c, reply, position) || late) {
        c->counts.reordered += late || !c->counts.reordered;
        note_disorder(c);
        /* A latecomer may also pass just before the request that its gap drew. */
        if (c->nak.open && c->nak.implied && reply->time_ns - c->nak.time_ns <= PROMPT_NS)
            settle_nak(c, true);
    }
    if (asked)
        settle_nak(c, late);
}

/* A responder's count of messages never falls, whatever is resent. A new QP's begins again. */
static void follow_msn(struct connection *c, const struct record *ack)
{
    c->restarted |= c->ack_msn && psn_diff((uint32_t)ack->aux, (uint32_t)c->ack_msn) < 0 &&
                    c->timed_out && ack->time_ns >= c->reply_ns + RESTART_NS;
    c->ack_msn = ack->aux;
}

bool follow_response(struct connection *c, const struct source_trial *trial,
                     const struct record *reply)
{
    int64_t position = psn_set_position(&c->used, reply->psn);
    bool ack = roce_syndrome_is_ack(reply->syndrome);

    if (!ack)
        connection_count_refusal(c, reply);
    else if (reply->opcode == ROCE_ACK && !trial->plan)
        follow_msn(c, reply);
    if (!c->reply_ns)
        c->young &= reply->aux <= c->counts.messages && position >= c->start;
    c->reply_ns = reply->time_ns;
    /* The capture may begin between a request and its response. */
    if (!c->used.started || (ack && position < c->used.first))
        return false;
    if (!ack && !c->used.answered && position < c->start)
        c->acknowledged = position - 1;
    if (roce_is(reply->opcode, ROCE_IS_READ))
        see_read_response(c, trial, reply, position);
    psn_set_acknowledge(&c->used, position - !ack);
    if (!ack)
        return !c->fatal_syndrome && see_nak(c, trial, reply, position);
    take_round_trip(c, reply, position);
    acknowledge(c, trial, reply, position);
    return false;
}

/* What only the whole connection shows of its NAKs and holes. */
static void settle_losses(struct connection *c)
{
    struct connection_counts *counts = &c->counts;
    /* A packet that came alone was no resend, if the requester then sent what had arrived. */
    uint64_t late = min_u64(min_u64(c->lone_fills, counts->losses),
                            counts->resends + counts->duplicates - c->timeout_resends);
    uint64_t holes = c->due.cue == CUE_NAK || c->nak.open
                         ? psn_set_missing(&c->used, MAX(c->nak.position + 1, c->start), c->top)
                         : 0;
    double miss_share = (double)counts->missed_by_capture / (double)max_u64(counts->psns, 1);

    counts->overtaken += late;
    counts->reordered += late;
    counts->losses -= late;
    counts->lost -= min_u64(late, counts->lost);
    count_refills(c, c->reads ? 0 : holes);
    if (counts->overtaken && counts->overtaken >= 2 * counts->losses) {
        /* Among so many, the other NAKs cannot be told from reordering either. */
        counts->overtaken += excess_u64(counts->losses, counts->timeouts);
        counts->lost = counts->losses = min_u64(counts->losses, counts->timeouts);
    } else if (counts->reordered * 4 > counts->gaps) {
        counts->lost -= min_u64(c->refills, counts->lost);
    } else { /* the capture misses frames among those that are resent, too */
        counts->lost -= min_u64(min_u64(c->refills, counts->lost),
                                (uint64_t)ceil(2 * miss_share * (double)counts->resends));
    }
}

/* No ACK covers READ responses, but their requester asks again for those that it lacks. */
static int64_t delivered(const struct connection *c)
{
    if (!c->nak.implied)
        return c->acknowledged;
    return MIN(c->acknowledged, c->nak.open ? c->nak.position - 1 : c->responses.top);
}

void connection_end(struct connection *c, const struct source_trial *trial)
{
    if (c->doubt.open)
        settle_strays(c);
    conduct_end(c, trial);
    for (enum packet_type type = 0; type < PACKET_TYPES; type++)
        c->counts.all_frames += c->counts.frames[type];
    c->counts.cnps = c->counts.frames[PACKET_CNP] + c->counts.frames[PACKET_REQUESTER_CNP];
    c->counts.icrc_not_captured = c->counts.all_frames - c->counts.icrc_good - c->counts.icrc_bad;
    /* The responder acknowledged these, although the capture never showed them. */
    c->counts.missed_by_capture =
        c->used.forgotten_psns + psn_set_missing(&c->used, c->start, delivered(c));
    c->acknowledged = delivered(c);
    settle_losses(c);
}
