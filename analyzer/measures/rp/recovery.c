/*
 * How a sender regains its rate once CNPs stop. After a QP's first cut the steps are large, and can
 * be timed. Later trains, a step apart, lower the target, and the climbs after them show what each
 * step adds to it.
 */
#include "analyzer/measures/rp/climb.h"
#include "analyzer/measures/rp/cnp_response.h"
#include "analyzer/measures/rp/steps.h"

#define TRAIN_BREAK_SPACINGS 8.0
#define TRAIN_SPACING_MAX_NS 20e3
#define STAIRCASE_PACKETS_MAX (1U << 16)
#define MISFIT_MAX 16.0
#define PERIOD_SYSTEMATIC 0.012 /* a ramp's hundred steps may be fitted one step out of place */
#define RESET_SYSTEMATIC 0.004
#define INCREASE_SYSTEMATIC 0.02
#define STEP_WIDEST 0.049
#define INCREASE_WIDEST 0.098
#define PAPER_FAST_STEPS 4U /* or more */
/* Sixteen times the most that a ConnectX can be set to. */
#define LONGEST_RESET_BYTES 32e6

struct recovery_state {
    struct timelines timelines; /* first, for the timelines' own functions */
    /* A trial that is tagged "continues" adds to these: */
    struct climbs climbs;
    struct step_tally steps;
    enum target_fate target;
    const char *device, *obstacle;
};

/* The last CNP of the train that begins with `first`. */
static size_t train_end(const struct timeline *timeline, size_t first, double spacing_max_ns)
{
    double first_ns = timeline_cnp_ns(timeline, first);
    size_t last = first;

    for (; last + 1 < timeline->cnps.count; last++) {
        double last_ns = timeline_cnp_ns(timeline, last);
        double spacing_ns = (last_ns - first_ns) / (double)(last - first);

        if (timeline_cnp_ns(timeline, last + 1) - last_ns >
            (last > first ? fmax(TRAIN_BREAK_SPACINGS * spacing_ns, spacing_max_ns / 4)
                          : spacing_max_ns))
            break;
    }
    return last;
}

/* The plateau that the last cut left, or NULL unless a step ends it. */
static const struct plateau *find_bottom(const struct plateaus *plateaus, const struct plateau *top,
                                         double last_cnp_ns)
{
    const struct plateau *end = plateaus->items + plateaus->count, *bottom = top;

    for (const struct plateau *next = top; next < end; next++)
        if (next->until_ns > last_cnp_ns && next->rate_bps < bottom->rate_bps)
            bottom = next;
    return bottom + 1 < end && plateau_is_below(bottom, top) && plateau_is_below(bottom, bottom + 1)
               ? bottom
               : NULL;
}

static void read_staircase(struct recovery_state *state, const struct timeline *timeline,
                           size_t cnp)
{
    size_t end =
        min_u64(timeline_index(timeline, timeline_cnp_ns(timeline, cnp + 1)),
                timeline_index(timeline, timeline_cnp_ns(timeline, cnp)) + STAIRCASE_PACKETS_MAX);
    const struct plateau *top, *bottom;
    enum target_fate target = TARGET_KEPT;
    struct plateaus plateaus;

    plateaus_find(timeline, end, state->timelines.trial, &plateaus);
    state->obstacle = "the QP had no steady rate before its first CNP";
    if (!(top = plateau_at(&plateaus, timeline_cnp_ns(timeline, 0))))
        return;
    state->obstacle =
        "no step came after a steady cut; watch for longer, or change the number of CNPs";
    if (!(bottom = find_bottom(&plateaus, top, timeline_cnp_ns(timeline, cnp))) ||
        !plateau_hides_no_step(bottom,
                               fmin(top->rate_bps - bottom->rate_bps, bottom->rate_bps) / 2))
        return;
    if (cnp)
        target = state->target = steps_target(&plateaus, top, bottom);
    else if (bottom == top + 1)
        steps_tally(&state->steps, bottom, plateaus.items + plateaus.count);
    else
        return;
    climbs_add_staircase(&state->climbs, timeline, cnp, &plateaus, bottom, target == TARGET_KEPT);
}

static void read_qp(struct recovery_state *state, const struct timeline *timeline)
{
    const struct plan *plan = state->timelines.trial->plan;
    double top_bps = (double)min_u64(timeline->group->rate_bps, plan->link_bps);
    double spacing_ns = fmax(TRAIN_SPACING_MAX_NS,
                             4 * timeline_packet_bits(timeline) * 1e9 / (double)plan->link_bps);
    size_t last = train_end(timeline, 0, spacing_ns);

    state->device = timeline_device(timeline, state->timelines.trial);
    if (timeline->group->rate_bps >= plan->link_bps)
        read_staircase(state, timeline, last);
    for (size_t first = last + 1; state->climbs.staircases && first < timeline->cnps.count;
         first = last + 1) {
        last = train_end(timeline, first, spacing_ns);
        if (last == first || last + 1 == timeline->cnps.count)
            climbs_add_later(&state->climbs, timeline, last,
                             last == first ? CLIMB_FINE : CLIMB_RAMP, top_bps);
    }
}

static bool give_figure(struct result *result, struct topic topic, struct estimate estimate,
                        double bias, double widest, const char *advice)
{
    return result_figure_or_bound(
        result, topic,
        (struct estimate){ estimate.value, estimate.low - bias, estimate.high + bias },
        sender_widest(result, widest) * estimate.value, advice);
}

static void report_period(const struct recovery_state *state, const struct recovery *recovery,
                          struct result *result)
{
    struct topic topic = parameter_topic(RP_INCREASE_PERIOD, state->device);

    if (isinf(recovery->fit.period_ns))
        result_bound(result, topic, floor(0.9 * state->climbs.step_ns), NAN,
                     "the bytes stepped before the timer; cut deeper, with more CNPs");
    else
        give_figure(result, topic, recovery->period_ns, PERIOD_SYSTEMATIC * recovery->fit.period_ns,
                    STEP_WIDEST, "the cut left too few packets to time the first step");
}

static void report_reset(const struct recovery_state *state, const struct recovery *recovery,
                         struct result *result)
{
    struct topic topic = parameter_topic(RP_BYTE_RESET, state->device);
    struct estimate bits = recovery->reset_bits;
    double least_bytes = floor(recovery->least_reset_bits / 8);
    const char *seen =
        textf("every step came from the timer, over %s", quantity(least_bytes, "bytes"));
    struct measurement *m;

    if (isfinite(recovery->fit.reset_bits)) {
        give_figure(result, topic, (struct estimate){ bits.value / 8, bits.low / 8, bits.high / 8 },
                    (RESET_SYSTEMATIC * bits.value + 2 * state->climbs.packet_bits) / 8,
                    STEP_WIDEST, "its steps come when little is left to regain");
    } else if (recovery->fit.count > state->climbs.staircases && recovery->fit.rule.by_timer) {
        result_inapplicable(result, topic,
                            textf("this DCQCN has no byte counter: %s, and the "
                                  "timer alone leads to the hyper increase",
                                  seen));
    } else if (recovery->stays_additive) {
        m = result_bound(result, topic, least_bytes, NAN,
                         textf("%s; the byte counter is off, or longer than the recovery", seen));
        m->inapplicable = m->at_highest_load =
            least_bytes >= LONGEST_RESET_BYTES && !m->withheld_by;
    } else {
        /* A bound would count against a variant that has no such counter. */
        result_undetermined(result, topic,
                            textf("%s; anytest fingerprint tells whether this "
                                  "DCQCN has a byte counter",
                                  seen));
    }
}

static void report_increases(const struct recovery_state *state, const struct recovery *recovery,
                             struct result *result)
{
    const struct climb_fit *fit = &recovery->fit;
    const struct topic topics[] = { parameter_topic(RP_AI_RATE, state->device),
                                    parameter_topic(RP_HAI_RATE, state->device) };
    const struct measurement *reset =
        measurement_find(*result_measurements(result), parameter_key(RP_BYTE_RESET));

    for (int k = 0; k < 2; k++) {
        struct estimate increase = recovery->increase_bps[k];

        if (fit->count == state->climbs.staircases)
            result_undetermined(
                result, topics[k],
                "the climb was too short, or the target had not been lowered, which "
                "takes trains of CNPs just over one step apart; anytest fingerprint "
                "spaces them to suit");
        else if (isfinite(increase.high) &&
                 (fit->rule.hyper_steps || (!k && recovery->stays_additive)))
            give_figure(result, topics[k], increase, INCREASE_SYSTEMATIC * fabs(increase.value),
                        INCREASE_WIDEST, "its steps are few, so repeat the climb");
        else if (k && reset->inapplicable)
            result_inapplicable(result, topics[k], "it waits for steps by bytes, and none came");
        else
            result_undetermined(result, topics[k],
                                "the climb shows no change from additive to hyper increase");
    }
}

/* The variant of the model that behaves like it. */
static void report_variant(const struct recovery_state *state, const struct recovery *recovery,
                           struct result *result)
{
    const struct increase_rule *rule = &recovery->fit.rule;
    struct topic topic = { "rp.variant", "", "the published DCQCN that it resembles",
                           state->device };
    bool paper = rule->hyper_steps ? rule->grows : rule->fast_steps >= PAPER_FAST_STEPS;

    if (recovery->fit.count > state->climbs.staircases &&
        (rule->hyper_steps || (recovery->stays_additive && isinf(recovery->fit.reset_bits))))
        result_choice(result, topic,
                      rule->by_timer                             ? "ns3"
                      : paper && state->target == TARGET_CLAMPED ? "sigcomm15"
                                                                 : "connectx");
}

static void offer_headline(struct result *result)
{
    struct measurement *all = *result_measurements(result);
    const struct measurement *period = measurement_known(all, parameter_key(RP_INCREASE_PERIOD));
    const struct measurement *reset = measurement_known(all, parameter_key(RP_BYTE_RESET));

    if (period)
        result_headline(result, text_join(textf("the sender NIC recovers by a step every %s",
                                                measurement_text(period)),
                                          " and every ", reset ? measurement_text(reset) : NULL));
}

/* Returns why there are no figures, or NULL. */
static const char *report(const struct recovery_state *state, struct result *result)
{
    struct recovery recovery = climbs_fit(&state->climbs);
    const struct climb_fit *fit = &recovery.fit;

    climbs_draw(&state->climbs, fit, result);
    result_observed(
        result, "recovery",
        json_pack("{sI so so sb si}", "repeats",
                  (json_int_t)(state->climbs.count - state->climbs.staircases) - 1, "misfit",
                  number_json(fit->cost / fit->points), "first_step_ns",
                  number_json(round(state->climbs.step_ns)), "timer_only", isinf(fit->reset_bits),
                  "early_steps",
                  (int)(fit->rule.by_timer ? fit->rule.hyper_steps : fit->rule.fast_steps)));
    /* A target that lies anywhere, and rises fast enough, would explain any even steps. */
    if (!(climb_misfit(fit) <= MISFIT_MAX) ||
        (!state->climbs.items->at_top && state->target != TARGET_CLAMPED))
        return "the rate does not return in steps that each halve the distance";
    if (recovery.ambiguous)
        return "steps by time could not be told from steps by bytes; watch for longer";
    sender_name_controller(result, CONTROLLER_DCQCN, state->device);
    if (state->target != TARGET_UNCLEAR)
        result_flag(result, parameter_topic(RP_CLAMP_TARGET, state->device),
                    state->target == TARGET_CLAMPED);
    report_period(state, &recovery, result);
    report_reset(state, &recovery, result);
    report_increases(state, &recovery, result);
    report_variant(state, &recovery, result);
    offer_headline(result);
    return NULL;
}

static int recovery_end(void *context, const struct source_trial *trial, struct result *result)
{
    static const enum parameter_id ids[] = { RP_INCREASE_PERIOD, RP_BYTE_RESET, RP_AI_RATE,
                                             RP_HAI_RATE, RP_CLAMP_TARGET };
    struct recovery_state *state = context;
    const char *obstacle;

    if (!trial->tags.continues) {
        memset(&state->climbs, 0, sizeof(*state) - offsetof(struct recovery_state, climbs));
        state->obstacle = "no QP that filled the link got CNPs";
    }
    timelines_warn_if_cut(&state->timelines, result);
    if (sender_ignores_cnps(&state->timelines, result))
        return 0;
    TIMELINES_FOREACH (timeline, &state->timelines)
        if (timeline->departures.count && timeline->cnps.count && !timeline->refused)
            read_qp(state, timeline);
    if (steps_name_other(&state->steps, state->device, result))
        return 0;
    obstacle = state->climbs.staircases ? report(state, result) : state->obstacle;
    for (size_t i = 0; obstacle && i < ARRAY_SIZE(ids); i++)
        result_undetermined(result, parameter_topic(ids[i], state->device), obstacle);
    return 0;
}

const struct measure measure_recovery = {
    .name = "recovery",
    .evidence = EVIDENCE_FRAMES | EVIDENCE_STIMULUS,
    .invariants = INVARIANTS_TIMING,
    .state_bytes = sizeof(struct recovery_state),
    .begin_trial = timelines_begin,
    .records = timelines_records,
    .end_trial = recovery_end,
    .leave_trial = timelines_leave,
};
