#include "analyzer/measures/rp/cnp_response.h"

#include "analyzer/measures/rp/mild_dcqcn.h"

#define SUSTAINED_CNPS_MIN 50U
#define SUSTAINED_PACKETS_MIN 300.0 /* that the earlier rate would send while the CNPs last */
#define PACKETS_PER_CNP_MAX 1000.0
#define BASELINE_PACKETS_MIN 30U
#define MESSAGES_MAX 4096U
#define ROUGH_WIDEST 0.2
#define SLOWER_SHARE 0.75
#define PAUSE_SPACINGS 8.0
#define WINDOW_TRAIN_NS 1e6 /* a window far above the round trip's needs takes long to cut down */

/* The highest floor that is allowed for. docs/reference/senders.md gives these limits. */
#define MILD_FLOOR_BPS 500e6
#define MILD_FLOOR_SHARE 0.1 /* of a slow link */
/* Where no message went back to back, or the link is little faster. */
#define HIDDEN_FLOOR_BPS 1e9
#define SOFTWARE_LINK_BPS 100e6 /* below it, a floor that high would be no congestion control */

#define FULL_BURST_SHARE 0.9 /* of the link */
/* A lower floor shows in the mean rate of a full load. A higher one is within a floor's error. */
#define HIGH_FLOOR_SHARE_MIN 0.7
#define HIGH_FLOOR_SHARE_MAX 0.98

/* Judges by the CNPs that went out in a stretch of time. */
static bool response_within(const struct timeline *timeline, double from_ns, double until_ns,
                            struct response *response)
{
    size_t first = timeline_cnp_index(timeline, from_ns);
    size_t count = timeline_cnp_index(timeline, until_ns) - first;
    double first_ns = timeline_cnp_ns(timeline, first), last_ns, packets;

    if (until_ns <= from_ns || count < SUSTAINED_CNPS_MIN)
        return false;
    /* CNPs that go on without a break last to the very end. */
    last_ns = timeline_cnp_ns(timeline, first + count - 1);
    if (timeline_cnp_ns(timeline, first + count) - last_ns <=
        PAUSE_SPACINGS * (last_ns - first_ns) / (double)count)
        last_ns = until_ns;
    *response = (struct response){
        .before_bps =
            timeline_rate_bps(timeline, timeline_first_ns(timeline), timeline_cnp_ns(timeline, 0)),
        .during_bps = timeline_rate_bps(timeline, (first_ns + last_ns) / 2, last_ns),
        .from_ns = (first_ns + last_ns) / 2,
        .until_ns = last_ns,
        .cnp_count = count,
    };
    packets = response->before_bps * (last_ns - first_ns) / 1e9 / timeline_packet_bits(timeline);
    return packets >= SUSTAINED_PACKETS_MIN && packets <= PACKETS_PER_CNP_MAX * (double)count;
}

/* Only a train of CNPs with no such gap can show that a sender does not slow down. */
static bool response_to_longest_train(const struct timeline *timeline,
                                      const struct source_trial *trial, double stop_ns,
                                      struct response *longest)
{
    size_t end = timeline_cnp_index(timeline, stop_ns);
    double from_ns = 0, pause_ns = mild_recovery_ns(timeline_packet_bits(timeline),
                                                    (double)trial->plan->link_bps);
    struct response train;

    *longest = (struct response){ 0 };
    for (size_t i = 1; i <= end; i++) {
        double last_ns = timeline_cnp_ns(timeline, i - 1), next_ns = timeline_cnp_ns(timeline, i);

        if (i < end && next_ns - last_ns < pause_ns)
            continue;
        if (response_within(timeline, from_ns, i < end ? last_ns + 1 : stop_ns, &train) &&
            train.until_ns - train.from_ns > longest->until_ns - longest->from_ns)
            *longest = train;
        from_ns = next_ns;
    }
    return longest->cnp_count;
}

static bool sent_full_bursts(const struct timeline *timeline, double link_bps)
{
    return timeline_burst_bps(timeline, 0, timeline_cnp_ns(timeline, 0)) >=
           FULL_BURST_SHARE * link_bps;
}

static double mild_floor_bps(const struct timeline *timeline, double link_bps)
{
    if (link_bps < SOFTWARE_LINK_BPS)
        return MILD_FLOOR_SHARE * link_bps;
    return SLOWER_SHARE * link_bps > HIDDEN_FLOOR_BPS && sent_full_bursts(timeline, link_bps)
               ? MILD_FLOOR_BPS
               : HIDDEN_FLOOR_BPS;
}

bool exceeds_any_dcqcn(const struct timeline *timeline, const struct source_trial *trial,
                       double rate_bps, double from_ns, double until_ns)
{
    double link_bps = (double)trial->plan->link_bps, floor_bps = mild_floor_bps(timeline, link_bps);
    struct mild_dcqcn mild =
        mild_dcqcn_start(link_bps, timeline_packet_bits(timeline), timeline_cnp_ns(timeline, 0), 1);
    double allowed = 0; /* the integral of the limit between the two times */
    double last_ns = mild.cut_ns;

    for (size_t i = 1; last_ns < until_ns; i++) {
        double time_ns = fmin(timeline_cnp_ns(timeline, i), until_ns);

        allowed += fmax(mild_dcqcn_take(&mild, time_ns), floor_bps) *
                   fmax(time_ns - fmax(last_ns, from_ns), 0);
        last_ns = time_ns;
    }
    return rate_bps * (until_ns - from_ns) > MILD_EXCESS_FACTOR * allowed;
}

/*
 * How many times longer than the link needs the first messages between two times took, from their
 * packet number `skipped` to their last.
 */
static struct estimate message_stretch(const struct timeline *timeline, double link_bps,
                                       double from_ns, double until_ns, size_t skipped)
{
    size_t packets = timeline->group->message_packets, end = timeline_index(timeline, until_ns);
    struct running stretch = { 0 };

    for (size_t i = (timeline_index(timeline, from_ns) + packets - 1) / packets * packets;
         skipped + 1 < packets && i + packets <= end && stretch.count < MESSAGES_MAX; i += packets)
        running_add(&stretch,
                    link_bps / departures_bps(timeline_departure(timeline, i + skipped),
                                              timeline_departure(timeline, i + packets - 1)));
    return estimate_around(stretch.mean, running_margin(&stretch));
}

static bool sends_alone(const struct timeline *timeline, const struct timelines *timelines,
                        const struct response *response)
{
    TIMELINES_FOREACH (other, timelines)
        if (other != timeline &&
            timeline_sends_within(other, response->from_ns, response->until_ns))
            return false;
    return true;
}

/*
 * A floor near the link's rate shows only in the pace within messages. Noise lengthens those before
 * the CNPs at least as much as the later ones. A limiter that allows a burst slows only their ends.
 */
static bool find_high_floor(const struct timeline *timeline, const struct timelines *timelines,
                            struct estimate before, struct estimate during,
                            struct response *response)
{
    double link_bps = (double)timelines->trial->plan->link_bps;
    struct estimate ends =
        message_stretch(timeline, link_bps, response->from_ns, response->until_ns,
                        timeline->group->message_packets / 2);
    double low_bps = link_bps / fmax(during.high, ends.high);
    double high_bps = link_bps / (1 + during.low - before.high);

    if (low_bps < HIGH_FLOOR_SHARE_MIN * link_bps || !sends_alone(timeline, timelines, response))
        return false;
    response->before_bps = link_bps / before.value;
    response->during_bps = (low_bps + high_bps) / 2;
    response->high_floor_margin_bps = fabs(high_bps - low_bps) / 2;
    response->has_high_floor = true;
    return true;
}

/*
 * A floor above the load leaves the mean rate alone, but still spaces the packets of a message.
 * Noise can hide the spacing of a few packets, but not that of many messages taken together.
 * Returns false if they slowed, and that names no floor.
 */
static bool judge_messages(const struct timeline *timeline, const struct timelines *timelines,
                           struct response *response)
{
    double link_bps = (double)timelines->trial->plan->link_bps;
    struct estimate before =
        message_stretch(timeline, link_bps, 0, timeline_cnp_ns(timeline, 0), 0);
    struct estimate during =
        message_stretch(timeline, link_bps, response->from_ns, response->until_ns, 0);

    if (!timeline->refused && HIGH_FLOOR_SHARE_MAX * during.low > before.high)
        return find_high_floor(timeline, timelines, before, during, response);
    return !(sent_full_bursts(timeline, link_bps) &&
             timeline_burst_bps(timeline, response->from_ns, response->until_ns) <
                 SLOWER_SHARE * link_bps);
}

static bool load_falls(const struct timeline *timeline, const struct plan *plan, double until_ns)
{
    uint64_t rate_bps = timeline->group->rate_bps;

    for (const struct plan_phase *p = plan->phases; p < plan->phases + plan->phase_count; p++) {
        if (!p->has_rate || !plan_selects_group(plan, p->group, plan->flows[timeline->flow].group))
            continue;
        if (p->rate_bps < rate_bps && (double)p->at_ns < until_ns)
            return true;
        rate_bps = p->rate_bps;
    }
    return false;
}

bool sender_response(const struct timeline *timeline, const struct timelines *timelines,
                     struct response *response)
{
    const struct source_trial *trial = timelines->trial;
    double stop_ns;
    bool slowed;

    if (timeline->cnps.count < SUSTAINED_CNPS_MIN ||
        timeline_index(timeline, timeline_cnp_ns(timeline, 0)) < BASELINE_PACKETS_MIN)
        return false;
    stop_ns = timeline_stop_ns(timeline, timelines);
    slowed = response_within(timeline, 0, stop_ns, response) && response_is_slower(response);
    if (!slowed && !response_to_longest_train(timeline, trial, stop_ns, response))
        return false;
    if (response_is_slower(response))
        return !timeline->refused && !load_falls(timeline, trial->plan, response->until_ns);
    return exceeds_any_dcqcn(timeline, trial, response->during_bps, response->from_ns,
                             response->until_ns) &&
           judge_messages(timeline, timelines, response);
}

bool response_is_slower(const struct response *response)
{
    return response->has_high_floor || response->during_bps < SLOWER_SHARE * response->before_bps;
}

const char *response_text(const struct response *response)
{
    return textf("A QP sent %s before its first CNP, and still %s while the later half of %zu CNPs "
                 "went to it.",
                 quantity(response->before_bps, "bit/s"), quantity(response->during_bps, "bit/s"),
                 response->cnp_count);
}

void response_observe(const struct timeline *timeline, const struct response *response,
                      struct result *result)
{
    result_observed(result, "rate_floor",
                    json_pack("{so so so}", "before_bps", number_json(round(response->before_bps)),
                              "during_bps", number_json(round(response->during_bps)), "burst_bps",
                              number_json(round(
                                  timeline_burst_bps(timeline, 0, timeline_cnp_ns(timeline, 0))))));
}

double sender_widest(const struct result *result, double share)
{
    return result->current->tags.size || result->current->tags.probe ? ROUGH_WIDEST : share;
}

static bool is_of_dcqcn(const struct parameter *parameter)
{
    return parameter->role == ROLE_RP && parameter->of_cnps;
}

void sender_name_controller(struct result *result, enum rp_controller controller,
                            const char *device)
{
    static const char *const reasons[] = {
        [CONTROLLER_DCQCN] = "the sender runs DCQCN, which does not heed delay",
        [CONTROLLER_RTT] = "the sender slows down on delay, and does not run DCQCN",
        [CONTROLLER_WINDOW] = "the sender keeps a window that CNPs cut, and does not run DCQCN",
        [CONTROLLER_NONE] = "the sender does not slow down on CNPs, or on delay",
        [CONTROLLER_OTHER] = "the sender does not behave like DCQCN",
    };

    result_choice(result, parameter_topic(RP_CONTROLLER, device),
                  parameters[RP_CONTROLLER].key.choices[controller]);
    if (controller != CONTROLLER_RTT)
        result_inapplicable(result, parameter_topic(RP_TARGET_RTT, device), reasons[controller]);
    if (controller == CONTROLLER_DCQCN)
        return;
    result_flag(result, parameter_topic(RP_DCQCN, device), false);
    for (enum parameter_id id = 0; id < PARAMETER_COUNT; id++)
        if (is_of_dcqcn(&parameters[id]))
            result_inapplicable(result, parameter_topic(id, device), reasons[controller]);
}

static bool expects_cnps_heeded(const struct declared *declared)
{
    if (parameter_declared(&parameters[RP_CONTROLLER], declared).kind)
        return declared->params.rp.controller == CONTROLLER_DCQCN ||
               declared->params.rp.controller == CONTROLLER_WINDOW;
    EACH_PARAMETER (parameter)
        if (is_of_dcqcn(parameter) && parameter_declared(parameter, declared).kind)
            return true;
    return false;
}

void sender_report_ignored_cnps(struct result *result, const char *device, const char *evidence)
{
    struct finding finding =
        check_finding(RP_HEEDS_CNP, device,
                      textf("%s A floor (%s) near the link's rate would look the same.", evidence,
                            parameter_key(RP_MIN_RATE)));
    bool declared = parameter_declared(&parameters[RP_CONTROLLER], &result->declared).kind;
    bool named = measurement_known(*result_measurements(result), parameter_key(RP_CONTROLLER));
    bool expected = expects_cnps_heeded(&result->declared);

    result_rests_on(result, INVARIANTS_MEAN_RATE);
    result_flag(result, parameter_topic(RP_HEEDS_CNP, device), false);
    for (enum parameter_id id = 0; id < PARAMETER_COUNT && !named; id++)
        if (is_of_dcqcn(&parameters[id]))
            (declared && !expected ? result_inapplicable : result_undetermined)(
                result, parameter_topic(id, device), "the sender does not slow down on CNPs");
    /* A controller that was named is held against the declared one, as any parameter is. */
    if (declared && (named || !expected))
        result_headline(result, "the sender NIC does not slow down on CNPs");
    else if (named || expected || !result->trial || !result->trial->plan)
        result_finding(result, finding);
    else
        result_undecided(result, "the sender NIC does not slow down on CNPs, but may on delay; "
                                 "rp/controller tells which controller it runs");
}

bool sender_ignores_cnps(const struct timelines *timelines, struct result *result)
{
    const struct timeline *unmoved = NULL;
    struct response response, kept;
    bool window = parameter_declared(&parameters[RP_CONTROLLER], &result->declared).kind &&
                  result->declared.params.rp.controller == CONTROLLER_WINDOW;

    TIMELINES_FOREACH (timeline, timelines) {
        if (!sender_response(timeline, timelines, &response))
            continue;
        if (response_is_slower(&response)) {
            result_rests_on(result, result->rests_on | INVARIANTS_SLOWDOWN);
            result_flag(result, timeline_topic(timeline, RP_HEEDS_CNP, result), true);
            return false;
        }
        if (window && response.until_ns - response.from_ns < WINDOW_TRAIN_NS / 2)
            continue;
        unmoved = timeline;
        kept = response;
    }
    if (unmoved)
        sender_report_ignored_cnps(result, timeline_device(unmoved, result->trial),
                                   response_text(&kept));
    return unmoved != NULL;
}
