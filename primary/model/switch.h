/* The emulated switch: store and forward, with a queue for each egress, class and ingress group. */
#pragma once

#include "primary/model/packet.h"
#include "primary/model/world.h"

#define SWITCH_PORTS_MAX 32U

struct model_switch;

enum switch_side {
    SWITCH_SENDER,
    SWITCH_NEAR_RECEIVER, /* reached at the link's rate, over one sound path */
    SWITCH_FAR_RECEIVER,  /* reached at cp.rate, over model.switch.paths */
};

/* `wire` takes each packet as its last bit leaves. */
struct model_switch *switch_open(struct world *world, struct packet_sink wire);

/* Cables a port. `number` is its place among the senders, or among the receivers. */
void switch_attach(struct model_switch *sw, uint8_t port, enum switch_side side, uint32_t number);

/* Takes a packet for port `packet->to` whose last bit leaves port `packet->from`'s peer now. */
void switch_arrive(struct model_switch *sw, struct packet *packet);
