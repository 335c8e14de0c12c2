#include "analyzer/verdict/device_coverage.h"

#include "analyzer/result/entry.h"
#include "analyzer/verdict/coverage.h"
#include "analyzer/verdict/search_run.h"
#include "analyzer/verdict/symptoms.h"
#include "analyzer/verdict/verdict.h"

/* A check that a device can fail, and the parameters that then cannot act on it. */
static const char *const receiver_timers[] = { "np.cnp_interval", "np.limiter_scope",
                                               "np.cnp_capacity", NULL };
static const char *const sender_timers[] = { "rp.first_cut",       "rp.decrease_period",
                                             "rp.alpha_half_life", "rp.increase_period",
                                             "rp.byte_reset",      "rp.ai_rate",
                                             "rp.hai_rate",        "rp.min_rate",
                                             "rp.limiter_scope",   NULL };
static const struct premise {
    const char *check, *reason;
    const char *const *keys;
} premises[] = {
    { "np.sends_cnp", "the receiver sends no CNP", receiver_timers },
    { "rp.heeds_cnp", "the sender does not slow down on CNPs", sender_timers },
    { "rp.dcqcn", "the sender does not behave like DCQCN", sender_timers },
};

/* What one device's trials showed of one key. Each is an entry, or NULL. */
struct key_evidence {
    const json_t *settled;   /* it excludes a departure, or is a figure with no reference */
    const json_t *departing; /* and no repetition has cleared it */
    const json_t *unsettled;
    bool settled_when_small; /* in the smallest set-up of a diagnosis */
};

static bool is_at_fault(const json_t *root, const char *key, const char *device)
{
    json_t *finding, *name;
    size_t i, n;

    json_array_foreach (json_object_get(root, "findings"), i, finding) {
        if (!member_is(finding, "key", key))
            continue;
        if (member_is(finding, "device", device))
            return true;
        json_array_foreach (json_object_get(finding, "devices"), n, name)
            if (!strcmp(json_string_value(name), device))
                return true;
    }
    return false;
}

static bool is_settled(const json_t *entry)
{
    return json_object_get(entry, "within") ? member_flag(entry, "within")
                                            : json_object_get(entry, "value") != NULL;
}

/* A fault may show only at scale, so the smallest set-up of a diagnosis clears nothing. */
static struct key_evidence gather(const json_t *trials, const char *key)
{
    struct key_evidence seen = { 0 };
    json_t *trial;
    size_t i;

    json_array_foreach (trials, i, trial) {
        const json_t *entry = entry_any(trial, key), *tags = json_object_get(trial, "tags");
        bool repeats = member_is(tags, "probe", key) && !json_object_get(tags, "varies");

        if (json_object_get(entry, "side")) {
            seen.departing = entry;
        } else if (json_is_false(json_object_get(tags, "peer"))) {
            seen.settled_when_small |= is_settled(entry);
        } else if (!entry || (json_object_get(tags, "probe") && !repeats)) {
            continue;
        } else if (!is_settled(entry)) {
            seen.unsettled = entry_is_narrower(seen.unsettled, entry) ? seen.unsettled : entry;
        } else {
            seen.settled = member_flag(seen.settled, "within") ? seen.settled : entry;
            seen.departing = repeats ? NULL : seen.departing;
        }
    }
    return seen;
}

static const char *why_idle(const json_t *root, const char *key, const char *device)
{
    for (const struct premise *p = premises; p < premises + ARRAY_SIZE(premises); p++)
        for (const char *const *listed = p->keys; *listed; listed++)
            if (!strcmp(*listed, key) && is_at_fault(root, p->check, device))
                return p->reason;
    return NULL;
}

/* Why the orchestrator skipped a trial of this role: its note less the trial's name, or NULL. */
static const char *why_skipped(const json_t *root, const char *role)
{
    json_t *note;
    size_t i;

    json_array_foreach (json_object_get(json_object_get(root, "about"), "skipped"), i, note) {
        const char *text = json_string_value(note), *colon = text ? strrchr(text, ':') : NULL;

        if (colon && !strncmp(text, role, strlen(role)))
            return colon + 1;
    }
    return NULL;
}

static json_t *why_open(const json_t *root, const char *role, struct key_evidence seen)
{
    const json_t *entry = seen.unsettled;
    const char *skipped = why_skipped(root, role);

    if (seen.departing)
        return text_json("one trial showed %s, which departs, and no other settled that",
                         entry_phrase(seen.departing).text);
    if (json_object_get(entry, "value"))
        return text_json("its interval, %s, reaches past the tolerance", range_phrase(entry).text);
    if (entry)
        return text_json(
            "%s%s",
            seen.settled_when_small ? "it showed only in the smallest set-up; at scale, " : "",
            member_text(entry, "reason"));
    return skipped
               ? text_json("a trial was skipped, since%.*s", (int)strcspn(skipped, ";"), skipped)
               : json_string("no trial that could show it was reached");
}

static void cover_key(struct result *result, struct covered covered, const json_t *trials)
{
    struct key_evidence seen = gather(trials, covered.key);
    json_t *reason = NULL;

    if (is_at_fault(result->root, covered.key, covered.device)) {
        covered.state = COVERAGE_AT_FAULT;
    } else if ((covered.reason = why_idle(result->root, covered.key, covered.device))) {
        covered.state = COVERAGE_DOES_NOT_APPLY;
    } else if (seen.settled && !seen.departing) {
        covered.state =
            member_flag(seen.settled, "within") ? COVERAGE_IN_ORDER : COVERAGE_NOT_JUDGED;
    } else {
        covered.state = COVERAGE_OPEN;
        covered.reason = json_string_value(reason = why_open(result->root, covered.role, seen));
        covered.needs_answer = json_object_get(result->declared, covered.key) || seen.departing ||
                               symptoms_may_follow_from(result->root, covered.key);
    }
    coverage_note(result, covered);
    json_decref(reason);
}

static bool shows_something(const json_t *trial)
{
    const char *key;

    for (size_t i = 0; (key = device_key(i)); i++)
        if (entry_of(trial, "measured", key))
            return true;
    return json_object_get(trial, "shows");
}

/* Notes the largest scale in the row. Returns whether anything was learnt of the device. */
static bool note_scale(json_t *row, const json_t *trials)
{
    static const char *const sizes[] = { "qps", "senders", "mtu" };
    bool learnt = false;
    json_t *trial;
    size_t i;

    json_array_foreach (trials, i, trial) {
        if (!shows_something(trial))
            continue;
        learnt = true;
        for (size_t s = 0; s < ARRAY_SIZE(sizes); s++)
            if (json_number_value(entry_of(trial, "scale", sizes[s])) >
                member_number(row, sizes[s]))
                json_object_set(row, sizes[s], entry_of(trial, "scale", sizes[s]));
    }
    return learnt;
}

/* {device: its trials}, for each device that the command was to test in that role. */
static json_t *devices_of(const struct result *result, const char *role, bool all)
{
    json_t *devices = json_object(), *item;
    size_t i;

    json_array_foreach (all ? json_object_get(result->nics, role) : NULL, i, item)
        json_object_set_new(devices, json_string_value(item), json_array());
    json_array_foreach (json_object_get(result->root, "trials"), i, item) {
        const char *device = member_text(item, "device");

        if (!member_is(item, "role", role) || entry_of(item, "tags", "host"))
            continue;
        if (!json_object_get(devices, device))
            json_object_set_new(devices, device, json_array());
        json_array_append(json_object_get(devices, device), item);
    }
    return devices;
}

static const char *why_untested(const json_t *root, const json_t *row, size_t devices)
{
    const json_t *run = json_object_get(root, "about");
    const char *role = member_text(row, "role");
    json_t *key;
    size_t i;

    if (!survey_lists(run, "roles", role))
        return "it was left out, or the testbed cannot test it";
    if (!member_count(row, "devices"))
        return "none of its parameters could be measured";
    if (member_count(row, "devices") < devices)
        return "on some of the devices no parameter could be measured";
    json_array_foreach (json_object_get(row, "not_determined"), i, key)
        if (json_object_get(entry_any(root, json_string_value(key)), "withheld_by"))
            return "a broken invariant withheld some of its parameters";
    if (survey_lists(run, "narrowed_roles", role))
        return "--device left out all but one of them";
    return NULL;
}

static void cover_role(struct result *result, const char *role)
{
    const json_t *run = json_object_get(result->root, "about");
    bool all = survey_is_diagnosis(run) && survey_lists(run, "roles", role) &&
               !survey_lists(run, "narrowed_roles", role);
    json_t *row = coverage_row(result, role), *devices = devices_of(result, role, all), *trials;
    const char *key, *device, *untested;
    size_t learnt = 0;

    json_object_foreach (devices, device, trials)
        learnt += note_scale(row, trials);
    member_set_count(row, "devices", learnt);
    for (size_t i = 0; (key = device_key(i)); i++) {
        struct covered covered = { role, key, "", COVERAGE_OPEN, "its role went untested", false };

        if (strncmp(key, role, strlen(role)) != 0 || !symptoms_allow(result->root, key))
            continue;
        if (!json_object_size(devices))
            coverage_note(result, covered);
        json_object_foreach (devices, covered.device, trials)
            cover_key(result, covered, trials);
    }
    if ((untested = why_untested(result->root, row, json_object_size(devices)))) {
        json_object_set_new(row, "untested", json_string(untested));
        result_undecided(result,
                         text_json("the %s went untested (%s)", verdict_role_noun(role), untested));
    }
    json_decref(devices);
}

void states_cover(struct result *result)
{
    const json_t *run = json_object_get(result->root, "about");

    for (enum role role = ROLE_NP; role < ROLE_E2E; role++)
        if (survey_is_diagnosis(run) || survey_lists(run, "roles", scenario_role_name(role)))
            cover_role(result, scenario_role_name(role));
}
