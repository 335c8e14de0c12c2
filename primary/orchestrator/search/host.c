/* The host track: the scenarios of conf/host, on one sender NIC of each host. */
#include <math.h>

#include "primary/orchestrator/search/diagnosis.h"

#define WRITTEN_FOR_BPS 100e9 /* the link on which the scenarios' own durations suffice */
#define STRETCHED_NS (7 * NS_PER_MS)
#define WALL_CLOCK_MIN_NS (100 * NS_PER_MS) /* long against a scheduler's tick */
#define LONGEST_NS (2 * NS_PER_S)

/* The first trial that shows a pattern words its finding, so those that can say most lead. */
static const struct host_trial {
    const char *scenario, *varies;
    double share; /* of the link */
} trials[] = {
    { "host/workers", "workers", 0.1 },           { "host/load", "offered load", 0.1 },
    { "host/tail", "closed and open loop", 0.1 }, { "host/depth", "depth", 0.9 },
    { "host/signalling", "signalling", 0.9 },     { "host/size", "message size", 0.9 },
};

/* A faster link makes no thread faster, so a light load stays what it is on the usual one. */
static void set_load(struct search *search, const struct host_trial *trial)
{
    const struct testbed *testbed = search->testbed;
    double link_bps = (double)testbed->link.rate_bps;

    if (testbed->limits.rate_bps)
        link_bps = fmin(link_bps, (double)testbed->limits.rate_bps);
    if (trial->share < 0.5)
        link_bps = fmin(link_bps, WRITTEN_FOR_BPS);

    bool virtual = testbed->kind == TESTBED_MODEL;
    uint64_t duration_ns =
        (uint64_t)fmin(STRETCHED_NS * fmax(WRITTEN_FOR_BPS / link_bps, 1), LONGEST_NS);

    duration_ns = max_u64(max_u64(duration_ns, virtual ? 0 : WALL_CLOCK_MIN_NS),
                          testbed->tester.min_duration_ns);
    search_set(search, "flows.rate=%.0fbps", ceil(trial->share * link_bps));
    if (duration_ns > STRETCHED_NS || search_longest_ns(testbed) < duration_ns)
        search_set(search, "duration=%.0fns",
                   (double)min_u64(duration_ns, search_longest_ns(testbed)));
}

/* Whether the result shows a pattern that `confirmed` lacks. With `add`, it then has them all. */
static bool shows_more(const json_t *result, json_t *confirmed, bool add)
{
    bool more = false;
    const char *key;
    json_t *device;

    json_object_foreach (json_object_get(search_last_trial(result), "shows"), key, device) {
        more |= !json_object_get(confirmed, key);
        if (add)
            json_object_set(confirmed, key, device);
    }
    return more;
}

static void test_host(struct search *search, uint32_t sender)
{
    json_t *confirmed = json_object();

    search->scale = (struct scale){ .device = sender };
    search_stand(search, json_pack("{si}", "host", sender));
    for (const struct host_trial *trial = trials; trial < trials + ARRAY_SIZE(trials); trial++) {
        size_t step = search_mark(search);

        set_load(search, trial);
        if (!shows_more(search_run(search, trial->scenario, "host: %s", trial->varies), confirmed,
                        false))
            continue;
        search_tag(search, "drawn", json_true());
        shows_more(search_repeat(search, step, "host: %s, again", trial->varies), confirmed, true);
    }
    json_decref(confirmed);
}

void search_hosts(struct search *search, uint32_t first, uint32_t end)
{
    const struct testbed *testbed = search->testbed;
    uint32_t sender = 0;

    for (const struct host_conf *h = testbed->hosts; h < testbed->hosts + testbed->host_count;
         h++) {
        bool tested = false;

        for (size_t n = 0; n < h->nic_count && !search->scenario; n++) {
            if (!(h->nics[n].roles & NIC_SENDER))
                continue;
            if (!tested && sender >= first && sender < end) {
                test_host(search, sender);
                tested = true;
            }
            sender++;
        }
    }
}
