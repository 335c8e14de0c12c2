#include "analyzer/batch/attempt.h"

#include "analyzer/result/entry.h"
#include "analyzer/verdict/difference.h"

/* The first reason counts. */
static void doubt(struct attempt *attempt, json_t *reason)
{
    if (attempt->doubt)
        json_decref(reason);
    else
        attempt->doubt = reason;
}

/* The first miss of a key counts. */
static void miss(struct attempt *attempt, const char *key, json_t *details)
{
    if (!json_object_get(attempt->misses, key))
        json_object_set(attempt->misses, key, details);
    json_decref(details);
}

static bool is_judged(const json_t *trial, const char *key)
{
    const json_t *row;
    size_t i;

    json_array_foreach (json_object_get(trial, "expectations"), i, row)
        if ((!key || !strcmp(member_text(row, "key"), key)) &&
            strcmp(member_text(row, "outcome"), "not judged") != 0)
            return true;
    return false;
}

static void judge_expectations(struct attempt *attempt, const json_t *trial)
{
    json_t *row;
    size_t i;

    json_array_foreach (json_object_get(trial, "expectations"), i, row) {
        const char *key = member_text(row, "key");

        if (!strcmp(member_text(row, "outcome"), "missed"))
            miss(attempt, key,
                 json_pack("{so sO}", "text",
                           text_json("%s: expected %s; observed %s; tolerance %s", key,
                                     member_text(row, "expected"), member_text(row, "observed"),
                                     member_text(row, "tolerance")),
                           "expectation", row));
        else if (!strcmp(member_text(row, "outcome"), "open"))
            doubt(attempt, text_json("%s: %s", key, member_text(row, "reason")));
    }
}

/* What the measures themselves object to. An expectation on the same key overrules them. */
static void judge_findings(struct attempt *attempt, const json_t *trial)
{
    const char *key;
    json_t *device;

    json_object_foreach (json_object_get(trial, "shows"), key, device) {
        const json_t *entry = entry_any(trial, key);

        if (!is_judged(trial, key))
            miss(attempt, key,
                 json_pack("{sO so}", "device", device, "text",
                           json_object_get(entry, "reference")
                               ? text_json("%s is %s, where %s is declared", key,
                                           entry_phrase(entry).text,
                                           entry_member_phrase(entry, "reference").text)
                               : text_json("the trial has a finding on %s", key)));
    }
}

static void judge_trust(struct attempt *attempt, const json_t *trial)
{
    const json_t *broken = json_object_get(trial, "broken"), *name;
    size_t i;

    json_array_foreach (broken, i, name)
        if (!strcmp(json_string_value(name), "device_answered"))
            doubt(attempt, json_string("the device did not answer"));
    if (json_array_size(broken) && !is_judged(trial, NULL))
        doubt(attempt,
              text_json("invariant %s did not hold", json_string_value(json_array_get(broken, 0))));
}

static void judge_baseline(struct attempt *attempt, const json_t *trial, const json_t *baseline)
{
    static const char *const sections[] = { "measured", "undetermined" };
    const char *key;
    json_t *before;

    for (size_t i = 0; i < ARRAY_SIZE(sections); i++) {
        json_object_foreach (json_object_get(baseline, sections[i]), key, before) {
            const json_t *after = entry_any(trial, key);
            enum difference difference = difference_between(key, before, after);

            if (difference == DIFFERENCE_REAL)
                miss(attempt, key,
                     json_pack("{so sO}", "text",
                               text_json("%s: %s in the baseline, now %s", key,
                                         entry_phrase(before).text, entry_phrase(after).text),
                               "baseline", before));
            else if (difference == DIFFERENCE_UNKNOWN && json_object_get(before, "value"))
                doubt(attempt, text_json("%s, which the baseline measured, is missing", key));
        }
    }
    json_object_foreach (json_object_get(trial, "measured"), key, before)
        if (is_judged(trial, key) &&
            difference_between(key, entry_any(baseline, key), before) == DIFFERENCE_UNKNOWN)
            doubt(attempt, text_json("%s is missing from the baseline", key));
}

struct attempt attempt_judge(const json_t *trial, const json_t *baseline)
{
    struct attempt attempt = { json_object(), NULL };

    judge_trust(&attempt, trial);
    judge_expectations(&attempt, trial);
    judge_findings(&attempt, trial);
    /* The figures of a test that failed then are meant to move. */
    if (baseline && strcmp(member_text(baseline, "outcome"), "failed") != 0)
        judge_baseline(&attempt, trial, baseline);
    return attempt;
}
