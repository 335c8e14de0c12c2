/* One trial for how a sender cuts: a lone CNP, pairs for the fading, and trains for the period. */
#include "primary/orchestrator/search/rp.h"

#define ROUNDS_MAX 5U
#define PAIRS_MIN 10U
#define PAIRS_MAX 40U
#define TRAINS_MIN 12U
#define TRAINS_MAX 24U
/* A faster QP sends a byte counter's worth too soon for its rate to be read between the steps. */
#define PAIR_RATE_BPS 55e9

#define WINDOW_NS 20e3
#define WINDOW_PACKETS 30
#define WINDOW_NOISES 16
#define GUESS_RATIO 1.2  /* that another NIC's period is taken to be off by */
#define SURVEY_RATIO 2.2 /* and a ConnectX's */
#define LADDER_NS 500.0
#define LADDER_RATIO 2.0
#define LADDER_TRAINS 10U
#define TRAIN_CNPS 250
#define SPACING_MIN_NS 100.0
#define SPACING_MAX_NS 400.0 /* closer than alpha is updated, so that it stays at its top */
#define BURST_SPACING_NS 64.0
#define BURST_KEPT 0.2
#define TICK_NS 500.0 /* of the coarsest send scheduler, which keeps whole ticks exact */
#define KEPT_MIN 0.004
#define PERIODS_MAX 9

struct cut_search {
    struct rp_turns turns;
    struct rp_known *known;
    double low_ns, high_ns; /* of the period between cuts; 0 and infinite where nothing is known */
    bool guessed;           /* no trial has bounded it */
    bool hidden;            /* no lone cut could be read between the steps */
    unsigned pairs, trains; /* how many the next trial gets */
};

static void add_lone(struct cut_search *cuts, bool until_steps)
{
    const struct rp_known *known = cuts->known;
    double bytes_per_ns = cuts->turns.search->link_bps / 8e9;
    double busy_ns = 4 * known->lead_ns + 2 * known->decrease_period_ns;

    rp_turn(&cuts->turns, busy_ns + (until_steps ? 2.4 * known->increase_period_ns : 0));
    rp_turn_limit(&cuts->turns, busy_ns * bytes_per_ns + 3 * known->reset_bytes);
    rp_turn_cnps(&cuts->turns, known->lead_ns, 0, 1);
}

static void add_pairs(struct cut_search *cuts, unsigned count)
{
    const struct rp_known *known = cuts->known;
    const struct search *search = cuts->turns.search;
    double kept = (search->link_bps > 2 * PAIR_RATE_BPS ? PAIR_RATE_BPS / search->link_bps : 1) /
                  (cuts->hidden ? 4 : 1);
    double first_cuts = fmax(round(log(kept) / log(known->first_cut)), 1);
    double packet_ns = known->packet_ns / pow(known->first_cut, first_cuts - 1);
    double window_ns =
        fmax(fmax(WINDOW_NS, WINDOW_PACKETS * packet_ns), WINDOW_NOISES * search->noise_ns);
    double period_ns = known->every_cnp_cuts ? 0 : known->decrease_period_ns;
    double shortest_ns =
        fmax(0.15 * known->half_life_ns,
             first_cuts > 1 ? 0.7 * window_ns + period_ns : fmax(0.7 * window_ns, period_ns));
    double longest_ns = fmax(1.3 * known->half_life_ns, shortest_ns + 1.1 * known->half_life_ns);
    double after_ns = 2 * known->lead_ns + 2 * period_ns;

    for (unsigned i = 0; i < count; i++) {
        double wait_ns = shortest_ns * pow(longest_ns / shortest_ns, i / (count - 1.0));

        rp_turn(&cuts->turns, known->lead_ns + first_cuts * period_ns + wait_ns + after_ns);
        wait_ns += rp_turn_cuts(&cuts->turns, known->lead_ns, first_cuts);
        rp_turn_cnps(&cuts->turns, known->lead_ns + wait_ns, 0, 1);
    }
}

static void add_train(struct cut_search *cuts, double length_ns)
{
    double lead_ns = cuts->known->lead_ns;
    double spacing_ns = fmin(fmax(length_ns / TRAIN_CNPS, SPACING_MIN_NS), SPACING_MAX_NS);

    if ((cuts->turns.search->rough || cuts->guessed) && length_ns > 6 * TICK_NS)
        length_ns = TICK_NS * round(length_ns / TICK_NS);
    rp_turn(&cuts->turns, 2.5 * lead_ns + length_ns + cuts->known->decrease_period_ns);
    rp_turn_cnps(&cuts->turns, lead_ns, length_ns,
                 1 + (unsigned)fmax(round(length_ns / spacing_ns), 2));
}

/* It tells what becomes of CNPs that come too soon; and if each cuts, of the target. */
static void add_burst(struct cut_search *cuts)
{
    const struct rp_known *known = cuts->known;
    double count = fmax(ceil(log(BURST_KEPT) / log(known->first_cut)), 4);

    count = known->every_cnp_cuts ? count : 4;
    rp_turn(&cuts->turns, 3 * known->lead_ns + known->decrease_period_ns +
                              (known->every_cnp_cuts ? 2.5 * known->increase_period_ns : 0));
    rp_turn_cnps(&cuts->turns, known->lead_ns, (count - 1) * BURST_SPACING_NS, (unsigned)count);
}

/* Aims trains at where one more cut begins, as many periods out as can be counted. */
static void add_trains(struct cut_search *cuts)
{
    const struct rp_known *known = cuts->known;
    double link_bps = cuts->turns.search->link_bps, low_ns = cuts->low_ns, high_ns = cuts->high_ns;
    double least_bps =
        fmax(2.5 * known->min_rate_bps, 10e9 * known->packet_bits / known->increase_period_ns);
    double countable = log(fmax(least_bps / link_bps, KEPT_MIN)) / log(known->first_cut);
    double periods = fmax(floor(fmin(countable - 2, PERIODS_MAX)), 1);

    add_burst(cuts);
    if (known->every_cnp_cuts)
        return;
    if (low_ns == 0 || isinf(high_ns)) {
        for (unsigned i = 0; i < LADDER_TRAINS; i++)
            add_train(cuts, (isinf(high_ns) ? fmax(low_ns, LADDER_NS) : high_ns / 16) *
                                pow(LADDER_RATIO, i));
        return;
    }
    if (high_ns > SURVEY_RATIO * low_ns) {
        for (unsigned i = 0; i < TRAINS_MAX; i++)
            add_train(cuts,
                      1.5 * low_ns *
                          pow(fmax(periods, 2) * high_ns / low_ns / 1.5, i / (TRAINS_MAX - 1.0)));
        return;
    }
    for (unsigned i = 0; i < cuts->trains; i++)
        add_train(cuts, periods * (low_ns + (high_ns - low_ns) * i / (cuts->trains - 1)));
    /* These rule out a fraction of the period, and bound a multiple. */
    for (unsigned i = 1; i < 4 && i < periods; i++)
        add_train(cuts, (i + 0.5) * (low_ns + high_ns) / 2);
    add_train(cuts, (periods + 0.5) * high_ns);
}

static void learn_period(struct cut_search *cuts, const struct search_result *result)
{
    double low_ns = search_low(result, RP_DECREASE_PERIOD),
           high_ns = search_high(result, RP_DECREASE_PERIOD);
    bool bounded = low_ns > 0 && high_ns > 0;

    cuts->known->every_cnp_cuts = result->observed.cuts.every_cnp;
    if (bounded && !cuts->guessed && high_ns - low_ns > (cuts->high_ns - cuts->low_ns) / 2)
        cuts->trains = MIN(2 * cuts->trains, TRAINS_MAX);
    /* Without the depth of a cut, the trains could not be counted however well they were aimed. */
    if (isnan(search_low(result, RP_FIRST_CUT)))
        return;
    cuts->guessed = false;
    cuts->low_ns = fmax(low_ns, 0);
    cuts->high_ns = high_ns > 0 ? high_ns : INFINITY;
    if (bounded)
        cuts->known->decrease_period_ns = (low_ns + high_ns) / 2;
}

static void learn_fading(struct cut_search *cuts, const struct search_result *result)
{
    struct rp_known *known = cuts->known;
    double half_life_ns = search_middle(result, RP_ALPHA_HALF_LIFE);

    if (fabs(half_life_ns / known->half_life_ns - 1) < 0.25)
        cuts->pairs = MIN(2 * cuts->pairs, PAIRS_MAX);
    if (half_life_ns > 0)
        known->half_life_ns = half_life_ns;
    else if (result->observed.cuts.later > 2)
        known->half_life_ns *= result->observed.cuts.faded ? 0.3 : 4;
}

bool search_rp_cuts(struct search *search, struct rp_known *known)
{
    double ratio = isnan(rp_guess(search, RP_DECREASE_PERIOD, NAN)) ? SURVEY_RATIO : GUESS_RATIO;
    struct cut_search *cuts = ARENA_NEW(struct cut_search, .known = known, .guessed = true,
                                        .low_ns = known->decrease_period_ns / ratio,
                                        .high_ns = known->decrease_period_ns * ratio,
                                        .pairs = PAIRS_MIN, .trains = TRAINS_MIN);
    size_t since = search->step_count;

    for (unsigned round = 0; round < ROUNDS_MAX; round++) {
        /* The recovery is aimed by these, whether or not they are wanted. */
        bool depth =
            rp_lacks(search, since, RP_FIRST_CUT) || isnan(rp_guess(search, RP_FIRST_CUT, NAN));
        bool period = rp_lacks(search, since, RP_DECREASE_PERIOD) ||
                      (search_wants(search, RP_OF_RECOVERY) && !known->every_cnp_cuts &&
                       isnan(rp_guess(search, RP_DECREASE_PERIOD, NAN)));
        bool fading = rp_lacks(search, since, RP_ALPHA_HALF_LIFE);
        bool name = rp_lacks(search, since, RP_CONTROLLER);
        const struct search_result *result;

        if (!depth && !period && !fading && (round || !name))
            break;
        cuts->turns =
            (struct rp_turns){ search, known, "rp/cut",
                               .purpose =
                                   "rp: the depth of a cut, its fading, and the gap between cuts" };
        add_lone(cuts, name);
        if (fading || period || (depth && round))
            add_pairs(cuts, fading ? cuts->pairs : PAIRS_MIN * 2 / 3);
        if (period)
            add_trains(cuts);
        if (!rp_may_be_dcqcn(result = rp_turns_run(&cuts->turns)))
            return false;

        bool hidden = isnan(search_low(result, RP_FIRST_CUT));

        if (result->broken & (INVARIANT_NO_DROPS | INVARIANT_DEVICE_ANSWERED) ||
            (round >= 2 && hidden))
            return false;
        if (period)
            learn_period(cuts, result);
        learn_fading(cuts, result);
        /* A cut that does not show may be a mild one, which the pairs then take deeper first. */
        cuts->hidden |= hidden;
        known->first_cut =
            hidden ? (known->first_cut + 3) / 4 : rp_guess(search, RP_FIRST_CUT, known->first_cut);
    }
    return true;
}
