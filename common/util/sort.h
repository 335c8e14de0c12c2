/* Sorting, and the median. */
#pragma once

#include <stddef.h>

/* -1, 0 or 1, as qsort() wants it for rising order. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

/* In rising order. None may be NaN. */
void sort_doubles(double *values, size_t count);

/* The middle one if they were sorted, or the upper of the two. It reorders them. Not when empty. */
double select_median(double *values, size_t count);
