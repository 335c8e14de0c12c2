/* The symptoms that `anytest diagnose` knows, and the parameters that can cause each. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct symptom {
    const char *name;
    const char *usual_cause; /* the parameter that causes it at any but its harmless value */
    const char *const *keys; /* its track, up to a NULL */
};

/* NULL past the last. */
const struct symptom *symptom_at(size_t index);

/* NULL for an unknown name. */
const struct symptom *symptom_named(const char *name);

/* A breach of the protocol, which is no parameter, can cause any of them. */
bool symptom_follows_from(const struct symptom *symptom, const char *key);
