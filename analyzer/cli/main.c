/* anytest-analyze: a trace or a capture in, a verdict and a report out. */
#include <errno.h>
#include <signal.h>
#include <string.h>

#include "analyzer/cli/commands.h"

static int dispatch(int argc, char **argv, struct error *err)
{
    for (int i = 1; i < argc && strcmp(argv[i], "--") != 0; i++)
        if (strcmp(argv[i], "--live") == 0)
            return watch_command(argc, argv, err);
    if (argc > 1 && strcmp(argv[1], "--compare") == 0)
        return compare_command(argc - 1, argv + 1, err);
    if (argc > 1 && strcmp(argv[1], "--export") == 0)
        return export_command(argc - 1, argv + 1, err);
    return analyze_command(argc, argv, err);
}

int main(int argc, char **argv)
{
    struct error err;

    signal(SIGXFSZ, SIG_IGN); /* the write fails instead, and says why */
    int rc = dispatch(argc, argv, &err);

    if ((fflush(stdout) || ferror(stdout)) && rc >= 0)
        rc = error_set(&err, -ENOSPC, "cannot write to standard output: %s", strerror(errno));
    if (rc >= 0)
        return rc;
    fprintf(stderr, "anytest: %s\n", err.text);
    return rc == -ENOMEM || rc == -ENOSPC || rc == -EDQUOT || rc == -ECANCELED ? EXIT_NO_VERDICT
                                                                               : EXIT_USAGE;
}
