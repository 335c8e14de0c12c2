/* Merges the trials' figures into the run's. */
#include <math.h>

#include "analyzer/result/entry.h"
#include "analyzer/verdict/verdict.h"

/* Of several 95% intervals a few will miss each other; values this close still agree. */
#define AGREEMENT 0.03

/* A rough interval misses a fine one once in 20 times, but hardly ever by half its own width. */
static bool nearly_overlap(const json_t *a, const json_t *b)
{
    double slack = fmax(entry_high(a) - entry_low(a), entry_high(b) - entry_low(b)) / 2;

    return entry_low(a) <= entry_high(b) + slack && entry_low(b) <= entry_high(a) + slack;
}

static bool agree(const json_t *a, const json_t *b)
{
    if (!json_is_number(json_object_get(a, "value")))
        return json_equal(json_object_get(a, "value"), json_object_get(b, "value"));
    return nearly_overlap(a, b) || fabs(member_number(a, "value") - member_number(b, "value")) <=
                                       AGREEMENT * fabs(member_number(b, "value"));
}

static json_t *disagreement(json_t *sample, double low, double high)
{
    json_t *entry = json_copy(sample);

    json_object_del(entry, "value");
    json_object_set_new(entry, "reason", json_string("it differs from trial to trial"));
    if (isfinite(low) && isfinite(high)) {
        json_object_set_new(entry, "low", number_json(low));
        json_object_set_new(entry, "high", number_json(high));
    }
    return entry;
}

/* The run's value is the narrowest of the trials', provided that every other agrees with it. */
static void merge_measured(json_t *root, const char *key)
{
    json_t *trials = json_object_get(root, "trials"), *trial, *best = NULL;
    double low = INFINITY, high = -INFINITY;
    bool agreed = true;
    size_t i;

    json_array_foreach (trials, i, trial) {
        json_t *entry = entry_of(trial, "measured", key);

        if (entry && entry_is_narrower(entry, best))
            best = entry;
    }
    json_array_foreach (trials, i, trial) {
        const json_t *entry = entry_of(trial, "measured", key);

        if (!entry)
            continue;
        agreed = agreed && agree(entry, best);
        low = fmin(low, entry_low(entry));
        high = fmax(high, entry_high(entry));
    }
    if (agreed)
        json_object_set(json_object_get(root, "measured"), key, best);
    else
        json_object_set_new(json_object_get(root, "undetermined"), key,
                            disagreement(best, low, high));
}

static bool has_key(const json_t *root, const char *key)
{
    return entry_of(root, "measured", key) || entry_of(root, "undetermined", key);
}

void verdict_merge_trials(struct result *result)
{
    json_t *root = result->root, *trials = json_object_get(root, "trials"), *trial, *entry;
    const char *key;
    size_t i;

    json_array_foreach (trials, i, trial)
        json_object_foreach (json_object_get(trial, "measured"), key, entry)
            if (!has_key(root, key))
                merge_measured(root, key);
    json_array_foreach (trials, i, trial)
        json_object_foreach (json_object_get(trial, "undetermined"), key, entry)
            if (!has_key(root, key))
                json_object_set(json_object_get(root, "undetermined"), key, entry);
}
