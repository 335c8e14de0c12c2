#include "analyzer/stats/samples.h"

struct estimate samples_median(struct samples *samples)
{
    const double *values = samples->values;
    size_t count = samples->count;
    size_t outside = (size_t)fmax(floor(((double)count - 1.96 * sqrt((double)count) - 1) / 2), 0);

    sort_doubles(samples->values, count);
    return (struct estimate){ (values[(count - 1) / 2] + values[count / 2]) / 2, values[outside],
                              values[count - 1 - outside] };
}
