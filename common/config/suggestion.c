#include "common/config/suggestion.h"

#include <glib.h>
#include <stdio.h>

#define COMPARED_MAX 96
#define FAR SIZE_MAX

/* Letters added, dropped, changed or swapped with a neighbour, whatever their case. */
static size_t edit_distance(const char *a, const char *b)
{
    size_t rows = strnlen(a, COMPARED_MAX), columns = strnlen(b, COMPARED_MAX);
    uint8_t cost[COMPARED_MAX + 1][COMPARED_MAX + 1];

    for (size_t i = 0; i <= rows; i++) {
        for (size_t j = 0; j <= columns; j++) {
            uint64_t best = i + j;

            if (i && j)
                best =
                    min_u64(min_u64(cost[i - 1][j], cost[i][j - 1]) + 1,
                            cost[i - 1][j - 1] + (strncasecmp(a + i - 1, b + j - 1, 1) ? 1U : 0U));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = min_u64(best, cost[i - 2][j - 2] + 1U);
            cost[i][j] = (uint8_t)best;
        }
    }
    return cost[rows][columns];
}

static size_t cost_of(const char *wanted, const char *candidate)
{
    size_t shorter = min_u64(strlen(wanted), strlen(candidate));
    size_t excess = max_u64(strlen(wanted), strlen(candidate)) - shorter;
    size_t allowed = min_u64(shorter / 4 + 1, 4);
    size_t distance = excess > allowed ? excess : edit_distance(wanted, candidate);

    if (distance <= allowed && distance < shorter)
        return 4 * distance;
    /* Cut short, or with something added: "cnp_int", "duration_ns". */
    if (shorter >= 3 && (strcasestr(candidate, wanted) || strcasestr(wanted, candidate)))
        return 12 + distance;
    return FAR;
}

void suggestion_offer(struct suggestion *nearest, const char *candidate)
{
    size_t cost = cost_of(nearest->wanted, candidate);

    /* The right name without its group or folder. */
    for (const char *at = strpbrk(candidate, "./"); at; at = strpbrk(at + 1, "./")) {
        size_t tail = cost_of(nearest->wanted, at + 1);

        if (tail != FAR)
            cost = min_u64(cost, tail + 1);
    }
    if (cost != FAR && (!nearest->best[0] || cost < nearest->cost)) {
        nearest->cost = cost;
        g_strlcpy(nearest->best, candidate, sizeof(nearest->best));
    }
}

const char *suggestion_advice(const struct suggestion *nearest, const char *otherwise,
                              char text[CONFIG_TEXT_MAX])
{
    if (!nearest->best[0])
        return otherwise;
    snprintf(text, CONFIG_TEXT_MAX, "did you mean %.400s?", nearest->best);
    return text;
}
