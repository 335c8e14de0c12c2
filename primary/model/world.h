/* What all parts of the emulated device share during one trial. */
#pragma once

#include "common/config/model.h"
#include "common/shm/model_nic.h"
#include "primary/model/sim.h"

/* What a fault's condition is judged by. */
struct census {
    uint32_t qps, senders, mtu_bytes;
};

struct world_completion {
    struct queue_link link;
    struct nic_completion completion;
};

struct world {
    struct sim sim;
    struct model_conf conf;
    struct census trial;
    uint64_t seed;
    uint64_t link_bps, link_delay_ps, lookahead_ps, noise_ps;
    struct queue completions; /* of struct world_completion, in order of time */
};

/* A frame's time on a link. Most frames are as long as the one before, which spares a division. */
struct wire_time {
    uint32_t wire_bytes;
    uint64_t ps;
};

static inline uint64_t wire_time_ps(struct wire_time *last, uint32_t wire_bytes, uint64_t rate_bps)
{
    if (wire_bytes != last->wire_bytes)
        *last = (struct wire_time){ wire_bytes, ether_wire_ps(wire_bytes, rate_bps) };
    return last->ps;
}

/* Each use of chance has its own stream, so that one setting does not disturb another's draws. */
enum world_chance {
    CHANCE_PORT_TIES,
    CHANCE_NIC_TIES,
    CHANCE_TIMESTAMP,
    CHANCE_REACTION,
    CHANCE_ETS,
    CHANCE_MARK,
    CHANCE_SPRAY,
    CHANCE_LOSS
};

static inline struct random world_random(const struct world *world, enum world_chance chance,
                                         uint32_t index)
{
    /* The top bit keeps these streams apart from the tester's, which have the same seed. */
    return random_stream(world->seed, UINT64_C(1) << 63 | (uint64_t)chance << 32 | index);
}

/* The parameters of a device that sees `census`. The switch's name is "". */
struct device_params world_params(const struct world *world, const char *device,
                                  const struct census *census);

/* Queues a completion, dated now. */
void world_complete(struct world *world, struct nic_completion completion);
