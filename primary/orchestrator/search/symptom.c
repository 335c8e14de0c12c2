/* The end-to-end trial in which each symptom would show. */
#include <math.h>

#include "primary/orchestrator/search/diagnosis.h"
#include "primary/orchestrator/search/scale.h"

static const struct reproduction {
    const char *symptom, *scenario;
    const char *loaded; /* the keys of the flows that run at full rate */
    uint32_t senders;   /* as many as it uses */
} reproductions[] = {
    { "collapse", "e2e/incast", "flows", 8 },
    { "unfairness", "e2e/three-senders", "flows", 3 },
    { "latency", "e2e/class-latency", "flows.load", 1 },
};

bool search_symptom(struct search *search, const struct symptom *symptom)
{
    const struct testbed *testbed = search->testbed;
    const struct reproduction *r = reproductions;

    while (strcmp(r->symptom, symptom->name) != 0)
        r++;

    uint32_t senders = (uint32_t)min_u64(r->senders, max_u64(scale_senders(testbed, ROLE_E2E), 1));
    double each_bps = (double)testbed->link.rate_bps;

    if (testbed->limits.rate_bps) /* with room for a probe beside it */
        each_bps = fmin(each_bps, 0.99 * (double)testbed->limits.rate_bps);
    search_set(search, "%s.senders=%u", r->loaded, senders);
    search_set(search, "%s.rate=%.0fbps", r->loaded, floor(each_bps) * senders);
    return search_run(search, r->scenario, "end to end: %s", symptom->name);
}
