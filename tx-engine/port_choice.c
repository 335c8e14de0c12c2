#include "tx-engine/port_choice.h"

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

/* The ports still in the running. */
struct field {
    uint32_t count;
    struct entrant {
        uint32_t port, distance;
        double free_bps;
    } entrants[HOST_PORTS_MAX];
};

/* Keeps those that are no farther and no less free than this, unless that is none. */
static void narrow(struct field *field, uint64_t distance, double free_bps)
{
    uint32_t kept = 0;

    for (uint32_t i = 0; i < field->count; i++)
        if (field->entrants[i].distance <= distance && field->entrants[i].free_bps >= free_bps)
            field->entrants[kept++] = field->entrants[i];
    if (kept)
        field->count = kept;
}

static struct entrant best_of_each(const struct field *field)
{
    struct entrant best = field->entrants[0];

    for (uint32_t i = 1; i < field->count; i++) {
        best.distance = (uint32_t)min_u64(best.distance, field->entrants[i].distance);
        best.free_bps = fmax(best.free_bps, field->entrants[i].free_bps);
    }
    return best;
}

int port_choose(const struct port_loads *loads, const struct port_offer offers[HOST_PORTS_MAX],
                uint32_t numa_range)
{
    double link_bps = (double)loads->link_bps;
    struct field field = { 0 };

    for (uint32_t port = 0; port < HOST_PORTS_MAX; port++)
        if (offers[port].open)
            field.entrants[field.count++] =
                (struct entrant){ port, offers[port].distance,
                                  link_bps - offers[port].pinned_bps - loads->bps[port] };
    if (!field.count)
        return -1;
    if (best_of_each(&field).free_bps >= 1) {
        narrow(&field, UINT64_MAX, 1);
        narrow(&field, (uint64_t)best_of_each(&field).distance + numa_range, -INFINITY);
    }
    narrow(&field, UINT64_MAX,
           best_of_each(&field).free_bps - link_bps * ALIKE_MESSAGES / MEMORY_MESSAGES);

    uint32_t chosen = field.entrants[0].port;

    for (uint32_t i = 1; i < field.count; i++)
        if (loads->turns[field.entrants[i].port] < loads->turns[chosen])
            chosen = field.entrants[i].port;
    return (int)chosen;
}
