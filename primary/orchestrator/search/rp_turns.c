#include "primary/orchestrator/search/rp.h"

#define REST_NS 4e6 /* a QP that CNPs have slowed finishes at its next step, well before this */
#define DENSE_SPACING_NS 64.0
#define TRAIN_SPACING_NS 250.0 /* closer than alpha is updated, so that it stays at its top */

static void open_turns(struct rp_turns *turns)
{
    struct search *search = turns->search;
    struct scenario *scenario = search_open(search, turns->scenario,
                                            fmin(turns->now_ns + RP_MARGIN_NS, search->longest_ns));

    scenario->elastic = false;
    scenario->mtu_bytes = turns->known->mtu_bytes;
    SCENARIO_SET(scenario, flow, turns->flows, turns->flow_count);
    SCENARIO_SET(scenario, rule, turns->rules, turns->rule_count);
    turns->flow_count = turns->rule_count = 0;
    turns->now_ns = 0;
    search->keeps_rate = true;
    search->tags.continues = search->step_count > turns->first_step;
}

const struct search_result *rp_turns_run(struct rp_turns *turns)
{
    open_turns(turns);
    return search_run_pooled(turns->search, turns->first_step, turns->purpose)->last;
}

struct flow_conf *rp_turn(struct rp_turns *turns, double busy_ns)
{
    struct search *search = turns->search;
    const struct rp_known *known = turns->known;
    double rest_ns = fmax(REST_NS, 2 * known->increase_period_ns);

    if (!turns->count) {
        turns->first_step = search->step_count;
    } else if (search->minimal_qps || turns->flow_count == RP_TURNS_MAX ||
               turns->now_ns + rest_ns + busy_ns + RP_MARGIN_NS > search->longest_ns) {
        open_turns(turns);
        search_run(search, "%s", turns->purpose);
    }
    turns->now_ns += turns->flow_count ? rest_ns : RP_MARGIN_NS;

    struct flow_conf *flow = &turns->flows[turns->flow_count++];

    *flow = scenario_new_flow(textf("q%u", turns->count), search->testbed.link.dscp);
    /* In case the NIC keeps one limiter for an address. */
    flow->first_receiver =
        turns->count++ % (uint32_t)max_u64(search_addresses(&search->testbed, PORT_RP), 1);
    flow->message_bytes = known->message_bytes;
    flow->depth = search_depth(search, search->link_bps, flow->message_bytes);
    flow->start_ns = whole_ns(turns->now_ns);
    flow->stop_ns = whole_ns(turns->now_ns += busy_ns);
    return flow;
}

void rp_turn_limit(struct rp_turns *turns, double bytes)
{
    struct flow_conf *flow = &turns->flows[turns->flow_count - 1];

    flow->messages = isfinite(bytes) ? (uint64_t)ceil(bytes / flow->message_bytes) : 0;
}

static struct rule_conf *add_rule(struct rp_turns *turns)
{
    struct rule_conf *rule = &turns->rules[turns->rule_count++];

    *rule = scenario_new_rule(ACTION_CNP, turns->flows[turns->flow_count - 1].name);
    rule->since = SINCE_FIRST_PACKET;
    return rule;
}

void rp_turn_cnps(struct rp_turns *turns, double from_ns, double length_ns, unsigned count)
{
    struct rule_conf *rule;

    if (count > 1) {
        rule = add_rule(turns);
        rule->from_ns = whole_ns(from_ns);
        rule->period_ns = (uint64_t)fmax(length_ns / (count - 1), 1);
        rule->limit = (uint32_t)fmax(round(length_ns / (double)rule->period_ns), 1);
    }
    /* A whole period cannot give every length, so the last CNP has a rule of its own. */
    rule = add_rule(turns);
    rule->at_ns =
        arena_copy(&(uint64_t){ whole_ns(from_ns) + whole_ns(length_ns) }, sizeof(uint64_t));
    rule->at_count = 1;
}

double rp_turn_cuts(struct rp_turns *turns, double from_ns, double cuts)
{
    const struct rp_known *known = turns->known;
    double spacing_ns =
        fmin(TRAIN_SPACING_NS, fmax(known->decrease_period_ns / 4, DENSE_SPACING_NS));
    bool one_each = cuts < 2 || known->every_cnp_cuts; /* one CNP for each cut */
    double length_ns =
        one_each ? (cuts - 1) * DENSE_SPACING_NS : (cuts - 1.5) * known->decrease_period_ns;

    rp_turn_cnps(turns, from_ns, length_ns,
                 (unsigned)(one_each ? cuts : 2 + ceil(length_ns / spacing_ns)));
    return length_ns;
}
