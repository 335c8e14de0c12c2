/*
 * All that measures write. What is written at a trial's end belongs to that trial, and is merged
 * across trials; what is written at the finish belongs to the run. Each json_t argument is taken.
 */
#pragma once

#include "analyzer/base/text.h"
#include "analyzer/source/source.h"
#include "analyzer/stats/running.h"

#define SWITCH_DEVICE "switch"

struct result {
    json_t *root;        /* result.json */
    json_t *charts;      /* for the report alone */
    const char *folder;  /* the run's, where a sweep's axes and a suite's baseline lie; or NULL */
    const json_t *files; /* the source's, during the analysis */
    bool partial;        /* of some trials alone, as a search reads them */
    /* Set by the analysis before it calls a measure: */
    const struct source_trial *trial; /* NULL at the finish */
    json_t *scope;                    /* the trial's entry in "trials", or the root */
    json_t *declared;                 /* by the latest trial's testbed */
    unsigned broken;                  /* enum invariant: in the trials that are being reported */
    unsigned rests_on;
    unsigned needs; /* all that the measure's table row names */
    bool asked;     /* the scenario names the measure */
    /* Gathered for the verdict: */
    unsigned unanswered; /* invariants that withheld what was asked */
    json_t *headline;
    json_t *conclusion; /* replaces the whole clause of a verdict with no finding */
    json_t *undecided;  /* a clause: why, with no finding, there is still no verdict */
    json_t *harm;       /* a clause: the worst that was seen, and that no finding explains */
    json_t *open_keys;  /* {key: why it is open}, of those that need an answer */
    json_t *nics;       /* {role: the names of the testbed's NICs}, in a survey */
    json_t *scenarios;  /* the text of those that a finding may be saved as, by trial */
    json_t *preface;    /* goes before the clause of a finding */
};

/* What a value is a value of. `help` may be NULL for a device parameter, which has its own. */
struct topic {
    const char *key;
    const char *unit; /* "ns", "bit/s", "bytes", "1/s", or "" */
    const char *help;
    const char *device; /* or NULL */
};

struct finding {
    const char *role, *device, *key;
    json_t *summary; /* follows the device's name in the verdict: "sends no CNP..." */
    json_t *trigger; /* NULL: always */
    json_t *evidence;
    const char *next;
};

int result_open(struct result *result);
void result_close(struct result *result);
void result_enter_trial(struct result *result, const struct source_trial *trial, unsigned broken);
void result_leave_trial(struct result *result);

/*
 * From here on, values, findings and headlines are withheld if one of these invariants broke.
 * Returns whether all held. Each call of a measure starts with those of its table row.
 */
bool result_rests_on(struct result *result, unsigned invariants);

void result_figure(struct result *result, struct topic topic, struct estimate estimate);
void result_choice(struct result *result, struct topic topic, const char *choice);
void result_flag(struct result *result, struct topic topic, bool flag);
void result_undetermined(struct result *result, struct topic topic, json_t *reason);

/* Adds the members of `details` to a key that has just been written, unless it was withheld. */
void result_annotate(struct result *result, const char *key, json_t *details);

/* Undetermined, but known to lie between these; NAN leaves a side open. */
void result_bound(struct result *result, struct topic topic, double low, double high,
                  json_t *reason);

/* A fact that no invariant withholds and nothing judges. The run keeps the latest trial's. */
void result_observed(struct result *result, const char *key, json_t *fact);

/* A member of result.json itself, such as "packets". */
void result_section(struct result *result, const char *key, json_t *section);

/* One that repeats an earlier finding's device and key is left out. */
void result_finding(struct result *result, struct finding finding);

/* Notes in an entry of "trials" that it shows something wrong with that key of that device. */
void result_trial_shows(json_t *trial, const char *key, const char *device);

/* The clause that the verdict gives when nothing is wrong; the first one counts. */
void result_headline(struct result *result, json_t *clause);

/* Why, short of a finding, there is no verdict; the first one counts. */
void result_undecided(struct result *result, json_t *clause);

/* Harm that was seen and not explained. It leads the verdict; the first one counts. */
void result_harm(struct result *result, json_t *clause);
void result_warning(struct result *result, json_t *sentence);

/* `columns` is [[title, unit]...]. Returns the array of rows, to append arrays of cells to. */
json_t *result_table(struct result *result, const char *title, json_t *columns);
