/* The command line of anytest-analyze. */
#pragma once

#include <stdio.h>

#include "common/util/base.h"
#include "common/util/error.h"

enum task {
    TASK_ANALYZE,
    TASK_HELP,
    TASK_VERSION,
    TASK_LIST_MEASURES
};

struct options {
    enum task task;
    const char *path;
    const char *output; /* or NULL */
    bool json, quiet, no_files;
    bool some_trials;
    uint32_t first_trial, last_trial;
    uint64_t link_rate_bps; /* or 0 */
    bool draft;
    const char *draft_path; /* or NULL */
};

int options_parse(int argc, char **argv, struct options *options, struct error *err);
void options_print_help(FILE *out);
