/* The command that starts `anytest host` on each kind of host. */
#pragma once

#include "common/config/config.h"
#include "primary/orchestrator/experiment/scratch.h"

#define LAUNCH_WORDS_MAX 32

struct launch_site {
    const struct config *config;
    const char *folder;
    struct scratch *lab; /* made by the first launcher that needs it */
};

struct launch {
    const char *argv[LAUNCH_WORDS_MAX];
    size_t count;
    char text[4 * PATH_MAX]; /* the words */
    size_t used;
    bool overflowed;
};

struct launcher_type {
    const char *name;
    const char *patience; /* what to tell a user who waits for it, or NULL */
    unsigned start_s;     /* how long that may take at worst */
    bool shares_machine;  /* its runtime files and hugepages are this machine's */
    int (*prefix)(const struct launch_site *site, struct launch *launch, struct error *err);
};

const struct launcher_type *launcher_of(const struct host_conf *host);

int launcher_command(const struct launch_site *site, const struct host_conf *host,
                     struct launch *launch, struct error *err);
