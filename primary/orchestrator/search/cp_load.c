#include "primary/orchestrator/search/cp_load.h"

#include <glib.h>

/*
 * The sides stay below half of the egress. A switch with a queue for each sender then serves them
 * at once, and the whole depth is the main sender's, as it is in a single queue.
 */
#define SIDE_SHARE_MAX 0.4
#define OVERLOAD_MAX 2.0
#define CALM_PACKETS 52.0 /* of each source */
#define QUIET_SHARE 0.25
#define QUIET_PACKETS 16.0
#define DRAIN_SLACK 1.15
#define SKEWS 8.0 /* a rise of several hosts lasts so many times their skew, which it loses */
#define RATE_MIN_BPS 1000.0
#define EVEN_JITTER 0.1
#define SIDE_JITTER 0.5
#define FILL_SHARE 0.15 /* of a cycle's packets */
#define SPRAY_FRAMES 128.0
#define SPRAY_PACKETS 1000.0
#define CYCLE_OFFERS 5U

static const char *source_name(unsigned index)
{
    return index > 1 ? textf("side-%u", index) : index ? "side" : "main";
}

double cp_load_ns(const struct cp_egress *egress, double packets)
{
    return packets * egress->frame_bytes * 8e9 / egress->drain_bps;
}

struct cp_egress cp_with_senders(struct cp_egress egress, unsigned senders)
{
    egress.source_count = senders;
    for (unsigned i = 1; i < senders; i++)
        egress.sources[i] = (struct cp_source){ i, 0 };
    return egress;
}

bool cp_needs_no_side(const struct cp_egress *egress)
{
    return egress->port_bps >= (1 + SIDE_SHARE_MAX) * egress->drain_bps;
}

void cp_offer(struct cp_script *script, struct cp_team team, double main_bps, double sides_bps,
              double for_ns)
{
    unsigned count = script->egress->source_count;

    for (unsigned i = 0; i < count && for_ns >= 1; i++) {
        unsigned place = (i + count - team.main) % count;
        double bps = !place ? main_bps : place <= team.sides ? sides_bps / team.sides : 0;

        bps = bps < RATE_MIN_BPS ? 0 : rint(bps);
        if (bps == script->bps[i])
            continue;
        g_assert(script->count < SCENARIO_PHASES_MAX);

        struct phase_conf *phase = &script->phases[script->count++];

        *phase = (struct phase_conf){ whole_ns(script->at_ns), "", whole_bps(bps), -1 };
        g_strlcpy(phase->flows, source_name(i), sizeof(phase->flows));
        script->bps[i] = bps;
    }
    script->at_ns += for_ns >= 1 ? round(for_ns) : 0;
}

static double quiet_gap_ns(const struct cp_egress *egress)
{
    return egress->frame_bytes * 8e9 / (QUIET_SHARE * fmin(egress->drain_bps, egress->port_bps));
}

/* One late timestamp delays those close behind it, so these packets keep apart. */
struct cp_script *cp_script_begin(const struct cp_egress *egress)
{
    struct cp_script *script = ARENA_NEW(struct cp_script, .egress = egress);
    unsigned count = egress->source_count;
    double gap_ns = fmax(count * quiet_gap_ns(egress), fmin(count, 2) * egress->noise_ns / 2);
    double for_ns = fmax(CALM_PACKETS * gap_ns, fmax(egress->calm_ns, 4 * egress->skew_ns));
    double each_bps = CALM_PACKETS * egress->frame_bytes * 8e9 / for_ns;

    cp_offer(script, (struct cp_team){ .sides = count - 1 }, each_bps, (count - 1) * each_bps,
             for_ns);
    return script;
}

static double greatest_load_bps(const struct cp_egress *egress, struct cp_team team)
{
    double most_bps = OVERLOAD_MAX * egress->drain_bps;
    double alone_bps = fmin(egress->port_bps, most_bps);
    double sides_bps = SIDE_SHARE_MAX * fmin(egress->port_bps, egress->drain_bps);

    if (team.even)
        return fmin(fmin((team.sides + 1) * egress->port_bps, most_bps), egress->total_bps);
    return fmin(fmin(alone_bps + (team.sides ? sides_bps : 0), most_bps), egress->total_bps);
}

void cp_rise(struct cp_script *script, struct cp_team team, double bytes, double least_ns)
{
    const struct cp_egress *egress = script->egress;
    double surplus_bps = fmax(greatest_load_bps(egress, team) - egress->drain_bps, RATE_MIN_BPS);
    double for_ns = fmax(least_ns, bytes * 8e9 / surplus_bps);

    if (bytes <= 0)
        return;
    for_ns = fmax(for_ns, team.sides ? SKEWS * egress->skew_ns : 0);

    double load_bps = egress->drain_bps + bytes * 8e9 / fmax(for_ns, 1);
    double main_bps = team.even ? load_bps / (team.sides + 1)
                                : load_bps - (team.sides ? team.side_share * egress->drain_bps : 0);

    main_bps = fmin(main_bps, egress->port_bps);
    cp_offer(script, team, main_bps, load_bps - main_bps, for_ns);
}

void cp_drain(struct cp_script *script, double bytes)
{
    const struct cp_egress *egress = script->egress;
    double gap_ns = quiet_gap_ns(egress);

    cp_offer(script, (struct cp_team){ 0 }, 0, 0,
             cp_load_ns(egress, DRAIN_SLACK * bytes / egress->frame_bytes + QUIET_PACKETS) +
                 egress->noise_ns + 2 * egress->skew_ns);
    cp_offer(script, (struct cp_team){ 0 }, egress->frame_bytes * 8e9 / gap_ns, 0,
             QUIET_PACKETS * gap_ns);
}

static void add_cycle(struct cp_script *script, struct cp_sweep sweep)
{
    const struct cp_egress *egress = script->egress;
    struct cp_team team = {
        .sides = sweep.all_sides ? egress->source_count - 1 : egress->source_count > 1,
        /* Sprayed paths can be counted only in a load that is not all in step. */
        .side_share = egress->sprayed ? CP_SIDE_SHARE : sweep.side_share,
    };

    if (sweep.to_bytes > egress->ingress_bytes && egress->sharing > 1)
        team = (struct cp_team){ .sides = egress->sharing - 1, .even = true };
    /* In a steep fill a packet's two depths differ, which blurs a fit that confuses them. */
    cp_rise(script, team, sweep.from_bytes,
            cp_load_ns(egress, FILL_SHARE * sweep.packets / sweep.cycles));
    cp_rise(script, team, sweep.to_bytes - sweep.from_bytes,
            cp_load_ns(egress, sweep.packets / sweep.cycles));
    if (sweep.even_packets > 0) {
        double each_bps = fmin(greatest_load_bps(egress, team) / 2, egress->port_bps);

        cp_offer(script, team, each_bps, each_bps, cp_load_ns(egress, sweep.even_packets));
    }
    cp_drain(script, sweep.to_bytes * (sweep.even_packets > 0 ? 2 : 1));
}

struct cp_script *cp_script_sweep(const struct cp_egress *egress, struct cp_sweep sweep)
{
    struct cp_egress *own = arena_copy(egress, sizeof(*egress));
    bool even = fmax(sweep.to_bytes, sweep.anchor_bytes) > egress->ingress_bytes;

    /* A fault's trigger can be found only above the senders that its trial has. */
    if (!sweep.all_sides)
        own->source_count = MIN(egress->source_count, MAX(even ? egress->sharing : 0, 2));

    struct cp_script *script = cp_script_begin(own);
    unsigned most = SCENARIO_PHASES_MAX / (CYCLE_OFFERS * own->source_count) - 3;

    sweep.cycles = MIN(MAX(sweep.cycles, 1), most);
    /* Among many senders a QP's packets lie too far apart to overtake, and so to show spraying. */
    if (egress->sprayed && sweep.to_bytes > egress->ingress_bytes)
        add_cycle(script, (struct cp_sweep){ .to_bytes = fmin(egress->ingress_bytes,
                                                              SPRAY_FRAMES * egress->frame_bytes),
                                             .packets = SPRAY_PACKETS,
                                             .cycles = 1 });
    if (sweep.anchor_bytes > 0)
        add_cycle(script, (struct cp_sweep){ .to_bytes = sweep.anchor_bytes,
                                             .packets = sweep.anchor_packets,
                                             .cycles = 1 });
    for (unsigned i = 0; i < sweep.cycles; i++)
        add_cycle(script, sweep);
    return script;
}

struct scenario *cp_open(struct search *search, const char *name, const char *measures,
                         const struct cp_script *script)
{
    const struct cp_egress *egress = script->egress;
    struct scenario *scenario = search_open(search, name, script->at_ns);
    struct flow_conf flows[CP_SOURCES_MAX];

    scenario->mtu_bytes = search->scale.mtu_bytes ?: egress->payload_bytes;
    for (unsigned i = 0; i < egress->source_count; i++) {
        struct flow_conf *flow = &flows[i];

        *flow = *search_flow(search, "main");
        g_strlcpy(flow->name, source_name(i), sizeof(flow->name));
        flow->first_sender = egress->sources[i].sender;
        flow->src_port = egress->sources[i].src_port;
        flow->senders = 1;
        flow->rate = whole_bps(0);
        flow->start_ns = 0;
        flow->stop_ns = TIME_NEVER;
        /* Evenly paced senders lock phase: one takes all the loss, or they pass for more paths. */
        flow->jitter = !i                                                ? 0
                       : isinf(egress->ingress_bytes) || egress->sprayed ? SIDE_JITTER
                                                                         : EVEN_JITTER;
        if (egress->payload_bytes < scenario->mtu_bytes) {
            flow->message_bytes = egress->payload_bytes;
            flow->ack_coalesce = flow->ack_every;
        }
    }
    SCENARIO_SET(scenario, flow, flows, egress->source_count);
    SCENARIO_SET(scenario, phase, script->phases, script->count);
    scenario_set_measures(scenario, measures);
    scenario->elastic = false;
    /* Each trial's depth is bounded by what the last showed, so it overflows only if allowed. */
    scenario->fills_buffer = false;
    search->keeps_rate = true; /* at half the rates no queue would form */
    return scenario;
}
