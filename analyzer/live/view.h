/*
 * All that `anytest watch` shows of one slice, on the screen or as a line of JSON. The screen keeps
 * a copy after the arena is released, so the texts are interned; only view_json() uses the rest.
 */
#pragma once

#include "analyzer/measures/traffic/traffic.h"
#include "analyzer/source/live/live.h"

#define VIEW_QPS_MAX 256U
#define VIEW_STAGES_MAX (3 + 2 * LANES_MAX)

/* A figure that the stage does not have is NAN. */
struct stage_view {
    const char *name, *state;
    double pid, cpu_share, ring_fill, longest_stall_ns, silent_ns;
    double dropped;
    json_t *dropped_by_reason;
};

struct view {
    /* From the primary: */
    const char *name, *host, *phase;
    bool simulated;
    struct stage_view stages[VIEW_STAGES_MAX];
    size_t stage_count;
    double cpu_ns[VIEW_STAGES_MAX]; /* of each stage, at `asked_ns` */
    uint64_t asked_ns;
    /* From the slice and its analysis: */
    const char *scenario; /* NULL until a trial has started */
    uint64_t trial, link_bps, duration_ns;
    struct slice slice;
    double sent_bps, received_bps;
    struct frame_counts frames;
    struct qp_overview overview;
    struct qp_row qps[VIEW_QPS_MAX]; /* the busiest first */
    size_t qp_count;
};

/* Without an answer, the view shows the primary alone, as ended or hung, and this fails. */
int view_ask_primary(struct view *view, const struct runtime *runtime, struct error *err);

void view_take_slice(struct view *view, const struct slice *slice, const struct result *result);

/* It lies in the arena. */
json_t *view_json(const struct view *view);
