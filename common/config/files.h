/* Finds and reads the files of scenarios, testbeds and suites. */
#pragma once

#include <glib.h>
#include <limits.h>

#include "common/config/config.h"

struct config_file {
    char path[PATH_MAX];
    char name[CONFIG_TEXT_MAX]; /* what results call it */
};

/* By path or short name. With `from`, a path is relative to that file, and never that file. */
int config_file_find(enum config_part part, const char *wanted, const char *from,
                     struct config_file *file, struct error *err);

/* A NULL path is standard input. Free `*text`. */
int config_file_read(const char *path, char **text, struct error *err);

/* Makes a carriage return that ends a line by itself a newline. Returns `text`. */
char *config_file_unify_lines(char *text);

bool config_file_is_same(const char *path, const char *other);

/* The short names of that part's files in the folder `conf`, in order. */
GStrv config_file_list(enum config_part part, const char *conf);
