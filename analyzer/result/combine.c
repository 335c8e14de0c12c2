/* Compares trials with each other and with what the testbed declares. */
#include <math.h>
#include <stdio.h>

#include "analyzer/result/verdict.h"

static double low_of(const json_t *entry)
{
    return json_is_number(json_object_get(entry, "low")) ? member_number(entry, "low") : -INFINITY;
}

static double high_of(const json_t *entry)
{
    return json_is_number(json_object_get(entry, "high")) ? member_number(entry, "high") : INFINITY;
}

static json_t *entry_of(const json_t *scope, const char *section, const char *key)
{
    return json_object_get(json_object_get(scope, section), key);
}

static bool agree(const json_t *a, const json_t *b)
{
    if (!json_is_number(json_object_get(a, "value")))
        return json_equal(json_object_get(a, "value"), json_object_get(b, "value"));
    return low_of(a) <= high_of(b) && low_of(b) <= high_of(a);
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

        if (entry && (!best || high_of(entry) - low_of(entry) < high_of(best) - low_of(best)))
            best = entry;
    }
    json_array_foreach (trials, i, trial) {
        const json_t *entry = entry_of(trial, "measured", key);

        if (!entry)
            continue;
        agreed = agreed && agree(entry, best);
        low = fmin(low, low_of(entry));
        high = fmax(high, high_of(entry));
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

/* 1 or -1 when the whole interval, or bound, lies that side of the declared figure's band. */
static int departure_side(const json_t *entry, double tolerance)
{
    double declared = member_number(entry, "declared");

    /* No share of 0 is a band, and 0 also stands for "unlimited" and "the QP's setting". */
    if (declared == 0)
        return 0;
    return (low_of(entry) > declared * (1 + tolerance)) -
           (high_of(entry) < declared * (1 - tolerance));
}

static json_t *departure_json(const char *key, json_t *entry, const json_t *trials)
{
    json_t *departure = json_pack("{ss}", "key", key);
    bool confirmed = json_array_size(trials) > 1;

    json_object_update(departure, entry);
    json_object_set_new(departure, "trials", json_deep_copy(trials));
    json_object_set_new(departure, "confirmed", json_boolean(confirmed));
    json_object_set_new(
        departure, "note",
        json_string(confirmed ? "differs from declared in more than one trial"
                              : "differs from declared; not confirmed by a second trial"));
    return departure;
}

static void report_departure(struct result *result, const char *key, const json_t *entry,
                             size_t trials)
{
    struct phrase declared = quantity(member_number(entry, "declared"), member_text(entry, "unit"));
    struct phrase seen =
        json_object_get(entry, "value") ? value_phrase(entry) : range_phrase(entry);
    char role[8];

    snprintf(role, sizeof(role), "%.*s", (int)strcspn(key, "."), key);
    result_finding(
        result,
        (struct finding){
            .role = role,
            .device = member_text(entry, "device"),
            .key = key,
            .summary =
                text_json("shows %s of %s where %s is declared", key, seen.text, declared.text),
            .evidence = text_json("%zu trials each put it outside the tolerance around %s; the "
                                  "first gave %s.",
                                  trials, declared.text, range_phrase(entry).text),
            .next =
                "Read this setting back from the device. If it is as intended, correct the "
                "testbed's declared value; if it reads as declared, take this run to the vendor.",
        });
}

static json_t *any_entry(const json_t *trial, const char *key)
{
    json_t *entry = entry_of(trial, "measured", key);

    return entry ? entry : entry_of(trial, "undetermined", key);
}

/* Gathers, for each device, the trials that depart to one side: {device: [entry, [index...]]}. */
static json_t *departing_trials(const json_t *trials, const char *key, int side)
{
    json_t *devices = json_object(), *trial;
    size_t i;

    json_array_foreach (trials, i, trial) {
        json_t *entry = any_entry(trial, key);
        const char *device = member_text(entry, "device");

        if (departure_side(entry, member_number(trial, "tolerance")) != side)
            continue;
        if (!json_object_get(devices, device))
            json_object_set_new(devices, device, json_pack("[O[]]", entry));
        json_array_append(json_array_get(json_object_get(devices, device), 1),
                          json_object_get(trial, "index"));
    }
    return devices;
}

static void find_departures(struct result *result, const char *key, int side)
{
    json_t *devices = departing_trials(json_object_get(result->root, "trials"), key, side), *pair;
    const char *device;

    json_object_foreach (devices, device, pair) {
        json_t *entry = json_array_get(pair, 0), *trials = json_array_get(pair, 1);

        json_array_append_new(json_object_get(result->root, "departures"),
                              departure_json(key, entry, trials));
        if (json_array_size(trials) > 1)
            report_departure(result, key, entry, json_array_size(trials));
    }
    json_decref(devices);
}

void verdict_find_departures(struct result *result)
{
    const char *key;

    /* What was withheld has no interval, so it cannot depart. */
    result_rests_on(result, 0);
    for (size_t i = 0; (key = device_key(i)); i++) {
        find_departures(result, key, 1);
        find_departures(result, key, -1);
    }
}
