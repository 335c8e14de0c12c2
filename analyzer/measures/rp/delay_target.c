/* The delay above which a sender shrinks its window, from a ladder of ever longer delays. */
#include "analyzer/measures/rp/cnp_response.h"
#include "analyzer/measures/rp/delay.h"

#define LEVELS_MAX 64U
#define ROUND_TRIPS_MIN 30U
#define ROUNDS_MIN 4.0
#define SHRUNK_SHARE 0.92
#define ONSET_SYSTEMATIC 0.04 /* so little above its target, a window shrinks too little to see */
#define TARGET_WIDEST 0.098
#define RESPONSE_RATIO 1.5

/* What a QP with one message under way shows: the time from each of its messages to the next. */
struct round_trips {
    double least_ns, spread_ns;
};

static struct round_trips time_round_trips(const struct timelines *timelines)
{
    struct samples *trips = g_new0(struct samples, 1);
    struct round_trips seen = { NAN, NAN };

    TIMELINES_FOREACH (probe, timelines) {
        size_t packets = probe->departures.count && probe->group->conf.depth == 1
                             ? probe->group->message_packets
                             : 0;

        for (size_t i = 2 * packets - 1; packets && i < probe->departures.count; i += packets)
            samples_add(trips,
                        timeline_packet_ns(probe, i) - timeline_packet_ns(probe, i - packets));
    }
    if (trips->count >= ROUND_TRIPS_MIN) {
        sort_doubles(trips->values, trips->count);
        seen.least_ns = trips->values[0];
        seen.spread_ns = trips->values[trips->count - 1 - trips->count / 50] - seen.least_ns;
    }
    g_free(trips);
    return seen;
}

/* One step of the delay, and the bits that the QP had under way in its later rounds. */
struct level {
    double delay_ns, window_bits;
    double mean_ns, most_ns; /* that the tester really held its ACKs for, above the least */
};

/* The tester's own turnaround adds to the rules' delay, and varies with the load. */
static void time_acks(const struct timeline *timeline, size_t *next, double *least_ns,
                      double from_ns, double until_ns, struct level *level)
{
    struct running held = { 0 };
    struct held_ack ack;

    for (; *next < timeline->acks.count; ++*next) {
        spool_get(&timeline->acks, *next, &ack, sizeof(ack));
        if (ack.time_ns >= until_ns)
            break;
        *least_ns = fmin(*least_ns, ack.held_ns);
        if (ack.time_ns >= from_ns)
            running_add(&held, ack.held_ns - *least_ns);
    }
    level->mean_ns = held.count ? held.mean : level->delay_ns;
    level->most_ns = level->mean_ns + 2 * running_deviation(&held);
}

static size_t list_levels(const struct timeline *timeline, const struct timelines *timelines,
                          double trip_ns, struct level *levels)
{
    const struct plan *plan = timelines->trial->plan;
    double stop_ns = timeline_stop_ns(timeline, timelines);
    double from_ns = delay_next_change_ns(timeline, plan, timeline_first_ns(timeline));
    size_t count = 0, ack = 0;
    double least_ns = INFINITY;

    while (from_ns < stop_ns && count < LEVELS_MAX) {
        double until_ns = fmin(delay_next_change_ns(timeline, plan, from_ns), stop_ns);
        double delay_ns = delay_at(timeline, plan, from_ns), round_ns = trip_ns + delay_ns;
        double rounds = floor(0.65 * (until_ns - from_ns) / round_ns);

        if (rounds >= ROUNDS_MIN) {
            levels[count] = (struct level){
                delay_ns,
                .window_bits = timeline_rate_bps(timeline, until_ns - rounds * round_ns, until_ns) *
                               round_ns / 1e9
            };
            time_acks(timeline, &ack, &least_ns, until_ns - rounds * round_ns, until_ns,
                      &levels[count++]);
        }
        from_ns = until_ns;
    }
    return count;
}

/* The first level from which the window stays below the most that it was. */
static size_t find_onset(const struct level *levels, size_t count, double *most_bits)
{
    size_t onset = 0;

    for (size_t i = 0; i < count; i++) {
        *most_bits = fmax(*most_bits, levels[i].window_bits);
        onset = levels[i].window_bits < SHRUNK_SHARE * *most_bits ? onset : i + 1;
    }
    return onset;
}

static void report_response(const struct level *levels, size_t count, size_t onset,
                            double most_bits, const char *device, struct result *result)
{
    struct topic topic = {
        "rp.delay_response", "",
        "share of its window that the sender keeps at 1.5 times the delay at which it slows", device
    };
    double delay_ns = RESPONSE_RATIO * levels[onset].delay_ns;

    for (const struct level *next = levels + onset + 1; next < levels + count; next++) {
        double share = (delay_ns - next[-1].delay_ns) / (next->delay_ns - next[-1].delay_ns);
        double before = next[-1].window_bits / most_bits, after = next->window_bits / most_bits;

        if (share >= 0 && share <= 1)
            result_figure(result, topic,
                          (struct estimate){ before + share * (after - before), fmin(before, after),
                                             fmax(before, after) });
    }
}

static void draw(const struct level *levels, size_t count, struct result *result)
{
    json_t *chart = chart_add(
        result, "Response to delay",
        "What one QP keeps under way, as its ACKs come later. It shrinks above the target.",
        (struct axis){ "added delay", "ns", true }, (struct axis){ "window", "bytes", false });
    json_t *points = chart_curve(chart, "window", CHART_MARKED);

    exhibit_chart(result, RP_TARGET_RTT, chart, ON_X(0, 1));

    for (size_t i = 0; i < count; i++)
        chart_point(points, levels[i].delay_ns, round(levels[i].window_bits / 8));
}

void delay_report_target(const struct delay_trend *trend, const struct timelines *timelines,
                         struct result *result)
{
    struct topic topic = timeline_topic(trend->timeline, RP_TARGET_RTT, result);
    struct round_trips trips = time_round_trips(timelines);
    struct level levels[LEVELS_MAX];
    size_t count =
        isnan(trips.least_ns) ? 0 : list_levels(trend->timeline, timelines, trips.least_ns, levels);
    double most_bits = 0, low_ns, high_ns;
    size_t onset = find_onset(levels, count, &most_bits);

    if (onset < 2 || onset == count) {
        result_undetermined(
            result, topic,
            "no ladder of delays reached from below it to above it; run rp/target-rtt");
        return;
    }
    draw(levels, count, result);
    exhibit_seen(result, RP_TARGET_RTT,
                 textf("The QP kept its window at a delay of %s, and shrank it from %s on.",
                       quantity(levels[onset - 1].delay_ns, "ns"),
                       quantity(levels[onset].delay_ns, "ns")));
    /*
     * Jitter lifts some round trips above the target before the delay alone would. How much of it
     * counts depends on the controller's filter, and on what share is the host's.
     */
    low_ns = (1 - ONSET_SYSTEMATIC) * levels[onset - 1].mean_ns + trips.spread_ns / 2;
    high_ns = levels[onset].most_ns + 1.1 * trips.spread_ns;
    result_observed(result, "delay_onset",
                    json_pack("{so so}", "low_ns", number_json(levels[onset - 1].delay_ns),
                              "high_ns", number_json(levels[onset].delay_ns)));
    if (result_figure_or_bound(result, topic,
                               (struct estimate){ (low_ns + high_ns) / 2, low_ns, high_ns },
                               sender_widest(result, TARGET_WIDEST) * high_ns,
                               "the delay rose in large steps, or the round trip jitters"))
        result_headline(result, textf("the sender NIC slows down from an added delay of %s",
                                      quantity((low_ns + high_ns) / 2, "ns")));
    report_response(levels, count, onset, most_bits, topic.device, result);
}
