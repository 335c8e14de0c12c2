#include "logger/write_queue.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

void write_queue_open(struct write_queue *queue, int fd, uint64_t offset, bool io_uring)
{
    *queue = (struct write_queue){ .fd = fd, .written_offset = offset };
    queue->has_uring = io_uring && io_uring_queue_init(WRITE_QUEUE_DEPTH, &queue->uring, 0) == 0;
    queue->use_uring = queue->has_uring;
}

static bool submit(struct write_queue *queue, struct queued_write *entry)
{
    struct io_uring_sqe *sqe = io_uring_get_sqe(&queue->uring);

    if (!sqe)
        return false;
    io_uring_prep_write(sqe, queue->fd, entry->write.data, entry->write.bytes, entry->write.offset);
    io_uring_sqe_set_data(sqe, entry);
    return io_uring_submit(&queue->uring) == 1;
}

void write_queue_add(struct write_queue *queue, struct block_write write)
{
    struct queued_write *entry = &queue->entries[queue->next++ % WRITE_QUEUE_DEPTH];

    *entry = (struct queued_write){ .write = write };
    /* A refused entry stays on the submission ring, so that ring is never used again. */
    queue->use_uring = queue->use_uring && submit(queue, entry);
    entry->in_flight = queue->use_uring;
}

static void complete(struct write_queue *queue, struct io_uring_cqe *cqe)
{
    struct queued_write *entry = io_uring_cqe_get_data(cqe);

    entry->in_flight = false;
    if (cqe->res > 0) {
        entry->done_bytes = (uint32_t)cqe->res;
        queue->counts.uring++;
    } else {
        queue->use_uring = false; /* pwrite will tell whether the file is at fault */
    }
    io_uring_cqe_seen(&queue->uring, cqe);
}

/* Takes completions until the entry's own, or without `wait` until there is none. */
static int reap(struct write_queue *queue, const struct queued_write *entry, bool wait)
{
    while (entry->in_flight) {
        struct io_uring_cqe *cqe;
        int status =
            wait ? io_uring_wait_cqe(&queue->uring, &cqe) : io_uring_peek_cqe(&queue->uring, &cqe);

        if (status == 0)
            complete(queue, cqe);
        else if (!wait)
            return 0;
        else if (status != -EINTR && status != -EAGAIN)
            return status;
    }
    return 0;
}

static int reap_all(struct write_queue *queue)
{
    int status = 0;

    for (uint32_t i = 0; i < WRITE_QUEUE_DEPTH && status == 0; i++)
        status = reap(queue, &queue->entries[i], true);
    return status;
}

/* Some file systems accept the flag and refuse the write; none takes the rest of a torn block. */
static bool give_up_direct(int fd, int cause)
{
    int flags = fcntl(fd, F_GETFL);

    return (cause == EINVAL || cause == EFAULT || cause == EOPNOTSUPP) && flags >= 0 &&
           (flags & O_DIRECT) && fcntl(fd, F_SETFL, flags & ~O_DIRECT) == 0;
}

static int write_rest(int fd, struct queued_write *entry)
{
    const struct block_write *write = &entry->write;

    while (entry->done_bytes < write->bytes) {
        uint32_t done = entry->done_bytes;
        ssize_t wrote = pwrite(fd, (const char *)write->data + done, write->bytes - done,
                               (off_t)(write->offset + done));
        int cause = wrote == 0 ? ENOSPC : errno;

        if (wrote > 0)
            entry->done_bytes += (uint32_t)wrote;
        else if (cause != EINTR && !give_up_direct(fd, cause))
            return -cause;
    }
    return 0;
}

int write_first_block(int fd, const void *block)
{
    struct queued_write entry = { .write = { block, 0, WRITE_BLOCK_BYTES, 0 } };

    return write_rest(fd, &entry);
}

static int finish(struct write_queue *queue, struct queued_write *entry)
{
    const struct block_write *write = &entry->write;
    int status = 0;

    if (entry->done_bytes < write->bytes) {
        /* pwrite may turn to the page cache, which must not race a direct write. */
        status = reap_all(queue);
        if (status == 0)
            status = write_rest(queue->fd, entry);
        queue->counts.plain++;
    }
    queue->written_offset =
        max_u64(queue->written_offset,
                write->offset + min_u64(entry->done_bytes, write->bytes - write->padding));
    return status;
}

int write_queue_retire(struct write_queue *queue, uint32_t keep)
{
    while (write_queue_length(queue) > 0) {
        struct queued_write *entry = &queue->entries[queue->oldest % WRITE_QUEUE_DEPTH];
        int status = reap(queue, entry, write_queue_length(queue) > keep);

        if (status == 0 && entry->in_flight)
            break;
        if (status == 0)
            status = finish(queue, entry);
        if (status < 0) {
            queue->oldest = queue->next;
            return status;
        }
        queue->oldest++;
    }
    return 0;
}

void write_queue_close(struct write_queue *queue)
{
    if (!queue->has_uring)
        return;
    reap_all(queue);
    io_uring_queue_exit(&queue->uring);
    queue->has_uring = queue->use_uring = false;
}
