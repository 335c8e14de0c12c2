/* Slurm's lists of hosts, such as "gpu[001-128,130],login2" or "rack[1-4]n[01-16]". */
#pragma once

#include <glib.h>

#include "common/util/error.h"

/*
 * The names in their order, with any repeats. Commas or white space lie between them, and a number
 * is as wide as the first of its range. NULL if the list is malformed, or has none or over `most`.
 * The error is a clause about the list: "it has no closing ]". The names' characters are not
 * checked.
 */
GStrv hostlist_expand(const char *list, size_t most, struct error *err);

/* A list that expands to these names, in their order. It lies in the arena. */
const char *hostlist_compress(const GPtrArray *names);
