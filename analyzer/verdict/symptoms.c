#include "analyzer/verdict/symptoms.h"

#include "analyzer/core/reference.h"
#include "analyzer/measures/e2e/symptoms.h"

#define EACH_SYMPTOM(row)                                                                          \
    for (const struct symptom *(row) = symptoms; (row) < symptoms + SYMPTOM_COUNT; (row)++)

static bool is_shown(struct measurement *measurements, const struct symptom *symptom)
{
    const struct measurement *m = measurement_known(measurements, symptom->key);

    return m && m->value.number != 0;
}

/* A clause, if the goodput is low only because the switch is as slow as was declared; or NULL. */
static const char *slow_egress(const struct result *result, const struct symptom *symptom)
{
    struct value rate = parameter_declared(&parameters[CP_RATE], &result->declared);

    if (symptom != &symptoms[SYMPTOM_COLLAPSE] || !rate.kind ||
        !is_shown(result->measurements, symptom) ||
        FIND(trial, result->trials,
             is_shown(trial->measurements, symptom) && trial_collapsed(trial, rate.number)))
        return NULL;
    return textf("the declared %s of %s explains the low goodput", parameter_key(CP_RATE),
                 quantity(rate.number, "bit/s"));
}

bool symptom_appeared(const struct result *result, const struct symptom *symptom)
{
    return is_shown(result->measurements, symptom) && !slow_egress(result, symptom);
}

bool symptoms_may_follow_from(const struct result *result, const struct parameter *parameter)
{
    EACH_SYMPTOM (symptom)
        if ((symptom == result->run->symptom || symptom_appeared(result, symptom)) &&
            parameter_causes(parameter, symptom))
            return true;
    return false;
}

/*
 * A breach of the protocol can cause any symptom. The end-to-end trial for latency tries only
 * whether another class delays a message; a slow host has no part in that, and is itself the
 * evidence for the latency that the operator complains of.
 */
static bool can_explain(const struct result *result, const struct finding *finding,
                        const struct symptom *symptom)
{
    const struct parameter *parameter = parameter_find(finding->key);

    if (finding->role == ROLE_HOST && symptom == &symptoms[SYMPTOM_LATENCY])
        return symptom == result->run->symptom;
    return symptom_appeared(result, symptom) &&
           (!parameter || parameter_causes(parameter, symptom));
}

unsigned symptoms_explained(const struct result *result, const struct finding *finding)
{
    unsigned explained = 0;

    EACH_SYMPTOM (symptom)
        explained |= (unsigned)can_explain(result, finding, symptom) << (symptom - symptoms);
    return explained;
}

/* The symptom's usual cause, if the operator has declared it and the wire showed that value. */
static const struct measurement *accepted_cause(const struct result *result,
                                                const struct symptom *symptom)
{
    const struct parameter *cause = &parameters[symptom->usual_cause];
    const struct measurement *m = measurement_find(result->measurements, cause->key.name);

    return symptom_has_sure_cause(symptom) && m && m->declared.kind && m->within &&
                   reference_side(m, parameter_harmless(cause, 0), 0)
               ? m
               : NULL;
}

const char *symptoms_conclude(struct result *result)
{
    const struct symptom *named = result->run->symptom;
    const char *accepted = slow_egress(result, &symptoms[SYMPTOM_COLLAPSE]);

    EACH_SYMPTOM (symptom) {
        const struct measurement *cause = named ? NULL : accepted_cause(result, symptom);

        if (!symptom_appeared(result, symptom) ||
            FIND(finding, result->findings, can_explain(result, finding, symptom)))
            continue;
        if (cause)
            accepted = textf("%s appeared end to end, as the declared %s of %s lets it",
                             symptom->name, cause->key, measurement_text(cause));
        else
            result_harm(result,
                        textf("%s appeared end to end, and nothing that was found explains it",
                              symptom->name));
    }
    if (named && !symptom_appeared(result, named)) {
        const char *outcome = measurement_known(result->measurements, named->key)
                                  ? "did not appear end to end"
                                  : "could not be tried end to end";

        result_undecided(result, text_join(textf("the %s %s", named->name, outcome), "; ",
                                           slow_egress(result, named)));
    }
    return accepted;
}
