/* The parts of a result as JSON, for files and the other program. What is read is in the arena. */
#pragma once

#include "common/result/measurement.h"
#include "common/result/tags.h"

/* An array of one JSON value for each item of a list. A NULL value is left out. */
#define ARRAY_OF(item, list, value)                                                                \
    ({                                                                                             \
        json_t *array_ = json_array();                                                             \
        EACH (item, list)                                                                          \
            json_array_append_new(array_, (value));                                                \
        array_;                                                                                    \
    })

/* An integer where the value is whole; null where it is not finite. */
json_t *number_json(double value);

/* NULL where it is not finite, so that the member is left out. */
static inline json_t *finite_json(double value)
{
    return isfinite(value) ? number_json(value) : NULL;
}

/* NULL for VALUE_NONE. */
json_t *value_json(struct value value);
struct value value_from_json(const json_t *json);

json_t *measurement_json(const struct measurement *measurement);

/* Sets "measured" and "undetermined" in the object, or reads them from it. */
void measurements_to_json(struct measurement *list, json_t *object);
struct measurement *measurements_from_json(const json_t *object);

/* NULL if there are none. */
json_t *tags_json(const struct trial_tags *tags);
struct trial_tags tags_from_json(const json_t *json);

json_t *trial_size_json(struct trial_size size);
struct trial_size trial_size_from_json(const json_t *json);

const char *basis_name(enum basis basis);
