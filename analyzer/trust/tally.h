/* One pass over a trial's records, gathering what the invariants judge. Needs the trial's plan. */
#pragma once

#include "analyzer/source/channel.h"
#include "analyzer/source/load.h"

/* Of a group's workers. */
struct work_tally {
    uint64_t posted, succeeded, premature;
    uint64_t signalled, answered; /* requests that asked for a completion, and got it */
    uint64_t first_post_ns, last_completion_ns;
};

struct group_tally {
    struct work_tally work;
    uint64_t bytes;    /* that left before the stimulus stopped */
    uint64_t messages; /* whose last packet was sent */
    bool window_filled;
    bool refused; /* by a NAK or an RNR NAK */
};

struct port_tally {
    uint64_t bytes;
    uint64_t last_ns;
};

enum total {
    TOTAL_SENT,
    TOTAL_RECEIVED,
    TOTAL_MARKS,
    TOTAL_ACKS,
    TOTAL_NAKS,
    TOTAL_CNPS,
    TOTAL_COUNT
};

/* What both ways of recording keep, so that they can be compared. */
struct totals {
    uint64_t counts[TOTAL_COUNT];
    bool of_packets; /* and not of bins */
    bool lost_records;
};

struct tally {
    const struct source_trial *trial;
    uint32_t *acked_psns;         /* for each flow */
    uint32_t *next_psns;          /* likewise, as far as its bins have come */
    struct totals totals, before; /* the latter of the trial before */
    uint64_t late_limit_ns, worst_late_ns;
    uint64_t paced, late;
    uint64_t last_paced_ns;
    uint64_t answers, pauses, gaps;
    struct group_tally groups[SCENARIO_GROUPS_MAX];
    struct port_tally ports[2 * (UINT8_MAX + 1)]; /* sent, then received, for each */
};

int tally_begin(struct tally *tally, const struct source_trial *trial);
void tally_records(struct tally *tally, const struct record *records, size_t count);
void tally_end(struct tally *tally);

/* When the stimulus stopped: in a trial that was cut short, with its last record. */
uint64_t tally_stop_ns(const struct tally *tally);

/* What, other than the tester, kept a group from sending more; NULL if nothing did. */
const char *tally_held_back_by(const struct tally *tally, uint32_t group);

/* workers.c: a verbs step or a submit record; the most that a group completed on each NIC. */
void tally_work(struct tally *tally, const struct record *record);
double tally_work_peak_bps(const struct tally *tally);
