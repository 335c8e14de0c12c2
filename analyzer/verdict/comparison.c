#include "analyzer/verdict/comparison.h"

#include <errno.h>

#include "analyzer/batch/batch.h"
#include "analyzer/compare/nics.h"
#include "analyzer/compare/settings.h"
#include "analyzer/result/entry.h"
#include "analyzer/trust/invariant.h"
#include "analyzer/verdict/difference.h"
#include "analyzer/verdict/search_run.h"
#include "analyzer/verdict/verdict.h"

#define OVERLAYS_MAX 12U

struct comparison {
    struct result *result;
    json_t *rows;
    size_t compared;
};

static const char *kind_of(const struct compared *run)
{
    return run->settings ? member_text(run->settings, "testbed.kind") : "capture";
}

int compare_check_alike(const struct compared *a, const struct compared *b, struct error *err)
{
    if (strcmp(kind_of(a), kind_of(b)) == 0)
        return 0;
    return error_set(err, -EINVAL,
                     "%.300s is of kind %s and %.300s of kind %s; their figures would differ for "
                     "that reason alone, so compare two runs on one kind of testbed",
                     a->path, kind_of(a), b->path, kind_of(b));
}

/*
 * {place: what has "measured" and "undetermined"}. The place "" is the run. A figure that is no
 * device parameter depends on the stimulus, so it counts only under a place of the same name.
 */
static json_t *places_of(const struct compared *run)
{
    json_t *root = run->result.root, *places = json_object(), *item;
    size_t i;

    json_array_foreach (json_object_get(root, "tests"), i, item)
        json_object_set(places, member_text(item, "title"), item);
    json_array_foreach (json_object_get(root, "trials"), i, item)
        if (json_object_get(root, "sweep"))
            json_object_set(places, member_text(item, "label"), item);
    if (!json_object_size(places) && !survey_is_survey(json_object_get(root, "about")))
        json_object_set(places, run->settings ? member_text(root, "scenario") : "capture", root);
    return places;
}

/* Those of `places`, the other run's, that this run has too: {place: this run's scope}. */
static json_t *counterparts(const struct compared *run, const json_t *own, json_t *places)
{
    const json_t *tests = json_object_get(run->result.root, "tests");
    json_t *found = json_object(), *scope;
    const char *place;

    json_object_foreach (places, place, scope) {
        const json_t *test = suite_counterpart(tests, scope);

        json_object_set(found, place,
                        json_object_get(own, test ? member_text(test, "title") : place));
    }
    return found;
}

static json_t *side_json(const json_t *entry)
{
    static const char *const kept[] = { "value", "low", "high", "unit", "reason" };
    json_t *side = json_object();

    for (size_t i = 0; i < ARRAY_SIZE(kept); i++)
        json_object_set(side, kept[i], json_object_get(entry, kept[i]));
    return side;
}

static void compare_key(struct comparison *comparison, const char *key, const json_t *a,
                        const json_t *b, const char *place)
{
    static const char *const outcomes[] = { "not compared", "same", "differs" };
    const json_t *before = entry_any(a, key), *after = entry_any(b, key);
    enum difference difference = difference_between(key, before, after);
    const json_t *trial = json_array_get(json_object_get(b, "trials"), 0);
    const char *role = member_text(json_is_object(trial) ? trial : b, "role");

    if (!before && !after)
        return;
    comparison->compared += difference != DIFFERENCE_UNKNOWN;
    json_array_append_new(comparison->rows,
                          json_pack("{ss ss ss so so ss}", "key", key, "place", place, "outcome",
                                    outcomes[difference], "a", side_json(before), "b",
                                    side_json(after), "help",
                                    member_text(after ? after : before, "help")));
    if (difference == DIFFERENCE_REAL)
        result_finding(comparison->result,
                       difference_finding(key, before, after,
                                          (struct sides){ "A measured", "B", role, place }));
}

/* A search's other figures come from trials that it chose for this device; its checks do not. */
static void compare_others(struct comparison *comparison, const json_t *a, const json_t *b,
                           const char *place, bool figures)
{
    json_t *all = json_object(), *entry;
    const char *key;

    json_object_update(all, json_object_get(a, "measured"));
    json_object_update(all, json_object_get(b, "measured"));
    json_object_foreach (all, key, entry)
        if (!device_key_help(key) && (figures || !json_is_number(json_object_get(entry, "value"))))
            compare_key(comparison, key, a, b, place);
    json_decref(all);
}

static void compare_figures(struct comparison *comparison, const struct compared *a,
                            const struct compared *b)
{
    json_t *before = places_of(a), *after = places_of(b), *scope;
    json_t *shared = counterparts(a, before, after), *in_b = counterparts(b, after, before);
    bool whole = json_object_iter_value(json_object_iter(after)) == b->result.root;
    const char *place, *key;

    for (size_t i = 0; (key = device_key(i)); i++) {
        if (!json_object_size(shared))
            compare_key(comparison, key, a->result.root, b->result.root, "");
        json_object_foreach (shared, place, scope)
            compare_key(comparison, key, scope, json_object_get(after, place), whole ? "" : place);
    }
    json_object_foreach (shared, place, scope)
        compare_others(comparison, scope, json_object_get(after, place), whole ? "" : place, true);
    if (!json_object_size(before) && !json_object_size(after))
        compare_others(comparison, a->result.root, b->result.root, "", false);
    else if (json_object_size(shared) < json_object_size(after) ||
             json_object_size(in_b) < json_object_size(before))
        result_warning(comparison->result,
                       json_string(json_object_size(shared)
                                       ? "Tests or points that only one run has are left out."
                                       : "The runs sent different traffic, so only device "
                                         "parameters are compared."));
    json_decref(before);
    json_decref(after);
    json_decref(shared);
    json_decref(in_b);
}

static void add_curves(json_t *overlay, const json_t *chart, const char *side)
{
    json_t *curve;
    size_t i;

    json_array_foreach (json_object_get(chart, "curves"), i, curve) {
        json_t *copy = json_copy(curve);

        json_object_set_new(copy, "name", text_json("%s: %s", side, member_text(curve, "name")));
        if (strcmp(member_text(curve, "style"), "fit") != 0)
            json_array_append(json_object_get(overlay, "curves"), copy);
        json_decref(copy);
    }
}

/* A sweep's own charts may have the model's settings for an axis, so they stay out. */
static void overlay_charts(const struct result *a, const struct result *b, json_t *overlays)
{
    json_t *chart;
    size_t i;

    json_array_foreach (b->charts, i, chart) {
        const char *title = member_text(chart, "title");
        const json_t *other = member_find(a->charts, "title", title);

        if (!other || member_find(overlays, "title", title) ||
            json_array_size(overlays) == OVERLAYS_MAX || json_object_get(b->root, "sweep") ||
            json_object_get(a->root, "sweep"))
            continue;
        json_t *overlay = json_copy(chart);

        json_object_del(overlay, "trial");
        json_object_set_new(overlay, "curves", json_array());
        add_curves(overlay, other, "A");
        add_curves(overlay, chart, "B");
        json_array_append_new(overlays, overlay);
    }
}

static json_t *describe(const struct compared *run)
{
    json_t *root = run->result.root;
    const json_t *about = json_object_get(root, "about");

    return json_pack("{so ss ss ss ss ss sO}", "path", text_json("%s", run->path), "command",
                     member_text(about, "command"), "name", member_text(about, "name"), "testbed",
                     member_text(root, "testbed"), "started", member_text(about, "started"),
                     "status",
                     member_count(root, "status") == EXIT_NO_VERDICT ? "no verdict"
                     : member_count(root, "status")                  ? "finding"
                                                                     : "no finding",
                     "valid", json_object_get(root, "valid"));
}

static void take_trust(struct result *result, const struct compared *run, const char *side)
{
    json_t *row;
    size_t i;

    json_array_foreach (json_object_get(run->result.root, "invariants"), i, row) {
        if (json_is_true(json_object_get(row, "held")))
            continue;
        json_t *copy = json_copy(row);

        json_object_set_new(copy, "detail",
                            text_json("in %s, %s", side, member_text(row, "detail")));
        json_array_append_new(json_object_get(result->root, "invariants"), copy);
    }
    if ((row = member_find(json_object_get(run->result.root, "invariants"), "name",
                           invariant_name(INVARIANT_RECORDS_INTACT))))
        result_undecided(result, text_json("in %s, %s", side, member_text(row, "detail")));
}

static void take_status(struct result *result, const struct compared *run, const char *side)
{
    if (member_count(run->result.root, "status") == EXIT_NO_VERDICT)
        result_undecided(result, text_json("nothing differs, but %s itself has no verdict", side));
}

void compare_runs(const struct compared *a, const struct compared *b, struct result *result)
{
    static const char *const of_b[] = { "testbed", "simulated", "packets", "measured",
                                        "undetermined" };
    struct comparison comparison = { result, json_array(), 0 };
    json_t *changes = settings_changed(a->settings, b->settings);
    json_t *nics = nics_compare(a->result.root, b->result.root, changes);

    for (size_t i = 0; i < ARRAY_SIZE(of_b); i++)
        json_object_set(result->root, of_b[i], json_object_get(b->result.root, of_b[i]));
    compare_figures(&comparison, a, b);
    overlay_charts(&a->result, &b->result, result->charts);
    take_trust(result, a, "A");
    take_trust(result, b, "B");
    if (!comparison.compared)
        result_undecided(result, json_string("the runs have no figure in common"));
    take_status(result, a, "A");
    take_status(result, b, "B");
    result->conclusion = text_json("no difference in the %zu figure%s that both runs measured",
                                   comparison.compared, comparison.compared == 1 ? "" : "s");
    result_section(result, "source", json_string("comparison"));
    result_section(result, "scenario", json_string("comparison"));
    result_section(result, "about", json_pack("{ss}", "command", "compare"));
    result_section(result, "comparison",
                   json_pack("{so so sf so so so}", "a", describe(a), "b", describe(b), "floor",
                             DIFFERENCE_FLOOR, "changes", changes, "figures", comparison.rows,
                             "nics", nics));
    verdict_conclude(result, 0);
    result_section(result, "valid",
                   json_boolean(!json_array_size(json_object_get(result->root, "invariants"))));
}
