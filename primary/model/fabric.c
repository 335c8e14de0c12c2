#include "primary/model/fabric.h"

#include <assert.h>

#include "primary/model/rnic.h"
#include "primary/model/switch.h"

#define NODES (HOST_PORTS_MAX + HOST_NICS_MAX)
static_assert(NODES <= SWITCH_PORTS_MAX, "every node needs a port of the switch");

/* What a cable ends at: the tester's ports, then the NICs. */
struct node {
    struct fabric *fabric;
    uint8_t index;
    bool cabled, is_sender;
    uint16_t number;
    uint64_t arrived_ps; /* the last bit of the last frame sent to it */
    struct rnic *nic;
    const struct address *last_to; /* of the last packet that it sent */

    /* A tester's port: */
    struct queue lanes[LANES_MAX], received;
    uint32_t next_lane;
    uint64_t sent_ps, stamped_ps;
    struct sim_timer done;
    struct random ties, noise;
};

struct address {
    struct roce_ip ip;
    uint8_t node, lane;
};

struct fabric {
    struct world world;
    struct model_switch *sw; /* NULL: the nodes are cabled straight to each other */
    bool keeps_bytes;
    uint32_t port_count;
    uint32_t cut;          /* a bit for each node whose cable is out */
    GHashTable *addresses; /* of struct address */
    struct node nodes[NODES];
};

/* The last link. Frames from several sources merge onto it in order, with no loss. */
static void deliver(void *owner, struct packet *packet)
{
    struct fabric *fabric = owner;
    const struct world *world = &fabric->world;
    struct node *node = &fabric->nodes[packet->to];

    if (fabric->cut >> packet->to & 1) {
        packet_free(&fabric->world.sim, packet);
        return;
    }
    node->arrived_ps =
        max_u64(world->sim.now_ps + world->link_delay_ps,
                node->arrived_ps + ether_wire_ps(packet->wire_bytes, world->link_bps));
    if (node->nic) {
        rnic_arrive(node->nic, packet, node->arrived_ps);
        return;
    }
    node->stamped_ps =
        max_u64(node->stamped_ps, node->arrived_ps + sim_jitter_ps(&node->noise, world->noise_ps));
    packet->time_ps = node->stamped_ps;
    queue_push(&node->received, &packet->link);
}

/* With no switch between them, the tester's pause reaches every NIC. */
static void pause_nics(struct fabric *fabric, const struct pause_frame *pause)
{
    for (uint8_t i = HOST_PORTS_MAX; i < NODES; i++) {
        if (!fabric->nodes[i].cabled)
            continue;

        struct packet *packet = packet_from_pause(&fabric->world.sim, pause);

        packet->to = i;
        deliver(fabric, packet);
    }
}

/* Most packets go where the last one went, and that spares the look-up. */
static const struct address *find_destination(struct node *from, const struct roce_ip *ip)
{
    if (!from->last_to || !roce_ip_equal(&from->last_to->ip, ip))
        from->last_to = sim_map_find(from->fabric->addresses, ip, 0);
    return from->last_to;
}

/* Takes a packet whose last bit has just left a node. */
static void forward(void *owner, struct packet *packet)
{
    struct node *from = owner;
    struct fabric *fabric = from->fabric;
    const struct address *to = NULL;

    if (packet->kind == PACKET_PAUSE && !fabric->sw)
        pause_nics(fabric, &packet->pause);
    if (packet->kind == PACKET_ROCE && from->cabled && !fabric->world.conf.silent &&
        !(fabric->cut >> from->index & 1))
        to = find_destination(from, &packet->path.dst_ip);
    if (!to || (to->node < HOST_PORTS_MAX && !from->nic && !packet->kept_bytes)) {
        packet_free(&fabric->world.sim, packet);
        return;
    }
    packet->from = from->index;
    packet->to = to->node;
    packet->lane = to->lane;
    if (fabric->sw)
        switch_arrive(fabric->sw, packet);
    else
        deliver(fabric, packet);
}

/*
 * Picks the port's earliest frame. Until that has started, a lane may still bring an earlier one;
 * after that none can, since no frame is queued for a time that has passed.
 */
static void schedule_port(struct node *port)
{
    struct world *world = &port->fabric->world;
    const struct packet *first = NULL;

    for (uint32_t lane = 0; lane < LANES_MAX; lane++) {
        const struct packet *packet = queue_peek(&port->lanes[lane]);

        if (packet && (!first || packet->time_ps < first->time_ps)) {
            first = packet;
            port->next_lane = lane;
        }
    }
    if (first)
        sim_arm(&world->sim, &port->done,
                max_u64(first->time_ps, port->sent_ps) +
                    ether_wire_ps(first->wire_bytes, world->link_bps));
}

static void finish_frame(void *owner)
{
    struct node *port = owner;

    port->sent_ps = port->fabric->world.sim.now_ps;
    forward(port, queue_pop(&port->lanes[port->next_lane]));
    sim_shuffle(&port->done, &port->ties);
    schedule_port(port);
}

void fabric_send(struct fabric *fabric, uint32_t port, uint32_t lane, const uint8_t *frame,
                 uint32_t frame_bytes, uint64_t start_ns)
{
    struct sim *sim = &fabric->world.sim;
    struct queue *queue = &fabric->nodes[port].lanes[lane];
    struct packet *packet = packet_from_frame(sim, frame, frame_bytes, fabric->keeps_bytes);

    packet->time_ps = max_u64(ns_to_ps(start_ns), sim->now_ps);
    queue_push(queue, &packet->link);
    if (queue_peek(queue) == packet)
        schedule_port(&fabric->nodes[port]);
}

void fabric_cut_ports(struct fabric *fabric, uint32_t ports)
{
    fabric->cut = ports;
}

void fabric_command(struct fabric *fabric, const struct nic_command *command)
{
    for (uint32_t i = 0; i < HOST_NICS_MAX; i++) {
        struct rnic *nic = fabric->nodes[HOST_PORTS_MAX + i].nic;

        if (nic && (command->kind == NIC_CLOSE_ALL || command->nic == i))
            rnic_command(nic, command);
    }
}

void fabric_run(struct fabric *fabric, uint64_t until_ns)
{
    sim_run(&fabric->world.sim, ns_to_ps(until_ns));
}

const struct packet *fabric_peek_frame(const struct fabric *fabric, uint32_t port)
{
    const struct packet *packet = queue_peek(&fabric->nodes[port].received);
    const struct world *world = &fabric->world;

    return packet && packet->time_ps - world->link_delay_ps < world->sim.now_ps ? packet : NULL;
}

void fabric_drop_frame(struct fabric *fabric, uint32_t port)
{
    packet_free(&fabric->world.sim, queue_pop(&fabric->nodes[port].received));
}

const struct nic_completion *fabric_peek_completion(const struct fabric *fabric)
{
    const struct world_completion *item = queue_peek(&fabric->world.completions);

    return item ? &item->completion : NULL;
}

void fabric_drop_completion(struct fabric *fabric)
{
    sim_free(&fabric->world.sim, queue_pop(&fabric->world.completions),
             sizeof(struct world_completion));
}

uint64_t fabric_wake_ns(const struct fabric *fabric)
{
    const struct world *world = &fabric->world;
    uint64_t wake_ps = world->completions.head ? 0 : sim_next_ps(&world->sim);

    for (uint32_t port = 0; port < fabric->port_count; port++) {
        const struct packet *packet = queue_peek(&fabric->nodes[port].received);

        if (packet)
            wake_ps = min_u64(wake_ps, packet->time_ps - world->link_delay_ps);
    }
    return ps_to_ns(max_u64(wake_ps, world->sim.now_ps));
}

static void cable_end(struct fabric *fabric, const struct plan_end *end, bool is_sender)
{
    struct node *node = &fabric->nodes[end->device + (end->emulated ? 0 : HOST_PORTS_MAX)];
    struct address *address =
        sim_map_obtain(&fabric->world.sim, fabric->addresses, &end->ip, 0, sizeof(*address));

    *address = (struct address){ end->ip, node->index, end->lane };
    if (end->emulated)
        fabric->port_count = (uint32_t)max_u64(fabric->port_count, end->device + 1U);
    if (node->cabled)
        return;
    node->cabled = true;
    node->is_sender = is_sender;
    node->number = end->number;
}

/* Learns who is where from the flows, and counts them. */
static void cable_flows(struct fabric *fabric, const struct plan *plan)
{
    GHashTable *senders = sim_map_new(&fabric->world.sim);

    for (uint32_t i = 0; i < plan->flow_count; i++) {
        const struct plan_flow *flow = &plan->flows[i];
        enum side sender = plan->groups[flow->group].conf.reverse ? SIDE_RESPONDER : SIDE_REQUESTER;

        cable_end(fabric, &flow->end[sender], true);
        cable_end(fabric, &flow->end[side_other(sender)], false);
        sim_map_obtain(&fabric->world.sim, senders, NULL, flow->end[sender].number, 1);
    }
    fabric->world.trial =
        (struct census){ plan->flow_count, g_hash_table_size(senders), plan->mtu_bytes };
}

static void init_nodes(struct fabric *fabric)
{
    for (uint8_t i = 0; i < NODES; i++) {
        struct node *node = &fabric->nodes[i];

        node->fabric = fabric;
        node->index = i;
        node->ties = world_random(&fabric->world, CHANCE_PORT_TIES, i);
        node->noise = world_random(&fabric->world, CHANCE_TIMESTAMP, i);
        sim_timer_init(&fabric->world.sim, &node->done, finish_frame, node);
    }
}

static void open_nics(struct fabric *fabric, const struct nic_conf *nics, uint32_t nic_count)
{
    for (uint32_t i = 0; i < nic_count; i++) {
        struct node *node = &fabric->nodes[HOST_PORTS_MAX + i];
        struct rnic_setup setup = { nics[i].name, (uint8_t)i, node->is_sender, { forward, node } };

        node->nic = rnic_open(&fabric->world, &setup);
    }
}

static void open_switch(struct fabric *fabric)
{
    fabric->sw = switch_open(&fabric->world, (struct packet_sink){ deliver, fabric });
    for (uint8_t i = 0; i < NODES; i++)
        if (fabric->nodes[i].cabled)
            switch_attach(fabric->sw, i, fabric->nodes[i].is_sender, fabric->nodes[i].number);
}

struct fabric *fabric_open(const struct model_conf *conf, const struct plan *plan,
                           const struct nic_conf *nics, uint32_t nic_count)
{
    struct fabric *fabric = g_new0(struct fabric, 1);

    fabric->addresses = sim_map_new(&fabric->world.sim);
    fabric->world.conf = *conf;
    fabric->world.seed = plan->seed;
    fabric->world.link_bps = plan->link_bps;
    fabric->world.link_delay_ps = ns_to_ps(conf->link_delay_ns);
    fabric->world.noise_ps = ns_to_ps(conf->noise_ns);
    fabric->keeps_bytes = plan->role == ROLE_CP;
    init_nodes(fabric);
    cable_flows(fabric, plan);
    open_nics(fabric, nics, nic_count);
    if (plan->role == ROLE_CP || plan->role == ROLE_E2E)
        open_switch(fabric);
    return fabric;
}

void fabric_close(struct fabric *fabric)
{
    if (!fabric)
        return;
    sim_close(&fabric->world.sim);
    g_free(fabric);
}
