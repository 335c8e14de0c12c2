/* The end-to-end loads in which the symptoms would show. */
#include "primary/orchestrator/search/diagnosis.h"

#include <glib.h>

#include "common/config/nics.h"

#define PAYLOAD_SHARE 0.85 /* of the bytes on the wire, and a margin */

static const struct symptom_load {
    unsigned shows; /* a bit for each symptom */
    const char *scenario;
    const char *flows; /* the group that joins a probe at full rate; NULL: there is only one */
    bool last_resort;  /* it tells only where PFC holds the senders level, and one is a suspect */
} loads[] = {
    { 1 << SYMPTOM_COLLAPSE | 1 << SYMPTOM_PAUSE, "e2e/incast", NULL, false },
    { 1 << SYMPTOM_UNFAIRNESS, "e2e/three-senders", NULL, false },
    { 1 << SYMPTOM_LATENCY, "e2e/class-latency", "load", false },
    { 1 << SYMPTOM_SLOW, "e2e/full-rate", NULL, false },
    { 1 << SYMPTOM_UNFAIRNESS, "e2e/single-qps", NULL, true },
};

/* The NICs that each load takes in, numbered within their roles. */
struct ends {
    uint32_t sender, receiver;
};

/* By its name, since a trial of two NICs is not moved onto the suspect by its scale. */
static uint32_t number_of(const struct search *search, const struct suspect *suspect)
{
    for (uint32_t n = 0; n < search_devices(&search->testbed, suspect->role); n++)
        if (text_is(nics_name_of(&search->testbed, suspect->role, n).text, suspect->device))
            return n;
    return search->steps[suspect->step].request->scale.device;
}

static struct ends choose_ends(const struct search *search, const struct device_range *devices,
                               struct suspect *suspects)
{
    const struct suspect *np = FIND(s, suspects, s->confirmed && s->role == ROLE_NP);
    const struct suspect *rp = FIND(s, suspects, s->confirmed && s->role == ROLE_RP);
    struct ends ends = {
        rp ? number_of(search, rp) : devices[ROLE_RP].first,
        np ? number_of(search, np) : devices[ROLE_NP].first,
    };

    for (uint32_t other = search_devices(&search->testbed, ROLE_NP);
         !np && other && search_same_nic(&search->testbed, ends.sender, ends.receiver);)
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

    while (own < available && !search_same_nic(&search->testbed, own, ends.receiver))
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

static const struct measurement *measured_xoff(const struct search *search)
{
    const struct measurement *xoff = NULL;

    for (size_t step = search->step_count; !xoff && step--;)
        xoff = search_measured(search->steps[step].result, CP_XOFF);
    return xoff;
}

/*
 * Nothing tells beforehand how long a load will be paused. So where limits.pause is short,
 * no sender has as much as XOFF under way, and the load says nothing of pauses.
 */
static void keep_below_xoff(struct search *search)
{
    struct scenario *scenario = &search->scenario;
    uint64_t limit_ns = search->testbed.limits.pause_ns;
    const struct measurement *xoff = measured_xoff(search);
    size_t kept = 0;

    if (!xoff || !limit_ns || limit_ns >= SEARCH_PAUSE_TRIAL_NS)
        return;
    for (struct flow_conf *f = scenario->flows; f < scenario->flows + scenario->flow_count; f++) {
        uint64_t each_bytes = max_u64((uint64_t)(PAYLOAD_SHARE * xoff->low) / f->qps, 2);

        f->message_bytes = (uint32_t)min_u64(f->message_bytes, each_bytes / 2);
        f->depth = (uint32_t)min_u64(f->depth, each_bytes / max_u64(f->message_bytes, 1));
    }
    for (size_t i = 0; i < scenario->measure_count; i++)
        if (!text_is(scenario->measures[i], "pausing"))
            memmove(scenario->measures[kept++], scenario->measures[i], CONFIG_NAME_MAX);
    scenario->measure_count = kept;
}

/* Returns a bit for each symptom that appeared. */
static unsigned run_open_load(struct search *search, const char *name)
{
    const struct search_result *result = search_run(search, END_TO_END_PURPOSE "%s", name);
    unsigned appeared = 0;

    for (enum symptom_id id = 0; id < SYMPTOM_COUNT; id++)
        appeared |= (unsigned)search_is_true(result, symptoms[id].key) << id;
    return appeared;
}

static unsigned run_load(struct search *search, const struct symptom_load *load, struct ends ends,
                         const struct symptom *only)
{
    struct scenario *scenario = search_open(search, load->scenario, 0);

    for (size_t i = 0; i < scenario->flow_count; i++)
        scenario->flows[i].first_receiver = ends.receiver;
    place_senders(search, search_flow(search, load->flows), ends);
    scenario->alone = true; /* it shows what `anytest run` of that scenario shows */
    keep_below_xoff(search);
    if (load->flows && search->link_bps > SEARCH_USUAL_LINK_BPS) {
        uint64_t start_ns = search_flow(search, load->flows)->start_ns;

        /* The small messages come as much more often as the link is faster. */
        scenario->duration_ns =
            start_ns +
            whole_ns((double)(scenario->duration_ns - MIN(start_ns, scenario->duration_ns)) *
                     SEARCH_USUAL_LINK_BPS / search->link_bps);
    }

    return run_open_load(search, (only ?: &symptoms[__builtin_ctz(load->shows)])->name);
}

/* It shows the symptom `slow`. Returns that bit if so. */
static unsigned run_workload(struct search *search)
{
    search->scenario = scenario_copy(search->workload);
    search->scenario.duration_ns =
        min_u64(search->scenario.duration_ns, (uint64_t)search->longest_ns);
    search->scenario.flows->messages = 1; /* its requests bound it, so it needs no cap */
    return run_open_load(search, "the workload") & 1U << SYMPTOM_SLOW;
}

/* The most that can send to the first receiver, which may be a sender too. */
static uint32_t gate_senders(const struct search *search)
{
    uint32_t others = 0;

    for (uint32_t n = 0; n < search_senders(&search->testbed, ROLE_E2E); n++)
        others += !search_same_nic(&search->testbed, n, 0);
    return MIN(others, search_full_senders(search, ROLE_E2E));
}

/*
 * A path that fails its gates must not be loaded end to end. But silence may only mean that the
 * tester's NIC keeps RoCE from DPDK, and then the NICs can still show that they reach each other.
 */
bool search_symptoms(struct search *search, const struct symptom *only,
                     const struct device_range *devices, struct suspect *suspects)
{
    uint32_t senders = gate_senders(search);
    unsigned wanted = only ? 1U << (only - symptoms) : ~0U, appeared = 0;
    bool has_suspect = FIND(s, suspects, s->confirmed && s->role == ROLE_RP);

    search->scale = (struct scale){ 0 };
    search->tags = (struct trial_tags){ 0 };
    if (!search_all_answered(search) && !(senders && search_gate_verbs(search, senders)))
        return false;
    search->tags.drawn = true;
    if (search->workload) {
        appeared = run_workload(search);
        /* Any other that was named needs its own load. */
        wanted &= only ? ~(1U << SYMPTOM_SLOW) : 0;
    }
    for (const struct symptom_load *load = loads; load < loads + ARRAY_SIZE(loads); load++) {
        bool held = only ? measured_xoff(search) != NULL : appeared >> SYMPTOM_PAUSE & 1;

        if (load->shows & wanted & ~appeared && (!load->last_resort || (has_suspect && held)))
            appeared |=
                wanted & run_load(search, load, choose_ends(search, devices, suspects), only);
    }
    return appeared;
}
