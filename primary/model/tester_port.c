#include "primary/model/tester_port.h"

#define RX_QUEUE_FRAMES 4096U

static bool is_sending(const struct tester_port *port)
{
    return sim_is_armed(&port->done) && port->start_ps < port->world->sim.now_ps;
}

/*
 * Picks the earliest frame that heads a lane and is not paused. Until that has started, a lane may
 * still bring an earlier one; after that none can, since none is queued for a time that has passed.
 */
static void schedule(struct tester_port *port)
{
    struct world *world = port->world;
    const struct packet *first = NULL;

    for (uint32_t left = port->busy_lanes; left; left &= left - 1) {
        uint32_t lane = (uint32_t)__builtin_ctz(left);
        const struct packet *packet = queue_peek(&port->lanes[lane]);

        if (!(port->gate.closed >> packet_priority(packet) & 1) &&
            (!first || packet->time_ps < first->time_ps)) {
            first = packet;
            port->next_lane = lane;
        }
    }
    if (!first) {
        sim_cancel(&world->sim, &port->done);
        return;
    }
    port->start_ps = max_u64(first->time_ps, port->sent_ps);
    sim_arm(&world->sim, &port->done,
            port->start_ps + wire_time_ps(&port->wire_time, first->wire_bytes, world->link_bps));
}

static void finish_frame(void *owner)
{
    struct tester_port *port = owner;
    uint32_t lane = port->next_lane;

    port->sent_ps = port->world->sim.now_ps;
    if (!--port->queued[lane])
        port->busy_lanes &= ~(1U << lane);
    port->wire.take(port->wire.owner, queue_pop(&port->lanes[lane]));
    sim_shuffle(&port->done, &port->ties);
    schedule(port);
}

static void follow_gate(void *owner)
{
    struct tester_port *port = owner;

    if (is_sending(port))
        return;
    port->sent_ps = port->world->sim.now_ps;
    schedule(port);
}

void tester_port_send(struct tester_port *port, uint32_t lane, struct packet *packet,
                      uint64_t start_ps)
{
    uint64_t tick_ps = ns_to_ps(port->world->conf.tester.tick_ns);

    packet->time_ps = max_u64(start_ps ? start_ps : port->due_ps[lane], port->world->sim.now_ps);
    if (tick_ps && start_ps)
        packet->time_ps = (packet->time_ps + tick_ps - 1) / tick_ps * tick_ps;
    port->due_ps[lane] = max_u64(packet->time_ps, port->due_ps[lane]) +
                         wire_time_ps(&port->wire_time, packet->wire_bytes, port->world->link_bps);
    queue_push(&port->lanes[lane], &packet->link);
    port->busy_lanes |= 1U << lane;
    if (!port->queued[lane]++ && !is_sending(port))
        schedule(port);
}

/* A lane reads model.tester.max_pps frames a second. False if its queue has no room for one. */
static bool wait_for_lane(struct tester_port *port, struct packet *packet)
{
    uint64_t frame_ps = NS_PER_S * PS_PER_NS / port->world->conf.tester.max_pps;
    uint64_t *reading_ps = &port->reading_ps[packet->lane];
    uint64_t wait_ps = excess_u64(*reading_ps, packet->time_ps);

    if (wait_ps >= RX_QUEUE_FRAMES * frame_ps)
        return false;
    *reading_ps = packet->time_ps + wait_ps + frame_ps;
    packet->unread_ns = (uint32_t)ps_to_ns(wait_ps);
    return true;
}

void tester_port_arrive(struct tester_port *port, struct packet *packet, uint64_t arrival_ps)
{
    struct world *world = port->world;

    if (packet->kind == PACKET_PAUSE) {
        struct packet *copy =
            world->conf.tester.pause_frames ? packet_from_pause(&world->sim, &packet->pause) : NULL;

        packet_pipe_push(&port->pauses, packet, arrival_ps + TURNAROUND_PS);
        if (!(packet = copy))
            return;
    }
    packet->time_ps = arrival_ps;
    packet->unread_ns = 0;
    if (world->conf.tester.max_pps && !wait_for_lane(port, packet)) {
        port->missed++;
        packet_free(&world->sim, packet);
        return;
    }
    packet->time_ps = port->stamped_ps =
        max_u64(port->stamped_ps, arrival_ps + sim_jitter_ps(&port->noise, world->noise_ps));
    queue_push(&port->received, &packet->link);
}

void tester_port_init(struct tester_port *port, struct world *world, uint32_t index,
                      struct packet_sink wire, uint64_t reading_ps[LANES_MAX])
{
    *port = (struct tester_port){
        .world = world,
        .wire = wire,
        .ties = world_random(world, CHANCE_PORT_TIES, index),
        .noise = world_random(world, CHANCE_TIMESTAMP, index),
    };
    port->reading_ps = reading_ps;
    sim_timer_init(&world->sim, &port->done, finish_frame, port);
    pause_gate_init(&port->gate, world, follow_gate, port);
    packet_pipe_init(&port->pauses, &world->sim,
                     (struct packet_sink){ pause_gate_take, &port->gate });
}
