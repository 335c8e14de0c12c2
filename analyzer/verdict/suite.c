#include "analyzer/verdict/suite.h"

#include "analyzer/verdict/difference.h"
#include "analyzer/verdict/expectation.h"

#define CONFIRMED 2 /* trials that make a miss a fault, and a doubt final */
#define TRIALS_MAX 3

/* A key that a test's trials missed, as the latest of them did. */
struct miss {
    const char *key, *text;
    const struct expectation *expectation; /* what it missed: this, */
    const struct measurement *baseline;    /* or this, */
    const char *device;                    /* or else a measure's own rule, on this device */
    struct miss *next;
    const struct trial_result *trial;
    size_t trials;
};

struct score {
    struct miss *missed;
    const char *doubt; /* of the latest trial that missed nothing, and did not pass */
    size_t trials, passes, misses, doubts;
};

/* A trial's first miss of a key counts. */
static void note_miss(struct score *score, const struct trial_result *trial, struct miss miss)
{
    struct miss *known = FIND(item, score->missed, text_is(item->key, miss.key));

    if (!known)
        known = APPEND(score->missed, miss);
    if (known->trial == trial)
        return;
    miss.next = known->next;
    miss.trial = trial;
    miss.trials = known->trials + 1;
    *known = miss;
}

/* Whether an expectation judges that key, or with NULL any key. */
static bool is_judged(const struct trial_result *trial, const char *key)
{
    return FIND(row, trial->expectations,
                row->outcome != EXPECTATION_NOT_JUDGED && (!key || text_is(row->seen.key, key)));
}

/* An expectation overrules what the measures themselves object to. */
static void find_misses(struct score *score, const struct trial_result *trial,
                        struct measurement *baseline)
{
    EACH (row, trial->expectations)
        if (row->outcome == EXPECTATION_MISSED)
            note_miss(
                score, trial,
                (struct miss){ row->seen.key,
                               textf("%s: expected %s; observed %s; tolerance %s", row->seen.key,
                                     row->expected, row->observed, row->tolerance),
                               .expectation = row });
    EACH (shown, trial->shows) {
        const struct measurement *m = measurement_find(trial->measurements, shown->key);
        const char *text =
            m && m->side ? textf("%s is %s, where %s is declared", m->key, measurement_text(m),
                                 setting_text(m->key, m->reference, m->unit))
                         : textf("the trial has a finding on %s", shown->key);

        if (!is_judged(trial, shown->key))
            note_miss(score, trial, (struct miss){ shown->key, text, .device = shown->device });
    }
    EACH (before, baseline) {
        const struct measurement *after = measurement_find(trial->measurements, before->key);

        if (after && difference_between(before, after) == DIFFERENCE_REAL)
            note_miss(score, trial,
                      (struct miss){ before->key,
                                     textf("%s: %s in the baseline, now %s", before->key,
                                           measurement_text(before), measurement_text(after)),
                                     .baseline = before });
    }
}

/* Why a trial that missed nothing still does not pass, or NULL. */
static const char *find_doubt(const struct trial_result *trial, const struct suite_test *baseline)
{
    const struct expectation *open =
        FIND(row, trial->expectations, row->outcome == EXPECTATION_OPEN);

    if (trial->broken & INVARIANT_DEVICE_ANSWERED)
        return "the device did not answer";
    /* The pause that spoils a trial may be what shows that its keys do not apply. */
    if (trial->broken && !is_judged(trial, NULL) &&
        (!trial->expectations || FIND(row, trial->expectations, !row->seen.inapplicable)))
        return trial->broken & INVARIANT_NO_PAUSE
                   ? "invariant no_pause did not hold: its fixed load draws pauses here, so "
                     "compare two fingerprints, whose loads fit the fabric"
                   : textf("invariant %s did not hold", invariant_name(trial->broken));
    if (open)
        return textf("%s: %s", open->seen.key, open->reason);
    if (!baseline)
        return NULL;
    EACH (before, baseline->measurements)
        if (before->value.kind &&
            !difference_between(before, measurement_find(trial->measurements, before->key)))
            return textf("%s, which the baseline measured, is missing", before->key);
    EACH (after, trial->measurements)
        if (after->value.kind && is_judged(trial, after->key) &&
            !difference_between(measurement_find(baseline->measurements, after->key), after))
            return textf("%s is missing from the baseline", after->key);
    return NULL;
}

static void count_trial(struct score *score, const struct trial_result *trial,
                        const struct suite_test *baseline)
{
    /* The figures of a test that failed then are meant to move. */
    baseline = baseline && baseline->outcome != TEST_FAILED ? baseline : NULL;

    const char *doubt = find_doubt(trial, baseline);

    find_misses(score, trial, baseline ? baseline->measurements : NULL);
    score->trials++;
    if (FIND(miss, score->missed, miss->trial == trial)) {
        score->misses++;
    } else if (doubt) {
        score->doubts++;
        score->doubt = doubt;
    } else {
        score->passes++;
    }
}

/* `single` has the findings of single trials, and the confirmed departures. */
static void report_miss(struct result *result, struct finding *single,
                        const struct suite_test *test, const struct miss *miss)
{
    const struct measurement *m = measurement_find(miss->trial->measurements, miss->key);
    const struct finding *own = result_find_finding(single, miss->key, miss->device);
    struct finding *finding;

    if (miss->expectation)
        finding = expectation_report(result, miss->expectation);
    else if (miss->baseline && m)
        finding = result_finding(
            result, difference_finding(miss->baseline, m,
                                       (struct sides){ "the baseline measured", "this run",
                                                       test->role, test->title }));
    else if (own)
        finding = result_finding(result, *own);
    else
        finding = result_finding(
            result, (struct finding){ role_of(miss->key, test->role), miss->device, miss->key,
                                      textf("shows %s above and below the declared", miss->key),
                                      textf("%s.", miss->text),
                                      .remedy = "Run the scenario alone, and read its chart." });
    if (!finding)
        return;
    finding->test = test->name;
    /* A count, or a breach on the path, names no device itself. */
    if (!*finding->device && finding->role == test->role && test->device)
        finding->device = test->device;
}

static const char *pass_detail(const struct trial_result *last, const struct score *score)
{
    struct expectation *rows = last->expectations;
    const struct expectation *met = FIND(row, rows, row->outcome == EXPECTATION_MET);
    const struct expectation *idle = FIND(row, rows, row->outcome == EXPECTATION_NOT_JUDGED);

    if (score->missed)
        return textf("%s missed once in %zu trials, which is taken for noise", score->missed->key,
                     score->trials);
    if (idle)
        return textf("%s is not judged: %s", idle->seen.key, idle->reason);
    if (!met)
        return "no finding";
    return textf("%s is %s%s", met->seen.key, measurement_text(&met->seen),
                 rows->next ? textf(", and %zu more met", LENGTH(rows) - 1) : "");
}

static void decide(struct suite_test *test, const struct score *score)
{
    const char *faults = NULL;

    EACH (miss, score->missed)
        if (miss->trials >= CONFIRMED)
            faults = text_join(faults, ". ", miss->text);
    test->outcome = faults ? TEST_FAILED : score->passes > score->misses ? TEST_PASSED : TEST_OPEN;
    if (test->outcome != TEST_OPEN)
        test->detail = faults ? faults : pass_detail(test->last, score);
    else if (score->missed)
        test->detail = textf("%s missed, but no second trial confirmed it", score->missed->key);
    else
        test->detail = score->doubt;
    test->last->repeat =
        test->outcome == TEST_OPEN && score->trials < TRIALS_MAX && score->doubts < CONFIRMED;
}

/* A key takes the state of its last trial. The verdict names the open test, and not its keys. */
static void cover_test(struct result *result, const struct suite_test *test,
                       const struct score *score)
{
    EACH (row, test->last ? test->last->expectations : NULL) {
        const struct miss *miss = FIND(item, score->missed, text_is(item->key, row->seen.key));
        struct covered covered = expectation_covered(row);

        if (miss && test->outcome != TEST_PASSED) {
            covered.state = miss->trials >= CONFIRMED ? COVERAGE_AT_FAULT : COVERAGE_OPEN;
            covered.reason = "one trial missed it, and no second one confirmed that";
        }
        covered.device = test->device;
        covered.needs_answer &= test->outcome == TEST_PASSED;
        coverage_note(coverage_row(&result->coverage, row->role), covered);
    }
    EACH (key, test->last ? NULL : test->expects)
        coverage_note(
            coverage_row(&result->coverage, role_of(key->text, test->role)),
            (struct covered){ key->text, test->device, COVERAGE_OPEN, .reason = test->detail });
}

struct suite_test *suite_counterpart(struct suite_test *tests, const struct suite_test *test)
{
    struct suite_test *same = FIND(
        other, tests, text_is(other->name, test->name) && text_is(other->device, test->device));

    return same ? same : FIND(other, tests, text_is(other->name, test->name));
}

static bool has_figures(const struct suite_test *test)
{
    return test && FIND(m, test->measurements, m->value.kind);
}

static void judge_test(struct result *result, struct finding *single, struct suite_test *test)
{
    struct score score = { 0 };

    test->baseline = suite_counterpart(result->run->baseline, test);
    EACH (trial, result->trials) {
        if (!trial_is_of_test(trial, test))
            continue;
        count_trial(&score, trial, test->baseline);
        test->last = trial;
        test->role = trial->role;
        test->measurements = trial->measurements;
    }
    if (test->last)
        decide(test, &score);
    EACH (miss, score.missed)
        if (miss->trials >= CONFIRMED)
            report_miss(result, single, test, miss);
    if (result->run->has_baseline && test->outcome == TEST_PASSED && !has_figures(test->baseline)) {
        test->outcome = TEST_OPEN;
        test->detail = "its measures are missing from the baseline";
    }
    cover_test(result, test, &score);
}

/* This run has the test on fewer NICs than the baseline, though --device left none out. */
static bool is_missing(const struct result *result, const struct suite_test *old)
{
    size_t now = COUNT(test, result->tests, text_is(test->name, old->name));

    if (result->run->narrowed[ROLE_RP])
        return !now && old->role == ROLE_CP;
    return now < COUNT(test, result->run->baseline, text_is(test->name, old->name)) &&
           !FIND(test, result->tests,
                 text_is(test->name, old->name) && text_is(test->device, old->device));
}

static void sum_up(struct result *result)
{
    const struct run_facts *run = result->run;
    const struct suite_test *open = FIND(test, result->tests, test->outcome == TEST_OPEN);
    size_t count = LENGTH(result->tests);

    result->preface = textf("%zu of %zu tests failed; ",
                            COUNT(test, result->tests, test->outcome == TEST_FAILED), count);
    result->conclusion =
        textf("%s %zu test%s of suite %s passed%s", count > 1 ? "all" : "the", count, plural(count),
              run->name, run->has_baseline ? ", with no change from the baseline" : "");
    if (open || (open = FIND(test, result->tests, test->outcome == TEST_SKIPPED)))
        result_undecided(result, textf("test %s is %s (%s)", open->title,
                                       test_outcome_name(open->outcome), open->detail));
    if (run->lost_baseline)
        result_undecided(result, "the folder has lost its baseline.json");
    EACH (test, run->baseline)
        if (has_figures(test) && is_missing(result, test))
            result_undecided(
                result, textf("the baseline's test %s is missing from this suite", test->title));
}

void suite_conclude(struct result *result)
{
    struct finding *single = result->findings;
    struct measurement *all = result->measurements;

    result->findings = NULL;
    result->departures = NULL;
    result->measurements = NULL;
    result->scenario = textf("suite %s", result->run->name);
    result->question = NULL;
    result->unanswered = 0; /* what was withheld leaves its own test open */
    result->tests = result->run->tests;
    EACH (test, result->tests)
        judge_test(result, single, test);
    sum_up(result);
    /* Each test has its own figures; the run's are the device's parameters. */
    EACH (m, all)
        if (parameter_find(m->key))
            APPEND(result->measurements, *m);
}
