/* Who waits in which queue: the paths that source ports choose, and the senders that share one. */
#include <glib.h>

#include "primary/orchestrator/search/cp.h"

#define PATHS_MAX 16U
#define PORTS_PER_PATH 8.0 /* so many random ports miss one path in 3000 */
#define PORTS_MAX 128.0
#define PROBE_BYTES 64U
#define PROBES_UNDER_LOAD 8.0 /* of each QP, and as many before it */
#define PACKETS 4000.0
#define TRIAL_NS_MAX 3e9
#define DEPTH_FRAMES 256.0
#define DEPTH_NOISES 12.0
#define SENDERS_MIN 3U
#define RATE_WIDTH_WANTED 0.05
#define PATH_OVERLOAD 1.25

/* A queue that is clear of the noise, if that is safe, and held for a while. */
static struct cp_sweep standing_sweep(const struct search *search, const struct cp_known *known,
                                      double safe_bytes)
{
    const struct cp_egress *egress = &known->egress;
    double bytes = fmin(fmax(DEPTH_FRAMES * egress->frame_bytes,
                             cp_drained_bytes(egress, DEPTH_NOISES * egress->noise_ns)),
                        safe_bytes);

    return (struct cp_sweep){ .from_bytes = bytes / 2,
                              .to_bytes = bytes,
                              .packets = fmin(PACKETS,
                                              cp_affordable_in(search, known, TRIAL_NS_MAX) / 2) };
}

/*
 * The main source alone fills its path's queue, while small packets of many QPs show which of them
 * wait there too. `first_port` is 0 for ports at random, so that a repetition tries others.
 */
static const struct search_result *run_probed(struct search *search, const struct cp_known *known,
                                              struct cp_egress egress, struct cp_sweep sweep,
                                              uint32_t senders, uint32_t first_port,
                                              const char *measure, const char *purpose)
{
    double paths = ceil(search->link_bps / egress.drain_bps - 0.1);
    double qps = fmin(PORTS_PER_PATH * fmax(paths, 2), PORTS_MAX);
    double load_ns = cp_load_ns(&egress, fmax(sweep.packets, sweep.to_bytes / egress.frame_bytes));
    double probe_bytes = PROBES_UNDER_LOAD * senders * qps * (PROBE_BYTES + SEARCH_HEADER_BYTES);

    egress.source_count = egress.sharing = 1;
    egress.calm_ns = fmax(egress.calm_ns, load_ns);
    /* The probes take room below XOFF. What is left must still be a slow rise, or few meet it. */
    if (known->paused) {
        sweep.to_bytes = fmax(sweep.to_bytes - 1.5 * probe_bytes / paths, sweep.from_bytes);
        sweep.from_bytes = fmin(sweep.from_bytes, sweep.to_bytes / 2);
    }

    struct scenario *scenario =
        cp_open(search, "cp/scheduler", measure, cp_script_sweep(&egress, sweep));
    struct flow_conf flows[2] = { *search_flow(search, NULL), *search_flow(search, NULL) };

    g_strlcpy(flows[1].name, "probes", sizeof(flows[1].name));
    flows[1].senders = senders;
    flows[1].qps = (uint32_t)qps;
    flows[1].message_bytes = PROBE_BYTES;
    flows[1].ack_coalesce = flows[1].ack_every;
    flows[1].src_port = first_port;
    flows[1].src_port_step = first_port ? 1 : 0;
    flows[1].rate = whole_bps(fmax(probe_bytes * 8e9 / load_ns, 1));
    SCENARIO_SET(scenario, flow, flows, 2);
    return search_run(search, "cp: %s", purpose);
}

/* Paths with queues of their own are each slower than the link, so one sender can fill them. */
void cp_survey_paths(struct search *search, struct cp_known *known)
{
    if (known->egress.sprayed || !cp_needs_no_side(&known->egress))
        return;
    known->paths =
        run_probed(search, known, known->egress, standing_sweep(search, known, known->top_bytes), 1,
                   CP_FIRST_PORT + 1, "source_ports", "does the source port choose a path")
            ->observed.paths;
    known->several_paths = known->paths.other_count > 0;
    search->several_paths |= known->several_paths;
}

static const struct search_result *run_scheduler(struct search *search,
                                                 const struct cp_known *known, unsigned senders,
                                                 struct cp_sweep sweep)
{
    const char *purpose = "the rate, and whether light senders overtake";
    struct cp_egress egress = cp_with_senders(known->egress, senders);

    if (known->several_paths)
        return run_probed(search, known, known->egress, sweep, senders, 0, "scheduler", purpose);
    egress.sharing = MIN(egress.sharing, senders);
    sweep.all_sides = true;
    sweep.side_share = CP_SIDE_SHARE;
    cp_open(search, "cp/scheduler", "scheduler", cp_script_sweep(&egress, sweep));
    return search_run(search, "cp: %s", purpose);
}

/* Those that share the queue come first. On another path a source is of no use. */
static void choose_sources(struct cp_known *known, const struct observed_paths *seen)
{
    struct cp_egress *egress = &known->egress;
    unsigned count = 1;

    for (int pass = 0; pass < (known->several_paths ? 1 : 2); pass++) {
        for (unsigned sender = 1; sender < known->senders; sender++) {
            double port = sender < seen->sender_count ? seen->sharing_ports[sender] : 0;

            if ((known->several_paths ? port > 0 : port >= 0) == !pass)
                egress->sources[count++] =
                    (struct cp_source){ sender, known->several_paths ? (uint32_t)port : 0 };
        }
        egress->sharing = pass ? egress->sharing : count;
    }
    egress->source_count = count;
}

/* Every port takes part, since several may share a queue. A fault is tried with the fewest too. */
void cp_measure_scheduler(struct search *search, struct cp_known *known)
{
    unsigned fewest = search_wants(search, CP_SCHEDULER) ? SENDERS_MIN : 2;
    unsigned senders = search->minimal_qps ? MIN(fewest, known->senders) : known->senders;
    struct cp_sweep sweep = standing_sweep(search, known, known->top_bytes);
    const struct search_result *result = run_scheduler(search, known, senders, sweep);

    choose_sources(known, &result->observed.paths);
    /* On a slow, jittery egress a short trial may not do; nor may one sender below XOFF. */
    if (!known->several_paths && !(search_width(result, CP_RATE) <= RATE_WIDTH_WANTED)) {
        struct cp_sweep longer = standing_sweep(
            search, known, known->top_bytes * (known->paused ? 0.9 * known->egress.sharing : 1));

        longer.packets = fmin(4 * sweep.packets, cp_affordable(search, known));
        result = run_scheduler(search, known, senders, longer);
    }
    if (search_width(result, CP_RATE) / 2 < known->drain_error) {
        known->egress.drain_bps = search_measured(result, CP_RATE)->value.number;
        known->drain_error = search_width(result, CP_RATE) / 2;
    }
    if (search->rough && senders > SENDERS_MIN && result->last->shows) {
        search->tags.smallest = true;
        run_scheduler(search, known, SENDERS_MIN, sweep);
    }
}

static bool lists(const struct observed_paths *paths, double port)
{
    for (size_t i = 0; i < paths->other_count; i++)
        if (paths->other_ports[i] == port)
            return true;
    return false;
}

/* One QP on each path, all of one sender. They overload paths that are slower than its link. */
static void measure_total_rate(struct search *search, const struct cp_known *known,
                               const uint32_t *ports, unsigned count)
{
    const struct cp_egress *egress = &known->egress;
    double each_bps = floor(fmin(PATH_OVERLOAD * egress->drain_bps, egress->port_bps / count));
    double for_ns = fmin(fmax(cp_load_ns(egress, PACKETS / count), 100 * egress->noise_ns),
                         cp_load_ns(egress, cp_affordable_in(search, known, TRIAL_NS_MAX)));
    double safe_bytes = fmin(known->top_bytes, egress->ingress_bytes / count);
    struct cp_egress alone = *egress;
    struct flow_conf flows[PATHS_MAX];

    for_ns = fmin(for_ns, safe_bytes * 8e9 / fmax(each_bps - egress->drain_bps, 1));
    alone.source_count = 1;

    struct scenario *scenario = cp_open(search, "cp/scheduler", "total_rate",
                                        ARENA_NEW(struct cp_script, &alone, .at_ns = for_ns));

    for (unsigned i = 0; i < count; i++) {
        flows[i] = *search_flow(search, NULL);
        snprintf(flows[i].name, sizeof(flows[i].name), "path-%u", i);
        flows[i].src_port = ports[i];
        flows[i].rate = whole_bps(each_bps);
    }
    SCENARIO_SET(scenario, flow, flows, count);
    search_run(search, "cp: the rate of %u paths together", count);
}

/* Loads the path of a port that has met none of the queues so far, until no such port is left. */
void cp_measure_other_paths(struct search *search, struct cp_known *known)
{
    struct observed_paths left = known->paths;
    struct cp_egress egress = known->egress;
    uint32_t ports[PATHS_MAX] = { CP_FIRST_PORT };
    double safe_bytes = fmin(known->top_bytes, egress.ingress_bytes);
    struct cp_sweep sweep = standing_sweep(search, known, safe_bytes);
    bool curve = cp_wants_curve(search) && !search->only_keys;
    unsigned count = 1;

    if (!curve && !search_wants(search, CP_RATE))
        return;
    if (curve)
        sweep = (struct cp_sweep){ .to_bytes = safe_bytes, .packets = sweep.packets };
    for (; left.other_count && count < PATHS_MAX; count++) {
        egress.sources[0].src_port = ports[count] = (uint32_t)left.other_ports[0];

        const struct search_result *result = run_probed(
            search, known, egress, sweep, 1, CP_FIRST_PORT + 1, curve ? "marking" : "source_ports",
            textf("path %u, by source port %u", count + 1, ports[count]));
        size_t kept = 0;

        for (size_t i = 1; i < left.other_count; i++)
            if (lists(&result->observed.paths, left.other_ports[i]))
                left.other_ports[kept++] = left.other_ports[i];
        left.other_count = kept;
    }
    if (search_wants(search, CP_RATE))
        measure_total_rate(search, known, ports, count);
}
