/*
 * A climb is what a QP sends from a cut until its next CNP. DCQCN climbs in steps, one kind by time
 * and one by bytes. Each takes the rate halfway to a target, which later steps also raise.
 */
#pragma once

#include "analyzer/measures/rp/plateau.h"

#define CLIMBS_MAX 288U
#define CLIMB_POINTS_MAX 12288U

/* By the CNPs before it. The climbs of one kind share the lag from their last CNP to their cut. */
enum climb_kind {
    CLIMB_LONE, /* a QP's first CNP */
    CLIMB_DEEP, /* its first train */
    CLIMB_RAMP, /* its last train, after others have lowered the target */
    CLIMB_FINE, /* a lone CNP after those */
    CLIMB_KINDS
};

/*
 * The mean of a few departures. Their bits differ from the ideal by jitter, and by an offset that
 * wanders, since a step takes hold only within a packet. A Kalman filter follows that offset.
 */
struct climb_point {
    double time_ns; /* since the last CNP */
    double bits;    /* since the first point */
    double gain, weight;
};

struct climb {
    enum climb_kind kind;
    bool at_top; /* its target is the link's rate, to which no step adds */
    size_t first, count;
    double first_bps;
};

/* Climbs out of a first cut come first, and are called staircases. */
struct climbs {
    struct climb items[CLIMBS_MAX];
    struct climb_point points[CLIMB_POINTS_MAX];
    size_t count, staircases, point_count;
    struct estimate lag_ns[CLIMB_KINDS];
    double step_ns, step_bits; /* the most that a staircase's first step came after */
    double reaction_ns;        /* from a first CNP until its cut shows */
    double jitter_ns, packet_bits;
};

/* Adds the climb from a QP's cut to `bottom`, which CNP number `cnp` was the last to cause. */
void climbs_add_staircase(struct climbs *climbs, const struct timeline *timeline, size_t cnp,
                          const struct plateaus *plateaus, const struct plateau *bottom,
                          bool at_top);

/* Adds the climb after that CNP, as far as it stays well below `top_bps`. A staircase scales it. */
void climbs_add_later(struct climbs *climbs, const struct timeline *timeline, size_t cnp,
                      enum climb_kind kind, double top_bps);

/* What a step adds to the target depends on how many of each kind came before it. */
struct increase_rule {
    unsigned fast_steps;  /* of one kind, which add nothing */
    unsigned hyper_steps; /* of both kinds, after which the increase is hyper; 0: it never is */
    bool by_timer;        /* the timer's alone count for that */
    bool grows;           /* and with each further pair it grows by as much again */
};

struct climb_fit {
    size_t count; /* the first so many climbs */
    struct increase_rule rule;
    double period_ns, reset_bits; /* one of them may be INFINITY */
    double lag_ns[CLIMB_KINDS];
    /* What follows from those. An increase that the climbs do not show has an infinite error. */
    double cost, points; /* in variances, and what it would be by chance */
    double increase_bps[2], increase_error_bps[2]; /* additive and hyper */
    double period_error_ns, reset_error_bits;      /* only after climb_polish() */
};

/* Finds the rates that suit the fit's steps best. */
void climb_evaluate(const struct climbs *climbs, struct climb_fit *fit);

/* Also moves the steps, to the nearest place where they suit best. */
void climb_polish(const struct climbs *climbs, struct climb_fit *fit);

/* Adds one climb's rate, and the fitted one, to a chart. */
void climb_draw(const struct climbs *climbs, const struct climb_fit *fit, size_t index,
                json_t *chart);

/* Draws the last climb of each kind, as the evidence for the parameters that it shows. */
void climbs_draw(const struct climbs *climbs, const struct climb_fit *fit, struct result *result);

/* How much more the points scatter about the fit than their jitter explains, as a variance. */
static inline double climb_misfit(const struct climb_fit *fit)
{
    return fmax(fit->cost / fit->points, 1);
}

/* The fit that the climbs demand, and the doubt that fits of another shape leave. */
struct recovery {
    struct climb_fit fit;
    bool ambiguous; /* the timer's steps and the bytes' could be each other's */
    struct estimate period_ns;
    double least_reset_bits;         /* if none came from bytes, none would have below this */
    struct estimate reset_bits;      /* over the rules that fit as well */
    struct estimate increase_bps[2]; /* likewise */
    bool stays_additive;             /* with no hyper step; nor are its steps all hyper instead */
};

/* There must be a staircase. */
struct recovery climbs_fit(const struct climbs *climbs);
