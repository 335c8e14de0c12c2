/* The end-to-end loads in which the symptoms would show. */
#include "primary/orchestrator/search/diagnosis.h"

#include <glib.h>

#include "common/config/nics.h"

static const struct symptom_load {
    unsigned shows; /* a bit for each symptom */
    const char *scenario;
    const char *flows; /* the group that runs at full rate; NULL: the first */
} loads[] = {
    { 1 << SYMPTOM_COLLAPSE | 1 << SYMPTOM_PAUSE, "e2e/incast", NULL },
    { 1 << SYMPTOM_UNFAIRNESS, "e2e/three-senders", NULL },
    { 1 << SYMPTOM_LATENCY, "e2e/class-latency", "load" },
    { 1 << SYMPTOM_SLOW, "e2e/full-rate", NULL },
};

/* The NICs that each load takes in, numbered within their roles. */
struct ends {
    uint32_t sender, receiver;
};

static bool are_one_nic(const struct testbed *testbed, uint32_t sender, uint32_t receiver)
{
    return text_is(nics_name_of(testbed, ROLE_RP, sender).text,
                   nics_name_of(testbed, ROLE_NP, receiver).text);
}

static struct ends choose_ends(const struct search *search, const struct device_range *devices,
                               struct suspect *suspects)
{
    const struct suspect *np = FIND(s, suspects, s->confirmed && s->role == ROLE_NP);
    const struct suspect *rp = FIND(s, suspects, s->confirmed && s->role == ROLE_RP);
    struct ends ends = {
        rp ? search->steps[rp->step].request->scale.device : devices[ROLE_RP].first,
        np ? search->steps[np->step].request->scale.device : devices[ROLE_NP].first,
    };

    for (uint32_t other = search_devices(&search->testbed, ROLE_NP);
         !np && other && are_one_nic(&search->testbed, ends.sender, ends.receiver);)
        ends.receiver = --other;
    return ends;
}

/* Deals the open scenario's group out to the senders nearest to the chosen, but the receiver. */
static void place_senders(struct search *search, struct flow_conf *flow, struct ends ends)
{
    struct scenario *scenario = &search->scenario;
    uint32_t available = search_senders(&search->testbed, ROLE_E2E), left = flow->senders, own = 0;
    double each_bps =
        floor(fmin(search->link_bps, 0.99 * search->limit_bps)); /* room for a probe */
    struct flow_conf sides[2] = { *flow, *flow }; /* before the receiver's own NIC, and after it */

    while (own < available && !are_one_nic(&search->testbed, own, ends.receiver))
        own++;
    left = (uint32_t)min_u64(left, max_u64(available - (own < available), 1));

    uint32_t place = ends.sender - (ends.sender > own); /* among the others */
    uint32_t first = MIN(place, MAX(available - (own < available), left) - left);

    sides[0].first_sender = first;
    sides[0].senders = MIN(left, own - MIN(own, first));
    sides[1].first_sender = first + sides[0].senders + 1;
    sides[1].senders = left - sides[0].senders;
    g_strlcat(sides[1].name, "-rest", sizeof(sides[1].name));
    for (size_t i = 0; i < 2; i++)
        sides[i].rate = whole_bps(each_bps * sides[i].senders);
    if (sides[0].senders && sides[1].senders) {
        SCENARIO_SET(scenario, flow, sides, 2);
        return;
    }
    const struct flow_conf *side = &sides[!sides[0].senders];

    flow->senders = side->senders;
    flow->rate = side->rate;
    for (size_t i = 0; i < scenario->flow_count; i++)
        scenario->flows[i].first_sender = side->first_sender;
}

static void run_load(struct search *search, const struct symptom_load *load, struct ends ends,
                     const struct symptom *only)
{
    struct scenario *scenario = search_open(search, load->scenario, 0);

    for (size_t i = 0; i < scenario->flow_count; i++)
        scenario->flows[i].first_receiver = ends.receiver;
    place_senders(search, search_flow(search, load->flows), ends);
    search_run(search, "end to end: %s",
               (only ? only : &symptoms[__builtin_ctz(load->shows)])->name);
}

/*
 * A path that fails its gates must not be loaded end to end. But silence may only mean that the
 * tester's NIC keeps RoCE from DPDK, and then the NICs can still show that they reach each other.
 */
void search_symptoms(struct search *search, const struct symptom *only,
                     const struct device_range *devices, struct suspect *suspects)
{
    uint32_t senders = search_full_senders(search, ROLE_E2E);

    search->scale = (struct scale){ 0 };
    search->tags = (struct trial_tags){ 0 };
    if (!search_all_answered(search) && !(senders && search_gate_verbs(search, senders)))
        return;
    search->tags.drawn = true;
    for (const struct symptom_load *load = loads; load < loads + ARRAY_SIZE(loads); load++)
        if (!only || load->shows >> (only - symptoms) & 1)
            run_load(search, load, choose_ends(search, devices, suspects), only);
}
