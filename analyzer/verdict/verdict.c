#include "analyzer/verdict/verdict.h"

#include <glib.h>

#include "analyzer/verdict/coverage.h"
#include "analyzer/verdict/expectation.h"
#include "analyzer/verdict/findings.h"
#include "analyzer/verdict/search_run.h"
#include "analyzer/verdict/suite.h"
#include "analyzer/verdict/sweep.h"

/* Of several 95% intervals a few will miss each other; values this close still agree. */
#define AGREEMENT 0.03

void verdict_judge_trial(struct result *result)
{
    if (!result->trial->scenario)
        return;
    findings_judge_trial(result);
    expectations_judge_trial(result);
    if (run_is_search(result->run))
        search_run_leave_trial(result);
}

/* A rough interval misses a fine one once in 20 times, but hardly ever by half its own width. */
static bool agree(const struct measurement *a, const struct measurement *b)
{
    double slack = fmax(a->high - a->low, b->high - b->low) / 2;

    if (a->value.kind != VALUE_NUMBER)
        return value_equals(a->value, b->value);
    return (a->low <= b->high + slack && b->low <= a->high + slack) ||
           fabs(a->value.number - b->value.number) <= AGREEMENT * fabs(b->value.number);
}

/* The run's value is the narrowest of the trials', provided that every other agrees with it. */
static struct measurement merge(struct trial_result *trials, const struct measurement *first)
{
    const struct measurement *best = first, *own;
    double low = INFINITY, high = -INFINITY;
    bool agreed = true;

    /* A symptom has appeared if any load showed it. */
    EACH (trial, g_str_has_prefix(first->key, "symptom.") ? trials : NULL)
        if ((own = measurement_known(trial->measurements, first->key)) && own->value.number != 0)
            return *own;
    EACH (trial, trials)
        if ((own = measurement_known(trial->measurements, first->key)) &&
            measurement_is_narrower(own, best))
            best = own;
    EACH (trial, trials) {
        if (!(own = measurement_known(trial->measurements, first->key)))
            continue;
        agreed = agreed && agree(own, best);
        low = fmin(low, own->low);
        high = fmax(high, own->high);
    }

    struct measurement merged = *best;

    if (!agreed) {
        merged.value.kind = VALUE_NONE;
        merged.reason = "it differs from trial to trial";
        merged.low = low;
        merged.high = high;
    }
    return merged;
}

/* A search repeats with less load what the tester spoilt, and widens a bound trial by trial. */
static bool tells_more(const struct measurement *m, const struct measurement *known)
{
    return !known ||
           (!known->value.kind && !known->inapplicable && !m->withheld_by &&
            (m->inapplicable || known->withheld_by || (m->within && !known->within) ||
             (measurement_is_bracketed(m) && !measurement_is_bracketed(known) && !known->within)));
}

void verdict_merge_trials(struct result *result)
{
    EACH (trial, result->trials)
        EACH (m, trial->measurements)
            if (m->value.kind && !measurement_find(result->measurements, m->key))
                APPEND(result->measurements, merge(trial, m));
    EACH (trial, result->trials)
        EACH (m, trial->measurements)
            if (tells_more(m, measurement_find(result->measurements, m->key)))
                result_store(&result->measurements, *m);
}

void verdict_judge_run(struct result *result)
{
    enum run_kind command = result->run->command;

    /* What was withheld has no interval, so nothing below can rest on it. */
    result_rests_on(result, 0);
    /* No two points of a sweep are alike, so none can confirm another's departure. */
    if (command != COMMAND_SWEEP)
        findings_decide(result);
    if (command == COMMAND_RUN || command == COMMAND_SWEEP)
        expectations_conclude(result);
    if (command == COMMAND_SWEEP)
        sweep_conclude(result);
    else if (command == COMMAND_SUITE)
        suite_conclude(result);
    else if (run_is_search(result->run) && !result->partial)
        search_run_conclude(result);
}

static const char *finding_clause(const struct result *result)
{
    const struct finding *first = result->findings;
    bool named = *first->device && strcmp(first->device, SWITCH_DEVICE) != 0;

    return textf("%sthe %s%s %s%s", result->preface ? result->preface : "",
                 first->noun ? first->noun : role_rows[first->role].noun,
                 named ? textf(" (%s)", first->device) : "", first->summary,
                 first->next ? ", among other findings" : "");
}

static const char *broken_clause(const struct result *result, unsigned broken)
{
    /* Each of these explains those after it, and all the rest. */
    static const unsigned causes[] = { INVARIANT_RECORDS_INTACT, INVARIANT_LINKS_HELD,
                                       INVARIANT_NO_RESTART,     INVARIANT_RUN_COMPLETED,
                                       INVARIANT_LEASE_HELD,     INVARIANT_DEVICE_ANSWERED,
                                       INVARIANT_NO_STALL };
    unsigned cause = 0;

    for (size_t i = 0; !cause && i < ARRAY_SIZE(causes); i++)
        cause = broken & causes[i];
    cause = cause ? cause : broken & -broken;

    const struct invariant_row *row = FIND(item, result->invariants, item->invariant == cause);

    return textf("%s (invariant %s)", row ? row->detail : "", invariant_name(cause));
}

/* What went wrong, though nothing that was asked rests on it; or NULL. Pauses slow any tester. */
static const char *trouble_clause(const struct result *result, unsigned broken)
{
    if (result->trouble || !(broken & INVARIANT_STIMULUS_RATE) || broken & INVARIANT_NO_PAUSE)
        return result->trouble;
    return broken_clause(result, INVARIANT_STIMULUS_RATE);
}

static const char *clean_clause(const struct result *result, unsigned broken)
{
    const struct measurement *departed = result->departures ? result->departures->narrowest : NULL;
    const char *trouble = trouble_clause(result, broken);

    if (result->conclusion)
        return text_join(result->conclusion, ", but ", result->sweep ? trouble : NULL);
    if (departed)
        return textf(
            "%s is %s, which differs from the declared %s but is not confirmed by a second trial",
            departed->key, measurement_text(departed),
            setting_text(departed->key, departed->reference, departed->unit));
    return text_join(text_join("no finding", ", but ", trouble), "; ", result->headline);
}

/* All that stands between this result and a clean one, the worst first; NULL if nothing does. */
static const char *obstacles(const struct result *result, unsigned broken, unsigned excused)
{
    unsigned blocking =
        broken & (INVARIANT_LINKS_HELD | INVARIANT_NO_RESTART | INVARIANT_DEVICE_ANSWERED |
                  INVARIANT_RUN_COMPLETED | INVARIANT_LEASE_HELD | INVARIANT_RECORDING_HARMLESS |
                  INVARIANT_RECORDS_INTACT);

    /* Any other leaves the question open only if no other trial made up for what it withheld. */
    if (FIND(m, result->measurements, m->withheld_by))
        blocking |= result->unanswered & ~excused;
    return text_join(result->harm, "; ",
                     blocking ? broken_clause(result, blocking)
                              : text_join(result->undecided, "; ", coverage_shortfall(result)));
}

static bool leaves_open(const struct result *result, unsigned invariant)
{
    EACH (row, result->coverage)
        EACH (key, row->keys)
            EACH (trial, key->state == COVERAGE_OPEN ? result->trials : NULL)
                if (FIND(m, trial->measurements,
                         m->withheld_by == invariant && text_is(m->key, key->key)))
                    return true;
    return FIND(m, result->measurements, m->withheld_by == invariant);
}

/*
 * A search feels for the tester's limits and for pauses, and makes up for the trials that meet
 * them. Returns the broken invariants that this excuses.
 */
static unsigned excuse_probing(struct result *result, unsigned broken)
{
    unsigned probed = INVARIANT_STIMULUS_RATE | INVARIANT_PACKET_SPACING | INVARIANT_NO_PAUSE;
    unsigned excused = 0;

    EACH (row, run_is_search(result->run) && !result->partial ? result->invariants : NULL) {
        if (!(row->invariant & probed & broken) || leaves_open(result, row->invariant))
            continue;

        size_t trials = COUNT(trial, result->trials, trial->broken & row->invariant);

        row->held = true;
        row->detail = textf("it held wherever a figure rests on it, and broke in %zu other trial%s",
                            trials, plural(trials));
        excused |= row->invariant;
    }
    return excused;
}

void verdict_conclude(struct result *result, unsigned broken)
{
    unsigned excused = excuse_probing(result, broken);

    broken &= ~excused;

    const char *why = obstacles(result, broken, excused), *clause;

    if (result->findings) {
        bool is_cause = result->findings->diagnosed && result->findings->diagnosed->explains;

        result->status = EXIT_FINDING;
        clause = is_cause ? text_join(finding_clause(result), "; besides, ", result->harm)
                          : text_join(result->harm, "; ", finding_clause(result));
    } else {
        result->status = why ? EXIT_NO_VERDICT : EXIT_CLEAN;
        clause = why ? textf("no verdict, because %s", why) : clean_clause(result, broken);
    }

    bool starts_with_key = clause[strcspn(clause, ". ")] == '.';

    if (result->twin_of)
        clause = textf("a prediction by the twin of %s: %s", result->twin_of, clause);
    result->valid = !broken;
    result->verdict = result->simulated ? textf("Simulated: %s.", clause)
                      : starts_with_key ? textf("%s.", clause)
                                        : text_sentence(clause);
}
