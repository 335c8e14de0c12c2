/* Each real port and NIC over all trials, as its snapshots show it: the rows of "nics". */
#pragma once

#include "analyzer/core/result.h"

/* A device parameter that the NIC's DCQCN settings govern. */
struct configured_parameter {
    struct configured_parameter *next;
    const struct parameter *parameter;
    const char *setting; /* the files that hold it */
    double configured;   /* in the first trial; a later change gets a remark */
    struct value declared;
    bool declared_differs;
    const struct measurement *measured; /* or NULL */
    unsigned departing_trials;
};

/* From the least telling to the most. */
enum agreement {
    COUNTER_CANNOT_TELL,
    COUNTER_AGREES,
    COUNTER_DISAGREES,
};

/* One of the NIC's counters against the wire, in the trial that tells most. */
struct counter_check {
    enum agreement agreement;
    const char *detail; /* or NULL */
    const char *name, *what;
    uint64_t counted, seen;
    uint32_t trial;
    struct counter_check *next;
};

struct nic_summary {
    struct nic_summary *next;
    const char *host, *name, *device;
    bool is_port;
    struct fact *versions;
    struct interface_state interface; /* the first, before the first trial */
    struct configured_parameter *parameters;
    struct fact *counters; /* by how much each rose */
    struct counter_check *checks;
    struct pause_time *paused;
    struct fact *remarks; /* a clause on each subject */
};

enum wire_count {
    WIRE_FRAMES,
    WIRE_MARKS,
    WIRE_CNPS,
    WIRE_NAKS, /* of a sequence error */
    WIRE_RNR_NAKS,
    WIRE_BAD_ICRCS,
    WIRE_COUNTS
};

enum wire_direction {
    WIRE_TO_NIC,
    WIRE_FROM_NIC
};

/* What the tester saw of one NIC in one trial. */
struct wire_counts {
    uint64_t counts[2][WIRE_COUNTS]; /* by enum wire_direction */
    bool unseen;                     /* some of its traffic is not in the trace */
};

/* These two add a trial, once its figures are known. `wire` is NULL if nothing was seen. */
void nic_add_settings(struct nic_summary *nic, const struct snapshot *snapshot,
                      struct result *result);
void nic_add_counters(struct nic_summary *nic, const struct snapshot *snapshot,
                      const struct wire_counts *wire, uint32_t trial);

/* Writes "nics", and warns of all that it flags. */
void nics_report(struct result *result);
