#include "analyzer/stats/regression.h"

#include <math.h>

#define SPREAD_SHARE_MIN 1e-14L /* less may be only rounding */

void regression_add(struct regression *sums, double x, double y, double weight)
{
    long double weighted_x = (long double)weight * x, weighted_y = (long double)weight * y;

    sums->count++;
    sums->weight += weight;
    sums->x += weighted_x;
    sums->y += weighted_y;
    sums->xx += weighted_x * x;
    sums->xy += weighted_x * y;
    sums->yy += weighted_y * y;
}

bool regression_solve(const struct regression *sums, struct regression_fit *fit)
{
    long double spread = sums->xx - sums->x * sums->x / sums->weight;

    *fit = (struct regression_fit){ 0 };
    if (sums->count < 3 || !(spread > SPREAD_SHARE_MIN * sums->xx))
        return false;

    long double slope = (sums->xy - sums->x * sums->y / sums->weight) / spread;
    long double offset = (sums->y - slope * sums->x) / sums->weight;
    long double residue = fmaxl(sums->yy - offset * sums->y - slope * sums->xy, 0);
    long double slope_variance = residue / (sums->count - 2) / spread;

    fit->offset = (double)offset;
    fit->slope = (double)slope;
    fit->offset_error = sqrt((double)(slope_variance * sums->xx / sums->weight));
    fit->slope_error = sqrt((double)slope_variance);
    return true;
}
