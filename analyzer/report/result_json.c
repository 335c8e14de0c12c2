/* A result as result.json has it; docs/reference/reports.md describes each member. */
#include <errno.h>

#include "analyzer/report/report.h"
#include "analyzer/verdict/comparison.h"
#include "analyzer/verdict/expectation.h"
#include "analyzer/verdict/findings.h"
#include "analyzer/verdict/remedy.h"
#include "analyzer/verdict/search_run.h"
#include "analyzer/verdict/suite.h"
#include "analyzer/verdict/sweep.h"

static json_t *texts_json(struct text_list *texts)
{
    return ARRAY_OF(item, texts, json_string(item->text));
}

static json_t *keys_json(const struct coverage_row *row, enum coverage_state state)
{
    return ARRAY_OF(covered, row->keys, covered->state == state ? json_string(covered->key) : NULL);
}

static json_t *coverage_json(const struct coverage_row *row)
{
    json_t *reasons = json_object();
    json_t *json = json_pack(
        "{ss so so so so so so ss*}", "role", role_name(row->role), "in_order",
        keys_json(row, COVERAGE_IN_ORDER), "not_judged", keys_json(row, COVERAGE_NOT_JUDGED),
        "does_not_apply", keys_json(row, COVERAGE_DOES_NOT_APPLY), "at_fault",
        keys_json(row, COVERAGE_AT_FAULT), "not_determined", keys_json(row, COVERAGE_OPEN),
        "reasons", reasons, "untested", row->untested);

    EACH (covered, row->keys)
        json_object_set_new(reasons, covered->key, json_string(covered->reason));
    if (row->searched)
        member_set_count(json, "devices", row->devices);
    if (row->devices)
        json_object_update_new(json, trial_size_json(row->largest));
    return json;
}

static json_t *threshold_json(uint32_t least)
{
    return least ? json_pack("{si}", "at_least", least) : NULL;
}

static json_t *remedy_json(const struct remedy *remedy)
{
    const struct twin_check *check = remedy->check;
    bool bare = remedy->value.kind != VALUE_NUMBER || !*parameter_unit(remedy->parameter);
    const char *spelt = parameter_spelt(remedy->parameter, remedy->value);
    json_t *json =
        json_pack("{ss so ss ss}", "key", remedy->parameter->key.name, "value",
                  bare && !remedy->value.choice ? json_loads(spelt, JSON_DECODE_ANY, NULL)
                                                : json_string(spelt),
                  "how", remedy->how, "text", remedy_text(remedy));

    if (check)
        json_object_update_new(
            json, json_pack("{ss ss ss so so ss}", "symptom", check->symptom->name, "figure",
                            check->symptom->figure, "unit", check->symptom->unit, "before",
                            number_json(check->predicted), "after",
                            number_json(remedy->cure->after), "proof", remedy_proof(remedy)));
    return json;
}

/*
 * A finding that is no parameter's departure has the basis `harm` if it is of a path or a host,
 * or if it can cause a symptom.
 */
static const char *basis_of(const struct finding *finding)
{
    if (finding->basis)
        return basis_name(finding->basis);
    for (const struct parameter *row = parameters; row < parameters + PARAMETER_ROWS; row++)
        if (text_is(row->key.name, finding->key) && row->role < DEVICE_ROLES)
            return row->causes && row != &parameters[RP_HEEDS_PAUSE] ? "harm" : "breach";
    return "harm";
}

static json_t *diagnosed_json(const struct result *result, const struct diagnosed *diagnosed)
{
    json_t *explains = json_array(), *cleared = json_array();

    for (size_t i = 0; i < SYMPTOM_COUNT; i++)
        if (diagnosed->explains >> i & 1)
            json_array_append_new(explains, json_string(symptoms[i].name));
    EACH (row, result->coverage)
        json_array_extend(cleared, arena_json(keys_json(row, COVERAGE_IN_ORDER)));
    return json_pack("{so* sb so so so ss ss so}", "remedy",
                     diagnosed->remedy ? remedy_json(diagnosed->remedy) : NULL, "incidental",
                     !diagnosed->explains, "explains", explains, "smallest",
                     trial_size_json(diagnosed->smallest), "devices",
                     texts_json(diagnosed->devices), "scenario", diagnosed->scenario_file,
                     "scenario_text", diagnosed->scenario_text, "ruled_out", cleared);
}

static json_t *finding_json(const struct result *result, const struct finding *f)
{
    json_t *json = json_pack(
        "{ss ss ss ss ss s{so* so* so*} ss ss so* ss* ss* ss*}", "role", role_name(f->role),
        "basis", basis_of(f), "device", f->device, "key", f->key, "summary", f->summary, "trigger",
        "senders", threshold_json(f->trigger.senders), "qps", threshold_json(f->trigger.qps), "mtu",
        threshold_json(f->trigger.mtu_bytes), "evidence", f->evidence, "next", f->remedy, "trial",
        f->trial ? json_integer(f->trial->index) : NULL, "layer", f->layer, "test", f->test, "noun",
        f->noun);

    if (f->diagnosed)
        json_object_update_new(json, diagnosed_json(result, f->diagnosed));
    return json;
}

static json_t *departure_json(const struct departure *departure)
{
    json_t *json =
        json_pack("{ss so sb ss}", "key", departure->narrowest->key, "trials",
                  ARRAY_OF(trial, departure->trials, json_integer(trial->index)), "confirmed",
                  departure_is_confirmed(departure), "note", departure_note(departure));

    json_object_update_new(json, measurement_json(departure->narrowest));
    return json;
}

/* A measurement's value and bound alone; {} for NULL. */
static json_t *figure_json(const struct measurement *m)
{
    return m ? json_pack("{so* so* so* ss ss*}", "value", value_json(m->value), "low",
                         finite_json(m->low), "high", finite_json(m->high), "unit", m->unit,
                         "reason", m->reason)
             : json_object();
}

static json_t *expectation_json(const struct expectation *row)
{
    json_t *json =
        json_pack("{ss ss si ss ss ss ss ss* so* so*}", "key", row->seen.key, "role",
                  role_name(row->role), "trial", row->trial->index, "outcome",
                  expectation_outcome_name(row->outcome), "expected", row->expected, "observed",
                  row->observed, "tolerance", row->tolerance, "device", row->seen.device,
                  "at_least", finite_json(row->at_least), "at_most", finite_json(row->at_most));
    struct measurement seen = row->seen;

    seen.reason = row->reason;
    json_object_update_new(json, figure_json(&seen));
    return json;
}

static json_t *expectations_json(const struct trial_result *trial)
{
    return trial && trial->expectations ? ARRAY_OF(row, trial->expectations, expectation_json(row))
                                        : NULL;
}

static json_t *trial_json(const struct result *result, const struct trial_result *trial)
{
    json_t *broken = json_array(), *shows = trial->shows ? json_object() : NULL;
    bool searched = run_is_search(result->run);
    json_t *json =
        json_pack("{si ss sb so sO sO* sO* so* ss* so* ss* so* so* so* so*}", "index", trial->index,
                  "label", trial->label, "valid", !trial->broken, "broken", broken, "observed",
                  trial->observed, "counters", trial->counters, "packets", trial->packets, "tags",
                  tags_json(&trial->tags), "role", trial->planned ? role_name(trial->role) : NULL,
                  "tolerance", trial->planned ? json_real(trial->tolerance) : NULL, "device",
                  searched ? trial->device : NULL, "scale",
                  searched ? trial_size_json(trial->size) : NULL, "shows", shows, "expectations",
                  expectations_json(trial), "repeat", trial->repeat ? json_true() : NULL);

    for (unsigned rest = trial->broken; rest; rest &= rest - 1)
        json_array_append_new(broken, json_string(invariant_name(rest)));
    EACH (shown, trial->shows)
        json_object_set_new(shows, shown->key, json_string(shown->device));
    measurements_to_json(trial->measurements, json);
    return json;
}

static json_t *test_json(const struct result *result, const struct suite_test *test)
{
    json_t *json = json_pack(
        "{ss ss ss* ss ss ss ss so so* so* ss*}", "name", test->name, "title", test->title,
        "device", test->device, "role", role_name(test->role), "question", test->question,
        "outcome", test_outcome_name(test->outcome), "detail", test->detail, "trials",
        ARRAY_OF(trial, result->trials,
                 trial_is_of_test(trial, test) ? json_integer(trial->index) : NULL),
        "expectations", expectations_json(test->last), "repeat",
        test->last ? json_boolean(test->last->repeat) : NULL, "baseline_outcome",
        test->baseline ? test_outcome_name(test->baseline->outcome) : NULL);

    if (test->last)
        measurements_to_json(test->measurements, json);
    return json;
}

static json_t *point_json(const struct sweep *sweep, const struct trial_result *trial)
{
    json_t *figures = json_object();

    EACH (m, trial->measurements)
        if (measurement_find(sweep->columns, m->key))
            json_object_set_new(figures, m->key, measurement_json(m));
    return json_pack("{si si so sb ss so}", "point", sweep_point(trial), "trial", trial->index,
                     "settings",
                     ARRAY_OF(axis, sweep->axes,
                              json_pack("{ss ss so*}", "key", axis->key, "text",
                                        sweep_setting(axis, trial)->text, "value",
                                        value_json(sweep_setting(axis, trial)->number))),
                     "valid", !trial->broken, "remark", sweep_remark(trial), "figures", figures);
}

static json_t *sweep_json(const struct result *result, const struct sweep *sweep)
{
    return json_pack("{so so so}", "axes", ARRAY_OF(axis, sweep->axes, json_incref(axis->json)),
                     "figures",
                     ARRAY_OF(m, sweep->columns,
                              json_pack("{ss ss ss}", "key", m->key, "unit", m->unit, "help",
                                        m->help ? m->help : "")),
                     "points", ARRAY_OF(trial, result->trials, point_json(sweep, trial)));
}

static json_t *compared_json(const struct compared *side)
{
    static const char *const statuses[] = { "no finding", "finding", "", "no verdict" };
    const struct result *result = &side->result;

    return json_pack("{ss ss ss ss ss ss sb}", "path", textf("%s", side->path), "command",
                     result->run->command_name, "name", result->run->name, "testbed",
                     result->testbed, "started", result->run->started, "status",
                     statuses[result->status], "valid", result->valid);
}

static json_t *comparison_json(const struct comparison *comparison)
{
    return json_pack("{so so sf sO so sO}", "a", compared_json(comparison->a), "b",
                     compared_json(comparison->b), "floor", DIFFERENCE_FLOOR, "changes",
                     comparison->changes, "figures",
                     ARRAY_OF(row, comparison->figures,
                              json_pack("{ss ss ss so so ss}", "key", row->either->key, "place",
                                        row->place, "outcome", difference_name(row->difference),
                                        "a", figure_json(row->a), "b", figure_json(row->b), "help",
                                        row->either->help ? row->either->help : "")),
                     "nics", comparison->nics);
}

/* The hosts' scenarios expect things of their own, of which a diagnosis makes findings. */
static json_t *run_expectations_json(const struct result *result)
{
    bool hides_hosts = result->run->command == COMMAND_DIAGNOSE && !result->partial;
    json_t *rows = json_array();

    EACH (trial, result->trials)
        EACH (row, trial->expectations)
            if (row->role != ROLE_HOST || !hides_hosts)
                json_array_append_new(rows, expectation_json(row));
    return rows;
}

json_t *report_as_json(const struct result *r)
{
    json_t *json =
        json_pack("{si ss si ss sb sb so ss ss* ss* so so so so}", "format", 1, "verdict",
                  r->verdict, "status", r->status, "testbed", r->testbed, "simulated", r->simulated,
                  "valid", r->valid, "invariants",
                  ARRAY_OF(row, r->invariants,
                           json_pack("{ss sb ss}", "name", invariant_name(row->invariant), "held",
                                     row->held, "detail", row->detail)),
                  "source", r->source, "scenario", r->scenario, "question", r->question, "findings",
                  ARRAY_OF(finding, r->findings, finding_json(r, finding)), "departures",
                  ARRAY_OF(departure, r->departures, departure_json(departure)), "warnings",
                  texts_json(r->warnings), "expectations", run_expectations_json(r));

    measurements_to_json(r->measurements, json);
    json_object_update_new(
        json,
        json_pack("{so* so* so* so* so* so* sO sO so* ss*}", "coverage",
                  r->coverage ? ARRAY_OF(row, r->coverage, coverage_json(row)) : NULL,
                  "host_coverage", r->host_coverage ? coverage_json(r->host_coverage) : NULL,
                  "tests", r->tests ? ARRAY_OF(test, r->tests, test_json(r, test)) : NULL, "sweep",
                  r->sweep ? sweep_json(r, r->sweep) : NULL, "comparison",
                  r->comparison ? comparison_json(r->comparison) : NULL, "setup",
                  r->testbed_text ? json_pack("{ss* ss}", "scenario", r->scenario_text, "testbed",
                                              r->testbed_text)
                                  : NULL,
                  "observed", r->observed, "tables", r->tables, "twin",
                  r->run->twin ? twin_json(r->run->twin) : NULL, "prediction_of", r->twin_of));
    json_object_update(json, r->sections);
    json_object_set_new(json, "trials", ARRAY_OF(trial, r->trials, trial_json(r, trial)));
    return arena_json(json);
}

int report_json(const struct result *result, FILE *out)
{
    if (json_dumpf(report_as_json(result), out, JSON_INDENT(2) | JSON_REAL_PRECISION(12)) &&
        !ferror(out))
        return -ENOMEM;
    fputc('\n', out);
    return 0;
}
