/* The symptoms that an operator can name, and that a parameter can cause. */
#pragma once

enum symptom_id {
    SYMPTOM_COLLAPSE,
    SYMPTOM_UNFAIRNESS,
    SYMPTOM_LATENCY,
    SYMPTOM_PAUSE,
    SYMPTOM_SLOW,
    SYMPTOM_COUNT,
};

struct symptom {
    const char *name, *key, *noun;
    const char *figure, *unit, *figure_words; /* the figure that says how bad it is */
    /* How far a twin's figure may be off: as a share of the link's rate, of a time, or of 1. */
    double twin_error;
};

extern const struct symptom symptoms[SYMPTOM_COUNT];

/* NULL for an unknown name. */
const struct symptom *symptom_named(const char *name);
