/*
 * Copies one ring of records to its stream, straight from the ring's memory. Row i of the stream is
 * in slot i % slot_count, so writing a row twice does no harm. Needs no DPDK; for one thread.
 */
#pragma once

#include "logger/live_file.h"
#include "logger/write_queue.h"

struct stream_writer_conf {
    const char *path;
    uint64_t pipeline;          /* not 0; the same only for a restart on the same ring */
    const struct record *slots; /* page-aligned */
    uint32_t slot_count;        /* a power of two, at least 256 */
    bool io_uring;
    bool unhurried; /* nobody waits for the rows: commit seldom, since each commit costs a header */
    uint64_t (*cpu_ns)(void); /* if set, commits that are costly by this clock come less often */
    struct patience patience;
};

struct stream_progress {
    uint64_t committed_rows; /* readers see them */
    uint64_t released_rows;  /* their slots may be reused: up to 127 fewer */
    struct write_counts writes;
};

struct stream_writer;

/* Begins the stream, or resumes it after its last commit. */
int stream_writer_open(const struct stream_writer_conf *conf, struct stream_writer **writer,
                       struct error *err);

/*
 * `produced_rows` counts all that was ever put on the ring. Returns 1 if it got anywhere, else 0.
 * After an error the file is finished with the rows that reached it, and every call fails.
 */
int stream_writer_poll(struct stream_writer *writer, uint64_t produced_rows, uint64_t now_ns,
                       struct error *err);

/* Returns once all those rows are committed. */
int stream_writer_flush(struct stream_writer *writer, uint64_t produced_rows, struct error *err);

/* Flushes, and cuts the file to its rows. Only the progress may be asked for afterwards. */
int stream_writer_finish(struct stream_writer *writer, uint64_t produced_rows, struct error *err);

struct stream_progress stream_writer_progress(const struct stream_writer *writer);

/* An unfinished file stays as of its last commit. */
void stream_writer_close(struct stream_writer *writer);
