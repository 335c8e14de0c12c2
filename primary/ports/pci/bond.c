#include "primary/ports/pci/bond.h"

#include <errno.h>
#include <stdlib.h>

#include <rte_ethdev.h>
#include <rte_version.h>

#include "common/machine/interface.h"
#include "common/util/base.h"

/* Only the counters of the physical port include what DPDK and RDMA send. */
static const char *const ethtool_rows[BOND_COUNTS] = { "tx_packets_phy", "tx_bytes_phy",
                                                       "rx_packets_phy", "rx_bytes_phy" };
static const char *const count_names[BOND_COUNTS] = { "tx_frames", "tx_bytes", "rx_frames",
                                                      "rx_bytes" };

static int compare_members(const void *a, const void *b)
{
    return strcmp(((const struct bond_member *)a)->pci.text,
                  ((const struct bond_member *)b)->pci.text);
}

void bond_find(struct bond *bond, const struct device *kernel)
{
    *bond = (struct bond){ .count = kernel->member_count > 1 ? kernel->member_count : 0 };
    for (size_t i = 0; i < bond->count; i++) {
        bond->members[i].interface = kernel->members[i];
        bond->members[i].pci = device_member_pci(kernel, i);
    }
    qsort(bond->members, bond->count, sizeof(*bond->members), compare_members);
    /* Mainline's file, which needs root, or the vendor driver's. */
    bond->mode = sysfs_line("kernel/debug/mlx5/%s/lag/port_sel_mode", kernel->pci.text);
    if (!*bond->mode.text)
        bond->mode = sysfs_line("class/net/%s/compat/devlink/lag_port_select_mode",
                                bond->members[0].interface.text);
}

static bool map_queue(uint16_t port_id, uint16_t queue, uint8_t member)
{
#if RTE_VERSION >= RTE_VERSION_NUM(23, 3, 0, 0)
    return rte_eth_dev_count_aggr_ports(port_id) > 0 &&
           !rte_eth_dev_map_aggr_tx_affinity(port_id, queue, member);
#else
    (void)port_id;
    (void)queue;
    (void)member;
    return false;
#endif
}

int bond_pin(struct bond *bond, uint16_t port_id, uint32_t member, uint32_t lanes,
             struct error *err)
{
    if (member > max_u64(bond->count, 1))
        return error_set(err, -EINVAL, "its `member` is %u, but it has %zu; correct the testbed",
                         member, (size_t)max_u64(bond->count, 1));
    for (uint32_t lane = 0; bond->count && lane < lanes; lane++) {
        size_t index = member ? member - 1 : lane % bond->count;

        bond->mapped = map_queue(port_id, (uint16_t)lane, (uint8_t)(index + 1));
        if (!bond->mapped && (lane || member > 1))
            return error_set(err, -ENOTSUP,
                             "it cannot pin lane %u to member %zu, which takes DPDK 23.03 and a "
                             "bond in the NIC (RoCE LAG); leave `member` out",
                             lane, index + 1);
        if (!bond->mapped)
            break;
        /* In any other mode the call succeeds, and the NIC's hash may still overrule it. */
        bond->pinned = !strcmp(bond->mode.text, "queue_affinity");
        bond->members[index].lanes |= (uint32_t)bond->pinned << lane;
    }
    return 0;
}

const char *bond_why_unpinned(const struct bond *bond)
{
    if (!strcmp(bond->mode.text, "hash"))
        return "in hash mode, so the NIC may choose the member; the report shows which one sent";
    if (bond->mapped)
        return "that is not known to be in queue_affinity mode (debugfs tells root), so the NIC "
               "may choose the member; the report shows which one sent";
    return "whose queues cannot be pinned (that takes DPDK 23.03 and RoCE LAG), so the NIC chooses "
           "the member";
}

static uint64_t speed_bps(const struct bond_member *member)
{
    int64_t mbps = sysfs_number("class/net/%s/speed", member->interface.text);

    return mbps > 0 && mbps < UINT32_MAX ? (uint64_t)mbps * 1000000 : 0;
}

uint64_t bond_member_speed_bps(const struct bond *bond)
{
    uint64_t slowest_bps = 0;

    for (const struct bond_member *at = bond->members; at < bond->members + bond->count; at++) {
        uint64_t bps = speed_bps(at);

        if (bps && (!bond->pinned || at->lanes) && (!slowest_bps || bps < slowest_bps))
            slowest_bps = bps;
    }
    return slowest_bps;
}

static int64_t carrier_changes(const struct bond_member *member)
{
    return sysfs_number("class/net/%s/carrier_changes", member->interface.text);
}

void bond_begin_trial(struct bond *bond)
{
    for (struct bond_member *at = bond->members; at < bond->members + bond->count; at++) {
        interface_counts(at->interface.text, ethtool_rows, BOND_COUNTS, at->counts);
        at->link_changes = carrier_changes(at);
    }
}

int bond_check(const struct bond *bond, struct error *err)
{
    for (const struct bond_member *at = bond->members; at < bond->members + bond->count; at++) {
        if (at->lanes && !interface_is_up(at->interface.text))
            return error_set(err, -ENETDOWN,
                             "member %td of its bond, %s, has no link; mend that, or give the port "
                             "another `member`",
                             at - bond->members + 1, at->interface.text);
    }
    return 0;
}

const char *bond_changed_member(const struct bond *bond)
{
    for (const struct bond_member *at = bond->members; at < bond->members + bond->count; at++)
        if (at->link_changes >= 0 && (at->lanes || !bond->pinned) &&
            at->link_changes != carrier_changes(at))
            return at->interface.text;
    return NULL;
}

static void add_rise(json_t *row, const char *name, int64_t before, int64_t after)
{
    if (before >= 0 && after >= before)
        json_object_set_new(row, name, json_integer(after - before));
}

static void add_counts(const struct bond_member *member, json_t *row)
{
    int64_t counts[BOND_COUNTS];

    interface_counts(member->interface.text, ethtool_rows, BOND_COUNTS, counts);
    for (size_t i = 0; i < BOND_COUNTS; i++)
        add_rise(row, count_names[i], member->counts[i], counts[i]);
    add_rise(row, "link_changes", member->link_changes, carrier_changes(member));
}

json_t *bond_describe(const struct bond *bond, bool counted)
{
    json_t *rows = bond->count ? json_array() : NULL;

    for (const struct bond_member *at = bond->members; at < bond->members + bond->count; at++) {
        json_t *lanes = json_array();
        json_t *row = json_pack("{ss ss sb sI so}", "device", at->interface.text, "pci",
                                at->pci.text, "up", interface_is_up(at->interface.text),
                                "speed_bps", (json_int_t)speed_bps(at), "lanes", lanes);

        for (uint32_t bits = at->lanes; row && bits; bits &= bits - 1)
            json_array_append_new(lanes, json_integer(__builtin_ctz(bits)));
        if (counted)
            add_counts(at, row);
        json_array_append_new(rows, row);
    }
    return rows;
}
