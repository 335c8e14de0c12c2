#include "analyzer/stats/running.h"

#include "common/util/base.h"

double student_t95(uint64_t degrees)
{
    static const double few[] = { INFINITY, 12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365 };
    double n = (double)degrees;

    if (degrees < ARRAY_SIZE(few))
        return few[degrees];
    /* Fisher's expansion (Abramowitz and Stegun 26.7.5), good to three decimals from here on. */
    return 1.95996 + 2.37227 / n + 2.8225 / (n * n) + 2.5558 / (n * n * n);
}

double running_deviation(const struct running *running)
{
    return running->count < 2 ? 0 : sqrt(running->squares / (double)(running->count - 1));
}

double running_margin(const struct running *running)
{
    if (running->count < 2)
        return INFINITY;
    return student_t95(running->count - 1) * running_deviation(running) /
           sqrt((double)running->count);
}

struct estimate estimate_share(double count, double total)
{
    const double z = 1.96;
    double centre = (count + z * z / 2) / (total + z * z);
    double margin = z * sqrt(count * (total - count) / total + z * z / 4) / (total + z * z);

    return (struct estimate){ count / total, count > 0 ? centre - margin : 0,
                              count < total ? centre + margin : 1 };
}
