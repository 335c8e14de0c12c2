/* What the receiver makes of a gap: how long it keeps silent, and then what it sends, and when. */
#include "primary/orchestrator/search/np.h"

#define WINDOW_MAX 65536U
#define RUNG 1.125         /* from one probe's distance to the next */
#define PROBE_MIN_NS 200e3 /* longer than any NIC takes for a NAK */
#define SWAP_MIN_NS 5e3
#define SKIP_MIN_NS 200 /* between packets that are dropped unsent; any tester keeps that pace */
#define SWAP_STEPS 2    /* of np/reorder-window's sequence, and of its rules */
#define CNP_GAPS 48
#define CNP_SPACING 8

static uint64_t skip_ns(const struct search *search)
{
    return whole_ns(
        fmax(SKIP_MIN_NS, search_packets_ns(1, SEARCH_MTU_MIN_BYTES, search->link_bps)));
}

static struct rule_conf drop_rule(const char *flows, uint32_t psn, uint32_t psns)
{
    struct rule_conf rule = scenario_new_rule(ACTION_DROP, flows);

    rule.psn = psn;
    rule.psns = psns;
    return rule;
}

/* Windows are mostly powers of two, so the ladder stops at each of those and just beyond. */
static uint32_t next_rung(uint32_t distance)
{
    uint32_t power = 1U << (32 - __builtin_clz(distance));

    if (2 * distance == power)
        return distance + 1;
    return (uint32_t)fmin(ceil(RUNG * distance), power);
}

/* Only the probes leave, so even the longest ladder is a light load. */
static const struct search_result *climb_ladder(struct search *search, uint32_t farthest)
{
    uint64_t probe_ns = whole_ns(fmax(PROBE_MIN_NS, search_answer_ns(search)));
    uint64_t swap_ns = whole_ns(fmax(SWAP_MIN_NS, 2 * search->noise_ns));
    uint64_t total_ns = 2 * swap_ns + 3 * probe_ns;
    struct step_conf steps[2 * SCENARIO_RULES_MAX] = { { "swap", 0, -1, swap_ns, 2 },
                                                       { "swap", 0, -1, probe_ns, 2 } };
    struct rule_conf rules[SCENARIO_RULES_MAX] = { scenario_new_rule(ACTION_DELAY, "swap"),
                                                   drop_rule("swap", 2, 1) };
    size_t step_count = SWAP_STEPS, rule_count = SWAP_STEPS;

    rules[0].psn = 0;
    rules[0].delay_ns = 2 * swap_ns;
    for (uint32_t next = 0, distance = 1; distance <= farthest; distance = next_rung(distance)) {
        if (distance > next) {
            steps[step_count++] =
                (struct step_conf){ "ladder", 0, -1, skip_ns(search), distance - next };
            rules[rule_count++] = drop_rule("ladder", next, distance - next);
        }
        steps[step_count++] = (struct step_conf){ "ladder", 0, -1, probe_ns, 1 };
        total_ns += (distance - next) * skip_ns(search) + probe_ns;
        next = distance + 1;
    }
    struct scenario *scenario = search_open(search, "np/reorder-window", (double)total_ns);

    SCENARIO_SET(scenario, step, steps, step_count);
    SCENARIO_SET(scenario, rule, rules, rule_count);
    return search_run(search, "np: packets up to %u out of order", farthest);
}

static void find_window(struct search *search)
{
    const struct search_result *result = climb_ladder(search, 1);

    if (search_low(result, NP_REORDER_WINDOW) > 0)
        result = climb_ladder(search, WINDOW_MAX + 1);
    search->path->reorder_window = (uint32_t)fmax(search_high(result, NP_REORDER_WINDOW), 0);
    search->path->knows_window = true;
}

/* So many packets are held back. Those that alternate with them lie beyond the reorder window. */
static const struct search_result *run_gaps(struct search *search, double wanted, double spacing_ns)
{
    uint64_t gap_ns = search_dithered_ns(spacing_ns);
    uint32_t count = search_samples(search, wanted, 2 * (double)gap_ns);
    uint32_t skipped = (uint32_t)fmax(search->path->reorder_window + 1.0 - count, 0);
    uint64_t lead_ns = count * gap_ns + skipped * skip_ns(search);
    struct scenario *scenario =
        search_open(search, "np/gaps", (double)(lead_ns + (count + 2) * gap_ns));
    struct step_conf steps[] = { { "", 0, -1, gap_ns, count },
                                 { "", 0, -1, skipped ? skip_ns(search) : gap_ns,
                                   skipped ? skipped : count },
                                 { "", 0, -1, gap_ns, count } };
    struct rule_conf rules[] = { scenario_new_rule(ACTION_DELAY, ""),
                                 drop_rule("", count, skipped) };

    rules[0].psn = 0;
    rules[0].psns = count;
    rules[0].delay_ns = lead_ns + gap_ns / 2;
    SCENARIO_SET(scenario, step, steps, skipped ? 3 : 2);
    SCENARIO_SET(scenario, rule, rules, skipped ? 2 : 1);
    return search_run(search, "np: a NAK's delay, and CNPs on loss");
}

void np_find_gaps(struct search *search, double cnp_gap_ns)
{
    bool wants_naks = search_wants(search, NP_NAK_LATENCY, NP_CNP_ON_NAK);
    double spacing_ns = 2 * search_answer_ns(search), samples = search_first_samples(search);

    if (search_wants(search, NP_REORDER_WINDOW) || (wants_naks && !search->path->knows_window))
        find_window(search);
    if (!wants_naks)
        return;

    const struct search_result *result = run_gaps(search, samples, spacing_ns);
    double more = search_more_samples(search, result, NP_NAK_LATENCY, samples);

    /* A NAK that comes after the next packet has left cannot be told from the answer to that. */
    if (result->ran && !(result->observed.kinds & OBSERVED_NAK_ROUND_TRIP))
        result = run_gaps(search, samples, spacing_ns *= CNP_SPACING);
    else if (more > 0 && search_wants(search, NP_NAK_LATENCY))
        result = run_gaps(search, more, spacing_ns);
    if (result->ran && search_wants(search, NP_CNP_ON_NAK) &&
        !search_measured(result, NP_CNP_ON_NAK))
        run_gaps(search, CNP_GAPS, fmax(CNP_SPACING * spacing_ns, cnp_gap_ns));
}
