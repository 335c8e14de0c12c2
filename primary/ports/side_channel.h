/*
 * The primary's own way to ARP and neighbour discovery on a port. A flow rule would take those
 * frames from the kernel, and mlx5 cannot match their target; a packet socket gets copies. A port
 * that the kernel does not share is reached by its first queue, and only before stages attach.
 */
#pragma once

#include "primary/ports/port.h"

#define SIDE_FRAME_MAX 256U
#define SIDE_BURST 32 /* vector drivers return nothing to a smaller request */

struct side_channel {
    struct pcap *pcap; /* NULL: by the queue */
    const struct shm_port *port;
    uint32_t next_template;
    uint16_t next, count;
    struct rte_mbuf *burst[SIDE_BURST];
};

/* A close is due even when this fails. */
int side_channel_open(struct side_channel *channel, const struct port *port, struct error *err);
void side_channel_close(struct side_channel *channel);

bool side_channel_send(struct side_channel *channel, const uint8_t *frame, uint32_t bytes);

/* Returns the length of the next frame that came in, or 0 if there is none yet. */
uint32_t side_channel_receive(struct side_channel *channel, uint8_t frame[SIDE_FRAME_MAX]);

/* Until a frame may have come to the packet socket. */
void side_channel_wait(const struct side_channel *channel, int timeout_ms);
