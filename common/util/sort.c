#include "common/util/sort.h"

#include <glib.h>
#include <stdint.h>
#include <string.h>

#define DIGIT_BITS 8U
#define DIGITS (1U << DIGIT_BITS)
#define SELECT_ROUNDS_MAX 48U

/* An integer that orders as the value does. */
static uint64_t key_of(double value)
{
    uint64_t bits;

    memcpy(&bits, &value, sizeof(bits));
    return bits >> 63 ? ~bits : bits | UINT64_C(1) << 63;
}

/*
 * A radix sort, which skips the digits that all values share. With qsort, fitting a CNP interval
 * takes 20 ms longer, which is a tenth of the benchmark `analyze_mixed`.
 */
void sort_doubles(double *values, size_t count)
{
    g_autofree double *sorted = g_new(double, count);
    uint64_t differing = 0;

    for (size_t i = 1; i < count; i++)
        differing |= key_of(values[i]) ^ key_of(values[0]);
    for (unsigned shift = 0; shift < 64; shift += DIGIT_BITS) {
        size_t places[DIGITS + 1] = { 0 };

        if ((differing >> shift) % DIGITS == 0)
            continue;
        for (size_t i = 0; i < count; i++)
            places[(key_of(values[i]) >> shift) % DIGITS + 1]++;
        for (unsigned digit = 1; digit < DIGITS; digit++)
            places[digit] += places[digit - 1];
        for (size_t i = 0; i < count; i++)
            sorted[places[(key_of(values[i]) >> shift) % DIGITS]++] = values[i];
        memcpy(values, sorted, count * sizeof(*values));
    }
}

/* Moves the values below `key` to the front, and returns their count. It has no branch on them. */
static size_t partition(double *values, size_t count, uint64_t key)
{
    size_t below = 0;

    for (size_t i = 0; i < count; i++) {
        double value = values[i];

        values[i] = values[below];
        values[below] = value;
        below += key_of(value) < key;
    }
    return below;
}

/* Quickselect. If its pivots have been unlucky for too long, it sorts what is left. */
double select_median(double *values, size_t count)
{
    size_t rank = count / 2;

    for (unsigned round = 0; round < SELECT_ROUNDS_MAX; round++) {
        double pivot = values[count / 2];
        size_t below = partition(values, count, key_of(pivot));

        if (rank < below) {
            count = below;
            continue;
        }
        /* The pivot is the least of the rest. Its equals go first, so that the search moves on. */
        if (!below && rank < (below = partition(values, count, key_of(pivot) + 1)))
            return pivot;
        values += below;
        count -= below;
        rank -= below;
    }
    sort_doubles(values, count);
    return values[rank];
}
