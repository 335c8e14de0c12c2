#include "analyzer/verdict/proof.h"

#include "analyzer/verdict/search_run.h"

const struct twin_check *proof_check(const struct result *result, const struct symptom *symptom)
{
    return FIND(check, result->run->twin ? result->run->twin->checks : NULL,
                check->symptom == symptom);
}

static bool is_cause(const struct twin_attempt *attempt)
{
    return attempt->cures && !twin_is_work_around(attempt);
}

/* The odd one among peers may be the sound one, and the change be that of all the others. */
static bool concerns(const struct twin_change *change, const struct finding *finding)
{
    if (!text_is(change->key, finding->key))
        return false;
    EACH (device, finding->diagnosed ? finding->diagnosed->devices : NULL)
        if (FIND(it, change->devices, text_is(it->text, device->text)))
            return true;
    return finding->basis != BASIS_PEERS;
}

const struct twin_change *proof_change(const struct twin_attempt *attempt,
                                       const struct finding *finding)
{
    return FIND(change, attempt->changes, concerns(change, finding));
}

bool proof_is_found(struct finding *findings, const struct twin_change *change)
{
    return FIND(finding, findings, concerns(change, finding));
}

static bool mends_findings(const struct twin_attempt *attempt, struct finding *findings)
{
    return is_cause(attempt) && !FIND(change, attempt->changes, !proof_is_found(findings, change));
}

/* A value that is as declared is a choice, unless the operator asks for this symptom's cause. */
static const struct twin_change *accepted_in(const struct result *result,
                                             const struct twin_attempt *attempt,
                                             struct finding *findings)
{
    return FIND(change, result->run->symptom ? NULL : attempt->changes,
                !proof_is_found(findings, change) && parameter_find(change->key) &&
                    parameter_declared(parameter_find(change->key), &result->declared).kind);
}

const struct twin_attempt *proof_sole_cause(const struct result *result,
                                            const struct twin_check *check, struct finding *known)
{
    const struct twin_attempt *cause = FIND(it, check->attempts, is_cause(it));

    return COUNT(it, check->attempts, is_cause(it)) == 1 && !accepted_in(result, cause, known)
               ? cause
               : NULL;
}

const struct twin_attempt *proof_cure(const struct result *result, const struct finding *finding,
                                      const struct symptom *symptom)
{
    const struct twin_check *check = proof_check(result, symptom);

    return FIND(attempt, check ? check->attempts : NULL,
                proof_change(attempt, finding) && mends_findings(attempt, result->findings));
}

/* Whether the figure gets better by more than the twin's error, though the symptom may stay. */
static bool eases(const struct twin_check *check, const struct twin_attempt *attempt)
{
    bool less_is_better =
        check->symptom == &symptoms[SYMPTOM_PAUSE] || check->symptom == &symptoms[SYMPTOM_LATENCY];

    return (less_is_better ? -1 : 1) * (attempt->after - check->predicted) > check->allowed;
}

/* Where nothing ends the symptom, what eases it is not ruled out. */
bool proof_refutes(const struct result *result, const struct finding *finding,
                   const struct symptom *symptom)
{
    const struct twin_check *check = proof_check(result, symptom);
    bool has_cause = check && FIND(it, check->attempts, is_cause(it));
    bool tried = false;

    EACH (attempt, check ? check->attempts : NULL) {
        if (twin_is_work_around(attempt) || !proof_change(attempt, finding))
            continue;
        if (has_cause ? attempt->cures : eases(check, attempt))
            return false;
        tried = true;
    }
    return tried;
}

const char *proof_changes_text(struct twin_change *changes)
{
    const char *text = NULL;

    EACH (change, changes)
        text = text_join(text, " and ", textf("%s = %s", change->key, change->setting));
    return text;
}

const char *proof_obstacle(const struct result *result, const struct symptom *symptom)
{
    const struct twin_report *twin = result->run->twin;
    const struct twin_check *check = proof_check(result, symptom);
    const char *cures = NULL;

    if (twin && twin->absent && (!check || (check->reproduced && !check->attempts)))
        return textf("no twin could show its cause, since %s", twin->absent);
    if (!check)
        return NULL;
    if (!check->reproduced)
        return textf("a twin with the measured values does not reproduce it (%s is %s, and %s in "
                     "the twin), so something is at work that Anytest does not model",
                     symptom->figure, quantity(check->measured, symptom->unit),
                     quantity(check->predicted, symptom->unit));
    EACH (attempt, check->attempts)
        if (is_cause(attempt))
            cures = text_join(cures, ", or with ", proof_changes_text(attempt->changes));
    if (!FIND(it, check->attempts, !twin_is_work_around(it)))
        return "a twin reproduces it, and no parameter departs from its reference";
    if (!cures)
        return "a twin reproduces it, and it stays when what departs from its reference is put "
               "back";
    if (COUNT(it, check->attempts, is_cause(it)) > 1)
        return textf("in a twin it ends with %s, so no one role is blamed", cures);
    return textf("in a twin it ends with %s, but the present value is declared (--symptom %s "
                 "questions that)",
                 cures, symptom->name);
}
