#include "analyzer/verdict/search_run.h"

#include <stdio.h>

#include "analyzer/result/entry.h"
#include "analyzer/source/channel.h"
#include "analyzer/verdict/departures.h"
#include "analyzer/verdict/device_coverage.h"
#include "analyzer/verdict/diagnosis.h"
#include "analyzer/verdict/symptoms.h"
#include "common/config/nics.h"
#include "common/plan/plan.h"

bool survey_is_diagnosis(const json_t *run)
{
    return !strcmp(member_text(run, "command"), "diagnose");
}

bool survey_is_survey(const json_t *run)
{
    return survey_is_diagnosis(run) || !strcmp(member_text(run, "command"), "fingerprint");
}

bool survey_lists(const json_t *run, const char *list, const char *text)
{
    json_t *item;
    size_t i;

    json_array_foreach (json_object_get(run, list), i, item)
        if (json_is_string(item) && !strcmp(json_string_value(item), text))
            return true;
    return false;
}

/* As the device under test sees it: a sender NIC has only its own QPs. */
static json_t *scale_of(const struct plan *plan)
{
    bool seen[SCENARIO_SENDERS_MAX] = { false };
    uint32_t qps = 0, senders = 0, subject = plan->groups[0].conf.first_sender;

    for (const struct plan_group *g = plan->groups; g < plan->groups + plan->group_count; g++) {
        for (uint32_t s = g->conf.first_sender; s < g->conf.first_sender + g->conf.senders; s++) {
            qps += plan->role != ROLE_RP || s == subject ? g->conf.qps : 0;
            senders += !seen[s % SCENARIO_SENDERS_MAX];
            seen[s % SCENARIO_SENDERS_MAX] = true;
        }
    }
    return json_pack("{si si si}", "qps", qps, "senders", senders, "mtu", plan->mtu_bytes);
}

static bool measured_before(const struct result *result, const char *key)
{
    const json_t *trials = json_object_get(result->root, "trials");

    for (size_t i = 0; i + 1 < json_array_size(trials); i++)
        if (entry_of(json_array_get(trials, i), "measured", key))
            return true;
    return false;
}

/* A fingerprint draws every fit; a diagnosis, the first of each key and the evidence. */
static bool worth_drawing(const struct result *result, bool diagnosing)
{
    const char *key;

    if (json_is_true(entry_of(result->scope, "tags", "drawn")) ||
        (!diagnosing && json_object_get(result->scope, "shows")))
        return true;
    for (size_t i = 0; (key = device_key(i)); i++)
        if (diagnosing ? entry_of(result->scope, "measured", key) && !measured_before(result, key)
                       : entry_any(result->scope, key) != NULL)
            return true;
    return false;
}

static void drop_trial_items(json_t *items, uint32_t trial)
{
    for (size_t n; (n = json_array_size(items));) {
        const json_t *last = json_object_get(json_array_get(items, n - 1), "trial");

        if (!last || json_integer_value(last) != trial)
            return;
        json_array_remove(items, n - 1);
    }
}

static json_t *nic_names(const struct testbed *testbed, enum role role)
{
    json_t *names = json_array();

    for (uint32_t i = 0; i < nics_count(testbed, role); i++)
        json_array_append_new(names, text_json("%s", nics_name_of(testbed, role, i).text));
    return names;
}

static void name_devices(struct result *result, const struct source_trial *trial)
{
    int role = trial->plan->role;
    bool nic_requests = !trial->plan->flows[0].end[SIDE_REQUESTER].emulated;

    if (!result->nics)
        result->nics = json_pack("{so so}", "np", nic_names(trial->testbed, ROLE_NP), "rp",
                                 nic_names(trial->testbed, ROLE_RP));
    if (role != ROLE_E2E)
        json_object_set_new(result->scope, "device",
                            text_json("%s", role == ROLE_CP
                                                ? SWITCH_DEVICE
                                                : channel_device(trial, nic_requests).text));
}

void survey_leave_trial(struct result *result, const json_t *run)
{
    const struct source_trial *trial = result->trial;
    char index[16];

    if (!survey_is_survey(run) || !trial->plan)
        return;
    json_object_set_new(result->scope, "scale", scale_of(trial->plan));
    name_devices(result, trial);
    if (!worth_drawing(result, survey_is_diagnosis(run))) {
        drop_trial_items(result->charts, trial->index);
        drop_trial_items(json_object_get(result->root, "tables"), trial->index);
    }
    if (!result->scenarios)
        result->scenarios = json_object();
    snprintf(index, sizeof(index), "%u", trial->index);
    json_object_set(result->scenarios, index, json_object_get(trial->info, "scenario"));
}

static bool role_was_run(const json_t *run, const char *key)
{
    char role[8];

    snprintf(role, sizeof(role), "%.*s", (int)strcspn(key, "."), key);
    return survey_lists(run, "roles", role);
}

/* Figures such as a trial's throughput say nothing of the device; "trials" still has them. */
static bool is_about_device(const json_t *run, const char *key)
{
    return role_was_run(run, key) || !strncmp(key, "gate.", 5) || !strncmp(key, "share.dscp", 10);
}

/* The parameters in their table's order, then what else all trials agree on. */
static void keep_parameters(struct result *result, const json_t *run)
{
    json_t *root = result->root, *measured = json_object(), *undetermined = json_object(), *entry;
    const char *key;

    for (size_t i = 0; (key = device_key(i)); i++) {
        if ((entry = entry_of(root, "measured", key)))
            json_object_set(measured, key, entry);
        else if ((entry = entry_of(root, "undetermined", key)))
            json_object_set(undetermined, key, entry);
        else if (role_was_run(run, key) && !survey_is_diagnosis(run))
            json_object_set_new(undetermined, key,
                                json_pack("{ss ss ss}", "reason",
                                          "no trial that could show it was reached", "unit", "",
                                          "help", device_key_help(key)));
    }
    json_object_foreach (json_object_get(root, "measured"), key, entry)
        if (!survey_is_diagnosis(run) ? is_about_device(run, key) : !strncmp(key, "symptom.", 8))
            json_object_set(measured, key, entry);
    json_object_set_new(root, "measured", measured);
    json_object_set_new(root, "undetermined", undetermined);
}

static void conclude_fingerprint(struct result *result)
{
    size_t measured = 0, open = json_object_size(json_object_get(result->root, "undetermined"));
    const char *key;

    for (size_t i = 0; (key = device_key(i)); i++)
        measured += entry_of(result->root, "measured", key) != NULL;
    result_section(result, "question", json_string("What are the devices' hidden parameters?"));
    if (!measured)
        result_undecided(result, json_string("no parameter could be measured"));
    states_cover(result);
    result->conclusion = text_json("no finding; %zu of %zu parameters were measured, and none "
                                   "differs from what is declared",
                                   measured, measured + open);
}

void survey_question_declared(struct result *result)
{
    const char *key = symptoms_usual_cause(result->root);

    if (key)
        departures_question_declared(result, key);
}

void survey_conclude(struct result *result)
{
    const json_t *run = json_object_get(result->root, "about");
    json_t *skipped;
    size_t i;

    if (!survey_is_survey(run) || result->partial)
        return;
    result_section(result, "scenario", json_string(member_text(run, "command")));
    json_object_del(json_object_get(result->root, "setup"), "scenario");
    json_array_foreach (json_object_get(run, "skipped"), i, skipped)
        result_warning(
            result,
            text_json("Skipped %s.", json_is_string(skipped) ? json_string_value(skipped) : ""));
    if (survey_is_diagnosis(run))
        diagnosis_choose_figures(result);
    keep_parameters(result, run);
    if (survey_is_diagnosis(run))
        diagnosis_conclude(result);
    else
        conclude_fingerprint(result);
}
