/* anytest: the orchestrator. */
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "primary/orchestrator/cli/commands.h"

/* Else the next file that we open would take the place of one, and our messages would go there. */
static void fill_standard_fds(void)
{
    int fd;

    while ((fd = open("/dev/null", O_RDWR)) >= 0 && fd <= STDERR_FILENO)
        continue;
    if (fd >= 0)
        close(fd);
}

int main(int argc, char **argv)
{
    struct error err = { "" };

    fill_standard_fds();
    int status = commands_dispatch(argc - 1, argv + 1, &err);

    if ((fflush(stdout) || ferror(stdout)) && status == EXIT_CLEAN)
        status = error_set(&err, EXIT_NO_VERDICT, "cannot write to standard output");
    if (err.text[0])
        fprintf(stderr, "anytest: %s\n", err.text);
    return status;
}
