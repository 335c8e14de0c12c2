#include "primary/nic/real_ports.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/config/pci.h"
#include "common/machine/restore.h"
#include "common/shm/eal.h"
#include "common/util/member.h"
#include "primary/nic/neighbours.h"
#include "primary/nic/pci_port.h"
#include "primary/nic/timing.h"
#include "primary/ports.h"

#define SETTLE_NS (150 * NS_PER_MS) /* for a clock's slope, and for other traffic to show */
#define PROBE_GAP_US 200
#define FILLER_TURNS 12
#define FILLER_TURN_NS (4 * NS_PER_MS)
#define STAGE_WAIT_NS NS_PER_S

typedef int port_step(struct real_port *port, struct control *control, struct error *err);

static int for_each_port(const struct primary *primary, port_step *step, struct error *err)
{
    for (uint32_t i = 0; i < HOST_PORTS_MAX; i++) {
        struct real_port *port = primary->real_ports[i];
        int rc = port ? step(port, primary->control, err) : 0;

        if (rc) {
            error_prefix(err, "port %s", port->conf->name);
            return rc;
        }
    }
    return 0;
}

static struct real_port *pci_port_at(const struct primary *primary, uint32_t index)
{
    struct real_port *port = primary->real_ports[index];

    return port && port->is_pci ? port : NULL;
}

/* On standard output, which `anytest host` passes on even as we exit. Takes the sentences. */
static void tell_user(json_t *said)
{
    json_t *sentence;
    size_t i;

    json_array_foreach (said, i, sentence)
        printf(RESTORE_NOTICE "%s\n", json_string_value(sentence));
    fflush(stdout);
    json_decref(said);
}

/*
 * In switchdev mode, mlx5 would send all the e-switch's traffic to a table of its own. dv_esw_en=0
 * stops that too, but also the rules by which our own frames reach the wire.
 */
static const char *safe_arguments(const struct primary *primary, size_t index)
{
    struct device kernel;

    device_find(&primary->config.testbed, primary->host, index, &kernel);
    return device_is_mlx5(&kernel) ? ",fdb_def_rule_en=0" : "";
}

int real_ports_allow(struct primary *primary, struct error *err)
{
    struct eal_devices devices = { 0 };
    struct pci_device pci;
    json_t *said = json_array();

    restore_after_crashes(&primary->runtime, false, said);
    tell_user(said);
    for (size_t i = 0; i < primary->host->port_count; i++)
        if (pci_parse(primary->host->ports[i].device, &pci))
            snprintf(devices.names[devices.count++], sizeof(*devices.names), "%s%s%s%s",
                     pci.address, safe_arguments(primary, i), *pci.arguments ? "," : "",
                     pci.arguments);

    int rc = restore_open(&primary->runtime, &primary->config.testbed, primary->host,
                          &primary->restore, err);

    return rc ? rc : eal_allow(&primary->runtime, &devices, err);
}

int real_ports_add(struct primary *primary, uint32_t index, struct rte_eth_conf *conf,
                   struct error *err)
{
    const struct testbed *testbed = &primary->config.testbed;
    struct device kernel;

    device_find(testbed, primary->host, index, &kernel);
    if (kernel.kind != DEVICE_PCI_PORT &&
        (testbed->kind != TESTBED_HARDWARE || kernel.kind == DEVICE_EMULATED))
        return 0;

    struct real_port *port = primary->real_ports[index] = calloc(1, sizeof(*port));

    if (!port)
        return error_set(err, -ENOMEM, "out of memory");
    port->conf = &primary->host->ports[index];
    port->testbed = testbed;
    port->shared = &primary->control->ports[index];
    port->kernel = kernel;
    port->notes = json_array();
    port->is_pci = port->shared->has_descriptors = kernel.kind == DEVICE_PCI_PORT;
    if (!port->is_pci)
        return 0;

    int id = pci_port_find(port, conf, err);

    port->shared->id = (uint16_t)id;
    port->link_was_down = !port->isolated || restore_found_one_down(primary->restore);
    return id < 0 ? id : 0;
}

int real_ports_socket(const struct primary *primary, uint32_t index)
{
    const struct real_port *port = pci_port_at(primary, index);

    return port && !port->far_memory ? port->numa_node : SOCKET_ID_ANY;
}

uint32_t real_ports_frame_bytes(const struct primary *primary, uint32_t index)
{
    const struct real_port *port = pci_port_at(primary, index);

    return port ? port->ip_mtu_bytes + RTE_ETHER_HDR_LEN + 2 * RTE_VLAN_HLEN + RTE_ETHER_CRC_LEN
                : 0;
}

void real_ports_note_far_memory(struct primary *primary, uint32_t index)
{
    struct real_port *port = primary->real_ports[index];

    port->far_memory = true;
    real_port_note(port,
                   "its NUMA node, %d, has too few free hugepages, so its frames lie on "
                   "another, which is slower",
                   port->numa_node);
}

int real_ports_pin(struct primary *primary, uint32_t index, struct error *err)
{
    struct real_port *port = pci_port_at(primary, index);

    if (!port)
        return 0;

    int rc = bond_pin(&port->bond, port->shared->id, port->conf->member,
                      primary->control->tester.lanes, err);

    if (!rc && port->bond.count && !port->bond.pinned)
        real_port_note(port, "it is a bond %s", bond_why_unpinned(&port->bond));
    return rc;
}

static int begin_settling(struct real_port *port, struct control *control, struct error *err)
{
    int rc = port->is_pci ? pci_port_await_link(port, err) : 0;

    if (!rc && port->is_pci) {
        timing_open(port, control);
        port->rdma_packets = pci_port_rdma_packets(port);
    }
    return rc ? rc : neighbours_open(port, &port->neighbours, err);
}

static int finish_settling(struct real_port *port, struct control *control, struct error *err)
{
    int64_t others = port->is_pci ? pci_port_rdma_packets(port) - port->rdma_packets : 0;
    int rc = neighbours_check(port->neighbours, err);

    if (!rc && others > 0 && !control->limits.share_port)
        rc =
            error_set(err, -EBUSY,
                      "%s carried %llu RDMA packets of others while it was being opened, which the "
                      "tester's may slow; set limits.share_port=true to allow that",
                      port->kernel.rdma.text, (unsigned long long)others);
    if (!rc && port->is_pci)
        rc = timing_begin(port, control, NULL, err);
    if (!rc && port->isolated)
        return neighbours_answer(port->neighbours, err);
    neighbours_close(port->neighbours); /* its queues get every frame, so rx and tx answer */
    port->neighbours = NULL;
    return rc;
}

int real_ports_settle(struct primary *primary, struct error *err)
{
    json_t *said = json_array();

    restore_ports_opened(primary->restore, said);
    tell_user(said);

    int rc = for_each_port(primary, begin_settling, err);
    uint64_t begun_ns = monotonic_ns();

    for (bool settled = false; !rc && !settled;) {
        uint64_t now_ns = monotonic_ns();

        settled = true;
        for (uint32_t i = 0; i < HOST_PORTS_MAX; i++) {
            struct real_port *port = primary->real_ports[i];

            settled &= !port || (neighbours_probe(port->neighbours, now_ns) &&
                                 (!port->is_pci || now_ns >= begun_ns + SETTLE_NS));
        }
        real_ports_tend(primary);
        if (stage_signalled())
            return error_set(err, -EINTR, "interrupted");
        rc = real_ports_check(primary, err);
        if (!settled)
            usleep(PROBE_GAP_US);
    }
    return rc ? rc : for_each_port(primary, finish_settling, err);
}

void real_ports_close(struct primary *primary)
{
    for (uint32_t i = 0; i < HOST_PORTS_MAX; i++) {
        struct real_port *port = primary->real_ports[i];

        if (!port)
            continue;
        neighbours_close(port->neighbours);
        steering_remove(&port->steering, port->shared->id);
        clock_reader_close(&port->reader);
        bond_close(&port->bond);
        json_decref(port->notes);
        free(port);
        primary->real_ports[i] = NULL;
    }

    json_t *said = json_array();

    restore_ports_closing(primary->restore, said);
    tell_user(said);
}

void real_ports_restore(struct primary *primary)
{
    json_t *said = json_array();

    restore_close(primary->restore, said);
    primary->restore = NULL;
    tell_user(said);
}

void real_ports_tend(struct primary *primary)
{
    for (uint32_t i = 0; i < primary->control->port_count; i++) {
        struct real_port *port = pci_port_at(primary, i);

        if (!port)
            continue;
        timing_tend(port, primary->control);

        uint64_t answered = neighbours_answered(port->neighbours);

        slot_count(primary->stage.slot, COUNTER_NEIGHBOUR_ANSWERS,
                   answered - port->answers_counted);
        port->answers_counted = answered;
    }
}

static int check_rival(struct real_port *port, struct control *control, struct error *err)
{
    (void)control;
    return neighbours_check(port->neighbours, err);
}

int real_ports_check(const struct primary *primary, struct error *err)
{
    return for_each_port(primary, check_rival, err);
}

static bool is_used(const struct control *control, uint32_t index)
{
    for (uint32_t i = 0; i < 2 * control->plan.flow_count; i++) {
        const struct plan_end *end = &control->plan.flows[i / 2].end[i % 2];

        if (end->emulated && end->host == control->host && end->device == index)
            return true;
    }
    return false;
}

/* Of every lane: they only rise, and a port's row is its index. */
static uint64_t fillers_seen(const struct real_port *port, const struct control *control)
{
    uint64_t seen = 0;

    for (const struct slot *slot = control->slots; slot < control->slots + control->slot_count;
         slot++)
        if (slot->kind == STAGE_RX)
            seen += slot->by_peer->rows[port->shared - control->ports][COUNTER_RX_FILLERS];
    return seen;
}

static int load_port(struct real_port *port, struct control *control, struct error *err)
{
    uint32_t index = (uint32_t)(port->shared - control->ports);
    int rc = neighbours_check(port->neighbours, err);

    port->fillers_seen = fillers_seen(port, control);
    if (rc || !port->is_pci)
        return rc;
    port->schedule_errors = pci_port_schedule_errors(port);
    port->drops = pci_port_drops(port);
    bond_begin_trial(&port->bond);
    if (is_used(control, index) &&
        ((rc = bond_check(&port->bond, err)) || (rc = pci_port_check(port, &control->plan, err))))
        return rc;
    rc = timing_begin(port, control, &control->plan, err);
    return rc || !port->isolated ? rc : steering_install(&port->steering, control, index, err);
}

int real_ports_load(struct primary *primary, struct error *err)
{
    real_ports_tend(primary);
    return for_each_port(primary, load_port, err);
}

static int check_fillers(struct real_port *port, struct control *control, struct error *err)
{
    uint64_t seen = fillers_seen(port, control) - port->fillers_seen;

    if (!seen)
        return 0;
    return error_set(
        err, -EPROTO,
        "%llu of the gate's filler frames came to it, so the fabric does not drop that kind, "
        "and would carry them at line rate; choose another tester.filler, or none",
        (unsigned long long)seen);
}

static bool lanes_turned_since(const struct control *control, uint64_t wall_ns)
{
    for (const struct slot *slot = control->slots; slot < control->slots + control->slot_count;
         slot++)
        if ((slot->kind == STAGE_TX || slot->kind == STAGE_RX) && slot->heartbeat_ns < wall_ns)
            return false;
    return true;
}

static int await_fillers(struct primary *primary, struct error *err)
{
    const struct testbed *testbed = &primary->config.testbed;

    /* Another host's port may be the one that sends them. */
    if (testbed->kind != TESTBED_HARDWARE || testbed->tester.filler == FILLER_NONE ||
        !primary->control->port_count)
        return 0;
    /* In turns of the stages, so that one that stalls cannot pass the gate by its silence. */
    for (int turn = 0; turn < FILLER_TURNS; turn++) {
        uint64_t begun_ns = monotonic_ns();

        do {
            usleep(FILLER_TURN_NS / NS_PER_US);
            real_ports_tend(primary);
        } while (!lanes_turned_since(primary->control, begun_ns) &&
                 monotonic_ns() < begun_ns + STAGE_WAIT_NS);
    }
    return for_each_port(primary, check_fillers, err);
}

/* Connecting many QPs can take minutes, in which no clock is read. */
int real_ports_arm(struct primary *primary, struct error *err)
{
    int rc = await_fillers(primary, err);

    real_ports_tend(primary);
    for (uint32_t i = 0; i < HOST_PORTS_MAX; i++) {
        struct real_port *port = pci_port_at(primary, i);

        if (!port)
            continue;
        port->drops = pci_port_drops(port);
        alignment_arm(&port->alignment, control_now_ns(primary->control));
    }
    return rc;
}

void real_ports_describe(const struct primary *primary, uint32_t index, json_t *row)
{
    const struct real_port *port = primary->real_ports[index];

    if (port && json_array_size(port->notes))
        json_object_set(row, "notes", port->notes);
    if (!port || !port->is_pci)
        return;
    json_object_update_new(row, json_pack("{ss ss sb sI si ss so*}", "pci", port->kernel.pci.text,
                                          "driver", port->driver, "isolated", port->isolated,
                                          "speed_bps", (json_int_t)port->speed_bps, "numa_node",
                                          port->numa_node, "clock", timing_source(port), "members",
                                          bond_describe(&port->bond, false)));
}

static uint64_t rise(uint64_t before, uint64_t after)
{
    return after - min_u64(before, after); /* a driver's reload resets its counters */
}

static void count_drops(struct primary *primary, uint32_t index, json_t *row)
{
    struct real_port *port = primary->real_ports[index];
    struct port_drops now = pci_port_drops(port);
    uint64_t missed = rise(port->drops.missed, now.missed);
    uint64_t discarded = rise(port->drops.discarded, now.discarded);

    port->drops = now;
    member_set_count(row, "rx_missed", missed);
    member_set_count(row, "rx_discarded", discarded);
    if (is_used(primary->control, index))
        stage_count(&primary->stage, index, COUNTER_PORT_RX_DROPS, missed + discarded);
}

/* For how long a frame can wait in the NIC before tx can tell. */
static uint64_t unseen_wait_ns(const struct shm_port *port, const struct plan *plan)
{
    uint64_t frame_ps = ether_wire_ps(plan->mtu_bytes + ROCE_HEADERS_MAX, plan->link_bps);

    return port->send_step_ns +
           (port->completion_frames ? PORT_COMPLETION_NS : ps_to_ns(TX_TEMPLATES / 2 * frame_ps));
}

static json_t *drain_port(struct primary *primary, uint32_t index)
{
    struct real_port *port = primary->real_ports[index];
    const struct control *control = primary->control;
    const char *source = timing_source(port);
    uint64_t error_ns = timing_end(port, control);
    json_t *faults =
        port->tick_ns
            ? json_integer((json_int_t)(pci_port_schedule_errors(port) - port->schedule_errors))
            : NULL;
    json_t *row = json_pack("{ss ss ss sI sI so? si sb so*}", "name", port->conf->name, "pacer",
                            pacer_name(port->shared->pacer), "clock", source, "clock_error_ns",
                            (json_int_t)error_ns, "resolution_ns",
                            (json_int_t)control_resolution_ns(control, index), "schedule_errors",
                            faults, "rules", (int)port->steering.rule_count, "rules_match_qp",
                            port->steering.by_qp, "members", bond_describe(&port->bond, true));

    if (is_used(control, index))
        member_set_count(row, "unseen_wait_ns", unseen_wait_ns(port->shared, &control->plan));
    count_drops(primary, index, row);
    steering_remove(&port->steering, port->shared->id);
    return row;
}

void real_ports_drain(struct primary *primary, json_t *answer)
{
    for (uint32_t i = 0; i < HOST_PORTS_MAX; i++) {
        const struct real_port *port = pci_port_at(primary, i);

        if (!port)
            continue;
        if (!json_object_get(answer, "pci_ports"))
            json_object_set_new(answer, "pci_ports", json_array());
        json_array_append_new(json_object_get(answer, "pci_ports"), drain_port(primary, i));

        const char *member = is_used(primary->control, i) ? bond_upset_member(&port->bond) : NULL;

        if (member && !json_object_get(answer, "link_fault"))
            json_object_set_new(answer, "link_fault",
                                json_sprintf("the link of %s, a member of port %s, changed", member,
                                             port->conf->name));
    }
}
