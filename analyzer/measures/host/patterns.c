#include "analyzer/measures/host/patterns.h"

/* Causes come before what they can bring about. */
static const struct pattern {
    const char *key, *help;
    struct sighting (*sight)(const struct teams *teams, const struct team *team);
    unsigned invariants;
    bool takes_two; /* teams */
} patterns[] = {
    { "host.contention", "the post call grows with the number of workers", sight_contention, 0,
      true },
    { "host.long_tail", "a closed loop loses throughput that an open one keeps", sight_tail,
      INVARIANT_NO_PAUSE | INVARIANT_NO_STALL, true },
    { "host.slow_completion", "completion dominates while the wire is quick", sight_completion,
      INVARIANT_NO_PAUSE | INVARIANT_NO_STALL, false },
    { "host.queue_wait", "queue wait dominates in an open loop", sight_queue_wait,
      INVARIANT_NO_PAUSE | INVARIANT_NO_STALL, false },
    { "host.batching_futile", "throughput falls short, and larger batches do not help",
      sight_batching, INVARIANT_NO_PAUSE | INVARIANT_NO_STALL, true },
};

bool teams_differ_only_in(const struct team *a, const struct team *b, unsigned knobs)
{
    const struct flow_conf *x = a->conf, *y = b->conf;
    bool same_loop = x->open_loop == y->open_loop && x->depth == y->depth;
    bool same_batching = x->batch == y->batch && x->signal_every == y->signal_every;

    return a != b && !strcmp(a->device.text, b->device.text) && x->verb == y->verb &&
           x->message_bytes == y->message_bytes && x->dscp == y->dscp &&
           a->group->rate_bps == b->group->rate_bps && x->senders == y->senders &&
           (knobs & KNOB_WORKERS || (x->workers == y->workers && x->qps == y->qps)) &&
           (knobs & KNOB_BATCHING || same_batching) && (knobs & KNOB_LOOP || same_loop);
}

static void report_finding(struct result *result, const struct pattern *pattern,
                           const struct team *team, struct sighting sighting)
{
    result_finding(result, (struct finding){ .role = ROLE_HOST,
                                             .device = team->device.text,
                                             .key = pattern->key,
                                             .summary = taken_text(sighting.summary),
                                             .evidence = taken_text(sighting.evidence),
                                             .remedy = sighting.next,
                                             .layer = layer_key(sighting.layer) });
}

/* Returns the gravest reading of any team. */
static struct sighting judge(const struct pattern *pattern, const struct teams *teams,
                             struct result *result)
{
    struct topic topic = { pattern->key, "", pattern->help, NULL };
    struct sighting gravest = SIGHTING_NONE;
    bool trusted = result_rests_on(result, INVARIANTS_LAYERS | pattern->invariants);

    for (const struct team *team = teams->list; team < teams->list + teams->count; team++) {
        struct sighting sighting = pattern->sight(teams, team);

        if (sighting.reading == READING_SHOWN)
            report_finding(result, pattern, team, sighting);
        if (sighting.reading > gravest.reading) {
            gravest = sighting;
            topic.device = team->device.text;
        }
    }
    if (gravest.reading == READING_DOUBT)
        result_undetermined(result, topic, textf("%s", gravest.doubt));
    else if (gravest.reading != READING_NONE)
        result_flag(result, topic, gravest.reading == READING_SHOWN);
    return trusted ? gravest : SIGHTING_DOUBT("an invariant did not hold");
}

void patterns_judge(const struct teams *teams, struct result *result)
{
    struct topic topic = { "host.conclusive", "",
                           "every pattern that these flows can show was found or ruled out", NULL };
    const char *doubt = NULL;
    bool shown = false;

    for (size_t i = 0; i < ARRAY_SIZE(patterns); i++) {
        struct sighting sighting = judge(&patterns[i], teams, result);

        shown |= sighting.reading == READING_SHOWN;
        doubt = doubt ? doubt : sighting.doubt;
    }
    for (size_t i = 0; i < teams->count; i++)
        if (teams->list[i].failed)
            doubt = "requests completed with errors";
    result_rests_on(result, INVARIANTS_LAYERS);
    if (doubt && !shown)
        result_undetermined(result, topic, textf("%s", doubt));
    else
        result_flag(result, topic, true);
}

void patterns_compare(const struct teams *teams, struct result *result)
{
    for (size_t i = 0; i < ARRAY_SIZE(patterns); i++)
        if (patterns[i].takes_two)
            judge(&patterns[i], teams, result);
}

const char *patterns_key(size_t index)
{
    return index < ARRAY_SIZE(patterns) ? patterns[index].key : NULL;
}
