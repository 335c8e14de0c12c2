/* The lower convex hull, which fits a line under times that noise can only make later. */
#pragma once

#include <stddef.h>

struct hull_point {
    double x, y;
};

static inline double hull_slope(struct hull_point from, struct hull_point to)
{
    return (to.y - from.y) / (to.x - from.x);
}

/*
 * Takes two or more points in order of rising x, and overwrites them with the corners of their
 * lower hull. Returns the i for which the edge from points[i - 1] to points[i] spans `x`.
 */
static inline size_t hull_edge_across(struct hull_point *points, size_t count, double x)
{
    size_t corners = 2, edge = 1;

    for (size_t i = 2; i < count; i++) {
        while (corners > 1 && hull_slope(points[corners - 2], points[corners - 1]) >=
                                  hull_slope(points[corners - 2], points[i]))
            corners--;
        points[corners++] = points[i];
    }
    while (edge < corners - 1 && points[edge].x < x)
        edge++;
    return edge;
}
