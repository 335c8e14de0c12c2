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

static bool shows(const struct trial_result *trial, const char *key, const char *device)
{
    return FIND(item, trial->shows, text_is(item->key, key) && text_is(item->device, device));
}

static bool probes(const struct trial_result *trial, const char *key, const char *device)
{
    return text_is(trial->tags.probe, key) && text_is(trial->tags.device, device);
}

/*
 * It has a value, or a bound such as "no cap below this rate". A lean trial's may be a fragment,
 * and one with two ends is only a figure too rough to give.
 */
static bool speaks_to(const struct trial_result *trial, const char *key)
{
    const struct measurement *m = measurement_find(trial->measurements, key);

    return m && (m->value.kind || (!trial->tags.lean && isfinite(m->low) && !isfinite(m->high)));
}

static bool is_smaller(const struct trial_result *trial, const struct trial_result *other)
{
    EACH_DIMENSION (d)
        if (*size_in(&trial->size, d) != *size_in(&other->size, d))
            return *size_in(&trial->size, d) < *size_in(&other->size, d);
    return false;
}

/*
 * The least size at which a probe showed it, if the next smaller did not; else 0. A repeated trial
 * with one idle QP or sender fewer is the same stimulus, so the fault's absence is enough. At
 * another MTU, or in a fresh search, the key must have been measured and found in order.
 */
static uint32_t threshold(struct trial_result *trials, const struct dimension *d, const char *key,
                          const char *device)
{
    uint32_t least = UINT32_MAX;

    EACH (trial, trials)
        if (probes(trial, key, device) && shows(trial, key, device))
            least = (uint32_t)min_u64(least, *size_in(&trial->size, d));
    EACH (trial, trials)
        if (probes(trial, key, device) && !shows(trial, key, device) &&
            text_is(trial->tags.varies, d->name) &&
            *size_in(&trial->size, d) == (d->halves ? least / 2 : least - 1) &&
            (speaks_to(trial, key) || !(d->halves || trial->tags.searches)))
            return least;
    return 0;
}

struct trigger trigger_find(struct trial_result *trials, const char *key, const char *device)
{
    struct trigger trigger = { 0 };
    bool probed = false;

    EACH (trial, trials) {
        if (!shows(trial, key, device) || trial->tags.lean)
            continue;
        trigger.showing++;
        if (!trigger.drawn || trial->tags.drawn)
            trigger.drawn = trial;
        if (!probed || (probes(trial, key, device) && is_smaller(trial, trigger.smallest)))
            trigger.smallest = trial;
        probed |= probes(trial, key, device);
    }
    EACH_DIMENSION (d)
        *size_in(&trigger.least, d) = probed ? threshold(trials, d, key, device) : 0;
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
