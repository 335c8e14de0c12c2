/* Fits a straight line by weighted least squares. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Weighted sums. All zero is empty. */
struct regression {
    size_t count;
    long double weight, x, y, xx, xy, yy;
};

/* y = offset + slope * x */
struct regression_fit {
    double offset, slope;
    double offset_error, slope_error; /* standard, from the residuals */
};

void regression_add(struct regression *sums, double x, double y, double weight);

/* False, with a fit of all zeros, unless there are three or more points and their x differ. */
bool regression_solve(const struct regression *sums, struct regression_fit *fit);
