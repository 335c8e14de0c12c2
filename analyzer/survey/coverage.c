#include "analyzer/survey/coverage.h"

#include <stdio.h>

#include "analyzer/result/entry.h"
#include "analyzer/result/parameters.h"
#include "analyzer/survey/survey.h"

static bool is_at_fault(const json_t *root, const char *key)
{
    return member_find(json_object_get(root, "findings"), "key", key);
}

static const char *standing_of(const json_t *root, const char *key, size_t devices)
{
    const json_t *entry = entry_any(root, key);
    json_t *harmless = parameter_harmless(key);
    bool judged = json_object_get(entry, "declared") || harmless || devices > 2;
    /* Where only a limit can harm, a bound that shows none is an answer. */
    bool answered = json_object_get(entry, "value") || (harmless && isfinite(entry_low(entry)));

    json_decref(harmless);
    if (is_at_fault(root, key))
        return "at_fault";
    if (!answered || json_object_get(entry, "side"))
        return "not_determined";
    return judged ? "in_order" : "not_judged";
}

static bool measures_a_parameter(const json_t *trial)
{
    const char *key;

    for (size_t i = 0; (key = device_key(i)); i++)
        if (entry_of(trial, "measured", key))
            return true;
    return false;
}

/* Notes the largest scale, and returns {device's number: whether anything was learnt of it}. */
static json_t *survey_trials(const json_t *root, const char *role, json_t *row)
{
    static const char *const sizes[] = { "qps", "senders", "mtu" };
    json_t *devices = json_object(), *trial;
    char number[24];
    size_t i;

    json_array_foreach (json_object_get(root, "trials"), i, trial) {
        bool learnt = measures_a_parameter(trial) || json_object_get(trial, "shows");

        if (strcmp(member_text(trial, "role"), role) != 0 || !entry_of(trial, "tags", "number"))
            continue;
        snprintf(number, sizeof(number), "%.0f",
                 json_number_value(entry_of(trial, "tags", "number")));
        if (learnt || !json_object_get(devices, number))
            json_object_set_new(devices, number, json_boolean(learnt));
        for (size_t s = 0; learnt && s < ARRAY_SIZE(sizes); s++)
            if (json_number_value(entry_of(trial, "scale", sizes[s])) >
                member_number(row, sizes[s]))
                json_object_set(row, sizes[s], entry_of(trial, "scale", sizes[s]));
    }
    return devices;
}

static const char *why_untested(const json_t *root, const char *role, size_t learnt, size_t tried,
                                const json_t *row)
{
    json_t *key;
    size_t i;

    if (!survey_lists(json_object_get(root, "about"), "roles", role))
        return "it was left out, or the testbed cannot test it";
    if (!learnt)
        return "none of its parameters could be measured";
    if (learnt < tried)
        return "on some of the devices no parameter could be measured";
    json_array_foreach (json_object_get(row, "not_determined"), i, key)
        if (json_object_get(entry_any(root, json_string_value(key)), "withheld_by"))
            return "a broken invariant withheld some of its parameters";
    if (survey_lists(json_object_get(root, "about"), "narrowed_roles", role))
        return "--device left out all but one of them";
    return NULL;
}

static json_t *cover_role(const json_t *root, const char *role)
{
    json_t *row = json_pack("{ss s[] s[] s[] s[]}", "role", role, "in_order", "not_judged",
                            "at_fault", "not_determined");
    json_t *devices = survey_trials(root, role, row), *flag;
    size_t learnt = 0;
    const char *key;

    json_object_foreach (devices, key, flag)
        learnt += json_is_true(flag);
    for (size_t i = 0; (key = device_key(i)); i++)
        if (!strncmp(key, role, strlen(role)) && entry_any(root, key))
            json_array_append_new(json_object_get(row, standing_of(root, key, learnt)),
                                  json_string(key));
    json_object_set_new(row, "devices", json_integer((json_int_t)learnt));
    json_object_set_new(
        row, "untested",
        json_string(why_untested(root, role, learnt, json_object_size(devices), row)));
    json_decref(devices);
    return row;
}

json_t *coverage_find(const json_t *root)
{
    return json_pack("[ooo]", cover_role(root, "np"), cover_role(root, "rp"),
                     cover_role(root, "cp"));
}
