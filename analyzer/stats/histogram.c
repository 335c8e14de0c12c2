#include "analyzer/stats/histogram.h"

double histogram_edge(size_t bucket)
{
    size_t octave = bucket >> HISTOGRAM_STEP_BITS;
    size_t shift = octave ? octave - 1 : 0;

    return ldexp((double)(bucket - (shift << HISTOGRAM_STEP_BITS)), (int)shift);
}

static size_t bucket_of_rank(const struct histogram *histogram, double rank)
{
    double wanted = fmin(fmax(rank, 1), (double)histogram->count);
    uint64_t seen = histogram->buckets[0];
    size_t bucket = 0;

    while ((double)seen < wanted)
        seen += histogram->buckets[++bucket];
    return bucket;
}

struct estimate histogram_percentile(const struct histogram *histogram, double share)
{
    double rank = share * (double)histogram->count;
    double ranks = 1.96 * sqrt(rank * (1 - share));
    size_t bucket = bucket_of_rank(histogram, rank);

    return (struct estimate){
        .value = (histogram_edge(bucket) + histogram_edge(bucket + 1) - 1) / 2,
        .low = histogram_edge(bucket_of_rank(histogram, floor(rank - ranks))),
        .high = histogram_edge(bucket_of_rank(histogram, ceil(rank + ranks)) + 1) - 1,
    };
}
