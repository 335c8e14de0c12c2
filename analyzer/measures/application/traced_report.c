/* The result of an application's trace. */
#include <inttypes.h>

#include "analyzer/core/chart.h"
#include "analyzer/measures/application/traced.h"
#include "common/machine/software_nic.h"
#include "common/util/array.h"

#define RANKS_SHOWN 256U
#define IDLE_PARTS 8
#define HUNG_NS (10 * NS_PER_S)
#define BINS_MIN 128U
#define NETWORK_SHARE_MAX 0.25

/* Where a posting thread can be. */
enum place {
    PLACE_ABOVE,
    PLACE_POST,
    PLACE_COMPLETION,
    PLACE_PEER,
    PLACES
};

static const struct {
    const char *key, *words;
} places[PLACES] = {
    { "above_verbs", "above verbs" },
    { "post", "in the post call" },
    { "completion", "waiting for completions" },
    { "peer", "waiting for its peers' messages" },
};

static void add_places(const struct job_rank *rank, double ns[PLACES])
{
    ns[PLACE_ABOVE] += rank->thread_ns - rank->post_ns - rank->completion_ns - rank->peer_ns;
    ns[PLACE_POST] += rank->post_ns;
    ns[PLACE_COMPLETION] += rank->completion_ns;
    ns[PLACE_PEER] += rank->peer_ns;
}

static void report_layer(const struct layer *layer, const char *key, const char *title,
                         json_t *rows, json_t *members)
{
    if (!layer_count(layer))
        return;
    layer_add_row(rows, json_pack("[s]", title), layer);
    json_object_set_new(members, key, layer_json(layer));
}

/* Returns them as members too. */
static json_t *report_layers(const struct traced *traced, struct result *result)
{
    const struct {
        const struct layer *layer;
        const char *key, *title;
    } times[] = {
        { &traced->layers[LAYER_QUEUE], places[PLACE_ABOVE].key, "above verbs" },
        { &traced->layers[LAYER_POST], "post", layer_names[LAYER_POST].title },
        { &traced->layers[LAYER_COMPLETION], "completion", layer_names[LAYER_COMPLETION].title },
        { &traced->ucx.layers[UCX_PUT], "ucx_put", "UCX put" },
        { &traced->ucx.layers[UCX_GET], "ucx_get", "UCX get" },
        { &traced->ucx.layers[UCX_FLUSH], "ucx_flush", "UCX flush" },
    };
    json_t *members = json_object();
    json_t *rows = layer_table(result, "Layers", json_pack("[[ss]]", "", ""), "ns");
    json_t *chart =
        chart_add(result, "Time of a call", "The share of calls that took at least so long.",
                  (struct axis){ "time", "ns", true }, (struct axis){ "share", "", true });

    for (size_t i = 0; i < ARRAY_SIZE(times); i++) {
        report_layer(times[i].layer, times[i].key, times[i].title, rows, members);
        layer_draw(chart, times[i].title, times[i].layer);
        if (layer_count(times[i].layer))
            result_figure(result,
                          (struct topic){ textf("host.%s_p50", times[i].key), "ns",
                                          textf("the median time: %s", times[i].title), NULL },
                          layer_percentile(times[i].layer, 0.5));
    }
    rows = layer_table(result, "Requests", json_pack("[[ss]]", "", ""), "");
    report_layer(&traced->counts[TRACED_SIZE], "size", "bytes in each", rows, members);
    report_layer(&traced->counts[TRACED_DEPTH], "depth", "under way on a QP", rows, members);
    report_layer(&traced->layers[LAYER_BATCH], "batch", "in a post call", rows, members);
    report_layer(&traced->counts[TRACED_BURST], "burst", "in a burst", rows, members);
    return members;
}

static void report_ranks(const struct job *job, struct result *result)
{
    json_t *rows =
        result_table(result, "Where each process's time goes",
                     json_pack("[[ss][ss][ss][ss][ss][ss][ss]]", "process", "", "requests", "",
                               "for", "ns", "above verbs", "", "post calls", "",
                               "awaiting completions", "", "awaiting peers", ""));

    for (guint i = 0; i < job->ranks->len && json_array_size(rows) < RANKS_SHOWN; i++) {
        const struct job_rank *rank = job_rank(job, i);
        double ns[PLACES] = { 0 };

        if (!rank->requests)
            continue;

        json_t *row = json_pack("[sII]", rank->name, (json_int_t)rank->requests,
                                (json_int_t)(rank->last_ns - rank->first_ns));

        add_places(rank, ns);
        for (enum place place = 0; place < PLACES; place++)
            json_array_append_new(row,
                                  text_json("%.0f%%", 100 * ns[place] / fmax(rank->thread_ns, 1)));
        json_array_append_new(rows, row);
    }
}

/* Why time that was not spent waiting may still be the network's, or NULL. */
static const char *hidden_waits(const struct traced *traced, const struct call_trace *trace,
                                enum place most)
{
    if (most == PLACE_POST)
        return FIND(qp, trace->qps, qp->requests && nic_is_software(qp->text.device))
                   ? "a software NIC does the network's work there"
                   : NULL;
    /* Only writes about as many as its own requests can be what it waits for. */
    if (FIND(qp, trace->qps,
             qp->requests && qp->twin && 16 * qp->twin->plain_writes >= qp->requests))
        return "its peers write into its memory, and any wait for that counts there too";
    if (2 * traced->completed < traced->job.requests)
        return "it saw few of its requests complete, so the network's share is not known";
    return NULL;
}

/* A process that only answers a few, such as the target of WRITEs, is idle and not slow. */
static double add_working_ranks(const struct job *job, double ns[PLACES])
{
    uint64_t most_requests = 0, most_bytes = 0;
    double total_ns = 0;

    EACH_OF (const struct job_rank, rank, job->ranks) {
        most_requests = max_u64(most_requests, rank->requests);
        most_bytes = max_u64(most_bytes, rank->bytes);
    }
    EACH_OF (const struct job_rank, rank, job->ranks) {
        if (rank->requests < most_requests / IDLE_PARTS && rank->bytes < most_bytes / IDLE_PARTS)
            continue;
        add_places(rank, ns);
        total_ns += rank->thread_ns;
    }
    return fmax(total_ns, 1);
}

/* Returns a clause. */
static const char *name_dominant(const struct traced *traced, const struct call_trace *trace,
                                 json_t *application, struct result *result)
{
    double ns[PLACES] = { 0 }, total_ns = add_working_ranks(&traced->job, ns);
    enum place most = PLACE_ABOVE;
    json_t *shares = json_object();

    for (enum place place = 0; place < PLACES; place++) {
        most = ns[place] > ns[most] ? place : most;
        json_object_set_new(shares, places[place].key,
                            number_json(round(1000 * ns[place] / total_ns) / 1000));
    }
    json_object_set_new(application, "time_shares", shares);
    result_choice(result,
                  (struct topic){ "host.dominant_layer", "", "where most of the time goes", NULL },
                  places[most].key);

    const char *clause = textf("the application spends %.0f%% of its time %s",
                               100 * ns[most] / total_ns, places[most].words);
    const char *doubt = hidden_waits(traced, trace, most);

    if (ns[PLACE_COMPLETION] + ns[PLACE_PEER] > NETWORK_SHARE_MAX * total_ns)
        return clause;
    return doubt ? textf("%s, but %s", clause, doubt)
                 : textf("%s, so the network is not where the time goes", clause);
}

static void report_gap(const char *clause, struct result *result)
{
    result_undecided(result, clause);
    result_warning(result, text_sentence(clause));
}

/* What keeps the trace from being all of the job's traffic. */
static void report_gaps(const struct call_trace *trace, json_t *application, struct result *result)
{
    const struct call_part *bypassing = calls_bypassing(trace), *cut = NULL;
    uint64_t dropped = 0;

    EACH_IN (const struct call_part, part, trace->parts) {
        dropped += part->dropped;
        cut = part->ended_ns ? cut : part;
    }
    member_set_count(application, "dropped", dropped);
    if (bypassing)
        report_gap(textf("in %s, %s", bypassing->name, call_bypass_text(bypassing->with_cuda)),
                   result);
    if (cut)
        report_gap(textf("the trace of %s is cut off: its writer was killed, ran out of disk, or "
                         "is still at work",
                         cut->name),
                   result);
    if (dropped)
        report_gap(textf("the trace lacks %" PRIu64 " records, which found their ring full; %s",
                         dropped, "give the writer a core, and -o a local disk"),
                   result);
}

/* A job that hangs is killed, and its last wait has no record. A failure is a finding already. */
static void report_unanswered(const struct job *job, const struct call_trace *trace,
                              struct result *result)
{
    for (guint i = 0; !job->failed && i < job->pairs->len; i++) {
        const struct job_pair *pair = job->pairs->pdata[i];
        const struct call_part *part = trace->parts->pdata[pair->rank];

        if (pair->awaited <= pair->done_requests || part->dropped ||
            part->ended_ns < part->last_ns + HUNG_NS)
            continue;
        result_harm(result,
                    textf("%s ended %s after its last call, and had not seen %" PRIu64
                          " request%s from %s to %s complete",
                          part->name, quantity((double)(part->ended_ns - part->last_ns), "ns"),
                          pair->awaited - pair->done_requests,
                          plural(pair->awaited - pair->done_requests),
                          (const char *)job->nodes->pdata[pair->from],
                          (const char *)job->nodes->pdata[pair->to]));
    }
}

static void report_rate(struct traced *traced, struct result *result)
{
    uint64_t span_ns = max_u64(traced->end_ns - traced->start_ns, 1);

    result_figure(result,
                  (struct topic){ "host.goodput", "bit/s",
                                  "the payload of all requests, over the time", NULL },
                  estimate_around(round((double)traced->job.bytes * 8e9 / (double)span_ns), 0));
    series_fit(&traced->bytes, span_ns, span_ns / BINS_MIN);
    chart_rate(
        chart_add(result, "Rate of posting", "The payload of all processes, by each host's clock.",
                  (struct axis){ "time", "ns", false }, (struct axis){ "rate", "bit/s", false }),
        "posted", &traced->bytes, span_ns, 8);
}

static const char *idle_clause(const struct traced *traced, const struct call_trace *trace)
{
    if (traced->ucx.endpoints)
        return "UCX posted no work request through verbs, so it used shared memory or TCP";
    return textf("the traced processes made %zu QP%s ready and received %" PRIu64 " messages, but "
                 "posted no work request; trace their peers too",
                 LENGTH(trace->qps), plural(LENGTH(trace->qps)), traced->received);
}

struct job_symptom traced_report(struct traced *traced, const struct call_trace *trace,
                                 struct result *result)
{
    struct job_symptom symptom = job_find_symptom(&traced->job, true);
    struct finding *later = result->findings;

    result->findings = NULL; /* what holds the whole job back goes first */
    if (symptom.kind)
        result_finding(result, symptom.finding);
    EACH (finding, later)
        APPEND(result->findings, *finding);

    json_t *layers = report_layers(traced, result);

    report_ranks(&traced->job, result);

    json_t *application = job_report(&traced->job, result);

    json_object_update_new(application,
                           json_pack("{si sI sI sI so}", "processes", (int)trace->parts->len,
                                     "completed", (json_int_t)traced->completed, "received",
                                     (json_int_t)traced->received, "refused",
                                     (json_int_t)traced->refused, "layers", layers));
    ucx_calls_report(&traced->ucx, application, result);
    report_gaps(trace, application, result);
    report_unanswered(&traced->job, trace, result);
    if (traced->refused)
        result_warning(result, textf("%" PRIu64 " more requests were refused by their post calls, "
                                     "as by a full send queue.",
                                     traced->refused));
    if (!traced->job.requests) {
        result_headline(result, idle_clause(traced, trace));
        return symptom;
    }
    report_rate(traced, result);
    result_headline(result, text_join(name_dominant(traced, trace, application, result), "; ",
                                      traced->stalled_gain));
    return symptom;
}
