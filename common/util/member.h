/* The members of a JSON object. One that is absent or of another type reads as "", 0 or false. */
#pragma once

#include <jansson.h>
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "common/util/arena.h"

static inline const char *member_text_or_null(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static inline const char *member_text(const json_t *object, const char *key)
{
    return member_text_or_null(object, key) ?: "";
}

/* A copy in the arena, which outlives the object. */
static inline const char *member_copy(const json_t *object, const char *key)
{
    return textf("%s", member_text(object, key));
}

/* The same, but NULL where there is no such text. */
static inline const char *member_copy_or_null(const json_t *object, const char *key)
{
    return member_text_or_null(object, key) ? member_copy(object, key) : NULL;
}

static inline bool member_is(const json_t *object, const char *key, const char *text)
{
    return strcmp(member_text(object, key), text) == 0;
}

static inline bool member_flag(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

static inline double member_number(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

static inline double member_number_or(const json_t *object, const char *key, double otherwise)
{
    return json_is_number(json_object_get(object, key)) ? member_number(object, key) : otherwise;
}

static inline uint64_t member_count(const json_t *object, const char *key)
{
    json_int_t value = json_integer_value(json_object_get(object, key));

    return value < 0 ? 0 : (uint64_t)value;
}

static inline void member_set_count(json_t *object, const char *key, uint64_t count)
{
    json_object_set_new(object, key, json_integer((json_int_t)count));
}

/* The first of an array's objects that has this text under `key`, or NULL. */
static inline json_t *member_find(const json_t *objects, const char *key, const char *text)
{
    json_t *object;
    size_t i;

    json_array_foreach (objects, i, object)
        if (member_is(object, key, text))
            return object;
    return NULL;
}
