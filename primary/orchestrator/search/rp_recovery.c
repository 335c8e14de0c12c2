/* One trial for how a sender recovers: from a lone cut, from a deep one, and from its floor. */
#include "primary/orchestrator/search/rp.h"

#define ROUNDS_MAX 5U
#define LEAD_NS 150e3
#define DEEP_SHARE (1.0 / 12) /* of the link, at most */
#define DEEP_PACKETS 80.0     /* before the first step, to time it by */
#define RESETS_WATCHED 6.0
#define PERIODS_WATCHED 5.0

#define RAMP_BPS 50e9
#define RAMP_RESETS 8.0
#define RAMP_BYTES 48e6 /* where no step has come from bytes */

#define RAMP_SLACK_NS 250e3
#define INCREASE_BPS 5e6
#define SPACING_MAX_NS 1000.0
#define LOWERING_NEPERS 3.5
#define LOWERING_SHARE 0.55 /* of the target that a train and one step leave */
#define LOWERINGS_MAX 40

#define FINE_PACKETS 12.0 /* in a period, at the floor */
#define FINE_PPS 3e6
#define FINE_DEPTH 8192U
#define FINE_LAST_STEPS 7
#define INCREASE_SYSTEMATIC 0.04 /* of the interval's width, which no repeat removes */
#define REPEATS_MIN 24U
#define REPEATS_MAX 256U

struct recovery_search {
    struct rp_turns turns;
    struct rp_known *known;
    double deeper, longer; /* than the guesses alone would make the deep cut, and the ramp */
    double early_steps;    /* before the target rises steadily */
    unsigned repeats, failures;
    bool clamps;
};

static void add_staircases(struct recovery_search *recovery)
{
    const struct rp_known *known = recovery->known;
    struct rp_turns *turns = &recovery->turns;
    double link_bps = turns->search->link_bps, period_ns = known->increase_period_ns;
    double lead_ns = fmax(known->lead_ns, LEAD_NS), reset_bytes = known->reset_bytes;
    double lead_bytes = (lead_ns + known->lead_ns + 3 * known->decrease_period_ns) * link_bps / 8e9;
    /* So slow that the timer steps before the byte counter. */
    double deep_bps = fmin(DEEP_PACKETS * known->packet_bits, 4 * reset_bytes) * 1e9 / period_ns;
    double cuts;

    deep_bps =
        fmax(fmin(deep_bps, DEEP_SHARE * link_bps) / recovery->deeper, 2.5 * known->min_rate_bps);
    cuts = fmax(round(log(deep_bps / link_bps) / log(known->first_cut)), 2);
    rp_turn(turns,
            2 * lead_ns + (isinf(reset_bytes) ? PERIODS_WATCHED : 2 * PERIODS_WATCHED) * period_ns);
    rp_turn_limit(turns, lead_bytes + RESETS_WATCHED * reset_bytes);
    rp_turn_cnps(turns, lead_ns, 0, 1);
    rp_turn(turns, 2 * lead_ns + cuts * known->decrease_period_ns + PERIODS_WATCHED * period_ns);
    rp_turn_limit(turns, lead_bytes +
                             fmin(RESETS_WATCHED * reset_bytes, 1.5 * period_ns * link_bps / 8e9) +
                             known->decrease_period_ns * link_bps / 8e9 / (1 - known->first_cut));
    rp_turn_cuts(turns, lead_ns, cuts);
}

/*
 * A cut that follows a step sets the target to the present rate. So each train takes the rate far
 * down, and the next comes as soon as one step has brought it halfway back.
 */
struct lowering {
    double length_ns, gap_ns, end_ns;
    unsigned trains;
};

static struct lowering plan_lowering(const struct recovery_search *recovery)
{
    const struct rp_known *known = recovery->known;
    const struct search *search = recovery->turns.search;
    double nepers = log(search->link_bps / known->min_rate_bps);
    struct lowering lowering = {
        .length_ns = (recovery->clamps ? nepers : LOWERING_NEPERS) * known->decrease_period_ns /
                         -log(known->first_cut) +
                     known->half_life_ns / M_LN2,
        .gap_ns = 1.04 * known->increase_period_ns + 2 * known->decrease_period_ns +
                  2 * search->noise_ns + 5e3,
        .trains =
            recovery->clamps ? 2 : (unsigned)fmin(3 + nepers / -log(LOWERING_SHARE), LOWERINGS_MAX),
    };

    lowering.end_ns =
        RAMP_SLACK_NS + lowering.trains * (lowering.length_ns + lowering.gap_ns) - lowering.gap_ns;
    return lowering;
}

static void lower_target(struct recovery_search *recovery, struct lowering lowering)
{
    double spacing_ns =
        fmin(fmax(recovery->known->decrease_period_ns / 2, SPACING_MAX_NS / 4), SPACING_MAX_NS);

    for (unsigned i = 0; i < lowering.trains; i++)
        rp_turn_cnps(&recovery->turns, RAMP_SLACK_NS + i * (lowering.length_ns + lowering.gap_ns),
                     lowering.length_ns, 2 + (unsigned)(lowering.length_ns / spacing_ns));
}

static void add_ramp(struct recovery_search *recovery)
{
    const struct rp_known *known = recovery->known;
    struct search *search = recovery->turns.search;
    struct lowering lowering = plan_lowering(recovery);
    double bytes = recovery->longer *
                   (isinf(known->reset_bytes) ? RAMP_BYTES : RAMP_RESETS * known->reset_bytes);
    /* After each step the QP sends at half its target, until the next train has taken hold. */
    double early_ns = recovery->clamps ? 0
                                       : 3 * (lowering.gap_ns - known->increase_period_ns +
                                              known->half_life_ns / 2 +
                                              known->decrease_period_ns / (1 - known->first_cut));
    double increase_bps = fmax(rp_guess(search, RP_AI_RATE, INCREASE_BPS) / 4, 1);
    double climb_ns = fmin(sqrt(16e9 * bytes * known->increase_period_ns / increase_bps),
                           8e9 * bytes / known->min_rate_bps);
    struct flow_conf *flow = rp_turn(
        &recovery->turns, fmin(lowering.end_ns + climb_ns, search->longest_ns - 3 * RP_MARGIN_NS));

    flow->rate = whole_bps(fmin(RAMP_BPS, 0.9 * search->link_bps));
    flow->message_bytes = (uint32_t)max_u64(flow->message_bytes, 16 * (uint64_t)known->mtu_bytes);
    flow->depth =
        (uint32_t)fmin(flow->depth + RAMP_SLACK_NS * search->link_bps / 8e9 / flow->message_bytes,
                       SCENARIO_DEPTH_MAX);
    rp_turn_limit(&recovery->turns, (RAMP_SLACK_NS * RAMP_BPS + early_ns * search->link_bps +
                                     lowering.end_ns * known->min_rate_bps) /
                                            8e9 +
                                        bytes);
    lower_target(recovery, lowering);
}

/*
 * Without a byte counter there may be only one additive step. Small packets show it, and a lone CNP
 * just before the next step brings it about again.
 */
static void add_first_steps(struct recovery_search *recovery)
{
    const struct rp_known *known = recovery->known;
    struct lowering lowering = plan_lowering(recovery);
    double period_ns = known->increase_period_ns;
    double apart_ns = (recovery->early_steps + 1) * period_ns * 0.99 - known->decrease_period_ns;
    double bytes = fmin(
        fmax(known->min_rate_bps * period_ns / 8e9 / FINE_PACKETS - SEARCH_HEADER_BYTES, 64), 1024);
    double last_ns = lowering.end_ns + recovery->repeats * apart_ns;
    struct flow_conf *flow =
        rp_turn(&recovery->turns, last_ns + (recovery->early_steps + FINE_LAST_STEPS) * period_ns);

    flow->message_bytes = (uint32_t)min_u64((uint32_t)bytes / 4 * 4, known->mtu_bytes);
    flow->depth = FINE_DEPTH;
    flow->rate = whole_bps(
        fmin(FINE_PPS * 8 * (bytes + SEARCH_HEADER_BYTES), recovery->turns.search->link_bps / 2));
    lower_target(recovery, lowering);
    rp_turn_cnps(&recovery->turns, lowering.end_ns + apart_ns, (recovery->repeats - 1) * apart_ns,
                 recovery->repeats);
}

static bool has_fit(const struct search_result *trial, enum parameter_id id)
{
    return search_low(trial, id) > 0;
}

static void take_guesses(struct recovery_search *recovery, const struct search_result *trial)
{
    double low_bps = search_low(trial, RP_AI_RATE), high_bps = search_high(trial, RP_AI_RATE);
    double width = 2 * (high_bps - low_bps) / (high_bps + low_bps) - INCREASE_SYSTEMATIC;
    double wanted = recovery->turns.search->rough ? 0.12 : 0.045;

    recovery->clamps = search_is_true(trial, parameter_key(RP_CLAMP_TARGET));
    recovery->early_steps = fmax(trial->observed.recovery.early_steps, 2);
    /* The margin of the additive step falls with the root of the repeats. */
    if (width > 0 && trial->observed.recovery.repeats > 0)
        recovery->repeats = (unsigned)fmin(
            fmax(trial->observed.recovery.repeats * pow(width / wanted, 2), REPEATS_MIN),
            REPEATS_MAX);
}

/* Returns whether another trial could tell more. */
static bool learn(struct recovery_search *recovery, const struct search_result *result, bool finely)
{
    struct rp_known *known = recovery->known;
    struct rp_known before = *known;
    unsigned repeats = recovery->repeats;
    double early_steps = recovery->early_steps, low_ns = search_low(result, RP_INCREASE_PERIOD);

    if (!has_fit(result, RP_INCREASE_PERIOD)) {
        double step_ns = result->observed.recovery.first_step_ns;

        if (++recovery->failures > 2)
            return false;
        known->increase_period_ns =
            step_ns > 0 && fabs(step_ns / before.increase_period_ns - 1) > 0.1
                ? step_ns
                : 4 * before.increase_period_ns;
        return true;
    }
    take_guesses(recovery, result);
    known->increase_period_ns =
        fmax(search_high(result, RP_INCREASE_PERIOD) + low_ns, 2 * low_ns) / 2;
    known->reset_bytes = result->observed.recovery.timer_only
                             ? INFINITY
                             : rp_guess(recovery->turns.search, RP_BYTE_RESET, known->reset_bytes);
    if (isnan(search_high(result, RP_INCREASE_PERIOD))) {
        known->increase_period_ns *= 2;
        recovery->deeper *= 2;
    }
    if (fabs(known->increase_period_ns / before.increase_period_ns - 1) > 0.03 ||
        known->reset_bytes > 1.2 * before.reset_bytes || recovery->early_steps != early_steps)
        return true;
    if (finely && repeats < REPEATS_MAX) {
        recovery->repeats = MIN(MAX(recovery->repeats, 2 * repeats), REPEATS_MAX);
        return true;
    }
    return (recovery->longer *= 2) <= (finely ? 1 : 4);
}

void search_rp_recovery(struct search *search, struct rp_known *known)
{
    struct recovery_search *recovery =
        ARENA_NEW(struct recovery_search, .turns.search = search, .known = known, .deeper = 1,
                  .longer = 1, .repeats = REPEATS_MIN);
    size_t since = search->step_count;

    take_guesses(recovery, rp_recall(search, has_fit, RP_INCREASE_PERIOD));
    for (unsigned round = 0; round < ROUNDS_MAX; round++) {
        bool increases =
            rp_lacks(search, since, RP_AI_RATE) || rp_lacks(search, since, RP_HAI_RATE) ||
            (rp_lacks(search, since, RP_BYTE_RESET) && (round || isinf(known->reset_bytes)));
        bool finely = increases && isinf(known->reset_bytes);
        const struct search_result *result;

        if (!increases && !rp_lacks(search, since, RP_INCREASE_PERIOD) &&
            !rp_lacks(search, since, RP_BYTE_RESET) && !rp_lacks(search, since, RP_CLAMP_TARGET) &&
            !rp_lacks(search, since, RP_CONTROLLER))
            return;
        recovery->turns =
            (struct rp_turns){ search, known, "rp/recovery",
                               .purpose = "rp: the steps of the recovery, and their increases" };
        add_staircases(recovery);
        if (increases || round)
            add_ramp(recovery);
        if (finely)
            add_first_steps(recovery);
        result = rp_turns_run(&recovery->turns);
        if (!rp_may_be_dcqcn(result) || !learn(recovery, result, finely))
            return;
    }
}
