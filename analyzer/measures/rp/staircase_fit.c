/*
 * Fits the steps by which a rate returns to its target. Each halves the distance; one kind comes at
 * a fixed period, the other with a fixed number of bits. Late steps are too small to see one by
 * one, but still shift every later packet, so the fit is to times and not to rates.
 */
#include "analyzer/measures/rp/recovery.h"

#include <cminpack.h>

#include "analyzer/stats/regression.h"

#define STEPS_MAX 40 /* the distance is nothing by then */
#define PRIORS 2U
#define RESIDUALS_MAX (STAIRCASE_BLOCKS_MAX + PRIORS)
/* A time that is known only to lie in an interval: its deviation, in widths of that interval. */
#define INTERVAL_DEVIATION 0.35
#define PERIOD_GUESSES 12
#define RESET_SCAN_RATIO 1.03
#define RESET_COST_MIN 60.0 /* that steps by bits must save, in variances */

enum {
    FIRST_STEP,
    PERIOD,
    RESET,
    UNKNOWNS
};

/* When the QP had sent so many bits; INFINITY if it never did. */
static double time_of_bits(const struct staircase *stairs, double bits)
{
    struct stair_block before = { stairs->first_step_ns.high, stairs->first_step_bits, 0 };

    for (const struct stair_block *block = stairs->blocks; block < stairs->blocks + stairs->count;
         before = *block++)
        if (block->bits >= bits && block->bits > before.bits)
            return block->time_ns - (block->time_ns - before.time_ns) * (block->bits - bits) /
                                        (block->bits - before.bits);
    return INFINITY;
}

/* The steps after the first, in order. */
static void list_steps(const struct staircase *stairs, const struct staircase_fit *fit,
                       double *steps_ns)
{
    double by_time_ns = fit->first_step_ns + fit->period_ns;
    double by_bits_ns = time_of_bits(stairs, fit->reset_bits);

    for (int i = 0, resets = 1; i < STEPS_MAX; i++) {
        steps_ns[i] = fmin(by_time_ns, by_bits_ns);
        if (by_time_ns <= by_bits_ns)
            by_time_ns += fit->period_ns;
        else
            by_bits_ns = time_of_bits(stairs, ++resets * fit->reset_bits);
    }
}

/* For each block, the integral of the distance that remains, which is 1 after the first step. */
static void integrate(const struct staircase *stairs, const struct staircase_fit *fit,
                      double (*terms)[REGRESSION_TERMS_MAX])
{
    double steps_ns[STEPS_MAX], since_ns = fit->first_step_ns, distance = 1, area_ns = 0;
    int step = 0;

    list_steps(stairs, fit, steps_ns);
    for (size_t i = 0; i < stairs->count; i++) {
        double time_ns = stairs->blocks[i].time_ns;

        for (; step < STEPS_MAX && steps_ns[step] < time_ns; step++) {
            area_ns += distance * (steps_ns[step] - since_ns);
            since_ns = steps_ns[step];
            distance /= 2;
        }
        terms[i][0] = 1;
        terms[i][1] = time_ns - stairs->blocks->time_ns;
        terms[i][2] = area_ns + distance * (time_ns - since_ns);
    }
}

/* How far a block is ahead of a sender at the top rate. */
static double lead_ns(const struct staircase *stairs, const struct stair_block *block)
{
    return (block->bits - stairs->blocks->bits) * 1e9 / stairs->top_bps -
           (block->time_ns - stairs->blocks->time_ns);
}

static double prior(struct estimate known, double time_ns)
{
    return (time_ns - known.value) / (INTERVAL_DEVIATION * fmax(known.high - known.low, 1));
}

/* Given the times of the steps, the rates follow by linear regression. */
static void evaluate(const struct staircase *stairs, struct staircase_fit *fit, double *residuals)
{
    double terms[STAIRCASE_BLOCKS_MAX][REGRESSION_TERMS_MAX];
    struct regression regression = { .terms = REGRESSION_TERMS_MAX };
    struct regression_fit rates;

    integrate(stairs, fit, terms);
    for (size_t i = 0; i < stairs->count; i++)
        regression_add(&regression, terms[i], lead_ns(stairs, &stairs->blocks[i]),
                       stairs->blocks[i].weight);
    regression_solve(&regression, &rates);
    fit->target_bps = stairs->top_bps * (1 + rates.factor[1]);
    fit->distance_bps = -stairs->top_bps * rates.factor[2];
    residuals[0] = prior(stairs->first_step_ns, fit->first_step_ns);
    residuals[1] = prior(stairs->cut_ns, fit->first_step_ns - fit->period_ns);
    for (size_t i = 0; i < stairs->count; i++)
        residuals[PRIORS + i] = sqrt(stairs->blocks[i].weight) *
                                (lead_ns(stairs, &stairs->blocks[i]) -
                                 regression_predict(&rates, terms[i], REGRESSION_TERMS_MAX));
    fit->cost = pow(enorm((int)(stairs->count + PRIORS), residuals), 2);
}

/* The solver varies factors near 1. */
struct solver_input {
    const struct staircase *stairs;
    struct staircase_fit start;
};

static struct staircase_fit varied(const struct staircase_fit *start, const double *factors)
{
    return (struct staircase_fit){
        .first_step_ns = start->first_step_ns + (factors[FIRST_STEP] - 1) * start->period_ns,
        .period_ns = start->period_ns * fabs(factors[PERIOD]),
        .reset_bits =
            isinf(start->reset_bits) ? INFINITY : start->reset_bits * fabs(factors[RESET]),
    };
}

static int residuals_of(void *context, int rows, int columns, const double *factors,
                        double *residuals, int flag)
{
    const struct solver_input *problem = context;
    struct staircase_fit fit = varied(&problem->start, factors);

    (void)rows, (void)columns, (void)flag;
    evaluate(problem->stairs, &fit, residuals);
    return 0;
}

static struct staircase_fit refine(const struct staircase *stairs, struct staircase_fit start)
{
    struct solver_input problem = { stairs, start };
    int rows = (int)(stairs->count + PRIORS), columns = isinf(start.reset_bits) ? RESET : UNKNOWNS;
    double factors[UNKNOWNS] = { 1, 1, 1 }, scales[UNKNOWNS] = { 1, 1, 1 };
    double residuals[RESIDUALS_MAX], jacobian[RESIDUALS_MAX * UNKNOWNS], spare[RESIDUALS_MAX];
    double work[4][UNKNOWNS];
    int pivots[UNKNOWNS], evaluations;
    struct staircase_fit fit;

    lmdif(residuals_of, &problem, rows, columns, factors, residuals, 1e-6, 1e-7, 0, 200, 1e-9,
          scales, 2, 0.02, 0, &evaluations, jacobian, rows, pivots, work[0], work[1], work[2],
          work[3], spare);
    covar(columns, jacobian, rows, pivots, 1e-12, work[0]);
    fit = varied(&start, factors);
    evaluate(stairs, &fit, residuals);
    fit.period_error_ns = start.period_ns * sqrt(jacobian[PERIOD * rows + PERIOD]);
    if (columns == UNKNOWNS)
        fit.reset_error_bits = start.reset_bits * sqrt(jacobian[RESET * rows + RESET]);
    return fit;
}

/* The cost has a valley for each way of ordering the steps, so the solver needs a near start. */
static struct staircase_fit scan_resets(const struct staircase *stairs, struct staircase_fit fit)
{
    double least_bits = fmax(stairs->first_step_bits, stairs->blocks->bits / 2);
    int guesses =
        (int)(log(stairs->blocks[stairs->count - 1].bits / least_bits) / log(RESET_SCAN_RATIO));
    struct staircase_fit best = fit;
    double residuals[RESIDUALS_MAX];

    best.cost = INFINITY;
    for (int guess = 0; guess < guesses; guess++) {
        fit.reset_bits = least_bits * pow(RESET_SCAN_RATIO, guess);
        evaluate(stairs, &fit, residuals);
        if (fit.cost < best.cost)
            best = fit;
    }
    return best;
}

static void keep_better(struct staircase_fit *best, struct staircase_fit other)
{
    if (other.cost < best->cost)
        *best = other;
}

struct staircase_fit staircase_fit(const struct staircase *stairs)
{
    double shortest_ns = fmax(stairs->first_step_ns.low - stairs->cut_ns.high, 1);
    double longest_ns = stairs->first_step_ns.high - stairs->cut_ns.low;
    struct staircase_fit timer = { .cost = INFINITY }, both = timer;

    for (int i = 0; i < PERIOD_GUESSES; i++) {
        struct staircase_fit guess = {
            .first_step_ns = stairs->first_step_ns.value,
            .period_ns = shortest_ns + (longest_ns - shortest_ns) * (i + 0.5) / PERIOD_GUESSES,
            .reset_bits = INFINITY,
        };

        keep_better(&timer, refine(stairs, guess));
        keep_better(&both, refine(stairs, scan_resets(stairs, guess)));
    }
    /* A late step by bits is so small that it shows only once the timer's steps are exact. */
    keep_better(&both, refine(stairs, scan_resets(stairs, timer)));
    keep_better(&both, refine(stairs, scan_resets(stairs, both)));
    if (timer.cost - both.cost > RESET_COST_MIN * fmax(both.cost / (double)stairs->count, 1))
        return both;
    return timer;
}

void staircase_draw_fit(const struct staircase *stairs, const struct staircase_fit *fit,
                        json_t *points, double zero_ns)
{
    double end_ns = stairs->blocks[stairs->count - 1].time_ns, from_ns = fit->first_step_ns;
    double steps_ns[STEPS_MAX];

    list_steps(stairs, fit, steps_ns);
    for (int i = 0; i < STEPS_MAX && from_ns < end_ns; from_ns = steps_ns[i++]) {
        double rate_bps = round(fit->target_bps - ldexp(fit->distance_bps, -i));

        chart_point(points, round(from_ns - zero_ns) + 1, rate_bps);
        chart_point(points, round(fmax(fmin(steps_ns[i], end_ns), from_ns + 1) - zero_ns),
                    rate_bps);
    }
}
