/* The host track: the scenarios of conf/host, on one sender NIC of each host. */
#include "primary/orchestrator/search/diagnosis.h"

#define STRETCHED_NS 7e6        /* the longest of the scenarios' own durations */
#define WALL_CLOCK_MIN_NS 100e6 /* long against a scheduler's tick */
#define LONGEST_NS 2e9

/* The first trial that shows a pattern words its finding, so those that can say most lead. */
static const struct host_trial {
    const char *scenario, *varies;
    double share; /* of the link */
} trials[] = {
    { "host/workers", "workers", 0.1 },           { "host/load", "offered load", 0.1 },
    { "host/tail", "closed and open loop", 0.1 }, { "host/depth", "depth", 0.9 },
    { "host/signalling", "signalling", 0.9 },     { "host/size", "message size", 0.9 },
};

static void open_trial(struct search *search, const struct host_trial *trial)
{
    double link_bps = search->top_bps;

    /* A faster link makes no thread faster, so a light load stays what it is on the usual one. */
    if (trial->share < 0.5)
        link_bps = fmin(link_bps, SEARCH_USUAL_LINK_BPS);

    double duration_ns =
        floor(fmin(STRETCHED_NS * fmax(SEARCH_USUAL_LINK_BPS / link_bps, 1), LONGEST_NS));

    duration_ns = fmax(duration_ns, search->shortest_ns);
    if (search->testbed.kind != TESTBED_MODEL)
        duration_ns = fmax(duration_ns, WALL_CLOCK_MIN_NS);

    bool own_suffices = duration_ns <= fmin(STRETCHED_NS, search->longest_ns);

    search_open(search, trial->scenario, own_suffices ? 0 : fmin(duration_ns, search->longest_ns));
    scenario_set_rate(&search->scenario, ceil(trial->share * link_bps));
}

/* A trial that shows a pattern for the first time is repeated, to confirm it. */
static void test_host(struct search *search, uint32_t sender)
{
    struct text_list *confirmed = NULL;

    search->scale = (struct scale){ .device = sender };
    for (const struct host_trial *trial = trials; trial < trials + ARRAY_SIZE(trials); trial++) {
        size_t step = search->step_count;

        search->tags = (struct trial_tags){ .host = { true, sender } };
        open_trial(search, trial);

        const struct search_result *result = search_run(search, "host: %s", trial->varies);

        if (!FIND(fault, result->last->shows,
                  !FIND(key, confirmed, text_is(key->text, fault->key))))
            continue;
        search->tags.drawn = true;
        result = search_repeat(search, step, textf("host: %s, again", trial->varies));
        EACH (fault, result->last->shows)
            text_list_add(&confirmed, fault->key);
    }
}

void search_hosts(struct search *search, struct device_range senders)
{
    const struct testbed *testbed = &search->testbed;
    uint32_t sender = 0;

    for (const struct host_conf *h = testbed->hosts; h < testbed->hosts + testbed->host_count;
         h++) {
        uint32_t first = (uint32_t)max_u64(sender, senders.first);

        for (size_t n = 0; n < h->nic_count; n++)
            sender += (h->nics[n].roles & NIC_SENDER) != 0;
        if (first < sender && first < senders.end)
            test_host(search, first);
    }
}
