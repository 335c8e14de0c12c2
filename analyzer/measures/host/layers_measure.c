/* Where the time of workers' requests goes, and whether that finds fault with their host. */
#include <math.h>
#include <stdio.h>

#include "analyzer/core/measure.h"
#include "analyzer/measures/host/patterns.h"
#include "analyzer/measures/host/points.h"

#define TABLED_MAX 16U

struct layers {
    struct teams teams; /* the trial's */
    struct points points;
};

static int layers_begin(void *state, const struct source_trial *trial)
{
    struct layers *layers = state;

    teams_close(&layers->teams);
    return teams_open(&layers->teams, trial);
}

static int layers_records(void *state, const struct source_trial *trial,
                          const struct record *records, size_t count)
{
    struct teams *teams = &((struct layers *)state)->teams;

    (void)trial;
    for (size_t i = 0; teams->count && i < count; i++)
        teams_take(teams, &records[i]);
    return 0;
}

static struct estimate goodput_bps(const struct team *team)
{
    struct estimate rate = team_rate(team);
    double bits = 8.0 * team->conf->message_bytes;

    return (struct estimate){ round(rate.value * bits), round(rate.low * bits),
                              round(rate.high * bits) };
}

static json_t *team_json(const struct team *team)
{
    const struct flow_conf *conf = team->conf;
    double unposted = conf->open_loop ? floor(team_offered(team)) - (double)team->posted : 0;
    json_t *row = json_pack(
        "{so so si si si si si si sb sI sI so so so}", "flows", text_json("%s", team->name.text),
        "device", text_json("%s", team->device.text), "workers", conf->workers, "qps", conf->qps,
        "message", conf->message_bytes, "depth", conf->depth, "batch_limit", conf->batch,
        "signal_every", conf->signal_every, "open_loop", conf->open_loop, "posted",
        (json_int_t)team->posted, "failed", (json_int_t)team->failed, "unposted",
        number_json(fmax(unposted, 0)), "goodput", number_json(goodput_bps(team).value),
        "message_rate", number_json(round(team_rate(team).value)));

    for (enum layer_name name = 0; name < LAYER_COUNT; name++)
        if (layer_count(&team->layers[name]))
            json_object_set_new(row, layer_key(name), layer_json(&team->layers[name]));
    return row;
}

/* With several teams, each key has its team's name. */
static void report_figure(struct result *result, const struct teams *teams, const struct team *team,
                          struct topic topic, struct estimate estimate)
{
    char key[sizeof(team->name) + 32];

    snprintf(key, sizeof(key), "host.%s%s%s", teams->count > 1 ? team->name.text : "",
             teams->count > 1 ? "." : "", topic.key);
    topic.key = key;
    topic.device = team->device.text;
    if (team_completed(team))
        result_figure(result, topic, estimate);
    else
        result_undetermined(result, topic, "no request completed");
}

static void report_figures(struct result *result, const struct teams *teams,
                           const struct team *team)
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

    report_figure(result, teams, team,
                  (struct topic){ "goodput", "bit/s", "payload of completed requests", NULL },
                  goodput_bps(team));
    for (size_t i = 0; i < (teams->count > 1 ? 1 : ARRAY_SIZE(figures)); i++)
        if (layer_count(&team->layers[figures[i].layer]))
            report_figure(result, teams, team,
                          (struct topic){ figures[i].key, "ns", figures[i].help, NULL },
                          layer_percentile(&team->layers[figures[i].layer], figures[i].share));
}

static void tabulate(struct result *result, const json_t *teams, const char *title,
                     enum layer_name first, enum layer_name last, const char *unit)
{
    static const char *const statistics[] = {
        "count", "min", "mean", "p50", "p99", "p99.9", "max"
    };
    json_t *columns = json_pack("[[ss][ss]]", "flows", "", "layer", ""), *rows, *team;
    size_t t;

    for (size_t i = 0; i < ARRAY_SIZE(statistics); i++)
        json_array_append_new(columns, json_pack("[ss]", statistics[i], i ? unit : ""));
    rows = result_table(result, title, columns);
    json_array_foreach (teams, t, team) {
        for (enum layer_name name = first; name <= last && t < TABLED_MAX; name++) {
            const json_t *layer = json_object_get(team, layer_key(name));
            json_t *row =
                layer ? json_pack("[Os]", json_object_get(team, "flows"), layer_title(name)) : NULL;

            for (size_t i = 0; i < ARRAY_SIZE(statistics); i++)
                json_array_append(row, json_object_get(layer, statistics[i]));
            json_array_append_new(rows, row);
        }
    }
}

/* A histogram would hide the tail, which matters most. */
static void draw_layer(json_t *chart, const char *name, const struct layer *layer)
{
    json_t *points = layer->most ? chart_curve(chart, name, CHART_LINE) : NULL;
    uint64_t rest = layer_count(layer);

    for (size_t bucket = 0; points && rest; rest -= layer->histogram.buckets[bucket++])
        if (bucket && (layer->histogram.buckets[bucket] || layer->histogram.buckets[bucket - 1]))
            chart_point(points, histogram_edge(bucket), (double)rest / (double)layer_count(layer));
}

static void draw(struct result *result, const struct teams *teams)
{
    json_t *chart =
        chart_add(result, "Time of a request", "The share of requests that took at least so long.",
                  (struct axis){ "time", "ns", true }, (struct axis){ "share", "", true });

    for (size_t i = 0; teams->count > 1 && i < min_u64(teams->count, TABLED_MAX); i++)
        draw_layer(chart, teams->list[i].name.text, &teams->list[i].layers[LAYER_TOTAL]);
    for (enum layer_name name = 0; teams->count == 1 && name <= LAYER_TOTAL; name++)
        draw_layer(chart, layer_title(name), &teams->list->layers[name]);
}

/* No invariant withholds a fact or a table, so an invalid result must not become one. */
static void report_statistics(struct result *result, const struct teams *teams)
{
    json_t *rows = json_array();
    const struct team *best = teams->list;

    for (const struct team *team = teams->list; team < teams->list + teams->count; team++) {
        json_array_append_new(rows, team_json(team));
        best = goodput_bps(team).value > goodput_bps(best).value ? team : best;
    }
    tabulate(result, rows, "Layers", LAYER_QUEUE, LAYER_WIRE, "ns");
    tabulate(result, rows, "Requests in a post call", LAYER_BATCH, LAYER_BATCH, "");
    draw(result, teams);
    result_observed(result, "layers", rows);
    if (team_completed(best))
        result_headline(result, textf("the workers complete %s%s, at a median of %s a request",
                                      teams->count > 1 ? "up to " : "",
                                      quantity(goodput_bps(best).value, "bit/s"),
                                      quantity(layer_median(&best->layers[LAYER_TOTAL]), "ns")));
}

static int layers_end(void *state, const struct source_trial *trial, struct result *result)
{
    struct layers *layers = state;
    struct teams *teams = &layers->teams;

    (void)trial;
    if (!teams->count)
        return 0;
    result->asked = true; /* flows have workers for no other purpose */
    teams_settle(teams);
    if (result_rests_on(result, INVARIANTS_LAYERS))
        report_statistics(result, teams);
    for (const struct team *team = teams->list; team < teams->list + teams->count; team++)
        report_figures(result, teams, team);
    patterns_judge(teams, result);
    return points_add(&layers->points, teams);
}

static void layers_finish(void *state, struct result *result)
{
    points_judge(&((struct layers *)state)->points, result);
}

static void layers_close(void *state)
{
    struct layers *layers = state;

    teams_close(&layers->teams);
    points_close(&layers->points);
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
