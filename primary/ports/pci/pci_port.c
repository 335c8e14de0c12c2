#include "primary/ports/pci/pci_port.h"

#include <errno.h>
#include <glib.h>

#include "common/config/pci.h"
#include "common/machine/interface.h"

#define SETTLE_NS (150 * NS_PER_MS) /* for a clock's slope, and for other traffic to show */

/* A count that rises with the RDMA traffic of the kernel's users, and not with DPDK's. */
static int64_t count_rdma_packets(const struct pci_port *port)
{
    const char *rdma = port->base.kernel.rdma.text;

    return sysfs_number("class/infiniband/%s/ports/1/counters/port_xmit_packets", rdma) +
           sysfs_number("class/infiniband/%s/ports/1/counters/port_rcv_packets", rdma);
}

/* The frames that it lost before rx could read them. Only a primary gets these counts. */
static struct port_drops read_drops(const struct pci_port *port)
{
    struct rte_eth_stats stats;
    struct port_drops drops = { .missed = port->drops.missed };

    if (!rte_eth_stats_get(port->base.shared->id, &stats))
        drops.missed = stats.imissed + stats.rx_nombuf;
    for (size_t i = 0; i < port->base.kernel.member_count; i++) {
        int64_t discarded;

        interface_counts(port->base.kernel.members[i].text, &(const char *){ "rx_discards_phy" }, 1,
                         &discarded);
        drops.discarded += (uint64_t)MAX(discarded, 0);
    }
    return drops;
}

/*
 * The faults of its send scheduler, which mlx5 counts only with tx_pp. tx_pp_timestamp_past_errors
 * is left out: a reply is always due in the past, and tx times lateness itself.
 */
static uint64_t count_schedule_errors(const struct pci_port *port)
{
    static const char *const names[] = { "tx_pp_rearm_queue_errors", "tx_pp_clock_queue_errors",
                                         "tx_pp_timestamp_future_errors" };
    uint64_t sum = 0;

    for (size_t i = 0; port->tick_ns && i < ARRAY_SIZE(names); i++) {
        uint64_t id, count;

        if (!rte_eth_xstats_get_id_by_name(port->base.shared->id, names[i], &id) &&
            rte_eth_xstats_get_by_id(port->base.shared->id, &id, &count, 1) == 1)
            sum += count;
    }
    return sum;
}

/*
 * In switchdev mode, mlx5 would send all the e-switch's traffic to a table of its own. dv_esw_en=0
 * stops that too, but also the rules by which our own frames reach the wire.
 */
static char *eal_device(const struct port *base)
{
    struct pci_device pci;

    pci_parse(base->conf->device, &pci);
    return g_strconcat(pci.address, device_is_mlx5(&base->kernel) ? ",fdb_def_rule_en=0" : "",
                       *pci.arguments ? "," : "", pci.arguments, NULL);
}

static int create(struct port *base, struct error *err)
{
    base->settle_ns = SETTLE_NS;
    return pci_port_find((struct pci_port *)base, err);
}

static int pin_lanes(struct port *base, struct error *err)
{
    struct bond *bond = &((struct pci_port *)base)->bond;
    int rc = bond_pin(bond, base->shared->id, base->conf->member, base->control->tester.lanes, err);

    if (!rc && bond->count && !bond->pinned)
        port_note(base, "it is a bond %s", bond_why_unpinned(bond));
    return rc;
}

static int started(struct port *base, struct error *err)
{
    struct pci_port *port = (struct pci_port *)base;
    int rc = pci_port_await_link(port, err);

    if (rc)
        return rc;
    timing_open(port);
    port->rdma_packets = count_rdma_packets(port);
    return 0;
}

static int settled(struct port *base, struct error *err)
{
    struct pci_port *port = (struct pci_port *)base;
    int64_t others = count_rdma_packets(port) - port->rdma_packets;

    if (others > 0 && !base->control->limits.share_port)
        return error_set(
            err, -EBUSY,
            "%s carried %llu RDMA packets of others while it was being opened, which the "
            "tester's may slow; set limits.share_port=true to allow that",
            base->kernel.rdma.text, (unsigned long long)others);
    return timing_begin(port, NULL, err);
}

static void tend(struct port *base)
{
    timing_tend((struct pci_port *)base);
}

static void describe(const struct port *base, json_t *row)
{
    const struct pci_port *port = (const struct pci_port *)base;

    json_object_update_new(row, json_pack("{ss ss sb sI si ss so*}", "pci", base->kernel.pci.text,
                                          "driver", port->driver, "isolated", base->isolated,
                                          "speed_bps", (json_int_t)port->speed_bps, "numa_node",
                                          port->numa_node, "clock", timing_source(port), "members",
                                          bond_describe(&port->bond, false)));
}

static int load(struct port *base, struct error *err)
{
    struct pci_port *port = (struct pci_port *)base;
    const struct plan *plan = &base->control->plan;
    int rc;

    port->schedule_errors = count_schedule_errors(port);
    port->drops = read_drops(port);
    bond_begin_trial(&port->bond);
    if (port_is_used(base) &&
        ((rc = bond_check(&port->bond, err)) || (rc = pci_port_check(port, plan, err))))
        return rc;
    rc = timing_begin(port, plan, err);
    return rc || !base->isolated ? rc : steering_install(port, err);
}

static void arm(struct port *base)
{
    struct pci_port *port = (struct pci_port *)base;

    port->drops = read_drops(port);
    alignment_arm(&port->alignment, control_now_ns(base->control));
}

/* For how long a frame can wait in the NIC before tx can tell. */
static uint64_t unseen_wait_ns(const struct shm_port *port, const struct plan *plan)
{
    uint64_t frame_ps = ether_wire_ps(plan->mtu_bytes + ROCE_HEADERS_MAX, plan->link_bps);

    return port->send_step_ns + (port->completion_frames
                                     ? PORT_COMPLETION_NS
                                     : ps_to_ns(port_templates(port) / 2 * frame_ps));
}

static json_t *drain(struct port *base, struct error *fault)
{
    struct pci_port *port = (struct pci_port *)base;
    const struct control *control = base->control;
    const char *source = timing_source(port);
    uint64_t error_ns = timing_end(port);
    struct port_drops before = port->drops, now = port->drops = read_drops(port);
    /* A driver's reload resets its counters. */
    uint64_t missed = excess_u64(now.missed, before.missed);
    uint64_t discarded = excess_u64(now.discarded, before.discarded);
    bool used = port_is_used(base);
    const char *member = used ? bond_changed_member(&port->bond) : NULL;
    json_t *row = json_pack(
        "{ss ss ss sI sI so? si sb so* so* sI sI}", "name", base->conf->name, "pacer",
        pacer_names[base->shared->pacer], "clock", source, "clock_error_ns", (json_int_t)error_ns,
        "resolution_ns", (json_int_t)control_resolution_ns(control, base->index), "schedule_errors",
        port->tick_ns
            ? json_integer((json_int_t)(count_schedule_errors(port) - port->schedule_errors))
            : NULL,
        "rules", (int)port->rule_count, "rules_match_qp", port->rules_match_qp, "members",
        bond_describe(&port->bond, true), "unseen_wait_ns",
        used ? json_integer((json_int_t)unseen_wait_ns(base->shared, &control->plan)) : NULL,
        "rx_missed", (json_int_t)missed, "rx_discarded", (json_int_t)discarded);

    if (used)
        stage_count(base->stage, base->index, COUNTER_PORT_RX_DROPS, missed + discarded);
    if (member && !*fault->text)
        error_format(fault, "the link of %s, a member of port %s, changed", member,
                     base->conf->name);
    steering_remove(port);
    return row;
}

static void close_port(struct port *base)
{
    struct pci_port *port = (struct pci_port *)base;

    steering_remove(port);
    timing_stop_reading(port);
}

const struct port_ops port_ops_pci = {
    .state_bytes = sizeof(struct pci_port),
    .eal_device = eal_device,
    .create = create,
    .before_start = pin_lanes,
    .started = started,
    .settled = settled,
    .tend = tend,
    .describe = describe,
    .load = load,
    .arm = arm,
    .drain = drain,
    .close = close_port,
};
