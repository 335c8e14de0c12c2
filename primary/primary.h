/* The primary: it owns a host's ports, pools, rings and clock, and gives the stages orders. */
#pragma once

#include "common/config/config.h"
#include "primary/links/watch.h"
#include "primary/ports/ports.h"
#include "primary/stages/stages.h"

struct primary {
    struct config config; /* the testbed alone */
    const struct host_conf *host;
    struct runtime runtime;
    struct control *control;
    struct stage stage; /* its own slot and recorder */
    struct trial_timeline timeline;
    struct stages stages;
    struct ports ports;
    struct model *model; /* NULL on the wall clock */
    struct monitor *monitor;
    struct link_watch *link_watch;

    /* Virtual time. */
    uint32_t round;
    bool round_open;            /* stages are running a window */
    uint64_t due_ns[SLOTS_MAX]; /* when each stage next has work */
    uint64_t span_ns;           /* of the trial's windows, at most */

    uint64_t counted[SLOTS_MAX][COUNTER_COUNT]; /* at the trial's load */
};

/* How anytest-solo runs the stages inside the primary's process. */
struct solo_threads {
    void (*start)(const struct stages *stages);
    void (*join)(void);
};

/* The whole of main. `solo` is NULL when the stages are processes. */
int primary_main(int argc, char **argv, const struct solo_threads *solo);
