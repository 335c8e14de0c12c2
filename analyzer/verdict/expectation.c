#include "analyzer/verdict/expectation.h"

#include "analyzer/verdict/difference.h"
#include "analyzer/verdict/findings.h"
#include "common/config/expect.h"
#include "common/config/suggestion.h"

static void decide(struct expectation *row, enum expectation_outcome outcome, const char *reason)
{
    row->outcome = outcome;
    row->reason = reason;
}

static const char *why_absent(const struct trial_result *trial, const char *key)
{
    struct suggestion nearest = { .wanted = key };
    char advice[CONFIG_TEXT_MAX];

    EACH (m, trial->measurements)
        suggestion_offer(&nearest, m->key);
    return textf("the trial did not report this key; %s",
                 parameter_find(key) ? "check the scenario's measures"
                                     : suggestion_advice(&nearest, "check its spelling", advice));
}

/* A count or a fact serves as an exact figure, if the trial can be trusted. */
static struct measurement find_measurement(struct trial_result *trial, const char *key)
{
    const struct measurement *known = measurement_find(trial->measurements, key);
    struct value fact = result_trial_fact(trial, key);
    struct measurement m = {
        .key = textf("%s", key), .unit = "", .low = -INFINITY, .high = INFINITY
    };

    if (known)
        return *known;
    if (trial->broken && !fact.kind)
        m.reason = textf("the trial did not report this key, and %s did not hold",
                         invariant_name(trial->broken));
    else if (!fact.kind)
        m.reason = why_absent(trial, key);
    else if (trial->broken)
        m.reason = "withheld, because an invariant did not hold";
    else
        m.value = fact;
    if (m.value.kind == VALUE_NUMBER)
        m.low = m.high = fact.number;
    return m;
}

static const char *band_text(const struct expectation *row, double least, double most)
{
    return least == most ? quantity(least, row->seen.unit)
                         : range_text(least, most, row->seen.unit);
}

/* A bound that settles nothing keeps its own reason. */
static void settle(struct expectation *row, bool missed, bool met)
{
    if (missed || met)
        decide(row, missed ? EXPECTATION_MISSED : EXPECTATION_MET, NULL);
    else if (row->seen.value.kind)
        decide(row, EXPECTATION_OPEN, "its interval straddles a limit");
}

static void judge_band(struct expectation *row, double least, double most)
{
    row->at_least = least;
    row->at_most = most;
    settle(row, row->seen.low > most || row->seen.high < least,
           row->seen.low >= least && row->seen.high <= most);
}

static void judge_around(struct expectation *row, const struct expect_conf *expect, double centre,
                         const char *origin)
{
    const struct measurement *m = &row->seen;
    bool is_count =
        !*m->unit && !parameter_find(m->key) && measurement_is_count(m) && centre == floor(centre);
    double share = is_count ? 0 : row->trial->tolerance;

    if (*expect->tolerance)
        expect_number(expect->tolerance, "", &share);

    double margin = fabs(centre) * share;

    row->expected = textf("%s%s", quantity(centre, m->unit), origin);
    if (margin > 0)
        row->tolerance =
            textf("%.4g%% (%s)", 100 * share, band_text(row, centre - margin, centre + margin));
    judge_band(row, centre - margin, centre + margin);
}

static void judge_match(struct expectation *row, const char *wanted)
{
    struct value value = row->seen.value;
    bool is_flag = value.kind == VALUE_FLAG;

    if (is_flag && !expect_is_flag(wanted, true) && !expect_is_flag(wanted, false))
        decide(row, EXPECTATION_OPEN, "this key is true or false; mend the expectation");
    else if (is_flag || value.kind == VALUE_CHOICE)
        settle(row,
               is_flag ? !expect_is_flag(wanted, value.number != 0)
                       : !key_same_word(wanted, value.choice),
               true);
}

/* 0 stands for no limit, for no delay, or for the QP's own setting. */
static void judge_declared_zero(struct expectation *row, const struct expect_conf *expect,
                                const struct source_trial *trial)
{
    const struct parameter *parameter = parameter_find(expect->key);
    struct value timeout = findings_qp_timeout(trial);

    row->expected = textf("%s, as declared", parameter->key.word ? parameter->key.word : "0");
    if (parameter != &parameters[RP_ACK_TIMEOUT]) {
        if (parameter->key.type == KEY_TIME)
            row->tolerance = quantity(row->at_most = REFERENCE_NO_DELAY_NS, "ns");
        settle(row, reference_side(&row->seen, value_of(0), 0),
               reference_within(&row->seen, value_of(0), 0));
    } else if (timeout.kind) {
        judge_around(row, expect, timeout.number, ", the QP's setting");
    } else {
        decide(row, EXPECTATION_OPEN, "the trial's QPs have no one timeout to hold it to");
    }
}

static void judge_declared(struct expectation *row, const struct expect_conf *expect,
                           const struct result *result)
{
    const struct parameter *parameter = parameter_find(expect->key);
    struct value declared =
        parameter ? parameter_declared(parameter, &result->declared) : (struct value){ 0 };

    if (!declared.kind) {
        row->expected = "as declared";
        decide(row, EXPECTATION_NOT_JUDGED, "the testbed does not declare it");
    } else if (declared.kind != VALUE_NUMBER) {
        row->expected = textf("%s, as declared", value_text(declared, ""));
        judge_match(row, value_text(declared, ""));
    } else if (findings_asks_link_rate(row->trial, expect->key, declared)) {
        row->expected =
            textf("%s, as declared", setting_text(expect->key, declared, row->seen.unit));
        settle(row, row->seen.side, row->seen.within);
    } else if (declared.number == 0) {
        judge_declared_zero(row, expect, result->trial);
    } else {
        judge_around(row, expect, declared.number, ", as declared");
    }
    if (row->seen.inapplicable && row->outcome != EXPECTATION_MISSED)
        decide(row, EXPECTATION_NOT_JUDGED, row->seen.reason);
}

static void judge_stated(struct expectation *row, const struct expect_conf *expect)
{
    const char *unit = row->seen.unit;
    bool is_figure = row->seen.value.kind == VALUE_NUMBER || measurement_has_bound(&row->seen);
    double least = -INFINITY, most = INFINITY, centre = 0;

    row->expected = textf(
        "%s%s%s%s%s%s", expect->equals, *expect->at_least && !*expect->at_most ? "at least " : "",
        expect->at_least, *expect->at_least && *expect->at_most ? " to " : "",
        *expect->at_most && !*expect->at_least ? "at most " : "", expect->at_most);
    if (!is_figure && *expect->equals) {
        judge_match(row, expect->equals);
    } else if (!is_figure) {
        if (row->seen.value.kind)
            decide(row, EXPECTATION_OPEN, "this key is no figure; give it equals");
    } else if ((*expect->at_least && expect_number(expect->at_least, unit, &least)) ||
               (*expect->at_most && expect_number(expect->at_most, unit, &most)) ||
               (*expect->equals && expect_number(expect->equals, unit, &centre))) {
        decide(row, EXPECTATION_OPEN,
               textf("this key is a number%s%s; mend the expectation", *unit ? " in " : "", unit));
    } else if (*expect->equals) {
        judge_around(row, expect, centre, "");
    } else {
        row->expected = band_text(row, least, most);
        judge_band(row, least, most);
    }
}

static const char *observed_text(const struct measurement *m)
{
    if (!m->value.kind)
        return measurement_has_bound(m) ? measurement_range(m) : "nothing";
    return m->low == m->high || !measurement_has_bound(m)
               ? measurement_text(m)
               : textf("%s (%s)", measurement_text(m), measurement_range(m));
}

void expectations_judge_trial(struct result *result)
{
    const struct scenario *scenario = result->trial->scenario;
    struct trial_result *trial = result->current;

    for (size_t i = 0; i < scenario->expect_count; i++) {
        const struct expect_conf *expect = &scenario->expect[i];
        struct expectation row = { .role = role_of(expect->key, trial->role),
                                   .trial = trial,
                                   .seen = find_measurement(trial, expect->key),
                                   .tolerance = "none",
                                   .at_least = -INFINITY,
                                   .at_most = INFINITY };

        row.role = row.role == ROLE_E2E || row.role == ROLE_PATH ? trial->role : row.role;
        row.observed = observed_text(&row.seen);
        row.reason = row.seen.reason;
        if (*expect->at_least || *expect->at_most || *expect->equals)
            judge_stated(&row, expect);
        else
            judge_declared(&row, expect, result);
        APPEND(trial->expectations, row);
    }
}

struct finding *expectation_report(struct result *result, const struct expectation *row)
{
    return result_finding(
        result,
        (struct finding){
            .role = row->role,
            .device = row->seen.device,
            .key = row->seen.key,
            .summary = textf("shows %s of %s; expected %s", row->seen.key,
                             measurement_text(&row->seen), row->expected),
            .evidence = textf("Expected %s; observed %s; tolerance %s.", row->expected,
                              row->observed, row->tolerance),
            .remedy = "Look for a change in the device's firmware, driver or settings. If the "
                      "device is as intended, correct the expectation or the testbed's declared "
                      "value.",
            .trial = row->trial,
        });
}

struct covered expectation_covered(const struct expectation *row)
{
    enum coverage_state unjudged = row->seen.inapplicable ? COVERAGE_DOES_NOT_APPLY
                                   : row->seen.value.kind ? COVERAGE_NOT_JUDGED
                                                          : COVERAGE_OPEN;
    const enum coverage_state states[] = { [EXPECTATION_OPEN] = COVERAGE_OPEN,
                                           [EXPECTATION_MET] = COVERAGE_IN_ORDER,
                                           [EXPECTATION_MISSED] = COVERAGE_AT_FAULT,
                                           [EXPECTATION_NOT_JUDGED] = unjudged };

    return (struct covered){ .key = row->seen.key,
                             .device = row->seen.device,
                             .state = states[row->outcome],
                             .reason =
                                 row->outcome == EXPECTATION_OPEN ? row->reason : row->seen.reason,
                             .needs_answer = row->outcome == EXPECTATION_OPEN };
}

void expectations_conclude(struct result *result)
{
    EACH (trial, result->trials) {
        EACH (row, trial->expectations) {
            if (row->outcome == EXPECTATION_MISSED)
                expectation_report(result, row);
            coverage_note(coverage_row(&result->coverage, row->role), expectation_covered(row));
        }
    }
}
