/* Where the time of workers' requests goes, and whether that finds fault with their host. */
#include <glib.h>

#include "analyzer/core/measure.h"
#include "analyzer/measures/host/patterns.h"

#define POINTS_MAX 500U /* of a sweep */
#define TABLED_MAX 16U

struct layers {
    struct worker_groups groups; /* the trial's */
    /* Of a sweep whose points have one group each: a copy for each point, to compare them. */
    struct worker_group *points;
    size_t point_count;
};

static int layers_begin(void *state, const struct source_trial *trial)
{
    worker_groups_open(&((struct layers *)state)->groups, trial);
    return 0;
}

static int layers_records(void *state, const struct source_trial *trial,
                          const struct record *records, size_t count)
{
    (void)trial;
    worker_groups_take(&((struct layers *)state)->groups, records, count);
    return 0;
}

static struct estimate goodput_bps(const struct worker_group *group)
{
    struct estimate rate = group->rate;
    double bits = 8.0 * group->conf.message_bytes;

    return (struct estimate){ round(rate.value * bits), round(rate.low * bits),
                              round(rate.high * bits) };
}

static json_t *group_json(const struct worker_group *group)
{
    const struct flow_conf *conf = &group->conf;
    double unposted = conf->open_loop ? floor(group->offered) - (double)group->posted : 0;
    json_t *row =
        json_pack("{ss ss si si si si si si sb sI sI so so so}", "flows", group->name, "device",
                  group->device, "workers", conf->workers, "qps", conf->qps, "message",
                  conf->message_bytes, "depth", conf->depth, "batch_limit", conf->batch,
                  "signal_every", conf->signal_every, "open_loop", conf->open_loop, "posted",
                  (json_int_t)group->posted, "failed", (json_int_t)group->failed, "unposted",
                  number_json(fmax(unposted, 0)), "goodput", number_json(goodput_bps(group).value),
                  "message_rate", number_json(round(group->rate.value)));

    for (enum layer_name name = 0; name < LAYER_COUNT; name++)
        if (layer_count(&group->layers[name]))
            json_object_set_new(row, layer_names[name].key, layer_json(&group->layers[name]));
    return row;
}

/* With several groups, each key has its group's name. */
static void report_figure(struct result *result, const struct worker_group *all,
                          const struct worker_group *group, struct topic topic,
                          struct estimate estimate)
{
    topic.key = textf("host.%s", text_join(all->next ? group->name : NULL, ".", topic.key));
    topic.device = group->device;
    if (group->completed)
        result_figure(result, topic, estimate);
    else
        result_undetermined(result, topic, "no request completed");
}

static void report_figures(struct result *result, const struct worker_group *all,
                           const struct worker_group *group)
{
    static const struct {
        const char *key, *help;
        enum layer_name layer;
        double share;
    } figures[] = {
        { "total_p50", "a request's median time, from when it was due", LAYER_TOTAL, 0.5 },
        { "total_p99", "its 99th percentile", LAYER_TOTAL, 0.99 },
        { "queue_p50", "the median wait for the post call", LAYER_QUEUE, 0.5 },
        { "post_p50", "the median post call", LAYER_POST, 0.5 },
        { "completion_p50", "the median time from post to completion", LAYER_COMPLETION, 0.5 },
        { "wire_p50", "the wire's median share of that", LAYER_WIRE, 0.5 },
    };

    report_figure(result, all, group,
                  (struct topic){ "goodput", "bit/s", "payload of completed requests", NULL },
                  goodput_bps(group));
    for (size_t i = 0; i < (all->next ? 1 : ARRAY_SIZE(figures)); i++)
        if (layer_count(&group->layers[figures[i].layer]))
            report_figure(result, all, group,
                          (struct topic){ figures[i].key, "ns", figures[i].help, NULL },
                          layer_percentile(&group->layers[figures[i].layer], figures[i].share));
}

static void tabulate(struct result *result, const struct worker_group *all, const char *title,
                     enum layer_name first, enum layer_name last)
{
    json_t *rows = layer_table(result, title, json_pack("[[ss][ss]]", "flows", "", "layer", ""),
                               layer_names[first].unit);

    for (size_t shown = 0; all && shown < TABLED_MAX; shown++, all = all->next)
        for (enum layer_name name = first; name <= last; name++)
            if (layer_count(&all->layers[name]))
                layer_add_row(rows, json_pack("[ss]", all->name, layer_names[name].title),
                              &all->layers[name]);
}

static void draw(struct result *result, const struct worker_group *all)
{
    json_t *chart =
        chart_add(result, "Time of a request", "The share of requests that took at least so long.",
                  (struct axis){ "time", "ns", true }, (struct axis){ "share", "", true });
    bool several = all->next;

    for (enum layer_name name = 0; !several && name <= LAYER_TOTAL; name++)
        layer_draw(chart, layer_names[name].title, &all->layers[name]);
    for (size_t shown = 0; several && all && shown < TABLED_MAX; shown++, all = all->next)
        layer_draw(chart, all->name, &all->layers[LAYER_TOTAL]);
}

static void report_statistics(struct result *result, const struct worker_group *all)
{
    const struct worker_group *best = all;

    EACH (group, all)
        best = goodput_bps(group).value > goodput_bps(best).value ? group : best;
    tabulate(result, all, "Layers", LAYER_QUEUE, LAYER_WIRE);
    tabulate(result, all, "Requests in a post call", LAYER_BATCH, LAYER_BATCH);
    draw(result, all);
    result_observed(result, "layers", ARRAY_OF(group, all, group_json(group)));
    if (best->completed)
        result_headline(result,
                        textf("the workers complete %s%s, at a median of %s a request",
                              all->next ? "up to " : "", quantity(goodput_bps(best).value, "bit/s"),
                              layer_median_text(&best->layers[LAYER_TOTAL])));
}

/* Keeps only the sweep's first points, up to any gap. A repeated point replaces its first trial. */
static void keep_point(struct layers *layers, const struct worker_group *group, size_t point)
{
    if (point > layers->point_count || point >= POINTS_MAX)
        return;
    if (!layers->points)
        layers->points = g_new0(struct worker_group, POINTS_MAX);
    layers->points[point] = *group;
    layers->point_count = max_u64(layers->point_count, point + 1);
}

static int layers_end(void *state, const struct source_trial *trial, struct result *result)
{
    struct layers *layers = state;
    const struct worker_group *all = layers->groups.list;

    if (!all)
        return 0;
    result->asked = true; /* flows have workers for no other purpose */
    worker_groups_settle(&layers->groups);
    /* No invariant withholds a table or an observed fact, so an invalid trial must write none. */
    if (result_rests_on(result, INVARIANTS_LAYERS))
        report_statistics(result, all);
    EACH (group, all)
        report_figures(result, all, group);
    patterns_judge(all, result);
    if (trial->tags.point.set && !all->next)
        keep_point(layers, all, trial->tags.point.value);
    return 0;
}

static void layers_finish(void *state, struct result *result)
{
    struct layers *layers = state;

    for (size_t i = 1; i < layers->point_count; i++)
        layers->points[i - 1].next = &layers->points[i];
    patterns_compare_points(layers->points, result);
}

static void layers_close(void *state)
{
    g_free(((struct layers *)state)->points);
}

const struct measure measure_layers = {
    .name = "layers",
    .always = true,
    .evidence = EVIDENCE_VERBS | EVIDENCE_STIMULUS,
    .invariants = INVARIANTS_LAYERS,
    .state_bytes = sizeof(struct layers),
    .begin_trial = layers_begin,
    .records = layers_records,
    .end_trial = layers_end,
    .finish = layers_finish,
    .close = layers_close,
};
