/*
 * Which congestion controller a sender runs. One QP's ACKs are delayed, and another gets sustained
 * CNPs. A sender that these hold at a rate is named by its steps back up, in `cuts` and `recovery`.
 */
#include "analyzer/measures/rp/cnp_response.h"
#include "analyzer/measures/rp/delay.h"

#define TELLING_DELAY_NS 400e3 /* beyond the target of any controller for a data centre */
#define CHART_BINS 200U
#define WINDOW_SHARE 0.6
#define WINDOW_DRIFT 0.12 /* of the change that the delay made */

static void report_slowing(const struct delay_trend *trend, struct result *result)
{
    struct topic topic = { SLOWS_UNPROVOKED_KEY, "", "the sender slows with no CNP", NULL };

    if (trend->response == DELAY_UNCLEAR) {
        result_undetermined(result, topic, "no QP ran long, evenly and undisturbed enough to tell");
        return;
    }
    topic.device = timeline_device(trend->timeline, result->trial);
    result_rests_on(result,
                    trend->response == DELAY_IGNORED ? INVARIANTS_MEAN_RATE : INVARIANTS_SLOWDOWN);
    result_flag(result, topic, trend->response != DELAY_IGNORED);
}

static bool names_rtt(const struct delay_trend *trend, const struct timelines *timelines,
                      struct result *result)
{
    report_slowing(trend, result);
    if (trend->response != DELAY_YIELDS)
        return false;
    sender_name_controller(result, CONTROLLER_RTT, timeline_device(trend->timeline, result->trial));
    delay_report_target(trend, timelines, result);
    result_headline(result,
                    textf("the sender NIC slows down on delay: with no CNP, %s more took it "
                          "from %s to %s",
                          quantity(trend->delay_ns, "ns"), quantity(trend->early_bps, "bit/s"),
                          quantity(trend->late_bps, "bit/s")));
    return true;
}

/* The logarithms of the rate in the last half of a stretch, and of its change within that half. */
static struct estimate settled_rate(const struct timeline *timeline, double from_ns,
                                    double until_ns)
{
    double quarter_ns = (until_ns - from_ns) / 4;
    double first =
        log(timeline_rate_bps(timeline, until_ns - 2 * quarter_ns, until_ns - quarter_ns));
    double last = log(timeline_rate_bps(timeline, until_ns - quarter_ns, until_ns));

    return (struct estimate){ (first + last) / 2, fmin(first, last), fmax(first, last) };
}

/* Where CNPs cut a window, the rate that they leave falls as the round trip grows. */
static bool is_held_by_window(const struct timeline *timeline, const struct timelines *timelines)
{
    double cnp_ns = timeline_cnp_ns(timeline, 0);
    double stop_ns =
        fmin(fmin(timeline_stop_ns(timeline, timelines), timeline_last_cnp_ns(timeline)),
             timeline_last_ns(timeline));
    double change_ns = delay_next_change_ns(timeline, timelines->trial->plan, cnp_ns);
    struct estimate near, far;

    if (change_ns >= stop_ns)
        return false;
    near = settled_rate(timeline, cnp_ns, change_ns);
    far = settled_rate(timeline, change_ns, stop_ns);
    return far.value - near.value < log(WINDOW_SHARE) &&
           fmax(near.high - near.low, far.high - far.low) < WINDOW_DRIFT * (near.value - far.value);
}

static void name_by_cnps(const struct timeline *timeline, const struct response *response,
                         const struct delay_trend *trend, const struct timelines *timelines,
                         struct result *result)
{
    const char *device = timeline_device(timeline, result->trial);
    bool window = is_held_by_window(timeline, timelines);
    bool delay_tells = trend->response != DELAY_UNCLEAR && trend->delay_ns >= TELLING_DELAY_NS;

    response_observe(timeline, response, result);
    if (window || response_is_slower(response)) {
        result_rests_on(result, INVARIANTS_SLOWDOWN);
        result_flag(result, parameter_topic(RP_HEEDS_CNP, device), true);
        result_flag(result,
                    (struct topic){ KEEPS_WINDOW_KEY, "",
                                    "the rate that CNPs leave falls as the round trip grows",
                                    device },
                    window);
    }
    if (window) {
        sender_name_controller(result, CONTROLLER_WINDOW, device);
        result_headline(result, "the sender NIC keeps a window, which CNPs cut");
    } else if (response_is_slower(response)) {
        result_undetermined(result, parameter_topic(RP_CONTROLLER, device),
                            "CNPs cut its rate; rp/cut shows whether it recovers as DCQCN does");
        floor_report(timeline, response, timelines, result);
        if (delay_tells)
            result_inapplicable(result, parameter_topic(RP_TARGET_RTT, device),
                                "the sender slows down on CNPs, and keeps to no target delay");
    } else if (trend->response == DELAY_SLOWS) {
        sender_name_controller(result, CONTROLLER_OTHER, device);
        result_headline(result,
                        "the sender NIC ignores CNPs, and slows down on delay in an unknown way");
    } else if (delay_tells) {
        result_rests_on(result, INVARIANTS_MEAN_RATE);
        sender_name_controller(result, CONTROLLER_NONE, device);
        sender_report_ignored_cnps(result, device,
                                   textf("%s Nor did a delay of %s make another yield.",
                                         response_text(response), quantity(trend->delay_ns, "ns")));
        result_headline(result, "the sender NIC slows down on neither CNPs nor delay");
    }
}

static void draw(const struct timelines *timelines, const struct delay_trend *trend,
                 struct result *result)
{
    json_t *chart = timeline_chart(
        result, "Rate under delay, and under CNPs",
        "DCQCN keeps its rate when ACKs come late, and falls to its floor under CNPs.");
    const char *seen =
        trend->response == DELAY_UNCLEAR
            ? NULL
            : textf("With its ACKs %s late, a QP went from %s to %s.",
                    quantity(trend->delay_ns, "ns"), quantity(trend->early_bps, "bit/s"),
                    quantity(trend->late_bps, "bit/s"));
    struct response response;

    timelines_draw(timelines, chart, CHART_BINS);
    TIMELINES_FOREACH (timeline, timelines)
        if (sender_response(timeline, timelines, &response))
            seen = text_join(
                seen, " ",
                textf(
                    "Under %zu CNPs, and with its ACKs up to %s late, a QP went from %s to %s.",
                    response.cnp_count,
                    quantity(delay_at(timeline, result->trial->plan, response.until_ns - 1), "ns"),
                    quantity(response.before_bps, "bit/s"),
                    quantity(response.during_bps, "bit/s")));
    exhibit_chart(result, RP_CONTROLLER, chart, NOWHERE);
    exhibit_chart(result, RP_HEEDS_CNP, chart, NOWHERE);
    exhibit_seen(result, RP_CONTROLLER, seen);
}

static int controller_end(void *state, const struct source_trial *trial, struct result *result)
{
    const struct timelines *timelines = state;
    struct delay_trend trend = delay_trend(timelines);
    struct response response = { 0 };

    (void)trial;
    timelines_warn_if_cut(timelines, result);
    draw(timelines, &trend, result);
    if (names_rtt(&trend, timelines, result))
        return 0;
    result_undetermined(result, parameter_topic(RP_CONTROLLER, NULL),
                        "it takes one QP whose ACKs come ever later, and one with sustained CNPs, "
                        "that each send steadily and well above the least rate");
    TIMELINES_FOREACH (timeline, timelines)
        if (sender_response(timeline, timelines, &response))
            name_by_cnps(timeline, &response, &trend, timelines, result);
    result_headline(result, "it cannot be told which controller the sender runs");
    return 0;
}

const struct measure measure_controller =
    TIMELINES_MEASURE("controller", INVARIANTS_SLOWDOWN, controller_end);

static int unprovoked_end(void *state, const struct source_trial *trial, struct result *result)
{
    struct delay_trend trend = delay_trend(state);

    (void)trial;
    timelines_warn_if_cut(state, result);
    if (names_rtt(&trend, state, result) || trend.response == DELAY_UNCLEAR)
        return 0;
    result_headline(
        result,
        trend.response == DELAY_IGNORED
            ? textf("with no CNP, the sender NIC keeps its rate of %s",
                    quantity(trend.late_bps, "bit/s"))
            : textf("with no CNP, the sender NIC slows from %s to %s, as a window would make it",
                    quantity(trend.early_bps, "bit/s"), quantity(trend.late_bps, "bit/s")));
    return 0;
}

const struct measure measure_unprovoked =
    TIMELINES_MEASURE("unprovoked", INVARIANTS_SLOWDOWN, unprovoked_end);
