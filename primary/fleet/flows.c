/*
 * What becomes of flows that run at once. Those that meet on a link share it equally and queue
 * behind each other. RC hides loss, which shows in the resend count and, under go-back-N, in the
 * rate.
 */
#include <math.h>

#include "primary/fleet/fabric.h"

#define NIC_NS 1500.0  /* a host's and its NIC's part of a round trip, at each end */
#define QUEUE_NS 20e3  /* for each other flow on its narrowest link */
#define TIMEOUT_NS 4e6 /* when a resend is lost too */
#define TRACES_ANSWERED 0.8

struct path {
    double rate_bps, passes, delay_ns;
    uint32_t sharers;
};

static double normal(struct random *random)
{
    return sqrt(-2 * log(1 - random_unit(random))) * cos(2 * M_PI * random_unit(random));
}

static uint64_t poisson(struct random *random, double mean)
{
    uint64_t count = 0;

    if (mean > 30)
        return (uint64_t)fmax(round(mean + sqrt(mean) * normal(random)), 0);
    for (double left = random_unit(random), end = exp(-mean); left > end; count++)
        left *= random_unit(random);
    return count;
}

/* Each leaf hashes with a seed of its own. */
static uint32_t spine_of(const struct fabric *fabric, const struct fabric_nic *from,
                         const struct fabric_nic *to, uint16_t port)
{
    uint64_t hash = random_stream(fabric->model->fleet.seed, from->leaf).state;

    hash = random_mix(hash ^ roce_ip_load_words(from->address.bytes).low);
    hash = random_mix(hash ^ roce_ip_load_words(to->address.bytes).low);
    return (uint32_t)(random_mix(hash ^ port) % fabric->model->fleet.spines);
}

static struct part *link_of(const struct fabric *fabric, const struct fabric_nic *nic,
                            uint32_t spine)
{
    return &fabric->links[(size_t)nic->leaf * fabric->model->fleet.spines + spine];
}

/* A flow enters the fabric (+1) or leaves it (-1). Sprayed, it is counted at its leaves. */
static void occupy(struct fabric *fabric, struct fabric_nic *from, size_t flow, int change)
{
    struct fabric_nic *ends[PROBE_SIDES] = { from, from->peer };
    uint32_t spine = spine_of(fabric, from, from->peer, from->ports[flow]);

    for (enum probe_side side = 0; side < PROBE_SIDES; side++) {
        ends[side]->part.flows[side] += (uint32_t)change;
        if (from->leaf != from->peer->leaf)
            (fabric->model->spray ? &fabric->leaves[ends[side]->leaf]
                                  : link_of(fabric, ends[side], spine))
                ->flows[side] += (uint32_t)change;
    }
}

static void pass(struct path *path, const struct part *part)
{
    path->passes *= part->rate > 0 ? 1 - part->loss : 0;
    path->delay_ns += (double)part->delay_ns;
}

/* From one leaf to the other, by one spine. */
static struct path cross(const struct fabric *fabric, const struct fabric_nic *from,
                         const struct fabric_nic *to, uint32_t spine)
{
    const struct model_conf *model = fabric->model;
    const struct fabric_nic *ends[PROBE_SIDES] = { from, to };
    double uplink_bps =
        (double)(model->fleet.uplink_bps ? model->fleet.uplink_bps : fabric->link_bps);
    struct path path = { INFINITY, 1, 2 * (double)model->link_delay_ns, 1 };

    pass(&path, &fabric->spines[spine]);
    for (enum probe_side side = 0; side < PROBE_SIDES; side++) {
        const struct part *leaf = &fabric->leaves[ends[side]->leaf];
        const struct part *link = link_of(fabric, ends[side], spine);
        double flows =
            model->spray ? (double)leaf->flows[side] / model->fleet.spines : link->flows[side];

        pass(&path, link);
        path.sharers = MAX(path.sharers, (uint32_t)flows);
        if (flows > 0)
            path.rate_bps = fmin(path.rate_bps, uplink_bps * link->rate * leaf->rate *
                                                    fabric->spines[spine].rate / flows);
    }
    return path;
}

/* Packets are dealt to all spines alike, so the slowest holds the whole flow. */
static struct path spray(const struct fabric *fabric, const struct fabric_nic *from,
                         const struct fabric_nic *to)
{
    uint32_t spines = fabric->model->fleet.spines;
    struct path all = { INFINITY, 0, 0, 1 };

    for (uint32_t spine = 0; spine < spines; spine++) {
        struct path one = cross(fabric, from, to, spine);

        all.rate_bps = one.rate_bps > 0 ? fmin(all.rate_bps, one.rate_bps) : all.rate_bps;
        all.passes += one.passes / spines;
        all.delay_ns = spine ? fmin(all.delay_ns, one.delay_ns) : one.delay_ns;
        all.sharers = one.sharers;
    }
    return all;
}

static struct path route(const struct fabric *fabric, const struct fabric_nic *from,
                         const struct fabric_nic *to, uint16_t port)
{
    const struct fabric_nic *ends[PROBE_SIDES] = { from, to };
    struct path path = from->leaf == to->leaf ? (struct path){ INFINITY, 1, 0, 1 }
                       : fabric->model->spray
                           ? spray(fabric, from, to)
                           : cross(fabric, from, to, spine_of(fabric, from, to, port));

    path.passes *= (1 - fabric->model->fleet.loss) * (1 - fabric->model->loss);
    path.delay_ns += 2 * (double)fabric->model->link_delay_ns + NIC_NS;
    for (enum probe_side side = 0; side < PROBE_SIDES; side++) {
        const struct fabric_nic *nic = ends[side];
        const struct part *leaf = &fabric->leaves[nic->leaf];
        double share = fmin(nic->ceiling, nic->part.rate * leaf->rate);

        pass(&path, &nic->part);
        if (side == PROBE_OUT || from->leaf != to->leaf)
            pass(&path, leaf);
        path.rate_bps =
            fmin(path.rate_bps, (double)fabric->link_bps * share / MAX(nic->part.flows[side], 1));
    }
    return path;
}

static void run_flow(struct fabric *fabric, const struct sender *sender, size_t index)
{
    const struct model_conf *model = fabric->model;
    const struct fabric_nic *nic = sender->nic;
    struct random *random = &fabric->random;
    struct path out = route(fabric, nic, nic->peer, nic->ports[index]);
    struct path back = route(fabric, nic->peer, nic, nic->ports[index]);
    double loss = 1 - out.passes;
    double rtt_ns = out.delay_ns + back.delay_ns + QUEUE_NS * (out.sharers - 1) +
                    (double)model->noise_ns * fabs(normal(random));
    double rate_bps =
        sender->rate_bps ? fmin(out.rate_bps, (double)sender->rate_bps / nic->part.flows[PROBE_OUT])
                         : out.rate_bps;
    uint64_t resends = 0;

    rate_bps *= fmax(1 - model->fleet.scatter * fabs(normal(random)), 0.1);
    if (sender->disturbed || random_unit(random) < model->fleet.hiccups) {
        rate_bps *= 0.2 + 0.7 * random_unit(random);
        rtt_ns += random_unit(random) < 0.3 ? 200e3 * random_unit(random) : 0;
        resends = random_unit(random) < 0.3 ? poisson(random, 30) : 0;
    }
    double packet_ns = 8e9 * (double)(nic->mtu_bytes + PROBE_WIRE_BYTES) / fmax(rate_bps, 1);
    double each_ns =
        packet_ns + loss * (model->params.rp.recovery == RECOVERY_GO_BACK_N ? rtt_ns : packet_ns);
    double packets = floor(fmin((double)sender->packets, (double)sender->duration_ns /
                                                             (each_ns + loss * loss * TIMEOUT_NS)));
    bool passes = out.passes > 0.5 && back.passes > 0.5;

    resends += poisson(random, packets * loss / fmax(out.passes, 0.5));

    double stall_ns = TIMEOUT_NS * (double)poisson(random, packets * loss * loss + 1 - back.passes);
    struct probe_line answer = { .verb = PROBE_FLOW,
                                 .flow = { nic->slot, index, passes ? (uint64_t)packets : 0,
                                           (uint64_t)(packets * each_ns + rtt_ns + stall_ns),
                                           sender->together ? PROBE_UNCOUNTED
                                           : passes         ? resends
                                                            : 1,
                                           passes && !sender->together ? (uint64_t)rtt_ns : 0 } };
    char hop[24];

    if (sender->trace && model->fleet.traceroute && nic->leaf != nic->peer->leaf) {
        uint32_t spine = model->spray ? (uint32_t)(random_next(random) % model->fleet.spines)
                                      : spine_of(fabric, nic, nic->peer, nic->ports[index]);
        struct path up = { .passes = TRACES_ANSWERED };

        pass(&up, link_of(fabric, nic, spine));
        pass(&up, &fabric->spines[spine]);
        g_snprintf(hop, sizeof(hop), "spine%u", spine + 1);
        answer.text = random_unit(random) < up.passes ? hop : NULL;
    }
    probe_answer(nic->host, &answer);
}

enum step {
    STEP_ENTER,
    STEP_RUN,
    STEP_LEAVE,
    STEPS
};

/* A sender's flows all take the first turn, or one turn each. */
void fabric_send(struct fabric *fabric, struct sender *senders, size_t count)
{
    size_t turns = 0;

    for (struct sender *sender = senders; sender < senders + count; sender++) {
        turns = MAX(turns, sender->nic->count);
        sender->disturbed = random_unit(&fabric->random) < fabric->model->fleet.hiccups / 4;
    }
    for (size_t turn = 0; turn < turns * STEPS; turn++) {
        for (const struct sender *sender = senders; sender < senders + count; sender++) {
            size_t first = turn / STEPS, end = !sender->together ? first + 1
                                               : first           ? 0
                                                                 : PROBE_FLOWS_MAX;

            for (size_t i = first; i < MIN(end, sender->nic->count); i++) {
                if (turn % STEPS == STEP_RUN)
                    run_flow(fabric, sender, i);
                else
                    occupy(fabric, sender->nic, i, turn % STEPS == STEP_ENTER ? 1 : -1);
            }
        }
    }
}
