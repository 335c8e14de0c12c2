#include "logger/stream_writer.h"

#include <errno.h>
#include <inttypes.h>
#include <stdalign.h>
#include <stdlib.h>

#include "common/util/aligned.h"

#define ROW_BYTES ((uint32_t)sizeof(struct record))
#define BLOCK_ROWS (WRITE_BLOCK_BYTES / ROW_BYTES)
#define BATCH_ROWS ((1U << 20) / ROW_BYTES)
#define WRITE_ROWS_MAX (8 * BATCH_ROWS)
#define QUARTERS_IN_FLIGHT 3U
#define COMMIT_INTERVAL_NS (10 * NS_PER_MS)
#define COMMIT_INTERVAL_UNHURRIED_NS (250 * NS_PER_MS)
#define INTERVAL_OVER_COST 40 /* so that a slow CPU is left to the workload being measured */

struct stream_writer {
    /* The producer still writes to an unfilled block, which would spoil a disk's checksum. */
    alignas(WRITE_BLOCK_BYTES) struct record last_block[BLOCK_ROWS];
    uint8_t header[STREAM_PAGE_BYTES]; /* of a commit that waits in the queue */
    uint64_t header_rows;              /* 0: there is none */
    uint32_t header_place;

    const struct record *slots;
    uint32_t slot_count;
    uint32_t quarter_rows; /* of the ring, in whole blocks: worth a commit before its time */
    uint64_t queued_rows;  /* committed <= written <= queued <= produced */
    uint64_t interval_ns;
    uint64_t (*cpu_ns)(void);
    uint64_t cost_ns;  /* the CPU time of the cheapest commit; TIME_NEVER before the first */
    uint64_t due_ns;   /* of the next commit */
    uint64_t due_rows; /* a commit is due once these are written */
    struct live_file file;
    struct write_queue queue;
    int failure;
    struct error cause;
};

static uint64_t whole_blocks(uint64_t rows)
{
    return rows - rows % BLOCK_ROWS;
}

static uint64_t written_rows(const struct stream_writer *writer)
{
    return (writer->queue.written_offset - STREAM_PAGE_BYTES) / ROW_BYTES;
}

static uint64_t released_rows(const struct stream_writer *writer)
{
    return whole_blocks(writer->file.rows);
}

int stream_writer_open(const struct stream_writer_conf *conf, struct stream_writer **opened,
                       struct error *err)
{
    struct stream_writer *writer;
    int status;

    *opened = NULL;
    if (conf->slot_count < 2 * BLOCK_ROWS || (conf->slot_count & (conf->slot_count - 1)))
        return error_set(err, -EINVAL, "a ring of %u records is not a power of two of at least %u",
                         conf->slot_count, 2 * BLOCK_ROWS);
    writer = aligned_new(WRITE_BLOCK_BYTES, sizeof(*writer));
    *writer = (struct stream_writer){
        .slots = conf->slots,
        .slot_count = conf->slot_count,
        .quarter_rows = (uint32_t)max_u64(conf->slot_count / 4, BLOCK_ROWS),
        .interval_ns = conf->unhurried ? COMMIT_INTERVAL_UNHURRIED_NS : COMMIT_INTERVAL_NS,
        .cpu_ns = conf->cpu_ns,
        .cost_ns = TIME_NEVER,
    };
    status = live_file_open(&writer->file, conf->path, conf->pipeline, conf->patience, err);
    if (status < 0) {
        free(writer);
        return status;
    }
    writer->queued_rows = writer->file.rows;
    /* Without the lock, no write may outlive this process. */
    write_queue_open(&writer->queue, writer->file.fd, stream_row_offset(writer->file.rows),
                     conf->io_uring && writer->file.locked);
    *opened = writer;
    return 0;
}

/* Writes begin on a block, so the rows of one that was written unfilled are written again. */
static void queue_rows(struct stream_writer *writer, uint64_t first, uint32_t rows)
{
    struct block_write write = {
        .data = &writer->slots[first & (writer->slot_count - 1)],
        .offset = stream_row_offset(first),
        .bytes = rows * ROW_BYTES,
    };

    if (rows < BLOCK_ROWS) {
        write.padding = WRITE_BLOCK_BYTES - write.bytes;
        memset(writer->last_block, 0, WRITE_BLOCK_BYTES);
        write.data = memcpy(writer->last_block, write.data, write.bytes);
        write.bytes = WRITE_BLOCK_BYTES;
    }
    write_queue_add(&writer->queue, write);
    writer->queued_rows = first + rows;
}

static bool may_queue(const struct stream_writer *writer)
{
    uint32_t length = write_queue_length(&writer->queue);

    /* A header waits behind them, and the rest of the ring must keep the disk busy meanwhile. */
    if (writer->queued_rows - written_rows(writer) >= QUARTERS_IN_FLIGHT * writer->quarter_rows)
        return false;
    /* Two writes in flight over one block could land in either order. */
    return length < (writer->queued_rows % BLOCK_ROWS ? 1 : WRITE_QUEUE_DEPTH);
}

/* So many are worth a write before its time. */
static uint64_t batch_rows(const struct stream_writer *writer)
{
    return min_u64(writer->quarter_rows,
                   max_u64(min_u64(writer->quarter_rows / 4, WRITE_ROWS_MAX / 2), BATCH_ROWS));
}

/*
 * Each write wakes one of io_uring's workers, so a backlog goes in large ones. None crosses a
 * multiple of the largest, and so none the end of the ring.
 */
static void queue_until(struct stream_writer *writer, uint64_t end_row)
{
    uint64_t most = min_u64(writer->quarter_rows, WRITE_ROWS_MAX);

    while (writer->queued_rows < end_row && may_queue(writer)) {
        uint64_t first = whole_blocks(writer->queued_rows);
        uint64_t rows = min_u64(end_row - first, most - first % most);

        queue_rows(writer, first, (uint32_t)(rows < BLOCK_ROWS ? rows : whole_blocks(rows)));
    }
}

static int retire(struct stream_writer *writer, uint32_t keep, struct error *err)
{
    int status = write_queue_retire(&writer->queue, keep);

    if (status < 0)
        return live_file_failure(&writer->file, status, err);
    if (writer->header_rows && (int32_t)(writer->queue.oldest - writer->header_place) > 0) {
        writer->file.rows = writer->header_rows;
        writer->header_rows = 0;
    }
    return 0;
}

/* Saves what can be saved. The first failure stays the answer to every later call. */
static int fail(struct stream_writer *writer, int status, struct error *err)
{
    struct error ignored;

    write_queue_close(&writer->queue);
    live_file_finish(&writer->file, written_rows(writer), &ignored);
    error_format(err, "%s. Its first %" PRIu64 " records are kept", err->text, writer->file.rows);
    writer->failure = status;
    writer->cause = *err;
    return status;
}

static int check(const struct stream_writer *writer, uint64_t produced_rows, struct error *err)
{
    if (writer->failure < 0) {
        *err = writer->cause;
        return writer->failure;
    }
    if (produced_rows < writer->queued_rows ||
        produced_rows - released_rows(writer) > writer->slot_count)
        return error_set(err, -EPROTO,
                         "%s holds %" PRIu64 " records, which does not fit its ring; the file was "
                         "changed or removed during the run",
                         writer->file.path, writer->file.rows);
    return 0;
}

static uint64_t interval_ns(const struct stream_writer *writer)
{
    uint64_t affordable_ns =
        writer->cost_ns == TIME_NEVER ? 0 : INTERVAL_OVER_COST * writer->cost_ns;

    return max_u64(writer->interval_ns, min_u64(affordable_ns, COMMIT_INTERVAL_UNHURRIED_NS));
}

static int queue_header(struct stream_writer *writer, struct error *err)
{
    int status = live_file_render(&writer->file, written_rows(writer), writer->header, err);

    if (status < 0)
        return status;
    writer->header_rows = written_rows(writer);
    writer->header_place = writer->queue.next;
    write_queue_add(&writer->queue,
                    (struct block_write){ writer->header, 0, WRITE_BLOCK_BYTES, 0 });
    return 0;
}

/* Behind writes in flight it takes effect later, so that more can be queued meanwhile. */
static int commit(struct stream_writer *writer, struct error *err)
{
    uint64_t began_ns = writer->cpu_ns ? writer->cpu_ns() : 0;
    int status = write_queue_length(&writer->queue)
                     ? queue_header(writer, err)
                     : live_file_commit(&writer->file, written_rows(writer), err);

    if (writer->cpu_ns)
        writer->cost_ns = min_u64(writer->cost_ns, writer->cpu_ns() - began_ns);
    return status;
}

static int advance(struct stream_writer *writer, uint64_t produced_rows, uint64_t now_ns,
                   struct error *err)
{
    /* The producer may soon stall: waiting for the disk then beats sleeping between polls. */
    bool urgent = produced_rows - released_rows(writer) >= writer->slot_count / 2;
    uint64_t full_batches = produced_rows - produced_rows % batch_rows(writer);
    uint32_t length;
    int status;

    if (now_ns >= writer->due_ns && writer->due_rows <= writer->file.rows) {
        /* An unfilled block holds up the writes behind it, so a busy stream leaves it for later. */
        writer->due_rows = write_queue_length(&writer->queue) > 0
                               ? max_u64(whole_blocks(produced_rows), writer->queued_rows)
                               : produced_rows;
        writer->due_ns = now_ns + interval_ns(writer);
    }
    queue_until(writer, max_u64(full_batches, writer->due_rows));
    length = write_queue_length(&writer->queue);
    status = retire(writer, urgent && length > 0 ? length - 1 : length, err);
    if (status < 0)
        return status;
    if (writer->header_rows || write_queue_length(&writer->queue) == WRITE_QUEUE_DEPTH)
        return 0;
    if ((writer->due_rows > writer->file.rows && written_rows(writer) >= writer->due_rows) ||
        written_rows(writer) - released_rows(writer) >= writer->quarter_rows)
        return commit(writer, err);
    return 0;
}

int stream_writer_poll(struct stream_writer *writer, uint64_t produced_rows, uint64_t now_ns,
                       struct error *err)
{
    uint64_t before = writer->queued_rows + written_rows(writer) + writer->file.rows;
    int status = check(writer, produced_rows, err);

    if (status < 0 || produced_rows == writer->file.rows)
        return status;
    status = advance(writer, produced_rows, now_ns, err);
    if (status < 0)
        return fail(writer, status, err);
    return writer->queued_rows + written_rows(writer) + writer->file.rows != before;
}

/* Writes all the rows, and ends with a commit or, if `last`, with the file's finish. */
static int write_out(struct stream_writer *writer, uint64_t produced_rows, bool last,
                     struct error *err)
{
    int status = check(writer, produced_rows, err);

    if (status < 0)
        return status;
    while (status == 0 && written_rows(writer) < produced_rows) {
        queue_until(writer, produced_rows);
        status = retire(writer, write_queue_length(&writer->queue) - 1, err);
    }
    if (status == 0) /* a header may still be on its way */
        status = retire(writer, 0, err);
    if (status == 0 && last)
        status = live_file_finish(&writer->file, produced_rows, err);
    if (status == 0 && writer->file.rows < produced_rows)
        status = live_file_commit(&writer->file, produced_rows, err);
    if (status == 0 && !last)
        status = live_file_sync(&writer->file, err);
    return status < 0 ? fail(writer, status, err) : 0;
}

int stream_writer_flush(struct stream_writer *writer, uint64_t produced_rows, struct error *err)
{
    return write_out(writer, produced_rows, false, err);
}

int stream_writer_finish(struct stream_writer *writer, uint64_t produced_rows, struct error *err)
{
    return write_out(writer, produced_rows, true, err);
}

struct stream_progress stream_writer_progress(const struct stream_writer *writer)
{
    return (struct stream_progress){ writer->file.rows, released_rows(writer),
                                     writer->queue.counts };
}

void stream_writer_close(struct stream_writer *writer)
{
    if (!writer)
        return;
    write_queue_close(&writer->queue);
    live_file_close(&writer->file);
    free(writer);
}
