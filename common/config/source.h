/* Finds and reads scenario and testbed files. */
#pragma once

#include <limits.h>

#include "common/config/config.h"

#define SOURCE_FILE_MAX_BYTES (1 << 20)

struct source {
    char path[PATH_MAX];
    char name[CONFIG_TEXT_MAX];
};

/* By path or short name. With `from`, a path is relative to that file, and never that file. */
int source_find(enum config_part part, const char *wanted, const char *from, struct source *source,
                struct error *err);

/* As UTF-8; a NULL path is standard input. Free `*text`. */
int source_read(const char *path, const char *label, char **text, struct error *err);

bool source_is_same(const char *path, const char *other);

/* The shipped files' short names, in order, with no text. Free `*list`. */
int source_list(enum config_part part, struct config_summary **list, size_t *count,
                struct error *err);
