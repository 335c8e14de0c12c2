/* Suggests what a misspelt name was meant to be. */
#pragma once

#include "common/config/types.h"

/* Start it as { .wanted = name }, offer every candidate, then read `best`. */
struct suggestion {
    const char *wanted;
    char best[CONFIG_TEXT_MAX]; /* "": none is close */
    size_t cost; /* 4 for each wrong letter, and 1 more if a group or folder was left out */
};

void suggestion_offer(struct suggestion *nearest, const char *candidate);

/* "did you mean BEST?" written into `text`, or else `otherwise`. */
const char *suggestion_advice(const struct suggestion *nearest, const char *otherwise,
                              char text[CONFIG_TEXT_MAX]);

/* The same, into a buffer that lasts until the end of the enclosing block. */
#define SUGGESTION_OR(nearest, otherwise)                                                          \
    suggestion_advice(nearest, otherwise, (char[CONFIG_TEXT_MAX]){ "" })
