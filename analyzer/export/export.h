/* A run that is being exported, and the forms that it can take. The caller checks each stream. */
#pragma once

#include "analyzer/export/files.h"
#include "analyzer/export/redact.h"
#include "analyzer/source/locate.h"
#include "analyzer/source/source.h"
#include "common/trace/pack.h"

#define EXCERPT_FRAMES 5000U /* in a bundle's capture */

struct exported_port {
    struct exported_port *next;
    const char *host, *name;
};

struct exported {
    struct location location;
    struct aliases *aliases; /* NULL: nothing is redacted. Otherwise all that follows is. */
    struct trace_meta meta;
    const char *command, *started, *version;
    struct packed_stream *streams;
    struct exported_port *ports; /* of all hosts, as a source numbers them */
};

/* `run` starts zeroed. Free its `meta` even after a failure. */
int exported_open(const char *path, bool redact, struct exported *run, struct error *err);

/* The texts of a trial's scenario and testbed. */
struct config_request exported_config(const struct exported *run, size_t trial);

int export_csv(const struct exported *run, FILE *out, struct error *err);

struct rates_request {
    const char *const *paths;   /* up to a NULL */
    const struct exported *run; /* NULL: the paths are captures, or an application's trace */
    uint64_t bin_ns;            /* or 0 */
};

int export_rates(const struct rates_request *request, FILE *out, struct error *err);

/* For both kinds of CSV, once a trial and once a source has been read. */
int export_refuse_damage(const struct source_trial *trial, struct error *err);
void export_print_warnings(const struct source *source);

/* Makes `folder` and fills it. */
int export_bundle(const struct exported *run, const char *folder, struct error *err);

/* The start of the run's frames.pcapng, which `in` reads. */
int excerpt_copy(const struct exported *run, FILE *in, FILE *out, struct error *err);

/* Headers made from a trial's first records. `trace_path` is the run as it was packed. */
int excerpt_rebuild(const struct exported *run, const char *trace_path, uint32_t trial, FILE *out,
                    struct error *err);
