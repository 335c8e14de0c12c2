/*
 * What the measures write and the verdict reads. What is written at a trial's end belongs to that
 * trial, and is merged across trials; what is written at the finish belongs to the run. It all lies
 * in the arena. Each json_t argument is taken.
 */
#pragma once

#include "analyzer/base/text.h"
#include "analyzer/source/source.h"
#include "analyzer/stats/running.h"
#include "common/result/invariant.h"

#define SWITCH_DEVICE "switch" /* a testbed does not name its switch */

/* A key of a device that one trial showed to be wrong. */
struct suspicion {
    struct suspicion *next;
    const char *key, *device;
};

struct trial_result {
    struct trial_result *next;
    uint32_t index;
    const char *label;
    bool planned; /* false for a capture, which has none of the next seven */
    enum role role;
    const char *device; /* under test; NULL end to end */
    struct trial_size size;
    struct trial_tags tags;
    double tolerance;
    uint64_t link_bps;
    const char *scenario_text; /* kept in a diagnosis, which saves its findings' scenarios */
    unsigned broken;           /* enum invariant */
    struct measurement *measurements;
    struct suspicion *shows;
    struct exhibit *exhibits;
    struct expectation *expectations;
    bool repeat; /* a suite's test needs another trial */
    json_t *observed, *counters, *packets;
};

struct finding {
    enum role role;
    const char *device, *key;
    const char *summary; /* follows the device's name in the verdict: "sends no CNP..." */
    const char *evidence, *remedy;
    struct trial_size trigger; /* the least of each at which it shows; 0: any */
    const char *layer;         /* of a host's */
    enum basis basis;          /* of a departure */
    const char *noun;          /* what the device is, where its role does not say: "leaf" */
    /* Set later: */
    struct finding *next;
    const struct trial_result *trial; /* its evidence, if that is one trial */
    const char *test;                 /* of a suite */
    struct diagnosed *diagnosed;
};

/* An invariant as the first trial that broke it left it, or else the first that judged it. */
struct invariant_row {
    struct invariant_row *next;
    unsigned invariant;
    bool held;
    const char *detail;
};

/* The parts that verdict/ and compare/ define are NULL until they conclude. */
struct result {
    const char *source, *testbed, *scenario, *question;
    const char *scenario_text, *testbed_text; /* of the first trial, resolved */
    bool simulated;
    const char *twin_of; /* the run of which this is a prediction, or NULL */
    const char *folder;  /* the run's, where a sweep's axes and a suite's baseline lie; or NULL */
    bool partial;        /* of some trials alone, as a search reads them */
    bool undrawn;        /* no report is written of it, so its charts need no curves */
    struct declared declared;                /* by the latest trial's testbed */
    struct text_list *devices[DEVICE_ROLES]; /* the testbed's, in each role */
    struct trial_result *trials;
    struct measurement *measurements;
    struct finding *findings;
    struct invariant_row *invariants;
    struct text_list *warnings;
    json_t *sections, *observed, *tables, *charts; /* facts for people, which nothing judges */
    /* Left by single measures, for the report and for other commands. Each may be NULL. */
    struct frame_counts *frame_counts;
    struct qp_overview *qps;
    struct nic_summary *nics;
    struct port_rows *ports;
    /* Set by the analysis before it calls a measure: */
    const struct source_trial *trial; /* this and the next: NULL at the finish */
    struct trial_result *current;
    unsigned broken; /* enum invariant: in the trials that are being reported */
    unsigned rests_on;
    unsigned needs; /* all that the measure's table row names */
    bool asked;     /* the scenario names the measure */
    /* Gathered for the verdict. The texts are clauses. */
    unsigned unanswered; /* invariants that withheld what was asked */
    const char *headline, *undecided, *harm;
    const char *trouble;    /* a run shows it, and does not judge it */
    const char *conclusion; /* replaces the whole clause of a verdict with no finding */
    const char *preface;    /* goes before the clause of a finding */
    struct run_facts *run;
    struct departure *departures;
    struct coverage_row *coverage, *host_coverage;
    struct suite_test *tests;
    struct sweep *sweep;
    struct comparison *comparison;
    const char *verdict;
    int status;
    bool valid;
};

/* What a value is a value of. */
struct topic {
    const char *key;
    const char *unit; /* "ns", "bit/s", "bytes", "1/s", or "" */
    const char *help;
    const char *device; /* or NULL */
};

static inline struct topic parameter_topic(enum parameter_id id, const char *device)
{
    return (struct topic){ parameter_key(id), parameter_unit(&parameters[id]),
                           parameters[id].key.help, device };
}

void result_open(struct result *result);
void result_enter_trial(struct result *result, const struct source_trial *trial, unsigned broken);
void result_leave_trial(struct result *result);

/*
 * From here on, values, findings and headlines are withheld if one of these invariants broke.
 * Returns whether all held. Each call of a measure starts with those of its table row.
 */
bool result_rests_on(struct result *result, unsigned invariants);

/* Each replaces what the key had, and returns what it wrote: undetermined, if that was withheld. */
struct measurement *result_figure(struct result *result, struct topic topic,
                                  struct estimate estimate);
struct measurement *result_choice(struct result *result, struct topic topic, const char *choice);
struct measurement *result_flag(struct result *result, struct topic topic, bool flag);
struct measurement *result_undetermined(struct result *result, struct topic topic,
                                        const char *reason);

/* Undetermined, but known to lie between these; NAN leaves a side open. */
struct measurement *result_bound(struct result *result, struct topic topic, double low, double high,
                                 const char *reason);

/* The parameter cannot act here. That settles it, unless another trial measures it. */
struct measurement *result_inapplicable(struct result *result, struct topic topic,
                                        const char *reason);

/* What earlier measures wrote of the current trial, or at the finish of the run. */
static inline struct measurement **result_measurements(struct result *result)
{
    return result->current ? &result->current->measurements : &result->measurements;
}

/* From the latest trial that gave the key a value; or NULL. */
const struct measurement *result_latest_known(const struct result *result, const char *key);

/* Puts a copy at the list's end, in place of any of that key. */
struct measurement *result_store(struct measurement **list, struct measurement measurement);

/* A fact that no invariant withholds and nothing judges. The run keeps the latest trial's. */
void result_observed(struct result *result, const char *key, json_t *fact);

/* A plain fact of that trial, or its count "packets.NAME"; VALUE_NONE if it has none. */
struct value result_trial_fact(const struct trial_result *trial, const char *key);

/* A member of result.json itself, such as "packets". */
void result_section(struct result *result, const char *key, json_t *section);

/* Returns NULL if it is withheld, or repeats an earlier finding's device and key. */
struct finding *result_finding(struct result *result, struct finding finding);
struct finding *result_find_finding(struct finding *list, const char *key, const char *device);

void result_trial_shows(struct trial_result *trial, const char *key, const char *device);

/* Keeps a row that is broken already, unless `replace` is set. */
void result_invariant(struct result *result, struct invariant_row row, bool replace);

/* Of each of these three, the first one counts. The headline is given when nothing is wrong. */
void result_headline(struct result *result, const char *clause);
void result_undecided(struct result *result, const char *why); /* short of a finding: no verdict */
void result_harm(struct result *result, const char *seen); /* unexplained; it leads the verdict */

void result_warning(struct result *result, const char *sentence);

/* `columns` is [[title, unit]...]. Returns the array of rows, to append arrays of cells to. */
json_t *result_table(struct result *result, const char *title, json_t *columns);
