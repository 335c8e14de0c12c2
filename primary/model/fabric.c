#include "primary/model/fabric.h"

#include <assert.h>

#include "common/util/aligned.h"
#include "primary/model/rnic.h"
#include "primary/model/switch.h"
#include "primary/model/tester_port.h"

static_assert(FABRIC_NODES <= SWITCH_PORTS_MAX, "every node needs a port of the switch");

/* What a cable ends at. */
struct node {
    struct fabric *fabric;
    uint8_t index;
    bool cabled, is_sender, has_tap;
    uint16_t number;
    uint64_t arrived_ps; /* the last bit of the last frame sent to it */
    struct wire_time wire_time;
    struct rnic *nic;
    const struct address *last_to; /* of the last packet that it sent */
    struct link_counts counts;
    struct packet_pipe tapped; /* what is on its way to a NIC that has a tap */
};

struct address {
    struct roce_ip ip;
    uint8_t node, lane;
    bool splits; /* its QPs lie on several lanes */
};

struct fabric {
    struct world world;
    struct model_switch *sw; /* NULL: the nodes are cabled straight to each other */
    struct frame_memo *memo; /* NULL: frames return to the tester, and so keep their bytes */
    uint32_t port_count;
    uint32_t cut;          /* a bit for each node whose cable is out */
    GHashTable *lanes;     /* a uint8_t for each QP that is not on its address's lane */
    GHashTable *addresses; /* of struct address */
    struct fabric_tap tap;
    struct node nodes[FABRIC_NODES];
    struct tester_port ports[HOST_PORTS_MAX];
    uint64_t reading_ps[LANES_MAX];
};

static bool exceeds_path_mtu(const struct world *world, const struct packet *packet)
{
    uint32_t mtu_bytes = world->conf.path_mtu_bytes;

    return mtu_bytes && packet->kind == PACKET_ROCE && packet->header.payload_bytes > mtu_bytes;
}

/* The last link. Frames from several sources merge onto it in order, with no loss. */
static void deliver(void *owner, struct packet *packet)
{
    struct fabric *fabric = owner;
    const struct world *world = &fabric->world;
    struct node *node = &fabric->nodes[packet->to];

    if (fabric->cut >> packet->to & 1 || exceeds_path_mtu(world, packet)) {
        packet_free(&fabric->world.sim, packet);
        return;
    }
    node->arrived_ps = max_u64(
        world->sim.now_ps + world->link_delay_ps,
        node->arrived_ps + wire_time_ps(&node->wire_time, packet->wire_bytes, world->link_bps));
    counts_add_packet(node->counts.rx, packet, node->arrived_ps, world->link_bps);
    if (!node->nic)
        tester_port_arrive(&fabric->ports[packet->to], packet, node->arrived_ps);
    else if (node->has_tap)
        packet_pipe_push(&node->tapped, packet, node->arrived_ps);
    else
        rnic_arrive(node->nic, packet, node->arrived_ps);
}

static void show_tap(const struct node *node, const struct packet *packet, bool sent)
{
    const struct fabric *fabric = node->fabric;

    fabric->tap.see(fabric->tap.owner, node->index - HOST_PORTS_MAX, packet, sent,
                    fabric->world.sim.now_ps);
}

static void pass_tap(void *owner, struct packet *packet)
{
    struct node *node = owner;

    show_tap(node, packet, false);
    rnic_arrive(node->nic, packet, node->fabric->world.sim.now_ps);
}

/* With no switch between them, the tester's pause reaches every NIC. */
static void pause_nics(struct fabric *fabric, const struct pause_frame *pause)
{
    for (uint8_t i = HOST_PORTS_MAX; i < FABRIC_NODES; i++) {
        if (!fabric->nodes[i].cabled)
            continue;

        struct packet *packet = packet_from_pause(&fabric->world.sim, pause);

        packet->to = i;
        deliver(fabric, packet);
    }
}

/* A pause goes no further than the link's other end. */
static void forward_pause(struct fabric *fabric, struct packet *packet)
{
    if (fabric->world.conf.pfc) {
        switch_arrive(fabric->sw, packet);
        return;
    }
    if (!fabric->sw)
        pause_nics(fabric, &packet->pause);
    packet_free(&fabric->world.sim, packet);
}

/* Most packets go where the last one went, and that spares the look-up. */
static const struct address *find_destination(struct node *from, const struct roce_ip *ip)
{
    if (!from->last_to || !roce_ip_equal(&from->last_to->ip, ip))
        from->last_to = sim_map_find(from->fabric->addresses, ip, 0);
    return from->last_to;
}

static uint8_t lane_of(const struct fabric *fabric, const struct address *to,
                       const struct packet *packet)
{
    const uint8_t *lane =
        to->splits ? sim_map_find(fabric->lanes, &to->ip, packet->header.dest_qp) : NULL;

    return lane ? *lane : to->lane;
}

/* Takes a packet whose last bit has just left a node. */
static void forward(void *owner, struct packet *packet)
{
    struct node *from = owner;
    struct fabric *fabric = from->fabric;
    const struct world *world = &fabric->world;
    bool passes = from->cabled && !world->conf.silent && !(fabric->cut >> from->index & 1);
    const struct address *to = NULL;

    packet->from = from->index;
    counts_add_packet(from->counts.tx, packet, world->sim.now_ps, world->link_bps);
    if (from->has_tap)
        show_tap(from, packet, true);
    if (passes && packet->kind == PACKET_PAUSE && (from->nic || world->conf.tester.pause_frames)) {
        forward_pause(fabric, packet);
        return;
    }
    if (passes && packet->kind == PACKET_ROCE)
        to = find_destination(from, &packet->path.dst_ip);
    if (!to || (to->node < HOST_PORTS_MAX && !from->nic && !packet->kept_bytes)) {
        packet_free(&fabric->world.sim, packet);
        return;
    }
    packet->to = to->node;
    packet->lane = lane_of(fabric, to, packet);
    if (fabric->sw)
        switch_arrive(fabric->sw, packet);
    else
        deliver(fabric, packet);
}

void fabric_send(struct fabric *fabric, uint32_t port, uint32_t lane, const uint8_t *frame,
                 uint32_t frame_bytes, uint64_t start_ns, uint8_t *unread_left)
{
    tester_port_send(
        &fabric->ports[port], lane,
        packet_from_frame(&fabric->world.sim, frame, frame_bytes, fabric->memo, unread_left),
        ns_to_ps(start_ns));
}

struct lane_backlog fabric_backlog(const struct fabric *fabric, uint32_t lane)
{
    struct lane_backlog worst = { 0 };
    uint64_t now_ps = fabric->world.sim.now_ps;

    for (uint32_t i = 0; i < fabric->port_count; i++) {
        const struct packet *first = queue_peek(&fabric->ports[i].lanes[lane]);

        if (!first || first->time_ps >= now_ps)
            continue;
        worst.overdue_ns = max_u64(worst.overdue_ns, ps_to_ns(now_ps - first->time_ps));
        worst.frames = max_u64(worst.frames, fabric->ports[i].queued[lane]);
    }
    return worst;
}

uint64_t fabric_take_missed(struct fabric *fabric, uint32_t port)
{
    uint64_t missed = fabric->ports[port].missed;

    fabric->ports[port].missed = 0;
    return missed;
}

bool fabric_count(const struct fabric *fabric, uint32_t node, struct link_counts *sum)
{
    counts_sum(sum, &fabric->nodes[node].counts, fabric->world.sim.now_ps);
    return fabric->nodes[node].cabled;
}

void fabric_tap(struct fabric *fabric, uint32_t nics, struct fabric_tap tap)
{
    fabric->tap = tap;
    for (uint32_t i = 0; i < HOST_NICS_MAX; i++)
        fabric->nodes[HOST_PORTS_MAX + i].has_tap = nics >> i & 1;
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
    const struct tester_port *own = &fabric->ports[port];
    const struct world *world = &fabric->world;

    return tester_port_ready_ps(own) - world->lookahead_ps < world->sim.now_ps
               ? queue_peek(&own->received)
               : NULL;
}

void fabric_drop_frame(struct fabric *fabric, uint32_t port)
{
    packet_free(&fabric->world.sim, queue_pop(&fabric->ports[port].received));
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
        uint64_t ready_ps = tester_port_ready_ps(&fabric->ports[port]);

        if (ready_ps != TIME_NEVER)
            wake_ps = min_u64(wake_ps, ready_ps - world->lookahead_ps);
    }
    return ps_to_ns(max_u64(wake_ps, world->sim.now_ps));
}

static void cable_end(struct fabric *fabric, const struct plan_end *end, bool is_sender)
{
    struct node *node = &fabric->nodes[end->device + (end->emulated ? 0 : HOST_PORTS_MAX)];
    struct address *address =
        sim_map_obtain(&fabric->world.sim, fabric->addresses, &end->ip, 0, sizeof(*address));

    if (!roce_ip_is_set(&address->ip))
        *address = (struct address){ end->ip, node->index, end->lane, false };
    if (end->lane != address->lane) {
        address->splits = true;
        *(uint8_t *)sim_map_obtain(&fabric->world.sim, fabric->lanes, &end->ip, end->binding.qpn,
                                   1) = end->lane;
    }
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
    for (uint8_t i = 0; i < FABRIC_NODES; i++) {
        struct node *node = &fabric->nodes[i];

        node->fabric = fabric;
        node->index = i;
        if (i < HOST_PORTS_MAX)
            tester_port_init(&fabric->ports[i], &fabric->world, i,
                             (struct packet_sink){ forward, node }, fabric->reading_ps);
        else
            packet_pipe_init(&node->tapped, &fabric->world.sim,
                             (struct packet_sink){ pass_tap, node });
    }
}

static void open_nics(struct fabric *fabric, const struct nic_conf *nics, uint32_t nic_count)
{
    for (uint32_t i = 0; i < nic_count; i++) {
        struct node *node = &fabric->nodes[HOST_PORTS_MAX + i];
        struct rnic_setup setup = {
            nics[i].name, (uint8_t)i, node->is_sender, { forward, node }, &node->counts
        };

        node->nic = rnic_open(&fabric->world, &setup);
    }
}

static void open_switch(struct fabric *fabric, enum switch_side receivers)
{
    fabric->sw = switch_open(&fabric->world, (struct packet_sink){ deliver, fabric });
    for (uint8_t i = 0; i < FABRIC_NODES; i++)
        if (fabric->nodes[i].cabled)
            switch_attach(fabric->sw, i, fabric->nodes[i].is_sender ? SWITCH_SENDER : receivers,
                          fabric->nodes[i].number);
}

struct fabric *fabric_open(const struct model_conf *conf, const struct plan *plan,
                           const struct nic_conf *nics, uint32_t nic_count)
{
    struct fabric *fabric = g_new0(struct fabric, 1);

    fabric->lanes = sim_map_new(&fabric->world.sim);
    fabric->addresses = sim_map_new(&fabric->world.sim);
    fabric->world.conf = *conf;
    fabric->world.conf.exceptions =
        g_memdup2(conf->exceptions, conf->exception_count * sizeof(*conf->exceptions));
    fabric->world.seed = plan->seed;
    fabric->world.link_bps = plan->link_bps;
    fabric->world.link_delay_ps = ns_to_ps(conf->link_delay_ns);
    fabric->world.lookahead_ps = ns_to_ps(model_lookahead_ns(conf, plan->link_bps));
    fabric->world.noise_ps = ns_to_ps(conf->noise_ns);
    if (plan->role != ROLE_CP) {
        fabric->memo = aligned_new_lines(sizeof(*fabric->memo));
        fabric->memo->payload_bytes = plan->mtu_bytes;
    }
    init_nodes(fabric);
    cable_flows(fabric, plan);
    open_nics(fabric, nics, nic_count);
    if (plan->role == ROLE_CP || plan->role == ROLE_E2E)
        open_switch(fabric, SWITCH_FAR_RECEIVER);
    else if (conf->pfc)
        open_switch(fabric, SWITCH_NEAR_RECEIVER);
    return fabric;
}

void fabric_close(struct fabric *fabric)
{
    if (!fabric)
        return;
    sim_close(&fabric->world.sim);
    g_free(fabric->world.conf.exceptions);
    free(fabric->memo);
    g_free(fabric);
}
