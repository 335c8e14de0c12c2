/* A sender's DCQCN settings, wherever a capture happens to show one of them alone. */
#pragma once

#include "analyzer/measures/connections/connection.h"
#include "analyzer/measures/rp/plateau.h"

#define REACTIONS_MAX 256U
#define DEPARTURES_MAX 4096U
#define DEPARTURES_READ_MAX 48000U
#define READINGS_MAX 1024U
#define FEW_BITS (8 * 48e3) /* less than any byte counter is set to */

/* What one stretch of one connection showed of a parameter. */
struct reading {
    enum parameter_id id;
    struct estimate estimate;
    const struct connection *c;
    double time_ns;
    bool sure;   /* it needs no other reading to agree with it */
    double bits; /* sent before a lone step */
};

/* Of all connections. */
struct readings {
    struct reading items[READINGS_MAX];
    size_t count;
    size_t departures_read; /* finding plateaus is slow, so it stops at a limit */
    bool any_cnp;
    /* The first recovery, or else the first cut, that gave a figure. */
    struct sent_packet sample[DEPARTURES_MAX];
    size_t sample_count;
    double sample_cnp_ns;
    bool sample_recovers;
};

/* The time after a CNP and before the next, or before any CNP. */
struct episode {
    struct sent_packet *departures; /* from the last one before that CNP */
    size_t count;
    double cnp_ns;
    bool first;        /* it follows the connection's first CNP, and holds what went before too */
    double held_bps;   /* a rate that CNPs did not lower, up to this one; or 0 */
    double crowded_ns; /* from when it first filled the link with its NIC's other QPs; or 0 */
};

/*
 * reaction.c takes each CNP to a connection's sender, and each new packet of its data once its pace
 * has. `before_ns` is the time of the packet before.
 */
void reaction_see_data(struct readings *readings, struct connection *c,
                       const struct source_trial *trial, uint64_t before_ns, bool broken);
void reaction_see_cnp(struct readings *readings, struct connection *c,
                      const struct source_trial *trial, uint64_t time_ns);
void reaction_end(struct readings *readings, struct connection *c,
                  const struct source_trial *trial);

/* episode.c reads the cut, the increase period and the floor. */
void episode_read(struct readings *readings, const struct connection *c,
                  const struct source_trial *trial, const struct episode *episode);

static inline void readings_add(struct readings *readings, struct reading reading)
{
    if (readings->count < READINGS_MAX)
        readings->items[readings->count++] = reading;
}

/* readings.c writes the figures on which the readings agree. */
void readings_report(const struct readings *readings, struct result *result);
