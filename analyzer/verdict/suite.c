/* From a suite's trials to each test's outcome, and the verdict. */
#include "analyzer/batch/attempt.h"
#include "analyzer/batch/batch.h"
#include "analyzer/result/entry.h"
#include "analyzer/verdict/difference.h"
#include "analyzer/verdict/expectation.h"

#define CONFIRMED 2 /* trials that make a miss a fault, and a doubt final */
#define TRIALS_MAX 3

struct suite {
    struct result *result;
    json_t *baseline; /* or NULL */
    json_t *raw;      /* the findings of single trials */
};

struct score {
    json_t *missed; /* {key: [details of each trial that missed it]} */
    json_t *doubt;
    json_t *last;
    size_t trials, passes, misses, doubts;
};

static void count_trial(struct score *score, json_t *trial, const json_t *baseline)
{
    struct attempt attempt = attempt_judge(trial, baseline);
    const char *key;
    json_t *details;

    json_object_foreach (attempt.misses, key, details) {
        if (!json_object_get(score->missed, key))
            json_object_set_new(score->missed, key, json_array());
        json_array_append(json_object_get(score->missed, key), details);
    }
    score->trials++;
    score->last = trial;
    if (json_object_size(attempt.misses)) {
        score->misses++;
    } else if (attempt.doubt) {
        score->doubts++;
        json_decref(score->doubt);
        score->doubt = json_incref(attempt.doubt);
    } else {
        score->passes++;
    }
    json_decref(attempt.misses);
    json_decref(attempt.doubt);
}

static json_t *find_finding(const json_t *findings, const char *key, const char *device)
{
    json_t *finding;
    size_t i;

    json_array_foreach (findings, i, finding)
        if (member_is(finding, "key", key) && member_is(finding, "device", device))
            return finding;
    return NULL;
}

static void report_miss(const struct suite *suite, const json_t *test, const char *key,
                        const json_t *details)
{
    json_t *findings = json_object_get(suite->result->root, "findings");
    const json_t *before = json_object_get(details, "baseline"), *entry = entry_any(test, key);
    json_t *raw = find_finding(suite->raw, key, member_text(details, "device"));
    size_t known = json_array_size(findings);

    if (json_object_get(details, "expectation"))
        expectation_report(suite->result, json_object_get(details, "expectation"));
    else if (before)
        result_finding(suite->result,
                       difference_finding(key, before, entry,
                                          (struct sides){ "the baseline measured", "this run",
                                                          member_text(test, "role"),
                                                          member_text(test, "title") }));
    else if (raw && !find_finding(findings, key, member_text(raw, "device")))
        json_array_append_new(findings, json_copy(raw));
    else if (!raw)
        result_finding(suite->result,
                       (struct finding){ entry_role(key, member_text(test, "role")),
                                         member_text(entry, "device"), key,
                                         text_json("shows %s above and below the declared", key),
                                         NULL, text_json("%s.", member_text(details, "text")),
                                         "Run the scenario alone, and read its chart." });
    json_t *finding = json_array_get(findings, known);

    json_object_set(finding, "test", json_object_get(test, "name"));
    /* A count, or a breach on the path, names no device itself. */
    if (!*member_text(finding, "device") && member_is(finding, "role", member_text(test, "role")))
        json_object_set(finding, "device", json_object_get(test, "device"));
}

/* Reports the keys that were missed twice; returns what to say of them, or NULL. */
static json_t *report_faults(const struct suite *suite, const json_t *test,
                             const struct score *score)
{
    json_t *detail = NULL, *all;
    const char *key;

    json_object_foreach (score->missed, key, all) {
        const json_t *latest = json_array_get(all, json_array_size(all) - 1);
        json_t *before = detail;

        if (json_array_size(all) < CONFIRMED)
            continue;
        report_miss(suite, test, key, latest);
        detail = text_json("%s%s%s", before ? json_string_value(before) : "", before ? ". " : "",
                           member_text(latest, "text"));
        json_decref(before);
    }
    return detail;
}

static void decide(json_t *test, const char *outcome, json_t *detail)
{
    json_object_set_new(test, "outcome", json_string(outcome));
    json_object_set_new(test, "detail", detail);
}

static json_t *pass_detail(const json_t *test, const struct score *score)
{
    const json_t *rows = json_object_get(test, "expectations");
    const json_t *met = expectation_find(rows, "met"), *idle = expectation_find(rows, "not judged");

    if (score->misses)
        return text_json("%s missed once in %zu trials, which is taken for noise",
                         json_object_iter_key(json_object_iter(score->missed)), score->trials);
    if (idle)
        return text_json("%s is not judged: %s", member_text(idle, "key"),
                         member_text(idle, "reason"));
    if (!met)
        return json_string("no finding");
    return json_array_size(rows) == 1
               ? text_json("%s is %s", member_text(met, "key"), entry_phrase(met).text)
               : text_json("%s is %s, and %zu more met", member_text(met, "key"),
                           entry_phrase(met).text, json_array_size(rows) - 1);
}

static void decide_run_test(const struct suite *suite, json_t *test, const struct score *score)
{
    json_t *faults = report_faults(suite, test, score);
    bool passed = score->passes > score->misses;

    if (faults)
        decide(test, "failed", faults);
    else if (passed)
        decide(test, "passed", pass_detail(test, score));
    else if (score->misses)
        decide(test, "open",
               text_json("%s missed, but no second trial confirmed it",
                         json_object_iter_key(json_object_iter(score->missed))));
    else
        decide(test, "open", json_incref(score->doubt));
    json_object_set_new(test, "repeat",
                        json_boolean(!faults && !passed && score->trials < TRIALS_MAX &&
                                     score->doubts < CONFIRMED));
    json_object_set(score->last, "repeat", json_object_get(test, "repeat"));
}

const json_t *suite_counterpart(const json_t *tests, const json_t *test)
{
    const json_t *other;
    size_t i;

    json_array_foreach (tests, i, other)
        if (member_is(other, "name", member_text(test, "name")) &&
            member_is(other, "device", member_text(test, "device")))
            return other;
    return member_find(tests, "name", member_text(test, "name"));
}

/* A key takes the state of its last trial's row, unless the test as a whole ended otherwise. */
static void cover_test(struct result *result, const json_t *test, const struct score *score)
{
    const char *role = member_text(test, "role"), *device = member_text(test, "device");
    json_t *item;
    size_t i;

    json_array_foreach (json_object_get(test, "expectations"), i, item) {
        struct covered covered = expectation_covered(item);

        if (json_array_size(json_object_get(score->missed, covered.key)) >= CONFIRMED) {
            covered.state = COVERAGE_AT_FAULT;
        } else if (json_object_get(score->missed, covered.key) &&
                   !member_is(test, "outcome", "passed")) {
            covered.state = COVERAGE_OPEN;
            covered.reason = "one trial missed it, and no second one confirmed that";
        }
        covered.device = device;
        coverage_note(result, covered);
    }
    json_array_foreach (score->trials ? NULL : json_object_get(test, "expects"), i, item)
        coverage_note(result, (struct covered){ entry_role(json_string_value(item), role),
                                                json_string_value(item), device, COVERAGE_OPEN,
                                                member_text(test, "detail"), true });
}

static void judge_test(const struct suite *suite, json_t *test, size_t index)
{
    static const char *const of_last[] = { "role", "expectations", "measured", "undetermined" };
    const json_t *baseline = suite_counterpart(json_object_get(suite->baseline, "tests"), test);
    struct score score = { .missed = json_object() };
    json_t *numbers = json_array(), *trial;
    size_t i;

    json_array_foreach (json_object_get(suite->result->root, "trials"), i, trial) {
        const json_t *tag = entry_of(trial, "tags", "test");

        if (!tag || (size_t)json_integer_value(tag) != index)
            continue;
        count_trial(&score, trial, baseline);
        json_array_append(numbers, json_object_get(trial, "index"));
    }
    if (!json_object_get(test, "title"))
        json_object_set(test, "title", json_object_get(test, "name"));
    json_object_set_new(test, "trials", numbers);
    for (i = 0; i < ARRAY_SIZE(of_last); i++)
        json_object_set(test, of_last[i], json_object_get(score.last, of_last[i]));
    if (score.trials)
        decide_run_test(suite, test, &score);
    else
        decide(test, "skipped",
               json_string(json_object_get(test, "skipped") ? member_text(test, "skipped")
                                                            : "the run did not reach it"));
    if (suite->baseline && !strcmp(member_text(test, "outcome"), "passed") &&
        !json_object_size(json_object_get(baseline, "measured")))
        decide(test, "open", json_string("its measures are missing from the baseline"));
    json_object_set(test, "baseline_outcome", json_object_get(baseline, "outcome"));
    cover_test(suite->result, test, &score);
    json_object_del(test, "expects");
    json_object_del(test, "skipped");
    json_decref(score.missed);
    json_decref(score.doubt);
}

static size_t count_outcome(const json_t *tests, const char *outcome)
{
    const json_t *test;
    size_t i, count = 0;

    json_array_foreach (tests, i, test)
        count += strcmp(member_text(test, "outcome"), outcome) == 0;
    return count;
}

static void sum_up(const struct suite *suite, const json_t *tests)
{
    struct result *result = suite->result;
    const json_t *about = json_object_get(result->root, "about"), *test;
    size_t count = json_array_size(tests), i;

    result->preface = text_json("%zu of %zu tests failed; ", count_outcome(tests, "failed"), count);
    result->conclusion = text_json("%s %zu test%s of suite %s passed%s", count > 1 ? "all" : "the",
                                   count, count > 1 ? "s" : "", member_text(about, "name"),
                                   suite->baseline ? ", with no change from the baseline" : "");
    if ((test = member_find(tests, "outcome", "open")) ||
        (test = member_find(tests, "outcome", "skipped"))) {
        result_undecided(result,
                         text_json("test %s is %s (%s)", member_text(test, "title"),
                                   member_text(test, "outcome"), member_text(test, "detail")));
        json_object_clear(result->open_keys); /* the verdict need not say it twice */
    }
    if (json_is_true(json_object_get(about, "baseline")) && !suite->baseline)
        result_undecided(result, json_string("the folder has lost its baseline.json"));
    json_array_foreach (json_object_get(suite->baseline, "tests"), i, test)
        if (json_object_size(json_object_get(test, "measured")) &&
            !member_find(tests, "name", member_text(test, "name")))
            result_undecided(result, text_json("the baseline's test %s is missing from this suite",
                                               member_text(test, "name")));
}

/* Each test has its own figures; the run's are the device's parameters. */
static void keep_parameters(json_t *section)
{
    const char *key;
    json_t *entry;
    void *next;

    json_object_foreach_safe (section, next, key, entry)
        if (!device_key_help(key))
            json_object_del(section, key);
}

void suite_conclude(struct result *result)
{
    json_t *root = result->root, *about = json_object_get(root, "about");
    json_t *tests = json_deep_copy(json_object_get(about, "tests")), *test;
    struct suite suite = { result, NULL, json_incref(json_object_get(root, "findings")) };
    size_t i;

    if (json_is_true(json_object_get(about, "baseline")))
        suite.baseline = batch_load(result, "baseline.json");
    result_section(result, "findings", json_array());
    result_section(result, "departures", json_array());
    result_section(result, "scenario", text_json("suite %s", member_text(about, "name")));
    json_object_del(root, "question");
    result_rests_on(result, 0);
    result->unanswered = 0; /* what was withheld leaves its own test open */
    json_array_foreach (tests, i, test)
        judge_test(&suite, test, i);
    sum_up(&suite, tests);
    result_section(result, "tests", tests);
    keep_parameters(json_object_get(root, "measured"));
    keep_parameters(json_object_get(root, "undetermined"));
    json_decref(suite.baseline);
    json_decref(suite.raw);
}
