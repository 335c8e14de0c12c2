/* What one trial has to show for one key, should that key become a finding. */
#pragma once

#include "analyzer/core/chart.h"

/* Where a value of the key lies in a chart: at `origin` plus `factor` times the value. */
struct place {
    enum {
        PLACE_NOWHERE,
        PLACE_X,
        PLACE_Y,
        PLACE_RUN, /* the value is how far along x a line from y = `origin` goes to rise by 1 */
    } kind;
    double origin, factor;
};

#define NOWHERE ((struct place){ PLACE_NOWHERE, 0, 0 })
#define ON_X(origin, factor) ((struct place){ PLACE_X, (origin), (factor) })
#define ON_Y(factor) ((struct place){ PLACE_Y, 0, (factor) })

struct exhibit {
    struct exhibit *next;
    const char *key;
    const char *seen;  /* what came back, as a sentence; or NULL */
    const char *title; /* of the chart, which a search may have dropped since; or NULL */
    struct place place;
};

/* Both are for the current trial, and replace what it had for the key. `chart` may be NULL. */
void exhibit_seen(struct result *result, enum parameter_id id, const char *sentence);
void exhibit_chart(struct result *result, enum parameter_id id, const json_t *chart,
                   struct place place);

static inline struct exhibit *exhibit_find(const struct trial_result *trial, const char *key)
{
    return FIND(exhibit, trial->exhibits, text_is(exhibit->key, key));
}
