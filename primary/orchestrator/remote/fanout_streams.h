/* What fanout.c, which starts hosts, shares with fanout_streams.c, which speaks to them. */
#pragma once

#include "primary/orchestrator/remote/fanout.h"
#include "primary/orchestrator/system/process.h"

/* One ssh, one srun step, or one program here. */
struct fanout_stream {
    struct process process;
    int fd; /* its input, output and error; -1 once it has ended */
    GString *in, *out;
    size_t sent; /* of `out` */
    bool awaits_room;
    GPtrArray *hosts;  /* of struct fanout_member */
    GHashTable *nodes; /* if it has several: from the name that each answers by, to its member */
    char *last_words;
    uint64_t deadline_ns; /* for its hosts to be ready */
};

struct fanout_member {
    struct fanout_stream *stream; /* NULL: not started */
    const char *node;
    const char *problem;
    bool awaited, ready;
    bool not_taken; /* srun names it as the node that failed its step */
    int status;     /* with which its wrapper ended */
};

struct fanout {
    struct fanout_job job;
    struct fanout_member *members;
    GPtrArray *streams;
    size_t awaited;
    int epoll_fd, log_fd;
    GString *nowhere; /* takes the orders for a host that was given up */
};

/* Starts the command for those hosts, which are then awaited. It takes `hosts`. */
struct fanout_stream *stream_start(struct fanout *fanout, GPtrArray *hosts, const char *const *argv,
                                   struct error *err);

/* Moves what can be moved within a few ms. Returns whether a host answered. */
bool streams_serve(struct fanout *fanout);
void stream_flush(struct fanout *fanout, struct fanout_stream *stream);

void member_give_up(struct fanout *fanout, struct fanout_member *member, const char *problem);

/* Closes its input, at which its programs end. */
void stream_hang_up(struct fanout_stream *stream);

/* Waits for the end of those that were hung up, and kills what is left of them. */
void streams_reap(struct fanout *fanout);
