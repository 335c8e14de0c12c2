#include "primary/model/switch.h"

#include <assert.h>

#include "primary/model/arbiter.h"
#include "primary/model/rnic.h"

#define PATHS_MAX MODEL_PATHS_MAX
#define PAUSE_QUANTA UINT16_MAX

struct switch_queue {
    struct queue packets;
    uint64_t depth_bytes;
};

/* As a FIFO it uses only the first group. */
struct switch_class {
    uint32_t waiting; /* a bit for each group */
    struct arbiter arbiter;
    struct switch_queue groups[ARBITER_QUEUES];
};

struct switch_egress {
    struct model_switch *sw;
    uint64_t rate_bps;
    struct packet *on_wire;
    struct sim_timer done;
    struct random marks;
    uint32_t waiting; /* a bit for each class */
    struct arbiter arbiter;
    struct switch_class classes[MODEL_CLASSES];
};

struct switch_port {
    struct model_switch *sw;
    uint32_t group, path_count;
    struct switch_egress *paths[PATHS_MAX];
    uint64_t held_bytes[MODEL_CLASSES]; /* of what came in here */
    uint8_t paused;                     /* a bit for each class */
    struct sim_timer refresh;
};

struct model_switch {
    struct world *world;
    struct sim *sim;
    const struct cp_params *params;
    struct packet_sink wire;
    struct packet_pipe arrivals;
    uint32_t senders;
    uint64_t pause_bytes; /* a port is paused once it has this much queued in one class */
    struct switch_port ports[SWITCH_PORTS_MAX];
};

static_assert(sizeof(struct switch_egress) <= SIM_OBJECT_MAX, "an egress must fit");
static_assert(sizeof(struct model_switch) <= SIM_OBJECT_MAX, "the switch must fit");

/* Tells the port's peer the state of the `classes`, and repeats that before a pause runs out. */
static void send_pause(struct switch_port *port, uint8_t classes)
{
    struct model_switch *sw = port->sw;
    struct pause_frame pause = { .enabled = classes | port->paused };
    struct packet *packet;

    for (uint32_t i = 0; i < MODEL_CLASSES; i++)
        pause.quanta[i] = port->paused >> i & 1 ? PAUSE_QUANTA : 0;
    if (port->paused)
        sim_arm(sw->sim, &port->refresh,
                sw->sim->now_ps + packet_pause_ps(PAUSE_QUANTA / 2, sw->world->link_bps));
    else
        sim_cancel(sw->sim, &port->refresh);
    packet = packet_from_pause(sw->sim, &pause);
    packet->to = (uint8_t)(port - sw->ports);
    sw->wire.take(sw->wire.owner, packet);
}

static void refresh_pause(void *owner)
{
    send_pause(owner, 0);
}

static void control_flow(struct model_switch *sw, const struct packet *packet, bool entering)
{
    struct switch_port *port = &sw->ports[packet->from];
    uint32_t class = packet_class(&packet->path);
    uint64_t *held_bytes = &port->held_bytes[class];
    uint8_t bit = (uint8_t)(1U << class);

    if (!sw->world->conf.pfc)
        return;
    *held_bytes = entering ? *held_bytes + packet->wire_bytes : *held_bytes - packet->wire_bytes;
    if (port->paused & bit ? *held_bytes <= sw->pause_bytes * 3 / 4
                           : *held_bytes > sw->pause_bytes) {
        port->paused ^= bit;
        send_pause(port, bit);
    }
}

static void mark(struct switch_egress *egress, struct packet *packet, uint64_t depth_bytes)
{
    const struct cp_params *params = egress->sw->params;

    if (packet_ecn(packet) == ROCE_NOT_ECT || depth_bytes <= params->kmin_bytes)
        return;
    if (depth_bytes > params->kmax_bytes ||
        random_unit(&egress->marks) * (double)(params->kmax_bytes - params->kmin_bytes) <
            params->pmax * (double)(depth_bytes - params->kmin_bytes))
        packet->path.tos |= ROCE_CE;
}

static struct packet *dequeue(struct switch_egress *egress)
{
    bool strict = egress->waiting >> PACKET_CNP_CLASS & 1;
    uint32_t index = strict ? PACKET_CNP_CLASS : arbiter_pick(&egress->arbiter, egress->waiting);
    struct switch_class *class = &egress->classes[index];
    uint32_t group = arbiter_pick(&class->arbiter, class->waiting);
    struct switch_queue *queue = &class->groups[group];
    struct packet *packet = queue_pop(&queue->packets);

    if (!strict)
        arbiter_charge(&egress->arbiter, packet->wire_bytes);
    arbiter_charge(&class->arbiter, packet->wire_bytes);
    queue->depth_bytes -= packet->wire_bytes;
    if (!queue->packets.head)
        class->waiting &= ~(1U << group);
    if (!class->waiting)
        egress->waiting &= ~(1U << index);
    if (egress->sw->params->mark_point == MARK_DEQUEUE)
        mark(egress, packet, queue->depth_bytes);
    control_flow(egress->sw, packet, false);
    return packet;
}

static void transmit(struct switch_egress *egress)
{
    struct sim *sim = egress->sw->sim;

    if (egress->on_wire || !egress->waiting)
        return;
    egress->on_wire = dequeue(egress);
    sim_arm(sim, &egress->done,
            sim->now_ps + ether_wire_ps(egress->on_wire->wire_bytes, egress->rate_bps));
}

static void finish_packet(void *owner)
{
    struct switch_egress *egress = owner;

    egress->sw->wire.take(egress->sw->wire.owner, egress->on_wire);
    egress->on_wire = NULL;
    transmit(egress);
}

static uint64_t mix_address(const struct roce_ip *ip, uint64_t number)
{
    struct roce_ip_words words = roce_ip_load_words(ip->bytes);

    return random_mix(random_mix(words.high ^ number) ^ words.low);
}

/* As in hardware, the hash does not depend on the trial: a 5-tuple always takes the same path. */
static struct switch_egress *route(struct model_switch *sw, const struct packet *packet)
{
    const struct switch_port *port = &sw->ports[packet->to];
    const struct roce_path *path = &packet->path;

    if (port->path_count == 1)
        return port->paths[0];
    return port->paths[mix_address(&path->dst_ip, mix_address(&path->src_ip, path->src_port)) %
                       port->path_count];
}

static void enqueue(void *owner, struct packet *packet)
{
    struct model_switch *sw = owner;
    struct switch_egress *egress = route(sw, packet);
    uint32_t index = packet_class(&packet->path);
    uint32_t group = sw->params->scheduler == SCHEDULER_VOQ ? sw->ports[packet->from].group : 0;
    struct switch_queue *queue = &egress->classes[index].groups[group];

    if (egress->on_wire && queue->depth_bytes + packet->wire_bytes > sw->params->buffer_bytes) {
        packet_free(sw->sim, packet);
        return;
    }
    if (sw->params->mark_point == MARK_ENQUEUE)
        mark(egress, packet, queue->depth_bytes);
    queue_push(&queue->packets, &packet->link);
    queue->depth_bytes += packet->wire_bytes;
    egress->classes[index].waiting |= 1U << group;
    egress->waiting |= 1U << index;
    control_flow(sw, packet, true);
    transmit(egress);
}

void switch_arrive(struct model_switch *sw, struct packet *packet)
{
    packet_pipe_push(&sw->arrivals, packet, sw->sim->now_ps + sw->world->link_delay_ps);
}

/* Each sender gets an equal part of the buffer, less what may still come after a pause. */
static uint64_t pause_threshold_bytes(const struct model_switch *sw)
{
    const struct world *world = sw->world;
    double reaction_ps = (double)(2 * world->link_delay_ps + RNIC_TURNAROUND_PS);
    uint64_t headroom_bytes =
        (uint64_t)(reaction_ps * (double)world->link_bps / 8e12) + 4 * ROCE_FRAME_MAX;
    uint64_t part_bytes = sw->params->buffer_bytes / max_u64(sw->senders, 1);

    return max_u64(part_bytes, headroom_bytes + ROCE_FRAME_MAX) - headroom_bytes;
}

void switch_attach(struct model_switch *sw, uint8_t index, bool is_sender, uint32_t number)
{
    const struct world *world = sw->world;
    struct switch_port *port = &sw->ports[index];
    uint64_t rate_bps = is_sender ? world->link_bps : sw->params->rate_bps;

    port->sw = sw;
    port->group = (uint32_t)(number / max_u64(world->conf.group_ports, 1) % ARBITER_QUEUES);
    port->path_count = is_sender ? 1 : world->conf.paths;
    sim_timer_init(sw->sim, &port->refresh, refresh_pause, port);
    for (uint32_t i = 0; i < port->path_count; i++) {
        struct switch_egress *egress = port->paths[i] = sim_alloc(sw->sim, sizeof(*egress));

        *egress = (struct switch_egress){
            .sw = sw,
            .rate_bps = min_u64(rate_bps, world->link_bps) / port->path_count,
            .marks = world_random(world, CHANCE_MARK, 2U * index + (i << 16)),
            .arbiter.weights = world->conf.weights,
        };
        sim_timer_init(sw->sim, &egress->done, finish_packet, egress);
    }
    sw->senders += is_sender;
    sw->pause_bytes = pause_threshold_bytes(sw);
}

struct model_switch *switch_open(struct world *world, struct packet_sink wire)
{
    struct model_switch *sw = sim_alloc(&world->sim, sizeof(*sw));

    *sw = (struct model_switch){
        .world = world,
        .sim = &world->sim,
        .params = &world_params(world, "", &world->trial)->cp,
        .wire = wire,
    };
    packet_pipe_init(&sw->arrivals, sw->sim, (struct packet_sink){ enqueue, sw });
    return sw;
}
