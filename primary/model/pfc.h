/* Priority flow control (IEEE 802.1Qbb): the end of a link that pauses, and the end that obeys. */
#pragma once

#include "primary/model/packet.h"
#include "primary/model/world.h"

/* From a frame's last bit, or a post, to the reaction of a NIC or a tester's port. */
#define TURNAROUND_PS (500 * PS_PER_NS)

/* Keeps its peer paused, by repeating each pause before it runs out. */
struct pauser {
    struct world *world;
    struct packet_sink wire;
    struct sim_timer refresh;
    uint8_t peer;   /* the frames' `to` */
    uint8_t paused; /* a bit for each class */
};

/* The classes that the peer has paused. */
struct pause_gate {
    struct world *world;
    struct sim_timer timer;
    void (*changed)(void *owner);
    void *owner;
    uint64_t until_ps[PAUSE_PRIORITIES];
    uint32_t closed; /* a bit for each class */
};

void pauser_init(struct pauser *pauser, struct world *world, struct packet_sink wire, uint8_t peer);

/* Pauses these classes, and resumes the others. */
void pauser_set(struct pauser *pauser, uint32_t classes);

void pause_gate_init(struct pause_gate *gate, struct world *world, void (*changed)(void *),
                     void *owner);

/* A packet_sink for pause frames, whose owner is the gate. */
void pause_gate_take(void *owner, struct packet *packet);

/* The most that a peer which obeys still sends once it has been paused. */
uint64_t pfc_in_flight_bytes(const struct world *world);

/* Where a queue that has paused its peer at `xoff_bytes` resumes it. */
static inline uint64_t pfc_xon_bytes(uint64_t xoff_bytes)
{
    return xoff_bytes * 3 / 4;
}
