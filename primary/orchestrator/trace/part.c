#include "primary/orchestrator/trace/part.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/protocol/message.h"
#include "common/trace/checksum.h"
#include "common/trace/meta.h"
#include "common/trace/stream_file.h"
#include "common/util/array.h"
#include "common/util/text.h"
#include "common/util/write_at.h"
#include "primary/orchestrator/system/files.h"

#define BATCH_RECORDS 8192U

struct part_stream {
    struct call_ring *ring;
    char *path;
    int fd;
    uint64_t committed;
    struct checksum checksum; /* its rows are those in the file */
};

static void free_stream(void *item)
{
    struct part_stream *stream = item;

    munmap(stream->ring, sizeof(*stream->ring));
    if (stream->fd >= 0)
        close(stream->fd);
    g_free(stream->path);
    g_free(stream);
}

struct trace_part *part_new(const struct trace_session *session, pid_t pid, uint64_t image,
                            const char *program)
{
    struct trace_part *part = g_new(struct trace_part, 1);

    *part = (struct trace_part){ .session = session,
                                 .pid = pid,
                                 .image = image,
                                 .streams = g_ptr_array_new_with_free_func(free_stream),
                                 .started_ns = system_time_ns(CLOCK_REALTIME) };
    memcpy(part->program, program, strnlen(program, sizeof(part->program) - 1));
    return part;
}

/* After an exec, or in containers, several parts have one host and pid. */
static int make_folder(struct trace_part *part, struct error *err)
{
    g_autofree char *host = g_strcanon(g_strdup(g_get_host_name()), NAME_CHARACTERS, '_');

    for (unsigned nth = 1; !part->folder; nth++) {
        part->folder = g_strdup_printf(nth > 1 ? "%s/%s-%d.%u" : "%s/%s-%d", part->session->folder,
                                       host, (int)part->pid, nth);
        if (!mkdir(part->folder, 0777))
            break;
        if (errno != EEXIST)
            return cannot_write(part->folder, err);
        g_clear_pointer(&part->folder, g_free);
    }

    g_autofree char *streams = g_build_filename(part->folder, "streams", NULL);

    return mkdir(streams, 0777) && errno != EEXIST ? cannot_write(streams, err) : 0;
}

static int write_meta(const struct trace_part *part, bool whole, struct error *err)
{
    const struct trace_session *session = part->session;
    g_autofree char *path = g_build_filename(part->folder, "trace.h5", NULL);
    g_autoptr(GDateTime) began =
        g_date_time_new_from_unix_utc((gint64)(part->started_ns / NS_PER_S));
    g_autofree char *started = g_date_time_format_iso8601(began);
    json_t *names = json_array(), *checksums = json_array();

    for (guint i = 0; i < part->streams->len; i++) {
        const struct part_stream *stream = part->streams->pdata[i];

        json_array_append_new(names, json_sprintf("thread%u", i));
        if (whole)
            json_array_append_new(checksums, json_integer(checksum_value(&stream->checksum)));
    }

    json_auto_t *run =
        json_pack("{ss ss so ss so si so so ss sI sI sI so* so so}", "version", ANYTEST_VERSION,
                  "command", CALL_COMMAND, "name", json_clean_string(part->program), "started",
                  started, "host", json_clean_string(g_get_host_name()), "pid", (int)part->pid,
                  "job", json_clean_string(session->job), "rank", json_clean_string(session->rank),
                  "session", session->name, "started_ns", (json_int_t)part->started_ns, "ended_ns",
                  (json_int_t)(whole ? system_time_ns(CLOCK_REALTIME) : 0), "dropped",
                  (json_int_t)part->dropped, "untraced", json_clean_string(part->untraced),
                  "streams", names, "checksums", checksums);

    return trace_meta_write(path, &(struct trace_meta){ .run = run }, err);
}

int part_add_ring(struct trace_part *part, struct call_ring *ring, struct error *err)
{
    struct part_stream *stream = g_new0(struct part_stream, 1);
    int rc = make_folder(part, err);

    stream->ring = ring;
    stream->fd = -1;
    stream->path = g_strdup_printf("%s/streams/thread%u.h5", part->folder, part->streams->len);
    if (!rc && !(rc = stream_write_file(stream->path, NULL, 0, err)) &&
        (stream->fd = open(stream->path, O_WRONLY | O_CLOEXEC)) < 0)
        rc = cannot_write(stream->path, err);
    if (rc) {
        free_stream(stream);
        return rc;
    }
    g_ptr_array_add(part->streams, stream);
    return write_meta(part, false, err);
}

static void convert(struct trace_part *part, struct record *to, const struct record *from)
{
    const struct trace_session *session = part->session;
    double since_ns = (double)(int64_t)(from->time_ns - session->base_ticks) * session->ns_per_tick;

    *to = *from;
    to->time_ns = session->base_ns + (uint64_t)(int64_t)since_ns;
    if (call_has_span(to))
        to->aux = (uint64_t)(int64_t)((double)MAX((int64_t)to->aux, 0) * session->ns_per_tick);
    part->requests += to->kind == CALL_POST && !to->syndrome;
    if (to->kind == CALL_BYPASS)
        part->bypass = to->flags & CALL_WITH_CUDA ? BYPASS_WITH_CUDA : BYPASS_SEEN;
}

static int64_t drain_stream(struct trace_part *part, struct part_stream *stream, struct error *err)
{
    static struct record batch[BATCH_RECORDS];
    uint64_t first = stream->checksum.rows;
    /* Acquires the records. A program that has run wild may have overwritten the head. */
    uint64_t head = min_u64(atomic_load_explicit(&stream->ring->head, memory_order_acquire),
                            first + CALL_RING_RECORDS);

    for (uint64_t row = first; row < head; row = stream->checksum.rows) {
        size_t count = min_u64(head - row, BATCH_RECORDS);

        for (size_t i = 0; i < count; i++)
            convert(part, &batch[i], &stream->ring->records[(row + i) % CALL_RING_RECORDS]);
        atomic_store_explicit(&stream->ring->tail, row + count, memory_order_release);
        if (!write_at(stream->fd, batch, count * sizeof(*batch), stream_row_offset(row)))
            return cannot_write(stream->path, err);
        checksum_add(&stream->checksum, batch, count);
    }
    return (int64_t)(stream->checksum.rows - first);
}

int64_t part_drain(struct trace_part *part, struct error *err)
{
    int64_t total = 0;

    part->dropped = 0;
    EACH_IN (struct part_stream, stream, part->streams) {
        int64_t count = drain_stream(part, stream, err);

        if (count < 0)
            return count;
        total += count;
        part->dropped += stream->ring->dropped;
    }
    return total;
}

int part_commit(struct trace_part *part, struct error *err)
{
    EACH_IN (struct part_stream, stream, part->streams) {
        if (stream->checksum.rows != stream->committed && !stream_count_rows(stream->fd))
            return cannot_write(stream->path, err);
        stream->committed = stream->checksum.rows;
    }
    return 0;
}

int part_finish(struct trace_part *part, struct error *err)
{
    if (make_folder(part, err) || part_drain(part, err) < 0 || part_commit(part, err))
        return -EIO;
    /* Other hosts may read a shared folder at once, and NFS reports a full disk only now. */
    EACH_IN (struct part_stream, stream, part->streams) {
        int fd = stream->fd;

        stream->fd = -1;
        if (close(fd))
            return cannot_write(stream->path, err);
    }
    return write_meta(part, true, err);
}

void part_free(struct trace_part *part)
{
    g_ptr_array_unref(part->streams);
    g_free(part->folder);
    g_free(part);
}
