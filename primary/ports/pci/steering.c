/* The flow rules that bring a trial's frames, and no others, to its lanes' queues. */
#include <errno.h>
#include <glib.h>
#include <stdlib.h>

#include <rte_errno.h>
#include <rte_flow.h>
#include <rte_version.h>

#include "common/plan/place.h"
#include "common/roce/layers.h"
#include "primary/ports/pci/pci_port.h"

#define HAS_BTH_ITEM (RTE_VERSION >= RTE_VERSION_NUM(23, 7, 0, 0))
#define QP_GROUP 1 /* mlx5 cannot match a BTH in group 0 */

/* One emulated QP. Sorted as bytes, those of one pair of addresses lie together. */
struct rule_match {
    struct roce_ip ours, theirs;
    uint32_t lane, qpn, src_port;
};

struct flow_rules {
    struct pci_port *port;
    uint32_t vlan;
    struct rte_flow_error error;
};

/* A pattern, with the storage that its items point to. */
struct flow_pattern {
    struct rte_flow_item items[6]; /* those left zero end it */
    size_t count;
    uint32_t priority; /* 0 comes first */
    struct rte_flow_item_eth eth, eth_mask;
    struct rte_flow_item_vlan vlan, vlan_mask;
    struct rte_flow_item_ipv4 v4;
    struct rte_flow_item_ipv6 v6;
    struct rte_flow_item_udp udp, udp_mask;
};

static void add_item(struct flow_pattern *pattern, enum rte_flow_item_type type, const void *spec,
                     const void *mask)
{
    pattern->items[pattern->count++] =
        (struct rte_flow_item){ .type = type, .spec = spec, .mask = mask };
}

/* The same addresses may be somebody else's in another VLAN. */
static void match_link(struct flow_pattern *pattern, uint32_t vlan, uint16_t type)
{
    pattern->eth.hdr.ether_type = htobe16(vlan ? LINK_VLAN : type);
    pattern->eth_mask.hdr.ether_type = UINT16_MAX;
    pattern->eth_mask.has_vlan = !vlan;
    add_item(pattern, RTE_FLOW_ITEM_TYPE_ETH, &pattern->eth, &pattern->eth_mask);
    if (!vlan)
        return;
    pattern->vlan.hdr = (struct rte_vlan_hdr){ htobe16((uint16_t)vlan), htobe16(type) };
    pattern->vlan_mask.hdr = (struct rte_vlan_hdr){ htobe16(0x0fff), UINT16_MAX };
    add_item(pattern, RTE_FLOW_ITEM_TYPE_VLAN, &pattern->vlan, &pattern->vlan_mask);
}

/* DPDK's default masks of both IP versions are the two addresses. */
static void match_roce(struct flow_pattern *pattern, uint32_t vlan, const struct rule_match *target)
{
    bool v4 = roce_ip_is_v4(&target->ours);

    match_link(pattern, vlan, v4 ? LINK_IPV4 : LINK_IPV6);
    if (v4) {
        pattern->v4.hdr.src_addr = htobe32(load_be32(target->theirs.bytes + 12));
        pattern->v4.hdr.dst_addr = htobe32(load_be32(target->ours.bytes + 12));
        add_item(pattern, RTE_FLOW_ITEM_TYPE_IPV4, &pattern->v4, &rte_flow_item_ipv4_mask);
    } else {
        memcpy(&pattern->v6.hdr.src_addr, &target->theirs, sizeof(target->theirs));
        memcpy(&pattern->v6.hdr.dst_addr, &target->ours, sizeof(target->ours));
        add_item(pattern, RTE_FLOW_ITEM_TYPE_IPV6, &pattern->v6, &rte_flow_item_ipv6_mask);
    }
    pattern->udp.hdr.dst_port = htobe16(ROCE_UDP_PORT);
    pattern->udp_mask.hdr.dst_port = UINT16_MAX;
    add_item(pattern, RTE_FLOW_ITEM_TYPE_UDP, &pattern->udp, &pattern->udp_mask);
}

static bool create(struct flow_rules *rules, uint32_t group, const struct flow_pattern *pattern,
                   struct rte_flow_action action)
{
    const struct rte_flow_attr attributes = { .group = group,
                                              .priority = pattern->priority,
                                              .ingress = 1 };
    const struct rte_flow_action actions[] = { action, { .type = RTE_FLOW_ACTION_TYPE_END } };

    if (!rte_flow_create(rules->port->base.shared->id, &attributes, pattern->items, actions,
                         &rules->error))
        return false;
    rules->port->rule_count++;
    return true;
}

static bool to_queue(struct flow_rules *rules, uint32_t group, const struct flow_pattern *pattern,
                     uint32_t lane)
{
    const struct rte_flow_action_queue queue = { .index = (uint16_t)lane };

    return create(rules, group, pattern,
                  (struct rte_flow_action){ RTE_FLOW_ACTION_TYPE_QUEUE, &queue });
}

static bool steer_qp(struct flow_rules *rules, const struct rule_match *target)
{
#if HAS_BTH_ITEM
    const struct rte_flow_item_ib_bth mask = { .hdr.dst_qp = { 0xff, 0xff, 0xff } };
    const struct rte_flow_item_ib_bth bth = { .hdr.dst_qp = { (uint8_t)(target->qpn >> 16),
                                                              (uint8_t)(target->qpn >> 8),
                                                              (uint8_t)target->qpn } };
    struct flow_pattern pattern = { 0 };

    match_roce(&pattern, rules->vlan, target);
    add_item(&pattern, RTE_FLOW_ITEM_TYPE_IB_BTH, &bth, &mask);
    return to_queue(rules, QP_GROUP, &pattern, target->lane);
#else
    (void)rules;
    (void)target;
    return false;
#endif
}

/* A NIC takes a QP's source port from the flow label that we gave it. */
static bool steer_source_port(struct flow_rules *rules, const struct rule_match *target)
{
    struct flow_pattern pattern = { 0 };

    match_roce(&pattern, rules->vlan, target);
    pattern.udp.hdr.src_port = htobe16((uint16_t)target->src_port);
    pattern.udp_mask.hdr.src_port = UINT16_MAX;
    return to_queue(rules, 0, &pattern, target->lane);
}

/* It takes all that no rule for a source port has sent to another lane. */
static bool steer_pair(struct flow_rules *rules, const struct rule_match *target)
{
    const struct rte_flow_action_jump jump = { .group = QP_GROUP };
    struct flow_pattern pattern = { .priority = rules->port->base.control->tester.lanes > 1 };

    match_roce(&pattern, rules->vlan, target);
    if (!rules->port->rules_match_qp)
        return to_queue(rules, 0, &pattern, target->lane);
    return create(rules, 0, &pattern, (struct rte_flow_action){ RTE_FLOW_ACTION_TYPE_JUMP, &jump });
}

static bool steer(struct flow_rules *rules, const struct rule_match *targets, size_t count)
{
    uint32_t pair_lane = 0;

    for (const struct rule_match *target = targets; target < targets + count; target++) {
        bool same_pair =
            target > targets && !memcmp(target, target - 1, offsetof(struct rule_match, lane));

        if (same_pair && target->qpn == target[-1].qpn)
            continue;
        pair_lane = same_pair ? pair_lane : target->lane;
        if (rules->port->rules_match_qp
                ? !steer_qp(rules, target)
                : target->lane != pair_lane && !steer_source_port(rules, target))
            return false;
        if (!same_pair && !steer_pair(rules, target))
            return false;
    }
    return true;
}

/* So that rx can tell of fillers that the fabric did not drop. */
static bool steer_fillers(struct flow_rules *rules, const struct tester_conf *tester)
{
    struct flow_pattern pattern = { 0 };

    if (tester->filler == FILLER_NONE)
        return true;
    match_link(&pattern, tester->filler == FILLER_VLAN ? tester->filler_vlan : rules->vlan,
               LINK_EXPERIMENT);
    return to_queue(rules, 0, &pattern, 0);
}

static int compare_targets(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct rule_match));
}

static size_t list_targets(const struct control *control, uint32_t port, struct rule_match *targets)
{
    size_t count = 0;

    for (uint32_t i = 0; i < 2 * control->plan.flow_count; i++) {
        const struct plan_end *ends = control->plan.flows[i / 2].end, *end = &ends[i % 2];

        if (end->emulated && end->host == control->host && end->device == port)
            targets[count++] =
                (struct rule_match){ end->ip, ends[1 - i % 2].ip, end->lane, end->binding.qpn,
                                     control->plan.flows[i / 2].src_port };
    }
    qsort(targets, count, sizeof(*targets), compare_targets);
    return count;
}

int steering_install(struct pci_port *port, struct error *err)
{
    const struct control *control = port->base.control;
    struct flow_rules rules = { .port = port, .vlan = control->plan.vlan };
    g_autofree struct rule_match *targets =
        g_new(struct rule_match, 2 * (size_t)control->plan.flow_count + 1);

    steering_remove(port);

    size_t count = list_targets(control, port->base.index, targets);

    port->rules_match_qp = HAS_BTH_ITEM && !port->qp_rules_refused && count <= PLACE_RULES_MAX;

    bool made = steer(&rules, targets, count);

    if (!made && port->rules_match_qp) {
        steering_remove(port);
        port->qp_rules_refused = true;
        port->rules_match_qp = false;
        made = steer(&rules, targets, count);
    }
    if (made && steer_fillers(&rules, &control->tester))
        return 0;
    error_format(err,
                 "the NIC refused flow rule %u: %s (%s); rules need CAP_NET_RAW, and `anytest "
                 "doctor` checks the firmware",
                 port->rule_count + 1, rules.error.message ? rules.error.message : "no reason",
                 rte_strerror(rte_errno));
    steering_remove(port);
    return -EIO;
}

void steering_remove(struct pci_port *port)
{
    uint16_t port_id = port->base.shared->id;
    struct rte_flow_error error = { 0 };

    if (port->rule_count && rte_flow_flush(port_id, &error))
        fprintf(stderr, "port %u kept its flow rules: %s\n", port_id,
                error.message ? error.message : "no reason");
    port->rule_count = 0;
}
