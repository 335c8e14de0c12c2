/*
 * Finds the steps of the climbs. The cost has a valley for each way of ordering them, so a scan
 * finds the valley and the solver its floor. Nothing is added that the climbs do not demand.
 */
#include "analyzer/measures/rp/climb.h"
#include "common/util/sort.h"

#define SCAN_RATIO 1.03
#define COMB_TEETH 24
#define COMB_VALLEYS 3
#define COMB_ROUNDS 4
#define COMB_COST_RATIO 8.0 /* that no polishing makes up for */
#define PHASE_REACH 1.03
/* In variances. Chance gives a scan about 15. */
#define DEMANDED_COST 60.0
#define KNEE_COST 25.0
#define EQUAL_COST 12.0
#define GOOD_MISFIT 1.4
#define SURE_SHARE 0.01
#define FAST_STEPS_MAX 8U
#define HYPER_STEPS_MAX 32U /* the most that a ConnectX can be set to */
#define SCANNED_HYPER_STEPS 2U
#define ERRORS_IN_MARGIN 2.5
#define INCREASE_MIN_BPS 1e6 /* the unit in which NICs are set */
#define ALIKE_SHARE 0.1

static void keep_better(struct climb_fit *best, struct climb_fit other)
{
    if (other.cost < best->cost)
        *best = other;
}

static struct climb_fit evaluated(const struct climbs *climbs, struct climb_fit fit)
{
    climb_evaluate(climbs, &fit);
    return fit;
}

static struct climb_fit polished(const struct climbs *climbs, struct climb_fit fit)
{
    climb_polish(climbs, &fit);
    return fit;
}

static int by_cost(const void *a, const void *b)
{
    const struct climb_fit *left = a, *right = b;

    return COMPARE(left->cost, right->cost);
}

static bool beats(const struct climb_fit *own, const struct climb_fit *other, double cost)
{
    return other->cost - own->cost > cost * climb_misfit(own);
}

/* The longest time, and the most bits, of the fit's climbs. */
static struct sent_packet extent(const struct climbs *climbs, const struct climb_fit *fit)
{
    struct sent_packet most = { 0 };

    for (const struct climb *climb = climbs->items; climb < climbs->items + fit->count; climb++) {
        const struct climb_point *last = &climbs->points[climb->first + climb->count - 1];

        most =
            (struct sent_packet){ fmax(most.time_ns, last->time_ns), fmax(most.bits, last->bits) };
    }
    return most;
}

/* Tries values for the period, or else for the bytes, and polishes the best. */
static struct climb_fit scan(const struct climbs *climbs, struct climb_fit fit, bool period,
                             double low, double high, double ratio)
{
    struct climb_fit best = { .cost = INFINITY };

    for (int i = 0; !i || low * pow(ratio, i) < high; i++) {
        *(period ? &fit.period_ns : &fit.reset_bits) = low * pow(ratio, i);
        keep_better(&best, evaluated(climbs, fit));
    }
    return polished(climbs, best.count ? best : fit);
}

static struct climb_fit scan_resets(const struct climbs *climbs, struct climb_fit fit, double low)
{
    return scan(climbs, fit, false, low, extent(climbs, &fit).bits, SCAN_RATIO);
}

/* The slowest first step came either from the timer or from the bytes. */
static struct climb_fit fit_staircases(const struct climbs *climbs, bool *ambiguous)
{
    /* This rule leaves room for any increase that a few steps can show. */
    struct climb_fit start = {
        climbs->staircases, { 1, 2, .by_timer = true }, climbs->step_ns, .reset_bits = INFINITY
    };
    struct climb_fit timer, both, bytes, late;

    for (int kind = 0; kind < CLIMB_KINDS; kind++)
        start.lag_ns[kind] = climbs->lag_ns[kind].value;
    timer = polished(climbs, start);
    both = scan_resets(climbs, start, climbs->step_bits / PHASE_REACH);
    keep_better(&both, scan_resets(climbs, both, climbs->step_bits / PHASE_REACH));
    /* A late step is so small that it shows only once the others are exact. */
    keep_better(&both, scan_resets(climbs, timer, climbs->step_bits));
    if (beats(&both, &timer, DEMANDED_COST))
        timer = both;

    start.period_ns = INFINITY;
    start.reset_bits = climbs->step_bits;
    bytes = polished(climbs, start);
    late = scan(climbs, bytes, true, climbs->step_ns, extent(climbs, &bytes).time_ns, SCAN_RATIO);
    if (beats(&late, &bytes, DEMANDED_COST))
        bytes = late;
    *ambiguous = !beats(&timer, &bytes, KNEE_COST) && !beats(&bytes, &timer, DEMANDED_COST) &&
                 fabs(bytes.period_ns / timer.period_ns - 1) > ALIKE_SHARE;
    /* A step by bytes that falls on one by time explains nothing more. */
    return beats(&bytes, &timer, isinf(timer.reset_bits) ? DEMANDED_COST : 0) ? bytes : timer;
}

static struct climb_fit best_fast_steps(const struct climbs *climbs, struct climb_fit fit)
{
    struct climb_fit best = evaluated(climbs, fit);
    unsigned most = fit.rule.hyper_steps ? fit.rule.hyper_steps - 1 : FAST_STEPS_MAX;

    /* What the first step adds cannot be told from the target that it starts with. */
    for (fit.rule.fast_steps = 1; fit.rule.fast_steps <= MIN(most, FAST_STEPS_MAX);
         fit.rule.fast_steps++)
        keep_better(&best, evaluated(climbs, fit));
    return best;
}

static struct climb_fit best_knee(const struct climbs *climbs, struct climb_fit fit)
{
    double resets = extent(climbs, &fit).bits / fit.reset_bits;
    struct climb_fit best = { .cost = INFINITY };
    unsigned fast_steps = fit.rule.fast_steps;

    for (unsigned steps = 2; steps <= HYPER_STEPS_MAX; steps++) {
        for (int style = 0; style < 3; style++) {
            fit.rule =
                (struct increase_rule){ MIN(fast_steps, steps), steps, style == 0, style == 2 };
            if (fit.rule.by_timer ? steps <= FAST_STEPS_MAX + 1 : steps < resets)
                keep_better(&best, evaluated(climbs, fit));
        }
    }
    best = best.count ? best : fit;
    best = best_fast_steps(climbs, best);
    fit = best;
    fit.rule.fast_steps = fit.rule.hyper_steps;
    if (!fit.rule.by_timer)
        keep_better(&best, evaluated(climbs, fit));
    return best;
}

/* Polishes the few best valleys within a short reach of the period, or else of the bytes. */
static struct climb_fit comb(const struct climbs *climbs, struct climb_fit start, bool period)
{
    struct climb_fit fits[2 * COMB_TEETH + 1], best = evaluated(climbs, start);

    for (int i = 0; i <= 2 * COMB_TEETH; i++) {
        fits[i] = start;
        *(period ? &fits[i].period_ns : &fits[i].reset_bits) *=
            pow(PHASE_REACH, (double)(i - COMB_TEETH) / COMB_TEETH);
        climb_evaluate(climbs, &fits[i]);
    }
    for (int valley = 0; valley < COMB_VALLEYS; valley++) {
        int lowest = 0;

        for (int i = 1; i <= 2 * COMB_TEETH; i++)
            lowest = fits[i].cost < fits[lowest].cost ? i : lowest;
        if (valley && fits[lowest].cost > COMB_COST_RATIO * best.cost)
            break;
        keep_better(&best, polished(climbs, fits[lowest]));
        for (int i = MAX(lowest - 2, 0); i <= MIN(lowest + 2, 2 * COMB_TEETH); i++)
            fits[i].cost = INFINITY;
    }
    return best;
}

/* A ramp has hundreds of steps, so the cost has a valley wherever they are one out of place. */
static struct climb_fit in_phase(const struct climbs *climbs, struct climb_fit fit)
{
    for (int round = 0; round < COMB_ROUNDS; round++) {
        struct climb_fit before = fit;

        fit = comb(climbs, fit, true);
        if (isinf(fit.reset_bits))
            break;
        fit = comb(climbs, fit, false);
        if (!beats(&fit, &before, EQUAL_COST))
            break;
    }
    return fit;
}

/* With the steps roughly given: the rule with a hyper increase, if the climbs demand one. */
static struct climb_fit fit_rule(const struct climbs *climbs, struct climb_fit fit)
{
    struct climb_fit knee, plain;

    fit.rule = (struct increase_rule){ .fast_steps = 1 };
    knee = in_phase(climbs, best_knee(climbs, fit));
    knee = polished(climbs, best_knee(climbs, knee));
    plain = best_fast_steps(climbs, fit);
    if (beats(&knee, &plain, KNEE_COST * plain.points))
        return knee;
    plain = polished(climbs, best_fast_steps(climbs, in_phase(climbs, plain)));
    return beats(&knee, &plain, KNEE_COST) ? knee : plain;
}

/* A counter too long for the staircases still shows in a ramp: by its steps, and by the knee. */
static void fit_long_reset(const struct climbs *climbs, struct climb_fit start,
                           struct recovery *recovery)
{
    struct climb_fit best, knee = { .cost = INFINITY }, others[2 * FAST_STEPS_MAX];
    double least_bits = climbs->step_bits;

    start.rule = (struct increase_rule){ .fast_steps = 1 };
    best = scan_resets(climbs, start, least_bits);
    for (int grows = 0; grows < 2; grows++) {
        start.rule = (struct increase_rule){ 1, SCANNED_HYPER_STEPS, false, grows };
        keep_better(&knee, scan_resets(climbs, start, least_bits));
    }
    /* The knee lies after some number of the counter's steps. */
    for (unsigned i = 0; i < ARRAY_SIZE(others); i++) {
        others[i] = knee;
        others[i].rule = (struct increase_rule){ 1, 1 + i / 2, false, i % 2 };
        others[i].reset_bits *= (double)SCANNED_HYPER_STEPS / others[i].rule.hyper_steps;
        others[i] = polished(climbs, others[i]);
    }
    qsort(others, ARRAY_SIZE(others), sizeof(*others), by_cost);
    for (int i = 0; i < COMB_VALLEYS && others[i].cost < COMB_COST_RATIO * recovery->fit.cost; i++)
        keep_better(&best, others[i] = in_phase(climbs, best_fast_steps(climbs, others[i])));
    if (best.cost < recovery->fit.cost)
        best = fit_rule(climbs, best);
    if (beats(&best, &recovery->fit, isinf(recovery->fit.reset_bits) ? DEMANDED_COST : 0))
        recovery->fit = best;
    for (size_t i = 0; i < ARRAY_SIZE(others); i++)
        if (!beats(&recovery->fit, &others[i], DEMANDED_COST))
            estimate_cover(&recovery->reset_bits, estimate_around(others[i].reset_bits, 0));
}

/* A counter of half the length has a step wherever the true one has, and so a valley of its own. */
static void try_double_reset(const struct climbs *climbs, struct recovery *recovery)
{
    struct climb_fit doubled = recovery->fit;

    doubled.reset_bits *= 2;
    doubled = fit_rule(climbs, doubled);
    if (beats(&doubled, &recovery->fit, DEMANDED_COST)) {
        recovery->fit = doubled;
        recovery->reset_bits = (struct estimate){ NAN, NAN, NAN };
    }
}

static double least_reset_bits(const struct climbs *climbs, const struct climb_fit *best)
{
    struct climb_fit fit = *best;

    for (fit.reset_bits = climbs->step_bits;; fit.reset_bits *= SCAN_RATIO * SCAN_RATIO) {
        climb_evaluate(climbs, &fit);
        if (!beats(best, &fit, DEMANDED_COST))
            return fit.reset_bits / pow(SCAN_RATIO, 3);
    }
}

static double margin_of(const struct climb_fit *fit, double error)
{
    return ERRORS_IN_MARGIN * error * sqrt(climb_misfit(fit));
}

/* Rules that differ by a step may fit as well, and give other increases. */
static void bound_increases(const struct climbs *climbs, struct recovery *recovery)
{
    const struct climb_fit *best = &recovery->fit;

    for (int k = 0; k < 2; k++)
        recovery->increase_bps[k] =
            estimate_around(best->increase_bps[k], margin_of(best, best->increase_error_bps[k]));
    for (unsigned shift = 0; best->rule.by_timer && shift < 9; shift++) {
        struct climb_fit fit = *best;

        fit.rule.fast_steps += shift % 3 - 1;
        fit.rule.hyper_steps += shift / 3 - 1;
        if (!fit.rule.fast_steps || fit.rule.hyper_steps <= fit.rule.fast_steps)
            continue;
        climb_evaluate(climbs, &fit);
        for (int k = 0; k < 2 && !beats(best, &fit, EQUAL_COST); k++)
            estimate_cover(
                &recovery->increase_bps[k],
                estimate_around(fit.increase_bps[k], margin_of(best, fit.increase_error_bps[k])));
    }
}

/* One slope may also be a hyper increase, after a single additive step that went unseen. */
static bool stays_additive(const struct climbs *climbs, struct climb_fit fit)
{
    unsigned steps = fit.rule.fast_steps;
    double margin_bps;

    fit.rule = (struct increase_rule){ MAX(steps - 1, 1), MAX(steps, 2), .by_timer = true };
    climb_polish(climbs, &fit);
    margin_bps = margin_of(&fit, fit.increase_error_bps[0]);
    if (steps == 1)
        return margin_bps < fmax(2 * ALIKE_SHARE * fit.increase_bps[1], INCREASE_MIN_BPS / 2);
    return fit.increase_bps[0] + margin_bps < INCREASE_MIN_BPS;
}

struct recovery climbs_fit(const struct climbs *climbs)
{
    struct recovery recovery = { .reset_bits = { NAN, NAN, NAN } };
    struct climb_fit *fit = &recovery.fit, start = fit_staircases(climbs, &recovery.ambiguous);

    *fit = start;
    if (climbs->count > climbs->staircases && isfinite(start.period_ns) && !recovery.ambiguous) {
        start.count = climbs->count;
        *fit = fit_rule(climbs, start);
        if (fit->cost > GOOD_MISFIT * fit->points ||
            (isfinite(start.reset_bits) && start.reset_error_bits > SURE_SHARE * start.reset_bits))
            fit_long_reset(climbs, start, &recovery);
        if (fit->cost > GOOD_MISFIT * fit->points && isfinite(fit->reset_bits))
            try_double_reset(climbs, &recovery);
        bound_increases(climbs, &recovery);
        recovery.stays_additive =
            !fit->rule.hyper_steps && (isfinite(fit->reset_bits) || stays_additive(climbs, *fit));
    }
    recovery.period_ns = estimate_around(fit->period_ns, margin_of(fit, fit->period_error_ns));
    if (isinf(fit->reset_bits)) {
        recovery.least_reset_bits = least_reset_bits(climbs, fit);
        return recovery;
    }
    recovery.reset_bits.value = fit->reset_bits;
    estimate_cover(&recovery.reset_bits,
                   estimate_around(fit->reset_bits, margin_of(fit, fit->reset_error_bits)));
    return recovery;
}
