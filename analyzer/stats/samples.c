#include "analyzer/stats/samples.h"

#include <math.h>
#include <stdlib.h>

static int compare_doubles(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;

    return (a > b) - (a < b);
}

void sort_doubles(double *values, size_t count)
{
    qsort(values, count, sizeof(*values), compare_doubles);
}

double sorted_median(double *values, size_t count)
{
    sort_doubles(values, count);
    return values[count / 2];
}

struct estimate samples_median(struct samples *samples)
{
    const double *values = samples->values;
    size_t count = samples->count;
    size_t outside = (size_t)fmax(floor(((double)count - 1.96 * sqrt((double)count) - 1) / 2), 0);

    sort_doubles(samples->values, count);
    return (struct estimate){ (values[(count - 1) / 2] + values[count / 2]) / 2, values[outside],
                              values[count - 1 - outside] };
}
