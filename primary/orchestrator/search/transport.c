/* Loss recovery at each end. Its scenarios clock themselves, so they need only enough time. */
#include "primary/orchestrator/search/np.h"

#define GROWTH 5
#define CHECK_PACKETS 150 /* that one of the checks' flows sends at most, resends included */
#define CHECK_ANSWERS 16  /* that one of them awaits in a row */
#define CHECK_SHARE 0.1   /* of the link, that most of them offer */
#define SMALL_WIRE_BITS (162 * 8)
#define TIMEOUTS_NS 400e6 /* for a QP's usual timeout to pass five times */
#define GO_BACK_N_GROUPS 8
#define TAIL_LOSS_GROUPS 3
#define LONE_QP_MESSAGES 7

static const struct check_trial {
    enum parameter_id id; /* the chief one that it yields */
    const char *scenario;
} responder_checks[] = {
    { NP_NAKS_GAP, "np/loss" },
    { NP_ACKS_DUPLICATES, "np/disorder" },
    { NP_DROPS_BAD_ICRC, "np/bad-icrc" },
    { NP_RNR_CODE_AS_SET, "np/rnr-timer" },
};

/* Scenarios whose flows have QPs of their own, gathered to run as one trial. */
struct gathered {
    struct flow_conf flows[SCENARIO_GROUPS_MAX];
    struct rule_conf rules[SCENARIO_RULES_MAX];
    size_t flow_count, rule_count;
    uint64_t duration_ns;
};

static void gather(struct gathered *all, const struct scenario *one)
{
    struct scenario known = { .flows = all->flows, .flow_count = all->flow_count };

    for (size_t i = 0; i < one->rule_count && all->rule_count < SCENARIO_RULES_MAX; i++)
        all->rules[all->rule_count++] = one->rules[i];
    for (size_t i = 0; i < one->flow_count && all->flow_count < SCENARIO_GROUPS_MAX; i++)
        if (scenario_find_group(&known, one->flows[i].name) < 0) /* --set may give each the same */
            all->flows[all->flow_count++] = one->flows[i];
    all->duration_ns = max_u64(all->duration_ns, one->duration_ns);
}

static void open_gathered(struct search *search, const struct gathered *all)
{
    SCENARIO_SET(&search->scenario, flow, all->flows, all->flow_count);
    SCENARIO_SET(&search->scenario, rule, all->rules, all->rule_count);
    search->scenario.duration_ns = all->duration_ns;
}

/* Packets go further apart than the path's noise, so that spraying keeps them in order. */
void search_responder(struct search *search)
{
    struct gathered *all = &(struct gathered){ 0 };
    double apart_bps = search_packets_ns(1, SEARCH_MTU_BYTES, 1) / fmax(search->noise_ns, 1);
    double each_bps = fmin(np_rate_bps(search, SEARCH_MTU_BYTES, 1) / 24, apart_bps);
    double duration_ns = fmax(search_packets_ns(CHECK_PACKETS, SEARCH_MTU_BYTES, each_bps),
                              fmax(2 * CHECK_ANSWERS * search_answer_ns(search), 2e6));

    for (size_t i = 0; i < ARRAY_SIZE(responder_checks); i++)
        if (search_wants(search, responder_checks[i].id))
            gather(all, search_open(search, responder_checks[i].scenario,
                                    fmin(duration_ns, search->longest_ns)));
    if (!all->flow_count)
        return;
    for (struct flow_conf *flow = all->flows; flow < all->flows + all->flow_count; flow++)
        flow->rate = whole_bps(ceil((double)rate_bps(flow->rate, search->testbed.link.rate_bps) /
                                    (CHECK_SHARE * search->link_bps) * each_bps));
    open_gathered(search, all);
    search_run(search, "np: the rules of go-back-N");
}

/* More time mends neither a trial that cannot run nor a broken tester. */
static bool may_need_longer(const struct search *search, const struct search_result *result)
{
    const unsigned sound = INVARIANT_NO_DROPS | INVARIANT_DEVICE_ANSWERED;

    return (result->held & sound) == sound &&
           (double)search->scenario.duration_ns < search->longest_ns;
}

/* Both kinds of round trip start at a pace of their own, and so at every phase of a tick. */
static const struct search_result *run_reaction(struct search *search, double wanted,
                                                double turn_ns)
{
    double gap_ns = (double)search_dithered_ns(turn_ns);
    uint32_t count = search_samples(search, wanted, 3 * gap_ns);
    struct scenario *scenario =
        search_open(search, "rp/nak-reaction", fmax(3 * count * gap_ns, 2e6));
    struct flow_conf *acked = search_flow(search, "acked"), *naked = search_flow(search, "naked");

    acked->messages = naked->messages = count;
    acked->stop_ns = naked->start_ns = scenario->duration_ns / 3;
    acked->rate = whole_bps(SMALL_WIRE_BITS * 1e9 / gap_ns);
    naked->rate = whole_bps(SMALL_WIRE_BITS * 1e9 / (double)search_dithered_ns(2 * turn_ns));
    return search_run(search, "rp: NAK to resend");
}

static void find_reaction(struct search *search)
{
    double samples = search_first_samples(search), turn_ns = search_answer_ns(search) / 2;
    const struct search_result *result = run_reaction(search, samples, turn_ns);

    while (!(result->observed.kinds & OBSERVED_RESEND_ROUND_TRIP) &&
           may_need_longer(search, result) && turn_ns < NS_PER_MS + search_answer_ns(search))
        result = run_reaction(search, samples, turn_ns *= GROWTH);
    if ((samples = search_more_samples(search, result, RP_NAK_REACTION, samples)) > 0)
        run_reaction(search, samples, turn_ns);
}

/* A sender at its floor takes a millisecond for a few packets, and the ACK must wait longer. */
static struct scenario *open_repeat(struct search *search, unsigned groups)
{
    double rate_bps = fmin(search->link_bps, search->limit_bps / groups);
    double wait_ns = fmax(fmax(NS_PER_MS, 8 * search_answer_ns(search)),
                          search_packets_ns(32, SEARCH_MTU_BYTES, rate_bps));

    search_open(search, "rp/repeat", fmin(24 * wait_ns, search->longest_ns));
    search_limit_load(search, 1, groups);
    return &search->scenario;
}

static double timeouts_ns(const struct search *search)
{
    return fmin(fmax(TIMEOUTS_NS, search->shortest_ns), search->longest_ns);
}

static struct scenario *open_go_back_n(struct search *search, unsigned groups)
{
    search_open(search, "rp/go-back-n", timeouts_ns(search));
    search_limit_load(search, CHECK_SHARE, groups);
    return &search->scenario;
}

/* One QP is enough, if each of its messages is dropped once, and the last one every time. */
static void drop_each_message(struct search *search, struct scenario *scenario)
{
    struct flow_conf flow = scenario_new_flow("0", search->testbed.link.dscp);
    struct rule_conf rules[] = { scenario_new_rule(ACTION_DROP, ""),
                                 scenario_new_rule(ACTION_DROP, "") };

    flow.message_bytes = 64;
    flow.messages = LONE_QP_MESSAGES;
    flow.depth = 1;
    flow.retries = 2;
    flow.rate = (struct rate){ RATE_SHARE, 0.01 };
    rules[0].round = 1;
    rules[1].psn = LONE_QP_MESSAGES - 1;
    SCENARIO_SET(scenario, flow, &flow, 1);
    SCENARIO_SET(scenario, rule, rules, ARRAY_SIZE(rules));
}

static struct scenario *open_tail_loss(struct search *search, double duration_ns, unsigned groups)
{
    struct scenario *scenario =
        search_open(search, "rp/tail-loss", fmin(duration_ns, search->longest_ns));

    if (search->minimal_qps)
        drop_each_message(search, scenario);
    search_limit_load(search, 0.01, groups);
    return scenario;
}

static void find_timeout(struct search *search)
{
    const struct search_result *result;
    double duration_ns = timeouts_ns(search);

    do {
        open_tail_loss(search, duration_ns, TAIL_LOSS_GROUPS);
        search->tags.smallest = true;
        result = search_run(search, "rp: the ACK timeout");
        duration_ns *= GROWTH;
    } while (!(result->observed.kinds & OBSERVED_RETRIES) && may_need_longer(search, result));
}

/* One trial in place of three. Returns whether it answered them all, and showed nothing amiss. */
static bool check_requester(struct search *search)
{
    const unsigned groups = 1 + GO_BACK_N_GROUPS + TAIL_LOSS_GROUPS;
    struct gathered *all = &(struct gathered){ 0 };

    gather(all, open_repeat(search, groups));
    /* Its ACKs wait, and must come well within the one timeout that all the QPs are to have. */
    if ((double)all->duration_ns > TIMEOUTS_NS / 4)
        return false;
    gather(all, open_go_back_n(search, groups));
    gather(all, open_tail_loss(search, timeouts_ns(search), groups));
    all->flows[0].ack_timeout = search_flow(search, NULL)->ack_timeout;
    open_gathered(search, all);
    scenario_set_measures(&search->scenario, "repeat ack_timeout requester");

    const struct search_result *result = search_run(search, "rp: the rules of loss recovery");

    return !result->last->shows && result->observed.kinds & OBSERVED_RETRIES &&
           search_measured(result, RP_RECOVERY) && search_measured(result, RP_ACK_TIMEOUT);
}

void search_requester(struct search *search)
{
    bool repeat = search_wants(search, RP_RECOVERY), timeout = search_wants(search, RP_ACK_TIMEOUT);
    bool go_back_n = search_wants(search, RP_RESUMES_AT_NAK);

    if (search_wants(search, RP_NAK_REACTION))
        find_reaction(search);
    if (repeat && timeout && go_back_n && check_requester(search))
        return;
    /* Alone, each shows a fault with fewer QPs, and so lets a lower trigger be found. */
    if (repeat) {
        open_repeat(search, 1);
        search->tags.smallest = true;
        search_run(search, "rp: what a NAK makes it resend");
    }
    if (go_back_n) {
        open_go_back_n(search, GO_BACK_N_GROUPS);
        search->tags.smallest = true;
        search_run(search, "rp: go-back-N");
    }
    if (timeout)
        find_timeout(search);
}
