#include "analyzer/verdict/coverage.h"

#include "analyzer/result/entry.h"

static const char *const lists[] = {
    [COVERAGE_DOES_NOT_APPLY] = "does_not_apply",
    [COVERAGE_IN_ORDER] = "in_order",
    [COVERAGE_NOT_JUDGED] = "not_judged",
    [COVERAGE_OPEN] = "not_determined",
    [COVERAGE_AT_FAULT] = "at_fault",
};

json_t *coverage_row(struct result *result, const char *role)
{
    if (!json_object_get(result->root, "coverage"))
        result_section(result, "coverage", json_array());

    json_t *rows = json_object_get(result->root, "coverage");
    json_t *row = member_find(rows, "role", role);

    if (row)
        return row;
    row = json_pack("{ss}", "role", role);
    for (size_t state = 0; state < ARRAY_SIZE(lists); state++)
        json_object_set_new(row, lists[state], json_array());
    json_object_set_new(row, "reasons", json_object());
    return json_array_append_new(rows, row) ? NULL : row;
}

/* Takes the key out of a better state's list. False if it has this state already, or a worse. */
static bool make_way(json_t *row, const char *key, enum coverage_state state)
{
    json_t *listed;
    size_t i;

    for (size_t held = 0; held < ARRAY_SIZE(lists); held++) {
        json_t *list = json_object_get(row, lists[held]);

        json_array_foreach (list, i, listed)
            if (!strcmp(json_string_value(listed), key))
                return held < state && !json_array_remove(list, i);
    }
    return true;
}

void coverage_note(struct result *result, struct covered covered)
{
    json_t *row = coverage_row(result, covered.role), *reasons = json_object_get(row, "reasons");
    bool named = *covered.device && strcmp(covered.device, SWITCH_DEVICE) != 0;
    json_t *reason = NULL;

    if (covered.state == COVERAGE_OPEN || covered.state == COVERAGE_DOES_NOT_APPLY)
        reason = text_json("%s%s%s%s", named ? "on " : "", named ? covered.device : "",
                           named ? ", " : "", covered.reason);
    if (make_way(row, covered.key, covered.state)) {
        json_array_append_new(json_object_get(row, lists[covered.state]), json_string(covered.key));
        json_object_del(reasons, covered.key);
        json_object_set(reasons, covered.key, reason);
    }
    if (covered.state == COVERAGE_OPEN && covered.needs_answer &&
        !json_object_get(result->open_keys, covered.key))
        json_object_set(result->open_keys, covered.key, reason);
    json_decref(reason);
}

json_t *coverage_shortfall(const struct result *result)
{
    void *first = json_object_iter(result->open_keys);
    size_t count = json_object_size(result->open_keys);

    if (!count)
        return NULL;

    const char *key = json_object_iter_key(first);
    const char *reason = json_string_value(json_object_iter_value(first));

    if (count == 1)
        return text_json("%s is open: %s", key, reason);
    return text_json("%s and %zu more are open: %s", key, count - 1, reason);
}
