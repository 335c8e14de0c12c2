#include "tx-engine/requester.h"

#include "common/roce/psn.h"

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

void requester_await_answer(struct requester *qp, const struct plan_group *group, uint64_t now_ns)
{
    qp->asked = qp->next;
    if (qp->deadline_ns == TIME_NEVER && !group->conf.open_loop)
        start_timer(qp, group, now_ns);
}

struct request_packet requester_take_read(struct requester *qp, const struct plan_group *group,
                                          uint64_t now_ns)
{
    struct request_packet request = { qp->next, qp->position, PLACE_FIRST, true };

    qp->next += group->message_packets - qp->position;
    qp->position = 0;
    requester_await_answer(qp, group, now_ns);
    return request;
}

static void seek(struct requester *qp, const struct plan_group *group, uint64_t seq)
{
    qp->sent = max_u64(qp->sent, qp->next);
    qp->next = seq;
    qp->position = (uint32_t)(seq % group->message_packets);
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
}
