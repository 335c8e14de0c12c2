/* The model's side of one of the tester's ports: a NIC with a queue each way for each lane. */
#pragma once

#include "common/config/testbed.h"
#include "primary/model/pfc.h"

struct tester_port {
    struct world *world;
    struct packet_sink wire; /* takes each frame as its last bit leaves */

    struct queue lanes[LANES_MAX];
    uint32_t queued[LANES_MAX]; /* frames */
    uint64_t due_ps[LANES_MAX]; /* when the last of them should end */
    uint32_t busy_lanes;        /* a bit for each that has any */
    uint32_t next_lane;         /* whose first frame leaves next, at start_ps */
    uint64_t start_ps, sent_ps;
    struct wire_time wire_time;
    struct sim_timer done;
    struct random ties;
    struct packet_pipe pauses;
    struct pause_gate gate;

    struct queue received;
    uint64_t stamped_ps;
    uint64_t *reading_ps; /* by lane, for all ports: until when rx is busy with earlier frames */
    uint64_t missed;      /* frames that found their lane's queue full */
    struct random noise;
};

void tester_port_init(struct tester_port *port, struct world *world, uint32_t index,
                      struct packet_sink wire, uint64_t reading_ps[LANES_MAX]);

/* Queues a frame, to start no sooner than `start_ps`, nor than now. With 0 it follows
 * the last frame of its lane. */
void tester_port_send(struct tester_port *port, uint32_t lane, struct packet *packet,
                      uint64_t start_ps);

/* Takes a frame whose last bit arrives at `arrival_ps`. Calls come in order of that time. */
void tester_port_arrive(struct tester_port *port, struct packet *packet, uint64_t arrival_ps);

/* When rx gets to the first frame of `received`, or TIME_NEVER. */
static inline uint64_t tester_port_ready_ps(const struct tester_port *port)
{
    const struct packet *packet = queue_peek(&port->received);

    return packet ? packet->time_ps + ns_to_ps(packet->unread_ns) : TIME_NEVER;
}
