/* The hosts of a command that takes a whole fleet. */
#pragma once

#include <glib.h>

#include "primary/orchestrator/cli/commands.h"

/* clang-format off */
#define ROWS_OF_A_FLEET                                                                            \
    { "hosts", 0, "LIST", OPTIONS(hosts),                                                          \
      "hosts in Slurm's syntax, such as gpu[001-512]; with --testbed, only those of it" },         \
    { "launcher", 0, "L", OPTIONS(launcher),                                                       \
      "ssh, slurm or local, for --hosts (default: slurm inside a Slurm job, else ssh)" }
/* clang-format on */

#define HERE "localhost"

/* The names of --hosts; NULL if it or --launcher, which may be NULL, is bad. */
GStrv hosts_expand(const char *list, const char *launcher, struct error *err);

/*
 * The settings of a host that say how to reach it, or NULL. It is named after its login:
 * "root@node7" gives "node7". With no `launcher`, a plain name is reached by `otherwise`.
 */
const char *hosts_entry(const char *login, const char *launcher, const char *otherwise,
                        struct error *err);

/*
 * Loads --testbed, or failing that `otherwise`, as a fleet. With --hosts and no --testbed it is a
 * hardware testbed of those hosts, with no device described and no limit on the rate.
 */
int fleet_hosts_load(const struct options *options, const char *otherwise, struct config *config,
                     struct error *err);

/* Writes FLEET_SETTINGS_FILE into a folder that has just been claimed, and will hold no stream. */
int fleet_save_settings(const struct options *options, const struct config *config,
                        const char *folder, struct error *err);

/* Has the analyzer judge the survey in that folder. Returns an exit status. */
int fleet_report(const char *folder, struct error *err);
