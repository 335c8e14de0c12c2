/* The mock NIC's flow rules. Each is logged as hex digits, with dots where any digit matches. */
#include <rte_flow.h>
#include <rte_version.h>

#include "tests/mocks/mock_nic.h"

#define BTH_BYTES 12

static int refuse(struct rte_flow_error *error, int code, const char *why)
{
    return rte_flow_error_set(error, code, RTE_FLOW_ERROR_TYPE_UNSPECIFIED, NULL, why);
}

int rte_flow_isolate(uint16_t port_id, int set, struct rte_flow_error *error)
{
    if (mock_ports[port_id].started || mock_has("unisolable"))
        return refuse(error, EBUSY, "no isolation");
    mock_ports[port_id].isolated = set;
    return 0;
}

/* Every item begins with its header as it is on the wire. 0: it cannot be matched. */
static uint32_t item_bytes(enum rte_flow_item_type type, uint32_t group)
{
    static const uint32_t bytes[] = {
        [RTE_FLOW_ITEM_TYPE_ETH] = 14,  [RTE_FLOW_ITEM_TYPE_VLAN] = 4,
        [RTE_FLOW_ITEM_TYPE_IPV4] = 20, [RTE_FLOW_ITEM_TYPE_IPV6] = 40,
        [RTE_FLOW_ITEM_TYPE_UDP] = 8,
    };

#if RTE_VERSION >= RTE_VERSION_NUM(23, 7, 0, 0)
    if (type == RTE_FLOW_ITEM_TYPE_IB_BTH)
        return group && !mock_has("no_bth") ? BTH_BYTES : 0;
#endif
    (void)group;
    return type < ARRAY_SIZE(bytes) ? bytes[type] : 0;
}

static void log_rule(uint16_t port_id, const struct mock_rule *rule)
{
    char text[2 * MOCK_RULE_BYTES + 1] = "";

    for (uint32_t i = 0; i < 2 * rule->bytes; i++) {
        unsigned shift = i % 2 ? 0 : 4;

        text[i] =
            "0123456789abcdef."[rule->mask[i / 2] >> shift & 15 ? rule->value[i / 2] >> shift & 15
                                                                : 16];
    }
    mock_log("rule %u group %u %s %u %s\n", port_id, rule->group, rule->jumps ? "jump" : "queue",
             rule->target, text);
}

struct rte_flow *rte_flow_create(uint16_t port_id, const struct rte_flow_attr *attr,
                                 const struct rte_flow_item pattern[],
                                 const struct rte_flow_action actions[],
                                 struct rte_flow_error *error)
{
    struct mock_port *port = &mock_ports[port_id];
    struct mock_rule rule = { .group = attr->group,
                              .priority = attr->priority,
                              .jumps = actions->type == RTE_FLOW_ACTION_TYPE_JUMP };
    bool fit =
        port->started && attr->ingress && port->rule_count < MOCK_RULES && !mock_has("unruly");

    for (const struct rte_flow_item *item = pattern; fit && item->type; item++) {
        uint32_t bytes = item_bytes(item->type, attr->group);

        fit = bytes;
        memcpy(rule.value + rule.bytes, item->spec, bytes);
        memcpy(rule.mask + rule.bytes, item->mask, bytes);
        rule.bytes += bytes;
    }
    if (!fit) {
        refuse(error, ENOTSUP, "not such a rule");
        return NULL;
    }
    rule.target = rule.jumps ? ((const struct rte_flow_action_jump *)actions->conf)->group
                             : ((const struct rte_flow_action_queue *)actions->conf)->index;
    log_rule(port_id, &rule);
    port->rules[port->rule_count] = rule;
    return (struct rte_flow *)&port->rules[port->rule_count++];
}

int rte_flow_flush(uint16_t port_id, struct rte_flow_error *error)
{
    (void)error;
    mock_log("flush %u\n", port_id);
    mock_ports[port_id].rule_count = 0;
    return 0;
}

static const struct mock_rule *find_rule(const struct mock_port *port, uint32_t group,
                                         const struct rte_mbuf *frame)
{
    const uint8_t *bytes = rte_pktmbuf_mtod(frame, const uint8_t *);
    const struct mock_rule *first = NULL;

    for (const struct mock_rule *rule = port->rules; rule < port->rules + port->rule_count;
         rule++) {
        bool differs = rule->group != group || frame->data_len < rule->bytes;

        for (uint32_t i = 0; !differs && i < rule->bytes; i++)
            differs = (bytes[i] ^ rule->value[i]) & rule->mask[i];
        if (!differs && (!first || rule->priority < first->priority))
            first = rule;
    }
    return first;
}

int mock_steer(const struct mock_port *port, const struct rte_mbuf *frame)
{
    const struct mock_rule *rule = find_rule(port, 0, frame);

    if (rule && rule->jumps)
        rule = find_rule(port, rule->target, frame);
    return rule ? (int)rule->target : -1;
}
