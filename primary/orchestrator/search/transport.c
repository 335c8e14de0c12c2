/* Go-back-N at each end. Its scenarios clock themselves, so they need only enough time. */
#include <math.h>

#include "primary/orchestrator/search/search.h"

#define GROWTH 5

struct step {
    const char *key; /* the chief one that it yields */
    const char *scenario, *purpose;
    unsigned groups; /* of flows that share one port or NIC */
    double share;    /* of the link, that each of them offers */
    double duration_ns;
    const char *awaited; /* the trial is repeated for longer until it yields this; or NULL */
};

static const json_t *run_for(struct search *search, const struct step *step, double duration_ns)
{
    const struct testbed *testbed = search->testbed;
    double allowed_bps = floor((double)testbed->limits.rate_bps / step->groups);

    if (search->lean && !strcmp(step->key, "rp.ack_timeout")) {
        search_set(search, "flows=({message=64;messages=1;retries=6;rate=\"1%%\";})");
        search_set(search, "rules=({action=\"drop\";})");
    }
    if (allowed_bps > 0 && allowed_bps < step->share * (double)testbed->link.rate_bps)
        search_set(search, "flows.rate=%.0fbps", allowed_bps);
    search_set(search, "duration=%.0fns", duration_ns);
    return search_run(search, step->scenario, "%s", step->purpose);
}

static bool take_step(struct search *search, const struct step *step)
{
    double longest_ns = (double)search_longest_ns(search->testbed);
    double duration_ns = fmax(step->duration_ns, (double)search->testbed->tester.min_duration_ns);
    const json_t *result;

    while ((result = run_for(search, step, fmin(duration_ns, longest_ns)))) {
        /* More time mends neither a trial that cannot run nor a broken tester. */
        if (!step->awaited || search_observed(result, step->awaited) || duration_ns >= longest_ns ||
            !search_held(result, "no_drops") || !search_held(result, "device_answered"))
            return true;
        duration_ns *= GROWTH;
    }
    return false;
}

static bool take_wanted(struct search *search, const struct step *step)
{
    return !search_wants(search, step->key, NULL) || take_step(search, step);
}

static void take_steps(struct search *search, const struct step *steps, size_t count)
{
    for (size_t i = 0; i < count && take_wanted(search, &steps[i]); i++)
        continue;
}

void search_np_transport(struct search *search)
{
    static const struct step steps[] = {
        { "np.nak_latency", "np/nak-latency", "np: a NAK's delay", 2, 1, 10e6, "nak_round_trip" },
        { "np.naks_gap", "np/loss", "np: NAKs on loss", 7, 0.1, 2e6, NULL },
        { "np.acks_duplicates", "np/disorder", "np: packets out of order", 6, 0.1, 2e6, NULL },
        { "np.drops_bad_icrc", "np/bad-icrc", "np: a bad ICRC", 3, 0.1, 2e6, NULL },
        { "np.rnr_code_as_set", "np/rnr-timer", "np: the RNR timer", 3, 0.01, 2e6, NULL },
    };

    take_steps(search, steps, ARRAY_SIZE(steps));
}

void search_rp_transport(struct search *search)
{
    static const struct step steps[] = {
        { "rp.nak_reaction", "rp/nak-reaction", "rp: NAK to resend", 1, 1, 10e6,
          "resend_round_trip" },
        { "rp.resumes_at_nak", "rp/go-back-n", "rp: go-back-N", 8, 0.1, 400e6, NULL },
        { "rp.ack_timeout", "rp/tail-loss", "rp: the ACK timeout", 3, 0.01, 400e6, "retries" },
    };

    take_steps(search, steps, ARRAY_SIZE(steps));
}
