#include "common/result/twin.h"

#include "common/result/json.h"
#include "common/util/member.h"

static const char *const origins[] = { "declared", "peers", "configured", "defaults", "none" };

static json_t *change_json(const struct twin_change *change)
{
    return json_pack("{ss ss so ss so}", "key", change->key, "setting", change->setting, "value",
                     value_json(change->value), "reference", origins[change->origin], "devices",
                     ARRAY_OF(device, change->devices, json_string(device->text)));
}

static json_t *attempt_json(const struct twin_attempt *attempt)
{
    return json_pack("{so sb so sb}", "changes",
                     ARRAY_OF(change, attempt->changes, change_json(change)), "cures",
                     attempt->cures, "after", number_json(attempt->after), "relapsed",
                     attempt->relapsed);
}

static json_t *check_json(const struct twin_check *check)
{
    return json_pack("{ss ss ss ss sb sb so so so sb si so}", "symptom", check->symptom->name,
                     "load", check->load, "figure", check->symptom->figure, "unit",
                     check->symptom->unit, "appeared", check->appeared, "twin_shows",
                     check->twin_shows, "measured", number_json(check->measured), "predicted",
                     number_json(check->predicted), "allowed", number_json(check->allowed),
                     "reproduced", check->reproduced, "runs", (int)check->runs, "attempts",
                     ARRAY_OF(attempt, check->attempts, attempt_json(attempt)));
}

json_t *twin_json(const struct twin_report *twin)
{
    return json_pack("{sb ss* ss* so}", "reproduced",
                     twin->checks && !FIND(check, twin->checks, !check->reproduced), "reason",
                     twin->absent, "testbed", twin->checks ? TWIN_TESTBED_FILE : NULL, "checks",
                     ARRAY_OF(check, twin->checks, check_json(check)));
}

static struct twin_change *changes_from_json(const json_t *list)
{
    struct twin_change *changes = NULL;
    json_t *json, *device;
    size_t i, j;

    json_array_foreach (list, i, json) {
        struct twin_change change = { .key = member_copy(json, "key"),
                                      .setting = member_copy(json, "setting"),
                                      .value = value_from_json(json_object_get(json, "value")) };

        while (change.origin < ORIGIN_NONE && !member_is(json, "reference", origins[change.origin]))
            change.origin++;
        json_array_foreach (json_object_get(json, "devices"), j, device)
            if (json_is_string(device))
                text_list_add(&change.devices, textf("%s", json_string_value(device)));
        APPEND(changes, change);
    }
    return changes;
}

static struct twin_check check_from_json(const json_t *json)
{
    struct twin_check check = {
        .symptom = symptom_named(member_text(json, "symptom")),
        .load = member_copy(json, "load"),
        .appeared = member_flag(json, "appeared"),
        .twin_shows = member_flag(json, "twin_shows"),
        .measured = member_number_or(json, "measured", NAN),
        .predicted = member_number_or(json, "predicted", NAN),
        .allowed = member_number_or(json, "allowed", NAN),
        .reproduced = member_flag(json, "reproduced"),
        .runs = (unsigned)member_count(json, "runs"),
    };
    json_t *row;
    size_t i;

    json_array_foreach (json_object_get(json, "attempts"), i, row) {
        struct twin_attempt attempt = { NULL, changes_from_json(json_object_get(row, "changes")),
                                        member_flag(row, "cures"),
                                        member_number_or(row, "after", NAN),
                                        member_flag(row, "relapsed") };

        if (attempt.changes)
            APPEND(check.attempts, attempt);
    }
    return check;
}

struct twin_report *twin_from_json(const json_t *json)
{
    struct twin_report twin = { member_copy_or_null(json, "reason"), NULL };
    json_t *row;
    size_t i;

    json_array_foreach (json_object_get(json, "checks"), i, row) {
        struct twin_check check = check_from_json(row);

        if (check.symptom)
            APPEND(twin.checks, check);
    }
    return json ? arena_copy(&twin, sizeof(twin)) : NULL;
}
