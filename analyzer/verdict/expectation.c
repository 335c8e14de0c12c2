#include "analyzer/verdict/expectation.h"

#include <math.h>

#include "analyzer/result/entry.h"
#include "analyzer/verdict/departures.h"
#include "common/config/expect.h"
#include "common/config/nearest.h"

#define PACKETS_PREFIX "packets."

struct judgement {
    const struct source_trial *trial;
    const struct expect_conf *expect;
    json_t *row;
    json_t *entry; /* as in "measured" or "undetermined" */
};

static void decide(const struct judgement *judgement, const char *outcome, json_t *reason)
{
    json_object_set_new(judgement->row, "outcome", json_string(outcome));
    json_object_set_new(judgement->row, "reason", reason);
}

static void offer_keys(struct nearest *nearest, json_t *object)
{
    const char *key;
    json_t *entry;

    json_object_foreach (object, key, entry)
        nearest_offer(nearest, key);
}

static json_t *absent_entry(const json_t *scope, const char *key)
{
    struct nearest nearest = { .wanted = key };
    char advice[CONFIG_TEXT_MAX];

    offer_keys(&nearest, json_object_get(scope, "measured"));
    offer_keys(&nearest, json_object_get(scope, "undetermined"));
    return json_pack("{so}", "reason",
                     text_json("the trial did not report this key; %s",
                               device_key_help(key)
                                   ? "check the scenario's measures"
                                   : nearest_advice(&nearest, "check its spelling", advice)));
}

/* A new reference. A count or a fact serves as an exact figure, if the trial can be trusted. */
static json_t *find_entry(const json_t *scope, const char *key)
{
    json_t *entry = entry_any(scope, key), *fact;

    if (entry)
        return json_incref(entry);
    if (strncmp(key, PACKETS_PREFIX, strlen(PACKETS_PREFIX)) == 0)
        fact = json_object_get(json_object_get(scope, "packets"), key + strlen(PACKETS_PREFIX));
    else
        fact = json_object_get(json_object_get(scope, "observed"), key);
    if (!json_is_number(fact) && !json_is_string(fact) && !json_is_boolean(fact))
        return absent_entry(scope, key);
    if (!json_is_true(json_object_get(scope, "valid")))
        return json_pack("{ss}", "reason", "withheld, because an invariant did not hold");
    if (json_is_number(fact))
        return json_pack("{sO sO sO}", "value", fact, "low", fact, "high", fact);
    return json_pack("{sO}", "value", fact);
}

static void set_finite(json_t *row, const char *key, double number)
{
    if (isfinite(number))
        json_object_set_new(row, key, number_json(number));
}

static struct phrase band_phrase(const struct judgement *judgement, double least, double most)
{
    json_t *band = json_pack("{ss}", "unit", member_text(judgement->entry, "unit"));
    struct phrase phrase;

    set_finite(band, "low", least);
    set_finite(band, "high", most);
    phrase = least == most ? quantity(least, member_text(band, "unit")) : range_phrase(band);
    json_decref(band);
    return phrase;
}

static void judge_band(const struct judgement *judgement, double least, double most)
{
    double low = entry_low(judgement->entry);
    double high = entry_high(judgement->entry);

    set_finite(judgement->row, "at_least", least);
    set_finite(judgement->row, "at_most", most);
    if (low > most || high < least)
        decide(judgement, "missed", NULL);
    else if (low >= least && high <= most)
        decide(judgement, "met", NULL);
    else if (json_object_get(judgement->entry, "value"))
        decide(judgement, "open", json_string("its interval straddles a limit"));
}

static void state(const struct judgement *judgement, json_t *expected, json_t *tolerance)
{
    json_object_set_new(judgement->row, "expected", expected);
    json_object_set_new(judgement->row, "tolerance", tolerance);
}

static void judge_around(const struct judgement *judgement, double centre, const char *origin)
{
    const json_t *entry = judgement->entry;
    bool is_count = !*member_text(entry, "unit") && !device_key_help(judgement->expect->key) &&
                    json_is_integer(json_object_get(entry, "value")) && centre == floor(centre) &&
                    member_number(entry, "low") == member_number(entry, "high");
    double share = is_count ? 0 : judgement->trial->testbed->tolerance, margin;

    if (*judgement->expect->tolerance)
        expect_number(judgement->expect->tolerance, "", &share);
    margin = fabs(centre) * share;
    state(judgement, text_json("%s%s", quantity(centre, member_text(entry, "unit")).text, origin),
          margin > 0 ? text_json("%.4g%% (%s)", 100 * share,
                                 band_phrase(judgement, centre - margin, centre + margin).text)
                     : NULL);
    judge_band(judgement, centre - margin, centre + margin);
}

static void judge_match(const struct judgement *judgement, const char *wanted)
{
    const json_t *value = json_object_get(judgement->entry, "value");

    if (json_is_boolean(value) && !expect_is_flag(wanted, true) && !expect_is_flag(wanted, false))
        decide(judgement, "open", json_string("this key is true or false; mend the expectation"));
    else if (json_is_boolean(value))
        decide(judgement, expect_is_flag(wanted, json_is_true(value)) ? "met" : "missed", NULL);
    else if (json_is_string(value))
        decide(judgement, expect_is_choice(wanted, json_string_value(value)) ? "met" : "missed",
               NULL);
}

/* 0 stands for no limit, for no delay, or for the QP's own setting. */
static void judge_declared_zero(const struct judgement *judgement, const struct key *parameter)
{
    json_t *timeout = departures_qp_timeout(judgement->trial), *zero = json_integer(0);

    state(judgement, text_json("%s, as declared", parameter->word ? parameter->word : "0"), NULL);
    if (parameter->type == KEY_TIME && !parameter->word) {
        json_object_set_new(judgement->row, "tolerance",
                            json_string(quantity(DEPARTURE_NO_DELAY_NS, "ns").text));
        set_finite(judgement->row, "at_most", DEPARTURE_NO_DELAY_NS);
    }
    if (parameter->type == KEY_TIME && parameter->word && timeout)
        judge_around(judgement, json_number_value(timeout), ", the QP's setting");
    else if (parameter->type == KEY_TIME && parameter->word)
        decide(judgement, "open", json_string("the trial's QPs have no one timeout to hold it to"));
    else if (departures_side(judgement->entry, zero, 0))
        decide(judgement, "missed", NULL);
    else if (departures_within(judgement->entry, zero, 0))
        decide(judgement, "met", NULL);
    else if (json_object_get(judgement->entry, "value"))
        decide(judgement, "open", json_string("its interval straddles a limit"));
    json_decref(timeout);
    json_decref(zero);
}

static void judge_declared(const struct judgement *judgement)
{
    const char *key = judgement->expect->key, *word;
    struct device_value declared;

    if (!declared_value(&judgement->trial->testbed->declared, key, &declared)) {
        state(judgement, json_string("as declared"), NULL);
        decide(judgement, "not judged", json_string("the testbed does not declare it"));
    } else if (declared.kind != DEVICE_NUMBER) {
        word = declared.kind == DEVICE_CHOICE ? declared.choice
               : declared.number != 0         ? "yes"
                                              : "no";
        state(judgement, text_json("%s, as declared", word), NULL);
        judge_match(judgement, word);
    } else if (declared.number == 0) {
        judge_declared_zero(judgement, device_find_key(key));
    } else {
        judge_around(judgement, declared.number, ", as declared");
    }
}

static void judge_stated(const struct judgement *judgement)
{
    const struct expect_conf *expect = judgement->expect;
    const json_t *entry = judgement->entry;
    const char *unit = member_text(entry, "unit");
    bool is_figure = json_object_get(entry, "low") || json_object_get(entry, "high");
    double least = -INFINITY, most = INFINITY, centre = 0;

    state(judgement,
          text_json("%s%s%s%s%s%s", expect->equals,
                    *expect->at_least && !*expect->at_most ? "at least " : "", expect->at_least,
                    *expect->at_least && *expect->at_most ? " to " : "",
                    *expect->at_most && !*expect->at_least ? "at most " : "", expect->at_most),
          NULL);
    if (!is_figure && *expect->equals) {
        judge_match(judgement, expect->equals);
    } else if (!is_figure) {
        if (json_object_get(entry, "value"))
            decide(judgement, "open", json_string("this key is no figure; give it equals"));
    } else if ((*expect->at_least && expect_number(expect->at_least, unit, &least)) ||
               (*expect->at_most && expect_number(expect->at_most, unit, &most)) ||
               (*expect->equals && expect_number(expect->equals, unit, &centre))) {
        decide(
            judgement, "open",
            text_json("this key is a number%s%s; mend the expectation", *unit ? " in " : "", unit));
    } else if (*expect->equals) {
        judge_around(judgement, centre, "");
    } else {
        state(judgement, text_json("%s", band_phrase(judgement, least, most).text), NULL);
        judge_band(judgement, least, most);
    }
}

static json_t *observed_text(const json_t *entry)
{
    struct phrase range = range_phrase(entry);

    if (!json_object_get(entry, "value"))
        return text_json("%s", *range.text ? range.text : "nothing");
    if (member_number(entry, "low") == member_number(entry, "high"))
        return text_json("%s", value_phrase(entry).text);
    return text_json("%s (%s)", value_phrase(entry).text, range.text);
}

static json_t *judge(const struct result *result, const struct expect_conf *expect)
{
    static const char *const copied[] = { "value", "low", "high", "unit", "device" };
    const struct source_trial *trial = result->trial;
    json_t *entry = find_entry(result->scope, expect->key);
    const char *role = entry_role(expect->key, scenario_role_name(trial->scenario->role));
    struct judgement judgement = { trial, expect,
                                   json_pack("{ss ss sI ss ss so ss}", "key", expect->key, "role",
                                             role, "trial", (json_int_t)trial->index, "outcome",
                                             "open", "expected", "", "observed",
                                             observed_text(entry), "tolerance", "none"),
                                   entry };

    for (size_t i = 0; i < ARRAY_SIZE(copied); i++)
        json_object_set(judgement.row, copied[i], json_object_get(entry, copied[i]));
    if (*expect->at_least || *expect->at_most || *expect->equals)
        judge_stated(&judgement);
    else
        judge_declared(&judgement);
    if (!strcmp(member_text(judgement.row, "outcome"), "open") &&
        !json_object_get(judgement.row, "reason"))
        json_object_set(judgement.row, "reason", json_object_get(entry, "reason"));
    json_decref(entry);
    return judgement.row;
}

void expectations_judge_trial(struct result *result)
{
    const struct scenario *scenario = result->trial->scenario;
    json_t *rows;

    if (!scenario || !scenario->expect_count)
        return;
    rows = json_array();
    for (size_t i = 0; i < scenario->expect_count; i++)
        json_array_append_new(rows, judge(result, &scenario->expect[i]));
    json_array_extend(json_object_get(result->root, "expectations"), rows);
    json_object_set_new(result->scope, "expectations", rows);
}

const json_t *expectation_find(const json_t *rows, const char *outcome)
{
    return member_find(rows, "outcome", outcome);
}

void expectation_report(struct result *result, const json_t *row)
{
    json_t *findings = json_object_get(result->root, "findings");
    size_t known = json_array_size(findings);

    result_rests_on(result, 0);
    result_finding(
        result,
        (struct finding){
            .role = member_text(row, "role"),
            .device = member_text(row, "device"),
            .key = member_text(row, "key"),
            .summary = text_json("shows %s of %s; expected %s", member_text(row, "key"),
                                 entry_phrase(row).text, member_text(row, "expected")),
            .evidence =
                text_json("Expected %s; observed %s; tolerance %s.", member_text(row, "expected"),
                          member_text(row, "observed"), member_text(row, "tolerance")),
            .next = "Look for a change in the device's firmware, driver or settings. If the device "
                    "is as intended, correct the expectation or the testbed's declared value.",
        });
    json_object_set(json_array_get(findings, known), "trial", json_object_get(row, "trial"));
}

struct covered expectation_covered(const json_t *row)
{
    struct covered covered = { member_text(row, "role"),   member_text(row, "key"),
                               member_text(row, "device"), COVERAGE_OPEN,
                               member_text(row, "reason"), true };

    if (member_is(row, "outcome", "met"))
        covered.state = COVERAGE_IN_ORDER;
    else if (member_is(row, "outcome", "missed"))
        covered.state = COVERAGE_AT_FAULT;
    else if (member_is(row, "outcome", "not judged") && json_object_get(row, "value"))
        covered.state = COVERAGE_NOT_JUDGED;
    else if (member_is(row, "outcome", "not judged"))
        covered.needs_answer = false;
    return covered;
}

void expectations_conclude(struct result *result)
{
    const json_t *row;
    size_t i;

    json_array_foreach (json_object_get(result->root, "expectations"), i, row) {
        if (member_is(row, "outcome", "missed"))
            expectation_report(result, row);
        coverage_note(result, expectation_covered(row));
    }
}
