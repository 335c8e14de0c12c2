/* Loads scenarios and testbeds. Every error names the file, the line and the remedy. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "common/config/model.h"
#include "common/config/scenario.h"
#include "common/config/testbed.h"
#include "common/util/error.h"

struct config {
    struct scenario scenario;
    struct testbed testbed;
    struct model_conf model;
    struct lab_conf lab;
};

/*
 * A file by short name or path ("-" is standard input), or else text that config_text() wrote.
 * Neither: the part is left out, and so is any of `sets` that names one of its keys.
 */
struct config_source {
    const char *file;
    const char *text;
};

struct config_request {
    struct config_source scenario, testbed;
    /*
     * KEY=VALUE, applied in order. "flows.qps" sets every entry of a list; "flows.1.qps",
     * "flows[1].qps" and "flows.NAME.qps" set one. A value may be a libconfig list or group, which
     * replaces the whole. Times that are set here are never stretched.
     */
    const char *const *sets;
    size_t set_count;
    const char *const *known_measures; /* NULL-terminated; NULL accepts any name */
    bool must_reach; /* refuse a scenario with a part that its trial would never reach */
    /* Allow up to FLEET_HOSTS_MAX hosts, hosts with no device, and NICs with no address. */
    bool fleet;
};

/* A failure leaves nothing to free. Every string in `config` and `err` is valid UTF-8. */
int config_load(const struct config_request *request, struct config *config, struct error *err);
void config_free(struct config *config);

enum config_part {
    CONFIG_SCENARIO,
    CONFIG_TESTBED,        /* with `model.` and `lab.` */
    CONFIG_TESTBED_PUBLIC, /* without: what a trace may hold */
    CONFIG_SUITE,          /* only to find and list them; suite.h loads one */
};

/* The resolved part as libconfig text that loads to the same values. Free it. */
char *config_text(const struct config *config, enum config_part part);

/* {"flows.0.qps": "4", ...}, of the scenario or of the testbed without `model.` and `lab.`. */
json_t *config_flatten(const struct config *config, enum config_part part);

/* Every key with its type, default and help: as text, or as docs/reference/configuration.md. */
void config_print_reference(FILE *out, bool markdown);

struct config_summary {
    char name[CONFIG_TEXT_MAX]; /* short name */
    char text[CONFIG_TEXT_MAX]; /* the question or description; or why the file does not load */
};

/* The shipped scenarios (CONFIG_SCENARIO), testbeds or suites, by name. Free `*list`. */
int config_shipped(enum config_part part, struct config_summary **list, size_t *count,
                   struct error *err);
