#include "analyzer/verdict/symptoms.h"

#include <stdio.h>

#include "analyzer/result/entry.h"
#include "analyzer/result/parameters.h"
#include "analyzer/verdict/departures.h"
#include "common/config/symptoms.h"

static const struct symptom *named_symptom(const json_t *root)
{
    return symptom_named(member_text(json_object_get(root, "about"), "symptom"));
}

static const json_t *symptom_entry(const json_t *root, const struct symptom *symptom)
{
    char key[64];

    snprintf(key, sizeof(key), "symptom.%s", symptom->name);
    return entry_of(root, "measured", key);
}

static bool appeared(const json_t *root, const struct symptom *symptom)
{
    return member_flag(symptom_entry(root, symptom), "value");
}

bool symptoms_allow(const json_t *root, const char *key)
{
    return !named_symptom(root) || symptom_follows_from(named_symptom(root), key);
}

bool symptoms_may_follow_from(const json_t *root, const char *key)
{
    const struct symptom *symptom;

    for (size_t i = 0; (symptom = symptom_at(i)); i++)
        if ((symptom == named_symptom(root) || appeared(root, symptom)) &&
            symptom_follows_from(symptom, key))
            return true;
    return false;
}

/*
 * The end-to-end trial for latency tries only whether another class delays a message. A slow host
 * has no part in that, and is itself the evidence for the latency that the operator complains of.
 */
static bool can_explain(const json_t *root, const json_t *finding, const struct symptom *symptom)
{
    if (member_is(finding, "role", "host") && symptom == symptom_named("latency"))
        return symptom == named_symptom(root);
    return appeared(root, symptom) && symptom_follows_from(symptom, member_text(finding, "key"));
}

json_t *symptoms_explained(const json_t *root, const json_t *finding)
{
    json_t *names = json_array();
    const struct symptom *symptom;

    for (size_t i = 0; (symptom = symptom_at(i)); i++)
        if (can_explain(root, finding, symptom))
            json_array_append_new(names, json_string(symptom->name));
    return names;
}

const char *symptoms_usual_cause(const json_t *root)
{
    const struct symptom *named = named_symptom(root);

    return named && appeared(root, named) ? named->usual_cause : NULL;
}

static bool has_explaining_finding(const json_t *root, const struct symptom *symptom)
{
    json_t *finding;
    size_t i;

    json_array_foreach (json_object_get(root, "findings"), i, finding)
        if (can_explain(root, finding, symptom))
            return true;
    return false;
}

/* The operator has declared the very value that is known to cause it, and the wire showed that. */
static bool is_accepted(const json_t *root, const struct symptom *symptom)
{
    const json_t *entry = entry_any(root, symptom->usual_cause);
    json_t *harmless = parameter_harmless(symptom->usual_cause, 0);
    bool accepted = json_object_get(entry, "declared") && member_flag(entry, "within") &&
                    departures_side(entry, harmless, 0);

    json_decref(harmless);
    return accepted;
}

json_t *symptoms_conclude(struct result *result)
{
    const json_t *root = result->root;
    const struct symptom *symptom, *named = named_symptom(root), *accepted = NULL;

    for (size_t i = 0; (symptom = symptom_at(i)); i++) {
        if (!appeared(root, symptom) || has_explaining_finding(root, symptom))
            continue;
        if (!named && is_accepted(root, symptom))
            accepted = symptom;
        else
            result_harm(result, text_json("%s appeared end to end, and nothing that was found "
                                          "explains it",
                                          symptom->name));
    }
    if (named && !appeared(root, named))
        result_undecided(result,
                         text_json("the %s %s", named->name,
                                   symptom_entry(root, named) ? "did not appear end to end"
                                                              : "could not be tried end to end"));
    return accepted ? text_json("%s appeared end to end, as the declared %s of %s lets it",
                                accepted->name, accepted->usual_cause,
                                entry_phrase(entry_any(root, accepted->usual_cause)).text)
                    : NULL;
}
