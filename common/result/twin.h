/* What a diagnosis's twin showed. The orchestrator stores it in the trace, for the verdict. */
#pragma once

#include "common/result/measurement.h"

#define TWIN_MEMBER "twin" /* of the run object */
#define TWIN_TESTBED_FILE "twin.cfg"
#define TWIN_LOAD_FILE "twin-load.cfg"

/* Whose value a change puts back. */
enum twin_origin {
    ORIGIN_DECLARED,
    ORIGIN_PEERS,
    ORIGIN_CONFIGURED,
    ORIGIN_DEFAULTS,
    ORIGIN_NONE, /* nobody's: it is a work-around */
};

struct twin_change {
    struct twin_change *next;
    const char *key, *setting; /* as --set takes them, after "model." */
    struct value value;
    enum twin_origin origin;
    struct text_list *devices; /* as findings name them */
};

/* The twin with some changes, under the load that showed one symptom. */
struct twin_attempt {
    struct twin_attempt *next;
    struct twin_change *changes;
    bool cures; /* in every one of its check's runs */
    double after;
    bool relapsed; /* but for one mild showing, which doubled the runs that it had to pass */
};

#define TWIN_RUNS 3 /* at least; each has another seed, and other ends of the intervals */

/* A symptom's figure, as the fabric gave it and as the twin does. */
struct twin_check {
    struct twin_check *next;
    const struct symptom *symptom;
    const char *load; /* the scenario's name */
    bool appeared, twin_shows;
    double measured, predicted;
    double allowed; /* how far apart the two may lie */
    bool reproduced;
    unsigned runs; /* that a cure must pass */
    struct twin_attempt *attempts;
};

struct twin_report {
    const char *absent; /* why there is no twin, or why it did not finish; or NULL */
    struct twin_check *checks;
};

static inline bool twin_is_work_around(const struct twin_attempt *attempt)
{
    return attempt->changes->origin == ORIGIN_NONE;
}

json_t *twin_json(const struct twin_report *twin);

/* NULL for NULL. It lies in the arena. */
struct twin_report *twin_from_json(const json_t *json);
