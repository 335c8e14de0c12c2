/*
 * Command lines for hosts that are reached by ssh or srun. What runs there is a fixed script, to
 * which the testbed's names and paths are only ever arguments.
 */
#pragma once

#include <glib.h>

#include "common/config/testbed.h"
#include "common/util/error.h"

/* Exit statuses of those scripts. */
#define REMOTE_NO_FOLDER 96
#define REMOTE_NO_PROGRAMS 97
#define REMOTE_NO_RSYNC 98

/* A command line is an array that frees its words. This adds one, as printf makes it. */
#define argv_add(argv, ...) g_ptr_array_add((argv), g_strdup_printf(__VA_ARGS__))

/* Adds these words as they are, up to any that is NULL. */
#define argv_add_words(argv, ...) argv_add_list(argv, (const char *[]){ __VA_ARGS__, NULL })

static inline void argv_add_list(GPtrArray *argv, const char *const *words)
{
    for (; *words; words++)
        g_ptr_array_add(argv, g_strdup(*words));
}

/* Ends the command line with NULL, and returns its words. */
static inline const char *const *argv_end(GPtrArray *argv)
{
    g_ptr_array_add(argv, NULL);
    return (const char *const *)argv->pdata;
}

/* How long ssh or srun may take to get there. */
uint64_t remote_timeout_ns(const struct launch_conf *conf, const struct host_conf *host);

/*
 * Runs this build's `anytest host`, with the option unless it is NULL, in the host's launch.dir.
 * A fanout gives `nodes`, of which `host` is the first: the node's name then follows the option,
 * and under Slurm it is one step on them all.
 */
int remote_command_host(const struct launch_conf *conf, const struct host_conf *host,
                        const GPtrArray *nodes, const char *option, GPtrArray *argv,
                        struct error *err);

/* The rsync that copies the payload there. */
int remote_command_copy(const struct launch_conf *conf, const struct host_conf *host,
                        GPtrArray *argv, struct error *err);
