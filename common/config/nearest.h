/* Finds what a misspelt name was meant to be. */
#pragma once

#include "common/config/types.h"

/* Start it as { .wanted = name }, offer every candidate, then read `best`. */
struct nearest {
    const char *wanted;
    char best[CONFIG_TEXT_MAX]; /* "": none is close */
    size_t cost;
};

void nearest_offer(struct nearest *nearest, const char *candidate);

/* "did you mean BEST?" written into `text`, or else `otherwise`. */
const char *nearest_advice(const struct nearest *nearest, const char *otherwise,
                           char text[CONFIG_TEXT_MAX]);
