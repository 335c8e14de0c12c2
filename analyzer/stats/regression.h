/* Weighted least squares of a value on up to three terms. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define REGRESSION_TERMS_MAX 3U

/* Set `terms` and leave the rest zero. */
struct regression {
    size_t terms, count;
    long double products[REGRESSION_TERMS_MAX][REGRESSION_TERMS_MAX];
    long double moments[REGRESSION_TERMS_MAX];
    long double squares;
};

struct regression_fit {
    double factor[REGRESSION_TERMS_MAX];
    double error[REGRESSION_TERMS_MAX]; /* standard, from the residuals */
    double residue;                     /* the weighted sum of their squares */
};

void regression_add(struct regression *regression, const double *terms, double value,
                    double weight);

/* False unless there are more values than terms, and no term follows from the others. */
bool regression_solve(const struct regression *regression, struct regression_fit *fit);
