#include "analyzer/survey/trigger.h"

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

/* It has a value, or a bound such as "no cap below this rate". */
static bool speaks_to(const json_t *trial, const char *key)
{
    return entry_of(trial, "measured", key) || isfinite(entry_low(entry_any(trial, key)));
}

static bool is_smaller(const json_t *trial, const json_t *other)
{
    for (size_t d = 0; d < ARRAY_SIZE(dimensions); d++)
        if (size_of(trial, &dimensions[d]) != size_of(other, &dimensions[d]))
            return size_of(trial, &dimensions[d]) < size_of(other, &dimensions[d]);
    return false;
}

/*
 * With one idle QP or sender fewer the stimulus is the same, so the fault's absence is enough.
 * Another MTU is another stimulus: there the key must have been measured, and found in order.
 */
static bool is_threshold(const json_t *trials, const json_t *smallest,
                         const struct dimension *dimension, const char *key, const char *device)
{
    uint64_t size = size_of(smallest, dimension);
    json_t *trial;
    size_t i;

    json_array_foreach (trials, i, trial)
        if (probes(trial, key, device) && !shows(trial, key, device) &&
            !strcmp(member_text(json_object_get(trial, "tags"), "varies"), dimension->name) &&
            size_of(trial, dimension) == (dimension->halves ? size / 2 : size - 1) &&
            (!dimension->halves || speaks_to(trial, key)))
            return true;
    return false;
}

struct trigger trigger_find(const json_t *trials, const char *key, const char *device)
{
    struct trigger trigger = { .bounds = json_object() };
    bool probed = false;
    json_t *trial;
    size_t i;

    json_array_foreach (trials, i, trial) {
        if (!shows(trial, key, device))
            continue;
        trigger.showing++;
        if (!trigger.drawn || json_is_true(entry_of(trial, "tags", "drawn")))
            trigger.drawn = trial;
        if (!probed || (probes(trial, key, device) && is_smaller(trial, trigger.trial)))
            trigger.trial = trial;
        probed |= probes(trial, key, device);
    }
    for (size_t d = 0; probed && d < ARRAY_SIZE(dimensions); d++)
        if (is_threshold(trials, trigger.trial, &dimensions[d], key, device))
            json_object_set_new(
                trigger.bounds, dimensions[d].name,
                json_pack("{sI}", "at_least", (json_int_t)size_of(trigger.trial, &dimensions[d])));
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
