#include "tx-engine/requester.h"

#include "common/roce/psn.h"

/* After any change but the taking of a plain packet. */
static void count_plain(struct requester *qp, const struct plan_group *group)
{
    uint32_t position = requester_position(qp), unasked = (uint32_t)qp->next - qp->unasked_from;
    uint64_t count = 0;

    if (position && qp->next < qp->limit && unasked < group->conf.ack_every &&
        group->conf.verb != ROCE_VERB_READ)
        count = min_u64(min_u64(group->message_packets - position, group->conf.ack_every - unasked),
                        min_u64(qp->limit - qp->next, UINT16_MAX)) -
                1;
    qp->plain_end = (uint16_t)(qp->next + count);
}

static void update_limit(struct requester *qp, const struct plan_group *group)
{
    const struct flow_conf *conf = &group->conf;
    uint64_t packets = group->message_packets, limit = UINT64_MAX;

    if (conf->messages && conf->messages < UINT64_MAX / packets)
        limit = conf->messages * packets;
    if (!conf->open_loop && conf->verb == ROCE_VERB_READ)
        limit = min_u64(limit, (qp->acked / packets + conf->depth) * packets);
    else if (!conf->open_loop)
        limit = min_u64(limit, qp->acked + conf->window);
    qp->limit = qp->state == REQUESTER_ACTIVE ? limit : 0;
    count_plain(qp, group);
}

struct requester requester_new(const struct plan_group *group, uint32_t first_psn)
{
    struct requester qp = { .first_psn = first_psn, .deadline_ns = TIME_NEVER };

    update_limit(&qp, group);
    return qp;
}

static void start_timer(struct requester *qp, const struct plan_group *group, uint64_t now_ns)
{
    uint64_t timeout_ns = roce_ack_timeout_ns(group->conf.ack_timeout);

    qp->deadline_ns = timeout_ns && qp->acked < qp->asked ? now_ns + timeout_ns : TIME_NEVER;
}

/* Starts the ACK timer if it is not running. */
static void await_answer(struct requester *qp, const struct plan_group *group, uint64_t now_ns)
{
    qp->asked = qp->next;
    if (qp->deadline_ns == TIME_NEVER && !group->conf.open_loop)
        start_timer(qp, group, now_ns);
}

bool requester_take_any(struct requester *qp, const struct plan_group *group, uint64_t now_ns)
{
    uint32_t next = (uint32_t)++qp->next;
    bool last = requester_position(qp) == group->message_packets;
    bool asks = last || next - qp->unasked_from >= group->conf.ack_every || qp->next == qp->limit;

    if (last)
        qp->message_start = next;
    if (asks) {
        qp->unasked_from = next;
        await_answer(qp, group, now_ns);
    }
    count_plain(qp, group);
    return asks;
}

struct request_packet requester_take_read(struct requester *qp, const struct plan_group *group,
                                          uint64_t now_ns)
{
    struct request_packet request = { qp->next, requester_position(qp), PLACE_FIRST, true };

    qp->next += group->message_packets - request.position;
    qp->message_start = (uint32_t)qp->next;
    await_answer(qp, group, now_ns);
    count_plain(qp, group);
    return request;
}

static void seek(struct requester *qp, const struct plan_group *group, uint64_t seq)
{
    qp->sent = max_u64(qp->sent, qp->next);
    qp->unasked_from += (uint32_t)(seq - qp->next);
    qp->next = seq;
    qp->message_start = (uint32_t)(seq - seq % group->message_packets);
    count_plain(qp, group);
}

static void progress(struct requester *qp, const struct plan_group *group, uint64_t acked,
                     uint64_t now_ns)
{
    if (acked <= qp->acked)
        return;
    qp->acked = acked;
    qp->retries = 0;
    qp->rewound = false;
    if (qp->next < acked)
        seek(qp, group, acked);
    if (qp->state == REQUESTER_ACTIVE)
        start_timer(qp, group, now_ns);
}

static void go_back(struct requester *qp, const struct plan_group *group)
{
    seek(qp, group, qp->acked);
    qp->asked = qp->acked;
    qp->deadline_ns = TIME_NEVER;
}

static void retry(struct requester *qp, const struct plan_group *group)
{
    go_back(qp, group);
    if (qp->retries++ >= group->conf.retries)
        qp->state = REQUESTER_FAILED;
}

/* False for a PSN that is stale, or that we never sent. */
static bool unwrap(const struct requester *qp, uint32_t psn, uint64_t *seq)
{
    int32_t ahead = psn_diff(psn, psn_add(qp->first_psn, qp->acked));

    *seq = qp->acked + (uint64_t)(int64_t)ahead;
    return qp->state != REQUESTER_FAILED && ahead >= 0 && *seq < max_u64(qp->sent, qp->next);
}

void requester_on_ack(struct requester *qp, const struct plan_group *group, uint32_t psn,
                      uint8_t syndrome, uint64_t now_ns)
{
    uint64_t seq;

    if (!unwrap(qp, psn, &seq))
        return;
    if (group->conf.verb != ROCE_VERB_READ) /* only its responses complete a READ */
        progress(qp, group, roce_syndrome_is_ack(syndrome) ? seq + 1 : seq, now_ns);
    if (roce_syndrome_is_rnr(syndrome)) {
        go_back(qp, group);
        qp->state = REQUESTER_RNR_WAIT;
        qp->deadline_ns = now_ns + roce_rnr_wait_ns(syndrome & 0x1f);
    } else if (syndrome == ROCE_SYNDROME_NAK_SEQUENCE) {
        if (qp->state == REQUESTER_ACTIVE)
            retry(qp, group);
    } else if (!roce_syndrome_is_ack(syndrome)) {
        go_back(qp, group);
        qp->state = REQUESTER_FAILED;
    }
    update_limit(qp, group);
}

void requester_on_read_data(struct requester *qp, const struct plan_group *group, uint32_t psn,
                            uint64_t now_ns)
{
    uint64_t seq;

    if (!unwrap(qp, psn, &seq))
        return;
    if (seq == qp->acked) {
        progress(qp, group, seq + 1, now_ns);
    } else if (!qp->rewound && qp->state == REQUESTER_ACTIVE) { /* a later one implies a NAK */
        retry(qp, group);
        qp->rewound = true;
    }
    update_limit(qp, group);
}

bool requester_on_deadline(struct requester *qp, const struct plan_group *group)
{
    bool timeout = qp->state == REQUESTER_ACTIVE;

    qp->deadline_ns = TIME_NEVER;
    if (timeout)
        retry(qp, group);
    else
        qp->state = REQUESTER_ACTIVE;
    update_limit(qp, group);
    return timeout;
}

void requester_rewind(struct requester *qp, const struct plan_group *group)
{
    go_back(qp, group);
    qp->retries = 0;
    if (qp->state == REQUESTER_RNR_WAIT)
        qp->state = REQUESTER_ACTIVE;
}

void requester_cap(struct requester *qp, const struct plan_group *group, uint64_t limit)
{
    update_limit(qp, group);
    qp->limit = min_u64(qp->limit, limit);
    count_plain(qp, group);
}
