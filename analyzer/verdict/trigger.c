#include "analyzer/verdict/trigger.h"

/* In the order in which the search lowers them. */
static const struct dimension {
    const char *name, *before, *after;
    size_t offset;
    bool halves;
} dimensions[] = {
    { "senders", "", " or more senders", offsetof(struct trial_size, senders), false },
    { "qps", "", " or more QPs", offsetof(struct trial_size, qps), false },
    { "mtu", "an MTU of ", " or more", offsetof(struct trial_size, mtu_bytes), true },
};

#define EACH_DIMENSION(d)                                                                          \
    for (const struct dimension *(d) = dimensions; (d) < dimensions + ARRAY_SIZE(dimensions); (d)++)

static uint32_t *size_in(const struct trial_size *size, const struct dimension *dimension)
{
    return (uint32_t *)((char *)size + dimension->offset);
}

static bool probes(const struct trial_result *trial, const char *key, const char *device)
{
    return text_is(trial->tags.probe, key) && text_is(trial->tags.device, device);
}

/*
 * Whether a trial in which the fault does not show also proves it absent: the key is in order
 * there, and clearly not what it is in `faulty`. A lean trial's bound may be a fragment, and proves
 * nothing.
 */
static bool clears(const struct trial_result *trial, const struct trial_result *faulty,
                   const char *key)
{
    const struct measurement *m = measurement_find(trial->measurements, key);
    const struct measurement *fault = measurement_find(faulty->measurements, key);
    double margin = 1 + trial->tolerance / 2;

    if (!m || m->value.kind == VALUE_CHOICE || m->value.kind == VALUE_FLAG)
        return m != NULL;
    if (!fault || !fault->side || (!m->value.kind && trial->tags.lean))
        return false;
    if (fault->side > 0)
        return m->within && m->high * margin < fault->low;
    /* Of a limit, such as a cap on CNPs, it is enough that much more got through. */
    return (m->within || isinf(m->high)) && m->low > fault->high * margin;
}

static bool is_smaller(const struct trial_result *trial, const struct trial_result *other)
{
    EACH_DIMENSION (d)
        if (*size_in(&trial->size, d) != *size_in(&other->size, d))
            return *size_in(&trial->size, d) < *size_in(&other->size, d);
    return false;
}

/* The least size at which a probe showed it, if one of the next smaller size cleared it; else 0. */
static uint32_t threshold(struct trial_result *trials, const struct dimension *d, const char *key,
                          const char *device)
{
    const struct trial_result *faulty = NULL;

    EACH (trial, trials)
        if (probes(trial, key, device) && trial_shows(trial, key, device) &&
            (!faulty || *size_in(&trial->size, d) < *size_in(&faulty->size, d)))
            faulty = trial;

    uint32_t least = faulty ? *size_in(&faulty->size, d) : 0;

    EACH (trial, faulty ? trials : NULL)
        if (probes(trial, key, device) && !trial_shows(trial, key, device) &&
            text_is(trial->tags.varies, d->name) &&
            *size_in(&trial->size, d) == (d->halves ? least / 2 : least - 1) &&
            clears(trial, faulty, key))
            return least;
    return 0;
}

struct trigger trigger_find(struct trial_result *trials, const char *key, const char *device)
{
    struct trigger trigger = { 0 };
    bool probed = false;

    EACH (trial, trials) {
        if (!trial_shows(trial, key, device) || trial->tags.lean)
            continue;
        trigger.showing++;
        if (!trigger.drawn || trial->tags.drawn)
            trigger.drawn = trial;
        if (!probed || (probes(trial, key, device) && is_smaller(trial, trigger.smallest)))
            trigger.smallest = trial;
        if (trigger.smallest == trial && (!trigger.saved || !text_is(trial->tags.varies, "mtu")))
            trigger.saved = trial;
        probed |= probes(trial, key, device);
    }
    EACH_DIMENSION (d)
        *size_in(&trigger.least, d) = threshold(trials, d, key, device);
    return trigger;
}

const char *trigger_text(struct trial_size least)
{
    const char *text = NULL;

    EACH_DIMENSION (d)
        if (*size_in(&least, d))
            text =
                text_join(text, " and ", textf("%s%u%s", d->before, *size_in(&least, d), d->after));
    return text ? textf("with %s", text) : NULL;
}
