#include "analyzer/verdict/departures.h"

#include <stdio.h>

#include "analyzer/result/entry.h"
#include "analyzer/result/parameters.h"
#include "common/config/key.h"

#define PEERS_MIN 3U
#define NO_DEPTH_BYTES 16384 /* a few packets */

/* The most that still counts as 0. */
static double zero_limit(const json_t *entry)
{
    if (member_is(entry, "unit", "ns"))
        return DEPARTURE_NO_DELAY_NS;
    return member_is(entry, "unit", "bytes") ? NO_DEPTH_BYTES : 0;
}

int departures_side(const json_t *entry, const json_t *reference, double tolerance)
{
    const json_t *value = json_object_get(entry, "value");
    double centre = json_number_value(reference);

    if (!json_is_number(reference))
        return value && !json_equal(value, reference);
    if (centre != 0)
        return (entry_low(entry) > centre * (1 + tolerance)) -
               (entry_high(entry) < centre * (1 - tolerance));
    if (member_is(entry, "unit", "1/s")) /* 0 stands for "unlimited" */
        return value ? -1 : 0;
    return entry_low(entry) > zero_limit(entry);
}

bool departures_within(const json_t *entry, const json_t *reference, double tolerance)
{
    const json_t *value = json_object_get(entry, "value");
    double centre = json_number_value(reference);

    if (!json_is_number(reference))
        return json_equal(value, reference);
    if (centre != 0)
        return entry_low(entry) >= centre * (1 - tolerance) &&
               entry_high(entry) <= centre * (1 + tolerance);
    if (member_is(entry, "unit", "1/s"))
        return !value && member_flag(entry, "at_highest_load");
    /* An increase of 0 is never a figure, since a rate is one only within a share of itself. */
    bool resolved = value || (member_is(entry, "unit", "bit/s") && isfinite(entry_high(entry)));

    return entry_high(entry) <= zero_limit(entry) || (resolved && entry_low(entry) <= 0);
}

/* Takes `reference`. */
static void judge(json_t *trial, const char *key, json_t *reference, const char *basis)
{
    json_t *entry = entry_any(trial, key);
    double tolerance = member_number(trial, "tolerance"), centre = json_number_value(reference);
    int side = departures_side(entry, reference, tolerance);
    bool within = departures_within(entry, reference, tolerance);

    /* An egress does no harm by being faster than the link. */
    if (!strcmp(basis, "harm") && centre != 0 && entry_low(entry) >= centre * (1 - tolerance)) {
        side = 0;
        within = true;
    }
    json_object_set_new(entry, "within", json_boolean(within));
    if (side) {
        json_object_set(entry, "reference", reference);
        json_object_set_new(entry, "basis", json_string(basis));
        json_object_set_new(entry, "side", json_integer(side));
        result_trial_shows(trial, key, member_text(entry, "device"));
    }
    json_decref(reference);
}

json_t *departures_qp_timeout(const struct source_trial *trial)
{
    uint32_t code = CONFIG_ANY;

    for (size_t i = 0; i < trial->scenario->flow_count; i++) {
        const struct flow_conf *flows = &trial->scenario->flows[i];

        if (flows->crowd || flows->reverse)
            continue;
        if (code != CONFIG_ANY && code != flows->ack_timeout)
            return NULL;
        code = flows->ack_timeout;
    }
    return code && code != CONFIG_ANY ? number_json((double)roce_ack_timeout_ns(code)) : NULL;
}

static void judge_key(struct result *result, const char *key, bool diagnosing)
{
    const json_t *tags = json_object_get(result->trial->info, "tags");
    json_t *declared = json_object_get(entry_any(result->scope, key), "declared");
    json_t *reference;

    if (declared && !strcmp(key, "rp.ack_timeout") && json_number_value(declared) == 0) {
        if ((reference = departures_qp_timeout(result->trial)))
            judge(result->scope, key, reference, "declared");
    } else if (declared) {
        judge(result->scope, key, json_incref(declared), "declared");
    } else if (diagnosing &&
               (reference = parameter_harmless(key, result->trial->testbed->link.rate_bps))) {
        judge(result->scope, key, reference, "harm");
    } else if (!strcmp(member_text(tags, "probe"), key) && json_object_get(tags, "peers")) {
        judge(result->scope, key, json_deep_copy(json_object_get(tags, "peers")), "peers");
    }
}

void departures_judge_trial(struct result *result, bool diagnosing)
{
    const char *key;

    for (size_t i = 0; result->trial->scenario && (key = device_key(i)); i++)
        if (entry_any(result->scope, key))
            judge_key(result, key, diagnosing);
}

void departures_question_declared(struct result *result, const char *key)
{
    json_t *trial;
    size_t i;

    json_array_foreach (json_object_get(result->root, "trials"), i, trial)
        if (json_object_get(entry_any(trial, key), "declared") &&
            member_flag(entry_any(trial, key), "within"))
            judge(trial, key, parameter_harmless(key, 0), "harm");
}

/* {device: its narrowest entry}, from the trials that treat all devices alike. */
static json_t *by_device(const json_t *trials, const char *key)
{
    json_t *devices = json_object(), *trial;
    size_t i;

    json_array_foreach (trials, i, trial) {
        json_t *entry = entry_of(trial, "measured", key);
        const char *device = member_text(entry, "device");

        if (entry && json_is_true(entry_of(trial, "tags", "peer")) &&
            entry_is_narrower(entry, json_object_get(devices, device)))
            json_object_set(devices, device, entry);
    }
    return devices;
}

/* The value that more than half of the devices have, within the tolerance; or NULL. */
static json_t *common_value(json_t *devices, double tolerance)
{
    json_t *candidate, *other, *best = NULL;
    size_t most = json_object_size(devices) / 2;
    const char *name, *other_name;

    json_object_foreach (devices, name, candidate) {
        json_t *value = json_object_get(candidate, "value");
        size_t alike = 0;

        json_object_foreach (devices, other_name, other)
            alike += !departures_side(other, value, tolerance / 2);
        if (alike > most) {
            most = alike;
            best = value;
        }
    }
    return best;
}

static void judge_against_peers(json_t *trials, const char *key)
{
    json_t *devices = by_device(trials, key), *trial, *common = NULL;
    size_t i;

    if (json_object_size(devices) >= PEERS_MIN)
        common = common_value(devices, member_number(json_array_get(trials, 0), "tolerance"));
    json_array_foreach (trials, i, trial) {
        const json_t *entry = entry_of(trial, "measured", key);

        if (common && entry && json_is_true(entry_of(trial, "tags", "peer")) &&
            !json_object_get(entry, "declared") && !json_object_get(entry, "side"))
            judge(trial, key, json_deep_copy(common), "peers");
    }
    json_decref(devices);
}

static struct phrase reference_phrase(const char *key, const json_t *entry)
{
    const char *basis = member_text(entry, "basis");
    const struct key *parameter = device_find_key(key);
    struct phrase value = entry_member_phrase(entry, "reference"), phrase;

    if (parameter && parameter->word && json_is_number(json_object_get(entry, "reference")) &&
        member_number(entry, "reference") == 0)
        snprintf(value.text, sizeof(value.text), "\"%s\"", parameter->word);
    if (!strcmp(basis, "harm") && json_object_get(entry, "declared"))
        return (struct phrase){ "which is declared, but can cause the symptom" };
    if (!strcmp(basis, "harm") && member_number(entry, "reference") == 0)
        return (struct phrase){ "which nothing declared explains" };
    snprintf(phrase.text, sizeof(phrase.text),
             !strcmp(basis, "harm")    ? "on a link of %.80s"
             : !strcmp(basis, "peers") ? "where its peers show %.80s"
                                       : "where %.80s is declared",
             value.text);
    return phrase;
}

/* The NIC's own setting, where a snapshot has it, tells a wrong setting from a wrong NIC. */
static struct phrase configured_phrase(const json_t *entry, double tolerance)
{
    const json_t *configured = json_object_get(entry, "configured");
    struct phrase phrase = { "" };

    if (configured)
        snprintf(phrase.text, sizeof(phrase.text), " The NIC is configured for %.60s, %s.",
                 entry_member_phrase(entry, "configured").text,
                 departures_side(entry, configured, tolerance) ? "and does not keep to that"
                                                               : "which explains it");
    return phrase;
}

static void report_departure(struct result *result, const char *key, const json_t *entry,
                             size_t trials)
{
    bool figure = json_is_number(json_object_get(entry, "reference"));
    const json_t *first = json_array_get(json_object_get(result->root, "trials"), 0);
    char role[8];

    snprintf(role, sizeof(role), "%.*s", (int)strcspn(key, "."), key);
    result_finding(
        result,
        (struct finding){
            .role = role,
            .device = member_text(entry, "device"),
            .key = key,
            .summary = text_json("%s, %s", parameter_clause(key, entry).text,
                                 reference_phrase(key, entry).text),
            .evidence = text_json("%zu separate trials each measured %s %s: %s.%s", trials, key,
                                  figure ? "outside the tolerance" : "this way",
                                  figure ? range_phrase(entry).text : value_phrase(entry).text,
                                  configured_phrase(entry, member_number(first, "tolerance")).text),
            .next = parameter_next_step(key),
        });
}

static json_t *departure_json(const char *key, json_t *entry, const json_t *trials)
{
    json_t *departure = json_pack("{ss}", "key", key);
    bool confirmed = json_array_size(trials) > 1;
    const char *basis = member_text(entry, "basis");

    json_object_update(departure, entry);
    json_object_set_new(departure, "trials", json_deep_copy(trials));
    json_object_set_new(departure, "confirmed", json_boolean(confirmed));
    json_object_set_new(
        departure, "note",
        text_json("differs from %s%s", strcmp(basis, "harm") ? basis : "what is harmless",
                  confirmed ? " in more than one trial" : "; not confirmed by a second trial"));
    return departure;
}

/* Gathers, for each device, the trials that depart to one side: {device: [entry, [index...]]}. */
static json_t *departing_trials(const json_t *trials, const char *key, int side)
{
    json_t *devices = json_object(), *trial;
    size_t i;

    json_array_foreach (trials, i, trial) {
        json_t *entry = entry_any(trial, key);
        const char *device = member_text(entry, "device");

        if (json_integer_value(json_object_get(entry, "side")) != side)
            continue;
        if (!json_object_get(devices, device))
            json_object_set_new(devices, device, json_pack("[O[]]", entry));

        json_t *pair = json_object_get(devices, device);

        if (entry_is_narrower(entry, json_array_get(pair, 0)))
            json_array_set(pair, 0, entry);
        json_array_append(json_array_get(pair, 1), json_object_get(trial, "index"));
    }
    return devices;
}

static void list_departures(struct result *result, const char *key, int side)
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

void departures_find(struct result *result)
{
    const char *key;

    /* What was withheld has no interval, so it cannot depart. */
    result_rests_on(result, 0);
    for (size_t i = 0; (key = device_key(i)); i++) {
        judge_against_peers(json_object_get(result->root, "trials"), key);
        list_departures(result, key, 1);
        list_departures(result, key, -1);
    }
}
