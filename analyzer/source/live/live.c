#include "analyzer/source/live/live.h"

#include <errno.h>
#include <glib.h>
#include <unistd.h>

#include "analyzer/source/live/ring_reader.h"
#include "common/config/config.h"
#include "common/plan/plan.h"
#include "common/util/member.h"
#include "common/util/monitor.h"

#define BATCH 4096U
#define NAP_US 2000
#define ASK_AGAIN_US 10000

struct live {
    struct source source;
    const struct runtime *runtime;
    struct live_conf conf;
    struct ring_reader reader;
    bool had_trial;  /* so rows that were not read before the next trial count as dropped */
    bool came_early; /* the watcher was there before the trial started */
    bool gave_slice; /* to the current analysis */
    uint64_t deadline_ns;
    struct slice slice;
    struct source_trial trial;
    struct config config;
    struct plan plan;
    struct trace_flow flows[SCENARIO_QPS_MAX];
    struct record batch[BATCH];
};

static uint64_t element(const json_t *object, const char *key, size_t index)
{
    return (uint64_t)json_integer_value(json_array_get(json_object_get(object, key), index));
}

static int load_trial(struct live *live, const json_t *answer, struct error *err)
{
    struct config_request request = { .scenario.text = member_text(answer, "scenario"),
                                      .testbed.text = member_text(answer, "testbed") };
    uint32_t index = (uint32_t)member_count(answer, "trial");
    int rc;

    live->slice.trial = NULL;
    config_free(&live->config);
    if ((rc = config_load(&request, &live->config, err)) ||
        (rc = plan_compile_stored(&live->config.scenario, &live->config.testbed, index, &live->plan,
                                  err)))
        return rc;
    for (size_t i = 0; i < live->plan.flow_count; i++)
        live->flows[i] = (struct trace_flow){
            .requester_ip = live->plan.flows[i].end[SIDE_REQUESTER].ip,
            .responder_ip = live->plan.flows[i].end[SIDE_RESPONDER].ip,
            .requester_qpn = (uint32_t)element(answer, "qpns", 2 * i),
            .responder_qpn = (uint32_t)element(answer, "qpns", 2 * i + 1),
            .first_psn = live->plan.flows[i].first_psn,
            .group = live->plan.flows[i].group,
        };
    live->trial = (struct source_trial){
        .index = index,
        .label = live->config.scenario.name,
        .evidence = (live->plan.bin_ns ? EVIDENCE_BINS : EVIDENCE_FRAMES) | EVIDENCE_STIMULUS |
                    EVIDENCE_VERBS,
        .flows = live->flows,
        .flow_count = live->plan.flow_count,
        .resolution_ns = 1,
        .scenario = &live->config.scenario,
        .testbed = &live->config.testbed,
        .plan = &live->plan,
    };
    live->slice.trial = &live->trial;
    return 0;
}

/* A trial that was under way when we came is taken up where it is; a later one, from its start. */
static int follow(struct live *live, const json_t *answer, struct error *err)
{
    struct ring_reader *reader = &live->reader;
    int rc = load_trial(live, answer, err);

    if (rc)
        return rc;
    reader->start_ns = member_count(answer, "start_ns");
    reader->now_ns = reader->start_ns;
    for (uint32_t i = 0; i < reader->ring->stream_count; i++) {
        if (live->had_trial)
            ring_reader_skip(reader, i, element(answer, "first_rows", i));
        else
            reader->next_rows[i] = element(answer, live->came_early ? "first_rows" : "rows", i);
    }
    live->slice.until_ns = live->came_early ? 0 : member_count(answer, "elapsed_ns");
    live->had_trial = live->came_early = true;
    return 0;
}

/* Asks the primary for its trial if need be. Returns 1 if that is the trial in the ring. */
static int find_trial(struct live *live, struct error *err)
{
    json_auto_t *answer = NULL;
    int rc;

    if (live->slice.trial && live->reader.ring->start_ns == live->reader.start_ns)
        return 1;
    rc = monitor_ask(live->runtime, json_pack("{ss}", "op", "trial"), &answer, err);
    if (rc)
        return rc == -ENOENT || rc == -ETIMEDOUT ? 0 : rc;
    if (!json_object_size(answer))
        live->came_early = true;
    else if (!live->slice.trial || member_count(answer, "start_ns") != live->reader.start_ns)
        rc = follow(live, answer, err);
    return rc ? rc : live->slice.trial && live->reader.ring->start_ns == live->reader.start_ns;
}

static bool goes_on(struct live *live)
{
    ring_reader_renew(&live->reader);
    live->slice.last = !runtime_is_locked(live->runtime, "primary");
    return !live->slice.last && live->conf.keep_going(live->conf.context) &&
           monotonic_ns() < live->deadline_ns;
}

static int live_next_trial(struct source *source, const struct source_trial **trial,
                           struct error *err)
{
    struct live *live = (struct live *)source;
    int rc;

    live->gave_slice = !live->gave_slice;
    if (!live->gave_slice)
        return 0;
    live->deadline_ns = monotonic_ns() + live->conf.interval_ns;
    live->slice.records = live->slice.dropped_records = 0;
    ring_reader_renew(&live->reader);
    while (!(rc = find_trial(live, err)) && goes_on(live))
        usleep(ASK_AGAIN_US);
    live->slice.from_ns = live->slice.until_ns;
    live->trial.stop_ns = TIME_NEVER;
    live->gave_slice = rc > 0;
    *trial = &live->trial;
    return rc;
}

/* Times count from the slice's start, and never go back. A slice is not judged for lateness. */
static void rebase_times(struct live *live, size_t count)
{
    struct slice *slice = &live->slice;
    uint64_t start_ns = live->reader.start_ns, origin_ns = start_ns + slice->from_ns, last_ns = 0;

    for (struct record *record = live->batch; record < live->batch + count; record++) {
        /* A stamp from before the slice would have to be negative. */
        if (record->flags & RECORD_STAMPED)
            record->aux = record->aux >= origin_ns ? record->aux - origin_ns : TIME_NEVER;
        else if (record->kind == RECORD_SENT)
            record->aux = 0;
        if (record->flow >= live->trial.flow_count)
            record->flow = FLOW_NONE;
        last_ns = max_u64(last_ns, excess_u64(record->time_ns, origin_ns));
        record->time_ns = last_ns;
    }
    slice->until_ns = max_u64(slice->until_ns, slice->from_ns + last_ns);
    slice->records += count;
}

static void end_slice(struct live *live)
{
    struct slice *slice = &live->slice;
    struct ring_reader *reader = &live->reader;

    /* Bins that are still open belong to the next slice, and so does their time. */
    if (!live->plan.bin_ns)
        slice->until_ns = max_u64(slice->until_ns, excess_u64(reader->now_ns, reader->start_ns));
    slice->dropped_records = reader->dropped;
    reader->dropped = 0;
    live->trial.stop_ns = slice->until_ns - slice->from_ns;
}

static ssize_t live_read(struct source *source, const struct record **batch, struct error *err)
{
    struct live *live = (struct live *)source;
    size_t count;

    (void)err;
    *batch = live->batch;
    while (!(count = ring_reader_read(&live->reader, live->batch, BATCH))) {
        if (!live->deadline_ns) {
            end_slice(live);
            return 0;
        }
        usleep(NAP_US);
        bool more = goes_on(live);

        if (!ring_reader_look(&live->reader) || !more)
            live->deadline_ns = 0; /* once this look is read */
    }
    rebase_times(live, count);
    return (ssize_t)count;
}

static void live_close(struct source *source)
{
    struct live *live = (struct live *)source;

    config_free(&live->config);
    live_ring_detach(live->reader.ring);
    json_decref(source->about);
    json_decref(source->warnings);
    g_free(live);
}

int live_source_open(const struct runtime *runtime, const struct live_conf *conf,
                     struct source **source, struct error *err)
{
    static const struct source_ops ops = { live_next_trial, live_read, .close = live_close };
    struct live_ring *ring;
    int rc = live_ring_attach(runtime, &ring, err);

    if (rc)
        return rc;
    struct live *live = g_new0(struct live, 1);

    live->source = (struct source){
        .ops = &ops, .kind = "live", .about = json_object(), .warnings = json_array()
    };
    live->runtime = runtime;
    live->conf = *conf;
    live->reader.ring = ring;
    *source = &live->source;
    return 0;
}

const struct slice *live_source_slice(const struct source *source)
{
    return &((const struct live *)source)->slice;
}
