/*
 * Keeps a port's clock tied to the host's, and accounts for the error in each trial. Pure:
 * readings, samples and times are arguments.
 */
#pragma once

#include "primary/ports/pci/clock_fit.h"

#define ALIGNMENT_READINGS 64U

struct alignment {
    uint64_t poll_delay_ns; /* how long a frame waits for rx at best */
    struct clock_reading readings[ALIGNMENT_READINGS];
    struct clock_sample samples[CLOCK_POINTS_MAX];
    size_t reading_count, sample_count;
    struct clock_fit fit;
    bool fitted;
    bool confirmed; /* samples have agreed with the clock that is read */
    bool refuted;   /* the clock that is read is not that of the timestamps */

    /* Of the trial. */
    struct port_clock *clock; /* NULL if it goes without timestamps */
    double error_ns;          /* the worst so far */
    double least_lag_ns;      /* from a timestamp to its sample */
    uint32_t lags;
};

/* In order of time. Once the readings are refuted, samples alone count. */
void alignment_add_reading(struct alignment *alignment, struct clock_reading reading);
void alignment_add_sample(struct alignment *alignment, struct clock_sample sample);

/* Sets `clock` for a trial; false with no fit, or if its error at `now_ns` is over `most_ns`. */
bool alignment_begin(struct alignment *alignment, struct port_clock *clock, uint64_t now_ns,
                     uint64_t most_ns);

/* Forgets the errors so far: the traffic is yet to begin. */
void alignment_arm(struct alignment *alignment, uint64_t now_ns);

/* Fits anew, moves the trial's clock if it drifted past the fit's error, and notes the worst. */
void alignment_follow(struct alignment *alignment, uint64_t now_ns);

/* Returns the trial's error. */
uint64_t alignment_end(struct alignment *alignment);
