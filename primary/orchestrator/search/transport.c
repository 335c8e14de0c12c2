/* Go-back-N at each end. Its scenarios clock themselves, so they need only enough time. */
#include "primary/orchestrator/search/search.h"

#define GROWTH 5

static const struct transport_trial {
    enum parameter_id id; /* the chief one that it yields */
    const char *scenario, *purpose;
    unsigned groups; /* of flows that share one port or NIC */
    double share;    /* of the link, that each of them offers */
    double duration_ns;
    unsigned awaited; /* the trial is repeated for longer until this is observed; or 0 */
} trials[] = {
    { NP_NAK_LATENCY, "np/nak-latency", "np: a NAK's delay", 2, 1, 10e6, OBSERVED_NAK_ROUND_TRIP },
    { NP_NAKS_GAP, "np/loss", "np: NAKs on loss", 7, 0.1, 2e6, 0 },
    { NP_ACKS_DUPLICATES, "np/disorder", "np: packets out of order", 6, 0.1, 2e6, 0 },
    { NP_DROPS_BAD_ICRC, "np/bad-icrc", "np: a bad ICRC", 3, 0.1, 2e6, 0 },
    { NP_RNR_CODE_AS_SET, "np/rnr-timer", "np: the RNR timer", 3, 0.01, 2e6, 0 },
    { RP_NAK_REACTION, "rp/nak-reaction", "rp: NAK to resend", 1, 1, 10e6,
      OBSERVED_RESEND_ROUND_TRIP },
    { RP_RESUMES_AT_NAK, "rp/go-back-n", "rp: go-back-N", 8, 0.1, 400e6, 0 },
    { RP_ACK_TIMEOUT, "rp/tail-loss", "rp: the ACK timeout", 3, 0.01, 400e6, OBSERVED_RETRIES },
};

/* One QP is enough to time the retries of one message that is always dropped. */
static void drop_one_message(struct search *search, struct scenario *scenario)
{
    struct flow_conf flow = scenario_new_flow("0", search->testbed.link.dscp);
    struct rule_conf rule = scenario_new_rule(ACTION_DROP, "");

    flow.message_bytes = 64;
    flow.messages = 1;
    flow.retries = 6;
    flow.rate = (struct rate){ RATE_SHARE, 0.01 };
    SCENARIO_SET(scenario, flow, &flow, 1);
    SCENARIO_SET(scenario, rule, &rule, 1);
}

static void run_until_observed(struct search *search, const struct transport_trial *trial)
{
    /* More time mends neither a trial that cannot run nor a broken tester. */
    const unsigned sound = INVARIANT_NO_DROPS | INVARIANT_DEVICE_ANSWERED;
    double duration_ns = fmax(trial->duration_ns, search->shortest_ns);

    for (;;) {
        struct scenario *scenario =
            search_open(search, trial->scenario, fmin(duration_ns, search->longest_ns));

        if (search->minimal_qps && trial->id == RP_ACK_TIMEOUT)
            drop_one_message(search, scenario);
        search_limit_load(search, trial->share, trial->groups);

        const struct search_result *result = search_run(search, "%s", trial->purpose);

        if (!(trial->awaited & ~result->observed.kinds) || duration_ns >= search->longest_ns ||
            (result->held & sound) != sound)
            return;
        duration_ns *= GROWTH;
    }
}

void search_transport(struct search *search, enum role role)
{
    for (const struct transport_trial *trial = trials; trial < trials + ARRAY_SIZE(trials); trial++)
        if (parameters[trial->id].role == role && search_wants(search, trial->id))
            run_until_observed(search, trial);
}
