/* A run's trace as a source. */
#include <errno.h>
#include <glib.h>
#include <inttypes.h>

#include "analyzer/source/channel.h"
#include "analyzer/source/merge.h"
#include "analyzer/source/stored_trial.h"
#include "common/config/config.h"

struct trace_source {
    struct source source;
    const char *path;
    struct trace_meta meta;
    size_t next_row, end_row;
    const char *unread;  /* NULL if all trials are read */
    GHashTable *readers; /* of the streams opened so far, by name */
    /* Of the current trial: */
    struct source_trial trial;
    struct config config;
    struct plan plan;
    struct merge *merge;
};

static uint8_t first_port_of(const struct testbed *testbed, const char *host)
{
    size_t ports = 0;

    for (size_t i = 0; i < testbed->host_count && strcmp(testbed->hosts[i].name, host) != 0; i++)
        ports += testbed->hosts[i].port_count;
    return (uint8_t)ports;
}

static int add_stream(struct trace_source *trace, struct stream_part part, struct error *err)
{
    struct stream_reader *reader = g_hash_table_lookup(trace->readers, part.name);

    if (!reader) {
        int rc = stream_reader_open(trace->path, part.name, &reader, err);

        if (rc && trace->trial.complete)
            return rc;
        if (rc)
            return json_array_append_new(
                trace->source.warnings,
                text_json("Stream %s could not be read, and is left out.", part.name));
        g_hash_table_insert(trace->readers, (void *)part.name, reader);
    }
    uint64_t rows = stream_reader_rows(reader);

    if (part.ended && part.end_row > rows)
        return error_set(err, -EINVAL,
                         "stream %s holds %" PRIu64 " of its %" PRIu64
                         " records; copy the run's streams folder again",
                         part.name, rows, part.end_row);
    part.end_row = min_u64(part.end_row, rows);
    if (part.first_row < part.end_row)
        merge_add(trace->merge, part, reader, first_port_of(trace->trial.testbed, part.host));
    return 0;
}

static int load_plan(struct trace_source *trace, struct error *err)
{
    struct source_trial *trial = &trace->trial;
    struct config *config = &trace->config;
    struct config_request request = { .scenario.text = trial->scenario_text,
                                      .testbed.text = trial->testbed_text };
    int rc = config_load(&request, config, err);

    if (rc)
        return rc;
    trial->scenario = &config->scenario;
    trial->testbed = &config->testbed;
    trial->plan = &trace->plan;
    /* Which NICs a stored trial used is a fact, even if one was paired with itself. */
    for (size_t i = 0; i < trial->flow_count; i++)
        config->scenario.loops_back |=
            roce_ip_equal(&trial->flows[i].requester_ip, &trial->flows[i].responder_ip);
    rc = plan_compile_stored(&config->scenario, &config->testbed, trial->index, &trace->plan, err);
    if (!rc && trial->flow_count > trace->plan.flow_count)
        return error_set(err, -EINVAL, "the trace is damaged: it has more flows than its scenario");
    return rc;
}

static size_t channel_to(const struct source_trial *trial, size_t host, size_t device, bool is_port)
{
    for (size_t channel = 0; channel < 2 * trial->flow_count; channel++) {
        const struct plan_end *end = channel_end(trial, channel);

        if (end->host == host && end->device == device && end->emulated == is_port)
            return channel;
    }
    return SIZE_MAX;
}

/* Finds the snapshot's port or NIC in the testbed. */
static bool place_snapshot(const struct source_trial *trial, struct snapshot *snapshot)
{
    for (size_t h = 0; h < trial->testbed->host_count; h++) {
        const struct host_conf *host = &trial->testbed->hosts[h];

        for (size_t i = 0; i < host->port_count + host->nic_count; i++) {
            size_t index = i < host->port_count ? i : i - host->port_count;
            const struct nic_conf *nic = i < host->port_count ? NULL : &host->nics[index];

            if (!text_is(host->name, snapshot->host) ||
                !text_is(nic ? nic->name : host->ports[index].name, snapshot->name))
                continue;
            snapshot->nic = nic;
            snapshot->device = nic ? nic->device : host->ports[index].device;
            snapshot->channel = channel_to(trial, h, index, !nic);
            return true;
        }
    }
    return false;
}

static int begin_trial(struct trace_source *trace, size_t row, struct error *err)
{
    struct source_trial *trial = &trace->trial;
    int rc;

    *trial = stored_trial_read(&trace->meta, row);
    if ((rc = load_plan(trace, err)))
        return rc;
    trial->unread = trace->unread;
    trial->evidence = (trace->plan.bin_ns ? EVIDENCE_BINS : EVIDENCE_FRAMES) | EVIDENCE_STIMULUS |
                      EVIDENCE_VERBS | (trial->complete ? EVIDENCE_COUNTERS : 0);
    for (struct snapshot **at = &trial->reports.snapshots; *at;)
        if (place_snapshot(trial, *at))
            at = &(*at)->next;
        else
            *at = (*at)->next;
    trace->merge = merge_open(trial);
    EACH (part, trial->reports.streams)
        if ((rc = add_stream(trace, *part, err)))
            return rc;
    return 0;
}

static void end_trial(struct trace_source *trace)
{
    if (trace->trial.scenario)
        config_free(&trace->config);
    trace->trial.scenario = NULL;
    g_clear_pointer(&trace->merge, merge_close);
}

static int trace_next_trial(struct source *source, const struct source_trial **trial,
                            struct error *err)
{
    struct trace_source *trace = (struct trace_source *)source;

    end_trial(trace);
    if (trace->next_row >= trace->end_row)
        return 0;
    size_t row = trace->next_row++;
    int rc = begin_trial(trace, row, err);

    if (rc)
        error_prefix(err, "%s, trial %zu", trace->path, row);
    *trial = &trace->trial;
    return rc ? rc : 1;
}

static ssize_t trace_read(struct source *source, const struct record **batch, struct error *err)
{
    return merge_read(((struct trace_source *)source)->merge, source->cnps_may_lag, batch, err);
}

static void trace_rewind(struct source *source)
{
    merge_rewind(((struct trace_source *)source)->merge);
}

static void trace_close(struct source *source)
{
    struct trace_source *trace = (struct trace_source *)source;

    end_trial(trace);
    g_hash_table_unref(trace->readers);
    trace_meta_free(&trace->meta);
    json_decref(source->warnings);
    json_decref(source->files);
    g_free(trace);
}

int trace_source_open(const char *path, uint32_t first_trial, uint32_t last_trial,
                      struct source **source, struct error *err)
{
    static const struct source_ops ops = { trace_next_trial, trace_read, trace_close,
                                           trace_rewind };
    struct trace_source *trace = g_new0(struct trace_source, 1);
    int rc = trace_meta_read(path, &trace->meta, err);
    size_t count = trace->meta.trial_count;

    trace->source = (struct source){ .ops = &ops, .kind = "trace", .warnings = json_array() };
    trace->path = arena_copy(path, strlen(path) + 1);
    trace->readers =
        g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)stream_reader_close);
    if (!rc && first_trial && first_trial >= count)
        rc = error_set(err, -EINVAL, "%s has no trial %" PRIu32 ": it holds %zu, counted from 0",
                       path, first_trial, count);
    if (rc) {
        trace_close(&trace->source);
        return rc;
    }
    stored_run_read(&trace->meta, &trace->source);
    trace->next_row = first_trial;
    trace->end_row = min_u64((uint64_t)last_trial + 1, count);
    if (trace->end_row - first_trial < count)
        trace->unread = textf("--trials left out %zu of the run's %zu trials",
                              count - (trace->end_row - first_trial), count);
    trace->source.partial |= trace->unread != NULL;
    *source = &trace->source;
    return 0;
}
