#include "analyzer/verdict/diagnosis.h"

#include <stdio.h>

#include "analyzer/result/entry.h"
#include "analyzer/survey/hosts.h"
#include "analyzer/verdict/device_coverage.h"
#include "analyzer/verdict/symptoms.h"
#include "analyzer/verdict/trigger.h"
#include "analyzer/verdict/verdict.h"

static bool is_confirmed(const json_t *root, const char *key)
{
    json_t *departure;
    size_t i;

    json_array_foreach (json_object_get(root, "departures"), i, departure)
        if (!strcmp(member_text(departure, "key"), key) &&
            json_is_true(json_object_get(departure, "confirmed")))
            return true;
    return false;
}

static int rank_of(const json_t *entry, bool at_fault)
{
    bool departs = json_object_get(entry, "side") != NULL;

    return 8 * (departs == at_fault) + 4 * member_flag(entry, "within") +
           2 * (json_object_get(entry, "value") != NULL) + !json_object_get(entry, "withheld_by");
}

void diagnosis_choose_figures(struct result *result)
{
    json_t *root = result->root, *trial;
    const char *key;
    size_t i;

    for (size_t k = 0; (key = device_key(k)); k++) {
        bool at_fault = is_confirmed(root, key);
        json_t *best = NULL;

        json_array_foreach (json_object_get(root, "trials"), i, trial) {
            json_t *entry = entry_any(trial, key);
            int gain = best ? rank_of(entry, at_fault) - rank_of(best, at_fault) : 1;

            if (entry && (gain > 0 || (!gain && entry_is_narrower(entry, best))))
                best = entry;
        }
        if (!best)
            continue;
        json_object_del(json_object_get(root, "measured"), key);
        json_object_del(json_object_get(root, "undetermined"), key);
        json_object_set(
            json_object_get(root, json_object_get(best, "value") ? "measured" : "undetermined"),
            key, best);
    }
}

/* The trial's own scenario, with the expectation that it failed. */
static json_t *saved_scenario(const struct result *result, const json_t *trial, const char *key)
{
    const json_t *entry = entry_any(trial, key), *reference = json_object_get(entry, "reference");
    double centre = json_number_value(reference), tolerance = member_number(trial, "tolerance");
    char index[24], terms[160] = "";

    if (json_is_string(reference))
        snprintf(terms, sizeof(terms), " equals = \"%.60s\";", json_string_value(reference));
    else if (json_is_boolean(reference))
        snprintf(terms, sizeof(terms), " equals = %s;", json_is_true(reference) ? "true" : "false");
    else if (centre != 0)
        snprintf(terms, sizeof(terms), " at_least = %.9g; at_most = %.9g;",
                 centre * fmax(1 - tolerance, 0), centre * (1 + tolerance));
    else if (reference && json_integer_value(json_object_get(entry, "side")) > 0)
        snprintf(terms, sizeof(terms), " at_most = %.9g;", entry_low(entry) / 4);
    else if (reference)
        snprintf(terms, sizeof(terms), " at_least = %.9g;", entry_high(entry) * (1 + tolerance));
    else if (json_is_boolean(json_object_get(entry, "value")))
        snprintf(terms, sizeof(terms), " equals = %s;",
                 json_is_true(json_object_get(entry, "value")) ? "false" : "true");
    snprintf(index, sizeof(index), "%.0f", member_number(trial, "index"));
    /* A finding with no key to expect fails its scenario all the same. */
    if (!*terms)
        return json_string(member_text(result->scenarios, index));
    /* Resolved text ends with its own `expect`, and a key may be stated only once. */
    const char *text = member_text(result->scenarios, index), *own = strstr(text, "\nexpect = ");

    return text_json("%.*s\nexpect = ( { key = \"%s\";%s } );\n",
                     (int)(own ? (size_t)(own - text) : strlen(text)), text, key, terms);
}

static void complete(struct result *result, json_t *finding, struct trigger trigger)
{
    const char *key = member_text(finding, "key");
    struct phrase when = trigger_phrase(trigger.bounds);
    json_t *explains = symptoms_explained(result->root, finding);

    if (*when.text) {
        json_object_set_new(
            finding, "summary",
            text_json("%s, but only %s", member_text(finding, "summary"), when.text));
        json_object_set_new(finding, "evidence",
                            text_json("%s It shows %s, and not in the next smaller set-up.",
                                      member_text(finding, "evidence"), when.text));
    }
    json_object_set(finding, "trigger", trigger.bounds);
    json_object_set_new(finding, "incidental", json_boolean(!json_array_size(explains)));
    json_object_set_new(finding, "explains", explains);
    json_object_set(finding, "trial", json_object_get(trigger.drawn, "index"));
    json_object_set(finding, "smallest", json_object_get(trigger.trial, "scale"));
    json_object_set_new(finding, "devices", json_pack("[O]", json_object_get(finding, "device")));
    json_object_set_new(finding, "scenario", text_json("findings/%s.cfg", key));
    json_object_set_new(finding, "scenario_text", saved_scenario(result, trigger.trial, key));
}

/* What goes wrong end to end blames no one. */
static bool is_symptom(const json_t *trials, const json_t *finding)
{
    json_t *trial;
    size_t i;

    json_array_foreach (trials, i, trial)
        if (json_equal(json_object_get(trial, "index"), json_object_get(finding, "trial")))
            return !strcmp(member_text(trial, "role"), "e2e");
    return false;
}

/*
 * One finding for each key, however many devices share it; those that explain a symptom first.
 * Returns a clause on what went wrong end to end, or NULL.
 */
static json_t *settle_findings(struct result *result)
{
    json_t *trials = json_object_get(result->root, "trials"), *settled = json_array(), *finding,
           *twin, *failure = NULL;
    size_t i, explaining = 0;

    json_array_foreach (json_object_get(result->root, "findings"), i, finding) {
        const char *key = member_text(finding, "key"), *device = member_text(finding, "device");

        if (is_symptom(trials, finding)) {
            if (!failure)
                failure = text_json("end to end, the path %s", member_text(finding, "summary"));
            continue;
        }

        struct trigger trigger = trigger_find(trials, key, device);

        if (trigger.showing < 2) {
            result_warning(
                result, text_json("One trial suggested that the %s %s %s, but no second one did.",
                                  verdict_role_noun(member_text(finding, "role")), device,
                                  member_text(finding, "summary")));
        } else if ((twin = member_find(settled, "key", key))) {
            json_array_append(json_object_get(twin, "devices"), json_object_get(finding, "device"));
        } else {
            complete(result, finding, trigger);
            if (json_is_true(json_object_get(finding, "incidental")))
                json_array_append(settled, finding);
            else
                json_array_insert(settled, explaining++, finding);
        }
        json_decref(trigger.bounds);
    }
    json_array_foreach (settled, i, finding) {
        size_t others = json_array_size(json_object_get(finding, "devices")) - 1;

        if (others)
            json_object_set_new(finding, "summary",
                                text_json("%s; so do%s %zu other%s",
                                          member_text(finding, "summary"), others > 1 ? "" : "es",
                                          others, others > 1 ? "s" : ""));
    }
    result_section(result, "findings", settled);
    return failure;
}

static void rule_out(json_t *findings, const json_t *coverage)
{
    json_t *cleared = json_array(), *item;
    size_t i;

    json_array_foreach (coverage, i, item)
        json_array_extend(cleared, json_object_get(item, "in_order"));
    json_array_foreach (findings, i, item)
        json_object_set(item, "ruled_out", cleared);
    json_decref(cleared);
}

/* Takes `accepted`, a clause on a symptom that a declared choice explains, or NULL. */
static json_t *clean_conclusion(const json_t *coverage, json_t *accepted)
{
    size_t i, in_order = 0, unjudged = 0, open = 0, nics = 0;
    char rest[96] = "";
    json_t *row;

    json_array_foreach (coverage, i, row) {
        in_order += json_array_size(json_object_get(row, "in_order"));
        unjudged += json_array_size(json_object_get(row, "not_judged"));
        open += json_array_size(json_object_get(row, "not_determined"));
        nics += member_is(row, "role", "cp") ? 0 : member_count(row, "devices");
    }
    if (open)
        snprintf(rest, sizeof(rest), "; %zu that %s not declared could not be determined", open,
                 open > 1 ? "are" : "is");

    json_t *clause = text_json(
        "%s%sno transport fault; %zu parameters of %zu NICs and the switch are in order%s%s",
        accepted ? json_string_value(accepted) : "", accepted ? "; otherwise " : "", in_order, nics,
        unjudged ? ", and others have no declared value to judge by" : "", rest);

    json_decref(accepted);
    return clause;
}

void diagnosis_conclude(struct result *result)
{
    json_t *root = result->root;
    const char *symptom = member_text(json_object_get(root, "about"), "symptom");
    json_t *failure = settle_findings(result);

    states_cover(result);
    rule_out(json_object_get(root, "findings"), json_object_get(root, "coverage"));
    result->conclusion =
        clean_conclusion(json_object_get(root, "coverage"), symptoms_conclude(result));
    if (!json_array_size(json_object_get(root, "findings")))
        result_harm(result, json_incref(failure));
    json_decref(failure);
    result_section(result, "host_coverage", hosts_coverage(root));
    hosts_drop_expectations(root);
    result_section(result, "question",
                   *symptom ? text_json("Which device causes the %s, and when?", symptom)
                            : json_string("Is any device at fault, and when?"));
}
