/*
 * Fits climbs whose steps are given. Late steps are too small to see one by one, but still shift
 * every later packet, so the fit is to bits against time. Those are linear in each climb's first
 * rate and target, and in the two increases that all climbs share.
 */
#include <cminpack.h>

#include "analyzer/measures/rp/climb.h"

#define STEPS_MAX 100000U
#define PIVOT_SHARE_MIN 1e-12
/* A time that is known only to lie in an interval: its deviation, in widths of that interval. */
#define INTERVAL_DEVIATION 0.35
#define FREE_MAX (2 + CLIMB_KINDS)
#define NUDGE 1e-4

enum term {
    FIRST_RATE,
    FIRST_TARGET,
    ADDITIVE,
    HYPER,
    TERMS,
    SEEN = TERMS /* in a row, the bits that came */
};

typedef double row[TERMS + 1];

/* Walks along a climb. Its vectors are by term, and its rates in bits a nanosecond. */
struct walk {
    const struct climb_fit *fit;
    const struct climb *climb;
    const struct climb_point *points;
    double rate[TERMS], target[TERMS], bits[TERMS];
    double now_ns, cut_ns, cut_bits, by_bits_ns;
    unsigned timer_steps, byte_steps;
    size_t next; /* the first point beyond the latest step by bits */
};

/* INFINITY if the QP never sent enough for it. */
static double next_byte_step_ns(struct walk *walk)
{
    double bits = walk->cut_bits + (walk->byte_steps + 1) * walk->fit->reset_bits;

    for (; isfinite(bits) && walk->next < walk->climb->count; walk->next++) {
        const struct climb_point *point = &walk->points[walk->next];

        if (point->bits >= bits)
            return point->time_ns - (point->time_ns - point[-1].time_ns) * (point->bits - bits) /
                                        (point->bits - point[-1].bits);
    }
    return INFINITY;
}

static struct walk walk_from_cut(const struct climbs *climbs, const struct climb_fit *fit,
                                 const struct climb *climb)
{
    const struct climb_point *points = &climbs->points[climb->first];
    double cut_ns = fit->lag_ns[climb->kind];
    struct walk walk = { fit,
                         climb,
                         points,
                         .rate[FIRST_RATE] = 1,
                         .target[FIRST_TARGET] = 1,
                         .now_ns = cut_ns,
                         .cut_ns = cut_ns,
                         .cut_bits = (cut_ns - points->time_ns) * climb->first_bps / 1e9,
                         .next = 1 };

    walk.by_bits_ns = next_byte_step_ns(&walk);
    return walk;
}

static void send_until(struct walk *walk, double time_ns)
{
    for (int k = 0; k < TERMS; k++)
        walk->bits[k] += walk->rate[k] * (time_ns - walk->now_ns);
    walk->now_ns = time_ns;
}

static void raise_target(struct walk *walk)
{
    const struct increase_rule *rule = &walk->fit->rule;
    unsigned least = rule->by_timer ? walk->timer_steps : MIN(walk->timer_steps, walk->byte_steps);

    if (rule->hyper_steps && least >= rule->hyper_steps)
        walk->target[HYPER] += rule->grows ? least - rule->hyper_steps + 1 : 1;
    else if (MAX(walk->timer_steps, walk->byte_steps) >= rule->fast_steps)
        walk->target[ADDITIVE]++;
}

static void walk_to(struct walk *walk, double time_ns)
{
    while (walk->timer_steps + walk->byte_steps < STEPS_MAX) {
        double by_time_ns = walk->cut_ns + (walk->timer_steps + 1) * walk->fit->period_ns;
        bool timed = by_time_ns <= walk->by_bits_ns;

        if ((timed ? by_time_ns : walk->by_bits_ns) >= time_ns)
            break;
        send_until(walk, timed ? by_time_ns : walk->by_bits_ns);
        if (!walk->climb->at_top)
            raise_target(walk);
        for (int k = 0; k < TERMS; k++)
            walk->rate[k] = (walk->rate[k] + walk->target[k]) / 2;
        ++*(timed ? &walk->timer_steps : &walk->byte_steps);
        if (!timed)
            walk->by_bits_ns = next_byte_step_ns(walk);
    }
    send_until(walk, time_ns);
}

/* The normal equations of one climb. Keeps its filtered rows, if `rows` is given. */
static void accumulate(struct walk walk, row *normal, row *rows)
{
    row offset = { 0 }, own;

    for (size_t i = 0; i < walk.climb->count; i++) {
        const struct climb_point *point = &walk.points[i];

        walk_to(&walk, point->time_ns);
        for (int k = 0; k <= TERMS; k++) {
            double news = (k == SEEN ? point->bits : walk.bits[k]) - offset[k];

            offset[k] += point->gain * news;
            own[k] = point->weight * news;
        }
        for (int k = 0; k <= TERMS; k++)
            for (int j = k; j <= TERMS; j++)
                normal[k][j] += own[k] * own[j];
        if (rows)
            memcpy(rows[i], own, sizeof(own));
    }
}

/* One step of Gauss's elimination, on the upper triangle. A term that tells nothing is dropped. */
static void eliminate(row *normal, int term, double whole)
{
    if (!(normal[term][term] > PIVOT_SHARE_MIN * whole))
        normal[term][term] = INFINITY;
    for (int k = term + 1; k <= TERMS; k++)
        for (int j = k; j <= TERMS; j++)
            normal[k][j] -= normal[term][k] * normal[term][j] / normal[term][term];
}

/* Of a term that has been eliminated, given those after it. */
static double solve(row *normal, int term, const double *factors)
{
    double rest = normal[term][SEEN];

    for (int k = term + 1; k < TERMS; k++)
        rest -= normal[term][k] * factors[k];
    return rest / normal[term][term];
}

/* Leaves equations in the increases alone. `whole` gathers their weight before that. */
static void reduce(const struct climbs *climbs, const struct climb_fit *fit, size_t index,
                   row *normal, row *rows, double *whole)
{
    double target;

    accumulate(walk_from_cut(climbs, fit, &climbs->items[index]), normal, rows);
    target = normal[FIRST_TARGET][FIRST_TARGET];
    whole[ADDITIVE] += normal[ADDITIVE][ADDITIVE];
    whole[HYPER] += normal[HYPER][HYPER];
    eliminate(normal, FIRST_RATE, 0);
    eliminate(normal, FIRST_TARGET, target);
}

static double lag_residual(const struct climbs *climbs, const struct climb_fit *fit, int kind)
{
    const struct estimate *known = &climbs->lag_ns[kind];

    return (fit->lag_ns[kind] - known->value) /
           (INTERVAL_DEVIATION * fmax(known->high - known->low, 1));
}

static double error_of(double pivot)
{
    return isinf(pivot) ? INFINITY : 1e9 / sqrt(pivot);
}

static void solve_increases(row *normal, const double *whole, struct climb_fit *fit)
{
    double factors[TERMS] = { 0 }, share;

    eliminate(normal, ADDITIVE, whole[ADDITIVE]);
    eliminate(normal, HYPER, whole[HYPER]);
    factors[HYPER] = solve(normal, HYPER, factors);
    share = normal[ADDITIVE][HYPER] / normal[ADDITIVE][ADDITIVE];
    fit->increase_bps[0] = 1e9 * solve(normal, ADDITIVE, factors);
    fit->increase_bps[1] = 1e9 * factors[HYPER];
    fit->increase_error_bps[0] =
        hypot(error_of(normal[ADDITIVE][ADDITIVE]), 1e9 * share / sqrt(normal[HYPER][HYPER]));
    fit->increase_error_bps[1] = error_of(normal[HYPER][HYPER]);
    fit->cost = fmax(normal[SEEN][SEEN], 0);
}

/* `rows` and `normals` may both be NULL. */
static void evaluate(const struct climbs *climbs, struct climb_fit *fit, row *rows,
                     row (*normals)[TERMS + 1])
{
    row shared[TERMS + 1] = { { 0 } };
    double whole[TERMS] = { 0 };

    fit->points = 0;
    for (size_t i = 0; i < fit->count; i++) {
        row normal[TERMS + 1] = { { 0 } };

        reduce(climbs, fit, i, normal, rows ? rows + climbs->items[i].first : NULL, whole);
        for (int k = ADDITIVE; k <= TERMS; k++)
            for (int j = k; j <= TERMS; j++)
                shared[k][j] += normal[k][j];
        if (normals)
            memcpy(normals[i], normal, sizeof(normal));
        fit->points += (double)climbs->items[i].count - 3;
    }
    solve_increases(shared, whole, fit);
    for (int kind = 0; kind < CLIMB_KINDS; kind++)
        fit->cost += pow(lag_residual(climbs, fit, kind), 2);
}

void climb_evaluate(const struct climbs *climbs, struct climb_fit *fit)
{
    evaluate(climbs, fit, NULL, NULL);
}

static void factors_of(row *normal, const struct climb_fit *fit, double *factors)
{
    factors[ADDITIVE] = fit->increase_bps[0] / 1e9;
    factors[HYPER] = fit->increase_bps[1] / 1e9;
    factors[FIRST_TARGET] = solve(normal, FIRST_TARGET, factors);
    factors[FIRST_RATE] = solve(normal, FIRST_RATE, factors);
}

/* The solver varies factors near 1. */
struct problem {
    const struct climbs *climbs;
    struct climb_fit start, fit;
    double *members[FREE_MAX]; /* of `fit`, that it varies */
    double scales[FREE_MAX];
    int columns;
    row rows[CLIMB_POINTS_MAX];
    row normals[CLIMBS_MAX][TERMS + 1];
};

static void set_free(struct problem *problem, double *member, double scale)
{
    if (isinf(*member))
        return;
    problem->members[problem->columns] = member;
    problem->scales[problem->columns++] = scale;
}

static void vary(struct problem *problem, const double *factors)
{
    problem->fit = problem->start;
    for (int i = 0; i < problem->columns; i++)
        *problem->members[i] += fmax(factors[i] - 1, -0.5) * problem->scales[i];
    evaluate(problem->climbs, &problem->fit, problem->rows, problem->normals);
}

static int residuals_of(void *context, int rows, int columns, const double *varied,
                        double *residuals, int flag)
{
    struct problem *problem = context;

    (void)rows, (void)columns, (void)flag;
    vary(problem, varied);
    for (int kind = 0; kind < CLIMB_KINDS; kind++)
        *residuals++ = lag_residual(problem->climbs, &problem->fit, kind);
    for (size_t i = 0; i < problem->fit.count; i++) {
        const struct climb *climb = &problem->climbs->items[i];
        double factors[TERMS];

        factors_of(problem->normals[i], &problem->fit, factors);
        for (size_t point = climb->first; point < climb->first + climb->count; point++) {
            residuals[point] = problem->rows[point][SEEN];
            for (int k = 0; k < TERMS; k++)
                residuals[point] -= factors[k] * problem->rows[point][k];
        }
    }
    return 0;
}

/* The steps' own errors, and what they add to those of the increases. */
static void spread_errors(struct problem *problem, double *factors, const double *covariance,
                          int rows, struct climb_fit *fit)
{
    double slopes[FREE_MAX][2];

    for (int i = 0; i < problem->columns; i++) {
        double error = problem->scales[i] * sqrt(covariance[i * rows + i]);

        if (problem->members[i] == &problem->fit.period_ns)
            fit->period_error_ns = error > 0 ? error : INFINITY;
        if (problem->members[i] == &problem->fit.reset_bits)
            fit->reset_error_bits = error > 0 ? error : INFINITY;
        factors[i] += NUDGE;
        vary(problem, factors);
        factors[i] -= NUDGE;
        for (int k = 0; k < 2; k++)
            slopes[i][k] = (problem->fit.increase_bps[k] - fit->increase_bps[k]) / NUDGE;
    }
    for (int k = 0; k < 2; k++) {
        double variance = 0;

        for (int i = 0; i < problem->columns; i++)
            for (int j = 0; j < problem->columns; j++)
                variance += slopes[i][k] * covariance[i * rows + j] * slopes[j][k];
        fit->increase_error_bps[k] = hypot(fit->increase_error_bps[k], sqrt(fmax(variance, 0)));
    }
}

void climb_polish(const struct climbs *climbs, struct climb_fit *fit)
{
    const struct climb *last = &climbs->items[fit->count - 1];
    int rows = CLIMB_KINDS + (int)(last->first + last->count), pivots[FREE_MAX], evaluations;
    struct problem *problem = g_new(struct problem, 1);
    double *residuals = g_new(double, (2 + FREE_MAX) * (size_t)rows);
    double *spare = residuals + rows, *jacobian = spare + rows;
    double factors[FREE_MAX], scales[FREE_MAX], work[4][FREE_MAX];
    unsigned kinds = 0;

    problem->climbs = climbs;
    problem->start = problem->fit = *fit;
    problem->columns = 0;
    set_free(problem, &problem->fit.period_ns, fit->period_ns);
    set_free(problem, &problem->fit.reset_bits, fit->reset_bits);
    for (size_t i = 0; i < fit->count; i++)
        kinds |= 1U << climbs->items[i].kind;
    for (int kind = 0; kind < CLIMB_KINDS; kind++)
        if (kinds >> kind & 1)
            set_free(problem, &problem->fit.lag_ns[kind], climbs->step_ns);
    for (int i = 0; i < FREE_MAX; i++)
        factors[i] = scales[i] = 1;
    lmdif(residuals_of, problem, rows, problem->columns, factors, residuals, 1e-3, 1e-6, 0, 100,
          NUDGE * NUDGE, scales, 2, 0.02, 0, &evaluations, jacobian, rows, pivots, work[0], work[1],
          work[2], work[3], spare);
    covar(problem->columns, jacobian, rows, pivots, 1e-12, work[0]);
    vary(problem, factors);
    *fit = problem->fit;
    spread_errors(problem, factors, jacobian, rows, fit);
    g_free(residuals);
    g_free(problem);
}

void climb_draw(const struct climbs *climbs, const struct climb_fit *fit, size_t index,
                json_t *chart)
{
    struct walk walk = walk_from_cut(climbs, fit, &climbs->items[index]);
    json_t *seen = chart_curve(chart, "rate", CHART_LINE);
    json_t *fitted = chart_curve(chart, "fit", CHART_FIT);
    row normal[TERMS + 1] = { { 0 } };
    double whole[TERMS] = { 0 }, factors[TERMS], last_bits = 0;

    reduce(climbs, fit, index, normal, NULL, whole);
    factors_of(normal, fit, factors);
    for (const struct climb_point *point = walk.points; point < walk.points + walk.climb->count;
         point++) {
        double span_ns = point->time_ns - walk.now_ns, bits = 0;

        walk_to(&walk, point->time_ns);
        for (int k = 0; k < TERMS; k++)
            bits += factors[k] * walk.bits[k];
        if (point > walk.points && span_ns > 0) {
            chart_point(seen, round(point->time_ns - span_ns / 2),
                        round((point->bits - point[-1].bits) * 1e9 / span_ns));
            chart_point(fitted, round(point->time_ns - span_ns / 2),
                        round((bits - last_bits) * 1e9 / span_ns));
        }
        last_bits = bits;
    }
}
