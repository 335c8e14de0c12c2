#include "analyzer/measures/nics/summary.h"

#include <stdio.h>

#include "analyzer/core/reference.h"
#include "analyzer/measures/nics/configured.h"
#include "analyzer/source/channel.h"

static json_t *first_interface(const json_t *snapshot, const char *when)
{
    return json_array_get(json_object_get(json_object_get(snapshot, when), "interfaces"), 0);
}

static json_t *find_row(struct result *result, const struct snapshot_cursor *at)
{
    const char *name = member_text(at->snapshot, "name");
    json_t *interface = first_interface(at->snapshot, "before"), *row;
    size_t i;

    if (!json_object_get(result->sections, "nics"))
        result_section(result, "nics", json_array());
    json_array_foreach (json_object_get(result->sections, "nics"), i, row)
        if (!strcmp(member_text(row, "host"), at->host->name) &&
            !strcmp(member_text(row, "name"), name))
            return row;
    row = json_pack("{ss ss ss ss sO* sO* sO* sO* s{} s{} s{} s[] s{}}", "host", at->host->name,
                    "name", name, "kind", at->nic ? "nic" : "port", "device",
                    at->nic ? at->nic->device : at->host->ports[at->index].device, "versions",
                    json_object_get(json_object_get(at->snapshot, "before"), "versions"),
                    "settings", json_object_get(interface, "settings"), "settings_from",
                    json_object_get(interface, "settings_from"), "settings_unread",
                    json_object_get(interface, "settings_unread"), "parameters", "counters",
                    "checks", "paused", "remarks");
    return json_array_append_new(json_object_get(result->sections, "nics"), row) ? NULL : row;
}

/* The first on each subject counts. */
static void remark(json_t *row, const char *subject, json_t *clause)
{
    if (!json_object_get(json_object_get(row, "remarks"), subject))
        json_object_set(json_object_get(row, "remarks"), subject, clause);
    json_decref(clause);
}

static struct phrase plain_phrase(const json_t *value)
{
    struct phrase phrase;

    if (json_is_number(value))
        snprintf(phrase.text, sizeof(phrase.text), "%.0f", json_number_value(value));
    else
        snprintf(phrase.text, sizeof(phrase.text), "%.100s",
                 json_is_string(value) ? json_string_value(value) : "absent");
    return phrase;
}

/* Remarks on each of the row's versions or settings that is otherwise in `other`. */
static void remark_on_differences(json_t *row, const char *group, const json_t *other,
                                  const char *where)
{
    const char *name;
    json_t *value;

    json_object_foreach (json_object_get(row, group), name, value)
        if (json_object_get(other, name) && !json_equal(value, json_object_get(other, name)))
            remark(row, name,
                   text_json("has %s %s, but %s %s", name, plain_phrase(value).text,
                             plain_phrase(json_object_get(other, name)).text, where));
}

static void note_changes(json_t *row, const json_t *snapshot, uint32_t trial)
{
    static const char *const times[] = { "before", "after" };
    json_t *interface;
    char where[160];
    size_t i;

    for (size_t t = 0; t < ARRAY_SIZE(times); t++) {
        snprintf(where, sizeof(where), "%s trial %u", times[t], trial);
        remark_on_differences(row, "versions",
                              json_object_get(json_object_get(snapshot, times[t]), "versions"),
                              where);
        json_array_foreach (json_object_get(json_object_get(snapshot, times[t]), "interfaces"), i,
                            interface) {
            if (i)
                snprintf(where, sizeof(where), "on the bond's member %.64s",
                         member_text(interface, "device"));
            remark_on_differences(row, "settings", json_object_get(interface, "settings"), where);
        }
    }
}

/* The NIC maps a DSCP to a priority as it was told to, so only "none" is certain to be off. */
static void note_disabled(json_t *row, const json_t *settings, const struct nic_conf *nic)
{
    if (nic->roles & NIC_RECEIVER && !strcmp(member_text(settings, "np_priorities"), "none"))
        remark(row, "np_off", json_string("has CNP generation switched off on every priority"));
    if (nic->roles & NIC_SENDER && !strcmp(member_text(settings, "rp_priorities"), "none"))
        remark(row, "rp_off",
               json_string("has its reaction to CNPs switched off on every priority"));
}

/* One that departs is worth more than one that does not, and then the narrower. */
static void take_measurement(json_t *parameter, const struct measurement *entry, bool departs)
{
    uint64_t departed = member_count(parameter, "departing_trials");
    const struct measurement *before = measurements_from_json(arena_json(
        json_pack("{s{sO*}}", "measured", entry->key, json_object_get(parameter, "measured"))));

    json_object_set_new(parameter, "departing_trials",
                        json_integer((json_int_t)departed + departs));
    json_object_set_new(parameter, "measured_differs", json_boolean(departed || departs));
    if (departs == (departed > 0) ? !measurement_is_narrower(entry, before) : !departs)
        return;
    json_object_set_new(parameter, "measured",
                        json_pack("{so* so* so* ss}", "value", value_json(entry->value), "low",
                                  isfinite(entry->low) ? number_json(entry->low) : NULL, "high",
                                  isfinite(entry->high) ? number_json(entry->high) : NULL, "unit",
                                  entry->unit));
}

static json_t *find_parameter(const struct result *result, json_t *row, const char *key,
                              json_t *configured)
{
    json_t *parameter = json_object_get(json_object_get(row, "parameters"), key);
    json_t *declared =
        arena_json(value_json(parameter_declared(parameter_find(key), &result->declared)));
    double value = member_number(configured, "configured");

    if (parameter)
        return parameter;
    parameter = json_copy(configured);
    json_object_del(parameter, "slack");
    json_object_set(parameter, "declared", declared);
    if (declared)
        json_object_set_new(parameter, "declared_differs",
                            json_boolean(fabs(json_number_value(declared) - value) >
                                         member_number(configured, "slack") * value));
    return json_object_set_new(json_object_get(row, "parameters"), key, parameter) ? NULL
                                                                                   : parameter;
}

static void add_parameters(struct result *result, json_t *row, const struct snapshot_cursor *at)
{
    json_t *settings = json_object_get(first_interface(at->snapshot, "before"), "settings");
    json_t *governed = configured_parameters(settings), *configured;
    size_t channel = snapshots_channel(result->trial, at);
    const char *key;

    note_disabled(row, settings, at->nic);
    json_object_foreach (governed, key, configured) {
        if (!(at->nic->roles & (key[0] == 'n' ? NIC_RECEIVER : NIC_SENDER)))
            continue;
        json_t *parameter = find_parameter(result, row, key, configured);
        struct measurement *entry = measurement_find(*result_measurements(result), key);
        json_t *value = json_object_get(configured, "configured");

        if (!entry || channel == SIZE_MAX ||
            !text_is(entry->device, channel_device(result->trial, channel).text))
            continue;
        entry->configured = value_from_json(value);
        /* The row's own figure is the first trial's; a change since then has its remark. */
        if (*measurement_text(entry) && json_equal(value, json_object_get(parameter, "configured")))
            take_measurement(
                parameter, entry,
                reference_side(entry, entry->configured, result->trial->testbed->tolerance));
    }
    json_decref(governed);
}

static void add_count(json_t *sums, const char *name, uint64_t count)
{
    json_object_set_new(sums, name,
                        json_integer((json_int_t)((member_count(sums, name) + count) & INT64_MAX)));
}

static int gravity(const json_t *check)
{
    const char *outcome = member_text(check, "outcome");

    return !strcmp(outcome, "disagrees") ? 2 : !strcmp(outcome, "agrees");
}

/* A counter's check is that of the trial that says most: against it, for it, or else neither. */
static void add_counters(struct result *result, json_t *row, const json_t *snapshot,
                         const struct wire *wire)
{
    json_t *changes = agreement_changes(snapshot), *checks = NULL, *item;
    const char *name;

    json_object_foreach (changes, name, item)
        add_count(json_object_get(row, "counters"), name, member_count(changes, name));
    if (wire)
        checks = agreement_judge(changes, wire, json_is_true(json_object_get(snapshot, "stale")));
    json_object_foreach (checks, name, item) {
        const json_t *known = json_object_get(json_object_get(row, "checks"), name);
        int gain = known ? gravity(item) - gravity(known) : 1;

        json_object_set_new(item, "trial", json_integer(result->trial->index));
        if (gain > 0 || (!gain && member_count(item, "wire") > member_count(known, "wire")))
            json_object_set(json_object_get(row, "checks"), name, item);
    }
    json_decref(changes);
    json_decref(checks);
}

static bool same_pause(const json_t *a, const json_t *b)
{
    return !strcmp(member_text(a, "device"), member_text(b, "device")) &&
           !strcmp(member_text(a, "direction"), member_text(b, "direction")) &&
           !json_object_get(a, "priority") == !json_object_get(b, "priority") &&
           member_count(a, "priority") == member_count(b, "priority");
}

static void add_pause(json_t *sums, const json_t *pause)
{
    json_t *sum;
    size_t i;

    json_array_foreach (sums, i, sum) {
        if (!same_pause(sum, pause))
            continue;
        add_count(sum, "frames", member_count(pause, "frames"));
        add_count(sum, "ns", member_count(pause, "ns"));
        return;
    }
    json_array_append_new(sums, json_deep_copy(pause));
}

void summary_add(struct result *result, const struct snapshot_cursor *at, const struct wire *wire)
{
    json_t *row = find_row(result, at), *pause;
    size_t i;

    note_changes(row, at->snapshot, result->trial->index);
    if (at->nic)
        add_parameters(result, row, at);
    add_counters(result, row, at->snapshot, wire);
    json_array_foreach (json_object_get(at->snapshot, "paused"), i, pause)
        add_pause(json_object_get(row, "paused"), pause);
}
