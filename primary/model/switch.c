#include "primary/model/switch.h"

#include <assert.h>

#include "primary/model/arbiter.h"
#include "primary/model/pfc.h"

#define SHARED_FRACTION 8 /* of what is free of a shared buffer, one ingress may hold an eighth */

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

/* One path to a port. */
struct switch_egress {
    struct model_switch *sw;
    struct switch_port *port;
    uint64_t rate_bps, depth_bytes;
    struct packet *on_wire;
    struct wire_time wire_time;
    struct sim_timer done;
    uint64_t detour_ps; /* by which it is longer than the first */
    struct packet_pipe detour;
    struct random marks;
    uint32_t waiting; /* a bit for each class */
    struct arbiter arbiter;
    struct switch_class classes[MODEL_CLASSES];
};

struct switch_port {
    uint32_t group, path_count;
    struct switch_egress *paths[MODEL_PATHS_MAX];
    struct pause_gate gate;
    double loss;
    struct random spray, losses;
    /* Of what came in here: how much is queued, and how much was when the class was paused. */
    uint64_t held_bytes[MODEL_CLASSES], paused_bytes[MODEL_CLASSES];
    struct pauser pauser;
};

struct model_switch {
    struct world *world;
    struct sim *sim;
    struct cp_params params;
    struct packet_sink wire;
    struct packet_pipe arrivals;
    uint32_t senders;
    uint64_t xoff_bytes, headroom_bytes;
    uint64_t held_bytes; /* in all queues */
    struct switch_port *ports[SWITCH_PORTS_MAX];
};

static_assert(sizeof(struct switch_egress) <= SIM_OBJECT_MAX, "an egress must fit");

/* Whether the buffer, as the packet's queue and ingress may use it, has no room for the packet. */
static bool is_full(const struct model_switch *sw, const struct switch_queue *queue,
                    const struct packet *packet)
{
    uint64_t buffer_bytes = sw->params.buffer_bytes;

    if (!sw->world->conf.shared_buffer)
        return queue->depth_bytes + packet->wire_bytes > buffer_bytes;
    return sw->ports[packet->from]->held_bytes[packet_class(&packet->path)] + packet->wire_bytes >
           excess_u64(buffer_bytes, sw->held_bytes) / SHARED_FRACTION;
}

/* A lossless class pauses where another would drop, and drops only beyond its headroom. */
static bool admit(struct model_switch *sw, const struct switch_egress *egress,
                  const struct switch_queue *queue, const struct packet *packet)
{
    struct switch_port *port = sw->ports[packet->from];
    uint32_t class = packet_class(&packet->path);
    uint64_t held_bytes = port->held_bytes[class] + packet->wire_bytes;

    if (!sw->world->conf.pfc || class == PACKET_CNP_CLASS) {
        if (egress->on_wire && is_full(sw, queue, packet))
            return false;
    } else if (port->pauser.paused >> class & 1) {
        if (held_bytes > port->paused_bytes[class] + sw->headroom_bytes)
            return false;
    } else if (held_bytes > sw->xoff_bytes || is_full(sw, queue, packet)) {
        port->paused_bytes[class] = held_bytes;
        pauser_set(&port->pauser, port->pauser.paused | 1U << class);
    }
    port->held_bytes[class] = held_bytes;
    sw->held_bytes += packet->wire_bytes;
    return true;
}

static void release(struct model_switch *sw, const struct packet *packet)
{
    struct switch_port *port = sw->ports[packet->from];
    uint32_t class = packet_class(&packet->path);

    sw->held_bytes -= packet->wire_bytes;
    port->held_bytes[class] -= packet->wire_bytes;
    if (port->pauser.paused && port->held_bytes[class] <= pfc_xon_bytes(port->paused_bytes[class]))
        pauser_set(&port->pauser, port->pauser.paused & ~(1U << class));
}

static void mark(struct switch_egress *egress, struct packet *packet, uint64_t depth_bytes)
{
    const struct cp_params *params = &egress->sw->params;

    if (packet_ecn(packet) == ROCE_NOT_ECT || depth_bytes <= params->kmin_bytes)
        return;
    if (depth_bytes > params->kmax_bytes ||
        random_unit(&egress->marks) * (double)(params->kmax_bytes - params->kmin_bytes) <
            params->pmax * (double)(depth_bytes - params->kmin_bytes))
        packet->path.tos |= ROCE_CE;
}

static struct packet *dequeue(struct switch_egress *egress, uint32_t classes)
{
    bool strict = classes >> PACKET_CNP_CLASS & 1;
    uint32_t index = strict ? PACKET_CNP_CLASS : arbiter_pick(&egress->arbiter, classes);
    struct switch_class *class = &egress->classes[index];
    uint32_t group = arbiter_pick(&class->arbiter, class->waiting);
    struct switch_queue *queue = &class->groups[group];
    struct packet *packet = queue_pop(&queue->packets);

    __builtin_prefetch(queue->packets.head); /* it has been queued for long */
    __builtin_prefetch((const char *)queue->packets.head + SIM_GRAIN_BYTES);
    if (!strict)
        arbiter_charge(&egress->arbiter, packet->wire_bytes);
    arbiter_charge(&class->arbiter, packet->wire_bytes);
    queue->depth_bytes -= packet->wire_bytes;
    egress->depth_bytes -= packet->wire_bytes;
    if (!queue->packets.head)
        class->waiting &= ~(1U << group);
    if (!class->waiting)
        egress->waiting &= ~(1U << index);
    if (egress->sw->params.mark_point == MARK_DEQUEUE)
        mark(egress, packet, queue->depth_bytes);
    release(egress->sw, packet);
    return packet;
}

static void transmit(struct switch_egress *egress)
{
    struct sim *sim = egress->sw->sim;
    uint32_t classes = egress->waiting & ~egress->port->gate.closed;

    if (egress->on_wire || !classes)
        return;
    egress->on_wire = dequeue(egress, classes);
    sim_arm(sim, &egress->done,
            sim->now_ps +
                wire_time_ps(&egress->wire_time, egress->on_wire->wire_bytes, egress->rate_bps));
}

static void follow_gate(void *owner)
{
    struct switch_port *port = owner;

    for (uint32_t i = 0; i < port->path_count; i++)
        transmit(port->paths[i]);
}

static void finish_packet(void *owner)
{
    struct switch_egress *egress = owner;
    struct model_switch *sw = egress->sw;
    struct switch_port *port = egress->port;

    if (port->loss > 0 && random_unit(&port->losses) < port->loss)
        packet_free(sw->sim, egress->on_wire);
    else if (egress->detour_ps)
        packet_pipe_push(&egress->detour, egress->on_wire, sw->sim->now_ps + egress->detour_ps);
    else
        sw->wire.take(sw->wire.owner, egress->on_wire);
    egress->on_wire = NULL;
    transmit(egress);
}

static uint64_t mix_address(const struct roce_ip *ip, uint64_t number)
{
    struct roce_ip_words words = roce_ip_load_words(ip->bytes);

    return random_mix(random_mix(words.high ^ number) ^ words.low);
}

static uint64_t load_bytes(const struct switch_egress *egress)
{
    return egress->depth_bytes + (egress->on_wire != NULL);
}

/* The least loaded path, as adaptive routing chooses; among equals, any. */
static struct switch_egress *spray(struct switch_port *port)
{
    uint64_t first = random_next(&port->spray) % port->path_count;
    struct switch_egress *best = port->paths[first];

    for (uint32_t i = 1; i < port->path_count; i++) {
        struct switch_egress *other = port->paths[(first + i) % port->path_count];

        if (load_bytes(other) < load_bytes(best))
            best = other;
    }
    return best;
}

/* As in hardware, the hash does not depend on the trial: a 5-tuple always takes the same path. */
static struct switch_egress *route(struct model_switch *sw, const struct packet *packet)
{
    struct switch_port *port = sw->ports[packet->to];
    const struct roce_path *path = &packet->path;

    if (port->path_count == 1)
        return port->paths[0];
    if (sw->world->conf.spray)
        return spray(port);
    return port->paths[mix_address(&path->dst_ip, mix_address(&path->src_ip, path->src_port)) %
                       port->path_count];
}

static void enqueue(struct model_switch *sw, struct packet *packet)
{
    struct switch_egress *egress = route(sw, packet);
    uint32_t index = packet_class(&packet->path);
    uint32_t group = sw->params.scheduler == SCHEDULER_VOQ ? sw->ports[packet->from]->group : 0;
    struct switch_queue *queue = &egress->classes[index].groups[group];

    if (!admit(sw, egress, queue, packet)) {
        packet_free(sw->sim, packet);
        return;
    }
    if (sw->params.mark_point == MARK_ENQUEUE)
        mark(egress, packet, queue->depth_bytes);
    queue_push(&queue->packets, &packet->link);
    queue->depth_bytes += packet->wire_bytes;
    egress->depth_bytes += packet->wire_bytes;
    egress->classes[index].waiting |= 1U << group;
    egress->waiting |= 1U << index;
    transmit(egress);
}

static void take_arrival(void *owner, struct packet *packet)
{
    struct model_switch *sw = owner;

    if (packet->kind == PACKET_PAUSE)
        pause_gate_take(&sw->ports[packet->from]->gate, packet);
    else
        enqueue(sw, packet);
}

void switch_arrive(struct model_switch *sw, struct packet *packet)
{
    packet_pipe_push(&sw->arrivals, packet, sw->sim->now_ps + sw->world->link_delay_ps);
}

void switch_attach(struct model_switch *sw, uint8_t index, enum switch_side side, uint32_t number)
{
    struct world *world = sw->world;
    struct switch_port *port = sw->ports[index] = sim_alloc(sw->sim, sizeof(*port));
    bool is_far = side == SWITCH_FAR_RECEIVER;
    uint64_t rate_bps = is_far ? min_u64(sw->params.rate_bps, world->link_bps) : world->link_bps;

    *port = (struct switch_port){
        .group = (uint32_t)(number / max_u64(world->conf.group_ports, 1) % ARBITER_QUEUES),
        .path_count = is_far ? world->conf.paths : 1,
        .loss = is_far ? world->conf.loss : 0,
        .spray = world_random(world, CHANCE_SPRAY, index),
        .losses = world_random(world, CHANCE_LOSS, index),
    };
    pauser_init(&port->pauser, world, sw->wire, index);
    pause_gate_init(&port->gate, world, follow_gate, port);
    for (uint32_t i = 0; i < port->path_count; i++) {
        struct switch_egress *egress = port->paths[i] = sim_alloc(sw->sim, sizeof(*egress));

        *egress = (struct switch_egress){
            .sw = sw,
            .port = port,
            .rate_bps = max_u64(rate_bps / port->path_count, 1),
            .detour_ps = i * world->link_delay_ps / MODEL_PATHS_MAX,
            .marks = world_random(world, CHANCE_MARK, 2U * index + (i << 16)),
            .arbiter.weights = world->conf.weights,
        };
        sim_timer_init(sw->sim, &egress->done, finish_packet, egress);
        packet_pipe_init(&egress->detour, sw->sim, sw->wire);
    }
    sw->senders += side == SWITCH_SENDER;
    if (!sw->params.xoff_bytes)
        sw->xoff_bytes = sw->params.buffer_bytes / max_u64(sw->senders, 1);
}

struct model_switch *switch_open(struct world *world, struct packet_sink wire)
{
    struct model_switch *sw = sim_alloc(&world->sim, sizeof(*sw));
    struct cp_params params = world_params(world, "", &world->trial).cp;

    *sw = (struct model_switch){
        .world = world,
        .sim = &world->sim,
        .params = params,
        .wire = wire,
        .xoff_bytes = params.xoff_bytes,
        .headroom_bytes = params.headroom_bytes == HEADROOM_ENOUGH_BYTES
                              ? pfc_in_flight_bytes(world)
                              : params.headroom_bytes,
    };
    packet_pipe_init(&sw->arrivals, sw->sim, (struct packet_sink){ take_arrival, sw });
    return sw;
}
