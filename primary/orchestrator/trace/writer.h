/* The process that takes the rings of a traced command's processes, and writes their parts. */
#pragma once

#include "primary/orchestrator/trace/part.h"

/* The last byte of a report. With neither, the writer was killed. */
enum writer_fate {
    WRITER_ENDS,
    WRITER_GOES_ON
};

struct writer_job {
    struct trace_session session; /* the writer sets its clock */
    int listener;
    int report; /* a pipe; closed once the command's trace is on disk, after lines for the user */
    pid_t command;
    const char *program;
    const char *untraced; /* what to say if no process makes an RDMA call */
};

/* Returns a socket for the session's name, or a negative errno. */
int writer_listen(const char *name, struct error *err);

/* Runs in a child of fork(), until the command and every process that it traces have ended. */
void writer_serve(struct writer_job *job);
