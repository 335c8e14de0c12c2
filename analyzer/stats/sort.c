#include "analyzer/stats/sort.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define RADIX_COUNT_MIN 64U
#define DIGIT_BITS 8U
#define DIGITS (1U << DIGIT_BITS)

static int compare_doubles(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;

    return (a > b) - (a < b);
}

/* An integer that orders as the value does. */
static uint64_t key_of(double value)
{
    uint64_t bits;

    memcpy(&bits, &value, sizeof(bits));
    return bits >> 63 ? ~bits : bits | UINT64_C(1) << 63;
}

static void sort_by_digit(const double *from, double *to, size_t count, unsigned shift)
{
    size_t places[DIGITS + 1] = { 0 };

    for (size_t i = 0; i < count; i++)
        places[(key_of(from[i]) >> shift) % DIGITS + 1]++;
    for (unsigned digit = 1; digit < DIGITS; digit++)
        places[digit] += places[digit - 1];
    for (size_t i = 0; i < count; i++)
        to[places[(key_of(from[i]) >> shift) % DIGITS]++] = from[i];
}

/* Whole nanoseconds differ in few of their digits, and only those need a pass. */
void sort_doubles(double *values, size_t count)
{
    double *spare = count < RADIX_COUNT_MIN ? NULL : calloc(count, sizeof(*spare));
    uint64_t differing = 0;

    if (!spare) {
        qsort(values, count, sizeof(*values), compare_doubles);
        return;
    }
    for (size_t i = 1; i < count; i++)
        differing |= key_of(values[i]) ^ key_of(values[0]);
    for (unsigned shift = 0; shift < 64; shift += DIGIT_BITS) {
        if ((differing >> shift) % DIGITS == 0)
            continue;
        sort_by_digit(values, spare, count, shift);
        memcpy(values, spare, count * sizeof(*values));
    }
    free(spare);
}
