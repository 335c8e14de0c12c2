/*
 * A parameter departs when its whole interval lies outside the tolerance around a reference, or
 * when it is another choice. The reference is what the testbed declares; in a diagnosis, failing
 * that, what does no harm or what the device's peers show. What two trials show is a finding.
 */
#pragma once

#include "analyzer/core/reference.h"
#include "analyzer/verdict/run_facts.h"

/* The trials in which one key of one device departed to one side. */
struct departure {
    struct departure *next;
    const struct measurement *narrowest;
    struct departing_trial {
        struct departing_trial *next;
        uint32_t index;
    } * trials;
};

/* A twin stands for a second trial, and so does the operator's own word for a harmful value. */
static inline bool departure_needs_one_trial(const struct departure *departure)
{
    const struct measurement *m = departure->narrowest;

    return m->basis == BASIS_TWIN || (m->basis == BASIS_HARM && m->declared.kind);
}

static inline bool departure_is_confirmed(const struct departure *departure)
{
    return departure->trials->next || departure_needs_one_trial(departure);
}

/* That of a finding's key and device, or NULL. */
static inline const struct departure *departure_of(const struct result *result,
                                                   const struct finding *finding)
{
    return FIND(it, result->departures,
                text_is(it->narrowest->key, finding->key) &&
                    text_is(it->narrowest->device, finding->device));
}

/* Whether a second trial confirmed it, in words. */
const char *departure_note(const struct departure *departure);

/* No receiver can be offered more than its link carries, so a higher drain rate asks only that. */
bool findings_asks_link_rate(const struct trial_result *trial, const char *key,
                             struct value reference);

/* The timeout of the trial's QPs, if they agree on one. */
struct value findings_qp_timeout(const struct source_trial *trial);

/* Holds the current trial's parameters against their references. */
void findings_judge_trial(struct result *result);

void findings_decide(struct result *result);

/* Makes a finding of what a twin has shown to cause a symptom. That stands for a second trial. */
void findings_blame(struct result *result, const struct twin_change *change);
