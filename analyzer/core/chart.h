/* Charts as data, which the report draws. */
#pragma once

#include "analyzer/core/result.h"
#include "analyzer/stats/histogram.h"
#include "analyzer/stats/series.h"

struct axis {
    const char *label;
    const char *unit; /* as a topic's */
    bool log;
};

enum chart_style {
    CHART_LINE,
    CHART_POINTS,
    CHART_FIT,    /* dashed: a fit, or what was asked for */
    CHART_BARS,   /* each point's value holds until the next */
    CHART_MARKED, /* a line through few points, each with a dot */
    CHART_SPAN,   /* a thick line, in a chart whose y axis only keeps such lines apart */
    /* Each of these is a strip above the curves, and each point's value holds until the next. */
    CHART_PAUSES, /* a share of the time, which also shades the curves */
    CHART_LOSSES,
    CHART_MARKS,
};

/* Returns NULL, which all below accept, once the report holds as many as anyone would read. */
json_t *chart_add(struct result *result, const char *title, const char *caption, struct axis x,
                  struct axis y);

/* Returns the points of a new curve, to be added in order of x; NULL if nobody will see it. */
json_t *chart_curve(json_t *chart, const char *name, enum chart_style style);
void chart_point(json_t *points, double x, double y);

/* A series up to `end_ns`, as `scale` times its sum a second. */
void chart_rate(json_t *chart, const char *name, const struct series *series, uint64_t end_ns,
                double scale);
void chart_histogram(json_t *chart, const char *name, const struct histogram *histogram);

/* NULL for NULL. It lies in the arena. */
const char *chart_title(const json_t *chart);

/* That trial's chart of that title; or NULL. */
json_t *chart_find(const struct result *result, uint32_t trial, const char *title);

/* Makes it the chart of a finding, or a copy if it is another's already. Returns its guides. */
json_t *chart_dedicate(struct result *result, json_t *chart, const char *key);

/* A straight line across the chart: at that x, at that y, or from that y with a slope. */
void chart_guide(json_t *guides, const char *name, bool healthy, const char *axis, double at,
                 double slope);

/* Drops the current trial's charts after the first `kept` of the run. */
void chart_keep(struct result *result, size_t kept);

/* Drops all of the current trial's charts and tables. */
void chart_drop_trial(struct result *result);

/* Draws each chart that two runs have, with the curves of both. */
void chart_overlay(struct result *result, const struct result *a, const struct result *b);
