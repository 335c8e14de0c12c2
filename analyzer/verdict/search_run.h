/* The verdict of a fingerprint or a diagnosis. */
#pragma once

#include "analyzer/verdict/run_facts.h"

/* What a diagnosis adds to a finding. */
struct diagnosed {
    struct text_list *devices; /* all that share the fault */
    unsigned explains;         /* a bit for each symptom */
    struct remedy *remedy;     /* or NULL */
    struct trial_size smallest;
    const char *scenario_file, *scenario_text;
};

/* After a trial's measures: keeps its scenario, and drops the charts that add nothing. */
void search_run_leave_trial(struct result *result);

/* After the departures. */
void search_run_conclude(struct result *result);

/* Its parts: diagnosis.c settles the findings, and device_coverage.c each parameter's state. */
void diagnosis_conclude(struct result *result);
void cover_devices(struct result *result);
void cover_hosts(struct result *result);
