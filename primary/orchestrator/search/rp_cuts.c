/* Trials in which fresh QPs take turns on the link, each for one experiment with a few CNPs. */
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
    unsigned count;
    /* Of the turns that have not been run: */
    struct flow_conf flows[QPS_MAX];
    struct rule_conf rules[2 * QPS_MAX];
    size_t flow_count, rule_count;
    double now_ns;
};

/* How long the link takes for what a QP has posted when it stops. */
static double backlog_ns(const struct rp_known *known)
{
    return known->depth * MESSAGE_PACKETS * known->packet_ns;
}

/* Runs the turns that have not been run. The last trial speaks for all the turns. */
static const struct search_result *run_turns(struct turns *turns)
{
    struct search *search = turns->search;
    struct scenario *scenario = search_open(search, turns->scenario, turns->now_ns);

    scenario->elastic = false;
    SCENARIO_SET(scenario, flow, turns->flows, turns->flow_count);
    SCENARIO_SET(scenario, rule, turns->rules, turns->rule_count);
    turns->flow_count = turns->rule_count = 0;
    turns->now_ns = 0;
    search->tags.continues = search->step_count > turns->first_step;
    return search_run_pooled(search, turns->first_step, turns->purpose)->last;
}

/*
 * Gives the next QP its turn, with `busy_ns` from its first CNP to its last, and returns the time
 * of the first. With `minimal_qps` each turn is a trial, so that only one QP is open at a time.
 */
static double add_turn(struct turns *turns, const struct rp_known *known, double busy_ns,
                       double rest_ns)
{
    if (turns->search->minimal_qps && turns->count)
        run_turns(turns);

    double cnp_ns = turns->now_ns + known->lead_ns, stop_ns = cnp_ns + busy_ns + 2 * known->lead_ns;
    struct flow_conf *flow = &turns->flows[turns->flow_count++];

    *flow = scenario_new_flow(textf("q%u", turns->count), turns->search->testbed.link.dscp);
    flow->first_receiver = turns->count++ % known->addresses;
    flow->depth = known->depth;
    flow->start_ns = whole_ns(turns->now_ns);
    flow->stop_ns = whole_ns(stop_ns);
    turns->now_ns = stop_ns + rest_ns;
    return cnp_ns;
}

/* Sends the QP whose turn it is one CNP at each of these times. */
static void add_cnps(struct turns *turns, const uint64_t *at_ns, size_t count)
{
    struct rule_conf *rule = &turns->rules[turns->rule_count++];

    *rule = scenario_new_rule(ACTION_CNP, turns->flows[turns->flow_count - 1].name);
    rule->at_ns = arena_copy(at_ns, count * sizeof(*at_ns));
    rule->at_count = count;
}

static const struct search_result *run_pairs(struct search *search, const struct rp_known *known,
                                             unsigned count, double shortest_ns, double longest_ns)
{
    struct turns turns = { .search = search,
                           .scenario = "rp/cut",
                           .purpose = "rp: the depth of a cut, and its fading",
                           .first_step = search->step_count };

    for (unsigned i = 0; i < count; i++) {
        double wait_ns = shortest_ns * pow(longest_ns / shortest_ns, i / (count - 1.0));
        double cnp_ns = add_turn(&turns, known, wait_ns, 16 * backlog_ns(known));

        add_cnps(&turns, (uint64_t[]){ whole_ns(cnp_ns), whole_ns(cnp_ns + wait_ns) }, 2);
    }
    return run_turns(&turns);
}

bool search_rp_fading(struct search *search, struct rp_known *known)
{
    double least_ns = fmax(WAIT_NS, 40 * known->packet_ns), shortest_ns = least_ns;
    double span = pow(WAIT_RATIO, QPS - 1);
    const struct search_result *result =
        run_pairs(search, known, QPS, shortest_ns, shortest_ns * span);

    /* Longer waits show a slower sender's fading, and whether it recovers as DCQCN does. */
    for (int round = 0; round < 2 && rp_may_be_dcqcn(result) && result->observed.cuts.qps > 0 &&
                        !result->observed.cuts.faded;
         round++) {
        shortest_ns *= 8;
        result = run_pairs(search, known, QPS, shortest_ns, shortest_ns * span);
    }
    /* A rough cut is enough to aim the further trials by. */
    known->first_cut = (search_low(result, RP_FIRST_CUT) + search_high(result, RP_FIRST_CUT)) / 2;
    known->half_life_ns = result->observed.cuts.rough_half_life_ns;
    for (unsigned count = QPS;
         count <= QPS_MAX && rp_may_be_dcqcn(result) && known->half_life_ns > 0 &&
         !search_measured(result, RP_ALPHA_HALF_LIFE);
         count *= 2)
        result = run_pairs(search, known, count, fmax(0.2 * known->half_life_ns, 0.7 * least_ns),
                           1.25 * known->half_life_ns);
    return rp_may_be_dcqcn(result) && !isnan(known->first_cut);
}

static const struct search_result *run_trains(struct search *search, const struct rp_known *known,
                                              const double *lengths_ns, unsigned count,
                                              double rest_ns)
{
    struct turns turns = { .search = search,
                           .scenario = "rp/cut-gap",
                           .purpose = "rp: the least gap between cuts",
                           .first_step = search->step_count };

    add_cnps(&turns, &(uint64_t){ whole_ns(add_turn(&turns, known, 0, rest_ns)) }, 1);
    for (unsigned i = 0; i < count; i++) {
        double aim_ns =
            fmin(fmax(lengths_ns[i] / TRAIN_CNPS, known->packet_ns), TRAIN_SPACING_MAX_NS);
        double gaps = fmax(round(lengths_ns[i] / aim_ns), 2);
        double spacing_ns = fmax(floor(lengths_ns[i] / gaps), 1);
        double cnp_ns = round(add_turn(&turns, known, lengths_ns[i], rest_ns));
        double last_ns = cnp_ns + round(lengths_ns[i]);

        /* A whole period cannot give every length, so the last CNP has a rule of its own. */
        turns.rules[turns.rule_count++] =
            rp_cnp_train(turns.flows[turns.flow_count - 1].name, spacing_ns, cnp_ns,
                         last_ns - floor(spacing_ns / 2));
        add_cnps(&turns, &(uint64_t){ whole_ns(last_ns) }, 1);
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
        const struct search_result *result;

        if (low_ns > 0 && isfinite(high_ns)) {
            aim_trains(lengths_ns, count, known, low_ns, high_ns);
            aimed++;
        } else {
            for (unsigned i = 0; i < count; i++)
                lengths_ns[i] = shortest_ns * pow(TRAIN_RATIO, i);
        }
        if (!rp_may_be_dcqcn(result = run_trains(search, known, lengths_ns, count, rest_ns)))
            return false;
        if (search_measured(result, RP_DECREASE_PERIOD)) {
            known->decrease_period_ns = search_measured(result, RP_DECREASE_PERIOD)->value.number;
            return true;
        }
        low_ns = fmax(low_ns, search_low(result, RP_DECREASE_PERIOD));
        high_ns = fmin(high_ns, search_high(result, RP_DECREASE_PERIOD));
        if (low_ns == 0 && round)
            break;
        shortest_ns = low_ns > 0 ? low_ns / 2 : TRAIN_NS / 8;
    }
    /* A rough gap is enough to go on with. */
    known->decrease_period_ns = isfinite(high_ns) ? (low_ns + high_ns) / 2 : TRAIN_NS;
    return true;
}
