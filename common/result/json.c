#include "common/result/json.h"

#include "common/result/invariant.h"
#include "common/util/member.h"

const char *basis_name(enum basis basis)
{
    return (const char *[]){ "", "declared", "harm", "peers", "twin" }[basis];
}

json_t *number_json(double value)
{
    if (!isfinite(value))
        return json_null();
    if (value == floor(value) && fabs(value) < 0x1p62)
        return json_integer((json_int_t)value);
    return json_real(value);
}

json_t *value_json(struct value value)
{
    if (value.kind == VALUE_NUMBER)
        return number_json(value.number);
    if (value.kind == VALUE_FLAG)
        return json_boolean(value.number != 0);
    return value.kind == VALUE_CHOICE ? json_string(value.choice) : NULL;
}

struct value value_from_json(const json_t *json)
{
    if (json_is_boolean(json))
        return (struct value){ VALUE_FLAG, json_is_true(json), NULL };
    if (json_is_string(json))
        return (struct value){ VALUE_CHOICE, 0, textf("%s", json_string_value(json)) };
    return json ? value_of(json_is_number(json) ? json_number_value(json) : NAN)
                : (struct value){ 0 };
}

static json_t *true_json(bool flag)
{
    return flag ? json_true() : NULL;
}

/* A figure always has both ends, and a bound only those that it knows. */
static json_t *end_json(const struct measurement *m, double end)
{
    return m->value.kind == VALUE_NUMBER || isfinite(end) ? number_json(end) : NULL;
}

json_t *measurement_json(const struct measurement *m)
{
    json_t *json = json_pack(
        "{so* ss* so* so* ss* ss so* ss* ss* so* so* so* so*}", "value", value_json(m->value),
        "reason", m->reason, "low", end_json(m, m->low), "high", end_json(m, m->high),
        "withheld_by", m->withheld_by ? invariant_name(m->withheld_by) : NULL, "unit", m->unit,
        "declared", value_json(m->declared), "device", m->device, "help", m->help, "configured",
        value_json(m->configured), "at_highest_load",
        true_json(m->at_highest_load && !m->withheld_by), "does_not_apply",
        true_json(m->inapplicable), "within", m->basis ? json_boolean(m->within) : NULL);

    if (m->side)
        json_object_update_new(json, json_pack("{so ss si}", "reference", value_json(m->reference),
                                               "basis", basis_name(m->basis), "side", m->side));
    json_object_update(json, m->details);
    return json;
}

void measurements_to_json(struct measurement *list, json_t *object)
{
    json_t *measured = json_object(), *undetermined = json_object();

    EACH (m, list)
        json_object_set_new(m->value.kind ? measured : undetermined, m->key, measurement_json(m));
    json_object_set_new(object, "measured", measured);
    json_object_set_new(object, "undetermined", undetermined);
}

static struct measurement measurement_from_json(const char *key, const json_t *json)
{
    struct measurement m = {
        .key = textf("%s", key),
        .unit = member_copy(json, "unit"),
        .device = member_copy_or_null(json, "device"),
        .value = value_from_json(json_object_get(json, "value")),
        .low = member_number_or(json, "low", -INFINITY),
        .high = member_number_or(json, "high", INFINITY),
        .declared = value_from_json(json_object_get(json, "declared")),
        .configured = value_from_json(json_object_get(json, "configured")),
        .reference = value_from_json(json_object_get(json, "reference")),
        .withheld_by = invariant_named(member_text(json, "withheld_by")),
        .at_highest_load = member_flag(json, "at_highest_load"),
        .inapplicable = member_flag(json, "does_not_apply"),
        .side = (int)member_number(json, "side"),
    };

    for (enum basis basis = BASIS_DECLARED; basis <= BASIS_TWIN; basis++)
        m.basis = member_is(json, "basis", basis_name(basis)) ? basis : m.basis;
    return m;
}

struct measurement *measurements_from_json(const json_t *object)
{
    struct measurement *list = NULL;
    const char *key;
    json_t *json;

    json_object_foreach (json_object_get(object, "measured"), key, json)
        APPEND(list, measurement_from_json(key, json));
    json_object_foreach (json_object_get(object, "undetermined"), key, json)
        APPEND(list, measurement_from_json(key, json));
    return list;
}

static json_t *index_json(struct optional_index index)
{
    return index.set ? json_integer(index.value) : NULL;
}

static struct optional_index index_from_json(const json_t *json, const char *member)
{
    return (struct optional_index){ json_object_get(json, member) != NULL,
                                    (uint32_t)member_count(json, member) };
}

json_t *tags_json(const struct trial_tags *tags)
{
    json_t *json = json_pack(
        "{so* so* so* so* so* so* so* ss* ss* so* ss* so* so* so*}", "test", index_json(tags->test),
        "point", index_json(tags->point), "host", index_json(tags->host), "peer",
        tags->size ? json_boolean(tags->size == SIZE_FULL) : NULL, "drawn", true_json(tags->drawn),
        "smallest", true_json(tags->smallest), "continues", true_json(tags->continues), "probe",
        tags->probe, "device", tags->device, "peers", value_json(tags->peers), "varies",
        tags->varies, "lean", true_json(tags->lean), "highest", true_json(tags->highest), "capped",
        tags->capped ? json_integer((json_int_t)tags->capped) : NULL);

    if (json_object_size(json))
        return json;
    json_decref(json);
    return NULL;
}

struct trial_tags tags_from_json(const json_t *json)
{
    const json_t *peer = json_object_get(json, "peer");

    return (struct trial_tags){
        .test = index_from_json(json, "test"),
        .point = index_from_json(json, "point"),
        .host = index_from_json(json, "host"),
        .size = !peer                ? SIZE_UNSTATED
                : json_is_true(peer) ? SIZE_FULL
                                     : SIZE_SMALLEST,
        .drawn = member_flag(json, "drawn"),
        .smallest = member_flag(json, "smallest"),
        .continues = member_flag(json, "continues"),
        .highest = member_flag(json, "highest"),
        .capped = (uint64_t)json_integer_value(json_object_get(json, "capped")),
        .probe = member_copy_or_null(json, "probe"),
        .device = member_copy_or_null(json, "device"),
        .peers = value_from_json(json_object_get(json, "peers")),
        .varies = member_copy_or_null(json, "varies"),
        .lean = member_flag(json, "lean"),
    };
}

json_t *trial_size_json(struct trial_size size)
{
    return json_pack("{si si si}", "qps", size.qps, "senders", size.senders, "mtu", size.mtu_bytes);
}

struct trial_size trial_size_from_json(const json_t *json)
{
    return (struct trial_size){ (uint32_t)member_count(json, "qps"),
                                (uint32_t)member_count(json, "senders"),
                                (uint32_t)member_count(json, "mtu") };
}
