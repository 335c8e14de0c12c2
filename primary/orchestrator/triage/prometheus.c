/*
 * Counters from a Prometheus server. It adds up each one's growth itself, so that an answer has one
 * number for each NIC. Only the suspects' samples are fetched, for exact figures and since when.
 */
#include <errno.h>
#include <math.h>

#include "common/util/member.h"
#include "common/util/paths.h"
#include "common/util/text.h"
#include "primary/orchestrator/system/files.h"
#include "primary/orchestrator/system/program.h"
#include "primary/orchestrator/system/progress.h"
#include "primary/orchestrator/triage/metrics.h"
#include "primary/orchestrator/triage/path_names.h"
#include "primary/orchestrator/triage/triage.h"

#define QUERY_PROGRAM "anytest-query"
#define RAW_SECONDS (6 * 3600) /* a longer history is thinned */
#define THINNED_SAMPLES 1440
#define THINNED_SAMPLES_MIN 10
#define HISTORIES_MAX 64
#define YEAR_SECONDS 31536000

struct server {
    struct triage *triage;
    const char *url, *shown;
    double now_s, seconds;
    GPtrArray *metrics;         /* the counters that it has */
    struct question *questions; /* to ask next */
};

struct question {
    struct question *next;
    /* Is called for each item of the answer. */
    void (*take)(struct server *server, const struct question *question, json_t *item);
    const char *metric;
    struct nic *nic;
    const char *form; /* what follows /api/v1/ */
};

/* "90s", "30m", "1h30m", "2d", or a date. */
static double seconds_since(const char *since, double now_s)
{
    static const struct {
        const char *name;
        double seconds;
    } units[] = { { "s", 1 },    { "min", 60 },  { "m", 60 },
                  { "h", 3600 }, { "d", 86400 }, { "w", 604800 } };
    double sum = 0;

    if (date_seconds(since) > 0)
        return now_s - date_seconds(since);
    for (char *end; *since; since = end) {
        double number = g_ascii_strtod(since, &end);
        size_t i = 0;

        for (end += *end == ' '; i < ARRAY_SIZE(units) && !g_str_has_prefix(end, units[i].name);)
            i++;
        if (!g_ascii_isdigit(*since) || i == ARRAY_SIZE(units))
            return 0;
        sum += number * units[i].seconds;
        end += strlen(units[i].name);
    }
    return sum;
}

static void ask(struct server *server, struct question question, const char *query)
{
    g_autofree char *escaped = g_uri_escape_string(query, NULL, FALSE);

    question.form = textf("query?time=%.0f&query=%s", server->now_s, escaped);
    APPEND(server->questions, question);
}

static int take_answer(struct server *server, const struct question *question, const char *text,
                       struct error *err)
{
    json_auto_t *json = json_loads(text, 0, NULL);
    json_t *data = json_object_get(json, "data"), *item;
    size_t i;

    if (*member_text(json, "error"))
        return error_set(err, -EINVAL, "%s refuses a query: %.300s", server->shown,
                         member_text(json, "error"));
    if (!member_is(json, "status", "success"))
        return error_set(err, -EINVAL,
                         "%s answers with %s; give the address of a Prometheus server, as in "
                         "http://HOST:9090",
                         server->shown,
                         *text ? "something other than Prometheus's JSON" : "nothing");
    /* Thanos and its like say so when some of their stores did not answer. */
    json_array_foreach (json_object_get(json, "warnings"), i, item)
        if (json_is_string(item) && !g_str_has_prefix(json_string_value(item), "PromQL"))
            server->triage->survey.undecided =
                textf("the server's answer may lack some hosts: %.200s", json_string_value(item));
    json_array_foreach (json_is_array(data) ? data : json_object_get(data, "result"), i, item)
        question->take(server, question, item);
    return 0;
}

/* The program ends each answer with a NUL. */
static int send_all(struct server *server, struct error *err)
{
    PROGRAM_SCOPED struct program program = { 0 };
    g_autoptr(GPtrArray) argv = g_ptr_array_new();
    char path[PATH_MAX];
    int rc = paths_program(QUERY_PROGRAM, path, err);

    g_ptr_array_add(argv, path);
    g_ptr_array_add(argv, (void *)server->url);
    EACH (question, server->questions)
        g_ptr_array_add(argv, (void *)question->form);
    g_ptr_array_add(argv, NULL);
    if (rc || (rc = program_start(
                   &program,
                   (struct process_spec){ (const char **)argv->pdata, .dies_with_us = true }, err)))
        return rc;
    for (progress_show(-1, "asking %s", server->shown);
         !process_wait(&program.process, NS_PER_S / 4);)
        progress_tick();
    progress_clear();
    if (program.process.status || program.process.signal)
        return error_set(err, -EINVAL, "%s: %s", server->shown, log_tail(program.err_fd, 1).text);

    g_autofree char *answers = program_text(&program);
    const char *answer = answers;

    EACH (question, g_steal_pointer(&server->questions)) {
        if ((rc = take_answer(server, question, answer, err)))
            return rc;
        answer += strlen(answer) + 1;
    }
    return 0;
}

static struct metric_series series_of(const json_t *item, const char *metric)
{
    const json_t *labels = json_object_get(item, "metric");
    struct metric_series series = { .metric = metric ? metric : member_text(labels, "__name__") };

    for (enum label label = 0; label < LABELS; label++)
        series.labels[label] = member_text_or_null(labels, label_names[label]);
    return series;
}

static const char *sample_text(const json_t *sample)
{
    const char *text = json_string_value(json_array_get(sample, 1));

    return text ? text : "";
}

static void take_name(struct server *server, const struct question *question, json_t *item)
{
    const char *name = json_string_value(item);

    (void)question;
    if (name && strchr(name, '_') &&
        !name[strspn(name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_")] &&
        (metric_counter(name) || metric_is_setting(name)))
        g_ptr_array_add(server->metrics, (void *)textf("%s", name));
}

static void take_growth(struct server *server, const struct question *question, json_t *item)
{
    struct metric_series series = series_of(item, question->metric);
    struct nic *nic = series_nic(&server->triage->census, &series, "");
    double rise = round(g_ascii_strtod(sample_text(json_object_get(item, "value")), NULL));

    if (!nic || !isfinite(rise))
        return;
    struct track *track = nic_track(nic, metric_counter(question->metric));

    track->readings = 2;
    track->rise = fmax(track->rise, rise);
    track->from_s = server->now_s - server->seconds;
    track->latest.time_s = server->now_s;
}

static void take_setting(struct server *server, const struct question *question, json_t *item)
{
    struct metric_series series = series_of(item, question->metric);
    struct nic *nic = series_nic(&server->triage->census, &series, "");

    if (nic)
        series_take(&server->triage->census, nic, &series,
                    sample_text(json_object_get(item, "value")), &(struct sample_origin){ 0 });
}

static void take_silent(struct server *server, const struct question *question, json_t *item)
{
    struct metric_series series = series_of(item, question->metric);

    if (series.labels[LABEL_INSTANCE])
        survey_leave_out(&server->triage->survey, textf("%s", series.labels[LABEL_INSTANCE]), NULL,
                         "its exporter no longer answers, so only its past was judged");
}

static void take_history(struct server *server, const struct question *question, json_t *item)
{
    struct metric_series series = series_of(item, NULL);
    struct track fresh = { .counter = metric_counter(series.metric) };
    json_t *samples = json_object_get(item, "values"), *sample;
    size_t i;

    if (!fresh.counter ||
        json_array_size(samples) < (server->seconds > RAW_SECONDS ? THINNED_SAMPLES_MIN : 2))
        return;
    json_array_foreach (samples, i, sample) {
        double value = g_ascii_strtod(sample_text(sample), NULL);

        if (value >= 0 && value < 0x1p64)
            track_add(
                &fresh, (uint64_t)value,
                &(struct sample_origin){ .time_s = json_number_value(json_array_get(sample, 0)) });
    }
    struct track *track = nic_track(question->nic, fresh.counter), old = *track;
    /* Its labels may have changed, or two servers may have scraped it. */
    bool better = fresh.readings > 1 && (!old.latest.reading || fresh.rise > old.rise);

    fresh.latest.reading = 1;
    *track = better ? fresh : old;
    track_clear(better ? &old : &fresh);
}

/* In PromQL's quotes, where only these have a meaning. */
static const char *quoted(const char *text)
{
    g_autoptr(GString) escaped = g_string_new(text);

    g_string_replace(escaped, "\\", "\\\\", 0);
    g_string_replace(escaped, "\"", "\\\"", 0);
    g_string_replace(escaped, "\n", "\\n", 0);
    return textf("\"%s\"", escaped->str);
}

static void ask_history(struct server *server, struct nic *nic, bool rdma)
{
    const char *name = rdma ? nic->rdma : nic->name, *slash = rdma ? strrchr(name, '/') : NULL;
    g_autoptr(GString) metrics = g_string_new(NULL);

    EACH_IN (const char, metric, server->metrics) {
        const struct counter *counter = metric_counter(metric);

        if (counter && !(counter->traits & COUNTER_OF_RDMA) == !rdma && nic->places[counter->id] &&
            nic_track(nic, counter)->rise > 0)
            g_string_append_printf(metrics, "|%s", metric);
    }
    if (metrics->len)
        ask(server, (struct question){ .take = take_history, .nic = nic },
            textf("{__name__=~\"%s\",instance=%s,device=%s%s}[%.0fs%s]", metrics->str + 1,
                  quoted(nic->instance),
                  quoted(slash ? textf("%.*s", (int)(slash - name), name) : name),
                  slash  ? textf(",port=%s", quoted(slash + 1))
                  : rdma ? ",port=~\"1|\""
                         : "",
                  server->seconds,
                  server->seconds > RAW_SECONDS ? textf(":%.0fs", server->seconds / THINNED_SAMPLES)
                                                : ""));
}

/* Of the worst suspects that are not among `asked`. */
static void ask_histories(struct server *server, GHashTable *asked)
{
    g_autoptr(GHashTable) worst = g_hash_table_new(NULL, NULL);
    struct suspects suspects;

    suspects_find(&suspects, &server->triage->census, NULL);
    EACH_SUSPECT (suspect, &suspects) {
        if (!suspect->nic->instance || g_hash_table_size(worst) == HISTORIES_MAX)
            continue;
        g_hash_table_add(worst, suspect->nic);
        if (!g_hash_table_add(asked, suspect->nic))
            continue;
        ask_history(server, suspect->nic, false);
        if (suspect->nic->rdma)
            ask_history(server, suspect->nic, true);
    }
    suspects_close(&suspects);
}

/* Samples may clear a suspect, as after a reboot, and then the next takes its place. */
static int read_histories(struct server *server, struct error *err)
{
    g_autoptr(GHashTable) asked = g_hash_table_new(NULL, NULL);
    int rc = 0;

    do
        ask_histories(server, asked);
    while (server->questions && !(rc = send_all(server, err)));
    return rc;
}

static void ask_fleet(struct server *server)
{
    const char *range = textf("[%.0fs]", server->seconds), *labels = label_names[0], *any = NULL;

    for (enum label label = 1; label <= LABEL_PORT; label++)
        labels = textf("%s,%s", labels, label_names[label]);
    EACH_IN (const char, metric, server->metrics) {
        const struct counter *counter = metric_counter(metric);

        if (counter) {
            ask(server, (struct question){ .take = take_growth, .metric = metric },
                textf("max by (%s) (increase(%s%s))", labels, metric, range));
            any = counter->traits & COUNTER_OF_ANY_NIC ? any : metric;
        } else {
            /* The present value, or else one from before the host fell silent. */
            ask(server, (struct question){ .take = take_setting, .metric = metric },
                textf("%s or on (instance, device) max_over_time(%s%s)", metric, metric, range));
        }
    }
    if (any)
        ask(server, (struct question){ .take = take_silent, .metric = "up" },
            textf("max by (instance) (up == 0 and on (instance, job) count_over_time(%s%s))", any,
                  range));
}

static const char *url_text(GUri *uri, const char *login, const char *path)
{
    return text_take(g_uri_join(G_URI_FLAGS_ENCODED, g_uri_get_scheme(uri), login,
                                g_uri_get_host(uri), g_uri_get_port(uri), path, NULL, NULL));
}

/* Without its password, or a path's end that belongs to the API or the web page. */
static int take_url(struct server *server, const char *given, struct error *err)
{
    g_autoptr(GUri) uri = g_uri_parse(strstr(given, "://") ? given : textf("http://%s", given),
                                      G_URI_FLAGS_HAS_PASSWORD | G_URI_FLAGS_ENCODED, NULL);
    g_autoptr(GRegex) end = g_regex_new("(/(api/v1.*|graph|query))?/*$", 0, 0, NULL);

    if (!uri || !g_uri_get_host(uri) || !*g_uri_get_host(uri) ||
        !g_strv_contains((const char *[]){ "http", "https", NULL }, g_uri_get_scheme(uri)))
        return error_set(err, -EINVAL, "--prometheus takes an address such as http://HOST:9090");
    g_autofree char *path = g_regex_replace_literal(end, g_uri_get_path(uri), -1, 0, "", 0, NULL);

    server->url = url_text(uri, g_uri_get_userinfo(uri), path);
    server->shown = url_text(uri, NULL, path);
    return 0;
}

int prometheus_read(struct triage *triage, const char *url, const char *since, struct error *err)
{
    g_autoptr(GPtrArray) metrics = g_ptr_array_new();
    double now_s = ceil((double)g_get_real_time() / 1e6);
    struct question names = { .take = take_name, .form = "label/__name__/values" };
    struct server server = { triage, .now_s = now_s, round(seconds_since(since, now_s)), metrics,
                             &names };
    int rc = take_url(&server, url, err);

    if (!rc && !(server.seconds >= 1 && server.seconds <= YEAR_SECONDS))
        rc = error_set(
            err, -EINVAL,
            "--since is \"%.40s\"; give up to a year, as in 30m, 6h or 2d, or a past time "
            "in the form 2031-05-04T10:00",
            since);
    if (rc || (rc = send_all(&server, err)))
        return rc;
    if (!metrics->len)
        return error_set(err, -EINVAL,
                         "%s has no metric of node_exporter's infiniband or ethtool collector; "
                         "the latter needs --collector.ethtool",
                         server.shown);
    ask_fleet(&server);
    if ((rc = send_all(&server, err)))
        return rc;
    metrics_name_hosts(&triage->census);
    census_join(&triage->census);
    triage->survey.testbed = textf("%s since %s", server.shown, date_text(now_s - server.seconds));
    EACH_NIC (nic, triage->census.list)
        if (nic->tracks->len)
            return read_histories(&server, err);
    return error_set(err, -EINVAL,
                     "%s has no two samples of any RoCE NIC's counter since %s; give a longer "
                     "--since, and check that node_exporter's infiniband or ethtool collector runs",
                     server.shown, date_text(now_s - server.seconds));
}
