/*
 * A trial is aimed at the faulty value, and on a mended device may only bound the key. So the
 * expectation has one side, and lies where the faulty value misses it and such a bound meets it.
 */
#include "analyzer/verdict/saved_scenario.h"

#include "analyzer/core/lossless.h"
#include "analyzer/measures/cp/pfc.h"
#include "analyzer/measures/rp/cnp_response.h"
#include "analyzer/verdict/trigger.h"

/* A limit shows only as far as a load goes. Its trial surely goes this many times past it. */
static const double reaches[PARAMETER_COUNT] = {
    [NP_CNP_CAPACITY] = 1.2, [NP_DRAIN_RATE] = 1.1, [NP_REORDER_WINDOW] = 1, [CP_RATE] = 1.02,
    [CP_BUFFER] = 1.15,      [CP_KMAX] = 1.04,      [RP_BYTE_RESET] = 1.5,
};

/* The search for these begins around the usual value, and then narrows in on what it has found. */
static const bool narrows[PARAMETER_COUNT] = {
    [RP_TARGET_RTT] = true,
    [RP_DECREASE_PERIOD] = true,
    [RP_ALPHA_HALF_LIFE] = true,
    [RP_INCREASE_PERIOD] = true,
    [RP_BYTE_RESET] = true,
    [CP_KMIN] = true,
    [CP_XOFF] = true,
};

static const char *equals(const char *key, const char *value)
{
    return textf("key = \"%s\"; equals = \"%s\";", key, value);
}

static const char *flag_is(const char *key, bool flag)
{
    return equals(key, flag ? "true" : "false");
}

/* Midway between the two values by ratio, so that noise carries neither across. */
static const char *figure_terms(const struct parameter *row, const struct measurement *m)
{
    double healthy = m->reference.number, reach = reaches[row - parameters], limit;

    if (m->side > 0)
        limit = healthy > 0 ? sqrt(healthy * m->low) : m->low / 2;
    else if (reach > 0)
        limit = floor(fmin(reach * m->high, healthy > 0 ? (m->high + healthy) / 2 : INFINITY)) + 1;
    else
        limit = m->high > 0 ? sqrt(healthy * m->high) : healthy / 2;
    return textf("key = \"%s\"; %s = \"%s\";", m->key, m->side > 0 ? "at_most" : "at_least",
                 parameter_spelt(row, value_of(limit)));
}

/* The depths that were tried may end just past the faulty XOFF, closer than any bound reaches. */
static const char *xoff_terms(const struct trial_result *trial, const struct measurement *m)
{
    double faulty = (m->low + m->high) / 2, limit = sqrt(faulty * m->reference.number);
    double end = result_trial_fact(trial, m->side > 0 ? SHALLOWEST_KEY : DEEPEST_KEY).number;

    if (m->side > 0)
        return textf("key = \"%s\"; at_most = \"%.0fB\";", SHALLOWEST_PAUSED_KEY,
                     fmax(limit, (faulty + end) / 2));
    return textf("key = \"%s\"; at_least = \"%.0fB\";", DEEPEST_UNPAUSED_KEY,
                 fmin(limit, (faulty + end) / 2));
}

/* What the trial of delay and CNPs shows of this controller and not of DCQCN, or the opposite. */
static const char *mark_of(struct value controller, bool present)
{
    const char *const *names = parameters[RP_CONTROLLER].key.choices;

    if (text_is(controller.choice, names[CONTROLLER_NONE]))
        return flag_is(parameter_key(RP_HEEDS_CNP), !present);
    return flag_is(text_is(controller.choice, names[CONTROLLER_WINDOW]) ? KEEPS_WINDOW_KEY
                                                                        : SLOWS_UNPROVOKED_KEY,
                   present);
}

/* One trial names DCQCN, and another the rest. May move `trial` to the latter. */
static const char *controller_terms(const struct result *result, const struct measurement *m,
                                    const struct trial_result **trial)
{
    bool wants_dcqcn = value_equals(m->reference, parameter_default(&parameters[RP_CONTROLLER]));
    const struct trial_result *naming = FIND(
        it, result->trials,
        text_is(it->device, m->device) && measurement_known(it->measurements, KEEPS_WINDOW_KEY));

    if (measurement_find((*trial)->measurements, SLOWS_UNPROVOKED_KEY))
        return wants_dcqcn ? mark_of(m->value, false) : equals(m->key, m->reference.choice);
    if (wants_dcqcn || !naming)
        return equals(m->key, m->reference.choice);
    *trial = naming;
    return mark_of(m->reference, true);
}

/* NULL where the trial fails by a finding of its own, and has no key to expect. */
static const char *terms_of(const struct result *result, const char *key,
                            const struct trial_result **trial)
{
    struct measurement *all = (*trial)->measurements;
    const struct measurement *m = measurement_find(all, key);
    const struct parameter *row = parameter_find(key);

    if (row == &parameters[CP_HEADROOM] && measurement_known(all, HAS_ROOM_KEY))
        return flag_is(HAS_ROOM_KEY, true);
    if (text_is(key, parameter_key(RP_DCQCN)))
        return equals(parameter_key(RP_CONTROLLER),
                      parameters[RP_CONTROLLER].key.choices[CONTROLLER_DCQCN]);
    if (!m || !m->side)
        return m && m->value.kind == VALUE_FLAG ? flag_is(key, m->value.number == 0) : NULL;
    if (row == &parameters[RP_CONTROLLER])
        return controller_terms(result, m, trial);
    if (row == &parameters[CP_XOFF] && measurement_known(all, DEEPEST_UNPAUSED_KEY) &&
        measurement_known(all, SHALLOWEST_PAUSED_KEY))
        return xoff_terms(*trial, m);
    if (row == &parameters[CP_XOFF] && m->inapplicable)
        return flag_is(LOSSLESS_TOPIC.key, true);
    if (m->reference.kind != VALUE_NUMBER)
        return equals(key, parameter_spelt(row, m->reference));
    return figure_terms(row, m);
}

/* Whether it showed the fault without the help of the trial before it. */
static bool shows_alone(const struct trial_result *trial, const struct finding *finding)
{
    return !trial->tags.continues && !trial->tags.lean &&
           trial_shows(trial, finding->key, finding->device);
}

const char *saved_scenario(const struct result *result, const struct finding *finding,
                           const struct trial_result *smallest)
{
    const struct parameter *row = parameter_find(finding->key);
    const struct trial_result *first = FIND(it, result->trials, shows_alone(it, finding));
    bool serves = !smallest->tags.continues && !(row && narrows[row - parameters]) &&
                  (measurement_known(smallest->measurements, finding->key) || !first ||
                   !measurement_known(first->measurements, finding->key));
    const struct trial_result *trial = serves || !first ? smallest : first;
    const char *terms = terms_of(result, finding->key, &trial);
    /* Resolved text ends with its own `expect`, and a key may be stated only once. */
    const char *text = trial->scenario_text, *own = strstr(text, "\nexpect = ");

    if (!terms)
        return text;
    return textf("%.*s\nexpect = ( { %s } );\n", (int)(own ? (size_t)(own - text) : strlen(text)),
                 text, terms);
}
