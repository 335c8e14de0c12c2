/* A run that is being exported, and the forms that it can take. */
#pragma once

#include <stdio.h>

#include "analyzer/export/aliases.h"
#include "analyzer/source/locate.h"
#include "common/trace/meta.h"

struct exported {
    struct location location;
    struct trace_meta stored;
    struct trace_meta shown; /* redacted if that was asked, and with the run's "files" */
    struct aliases *aliases; /* NULL: nothing is redacted */
};

/* The caller checks the stream. */
int export_csv(const struct exported *run, FILE *out, struct error *err);

/* Fills a folder that is empty. */
int export_bundle(const struct exported *run, const char *folder, struct error *err);
