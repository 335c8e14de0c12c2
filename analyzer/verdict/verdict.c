#include "analyzer/verdict/verdict.h"

#include <ctype.h>
#include <stdlib.h>

#include "analyzer/result/entry.h"
#include "analyzer/trust/invariant.h"
#include "analyzer/verdict/coverage.h"

const char *verdict_role_noun(const char *role)
{
    if (strcmp(role, "np") == 0)
        return "receiver NIC";
    if (strcmp(role, "rp") == 0)
        return "sender NIC";
    if (strcmp(role, "host") == 0)
        return "host";
    return strcmp(role, "cp") == 0 ? "switch" : "path";
}

static json_t *finding_clause(const json_t *preface, const json_t *findings)
{
    const json_t *first = json_array_get(findings, 0);
    const char *device = member_text(first, "device");

    if (!strcmp(device, SWITCH_DEVICE))
        device = "";
    return text_json("%sthe %s%s%s%s %s%s", preface ? json_string_value(preface) : "",
                     verdict_role_noun(member_text(first, "role")), *device ? " (" : "", device,
                     *device ? ")" : "", member_text(first, "summary"),
                     json_array_size(findings) > 1 ? ", among other findings" : "");
}

/* Each of these explains those after it, and all the rest. */
static unsigned first_cause(unsigned broken)
{
    static const unsigned causes[] = { INVARIANT_RECORDS_INTACT, INVARIANT_LINKS_HELD,
                                       INVARIANT_NO_RESTART,     INVARIANT_RUN_COMPLETED,
                                       INVARIANT_LEASE_HELD,     INVARIANT_DEVICE_ANSWERED,
                                       INVARIANT_NO_STALL };

    for (size_t i = 0; i < ARRAY_SIZE(causes); i++)
        if (broken & causes[i])
            return causes[i];
    return broken;
}

static json_t *broken_clause(const json_t *root, unsigned broken)
{
    unsigned cause = first_cause(broken);
    const char *name = invariant_name(cause), *detail = "";
    json_t *row;
    size_t i;

    json_array_foreach (json_object_get(root, "invariants"), i, row)
        if (strcmp(member_text(row, "name"), name) == 0)
            detail = member_text(row, "detail");
    return text_json("%s (invariant %s)", detail, name);
}

static json_t *clean_clause(const struct result *result)
{
    const json_t *departure = json_array_get(json_object_get(result->root, "departures"), 0);

    if (result->conclusion)
        return json_incref(result->conclusion);
    if (departure)
        return text_json(
            "%s is %s, which differs from the declared %s but is not confirmed by a second trial",
            member_text(departure, "key"),
            json_object_get(departure, "value") ? value_phrase(departure).text
                                                : range_phrase(departure).text,
            entry_member_phrase(departure, "reference").text);
    if (result->headline)
        return text_json("no finding; %s", json_string_value(result->headline));
    return text_json("no finding");
}

static json_t *sentence(const json_t *root, json_t *clause)
{
    const char *text = clause ? json_string_value(clause) : "out of memory";
    bool starts_with_key = text[strcspn(text, ". ")] == '.';
    json_t *whole;

    if (json_is_true(json_object_get(root, "simulated")))
        whole = text_json("Simulated: %s.", text);
    else
        whole = text_json("%c%s.", starts_with_key ? text[0] : toupper(text[0]), text + 1);
    json_decref(clause);
    return whole;
}

/* An invariant leaves the question open only if no other trial made up for what it withheld. */
static bool still_withheld(const json_t *root)
{
    const char *key;
    json_t *entry;

    json_object_foreach (json_object_get(root, "undetermined"), key, entry)
        if (json_object_get(entry, "withheld_by"))
            return true;
    return false;
}

/* Takes both. Either may be NULL. */
static json_t *joined(json_t *first, json_t *second)
{
    if (!first || !second)
        return first ? first : second;

    json_t *both = text_json("%s; %s", json_string_value(first), json_string_value(second));

    json_decref(first);
    json_decref(second);
    return both;
}

/* All that stands between this result and a clean one, the worst first; NULL if nothing does. */
static json_t *obstacles(const struct result *result, unsigned broken)
{
    const json_t *root = result->root;
    unsigned blocking =
        (broken & (INVARIANT_LINKS_HELD | INVARIANT_NO_RESTART | INVARIANT_DEVICE_ANSWERED |
                   INVARIANT_RUN_COMPLETED | INVARIANT_LEASE_HELD | INVARIANT_RECORDING_HARMLESS |
                   INVARIANT_RECORDS_INTACT)) |
        (still_withheld(root) ? result->unanswered : 0);
    json_t *rest = blocking ? broken_clause(root, blocking)
                            : joined(json_incref(result->undecided), coverage_shortfall(result));

    if (!rest && member_is(root, "source", "capture") &&
        !member_count(json_object_get(root, "packets"), "roce"))
        rest = json_string("the capture holds no RoCE frame that can be read");
    return joined(json_incref(result->harm), rest);
}

void verdict_conclude(struct result *result, unsigned broken)
{
    json_t *root = result->root, *findings = json_object_get(root, "findings"), *clause;
    json_t *why = obstacles(result, broken);
    enum exit_status status = EXIT_CLEAN;

    if (json_array_size(findings)) {
        status = EXIT_FINDING;
        clause = joined(json_incref(result->harm), finding_clause(result->preface, findings));
    } else if (why) {
        status = EXIT_NO_VERDICT;
        clause = text_json("no verdict, because %s", json_string_value(why));
    } else {
        clause = clean_clause(result);
    }
    json_decref(why);
    json_object_set_new(root, "valid", json_boolean(!broken));
    json_object_set_new(root, "verdict", sentence(root, clause));
    json_object_set_new(root, "status", json_integer(status));
}
