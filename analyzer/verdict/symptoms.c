#include "analyzer/verdict/symptoms.h"

#include "analyzer/core/reference.h"

#define EACH_SYMPTOM(row)                                                                          \
    for (const struct symptom *(row) = symptoms; (row) < symptoms + SYMPTOM_COUNT; (row)++)

bool symptom_appeared(const struct result *result, const struct symptom *symptom)
{
    const struct measurement *m = measurement_known(result->measurements, symptom->key);

    return m && m->value.number != 0;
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

    return m && m->declared.kind && m->within && reference_side(m, parameter_harmless(cause, 0), 0)
               ? m
               : NULL;
}

const char *symptoms_conclude(struct result *result)
{
    const struct symptom *named = result->run->symptom;
    const char *accepted = NULL;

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
    if (named && !symptom_appeared(result, named))
        result_undecided(result, textf("the %s %s", named->name,
                                       measurement_known(result->measurements, named->key)
                                           ? "did not appear end to end"
                                           : "could not be tried end to end"));
    return accepted;
}
