/* A stream's file while it grows: its creation, its lock, its length and its header. */
#pragma once

#include <limits.h>

#include "common/trace/stream_file.h"

/* Called while another's writes to the file may still land; false gives up. */
struct patience {
    bool (*keep_waiting)(void *context);
    void *context;
};

struct live_file {
    int fd;
    bool locked; /* a successor can tell when our writes have ended */
    bool sparse; /* it can be kept longer than its records at no cost */
    uint64_t length_bytes;
    uint64_t pipeline;
    uint64_t rows; /* committed */
    char path[PATH_MAX];
};

/* Creates the file, or takes over the one that this pipeline began. Refuses any other. */
int live_file_open(struct live_file *file, const char *path, uint64_t pipeline,
                   struct patience patience, struct error *err);

/* Shows readers that many rows, which must be in the file. */
int live_file_commit(struct live_file *file, uint64_t rows, struct error *err);

/* The header for such a commit. Whoever writes it to the file's first page then sets `rows`. */
int live_file_render(struct live_file *file, uint64_t rows, uint8_t page[STREAM_PAGE_BYTES],
                     struct error *err);

/* Makes what is committed visible to other hosts, and brings delayed errors to light. */
int live_file_sync(struct live_file *file, struct error *err);

/* The last commit, which cuts the file to its rows. No write may be in flight. */
int live_file_finish(struct live_file *file, uint64_t rows, struct error *err);

void live_file_close(struct live_file *file);

/* Describes a failed write, and returns `code`, a negative errno. */
int live_file_failure(const struct live_file *file, int code, struct error *err);
