#include "primary/orchestrator/system/program.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "primary/orchestrator/system/files.h"

#define PATIENCE_S 60

int program_start(struct program *program, struct process_spec spec, struct error *err)
{
    spec.fds[0] = -1;
    spec.fds[1] = program->out_fd = memfd_create("anytest-output", MFD_CLOEXEC);
    spec.fds[2] = program->err_fd = memfd_create("anytest-errors", MFD_CLOEXEC);
    int rc = program->out_fd < 0 || program->err_fd < 0
                 ? error_set(err, -EMFILE, "cannot start %s: %s", spec.argv[0], strerror(errno))
                 : process_spawn(&spec, &program->process, err);

    if (rc) {
        close_fd(&program->out_fd);
        close_fd(&program->err_fd);
    }
    return rc;
}

char *program_text(const struct program *program)
{
    size_t size = (size_t)lseek(program->out_fd, 0, SEEK_END);
    char *text = g_malloc0(size + 1);

    (void)!pread(program->out_fd, text, size, 0); /* from memory, so it cannot fall short */
    return text;
}

void program_close(struct program *program)
{
    if (program->process.pid) {
        process_finish(&program->process);
        close(program->out_fd);
        close(program->err_fd);
    }
    *program = (struct program){ 0 };
}

int program_output(const char *const *argv, char **output, struct error *err)
{
    PROGRAM_SCOPED struct program program = { 0 };
    int rc = program_start(&program, (struct process_spec){ argv, .dies_with_us = true }, err);

    *output = NULL;
    if (rc)
        return rc;
    if (!process_wait(&program.process, PATIENCE_S * NS_PER_S))
        return error_set(err, -ETIMEDOUT, "%s did not end within %d s", argv[0], PATIENCE_S);
    if (program.process.status || program.process.signal)
        return error_set(err, -ECHILD, "%s %s: %s", argv[0], process_fate(&program.process),
                         log_tail(program.err_fd, 2).text);
    *output = program_text(&program);
    return 0;
}
