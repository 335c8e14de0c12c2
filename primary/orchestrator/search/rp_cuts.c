/* Trials in which fresh QPs take turns on the link, each for one experiment with a few CNPs. */
#include <math.h>

#include "primary/orchestrator/search/rp.h"

#define QPS 8
#define QPS_MAX 32
#define ROUNDS_MAX 6
#define MESSAGE_PACKETS 64
#define WAIT_NS 20e3
#define WAIT_RATIO 2.0
#define TRAIN_NS 500.0
#define TRAIN_RATIO 2.5
#define TRAIN_SPACING_MAX_NS 400.0 /* closer than alpha is updated, so that it stays at its top */
#define TRAIN_CNPS 250
#define KEPT_MIN 0.013 /* of the rate: enough packets remain to count the cuts by */
#define PERIODS_MAX 9

struct turns {
    struct search *search;
    const char *scenario, *purpose;
    size_t first_step;
    struct rp_list flows, rules;
    unsigned count;
    double now_ns;
};

/* How long the link takes for what a QP has posted when it stops. */
static double backlog_ns(const struct rp_known *known)
{
    return known->depth * MESSAGE_PACKETS * known->packet_ns;
}

/* Runs the turns that have not been run. The last trial speaks for all the turns. */
static const json_t *run_turns(struct turns *turns)
{
    struct search *search = turns->search;

    if (search_mark(search) > turns->first_step) {
        search_tag(search, "continues", json_true());
        search_pool_since(search, turns->first_step);
    }
    search_set(search, "elastic=false");
    search_set(search, "duration=%.0fns", turns->now_ns);
    search_set(search, "flows=(%s)", turns->flows.text);
    search_set(search, "rules=(%s)", turns->rules.text);
    turns->flows.length = turns->rules.length = 0;
    turns->now_ns = 0;
    return search_last_trial(search_run(search, turns->scenario, "%s", turns->purpose));
}

/*
 * Gives the next QP its turn, with `busy_ns` from its first CNP to its last, and returns the first.
 * In a lean search each turn is a trial, so that only one QP is open at a time.
 */
static double add_turn(struct turns *turns, const struct rp_known *known, double busy_ns,
                       double rest_ns)
{
    if (turns->search->lean && turns->count)
        run_turns(turns);

    double cnp_ns = turns->now_ns + known->lead_ns, stop_ns = cnp_ns + busy_ns + 2 * known->lead_ns;

    rp_list_add(
        &turns->flows, "name=\"q%u\";first_receiver=%u;depth=%u;start=\"%.0fns\";stop=\"%.0fns\";",
        turns->count, turns->count % known->addresses, known->depth, turns->now_ns, stop_ns);
    turns->count++;
    turns->now_ns = stop_ns + rest_ns;
    return cnp_ns;
}

static const json_t *run_pairs(struct search *search, const struct rp_known *known, unsigned count,
                               double shortest_ns, double longest_ns)
{
    struct turns turns = { .search = search,
                           .scenario = "rp/cut",
                           .purpose = "rp: the depth of a cut, and its fading",
                           .first_step = search_mark(search) };

    for (unsigned i = 0; i < count; i++) {
        double wait_ns = shortest_ns * pow(longest_ns / shortest_ns, i / (count - 1.0));
        double cnp_ns = add_turn(&turns, known, wait_ns, 16 * backlog_ns(known));

        rp_list_add(&turns.rules, "action=\"cnp\";flows=\"q%u\";at=[\"%.0fns\",\"%.0fns\"];", i,
                    cnp_ns, cnp_ns + wait_ns);
    }
    return run_turns(&turns);
}

bool search_rp_fading(struct search *search, struct rp_known *known)
{
    double least_ns = fmax(WAIT_NS, 40 * known->packet_ns), shortest_ns = least_ns;
    double span = pow(WAIT_RATIO, QPS - 1);
    const json_t *result = run_pairs(search, known, QPS, shortest_ns, shortest_ns * span);

    /* Longer waits show a slower sender's fading, and whether it recovers as DCQCN does. */
    for (int round = 0;
         round < 2 && rp_may_go_on(result) && rp_observed(result, "cuts", "cut_qps") > 0 &&
         !json_is_true(json_object_get(search_observed(result, "cut_fading"), "faded"));
         round++) {
        shortest_ns *= 8;
        result = run_pairs(search, known, QPS, shortest_ns, shortest_ns * span);
    }
    /* A rough cut is enough to aim the further trials by. */
    known->first_cut =
        (rp_side(result, "rp.first_cut", "low") + rp_side(result, "rp.first_cut", "high")) / 2;
    known->half_life_ns = rp_observed(result, "cut_fading", "rough_half_life_ns");
    for (unsigned count = QPS;
         count <= QPS_MAX && rp_may_go_on(result) && known->half_life_ns > 0 &&
         !search_measured(result, "rp.alpha_half_life");
         count *= 2)
        result = run_pairs(search, known, count, fmax(0.2 * known->half_life_ns, 0.7 * least_ns),
                           1.25 * known->half_life_ns);
    return rp_may_go_on(result) && !isnan(known->first_cut);
}

static const json_t *run_trains(struct search *search, const struct rp_known *known,
                                const double *lengths_ns, unsigned count, double rest_ns)
{
    struct turns turns = { .search = search,
                           .scenario = "rp/cut-gap",
                           .purpose = "rp: the least gap between cuts",
                           .first_step = search_mark(search) };

    rp_list_add(&turns.rules, "action=\"cnp\";flows=\"q0\";at=[\"%.0fns\"];",
                add_turn(&turns, known, 0, rest_ns));
    for (unsigned i = 0; i < count; i++) {
        double aim_ns =
            fmin(fmax(lengths_ns[i] / TRAIN_CNPS, known->packet_ns), TRAIN_SPACING_MAX_NS);
        double gaps = fmax(round(lengths_ns[i] / aim_ns), 2);
        double spacing_ns = fmax(floor(lengths_ns[i] / gaps), 1);
        double cnp_ns = round(add_turn(&turns, known, lengths_ns[i], rest_ns));
        double last_ns = cnp_ns + round(lengths_ns[i]);

        /* A whole period cannot give every length, so the last CNP has a rule of its own. */
        rp_list_add(
            &turns.rules,
            "action=\"cnp\";flows=\"q%u\";period=\"%.0fns\";from=\"%.0fns\";until=\"%.0fns\";",
            i + 1, spacing_ns, cnp_ns, last_ns - floor(spacing_ns / 2));
        rp_list_add(&turns.rules, "action=\"cnp\";flows=\"q%u\";at=[\"%.0fns\"];", i + 1, last_ns);
    }
    return run_turns(&turns);
}

/* Aims trains at where one more cut begins, as many periods out as can be counted. */
static void aim_trains(double *lengths_ns, unsigned count, const struct rp_known *known,
                       double low_ns, double high_ns)
{
    double cuts = log(KEPT_MIN) / log(known->first_cut);
    double periods = fmax(floor(fmin(cuts - 2, PERIODS_MAX) * fmin(1.15 * low_ns / high_ns, 1)), 1);

    /* This one tells what becomes of a CNP that comes too soon. */
    lengths_ns[0] = fmax(low_ns / 8, 2 * known->packet_ns);
    for (unsigned i = 1; i < count; i++)
        lengths_ns[i] = periods * (low_ns + (high_ns - low_ns) * (i - 1) / (count - 2));
}

bool search_rp_cut_gap(struct search *search, struct rp_known *known)
{
    /* A QP that a train has slowed finishes at its next step, well before this. */
    double rest_ns = fmax(4e6, backlog_ns(known) / KEPT_MIN);
    double lengths_ns[QPS_MAX], low_ns = 0, high_ns = INFINITY, shortest_ns = TRAIN_NS;

    for (unsigned round = 0, aimed = 0; round < ROUNDS_MAX; round++) {
        unsigned count = (aimed < 2 ? QPS : aimed < 3 ? 2 * QPS : QPS_MAX) - 1;
        const json_t *result;

        if (low_ns > 0 && isfinite(high_ns)) {
            aim_trains(lengths_ns, count, known, low_ns, high_ns);
            aimed++;
        } else {
            for (unsigned i = 0; i < count; i++)
                lengths_ns[i] = shortest_ns * pow(TRAIN_RATIO, i);
        }
        if (!rp_may_go_on(result = run_trains(search, known, lengths_ns, count, rest_ns)))
            return false;
        if (search_measured(result, "rp.decrease_period")) {
            known->decrease_period_ns = search_figure(result, "rp.decrease_period");
            return true;
        }
        low_ns = fmax(low_ns, rp_side(result, "rp.decrease_period", "low"));
        high_ns = fmin(high_ns, rp_side(result, "rp.decrease_period", "high"));
        if (low_ns == 0 && round)
            break;
        shortest_ns = low_ns > 0 ? low_ns / 2 : TRAIN_NS / 8;
    }
    /* A rough gap is enough to go on with. */
    known->decrease_period_ns = isfinite(high_ns) ? (low_ns + high_ns) / 2 : TRAIN_NS;
    return true;
}
