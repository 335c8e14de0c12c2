/* Sums a capture's connections into groups that a scenario could offer again. */
#include "analyzer/measures/connections/connection.h"

#define GROUPS_MAX 64U
#define MTU_USUAL_BYTES 1024U

struct traffic_kind {
    uint16_t sender;
    uint8_t verb, dscp, size_class;
    bool ect;
};

struct traffic_group {
    struct traffic_kind kind;
    const struct trace_flow *flow;
    uint64_t qps, messages, sized_messages, message_bytes, data_bytes;
};

static uint64_t sized_messages(const struct connection *c)
{
    const uint64_t *verbs = c->counts.verbs;

    return verbs[ROCE_VERB_WRITE] + verbs[ROCE_VERB_SEND] + verbs[ROCE_VERB_READ];
}

static struct traffic_group group_of(const struct connection *c)
{
    struct traffic_group group = { .flow = c->flow,
                                   .qps = 1,
                                   .messages = max_u64(c->counts.messages, 1),
                                   .sized_messages = sized_messages(c),
                                   .message_bytes = c->counts.message_bytes,
                                   .data_bytes = c->counts.data_bytes };

    /* Atomics, or the middle of one long message: the packets seen stand for it. */
    if (!group.sized_messages) {
        group.sized_messages = group.messages;
        group.message_bytes =
            c->counts.data_bytes - c->counts.frames[PACKET_REQUEST] * c->notes->framing_bytes;
    }
    for (int verb = ROCE_VERB_WRITE; verb <= ROCE_VERB_READ; verb++)
        if (c->counts.verbs[verb] > c->counts.verbs[group.kind.verb])
            group.kind.verb = (uint8_t)verb;
    group.kind.sender = c->flow->sender;
    group.kind.dscp = (uint8_t)__builtin_ctzll(c->dscps[PACKET_REQUEST]);
    group.kind.size_class =
        (uint8_t)(__builtin_clzll(group.message_bytes / group.sized_messages | 1) / 2);
    group.kind.ect = c->ect;
    return group;
}

static int compare_kinds(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct traffic_kind));
}

static int busiest_first(const void *first, const void *second)
{
    const struct traffic_group *a = first, *b = second;

    if (a->data_bytes != b->data_bytes)
        return a->data_bytes > b->data_bytes ? -1 : 1;
    return compare_kinds(a, b);
}

static size_t merge_groups(struct traffic_group *groups, size_t count)
{
    size_t kept = 0;

    qsort(groups, count, sizeof(*groups), compare_kinds);
    for (const struct traffic_group *next = groups; next < groups + count; next++) {
        struct traffic_group *into;

        if (!kept || compare_kinds(&groups[kept - 1], next) != 0) {
            groups[kept++] = *next;
            continue;
        }
        into = &groups[kept - 1];
        into->qps++;
        into->messages += next->messages;
        into->sized_messages += next->sized_messages;
        into->message_bytes += next->message_bytes;
        into->data_bytes += next->data_bytes;
    }
    qsort(groups, kept, sizeof(*groups), busiest_first);
    return kept;
}

static json_t *group_json(const struct traffic_group *group)
{
    static const char *const verbs[] = { "write", "send", "read" };
    char sender[ROCE_IP_TEXT_MAX];

    return json_pack("{ss sI ss sI sI sI si sb}", "sender",
                     roce_ip_format(&group->flow->requester_ip, sender), "qps",
                     (json_int_t)group->qps, "verb", verbs[group->kind.verb], "message",
                     (json_int_t)(group->message_bytes / group->sized_messages), "messages",
                     (json_int_t)group->messages, "data_bytes", (json_int_t)group->data_bytes,
                     "dscp", group->kind.dscp, "ect", group->kind.ect);
}

/* Where no packet was full, any MTU that holds the largest will do. */
static uint32_t mtu_of(const struct connection *c)
{
    uint32_t mtu = MTU_USUAL_BYTES;

    while (mtu < ROCE_MTU_MAX &&
           mtu + c->notes->framing_bytes + ROCE_ATOMIC_BYTES < c->largest_packet_bytes)
        mtu *= 2;
    return connection_mtu_bytes(c) ? connection_mtu_bytes(c) : mtu;
}

void connections_describe_traffic(const struct connection *list, struct result *result)
{
    g_autofree struct traffic_group *groups =
        g_new(struct traffic_group, result->trial->flow_count + 1);
    json_t *rows = json_array();
    uint32_t mtu_bytes = MTU_USUAL_BYTES, receivers = 0;
    uint64_t busiest_bytes = 0, first_ns = TIME_NEVER, last_ns = 0;
    size_t count = 0;

    EACH (c, list) {
        if (!c->used.started)
            continue;
        groups[count++] = group_of(c);
        receivers = MAX(receivers, c->flow->receiver + 1U);
        first_ns = min_u64(first_ns, c->first_ns);
        last_ns = max_u64(last_ns, c->last_data_ns);
        if (c->counts.data_bytes > busiest_bytes) {
            busiest_bytes = c->counts.data_bytes;
            mtu_bytes = mtu_of(c);
        }
    }
    count = merge_groups(groups, count);
    for (size_t i = 0; i < min_u64(count, GROUPS_MAX); i++)
        json_array_append_new(rows, group_json(&groups[i]));
    result_section(result, "traffic",
                   json_pack("{si si sI sI so}", "mtu", mtu_bytes, "receivers", receivers,
                             "span_ns", (json_int_t)(count ? last_ns - first_ns : 0),
                             "groups_left_out", (json_int_t)(count - json_array_size(rows)),
                             "groups", rows));
}
