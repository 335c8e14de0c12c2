#include "analyzer/verdict/symptoms.h"

#include "analyzer/core/reference.h"
#include "analyzer/measures/e2e/symptoms.h"
#include "analyzer/verdict/proof.h"

#define EACH_SYMPTOM(row)                                                                          \
    for (const struct symptom *(row) = symptoms; (row) < symptoms + SYMPTOM_COUNT; (row)++)

/* What a harmful value is sure to cause. A cap on CNPs, say, may never be reached end to end. */
static const unsigned sure_causes[PARAMETER_COUNT] = {
    [NP_DRAIN_RATE] = 1 << SYMPTOM_PAUSE | 1 << SYMPTOM_SLOW,
    [RP_CONTROLLER] = 1 << SYMPTOM_PAUSE | 1 << SYMPTOM_COLLAPSE,
    [RP_ETS_LATENCY] = 1 << SYMPTOM_LATENCY,
    [CP_RATE] = 1 << SYMPTOM_SLOW,
    [CP_SCHEDULER] = 1 << SYMPTOM_UNFAIRNESS,
};

static bool is_shown(struct measurement *measurements, const struct symptom *symptom)
{
    const struct measurement *m = measurement_known(measurements, symptom->key);

    return m && m->value.number != 0;
}

/* The narrower of the switch's egress and the receiver's host, if either is declared; or NULL. */
static const struct parameter *declared_bottleneck(const struct result *result, double *rate_bps)
{
    const struct parameter *rows[] = { &parameters[CP_RATE], &parameters[NP_DRAIN_RATE] };
    const struct parameter *narrowest = NULL;

    *rate_bps = INFINITY;
    for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
        double bps = parameter_declared(rows[i], &result->declared).number;

        if (bps > 0 && bps < *rate_bps) {
            narrowest = rows[i];
            *rate_bps = bps;
        }
    }
    return narrowest;
}

/* A clause, if the goodput is low only because a device is as slow as was declared; or NULL. */
static const char *slow_as_declared(const struct result *result, enum symptom_id id)
{
    const struct symptom *symptom = &symptoms[id];
    double rate_bps;
    const struct parameter *cause = declared_bottleneck(result, &rate_bps);

    if (!(id == SYMPTOM_COLLAPSE || (id == SYMPTOM_SLOW && symptom != result->run->symptom)) ||
        !cause || !is_shown(result->measurements, symptom) ||
        FIND(trial, result->trials,
             is_shown(trial->measurements, symptom) && trial_falls_short(trial, id, rate_bps)))
        return NULL;
    return textf("the declared %s of %s explains the low goodput", cause->key.name,
                 quantity(rate_bps, "bit/s"));
}

bool symptom_appeared(const struct result *result, const struct symptom *symptom)
{
    return is_shown(result->measurements, symptom) &&
           !slow_as_declared(result, (enum symptom_id)(symptom - symptoms));
}

struct value symptom_cure(const struct symptom *symptom, const struct measurement *m,
                          const struct trial_result *trial)
{
    const struct parameter *parameter = parameter_find(m->key);

    if (!parameter || !m->declared.kind || !m->within)
        return (struct value){ 0 };

    enum parameter_id id = (enum parameter_id)(parameter - parameters);
    struct value cure = parameter_harmless(parameter, trial->link_bps);

    if (id == RP_CONTROLLER && text_is(m->value.choice, parameter->key.choices[CONTROLLER_NONE]))
        cure = (struct value){ VALUE_CHOICE, .choice = parameter->key.choices[CONTROLLER_DCQCN] };
    return sure_causes[id] >> (symptom - symptoms) & 1 && cure.kind && m->value.kind &&
                   reference_side(m, cure, trial->tolerance) ==
                       (parameter->harmless == HARMLESS_LINK_RATE ? -1 : 1)
               ? cure
               : (struct value){ 0 };
}

/* A light load shows no symptom, and nor does one that the limits refused. */
static bool limits_may_hide(const struct result *result, const struct symptom *symptom)
{
    if (result->run->command != COMMAND_DIAGNOSE)
        return false;
    return result->run->rate_limited ||
           (!measurement_known(result->measurements, symptom->key) &&
            FIND(trial, result->run->skipped, trial->load_over_limits));
}

bool symptoms_may_follow_from(const struct result *result, const struct parameter *parameter)
{
    EACH_SYMPTOM (symptom)
        if ((symptom == result->run->symptom || symptom_appeared(result, symptom) ||
             limits_may_hide(result, symptom)) &&
            parameter_causes(parameter, symptom))
            return true;
    return false;
}

/*
 * Where the twin has shown nothing, it is presumed, and a breach can cause any symptom. The
 * end-to-end trial for latency tries only whether another class delays a message; a slow host has
 * no part in that, and is itself the evidence for the latency that the operator complains of.
 */
static bool can_explain(const struct result *result, const struct finding *finding,
                        const struct symptom *symptom)
{
    const struct parameter *parameter = parameter_find(finding->key);

    if (finding->role == ROLE_HOST && symptom == &symptoms[SYMPTOM_LATENCY])
        return symptom == result->run->symptom;
    return symptom_appeared(result, symptom) &&
           (proof_cure(result, finding, symptom) ||
            (finding->basis != BASIS_TWIN && !proof_refutes(result, finding, symptom) &&
             (!parameter || parameter_causes(parameter, symptom))));
}

unsigned symptoms_explained(const struct result *result, const struct finding *finding)
{
    unsigned explained = 0;

    EACH_SYMPTOM (symptom)
        explained |= (unsigned)can_explain(result, finding, symptom) << (symptom - symptoms);
    return explained;
}

/* A sure cause of the symptom, which the operator has declared and the wire has shown; or NULL. */
static const struct measurement *accepted_cause(const struct result *result,
                                                const struct symptom *symptom)
{
    return FIND(m, result->measurements, symptom_cure(symptom, m, result->trials).kind);
}

bool symptom_needs_cause(const struct result *result, const struct symptom *symptom)
{
    return symptom_appeared(result, symptom) &&
           (result->run->symptom || !accepted_cause(result, symptom));
}

const char *symptoms_conclude(struct result *result)
{
    const struct symptom *named = result->run->symptom;
    const char *accepted = slow_as_declared(result, SYMPTOM_COLLAPSE);

    accepted = accepted ? accepted : slow_as_declared(result, SYMPTOM_SLOW);

    EACH_SYMPTOM (symptom) {
        const struct measurement *cause = named ? NULL : accepted_cause(result, symptom);

        if (!symptom_appeared(result, symptom) ||
            FIND(finding, result->findings, can_explain(result, finding, symptom)))
            continue;
        if (cause && symptom == &symptoms[SYMPTOM_SLOW] && accepted)
            continue;
        if (cause)
            accepted = textf("%s appeared end to end, as the declared %s of %s lets it",
                             symptom->noun, cause->key, measurement_text(cause));
        else
            result_harm(result,
                        text_join(textf("%s appeared end to end, and nothing that was found "
                                        "explains it",
                                        symptom->noun),
                                  ": ", proof_obstacle(result, symptom)));
    }
    if (named && !symptom_appeared(result, named)) {
        const char *outcome = measurement_known(result->measurements, named->key)
                                  ? "did not appear end to end"
                                  : "could not be tried end to end";

        result_undecided(result,
                         text_join(textf("the %s %s", named->noun, outcome), "; ",
                                   slow_as_declared(result, (enum symptom_id)(named - symptoms))));
    }
    return accepted;
}
