/* Sets two analyzed runs side by side. */
#pragma once

#include "analyzer/verdict/difference.h"
#include "analyzer/verdict/run_facts.h"

struct compared {
    const char *path; /* as the user gave it */
    struct result result;
};

struct compared_figure {
    struct compared_figure *next;
    const char *place;                        /* the test or point, or "" */
    const struct measurement *a, *b, *either; /* one of the first two may be NULL */
    enum difference difference;
};

struct comparison {
    const struct compared *a, *b;
    json_t *changes, *nics; /* the versions, settings and counters of the two */
    struct compared_figure *figures;
};

static inline const char *difference_name(enum difference difference)
{
    return (const char *[]){ "not compared", "same", "differs" }[difference];
}

/* Adds the figures, and makes an opened result their verdict. */
void comparison_conclude(struct comparison comparison, struct result *result);
