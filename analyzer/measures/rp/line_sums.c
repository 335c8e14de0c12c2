#include "analyzer/measures/rp/line_sums.h"

/* In a row within both, doubles round a residue by far less than 1 ns squared. */
#define ROW_PACKETS_MAX 256U
#define ROW_NS_MAX 1e6

/* Adds a row of departures, which are first summed up in doubles about the first of them. */
static struct sums sums_plus_row(struct sums sums, const struct sent_packet *row, size_t count,
                                 struct sent_packet origin)
{
    long double x = row->bits - origin.bits, y = row->time_ns - origin.time_ns, n = count;
    double u = 0, v = 0, uu = 0, uv = 0, vv = 0;

    for (size_t i = 1; i < count; i++) {
        double bits = row[i].bits - row->bits, time_ns = row[i].time_ns - row->time_ns;

        u += bits;
        v += time_ns;
        uu += bits * bits;
        uv += bits * time_ns;
        vv += time_ns * time_ns;
    }
    return (struct sums){ sums.x + (n * x + u), sums.y + (n * y + v),
                          sums.xx + (x * (n * x + 2 * u) + uu),
                          sums.xy + (x * (n * y + v) + y * u + uv),
                          sums.yy + (y * (n * y + 2 * v) + vv) };
}

struct sums sums_plus(struct sums sums, const struct timeline *timeline, size_t first, size_t end,
                      struct sent_packet origin)
{
    for (size_t count; first < end; first += count) {
        count = min_u64(end - first, ROW_PACKETS_MAX);

        const struct sent_packet *row =
            spool_read_row(&timeline->departures, first, &count, sizeof(*row));

        while (row[count - 1].time_ns - row->time_ns > ROW_NS_MAX)
            count /= 2;
        sums = sums_plus_row(sums, row, count, origin);
    }
    return sums;
}

struct line_fit line_between(const struct sums *from, const struct sums *to, size_t count)
{
    long double share = 1.0L / count, x = to->x - from->x, y = to->y - from->y;
    long double xx = to->xx - from->xx - x * x * share, xy = to->xy - from->xy - x * y * share;
    long double yy = to->yy - from->yy - y * y * share, slope;

    if (count < 2 || xx <= 0)
        return (struct line_fit){ 0 };
    slope = xy / xx;
    return (struct line_fit){ (double)slope, (double)xx, max_double((double)(yy - slope * xy), 0) };
}
