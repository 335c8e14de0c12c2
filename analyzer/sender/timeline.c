#include "analyzer/sender/timeline.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define EVENTS_KEPT (1U << 22) /* 64 MiB, or a third of a second at 100 Gb/s */
#define BIN_MIN_NS 1000.0

void timelines_close(void *state)
{
    struct timelines *timelines = state;

    for (size_t i = 0; i < timelines->count; i++) {
        free(timelines->flows[i].departures);
        free(timelines->flows[i].cnps_ns);
    }
    free(timelines->flows);
    *timelines = (struct timelines){ 0 };
}

int timelines_begin(void *state, const struct source_trial *trial)
{
    struct timelines *timelines = state;
    const struct plan *plan = trial->plan;

    timelines_close(timelines);
    if (!(timelines->flows = calloc(plan->flow_count, sizeof(struct timeline))))
        return -ENOMEM;
    timelines->count = plan->flow_count;
    timelines->end_ns = (double)min_u64(trial->stop_ns, plan->duration_ns);
    for (uint32_t i = 0; i < plan->flow_count; i++) {
        const struct plan_flow *flow = &plan->flows[i];
        const struct plan_group *group = &plan->groups[flow->group];

        timelines->flows[i].flow = i;
        if (!group->conf.crowd && !flow->end[SIDE_REQUESTER].emulated)
            timelines->flows[i].group = group;
    }
    return 0;
}

/* Returns the array with room for one more, or NULL. */
static void *with_room(void *items, size_t count, size_t *room, size_t item_bytes)
{
    size_t wanted = max_u64(count * 2, 16);

    if (count < *room)
        return items;
    if ((items = reallocarray(items, wanted, item_bytes)))
        *room = wanted;
    return items;
}

static int add_departure(struct timeline *timeline, const struct record *record, double link_bps)
{
    struct departure *departures =
        with_room(timeline->departures, timeline->count, &timeline->room, sizeof(*departures));
    double bits = 8.0 * record->wire_bytes;
    double time_ns = (double)record->time_ns - bits * 1e9 / link_bps;

    if (!departures)
        return -ENOMEM;
    /* Jitter may put a long packet's start before that of the short one ahead of it. */
    if (timeline->count)
        time_ns = fmax(time_ns, departures[timeline->count - 1].time_ns);
    timeline->departures = departures;
    departures[timeline->count++] = (struct departure){ time_ns, timeline->bits };
    timeline->bits += bits;
    return 0;
}

static int add_cnp(struct timeline *timeline, const struct record *record)
{
    double *cnps_ns =
        with_room(timeline->cnps_ns, timeline->cnp_count, &timeline->cnp_room, sizeof(*cnps_ns));

    if (!cnps_ns)
        return -ENOMEM;
    timeline->cnps_ns = cnps_ns;
    cnps_ns[timeline->cnp_count++] = (double)record->time_ns;
    return 0;
}

int timelines_records(void *state, const struct source_trial *trial, const struct record *records,
                      size_t count)
{
    struct timelines *timelines = state;
    int rc = 0;

    for (const struct record *record = records; !rc && record < records + count; record++) {
        struct timeline *timeline;

        if (!record_on_wire(record) || record->flow >= timelines->count ||
            (double)record->time_ns > timelines->end_ns)
            continue;
        timeline = &timelines->flows[record->flow];
        if (!timeline->group)
            continue;
        if (record->kind == RECORD_RECEIVED && record_is_data(record))
            rc = add_departure(timeline, record, (double)trial->plan->link_bps);
        else if (record->kind == RECORD_SENT && record->opcode == ROCE_CNP)
            rc = add_cnp(timeline, record);
        else if (record->opcode == ROCE_ACK)
            timeline->refused |= !roce_syndrome_is_ack(record->syndrome);
        if (++timelines->kept == EVENTS_KEPT)
            timelines->end_ns = (double)record->time_ns;
    }
    return rc;
}

void timelines_warn_if_cut(const struct timelines *timelines, struct result *result)
{
    if (timelines->kept >= EVENTS_KEPT)
        result_warning(result, text_json("The rates of single QPs were read from the first %s of a "
                                         "trial only; a shorter trial fits whole.",
                                         quantity(timelines->end_ns, "ns").text));
}

size_t timeline_index(const struct timeline *timeline, double time_ns)
{
    size_t low = 0, high = timeline->count;

    while (low < high) {
        size_t middle = low + (high - low) / 2;

        if (timeline->departures[middle].time_ns < time_ns)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static double bits_by(const struct timeline *timeline, double time_ns)
{
    size_t next = timeline_index(timeline, time_ns);
    const struct departure *after;

    if (!next || next == timeline->count)
        return next ? timeline->bits : 0;
    after = &timeline->departures[next];
    return after->bits - (after->bits - after[-1].bits) * (after->time_ns - time_ns) /
                             (after->time_ns - after[-1].time_ns);
}

double timeline_rate_bps(const struct timeline *timeline, double from_ns, double until_ns)
{
    return (bits_by(timeline, until_ns) - bits_by(timeline, from_ns)) * 1e9 / (until_ns - from_ns);
}

double timeline_stop_ns(const struct timeline *timeline, const struct timelines *timelines)
{
    const struct flow_conf *conf = &timeline->group->conf;
    double stop_ns = fmin((double)conf->stop_ns, timelines->end_ns);

    if (conf->messages && timeline->count)
        return fmin(stop_ns, timeline->departures[timeline->count - 1].time_ns);
    return stop_ns;
}

json_t *timeline_chart(struct result *result, const char *title, const char *caption)
{
    return chart_add(result, title, caption, (struct axis){ "time", "ns", false },
                     (struct axis){ "rate", "bit/s", false });
}

void timeline_draw(const struct timeline *timeline, json_t *chart, double from_ns, double until_ns,
                   double zero_ns, unsigned bins)
{
    const struct plan_group *group = timeline->group;
    double width_ns = BIN_MIN_NS * fmax(ceil((until_ns - from_ns) / bins / BIN_MIN_NS), 1);
    char name[CONFIG_NAME_MAX + 32];
    json_t *points;

    if (group->flow_count > 1)
        snprintf(name, sizeof(name), "flows %s, QP %u", group->conf.name,
                 timeline->flow - group->first_flow);
    else
        snprintf(name, sizeof(name), "flows %s", group->conf.name);
    points = chart_curve(chart, name, CHART_LINE);
    for (unsigned bin = 0; from_ns + (bin + 1) * width_ns <= until_ns; bin++) {
        double start_ns = from_ns + bin * width_ns;

        chart_point(points, round(start_ns + width_ns / 2 - zero_ns),
                    round(timeline_rate_bps(timeline, start_ns, start_ns + width_ns)));
    }
}
