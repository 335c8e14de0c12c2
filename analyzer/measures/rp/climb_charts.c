/* The charts of a sender's recovery. */
#include "analyzer/measures/rp/climb.h"

#define GAIN_PERIODS 2.0 /* over which a rate is taken, so that it holds whole steps */

static double pace_bps(const struct climb_point *from, const struct climb_point *until)
{
    return (until->bits - from->bits) * 1e9 / (until->time_ns - from->time_ns);
}

static void draw_gains(const struct climbs *climbs, const struct climb *climb, double period_ns,
                       struct result *result)
{
    json_t *chart =
        chart_add(result, "Rate gained in each step",
                  "One QP's climb, with its last CNP at time 0. After the first steps "
                  "the gain is the additive increase, and later the hyper increase.",
                  (struct axis){ "time", "ns", false }, (struct axis){ "gain", "bit/s", true });
    json_t *points = chart_curve(chart, "gain", CHART_POINTS);
    const struct climb_point *first = climbs->points + climb->first, *early = first, *late = first;

    for (const struct climb_point *next = first; next < first + climb->count; next++) {
        if (next->time_ns - late->time_ns < GAIN_PERIODS * period_ns)
            continue;

        double gain_bps = (pace_bps(late, next) - pace_bps(early, late)) * 2 * period_ns /
                          (next->time_ns - early->time_ns);

        if (gain_bps > 0)
            chart_point(points, round(late->time_ns), round(gain_bps));
        early = late;
        late = next;
    }
    for (enum parameter_id id = RP_AI_RATE; json_array_size(points) && id <= RP_HAI_RATE; id++)
        exhibit_chart(result, id, chart, ON_Y(1));
}

static void exhibit_staircase(const struct climb *climb, double lag_ns, const json_t *chart,
                              struct result *result)
{
    const char *seen = textf("The cut left %s.", quantity(climb->first_bps, "bit/s"));

    /* A deep cut comes later, and shows the timer better. */
    exhibit_chart(result, RP_INCREASE_PERIOD, chart, ON_X(lag_ns, 1));
    exhibit_seen(result, RP_INCREASE_PERIOD, seen);
    exhibit_chart(result, RP_CONTROLLER, chart, NOWHERE);
    if (climb->kind == CLIMB_DEEP) {
        exhibit_chart(result, RP_CLAMP_TARGET, chart, NOWHERE);
        exhibit_seen(result, RP_CLAMP_TARGET,
                     textf("%s A step goes halfway from there to the target.", seen));
    }
    if (climb->kind == CLIMB_LONE || !exhibit_find(result->current, parameter_key(RP_BYTE_RESET))) {
        exhibit_chart(result, RP_BYTE_RESET, chart, ON_X(lag_ns, 8e9 / climb->first_bps));
        exhibit_seen(result, RP_BYTE_RESET, seen);
    }
}

void climbs_draw(const struct climbs *climbs, const struct climb_fit *fit, struct result *result)
{
    static const char *const titles[CLIMB_KINDS] = { "Steps out of a lone cut",
                                                     "Steps out of a deep cut",
                                                     "Climb from a lowered target",
                                                     "First steps from the floor" };

    for (size_t i = 0; i < fit->count; i++) {
        const struct climb *climb = &climbs->items[i];

        if (i + 1 < fit->count && climb[1].kind == climb->kind)
            continue;

        json_t *chart = timeline_chart(result, titles[climb->kind],
                                       "One QP's rate, with its last CNP at time 0.");

        climb_draw(climbs, fit, i, chart);
        if (i < climbs->staircases) {
            exhibit_staircase(climb, fit->lag_ns[climb->kind], chart, result);
        } else if (climb->kind == CLIMB_RAMP) {
            exhibit_chart(result, RP_AI_RATE, chart, NOWHERE);
            exhibit_chart(result, RP_HAI_RATE, chart, NOWHERE);
            draw_gains(climbs, climb, fit->period_ns, result);
        }
    }
}
