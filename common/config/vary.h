/* The values that `--vary KEY=...` stands for. */
#pragma once

#include <jansson.h>

#include "common/util/error.h"

#define VARY_POINTS_MAX 500

/*
 * From KEY=A,B,C, in which an item may be FROM..TO, FROM..TO:STEP or FROM..TO:xFACTOR, makes
 * {"key", "texts": [as --set takes them]}. If all are numbers of one sort, it also has "unit" and
 * "numbers", as in result.json. Whether the key accepts them is for config_load() to say.
 */
int vary_parse(const char *argument, json_t **axis, struct error *err);
