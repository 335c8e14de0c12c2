#include "primary/model/pfc.h"

#define PAUSE_QUANTA UINT16_MAX

static void send_pause(struct pauser *pauser, uint8_t resumed)
{
    struct sim *sim = &pauser->world->sim;
    struct pause_frame pause = { .enabled = resumed | pauser->paused };
    struct packet *packet;

    for (uint32_t i = 0; i < PAUSE_PRIORITIES; i++)
        pause.quanta[i] = pauser->paused >> i & 1 ? PAUSE_QUANTA : 0;
    if (pauser->paused)
        sim_arm(sim, &pauser->refresh,
                sim->now_ps + packet_pause_ps(PAUSE_QUANTA / 2, pauser->world->link_bps));
    else
        sim_cancel(sim, &pauser->refresh);
    packet = packet_from_pause(sim, &pause);
    packet->to = pauser->peer;
    pauser->wire.take(pauser->wire.owner, packet);
}

static void refresh_pause(void *owner)
{
    send_pause(owner, 0);
}

void pauser_init(struct pauser *pauser, struct world *world, struct packet_sink wire, uint8_t peer)
{
    *pauser = (struct pauser){ .world = world, .wire = wire, .peer = peer };
    sim_timer_init(&world->sim, &pauser->refresh, refresh_pause, pauser);
}

void pauser_set(struct pauser *pauser, uint32_t classes)
{
    uint8_t before = pauser->paused;

    pauser->paused = (uint8_t)classes;
    if (pauser->paused != before)
        send_pause(pauser, before);
}

static void update_gate(void *owner)
{
    struct pause_gate *gate = owner;
    struct sim *sim = &gate->world->sim;
    uint64_t next_ps = TIME_NEVER;

    gate->closed = 0;
    for (uint32_t i = 0; i < PAUSE_PRIORITIES; i++) {
        if (gate->until_ps[i] <= sim->now_ps)
            continue;
        gate->closed |= 1U << i;
        next_ps = min_u64(next_ps, gate->until_ps[i]);
    }
    if (gate->closed)
        sim_arm(sim, &gate->timer, next_ps);
    else
        sim_cancel(sim, &gate->timer);
    gate->changed(gate->owner);
}

void pause_gate_init(struct pause_gate *gate, struct world *world, void (*changed)(void *),
                     void *owner)
{
    *gate = (struct pause_gate){ .world = world, .changed = changed, .owner = owner };
    sim_timer_init(&world->sim, &gate->timer, update_gate, gate);
}

void pause_gate_take(void *owner, struct packet *packet)
{
    struct pause_gate *gate = owner;
    struct world *world = gate->world;

    for (uint32_t i = 0; i < PAUSE_PRIORITIES; i++)
        if (packet->pause.enabled >> i & 1)
            gate->until_ps[i] =
                world->sim.now_ps + packet_pause_ps(packet->pause.quanta[i], world->link_bps);
    packet_free(&world->sim, packet);
    update_gate(gate);
}

/* Both ways of the link, the reaction, and the frames that were under way at either end. */
uint64_t pfc_in_flight_bytes(const struct world *world)
{
    double reaction_ps = (double)(2 * world->link_delay_ps + TURNAROUND_PS);

    return (uint64_t)(reaction_ps * (double)world->link_bps / 8e12) + 4 * ROCE_FRAME_MAX;
}
