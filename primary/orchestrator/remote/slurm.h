/* What Slurm knows of its nodes. */
#pragma once

#include <glib.h>

#include "common/config/testbed.h"
#include "common/util/error.h"

/*
 * For each host under Slurm that srun would refuse or wait for, sets its entry to the reason, in
 * the arena. If sinfo does not answer it sets none, and srun says what is wrong.
 */
void slurm_find_unavailable(const struct testbed *testbed, const char **reasons);

/*
 * From each node to its leaf, by a topology.conf or, with "", by the running Slurm; then the table
 * is empty if that has none. A node that lies under several leaves has "". The caller frees it.
 */
GHashTable *slurm_read_topology(const char *path, struct error *err);
