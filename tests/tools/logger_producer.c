/*
 * Feeds numbered records through a ring to a stream: logger_producer STREAM RING SLOTS ROWS WRITER.
 * The ring is a file, so that it outlives a kill as shared memory does. WRITER is uring or pwrite.
 * With ROWS 0 it goes on until its standard input is closed.
 */
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "logger/stream_writer.h"
#include "tests/tools/numbered_record.h"

#define BURST_ROWS 97
#define BURST_NS NS_PER_MS /* a clock of its own makes the order of writes repeatable */

struct ring {
    _Atomic uint64_t produced, released;
    _Alignas(4096) struct record slots[];
};

static struct ring *map_ring(const char *path, uint32_t slot_count)
{
    size_t bytes = sizeof(struct ring) + slot_count * sizeof(struct record);
    int fd = open(path, O_RDWR | O_CREAT, 0600);
    void *ring = MAP_FAILED;

    if (fd < 0)
        return NULL;
    if (posix_fallocate(fd, 0, (off_t)bytes) == 0)
        ring = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    close(fd);
    return ring == MAP_FAILED ? NULL : ring;
}

static bool more_wanted(const struct ring *ring, uint64_t rows)
{
    if (rows > 0)
        return ring->produced < rows;
    return poll(&(struct pollfd){ .fd = STDIN_FILENO, .events = POLLIN }, 1, 1) == 0;
}

static int feed(struct stream_writer *writer, struct ring *ring, uint32_t slot_count, uint64_t rows,
                struct error *err)
{
    for (uint64_t now_ns = 0; more_wanted(ring, rows); now_ns += BURST_NS) {
        uint64_t end = min_u64(ring->produced + BURST_ROWS, ring->released + slot_count - 1);
        int status;

        if (rows > 0)
            end = min_u64(end, rows);
        for (uint64_t row = ring->produced; row < end; row++)
            ring->slots[row % slot_count] = numbered_record(row);
        ring->produced = end;
        status = stream_writer_poll(writer, end, now_ns, err);
        if (status < 0)
            return status;
        ring->released = stream_writer_progress(writer).released_rows;
    }
    return stream_writer_finish(writer, ring->produced, err);
}

int main(int argc, char **argv)
{
    struct stream_writer_conf conf = { .pipeline = 1 };
    struct stream_progress progress;
    struct stream_writer *writer;
    struct ring *ring = NULL;
    struct error err;
    int status;

    if (argc == 6) {
        conf.slot_count = (uint32_t)strtoul(argv[3], NULL, 10);
        ring = map_ring(argv[2], conf.slot_count);
    }
    if (!ring || conf.slot_count == 0) {
        fprintf(stderr, "usage: logger_producer STREAM RING SLOTS ROWS uring|pwrite\n");
        return EXIT_USAGE;
    }
    conf.path = argv[1];
    conf.slots = ring->slots;
    conf.io_uring = strcmp(argv[5], "uring") == 0;
    status = stream_writer_open(&conf, &writer, &err);
    if (status == 0)
        status = feed(writer, ring, conf.slot_count, strtoull(argv[4], NULL, 10), &err);
    if (status < 0) {
        fprintf(stderr, "%s\n", err.text);
        stream_writer_close(writer);
        return EXIT_NO_VERDICT;
    }
    progress = stream_writer_progress(writer);
    printf("{\"rows\": %" PRIu64 ", \"uring\": %" PRIu64 ", \"pwrite\": %" PRIu64 "}\n",
           progress.committed_rows, progress.writes.uring, progress.writes.plain);
    stream_writer_close(writer);
    return EXIT_CLEAN;
}
