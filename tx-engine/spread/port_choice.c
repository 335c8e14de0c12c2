#include "tx-engine/spread/port_choice.h"

#include <math.h>

#define MEMORY_MESSAGES 64.0 /* so one message reads as at most 1/64 of the link */
#define ALIKE_MESSAGES 2.0   /* loads that differ by less are equal */

struct port_loads port_loads_new(uint64_t link_bps, uint64_t largest_message_bytes)
{
    return (struct port_loads){
        .link_bps = link_bps,
        .memory_ps = MEMORY_MESSAGES * (double)largest_message_bytes * 8e12 / (double)link_bps,
    };
}

void port_loads_age(struct port_loads *loads, uint64_t now_ps)
{
    if (now_ps <= loads->at_ps)
        return;

    double kept = exp(-(double)(now_ps - loads->at_ps) / loads->memory_ps);

    /* A load that faded for ever would become a denormal number, which is slow. */
    for (uint32_t port = 0; port < HOST_PORTS_MAX; port++)
        loads->bps[port] = loads->bps[port] < 1e-3 ? 0 : loads->bps[port] * kept;
    loads->at_ps = now_ps;
}

void port_loads_add(struct port_loads *loads, uint32_t port, uint64_t message_bytes)
{
    loads->bps[port] += (double)message_bytes * 8e12 / loads->memory_ps;
    loads->turns[port] = ++loads->turn;
}

void port_loads_join(struct port_loads *loads, uint32_t port)
{
    for (uint32_t other = 0; other < HOST_PORTS_MAX; other++)
        loads->bps[port] = fmax(loads->bps[port], loads->bps[other]);
    loads->turns[port] = ++loads->turn;
}

/* The ports that may still be chosen. */
struct candidates {
    uint32_t count;
    struct candidate {
        uint32_t port, distance;
        double free_bps;
    } list[HOST_PORTS_MAX];
};

/* Keeps those that are no farther and no less free than this, unless that is none. */
static void narrow(struct candidates *open, uint64_t distance, double free_bps)
{
    uint32_t kept = 0;

    for (uint32_t i = 0; i < open->count; i++)
        if (open->list[i].distance <= distance && open->list[i].free_bps >= free_bps)
            open->list[kept++] = open->list[i];
    if (kept)
        open->count = kept;
}

static struct candidate best_of_each(const struct candidates *open)
{
    struct candidate best = open->list[0];

    for (uint32_t i = 1; i < open->count; i++) {
        best.distance = (uint32_t)min_u64(best.distance, open->list[i].distance);
        best.free_bps = fmax(best.free_bps, open->list[i].free_bps);
    }
    return best;
}

int port_choose(const struct port_loads *loads, const struct port_offer offers[HOST_PORTS_MAX],
                uint32_t numa_range)
{
    double link_bps = (double)loads->link_bps;
    struct candidates open = { 0 };

    for (uint32_t port = 0; port < HOST_PORTS_MAX; port++)
        if (offers[port].open)
            open.list[open.count++] =
                (struct candidate){ port, offers[port].distance,
                                    link_bps - offers[port].pinned_bps - loads->bps[port] };
    if (!open.count)
        return -1;
    if (best_of_each(&open).free_bps >= 1) {
        narrow(&open, UINT64_MAX, 1);
        narrow(&open, (uint64_t)best_of_each(&open).distance + numa_range, -INFINITY);
    }
    narrow(&open, UINT64_MAX,
           best_of_each(&open).free_bps - link_bps * ALIKE_MESSAGES / MEMORY_MESSAGES);

    uint32_t chosen = open.list[0].port;

    for (uint32_t i = 1; i < open.count; i++)
        if (loads->turns[open.list[i].port] < loads->turns[chosen])
            chosen = open.list[i].port;
    return (int)chosen;
}
