/* What the rows of "nics" flag, in sentences. */
#include <inttypes.h>

#include "analyzer/measures/nics/summary.h"

/* A cluster's NICs are mostly set alike, so one sentence stands for all that it is true of. */
static void say(json_t *clauses, const json_t *row, json_t *clause)
{
    const char *text = clause ? json_string_value(clause) : "";

    if (!json_object_get(clauses, text))
        json_object_set_new(clauses, text, json_array());
    json_array_append_new(json_object_get(clauses, text),
                          text_json("%s %s", member_text(row, "host"), member_text(row, "name")));
    json_decref(clause);
}

static void say_parameter(json_t *clauses, const json_t *row, const char *key,
                          const json_t *parameter)
{
    const char *unit = member_text(parameter, "unit");
    const char *configured = quantity(member_number(parameter, "configured"), unit);
    const json_t *measured = json_object_get(parameter, "measured");
    const char *setting = member_text(parameter, "setting");

    if (json_is_true(json_object_get(parameter, "declared_differs")))
        say(clauses, row,
            text_json("is configured for %s = %s (%s), but the testbed declares %s", key,
                      configured, setting,
                      setting_text(key, value_of(member_number(parameter, "declared")), unit)));
    if (json_is_true(json_object_get(parameter, "measured_differs")))
        say(clauses, row,
            text_json("is configured for %s = %s (%s), but the wire shows %s%s", key, configured,
                      setting,
                      measurement_text(measurements_from_json(
                          arena_json(json_pack("{s{sO}}", "measured", key, measured)))),
                      member_count(parameter, "departing_trials") > 1 ? "" : ", in one trial"));
}

static void say_row(json_t *clauses, const json_t *row)
{
    const char *name;
    json_t *item;

    json_object_foreach (json_object_get(row, "parameters"), name, item)
        say_parameter(clauses, row, name, item);
    json_object_foreach (json_object_get(row, "checks"), name, item)
        if (!strcmp(member_text(item, "outcome"), "disagrees"))
            say(clauses, row,
                text_json("has a counter that disagrees with the wire: in trial %" PRIu64
                          " %s rose by %" PRIu64 ", for %" PRIu64 " %s",
                          member_count(item, "trial"), name, member_count(item, "counted"),
                          member_count(item, "wire"), member_text(item, "what")));
    json_object_foreach (json_object_get(row, "remarks"), name, item)
        say(clauses, row, json_incref(item));
}

void summary_warn(struct result *result)
{
    json_t *clauses = json_object(), *row, *names;
    const char *clause;
    size_t i;

    json_array_foreach (json_object_get(result->sections, "nics"), i, row)
        say_row(clauses, row);
    json_object_foreach (clauses, clause, names) {
        const char *first = json_string_value(json_array_get(names, 0));
        size_t others = json_array_size(names) - 1;

        result_warning(
            result, taken_text(others ? text_json("%s, like %zu more, %s.", first, others, clause)
                                      : text_json("%s %s.", first, clause)));
    }
    json_decref(clauses);
}
