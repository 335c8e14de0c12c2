#include "analyzer/core/result.h"

#include <errno.h>
#include <math.h>

#include "analyzer/result/entry.h"
#include "analyzer/trust/invariant.h"

int result_open(struct result *result)
{
    /* The members that are set last are placed now, so that the file reads from the top. */
    *result = (struct result){
        .root = json_pack("{si sn sn sn sb sb s[] s{} s{} s{} s[] s[] s[] s{} s[] s[]}", "format",
                          1, "verdict", "status", "testbed", "simulated", false, "valid", true,
                          "invariants", "packets", "measured", "undetermined", "findings",
                          "departures", "warnings", "observed", "tables", "trials"),
        .charts = json_array(),
        .open_keys = json_object(),
    };
    result->scope = result->root;
    result_section(result, "expectations", json_array());
    return result->root && result->charts && result->open_keys ? 0 : -ENOMEM;
}

void result_close(struct result *result)
{
    json_decref(result->root);
    json_decref(result->charts);
    json_decref(result->declared);
    json_decref(result->headline);
    json_decref(result->conclusion);
    json_decref(result->scenarios);
    json_decref(result->undecided);
    json_decref(result->harm);
    json_decref(result->open_keys);
    json_decref(result->nics);
    json_decref(result->preface);
    *result = (struct result){ 0 };
}

static json_t *declared_json(const struct declared *declared)
{
    json_t *values = json_object();
    struct device_value value;
    const char *key;

    for (size_t i = 0; (key = device_key(i)); i++) {
        if (!declared_value(declared, key, &value))
            continue;
        if (value.kind == DEVICE_CHOICE)
            json_object_set_new(values, key, json_string(value.choice));
        else if (value.kind == DEVICE_FLAG)
            json_object_set_new(values, key, json_boolean(value.number != 0));
        else
            json_object_set_new(values, key, number_json(value.number));
    }
    return values;
}

void result_enter_trial(struct result *result, const struct source_trial *trial, unsigned broken)
{
    json_t *names = json_array();

    for (unsigned rest = broken; rest; rest &= rest - 1)
        json_array_append_new(names, json_string(invariant_name(rest)));
    result->trial = trial;
    result->scope = json_pack("{sI so sb so s{} s{} s{} so*}", "index", (json_int_t)trial->index,
                              "label", text_json("%s", trial->label ? trial->label : ""), "valid",
                              !broken, "broken", names, "measured", "undetermined", "observed",
                              "counters", json_deep_copy(trial->counters));
    if (json_array_append_new(json_object_get(result->root, "trials"), result->scope))
        result->scope = NULL;
    json_object_set_new(result->scope, "tags",
                        json_deep_copy(json_object_get(trial->info, "tags")));
    if (trial->scenario)
        json_object_set_new(result->scope, "role",
                            json_string(scenario_role_name(trial->scenario->role)));
    if (trial->testbed) {
        json_decref(result->declared);
        result->declared = declared_json(&trial->testbed->declared);
        json_object_set_new(result->scope, "tolerance", json_real(trial->testbed->tolerance));
    }
}

void result_leave_trial(struct result *result)
{
    result->trial = NULL;
    result->scope = result->root;
}

bool result_rests_on(struct result *result, unsigned invariants)
{
    /* Once the tester has fallen silent, whatever the device does or omits means nothing. */
    result->rests_on =
        invariants ? invariants | INVARIANT_LEASE_HELD | INVARIANT_RECORDS_INTACT : 0;
    return !(result->rests_on & result->broken);
}

/* The invariants that withhold what is being written. */
static unsigned withholding(struct result *result)
{
    unsigned broken = result->rests_on & result->broken;

    if (result->asked)
        result->unanswered |= broken;
    return broken;
}

/* A testbed does not name its switch. */
static const char *device_name(const char *key, const char *device)
{
    return (!device || !*device) && !strncmp(key, "cp.", 3) ? SWITCH_DEVICE : device;
}

static void put(struct result *result, const char *section, struct topic topic, json_t *entry)
{
    unsigned broken = withholding(result);
    const char *help = topic.help ? topic.help : device_key_help(topic.key);

    if (broken) {
        json_decref(entry);
        section = "undetermined";
        entry = json_pack("{so ss}", "reason",
                          text_json("withheld, because %s did not hold", invariant_name(broken)),
                          "withheld_by", invariant_name(broken));
    }
    json_object_set_new(entry, "unit", json_string(topic.unit));
    json_object_set(entry, "declared", json_object_get(result->declared, topic.key));
    json_object_set_new(entry, "device", json_string(device_name(topic.key, topic.device)));
    json_object_set_new(entry, "help", json_string(help));
    json_object_del(json_object_get(result->scope, "measured"), topic.key);
    json_object_del(json_object_get(result->scope, "undetermined"), topic.key);
    json_object_set_new(json_object_get(result->scope, section), topic.key, entry);
}

void result_figure(struct result *result, struct topic topic, struct estimate estimate)
{
    put(result, "measured", topic,
        json_pack("{so so so}", "value", number_json(estimate.value), "low",
                  number_json(estimate.low), "high", number_json(estimate.high)));
}

void result_choice(struct result *result, struct topic topic, const char *choice)
{
    put(result, "measured", topic, json_pack("{ss}", "value", choice));
}

void result_flag(struct result *result, struct topic topic, bool flag)
{
    put(result, "measured", topic, json_pack("{sb}", "value", flag));
}

void result_annotate(struct result *result, const char *key, json_t *details)
{
    json_t *entry = entry_any(result->scope, key);

    if (!json_object_get(entry, "withheld_by"))
        json_object_update(entry, details);
    json_decref(details);
}

void result_bound(struct result *result, struct topic topic, double low, double high,
                  json_t *reason)
{
    /* Whatever the reason given, a spoilt stimulus may be why the question stays open. */
    if (result->asked)
        result->unanswered |= result->needs & result->broken;
    put(result, "undetermined", topic,
        json_pack("{so so* so*}", "reason", reason, "low", isfinite(low) ? number_json(low) : NULL,
                  "high", isfinite(high) ? number_json(high) : NULL));
}

void result_undetermined(struct result *result, struct topic topic, json_t *reason)
{
    result_bound(result, topic, NAN, NAN, reason);
}

void result_observed(struct result *result, const char *key, json_t *fact)
{
    json_object_set(json_object_get(result->scope, "observed"), key, fact);
    json_object_set_new(json_object_get(result->root, "observed"), key, fact);
}

void result_section(struct result *result, const char *key, json_t *section)
{
    json_object_set_new(result->root, key, section);
}

static bool is_known(const json_t *findings, const struct finding *finding)
{
    json_t *known;
    size_t i;

    json_array_foreach (findings, i, known)
        if (strcmp(member_text(known, "key"), finding->key) == 0 &&
            strcmp(member_text(known, "device"), finding->device) == 0)
            return true;
    return false;
}

void result_trial_shows(json_t *trial, const char *key, const char *device)
{
    if (!json_object_get(trial, "shows"))
        json_object_set_new(trial, "shows", json_object());
    json_object_set_new(json_object_get(trial, "shows"), key, text_json("%s", device));
}

void result_finding(struct result *result, struct finding finding)
{
    finding.device = device_name(finding.key, finding.device);

    json_t *findings = json_object_get(result->root, "findings");
    json_t *entry =
        json_pack("{ss so ss so so so ss}", "role", finding.role, "device",
                  text_json("%s", finding.device), "key", finding.key, "summary", finding.summary,
                  "trigger", finding.trigger ? finding.trigger : json_object(), "evidence",
                  finding.evidence, "next", finding.next);

    bool stands = !withholding(result);

    if (stands && result->trial) {
        json_object_set_new(entry, "trial", json_integer(result->trial->index));
        result_trial_shows(result->scope, finding.key, finding.device);
    }
    if (stands && !is_known(findings, &finding))
        json_array_append(findings, entry);
    json_decref(entry);
}

void result_headline(struct result *result, json_t *clause)
{
    if (!result->headline && !(result->rests_on & result->broken))
        result->headline = json_incref(clause);
    json_decref(clause);
}

void result_undecided(struct result *result, json_t *clause)
{
    if (!result->undecided)
        result->undecided = json_incref(clause);
    json_decref(clause);
}

void result_harm(struct result *result, json_t *clause)
{
    if (!result->harm)
        result->harm = json_incref(clause);
    json_decref(clause);
}

void result_warning(struct result *result, json_t *sentence)
{
    json_t *warnings = json_object_get(result->root, "warnings");

    /* Measures that read the same packets meet the same limits. */
    if (json_equal(json_array_get(warnings, json_array_size(warnings) - 1), sentence))
        json_decref(sentence);
    else
        json_array_append_new(warnings, sentence);
}

json_t *result_table(struct result *result, const char *title, json_t *columns)
{
    json_t *table = json_pack("{ss so s[]}", "title", title, "columns", columns, "rows");

    if (result->trial)
        json_object_set_new(table, "trial", json_integer(result->trial->index));
    if (json_array_append_new(json_object_get(result->root, "tables"), table))
        return NULL;
    return json_object_get(table, "rows");
}
