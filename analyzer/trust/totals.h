/* One pass over a trial's records, gathering what the invariants judge. Needs the trial's plan. */
#pragma once

#include "analyzer/source/channel.h"
#include "analyzer/source/load.h"

/* Of a group's workers. */
struct worker_totals {
    uint64_t posted, succeeded;
    uint64_t premature;           /* timed as complete no later than their posts */
    uint64_t signalled, answered; /* requests that asked for a completion, and got it */
    uint64_t first_post_ns, last_completion_ns;
};

struct group_totals {
    struct worker_totals work;
    uint64_t bytes;    /* that left before the stimulus stopped */
    uint64_t messages; /* whose last packet we sent, or that a NIC posted */
    bool window_filled;
    bool refused; /* by a NAK or an RNR NAK */
};

struct port_totals {
    uint64_t bytes;
    uint64_t last_ns;
    uint64_t requests;
    uint32_t flow; /* of the latest of those */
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
struct frame_totals {
    uint64_t counts[TOTAL_COUNT];
    bool of_packets; /* and not of bins */
    bool lost_records;
};

struct trial_totals {
    const struct source_trial *trial;
    uint32_t *acked_psns;               /* for each flow */
    uint32_t *next_psns;                /* likewise, as far as its bins have come */
    bool *heard;                        /* likewise: a frame of it was received */
    size_t unheard;                     /* how many are not */
    struct frame_totals frames, before; /* the latter of the trial before */
    uint64_t late_limit_ns, worst_late_ns;
    uint64_t paced, late;
    uint64_t last_paced_ns;
    uint64_t pauses, gaps;
    bool asked; /* one of our own packets wanted an answer */
    bool answered;
    struct group_totals groups[SCENARIO_GROUPS_MAX];
    struct port_totals ports[2 * (UINT8_MAX + 1)]; /* sent, then received, for each */
};

void totals_begin(struct trial_totals *totals, const struct source_trial *trial);
void totals_add(struct trial_totals *totals, const struct record *records, size_t count);

/* When the stimulus stopped: in a trial that was cut short, with its last record. */
uint64_t totals_stop_ns(const struct trial_totals *totals);

/* Whether the tester was only a requester that sent data to NICs, so that it met any trouble
 * itself. */
bool totals_would_show_trouble(const struct source_trial *trial);

/* A NAK, a pause, a timeout, a damaged frame, or a window that ran out. */
bool totals_show_trouble(const struct trial_totals *totals);

/* Our end at a port that sent many requests, of whose flows nothing was received; or NULL. */
const struct plan_end *totals_unheard_port(const struct trial_totals *totals, uint64_t *requests);

/* What, other than the tester, kept a group from sending more; NULL if nothing did. */
const char *totals_held_back_by(const struct trial_totals *totals, uint32_t group);

/* In workers.c. The peak is the highest rate at which any NIC's workers completed requests. */
void totals_add_work(struct trial_totals *totals, const struct record *record);
double totals_workers_peak_bps(const struct trial_totals *totals);
