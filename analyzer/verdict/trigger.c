#include "analyzer/verdict/trigger.h"

#include <stdio.h>
#include <string.h>

#include "analyzer/result/entry.h"
#include "common/util/base.h"

/* In the order in which the search lowers them. */
static const struct dimension {
    const char *name, *before, *after;
    bool halves;
} dimensions[] = {
    { "senders", "", " or more senders", false },
    { "qps", "", " or more QPs", false },
    { "mtu", "an MTU of ", " or more", true },
};

static uint64_t size_of(const json_t *trial, const struct dimension *dimension)
{
    return member_count(json_object_get(trial, "scale"), dimension->name);
}

static bool shows(const json_t *trial, const char *key, const char *device)
{
    const json_t *shown = entry_of(trial, "shows", key);

    return shown && !strcmp(json_string_value(shown), device);
}

static bool probes(const json_t *trial, const char *key, const char *device)
{
    const json_t *tags = json_object_get(trial, "tags");

    return !strcmp(member_text(tags, "probe"), key) && !strcmp(member_text(tags, "device"), device);
}

static bool has_tag(const json_t *trial, const char *name)
{
    return json_is_true(entry_of(trial, "tags", name));
}

/*
 * It has a value, or a bound such as "no cap below this rate". A lean trial's may be a fragment,
 * and one with two ends is only a figure too rough to give.
 */
static bool speaks_to(const json_t *trial, const char *key)
{
    const json_t *entry = entry_any(trial, key);

    return entry_of(trial, "measured", key) ||
           (!has_tag(trial, "lean") && isfinite(entry_low(entry)) && !isfinite(entry_high(entry)));
}

static bool is_smaller(const json_t *trial, const json_t *other)
{
    for (size_t d = 0; d < ARRAY_SIZE(dimensions); d++)
        if (size_of(trial, &dimensions[d]) != size_of(other, &dimensions[d]))
            return size_of(trial, &dimensions[d]) < size_of(other, &dimensions[d]);
    return false;
}

/*
 * A repeated trial with one idle QP or sender fewer is the same stimulus, so the fault's absence is
 * enough. At another MTU, or in a fresh search, the key must have been measured and found in order.
 */
static bool is_threshold(const json_t *trials, uint64_t size, const struct dimension *dimension,
                         const char *key, const char *device)
{
    json_t *trial;
    size_t i;

    json_array_foreach (trials, i, trial)
        if (probes(trial, key, device) && !shows(trial, key, device) &&
            !strcmp(member_text(json_object_get(trial, "tags"), "varies"), dimension->name) &&
            size_of(trial, dimension) == (dimension->halves ? size / 2 : size - 1) &&
            (speaks_to(trial, key) || !(dimension->halves || has_tag(trial, "searches"))))
            return true;
    return false;
}

/* Of the probes that showed it; UINT64_MAX if none did. */
static uint64_t least_size(const json_t *trials, const struct dimension *dimension, const char *key,
                           const char *device)
{
    uint64_t least = UINT64_MAX;
    json_t *trial;
    size_t i;

    json_array_foreach (trials, i, trial)
        if (probes(trial, key, device) && shows(trial, key, device))
            least = min_u64(least, size_of(trial, dimension));
    return least;
}

struct trigger trigger_find(const json_t *trials, const char *key, const char *device)
{
    struct trigger trigger = { .bounds = json_object() };
    bool probed = false;
    json_t *trial;
    size_t i;

    json_array_foreach (trials, i, trial) {
        if (!shows(trial, key, device) || has_tag(trial, "lean"))
            continue;
        trigger.showing++;
        if (!trigger.drawn || has_tag(trial, "drawn"))
            trigger.drawn = trial;
        if (!probed || (probes(trial, key, device) && is_smaller(trial, trigger.trial)))
            trigger.trial = trial;
        probed |= probes(trial, key, device);
    }
    for (size_t d = 0; probed && d < ARRAY_SIZE(dimensions); d++) {
        uint64_t size = least_size(trials, &dimensions[d], key, device);

        if (is_threshold(trials, size, &dimensions[d], key, device))
            json_object_set_new(trigger.bounds, dimensions[d].name,
                                json_pack("{sI}", "at_least", (json_int_t)size));
    }
    return trigger;
}

struct phrase trigger_phrase(const json_t *bounds)
{
    struct phrase phrase = { "" };
    size_t used = 0;

    for (size_t d = 0; d < ARRAY_SIZE(dimensions); d++) {
        const json_t *bound = json_object_get(bounds, dimensions[d].name);

        if (bound)
            used +=
                (size_t)snprintf(phrase.text + used, sizeof(phrase.text) - used, "%s%s%u%s",
                                 used ? " and " : "with ", dimensions[d].before,
                                 (unsigned)member_count(bound, "at_least"), dimensions[d].after);
    }
    return phrase;
}
