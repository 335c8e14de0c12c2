/* The values that `--vary KEY=...` stands for. */
#pragma once

#include <jansson.h>

#include "common/util/error.h"

#define VARY_POINTS_MAX 500

/* All of it lives in the arena. */
struct vary_axis {
    const char *key;
    const char **texts; /* as --set takes them */
    size_t count;
    /* For sweep.json: {key, texts}, with "unit" and "numbers" if all are numbers of one sort. */
    json_t *json;
};

/*
 * Reads KEY=A,B,C, in which an item may be FROM..TO, FROM..TO:STEP or FROM..TO:xFACTOR. Whether the
 * key accepts the values is for config_load() to say.
 */
int vary_parse(const char *argument, struct vary_axis *axis, struct error *err);
