/* The fields of control messages. A missing field reads as "", 0 or false. */
#pragma once

#include <jansson.h>
#include <string.h>

#include "common/config/encoding.h"

static inline const char *message_text(const json_t *message, const char *key)
{
    const char *text = json_string_value(json_object_get(message, key));

    return text ? text : "";
}

static inline bool message_is(const json_t *message, const char *key, const char *value)
{
    return strcmp(message_text(message, key), value) == 0;
}

static inline uint64_t message_number(const json_t *message, const char *key)
{
    return (uint64_t)json_integer_value(json_object_get(message, key));
}

static inline bool message_flag(const json_t *message, const char *key)
{
    return json_is_true(json_object_get(message, key));
}

static inline json_t *message_new(const char *op)
{
    return json_pack("{ss}", "op", op);
}

/* It may quote a log, or have been cut inside a character, and JSON must be UTF-8. */
static inline json_t *message_of_error(struct error err)
{
    encoding_clean(err.text);
    return json_string(err.text);
}
