#include "primary/orchestrator/system/program.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "primary/orchestrator/system/files.h"
#include "primary/orchestrator/system/process.h"

#define PATIENCE_S 60

static int run(const struct process_spec *spec, struct error *err)
{
    struct process process = { 0 };
    char fate[PROCESS_FATE_MAX], tail[400];
    int rc = process_spawn(spec, &process, err);

    if (rc)
        return rc;
    if (!process_wait(&process, PATIENCE_S * NS_PER_S))
        rc = error_set(err, -ETIMEDOUT, "%s did not end within %d s", spec->argv[0], PATIENCE_S);
    else if (process.status || process.signal)
        rc = error_set(err, -ECHILD, "%s %s: %s", spec->argv[0], process_fate(&process, fate),
                       log_tail(spec->fds[2], 2, tail, sizeof(tail)));
    process_finish(&process);
    return rc;
}

static int read_all(int fd, char **text, struct error *err)
{
    off_t size = lseek(fd, 0, SEEK_END);

    *text = size < 0 ? NULL : calloc(1, (size_t)size + 1);
    if (*text && pread(fd, *text, (size_t)size, 0) == size)
        return 0;
    free(*text);
    *text = NULL;
    return error_set(err, -ENOMEM, "out of memory");
}

int program_output(const char *const *argv, char **output, struct error *err)
{
    struct process_spec spec = {
        .argv = argv,
        .fds = { open("/dev/null", O_RDONLY | O_CLOEXEC), memfd_create("output", MFD_CLOEXEC),
                 memfd_create("errors", MFD_CLOEXEC) },
        .dies_with_us = true,
    };
    int rc = spec.fds[0] < 0 || spec.fds[1] < 0 || spec.fds[2] < 0
                 ? error_set(err, -EMFILE, "cannot start %s: %s", argv[0], strerror(errno))
                 : run(&spec, err);

    *output = NULL;
    if (!rc)
        rc = read_all(spec.fds[1], output, err);
    for (size_t i = 0; i < ARRAY_SIZE(spec.fds); i++)
        close_fd(&spec.fds[i]);
    return rc;
}
