/* A run's trace as a source. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "analyzer/base/text.h"
#include "analyzer/source/merge.h"
#include "analyzer/source/source.h"
#include "analyzer/trust/pci.h"
#include "common/config/config.h"
#include "common/plan/plan.h"

struct open_stream {
    struct open_stream *next;
    const char *name;
    struct stream_reader *reader;
};

struct trace_source {
    struct source source;
    char *path;
    struct trace_meta meta;
    size_t next_trial, end_trial;
    struct error unread; /* empty if all trials are read */
    struct open_stream *streams;
    /* Of the current trial: */
    struct source_trial trial;
    struct config config;
    bool has_config;
    struct plan *plan;
    json_t *counters;
    struct merge *merge;
};

static int out_of_memory(struct error *err)
{
    return error_set(err, -ENOMEM, "out of memory");
}

static int find_reader(struct trace_source *trace, const char *name, struct stream_reader **reader,
                       struct error *err)
{
    struct open_stream *stream = trace->streams;
    int rc;

    while (stream && strcmp(stream->name, name) != 0)
        stream = stream->next;
    if (stream) {
        *reader = stream->reader;
        return 0;
    }
    if ((rc = stream_reader_open(trace->path, name, reader, err)))
        return rc;
    if (!(stream = malloc(sizeof(*stream)))) {
        stream_reader_close(*reader);
        return out_of_memory(err);
    }
    *stream = (struct open_stream){ trace->streams, name, *reader };
    trace->streams = stream;
    return 0;
}

/* A stream with no recorded end runs to where a later trial takes it up, or to its last row. */
static uint64_t open_end_row(const struct trace_source *trace, const char *name)
{
    for (size_t i = trace->next_trial; i < trace->meta.trial_count; i++) {
        json_t *host, *stream;
        size_t h, s;

        json_array_foreach (json_object_get(trace->meta.trials[i].info, "hosts"), h, host)
            json_array_foreach (json_object_get(host, "streams"), s, stream)
                if (strcmp(member_text(stream, "name"), name) == 0)
                    return member_count(stream, "first_row");
    }
    return UINT64_MAX;
}

static int add_stream(struct trace_source *trace, const json_t *stream, struct stretch stretch,
                      struct error *err)
{
    const char *name = member_text(stream, "name");
    int rc = find_reader(trace, name, &stretch.reader, err);
    uint64_t rows;

    if (rc && !trace->trial.complete) {
        json_array_append_new(trace->source.warnings,
                              text_json("Stream %s could not be read, and is left out.", name));
        return 0;
    }
    if (rc)
        return rc;
    rows = stream_reader_rows(stretch.reader);
    stretch.name = name;
    stretch.ended = json_object_get(stream, "end_row");
    stretch.has_checksum = json_object_get(stream, "checksum");
    stretch.checksum = (uint32_t)member_count(stream, "checksum");
    stretch.first_row = member_count(stream, "first_row");
    stretch.end_row =
        stretch.ended ? member_count(stream, "end_row") : min_u64(open_end_row(trace, name), rows);
    if (stretch.end_row > rows)
        return error_set(err, -EINVAL,
                         "stream %s holds %" PRIu64 " of its %" PRIu64
                         " records; copy the run's streams folder again",
                         name, rows, stretch.end_row);
    if (stretch.first_row >= stretch.end_row)
        return 0;
    return merge_add(trace->merge, &stretch) ? out_of_memory(err) : 0;
}

static void add_counters(json_t *sums, const json_t *host)
{
    json_t *stage, *value;
    const char *name;
    size_t i;

    json_array_foreach (json_object_get(host, "stages"), i, stage)
        json_object_foreach (json_object_get(stage, "counters"), name, value) {
            uint64_t sum = member_count(sums, name) + (uint64_t)json_integer_value(value);

            json_object_set_new(sums, name, json_integer((json_int_t)sum));
        }
}

static uint8_t first_port_of(const struct testbed *testbed, const char *host)
{
    size_t ports = 0;

    for (size_t i = 0; i < testbed->host_count && strcmp(testbed->hosts[i].name, host) != 0; i++)
        ports += testbed->hosts[i].port_count;
    return (uint8_t)ports;
}

static int add_host(struct trace_source *trace, const json_t *host, struct error *err)
{
    struct stretch stretch = {
        .start_ns = member_count(host, "start_ns"),
        .first_port = first_port_of(trace->trial.testbed, member_text(host, "name")),
    };
    uint64_t stop_ns = member_count(host, "stop_ns");
    json_t *stream;
    size_t i;

    if (trace->trial.complete && json_object_get(host, "stop_ns"))
        trace->trial.stop_ns =
            min_u64(trace->trial.stop_ns, max_u64(stop_ns, stretch.start_ns) - stretch.start_ns);
    add_counters(trace->counters, host);
    json_array_foreach (json_object_get(host, "streams"), i, stream) {
        int rc = add_stream(trace, stream, stretch, err);

        if (rc)
            return rc;
    }
    return 0;
}

/* A PCI port may gain or lose its timestamps between trials, and so reports after each. */
static uint64_t coarsest_resolution_ns(const json_t *run, const json_t *trial)
{
    uint64_t reported_ns = pci_ports_largest(trial, "resolution_ns").count;
    uint64_t resolution_ns = max_u64(reported_ns, 1);
    json_t *host, *port;
    size_t h, p;

    json_array_foreach (json_object_get(run, "hosts"), h, host)
        json_array_foreach (json_object_get(host, "ports"), p, port)
            if (!reported_ns || !json_object_get(port, "pci"))
                resolution_ns = max_u64(resolution_ns, member_count(port, "resolution_ns"));
    return resolution_ns;
}

static int load_plan(struct trace_source *trace, const struct trace_trial *stored, uint32_t index,
                     struct error *err)
{
    struct config_request request = {
        .scenario.text = member_text(stored->info, "scenario"),
        .testbed.text = member_text(stored->info, "testbed"),
    };
    int rc = config_load(&request, &trace->config, err);

    if (rc)
        return rc;
    trace->has_config = true;
    /* Which NICs a stored trial used is a fact, even if one was paired with itself. */
    for (size_t i = 0; i < stored->flow_count; i++)
        trace->config.scenario.loops_back |=
            roce_ip_equal(&stored->flows[i].requester_ip, &stored->flows[i].responder_ip);
    rc = plan_compile(&trace->config.scenario, &trace->config.testbed, index, trace->plan, err);
    if (!rc && stored->flow_count > trace->plan->flow_count)
        return error_set(err, -EINVAL, "the trace is damaged: it has more flows than its scenario");
    return rc;
}

static void end_trial(struct trace_source *trace)
{
    if (trace->has_config)
        config_free(&trace->config);
    merge_close(trace->merge);
    json_decref(trace->counters);
    trace->has_config = false;
    trace->merge = NULL;
    trace->counters = NULL;
}

static int begin_trial(struct trace_source *trace, uint32_t row, struct error *err)
{
    const struct trace_trial *stored = &trace->meta.trials[row];
    uint32_t index = row + (uint32_t)member_count(trace->meta.run, TRACE_EXCERPT_FIRST);
    int rc = load_plan(trace, stored, index, err);
    json_t *host;
    size_t i;

    if (rc)
        return rc;
    trace->merge = merge_open(stored->flow_count);
    trace->counters = json_object();
    if (!trace->merge || !trace->counters)
        return out_of_memory(err);
    trace->trial = (struct source_trial){
        .index = index,
        .label = member_text(stored->info, "label"),
        .complete = json_is_true(json_object_get(stored->info, "complete")),
        .searched = member_is(trace->meta.run, "command", "diagnose") ||
                    member_is(trace->meta.run, "command", "fingerprint"),
        .unread = *trace->unread.text ? trace->unread.text : NULL,
        .evidence = (trace->plan->bin_ns ? EVIDENCE_BINS : EVIDENCE_FRAMES) | EVIDENCE_STIMULUS |
                    EVIDENCE_VERBS,
        .flows = stored->flows,
        .flow_count = stored->flow_count,
        .resolution_ns = coarsest_resolution_ns(trace->meta.run, stored->info),
        .stop_ns = TIME_NEVER,
        .scenario = &trace->config.scenario,
        .testbed = &trace->config.testbed,
        .plan = trace->plan,
        .info = stored->info,
        .scenario_text = member_text(stored->info, "scenario"),
        .testbed_text = member_text(stored->info, "testbed"),
        .tags = tags_from_json(json_object_get(stored->info, "tags")),
        .counters = trace->counters,
    };
    if (trace->trial.complete)
        trace->trial.evidence |= EVIDENCE_COUNTERS;
    json_array_foreach (json_object_get(stored->info, "hosts"), i, host)
        if ((rc = add_host(trace, host, err)))
            return rc;
    return 0;
}

static int trace_next_trial(struct source *source, const struct source_trial **trial,
                            struct error *err)
{
    struct trace_source *trace = (struct trace_source *)source;
    uint32_t index = (uint32_t)trace->next_trial;
    int rc;

    end_trial(trace);
    if (trace->next_trial >= trace->end_trial)
        return 0;
    trace->next_trial++;
    if ((rc = begin_trial(trace, index, err))) {
        error_prefix(err, "%s, trial %" PRIu32, trace->path, index);
        return rc;
    }
    *trial = &trace->trial;
    return 1;
}

static ssize_t trace_read(struct source *source, const struct record **batch, struct error *err)
{
    struct trace_source *trace = (struct trace_source *)source;
    ssize_t count = merge_read(trace->merge, batch, err);

    trace->trial.record_runs = merge_record_runs(trace->merge, &trace->trial.record_run_count);
    trace->trial.damage = merge_damage(trace->merge);
    return count;
}

static void trace_close(struct source *source)
{
    struct trace_source *trace = (struct trace_source *)source;

    end_trial(trace);
    while (trace->streams) {
        struct open_stream *stream = trace->streams;

        trace->streams = stream->next;
        stream_reader_close(stream->reader);
        free(stream);
    }
    trace_meta_free(&trace->meta);
    json_decref(source->warnings);
    json_decref(source->files);
    free(trace->plan);
    free(trace->path);
    free(trace);
}

int trace_source_open(const char *path, uint32_t first_trial, uint32_t last_trial,
                      struct source **source, struct error *err)
{
    static const struct source_ops ops = { trace_next_trial, trace_read, trace_close };
    struct trace_source *trace = calloc(1, sizeof(*trace));
    int rc;

    if (!trace)
        return out_of_memory(err);
    trace->source = (struct source){ .ops = &ops, .kind = "trace", .warnings = json_array() };
    trace->path = strdup(path);
    trace->plan = calloc(1, sizeof(*trace->plan));
    rc = trace->path && trace->plan ? trace_meta_read(path, &trace->meta, err) : out_of_memory(err);
    if (!rc && first_trial && first_trial >= trace->meta.trial_count)
        rc = error_set(err, -EINVAL, "%s has no trial %" PRIu32 ": it holds %zu, counted from 0",
                       path, first_trial, trace->meta.trial_count);
    if (rc) {
        trace_close(&trace->source);
        return rc;
    }
    trace->source.files = json_incref(json_object_get(trace->meta.run, "files"));
    json_object_del(trace->meta.run, "files");
    trace->source.about = trace->meta.run;
    trace->next_trial = first_trial;
    trace->end_trial = min_u64((uint64_t)last_trial + 1, trace->meta.trial_count);
    if (trace->end_trial - first_trial < trace->meta.trial_count)
        error_format(&trace->unread, "--trials left out %zu of the run's %zu trials",
                     trace->meta.trial_count - (trace->end_trial - first_trial),
                     trace->meta.trial_count);
    *source = &trace->source;
    return 0;
}
