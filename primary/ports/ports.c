#include "primary/ports/ports.h"

#include <errno.h>
#include <glib.h>
#include <unistd.h>

#include <rte_mbuf_dyn.h>

#include "common/machine/restore.h"
#include "common/shm/eal.h"
#include "primary/ports/neighbours.h"

#define PROBE_GAP_US 200
#define FILLER_TURNS 12
#define FILLER_TURN_NS (4 * NS_PER_MS)
#define STAGE_WAIT_NS NS_PER_S

static const struct port_ops *const ops_of_kind[] = {
#define X(kind, ...) &port_ops_##kind,
    PORT_KIND_TABLE(X)
#undef X
};

static int for_each_port(const struct ports *ports, int (*step)(struct port *, struct error *),
                         struct error *err)
{
    for (uint32_t i = 0; i < ports->count; i++) {
        int rc = step(ports->list[i], err);

        if (rc) {
            error_prefix(err, "port %s", ports->list[i]->conf->name);
            return rc;
        }
    }
    return 0;
}

/* Whether hosts that are not ours may hear it. */
static bool is_on_fabric(const struct port *port)
{
    return port->kind->target == TARGET_PCI ||
           (port->kind->target != TARGET_NONE && port->testbed->kind == TESTBED_HARDWARE);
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

static struct port *new_port(const struct testbed *testbed, const struct host_conf *host,
                             uint32_t index)
{
    const struct port_kind *kind = port_kind_of(host->ports[index].device);
    const struct port_ops *ops = ops_of_kind[kind - port_kinds];
    struct port *port = g_malloc0(max_u64(ops->state_bytes, sizeof(*port)));

    *port = (struct port){ .kind = kind,
                           .ops = ops,
                           .index = index,
                           .conf = &host->ports[index],
                           .testbed = testbed,
                           .notes = json_array(),
                           .socket = SOCKET_ID_ANY };
    device_find(testbed, host, index, &port->kernel);
    return port;
}

int ports_prepare(struct ports *ports, const struct runtime *runtime, const struct testbed *testbed,
                  const struct host_conf *host, struct error *err)
{
    g_autoptr(GString) devices = g_string_new(NULL);
    json_t *said = json_array();

    restore_after_crashes(runtime, false, said);
    tell_user(said);
    for (; ports->count < host->port_count; ports->count++) {
        struct port *port = ports->list[ports->count] = new_port(testbed, host, ports->count);
        g_autofree char *device = port->ops->eal_device ? port->ops->eal_device(port) : NULL;

        if (device)
            g_string_append_printf(devices, "%s\n", device);
    }
    int rc = restore_open(runtime, testbed, host, &ports->restore, err);

    return rc ? rc : eal_allow(runtime, devices->str, err);
}

static int open_port(struct port *port, struct error *err)
{
    struct shm_port *shared = port->shared = &port->control->ports[port->index];

    shared->pacer = PACER_CLOCK;
    shared->has_descriptors = port->kind->has_descriptors;
    shared->gateway_mac = port->conf->gateway_mac;
    shared->mac = (struct roce_mac){ { 0x02, 0xa7, 0, (uint8_t)port->control->host, 1,
                                       (uint8_t)port->index } };
    if (roce_mac_is_set(&port->conf->mac))
        shared->mac = port->conf->mac;

    int id = port->ops->create(port, err);

    if (id < 0)
        return id;
    shared->id = (uint16_t)id;
    if (port->control->tester.pacer != PACER_AUTO)
        shared->pacer = (enum pacer)port->control->tester.pacer;
    return port_start(port, err);
}

static int begin_settling(struct port *port, struct error *err)
{
    int rc = port->ops->started ? port->ops->started(port, err) : 0;

    return rc || !is_on_fabric(port) ? rc : neighbours_open(port, &port->neighbours, err);
}

static int finish_settling(struct port *port, struct error *err)
{
    int rc = port->ops->settled ? port->ops->settled(port, err) : 0;

    if (!rc && port->isolated)
        neighbours_answer(port->neighbours);
    else /* its queues get every frame, so rx and tx answer */
        g_clear_pointer(&port->neighbours, neighbours_close);
    return rc;
}

static int settle(struct ports *ports, struct error *err)
{
    int rc = for_each_port(ports, begin_settling, err);
    uint64_t begun_ns = monotonic_ns();

    for (bool settled = false; !rc && !settled;) {
        uint64_t now_ns = monotonic_ns();

        settled = true;
        for (uint32_t i = 0; i < ports->count; i++) {
            struct port *port = ports->list[i];

            settled &= (!port->neighbours || neighbours_probe(port->neighbours, now_ns)) &&
                       now_ns >= begun_ns + port->settle_ns;
        }
        ports_tend(ports);
        if (stage_signalled())
            return error_set(err, -EINTR, "interrupted");
        rc = ports_check(ports, err);
        if (!settled)
            usleep(PROBE_GAP_US);
    }
    return rc ? rc : for_each_port(ports, finish_settling, err);
}

int ports_open(struct ports *ports, struct stage *stage, struct error *err)
{
    struct shm_timestamps *stamps = &stage->control->timestamps;

    if (rte_mbuf_dyn_rx_timestamp_register(&stamps->offset, &stamps->rx_flag) ||
        rte_mbuf_dyn_tx_timestamp_register(NULL, &stamps->tx_flag))
        return error_set(err, -ENOMEM, "cannot register the mbufs' timestamp field");
    for (uint32_t i = 0; i < ports->count; i++) {
        ports->list[i]->stage = stage;
        ports->list[i]->control = stage->control;
        ports->list[i]->link_was_down = restore_found_one_down(ports->restore);
    }
    int rc = for_each_port(ports, open_port, err);

    if (rc)
        return rc;

    json_t *said = json_array();

    restore_ports_opened(ports->restore, said);
    tell_user(said);
    return settle(ports, err);
}

static void close_port(struct port *port)
{
    g_clear_pointer(&port->neighbours, neighbours_close);
    if (port->shared && port->ops->close)
        port->ops->close(port);
    json_decref(port->notes);
    g_free(port);
}

void ports_close(struct ports *ports, bool has_dpdk, bool shared)
{
    json_t *said = json_array();

    for (uint32_t i = 0; i < ports->count; i++)
        close_port(ports->list[i]);
    restore_ports_closing(ports->restore, said);
    tell_user(said);
    for (uint16_t id = 0; has_dpdk && id < RTE_MAX_ETHPORTS; id++) {
        if (!rte_eth_dev_is_valid_port(id))
            continue;
        if (rte_eth_dev_stop(id))
            fprintf(stderr, "port %u did not stop\n", id);
        else if (!shared)
            rte_eth_dev_close(id);
    }
    said = json_array();
    restore_close(ports->restore, said);
    tell_user(said);
    *ports = (struct ports){ 0 };
}

void ports_tend(struct ports *ports)
{
    for (uint32_t i = 0; i < ports->count; i++) {
        struct port *port = ports->list[i];
        uint64_t answered = neighbours_answered(port->neighbours);

        if (port->ops->tend)
            port->ops->tend(port);
        slot_count(port->stage->slot, COUNTER_NEIGHBOUR_ANSWERS, answered - port->answers_counted);
        port->answers_counted = answered;
    }
}

static int check_rival(struct port *port, struct error *err)
{
    return neighbours_check(port->neighbours, err);
}

int ports_check(const struct ports *ports, struct error *err)
{
    return for_each_port(ports, check_rival, err);
}

static uint64_t fillers_seen(const struct port *port)
{
    uint64_t counts[COUNTER_COUNT] = { 0 };

    control_count_row(port->control, port->index, counts);
    return counts[COUNTER_RX_FILLERS];
}

static int load_port(struct port *port, struct error *err)
{
    int rc = check_rival(port, err);

    port->fillers_seen = fillers_seen(port);
    return rc || !port->ops->load ? rc : port->ops->load(port, err);
}

int ports_load(struct ports *ports, struct error *err)
{
    ports_tend(ports);
    return for_each_port(ports, load_port, err);
}

static int check_fillers(struct port *port, struct error *err)
{
    uint64_t seen = fillers_seen(port) - port->fillers_seen;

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

static int await_fillers(struct ports *ports, struct error *err)
{
    const struct port *first = ports->list[0];

    /* Another host's port may be the one that sends them. */
    if (!first || first->testbed->kind != TESTBED_HARDWARE ||
        first->testbed->tester.filler == FILLER_NONE)
        return 0;
    /* In turns of the stages, so that one that stalls cannot pass the gate by its silence. */
    for (int turn = 0; turn < FILLER_TURNS; turn++) {
        uint64_t begun_ns = monotonic_ns();

        do {
            usleep(FILLER_TURN_NS / NS_PER_US);
            ports_tend(ports);
        } while (!lanes_turned_since(first->control, begun_ns) &&
                 monotonic_ns() < begun_ns + STAGE_WAIT_NS);
    }
    return for_each_port(ports, check_fillers, err);
}

/* Connecting many QPs can take minutes, in which no clock is read. */
int ports_arm(struct ports *ports, struct error *err)
{
    int rc = await_fillers(ports, err);

    ports_tend(ports);
    for (uint32_t i = 0; i < ports->count; i++)
        if (ports->list[i]->ops->arm)
            ports->list[i]->ops->arm(ports->list[i]);
    return rc;
}

json_t *ports_describe(const struct ports *ports)
{
    json_t *rows = json_array();

    for (uint32_t i = 0; i < ports->count; i++) {
        const struct port *port = ports->list[i];
        json_t *row = json_pack("{ss ss sb sI sO*}", "name", port->conf->name, "pacer",
                                pacer_names[port->shared->pacer], "rx_timestamps",
                                port->shared->rx_timestamps, "resolution_ns",
                                (json_int_t)control_resolution_ns(port->control, i), "notes",
                                json_array_size(port->notes) ? port->notes : NULL);

        if (port->ops->describe)
            port->ops->describe(port, row);
        json_array_append_new(rows, row);
    }
    return rows;
}

void ports_drain(struct ports *ports, json_t *answer)
{
    json_t *rows = json_array();
    struct error fault = { "" };

    for (uint32_t i = 0; i < ports->count; i++)
        if (ports->list[i]->ops->drain)
            json_array_append_new(rows, ports->list[i]->ops->drain(ports->list[i], &fault));
    if (json_array_size(rows))
        json_object_set(answer, "pci_ports", rows);
    if (*fault.text)
        json_object_set_new(answer, "link_fault", json_string(fault.text));
    json_decref(rows);
}
