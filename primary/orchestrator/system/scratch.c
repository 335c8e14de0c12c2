#include "primary/orchestrator/system/scratch.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

/* It waits for a line or the end of its input, and meanwhile must not hold the user's terminal. */
static const char remover_script[] =
    "exec >/dev/null 2>&1; read -r line; exec /bin/rm -rf --one-file-system \"$0\"";

int scratch_create(struct scratch *scratch, struct error *err)
{
    const char *base = g_path_is_absolute(g_get_tmp_dir()) ? g_get_tmp_dir() : "/tmp";
    const char *argv[] = { "/bin/sh", "-c", remover_script, scratch->path, NULL };
    int input[2];

    *scratch = (struct scratch){ .remover_fd = -1 };
    snprintf(scratch->path, sizeof(scratch->path), "%s/anytest-lab-XXXXXX", base);
    if (!g_mkdtemp(scratch->path) || pipe2(input, O_CLOEXEC)) {
        scratch->path[0] = '\0';
        return error_set(err, -EIO, "cannot create a folder in %s: %s; set TMPDIR to another", base,
                         strerror(errno));
    }
    int rc =
        process_spawn(&(struct process_spec){ argv, { input[0], -1, -1 }, .own_session = true },
                      &scratch->remover, err);

    close(input[0]);
    scratch->remover_fd = input[1];
    fcntl(input[1], F_SETFD, 0); /* the launchers that we start from now on hold it open too */
    return rc;
}

void scratch_remove(struct scratch *scratch)
{
    if (scratch->remover.pid && dprintf(scratch->remover_fd, "\n") > 0)
        waitpid(scratch->remover.pid, NULL, 0);
    if (scratch->path[0])
        close(scratch->remover_fd);
    *scratch = (struct scratch){ 0 };
}
