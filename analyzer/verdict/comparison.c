#include "analyzer/verdict/comparison.h"

#include "analyzer/core/chart.h"
#include "analyzer/verdict/suite.h"
#include "analyzer/verdict/verdict.h"

/* Where both runs sent the same traffic: in one test, at one point, or in all of a scenario. */
struct place {
    struct place *next;
    const char *name;
    struct measurement *a, *b;
    enum role role;
};

/* A search chooses its own trials, so it has no place in common with any run. */
static size_t count_places(const struct result *run)
{
    if (run->tests || run->sweep)
        return run->tests ? LENGTH(run->tests) : LENGTH(run->trials);
    return !run_is_search(run->run);
}

static struct place *shared_places(const struct result *a, const struct result *b)
{
    struct place *places = NULL;
    const struct suite_test *twin;
    const struct trial_result *point;
    bool like_sweeps = a->sweep && b->sweep && text_is(a->scenario, b->scenario);

    EACH (test, b->tests)
        if ((twin = suite_counterpart(a->tests, test)))
            APPEND(places, (struct place){ NULL, test->title, twin->measurements,
                                           test->measurements, test->role });
    EACH (trial, like_sweeps ? b->trials : NULL)
        if ((point = FIND(other, a->trials, text_is(other->label, trial->label))))
            APPEND(places, (struct place){ NULL, trial->label, point->measurements,
                                           trial->measurements, trial->role });
    return places;
}

static void compare_key(struct result *result, const struct place *place, const char *key)
{
    const struct measurement *a = measurement_find(place->a, key),
                             *b = measurement_find(place->b, key);
    enum difference difference = difference_between(a, b);

    if (!a && !b)
        return;
    APPEND(result->comparison->figures,
           (struct compared_figure){ NULL, place->name, a, b, b ? b : a, difference });
    if (a && b && difference == DIFFERENCE_REAL)
        result_finding(result,
                       difference_finding(
                           a, b, (struct sides){ "A measured", "B", place->role, place->name }));
}

/* Figures that are no device parameter depend on the traffic. Checks and choices do not. */
static void compare_others(struct result *result, const struct place *place, bool figures)
{
    for (int side = 0; side < 2; side++)
        EACH (m, side ? place->b : place->a)
            if (m->value.kind && !parameter_find(m->key) &&
                (figures || m->value.kind != VALUE_NUMBER) &&
                !(side && measurement_known(place->a, m->key)))
                compare_key(result, place, m->key);
}

static void compare_figures(struct result *result, const struct result *a, const struct result *b)
{
    struct place whole = { NULL, "", a->measurements, b->measurements,
                           b->trials ? b->trials->role : ROLE_E2E };
    struct place *shared = shared_places(a, b);
    size_t most = max_u64(count_places(a), count_places(b));

    if (!a->tests && !a->sweep && !b->tests && !b->sweep && count_places(a) && count_places(b) &&
        text_is(a->scenario, b->scenario))
        shared = &whole;
    EACH_PARAMETER (parameter)
        EACH (place, shared ? shared : &whole)
            compare_key(result, place, parameter->key.name);
    EACH (place, shared)
        compare_others(result, place, true);
    if (!most)
        compare_others(result, &whole, false);
    else if (LENGTH(shared) < most)
        result_warning(result, shared ? "Tests or points that only one run has are left out."
                                      : "The runs sent different traffic, so only device "
                                        "parameters are compared.");
}

/* The narrowest value of each key that a diagnosis measured on that device at scale. */
static struct measurement *device_figures(const struct result *run, const char *device)
{
    struct measurement *figures = NULL;

    EACH (trial, run->trials)
        EACH (m, trial->tags.size == SIZE_FULL && text_is(trial->device, device)
                     ? trial->measurements
                     : NULL)
            if (m->value.kind && measurement_is_narrower(m, measurement_find(figures, m->key)))
                result_store(&figures, *m);
    return figures;
}

/* A diagnosis gives one figure for all NICs of a role, which can hide a change on one of them. */
static void compare_nics(struct result *result, const struct result *a, const struct result *b,
                         enum role role)
{
    EACH (nic, LENGTH(b->devices[role]) > 1 ? b->devices[role] : NULL) {
        struct place place = { NULL, nic->text, device_figures(a, nic->text),
                               device_figures(b, nic->text), role };

        EACH (m, place.b)
            if (parameter_find(m->key) && parameter_find(m->key)->role == role &&
                difference_between(measurement_find(place.a, m->key), m) == DIFFERENCE_REAL)
                compare_key(result, &place, m->key);
    }
}

static void take_trust(struct result *result, const struct result *run, const char *side)
{
    EACH (row, run->invariants) {
        const char *detail = textf("in %s, %s", side, row->detail);

        if (!row->held)
            APPEND(result->invariants,
                   (struct invariant_row){ NULL, row->invariant, false, detail });
        if (row->invariant == INVARIANT_RECORDS_INTACT)
            result_undecided(result, detail);
    }
}

void comparison_conclude(struct comparison comparison, struct result *result)
{
    const struct result *a = &comparison.a->result, *b = &comparison.b->result;

    result->comparison = arena_copy(&comparison, sizeof(comparison));
    result->run = ARENA_NEW(struct run_facts, .command_name = "compare");
    result->source = result->scenario = "comparison";
    result->testbed = b->testbed;
    result->simulated = b->simulated;
    result->measurements = b->measurements;
    result_section(result, "about", json_pack("{ss}", "command", "compare"));
    compare_figures(result, a, b);
    compare_nics(result, a, b, ROLE_NP);
    compare_nics(result, a, b, ROLE_RP);
    /* A sweep's own charts may have the model's settings for an axis, so they stay out. */
    if (!a->sweep && !b->sweep)
        chart_overlay(result, a, b);
    take_trust(result, a, "A");
    take_trust(result, b, "B");

    size_t compared = COUNT(row, result->comparison->figures, row->difference);

    if (!compared)
        result_undecided(result, "the runs have no figure in common");
    if (a->status == EXIT_NO_VERDICT || b->status == EXIT_NO_VERDICT)
        result_undecided(result, textf("nothing differs, but %s itself has no verdict",
                                       a->status == EXIT_NO_VERDICT ? "A" : "B"));
    result->conclusion = textf("no difference in the %zu figure%s that both runs measured",
                               compared, plural(compared));
    verdict_conclude(result, 0);
    result->valid = !result->invariants;
}
