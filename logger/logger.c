#include "logger/logger.h"

#include <errno.h>
#include <glib.h>
#include <stdio.h>

#include <rte_ring.h>

#include "common/trace/live_ring.h"
#include "common/util/random.h"
#include "logger/stream_writer.h"

struct logged_stream {
    struct rte_ring *ring;
    struct stream_writer *writer;
    uint64_t freed_rows; /* the ring's consumer tail, without its 32-bit wrap */
    struct write_counts counted;
};

struct logger {
    struct logged_stream streams[SLOTS_MAX];
    uint32_t stream_count;
    struct live_ring *live; /* NULL: nobody can watch */
    bool failed;            /* the stage has its message already */
};

/* The same for every logger of one primary, and for no other. */
static uint64_t pipeline_id(const struct control *control)
{
    return random_mix(random_mix(control->origin_ns) + (uint64_t)control->primary_pid) | 1;
}

static bool keep_waiting(void *stage)
{
    return stage_keep_waiting(stage);
}

static uint64_t cpu_ns(void)
{
    return system_time_ns(CLOCK_THREAD_CPUTIME_ID);
}

static int open_stream(struct stage *stage, const struct slot *slot, struct logged_stream *stream,
                       struct error *err)
{
    const struct control *control = stage->control;
    char path[sizeof(control->stream_dir) + sizeof(slot->stream) + sizeof("/.h5")];
    const struct stream_writer_conf conf = {
        .path = path,
        .pipeline = pipeline_id(control),
        .slots = (const struct record *)(slot->records + 1),
        .slot_count = rte_ring_get_size(slot->records),
        .io_uring = control->tester.io_uring,
        .unhurried = control->virtual_time,
        .cpu_ns = cpu_ns,
        .patience = { keep_waiting, stage },
    };
    uint64_t committed_rows;
    uint32_t held_rows;
    int status;

    snprintf(path, sizeof(path), "%s/%s.h5", control->stream_dir, slot->stream);
    stream->ring = slot->records;
    status = stream_writer_open(&conf, &stream->writer, err);
    if (status < 0)
        return status;

    /* Slots are freed only after their commit, so the tail lies at or shortly before it. */
    committed_rows = stream_writer_progress(stream->writer).committed_rows;
    held_rows = (uint32_t)committed_rows - stream->ring->cons.tail;
    stream->freed_rows = committed_rows - held_rows;
    if (held_rows > committed_rows || held_rows > rte_ring_count(stream->ring)) {
        stream_writer_close(stream->writer);
        return error_set(err, -EPROTO,
                         "%s was changed or removed during the run, so it cannot be resumed; "
                         "start a new pipeline",
                         path);
    }
    return 0;
}

static uint64_t produced_rows(const struct logged_stream *stream)
{
    uint32_t count = rte_ring_count(stream->ring);

    atomic_thread_fence(memory_order_acquire); /* pairs with the release of the producer's tail */
    return stream->freed_rows + count;
}

/* Before any slot is freed. While nobody watches it only looks at one word. */
static void feed_watchers(struct stage *stage)
{
    const struct control *control = stage->control;
    const struct logger *logger = stage->self;
    struct live_ring *live = logger->live;
    uint64_t end_rows[SLOTS_MAX];

    if (!live || !live->wanted_until_ns || monotonic_ns() > live->wanted_until_ns)
        return;
    uint64_t now_ns = min_u64(control_now_ns(control), control->trial.stop_ns);

    for (uint32_t i = 0; i < logger->stream_count; i++)
        end_rows[i] = produced_rows(&logger->streams[i]);
    live->start_ns = control->trial.start_ns; /* no row so far belongs to a later trial */
    for (uint32_t i = 0; i < logger->stream_count; i++) {
        const struct logged_stream *stream = &logger->streams[i];

        live_stream_feed(&live->streams[i], (const struct record *)(stream->ring + 1),
                         rte_ring_get_size(stream->ring), stream->freed_rows, end_rows[i]);
    }
    live->now_ns = now_ns;
}

static void free_slots(struct logged_stream *stream, uint64_t released_rows)
{
    uint32_t count = (uint32_t)(released_rows - stream->freed_rows);
    struct rte_ring_zc_data unused;

    if (count == 0)
        return;
    count = rte_ring_dequeue_zc_bulk_elem_start(stream->ring, sizeof(struct record), count, &unused,
                                                NULL);
    rte_ring_dequeue_zc_elem_finish(stream->ring, count);
    stream->freed_rows += count;
}

/* Gives committed slots back to their producers, and brings the counters up to date. */
static void settle(struct stage *stage)
{
    struct logger *logger = stage->self;
    uint64_t counted_rows = stage->slot->counters[COUNTER_RECORDS], committed_rows = 0;

    feed_watchers(stage);
    for (uint32_t i = 0; i < logger->stream_count; i++) {
        struct logged_stream *stream = &logger->streams[i];
        struct stream_progress progress = stream_writer_progress(stream->writer);

        free_slots(stream, progress.released_rows);
        slot_count(stage->slot, COUNTER_LOGGER_RING_WRITES,
                   progress.writes.uring - stream->counted.uring);
        slot_count(stage->slot, COUNTER_LOGGER_PLAIN_WRITES,
                   progress.writes.plain - stream->counted.plain);
        stream->counted = progress.writes;
        committed_rows += progress.committed_rows;
    }
    /* Taken from the files, so that a kill between a commit and its count loses nothing. */
    if (committed_rows > counted_rows)
        slot_count(stage->slot, COUNTER_RECORDS, committed_rows - counted_rows);
}

typedef int write_out_fn(struct stream_writer *writer, uint64_t produced_rows, struct error *err);

/* One stream's failure does not keep the others from being saved. Reports the first. */
static int write_out_all(struct stage *stage, write_out_fn *write_out, struct error *err)
{
    struct logger *logger = stage->self;
    struct error later;
    int first = 0;

    for (uint32_t i = 0; i < logger->stream_count; i++) {
        struct logged_stream *stream = &logger->streams[i];
        int status = write_out(stream->writer, produced_rows(stream), first < 0 ? &later : err);

        if (first == 0)
            first = status;
        stage_keep_waiting(stage); /* a slow disk is no hang */
    }
    settle(stage);
    logger->failed |= first < 0;
    return first;
}

static int logger_attach(struct stage *stage, struct error *err)
{
    const struct control *control = stage->control;
    struct logger *logger = stage->self = g_new0(struct logger, 1);

    for (uint32_t i = 0; i < control->slot_count; i++) {
        const struct slot *slot = &control->slots[i];
        int status;

        if (!slot->records)
            continue;
        status = open_stream(stage, slot, &logger->streams[logger->stream_count], err);
        if (status < 0) {
            logger->failed = true;
            return status;
        }
        logger->stream_count++;
    }
    if (stage->runtime)
        live_ring_attach(stage->runtime, &logger->live, &(struct error){ "" });
    /* A predecessor may have died with the order to flush, which is not given again. */
    return write_out_all(stage, stream_writer_flush, err);
}

static int logger_enter(struct stage *stage, enum phase phase, struct error *err)
{
    return phase == PHASE_FLUSH ? write_out_all(stage, stream_writer_flush, err) : 0;
}

/* A producer on the wall clock cannot wait, so no nap may let it fill much of its ring. */
static uint64_t longest_nap_ns(const struct control *control)
{
    uint64_t frame_ps = ether_wire_ps(ether_wire_bytes(0), control->plan.link_bps);

    return max_u64(ps_to_ns(frame_ps * control->tester.ring_records / 4), NS_PER_MS / 2);
}

static int logger_poll(struct stage *stage, struct window window, struct error *err)
{
    struct logger *logger = stage->self;
    int done = 0;

    feed_watchers(stage);
    if (!stage->control->virtual_time && (stage->phase == PHASE_ARM || stage->phase == PHASE_RUN))
        stage->wake_ns = window.now_ns + longest_nap_ns(stage->control);
    for (uint32_t i = 0; i < logger->stream_count; i++) {
        struct logged_stream *stream = &logger->streams[i];
        int status = stream_writer_poll(stream->writer, produced_rows(stream), window.now_ns, err);

        if (status < 0) {
            logger->failed = true;
            return status;
        }
        if (status > 0)
            settle(stage);
        done += status;
    }
    return done;
}

static void logger_detach(struct stage *stage)
{
    struct logger *logger = stage->self;
    struct error err;
    bool reported = logger->failed;

    if (write_out_all(stage, stream_writer_finish, &err) < 0 && !reported)
        fprintf(stderr, "anytest-logger: %s\n", err.text);
    for (uint32_t i = 0; i < logger->stream_count; i++)
        stream_writer_close(logger->streams[i].writer);
    live_ring_detach(logger->live);
    g_free(logger);
    stage->self = NULL;
}

const struct stage_ops logger_stage = {
    .name = "logger",
    .kind = STAGE_LOGGER,
    .off_clock = true,
    .attach = logger_attach,
    .enter = logger_enter,
    .poll = logger_poll,
    .detach = logger_detach,
};
