#include "analyzer/measures/transport/requester.h"

#define STATUS_RETRY_EXCEEDED 12 /* IBV_WC_RETRY_EXC_ERR */
#define PATIENCE_NS NS_PER_S     /* for a QP with no timeout to go by */

struct requester_judge requester_judge_new(struct check *checks, uint32_t flow, uint32_t first_psn,
                                           uint32_t mtu_bytes, const struct flow_conf *conf)
{
    return (struct requester_judge){
        .checks = checks,
        .flow = flow,
        .first_psn = first_psn,
        .mtu_bytes = mtu_bytes,
        .retries = conf->retries,
        .timeout_ns = roce_ack_timeout_ns(conf->ack_timeout),
        .resumed = -1,
    };
}

static struct check_event event_at(const struct requester_judge *judge, uint64_t time_ns,
                                   int64_t position, int64_t due)
{
    return (struct check_event){ time_ns, judge->flow,
                                 psn_add(judge->first_psn, (uint64_t)position),
                                 psn_add(judge->first_psn, (uint64_t)due), judge->verb };
}

/* Timers are coarse, so one may fire somewhat early. */
static uint64_t earliest_timeout_ns(const struct requester_judge *judge)
{
    return judge->timeout_ns ? judge->timeout_ns / 4 * 3 : TIME_NEVER;
}

/* A timeout that crosses our replies on the wire goes back further than they say, and rightly. */
static bool may_be_timeout(const struct requester_judge *judge, int64_t position, uint64_t time_ns)
{
    return judge->timeout_ns && (position < judge->older.frontier ||
                                 time_ns - judge->older.time_ns >= earliest_timeout_ns(judge));
}

static bool is_remainder(const struct requester_judge *judge, int64_t position, uint64_t bytes)
{
    for (uint32_t i = 1; i <= min_u64(judge->read_count, REQUESTER_READS_KEPT); i++) {
        uint32_t at = (judge->read_count - i) % REQUESTER_READS_KEPT;
        int64_t skipped = position - judge->reads[at].position;

        if (skipped >= 0)
            return bytes + (uint64_t)skipped * judge->mtu_bytes == judge->reads[at].bytes;
    }
    return true; /* its READ is older than those kept */
}

static struct requester_reaction go_back_on_cue(struct requester_judge *judge,
                                                const struct record *record, int64_t position,
                                                uint64_t time_ns)
{
    enum cue cue = judge->due.cue;
    struct resend resend = resend_judge(&judge->due, position, time_ns, earliest_timeout_ns(judge));
    struct check_event event = event_at(judge, time_ns, position, judge->due.position);
    struct check *place =
        &judge->checks[cue == CUE_READ_GAP ? RP_REREADS_REMAINDER : RP_RESUMES_AT_NAK];
    bool timer = may_be_timeout(judge, position, time_ns);
    bool whole = record->opcode != ROCE_READ_REQUEST || is_remainder(judge, position, record->aux);

    if (cue == CUE_NAK)
        (resend.overdue ? check_doubt : check_hold)(&judge->checks[RP_HEEDS_NAK], event);
    if (cue != CUE_RNR && resend.rewound && timer)
        check_doubt(place, event);
    else if (cue != CUE_RNR)
        check_decide(place, !resend.rewound && !resend.skipped && whole, event);
    else if (resend.wait_ns >= judge->rnr_wait_ns || !timer)
        check_decide(&judge->checks[RP_WAITS_OUT_RNR], resend.wait_ns >= judge->rnr_wait_ns, event);
    judge->rounds += cue != CUE_RNR;
    judge->resumed = position;
    resend_settle(&judge->due);
    return (struct requester_reaction){ cue, resend.wait_ns, .idle = judge->idle };
}

static struct requester_reaction go_back_unasked(struct requester_judge *judge, int64_t position,
                                                 uint64_t time_ns)
{
    int64_t missing = judge->verb == ROCE_VERB_READ ? judge->acked : judge->received;

    judge->rounds++;
    if (position < judge->acked) /* our reply was still on its way, so the silence was not ours */
        return (struct requester_reaction){ .cue = CUE_NONE };
    check_decide(
        &judge->checks[missing == judge->resumed ? RP_RECOVERS_LOST_RESEND : RP_RESENDS_ON_TIMEOUT],
        position <= missing, event_at(judge, time_ns, position, missing));
    return (struct requester_reaction){
        .cue = judge->asked > judge->acked ? CUE_SILENCE : CUE_NONE,
        .wait_ns = excess_u64(time_ns, judge->silent_since_ns),
        .rung = ++judge->rung,
    };
}

/* A jump to new data may be resends that the path lost; after just one, it is selective repeat. */
static void follow_resend(struct requester_judge *judge, int64_t position, int64_t end,
                          uint64_t time_ns)
{
    struct check_event event = event_at(judge, time_ns, position, judge->next);

    if (position == judge->next && end < judge->owed)
        return;
    if (position == judge->next)
        check_hold(&judge->checks[RP_RESENDS_ALL], event);
    else if (position >= judge->owed && position > judge->acked)
        check_doubt(
            &judge->checks[judge->next == judge->resumed + 1 ? RP_RECOVERY : RP_RESENDS_ALL],
            event);
    judge->owed = 0;
}

static void take_new(struct requester_judge *judge, const struct record *record, int64_t position,
                     int64_t end, uint64_t time_ns)
{
    if (!judge->frontier || time_ns - judge->newer.time_ns >= judge->timeout_ns / 4) {
        judge->older = judge->newer;
        judge->newer.time_ns = time_ns;
        judge->newer.frontier = judge->frontier;
        if (!judge->frontier)
            judge->older = judge->newer;
    }
    judge->frontier = end;
    if (record->opcode != ROCE_READ_REQUEST)
        return;

    uint32_t at = judge->read_count++ % REQUESTER_READS_KEPT;

    judge->reads[at].position = position;
    judge->reads[at].bytes = record->aux;
}

static struct requester_reaction take_request(struct requester_judge *judge,
                                              const struct record *record, int64_t position,
                                              uint64_t time_ns)
{
    bool read = record->opcode == ROCE_READ_REQUEST;
    int64_t end =
        position + (read ? roce_message_packets((uint32_t)record->aux, judge->mtu_bytes) : 1);
    struct requester_reaction reaction = { .cue = CUE_NONE };

    judge->verb = check_verb(record->opcode);
    if (position < judge->next) {
        if (!resend_is_stale(&judge->due, position))
            reaction = judge->due.cue ? go_back_on_cue(judge, record, position, time_ns)
                                      : go_back_unasked(judge, position, time_ns);
        judge->owed = end < judge->frontier ? judge->frontier : 0;
        judge->asked = judge->acked;
    } else if (judge->owed) {
        follow_resend(judge, position, end, time_ns);
    }
    judge->checks[PATH_REORDERING].doubts += position > judge->frontier;
    if (position >= judge->frontier)
        take_new(judge, record, position, end, time_ns);
    if (position == judge->received && !(record->flags & RECORD_DROPPED))
        judge->received = end;
    if (read || record->flags & RECORD_ACK_REQ) {
        if (judge->asked <= judge->acked)
            judge->silent_since_ns = time_ns;
        judge->asked = end;
    }
    judge->idle = false;
    judge->next = end;
    return reaction;
}

static void progress(struct requester_judge *judge, int64_t end, uint64_t time_ns)
{
    if (end <= judge->acked)
        return;
    judge->acked = end;
    judge->received = judge->received > end ? judge->received : end;
    judge->silent_since_ns = time_ns;
    judge->rounds = judge->rung = 0;
    resend_acknowledge(&judge->due, end);
}

static void give_cue(struct requester_judge *judge, enum cue cue, int64_t position,
                     uint64_t time_ns)
{
    resend_ask(&judge->due, cue, judge->acked, position, time_ns);
    judge->idle = true;
}

static void take_reply(struct requester_judge *judge, const struct record *record, int64_t position,
                       uint64_t time_ns)
{
    bool ack = roce_syndrome_is_ack(record->syndrome);

    if (record->opcode != ROCE_ACK) {
        if (position == judge->acked)
            progress(judge, position + 1, time_ns);
        else if (position > judge->acked && judge->resumed != judge->acked &&
                 judge->due.cue != CUE_READ_GAP)
            give_cue(judge, CUE_READ_GAP, judge->acked, time_ns);
        return;
    }
    if (judge->verb != ROCE_VERB_READ) /* only its responses complete a READ */
        progress(judge, position + ack, time_ns);
    if (ack)
        return;
    /* Only a refusal takes back what was received: a gap may have closed before its NAK left. */
    if (roce_syndrome_is_rnr(record->syndrome) || record->flags & RECORD_INJECTED)
        judge->received = position;
    if (roce_syndrome_is_rnr(record->syndrome)) {
        give_cue(judge, CUE_RNR, position, time_ns);
        judge->rnr_wait_ns = roce_rnr_wait_ns(record->syndrome & (ROCE_SYNDROME_RNR - 1));
    } else if (record->syndrome == ROCE_SYNDROME_NAK_SEQUENCE && !judge->due.cue) {
        give_cue(judge, CUE_NAK, position, time_ns);
    }
}

/* More retries than the QP's are no breach: adaptive retransmission adds short ones. */
static struct requester_reaction take_failure(struct requester_judge *judge, uint64_t time_ns)
{
    judge->due.cue = CUE_NONE;
    if (judge->rung != judge->rounds || judge->resumed == judge->acked)
        return (struct requester_reaction){ .cue = CUE_NONE };
    check_decide(&judge->checks[RP_USES_ALL_RETRIES], judge->rung >= judge->retries,
                 event_at(judge, time_ns, judge->next, judge->acked));
    return (struct requester_reaction){ .cue = CUE_FAILURE, .rung = judge->rung };
}

struct requester_reaction requester_judge_record(struct requester_judge *judge,
                                                 const struct record *record, uint64_t time_ns)
{
    int64_t position =
        judge->acked + psn_diff(record->psn, psn_add(judge->first_psn, (uint64_t)judge->acked));

    if (record->kind == RECORD_VERBS) {
        if (record->opcode == VERBS_COMPLETED && record->syndrome == STATUS_RETRY_EXCEEDED)
            return take_failure(judge, time_ns);
    } else if (roce_is(record->opcode, ROCE_IS_RC | ROCE_IS_REQUEST)) {
        return take_request(judge, record, position, time_ns);
    } else if (roce_is(record->opcode, ROCE_IS_RESPONSE) &&
               !(record->flags & (RECORD_DROPPED | RECORD_ICRC_BAD))) {
        take_reply(judge, record, position, time_ns);
    }
    return (struct requester_reaction){ .cue = CUE_NONE };
}

void requester_judge_end(struct requester_judge *judge, uint64_t end_ns)
{
    uint64_t patience_ns = judge->timeout_ns ? 4 * judge->timeout_ns : PATIENCE_NS;

    if (judge->due.cue == CUE_NAK && judge->due.time_ns + patience_ns < end_ns)
        check_breach(&judge->checks[RP_HEEDS_NAK],
                     event_at(judge, judge->due.time_ns, judge->next, judge->due.position));
}
