/* A child process whose output is kept in memory. */
#pragma once

#include "primary/orchestrator/system/process.h"

/* All zero: none. */
struct program {
    struct process process;
    int out_fd, err_fd; /* its standard output and error; see log_tail() */
};

/* As process_spawn(), but the spec's `fds` are not used. A failure needs no close. */
int program_start(struct program *program, struct process_spec spec, struct error *err);

/* All that it has printed on standard output. Free it. */
char *program_text(const struct program *program);

/* Kills what is left of it, and leaves it all zero. */
void program_close(struct program *program);

#define PROGRAM_SCOPED __attribute__((cleanup(program_close)))

/*
 * Runs `argv`, whose first word is a path, and yields its standard output, to be freed. If it
 * fails, the error quotes the end of what it said.
 */
int program_output(const char *const *argv, char **output, struct error *err);
