/* One counter over its readings, through wraps and resets. Pure. */
#pragma once

#include <glib.h>

#include "common/machine/counter_names.h"

/* Where a value was read. Only the first two members matter outside of dumps. */
struct sample_origin {
    double time_s;    /* since 1970; 0: unknown */
    uint32_t reading; /* a later one has a greater number */
    uint32_t file, folder, format;
    bool of_device; /* the file is named after one */
};

enum change {
    CHANGE_NONE,
    CHANGE_ROSE,
    CHANGE_SANK, /* by less than half, which a reset seldom does */
    CHANGE_RESET,
    CHANGES,
};

struct track {
    const struct counter *counter;
    uint32_t readings, resets;
    uint64_t last, before_zero;
    double rise;
    double doubtful;   /* more, if where it sank it was really reset */
    double wrapped;    /* the part of `rise` that is void, if it was really reset near its top */
    double if_wrapped; /* more, if one of its resets was really a wrap */
    double from_s;
    struct sample_origin latest;
    GArray *steps; /* of its growth, where the times are known */
};

enum change track_add(struct track *track, uint64_t value, const struct sample_origin *origin);

/* What it grew by, given whether the NIC's counters as a whole began again. */
double track_rise(const struct track *track, bool nic_reset);

/* Forgets every reading. */
void track_clear(struct track *track);

/* How long it was watched; 0 if that is unknown. */
static inline double track_seconds(const struct track *track)
{
    return track->from_s > 0 ? MAX(track->latest.time_s - track->from_s, 0) : 0;
}

/* A clause on when it grew: "it has grown since 2031-05-04 10:20:00 UTC". NULL without history. */
const char *track_history(const struct track *track);

const char *date_text(double time_s);
