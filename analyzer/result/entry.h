/* One key's entry under "measured" or "undetermined", of the run or of a trial. */
#pragma once

#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "analyzer/base/text.h"
#include "common/config/device.h"
#include "common/config/key.h"

static inline json_t *entry_of(const json_t *scope, const char *section, const char *key)
{
    return json_object_get(json_object_get(scope, section), key);
}

/* Measured, or else bounded or explained. */
static inline json_t *entry_any(const json_t *scope, const char *key)
{
    json_t *entry = entry_of(scope, "measured", key);

    return entry ? entry : entry_of(scope, "undetermined", key);
}

static inline double entry_low(const json_t *entry)
{
    return json_is_number(json_object_get(entry, "low")) ? member_number(entry, "low") : -INFINITY;
}

static inline double entry_high(const json_t *entry)
{
    return json_is_number(json_object_get(entry, "high")) ? member_number(entry, "high") : INFINITY;
}

/* `other` may be NULL. */
static inline bool entry_is_narrower(const json_t *entry, const json_t *other)
{
    if (other && isinf(entry_high(entry)) && isinf(entry_high(other)))
        return entry_low(entry) > entry_low(other);
    return !other || entry_high(entry) - entry_low(entry) < entry_high(other) - entry_low(other);
}

/*
 * The word that 0 stands for as a setting of the entry's parameter, such as "unlimited"; or NULL.
 * An entry does not hold its key, but has the key's help.
 */
static inline const char *entry_zero_word(const json_t *entry)
{
    const char *key;

    for (size_t i = 0; (key = device_key(i)); i++)
        if (member_is(entry, "help", device_key_help(key)))
            return device_find_key(key)->word;
    return NULL;
}

/* A member that holds a setting in the entry's unit, such as "declared". */
static inline struct phrase entry_member_phrase(const json_t *entry, const char *member)
{
    const json_t *setting = json_object_get(entry, member);
    const char *word = entry_zero_word(entry);
    bool is_word = word && json_is_number(setting) && json_number_value(setting) == 0;
    json_t *value = json_pack("{sO* ss}", "value", setting, "unit", member_text(entry, "unit"));
    struct phrase phrase = value_phrase(value);

    if (is_word)
        snprintf(phrase.text, sizeof(phrase.text), "%s", word);
    json_decref(value);
    return phrase;
}

/* Its value, or failing that its bound. */
static inline struct phrase entry_phrase(const json_t *entry)
{
    return json_object_get(entry, "value") ? value_phrase(entry) : range_phrase(entry);
}

/* The role that a key's prefix names; else that of its scenario, or failing that the path's. */
static inline const char *entry_role(const char *key, const char *scenario_role)
{
    static const char *const roles[] = { "np", "rp", "cp", "host" };

    for (size_t i = 0; i < sizeof(roles) / sizeof(*roles); i++)
        if (!strncmp(key, roles[i], strlen(roles[i])) && key[strlen(roles[i])] == '.')
            return roles[i];
    return *scenario_role ? scenario_role : "e2e";
}
