/* The command line of every command that runs an experiment. */
#pragma once

#include <stdio.h>

#include "common/config/nearest.h"
#include "common/util/error.h"

/* The strings are argv's; NULL: not given. */
struct options {
    const char *operand;
    const char *testbed, *folder, *name, *role, *device, *symptom;
    const char **sets;
    size_t set_count;
    const char **varies;
    size_t vary_count;
    const char *baseline;
    bool resume;
    bool attach;
    bool check_recording;
    bool pcap; /* it is among `sets` too */
    bool dry_run;
    /* The doctor's: */
    const char *hosts, *launcher;
    bool write_testbed, no_traffic, json;
};

/* options_free() follows in any case. */
int options_parse(int argc, char **argv, struct options *options, struct error *err);
void options_free(struct options *options);

bool options_takes(const char *command, const char *flag);
void options_print_help(FILE *out, const char *command);

/* Fails if the command was given more than `used` words, its name included. */
int options_refuse_rest(int argc, char **argv, int used, struct error *err);

/* `where` is what takes --help: "anytest", "anytest run". */
void options_explain_unknown(const struct nearest *nearest, const char *where, struct error *err);
