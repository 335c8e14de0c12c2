/*
 * A twin is a model testbed that is made of measured values alone. It is given the trials' results
 * and a `struct testbed`, and neither holds anything of `model.`. It lies in the arena.
 */
#pragma once

#include "common/result/twin.h"
#include "primary/orchestrator/search/diagnosis.h"

struct twin_trial {
    struct twin_trial *next;
    const struct search_result *result;
};

/* One parameter of all the devices on which it measured alike. */
struct twin_setting {
    struct twin_setting *next;
    enum parameter_id id;
    const struct measurement *measured; /* the narrowest */
    struct text_list *devices;          /* as findings name them */
    bool common;                        /* no other value of the parameter has more devices */
    const struct suspect *suspect;      /* if it is a confirmed departure */
    const struct measurement *below;    /* what was measured below the suspect's trigger, or NULL */
};

struct twin {
    struct testbed testbed; /* the fabric's */
    const char *name;       /* of the run that measured it, with any reservation */
    struct twin_trial *trials;
    struct twin_setting *settings;
};

struct twin *twin_from_trials(const struct testbed *testbed, const char *name,
                              struct twin_trial *trials, struct suspect *suspects);

/* Those of which it has no parameter: "the sender NIC and the switch"; or NULL. */
const char *twin_unmeasured_roles(const struct twin *twin);

/* Some trial's value of a key that is no parameter, the narrowest; or NULL. */
const struct measurement *twin_fact(const struct twin *twin, const char *key);

/* The common value of a parameter, or VALUE_NONE. */
struct value twin_value(const struct twin *twin, enum parameter_id id);

/* Its round trip, which may be NAN, and its noise. */
struct observed_facts twin_path(const struct twin *twin);
bool twin_is_lossless(const struct twin *twin);
bool twin_sprays(const struct twin *twin);

/*
 * The testbed's text, with these changes; NULL and `err` if the model cannot be that. Run 0 has the
 * measured values; each later one has an end of every interval.
 */
const char *twin_text(const struct twin *twin, struct twin_change *changes, unsigned run,
                      struct error *err);

/* What puts the setting back to its reference; NULL if it does not depart from that. */
struct twin_change *twin_departure(const struct twin *twin, const struct twin_setting *setting);

/* Changes that may end the symptom, though nothing is wrong with what they change. */
struct twin_attempt *twin_work_arounds(const struct twin *twin, const struct symptom *symptom);

/* How the twin is run. `run` returns NULL if it could not, and then need not be asked again. */
struct twin_runner {
    const struct search_result *(*run)(void *context, const char *testbed,
                                       const struct scenario *load, const char *purpose);
    void *context;
};

/*
 * Holds the twin against the end-to-end trials among a search's steps, and looks for what ends each
 * symptom that it reproduces. `shown` becomes the load that a user would want to try again.
 */
struct twin_report twin_examine(const struct twin *twin, const struct search *search,
                                struct twin_runner runner, const struct scenario **shown);
