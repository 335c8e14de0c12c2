#include "primary/orchestrator/search/cp_load.h"

#include <glib.h>

/*
 * The second sender stays below half of the egress. A switch with a queue for each sender then
 * serves it at once, and the whole depth is the first sender's, as it is in a single queue.
 */
#define SIDE_SHARE_MAX 0.4
#define OVERLOAD_MAX 2.0
#define QUIET_SHARE 0.25
#define QUIET_PACKETS 16.0
#define DRAIN_SLACK 1.15
#define BURST_DRAIN 3.0 /* times the burst's own length */
#define RATE_MIN_BPS 1000.0

struct cp_script {
    struct phase_conf phases[SCENARIO_PHASES_MAX];
    size_t count;
    double at_ns;
};

static void offer(struct cp_script *script, double main_bps, double side_bps, double for_ns)
{
    uint64_t at_ns = whole_ns(script->at_ns);

    if (for_ns < 1)
        return;
    g_assert(script->count + 2 <= SCENARIO_PHASES_MAX);
    script->phases[script->count++] = (struct phase_conf){ at_ns, "main", whole_bps(main_bps), -1 };
    script->phases[script->count++] =
        (struct phase_conf){ at_ns, "side", whole_bps(side_bps < RATE_MIN_BPS ? 0 : side_bps), -1 };
    script->at_ns += round(for_ns);
}

static void offer_quiet(struct cp_script *script, const struct cp_egress *egress, double bps)
{
    offer(script, QUIET_SHARE * bps, 0,
          QUIET_PACKETS * egress->frame_bytes * 8e9 / (QUIET_SHARE * bps));
}

static struct scenario *open_script(struct search *search, const char *name,
                                    const struct cp_egress *egress, const struct cp_script *script)
{
    struct scenario *scenario = search_open(search, name, script->at_ns);

    scenario->elastic = false;
    /* Each trial's depth is bounded by what the last showed, so it overflows only if allowed. */
    scenario->fills_buffer = false;
    scenario_set_rate(scenario, 0);
    SCENARIO_SET(scenario, phase, script->phases, script->count);
    if (egress->senders < 2)
        search_flow(search, "side")->first_sender = 0;
    return scenario;
}

double cp_load_ns(const struct cp_egress *egress, double packets)
{
    return packets * egress->frame_bytes * 8e9 / egress->drain_bps;
}

static double greatest_surplus_bps(const struct cp_egress *egress)
{
    double alone_bps = fmin(egress->port_bps, OVERLOAD_MAX * egress->drain_bps);
    double both_bps = (1 + SIDE_SHARE_MAX) * fmin(egress->port_bps, egress->drain_bps);

    return fmax(fmax(alone_bps, egress->senders > 1 ? both_bps : 0) - egress->drain_bps,
                RATE_MIN_BPS);
}

/* Deepens the queue by `bytes`, in `least_ns` or as soon after as the senders can. */
static void rise(struct cp_script *script, const struct cp_egress *egress, double side_share,
                 double bytes, double least_ns)
{
    double for_ns = fmax(least_ns, bytes * 8e9 / greatest_surplus_bps(egress));
    double load_bps = egress->drain_bps + bytes * 8e9 / fmax(for_ns, 1);
    double main_bps = fmin(load_bps - side_share * egress->drain_bps, egress->port_bps);

    offer(script, main_bps, load_bps - main_bps, for_ns);
}

static void cycle(struct cp_script *script, const struct cp_egress *egress, struct cp_sweep sweep)
{
    rise(script, egress, sweep.side_share, sweep.from_bytes, 0);
    rise(script, egress, sweep.side_share, sweep.to_bytes - sweep.from_bytes,
         cp_load_ns(egress, sweep.packets / sweep.cycles));
    offer(script, 0, 0,
          cp_load_ns(egress, DRAIN_SLACK * sweep.to_bytes / egress->frame_bytes + QUIET_PACKETS));
    offer_quiet(script, egress, fmin(egress->drain_bps, egress->port_bps));
}

struct scenario *cp_open_sweep(struct search *search, const char *name,
                               const struct cp_egress *egress, struct cp_sweep sweep)
{
    struct cp_script script = { 0 };

    offer_quiet(&script, egress, fmin(egress->drain_bps, egress->port_bps));
    if (sweep.anchor_bytes > 0)
        cycle(&script, egress,
              (struct cp_sweep){
                  .to_bytes = sweep.anchor_bytes, .packets = sweep.anchor_packets, .cycles = 1 });
    for (unsigned i = 0; i < sweep.cycles; i++)
        cycle(&script, egress, sweep);
    return open_script(search, name, egress, &script);
}

struct scenario *cp_open_burst(struct search *search, const char *name,
                               const struct cp_egress *egress, double packets, bool with_side)
{
    struct cp_script script = { 0 };
    double for_ns = packets * egress->frame_bytes * 8e9 / egress->port_bps;

    offer_quiet(&script, egress, egress->port_bps / 2);
    offer(&script, egress->port_bps, with_side ? SIDE_SHARE_MAX * egress->port_bps : 0, for_ns);
    offer(&script, 0, 0, BURST_DRAIN * for_ns);
    return open_script(search, name, egress, &script);
}
