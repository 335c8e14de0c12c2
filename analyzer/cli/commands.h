/*
 * The analyzer's commands. Each ignores argv[0], and returns an exit status, or a negative errno
 * with a message.
 */
#pragma once

#include "common/config/command_line.h"

int analyze_command(int argc, char **argv, struct error *err);
int compare_command(int argc, char **argv, struct error *err);
int export_command(int argc, char **argv, struct error *err);

/* -ECANCELED: it found the pipeline, but could not go on. */
int watch_command(int argc, char **argv, struct error *err);

struct result;

struct presentation {
    const char *folder; /* for the report, or NULL */
    bool replace;       /* an earlier report there */
    bool json, quiet, no_files;
};

/* Saves and prints a result. It is printed even if it cannot be saved. */
int present(const struct result *result, struct presentation how, struct error *err);

/* `statuses` may be NULL. */
static inline int print_help(const char *usage, const struct option_row *options,
                             const char *statuses)
{
    printf("Usage: %s\n\n", usage);
    command_line_print_options(stdout, options);
    if (statuses)
        printf("\nExit status: %s.\n", statuses);
    return EXIT_CLEAN;
}
