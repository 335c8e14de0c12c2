#include "analyzer/stats/regression.h"

#include <math.h>
#include <string.h>

#define PIVOT_SHARE_MIN 1e-14L

void regression_add(struct regression *regression, const double *terms, double value, double weight)
{
    for (size_t i = 0; i < regression->terms; i++) {
        long double weighted = (long double)weight * terms[i];

        for (size_t j = 0; j < regression->terms; j++)
            regression->products[i][j] += weighted * terms[j];
        regression->moments[i] += weighted * value;
    }
    regression->squares += (long double)weight * value * value;
    regression->count++;
}

/* Gauss-Jordan in place. The matrix is positive definite, so it needs no pivoting. */
static bool invert(const struct regression *regression,
                   long double (*inverse)[REGRESSION_TERMS_MAX])
{
    memcpy(inverse, regression->products, sizeof(regression->products));
    for (size_t k = 0; k < regression->terms; k++) {
        long double pivot = inverse[k][k];

        if (!(pivot > PIVOT_SHARE_MIN * regression->products[k][k]))
            return false;
        inverse[k][k] = 1;
        for (size_t j = 0; j < regression->terms; j++)
            inverse[k][j] /= pivot;
        for (size_t i = 0; i < regression->terms; i++) {
            long double share = inverse[i][k];

            if (i == k)
                continue;
            inverse[i][k] = 0;
            for (size_t j = 0; j < regression->terms; j++)
                inverse[i][j] -= share * inverse[k][j];
        }
    }
    return true;
}

bool regression_solve(const struct regression *regression, struct regression_fit *fit)
{
    long double inverse[REGRESSION_TERMS_MAX][REGRESSION_TERMS_MAX];
    long double residue = regression->squares;

    *fit = (struct regression_fit){ .residue = INFINITY };
    if (regression->count <= regression->terms || !invert(regression, inverse))
        return false;
    for (size_t i = 0; i < regression->terms; i++) {
        long double factor = 0;

        for (size_t j = 0; j < regression->terms; j++)
            factor += inverse[i][j] * regression->moments[j];
        fit->factor[i] = (double)factor;
        residue -= factor * regression->moments[i];
    }
    fit->residue = fmax((double)residue, 0);
    for (size_t i = 0; i < regression->terms; i++)
        fit->error[i] = sqrt((double)inverse[i][i] * fit->residue /
                             (double)(regression->count - regression->terms));
    return true;
}
