#include "analyzer/measures/host/points.h"

#include <errno.h>
#include <stdlib.h>

#include "analyzer/measures/host/patterns.h"

#define POINTS_MAX 500U /* of a sweep */

int points_add(struct points *points, const struct teams *teams)
{
    size_t point = teams->trial->tags.point.value;

    if (!teams->trial->tags.point.set || teams->count != 1 || point > points->teams.count ||
        point >= POINTS_MAX)
        return 0;
    if (!points->groups) {
        points->groups = calloc(POINTS_MAX, sizeof(*points->groups));
        points->teams.list = calloc(POINTS_MAX, sizeof(*points->teams.list));
    }
    if (!points->groups || !points->teams.list)
        return -ENOMEM;

    struct team *team = &points->teams.list[point];

    points->groups[point] = *teams->list->group;
    *team = *teams->list;
    team->group = &points->groups[point];
    team->conf = &team->group->conf;
    points->teams.count = max_u64(points->teams.count, point + 1);
    return 0;
}

static bool are_alike(const struct team *a, const struct team *b)
{
    return teams_differ_only_in(a, b, 0);
}

static bool are_comparable(const struct team *a, const struct team *b)
{
    return !are_alike(a, b) && teams_differ_only_in(a, b, KNOB_WORKERS | KNOB_BATCHING | KNOB_LOOP);
}

static bool any_two(const struct teams *teams,
                    bool (*are)(const struct team *a, const struct team *b))
{
    for (const struct team *a = teams->list; a < teams->list + teams->count; a++)
        for (const struct team *b = teams->list; b < a; b++)
            if (are(a, b))
                return true;
    return false;
}

/*
 * A sweep may also vary what no team shows, such as the link or the model. It runs every
 * combination, so the first point to change such a setting looks just like the first of all.
 */
void points_judge(const struct points *points, struct result *result)
{
    const struct teams *teams = &points->teams;

    if (!any_two(teams, are_comparable))
        return;
    if (any_two(teams, are_alike))
        result_warning(result, "The points were not compared for contention, batching "
                               "or a long tail, because the sweep varies more than the "
                               "workload. Sweep the other setting separately.");
    else
        patterns_compare(teams, result);
}

void points_close(struct points *points)
{
    free(points->teams.list);
    free(points->groups);
    *points = (struct points){ 0 };
}
