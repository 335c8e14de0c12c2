#include "primary/orchestrator/search/cp_load.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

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

struct script {
    FILE *file;
    char *text;
    size_t length;
    double at_ns;
    unsigned steps;
};

static void offer(struct script *script, double main_bps, double side_bps, double for_ns)
{
    if (for_ns < 1 || !script->file)
        return;
    fprintf(script->file,
            "%s{at=\"%.0fns\";flows=\"main\";rate=\"%.0fbps\";},"
            "{at=\"%.0fns\";flows=\"side\";rate=\"%.0fbps\";}",
            script->steps++ ? "," : "", script->at_ns, main_bps, script->at_ns,
            side_bps < RATE_MIN_BPS ? 0 : side_bps);
    script->at_ns += round(for_ns);
}

static void offer_quiet(struct script *script, const struct cp_egress *egress, double bps)
{
    offer(script, QUIET_SHARE * bps, 0,
          QUIET_PACKETS * egress->frame_bytes * 8e9 / (QUIET_SHARE * bps));
}

static void submit(struct search *search, struct script *script)
{
    if (script->file && fclose(script->file) == 0) {
        search_set(search, "elastic=false");
        search_set(search, "duration=%.0fns", script->at_ns);
        search_set(search, "flows.rate=0");
        search_set(search, "phases=(%s)", script->text);
    }
    free(script->text);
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
static void rise(struct script *script, const struct cp_egress *egress, double side_share,
                 double bytes, double least_ns)
{
    double for_ns = fmax(least_ns, bytes * 8e9 / greatest_surplus_bps(egress));
    double load_bps = egress->drain_bps + bytes * 8e9 / fmax(for_ns, 1);
    double main_bps = fmin(load_bps - side_share * egress->drain_bps, egress->port_bps);

    offer(script, main_bps, load_bps - main_bps, for_ns);
}

static void cycle(struct script *script, const struct cp_egress *egress, struct cp_sweep sweep)
{
    rise(script, egress, sweep.side_share, sweep.from_bytes, 0);
    rise(script, egress, sweep.side_share, sweep.to_bytes - sweep.from_bytes,
         cp_load_ns(egress, sweep.packets / sweep.cycles));
    offer(script, 0, 0,
          cp_load_ns(egress, DRAIN_SLACK * sweep.to_bytes / egress->frame_bytes + QUIET_PACKETS));
    offer_quiet(script, egress, fmin(egress->drain_bps, egress->port_bps));
}

void cp_load_sweep(struct search *search, const struct cp_egress *egress, struct cp_sweep sweep)
{
    struct script script = { 0 };

    script.file = open_memstream(&script.text, &script.length);
    offer_quiet(&script, egress, fmin(egress->drain_bps, egress->port_bps));
    if (sweep.anchor_bytes > 0)
        cycle(&script, egress,
              (struct cp_sweep){
                  .to_bytes = sweep.anchor_bytes, .packets = sweep.anchor_packets, .cycles = 1 });
    for (unsigned i = 0; i < sweep.cycles; i++)
        cycle(&script, egress, sweep);
    submit(search, &script);
}

void cp_load_burst(struct search *search, const struct cp_egress *egress, double packets,
                   bool with_side)
{
    struct script script = { 0 };
    double for_ns = packets * egress->frame_bytes * 8e9 / egress->port_bps;

    script.file = open_memstream(&script.text, &script.length);
    offer_quiet(&script, egress, egress->port_bps / 2);
    offer(&script, egress->port_bps, with_side ? SIDE_SHARE_MAX * egress->port_bps : 0, for_ns);
    offer(&script, 0, 0, BURST_DRAIN * for_ns);
    submit(search, &script);
}
