/* The primary: it owns a host's ports, pools, rings and clock, and gives the stages their orders.
 */
#pragma once

#include "common/config/config.h"
#include "common/shm/stage.h"
#include "primary/model/model.h"

/* What the primary knows of a slot's stage. */
struct tenancy {
    uint64_t heartbeat_ns, silent_ns;
    bool died;      /* the last to end did so without a word */
    bool disturbed; /* it was missing from some of this trial */
    uint32_t lives_at_load;
    uint64_t listed; /* a digest of its entry in the roster */
};

struct primary {
    struct config config; /* the testbed alone */
    const struct host_conf *host;
    const char *stream_suffix;
    struct runtime runtime;
    struct control *control;
    struct stage stage; /* its own slot and recorder */
    struct model_wiring wiring;
    struct model *model; /* NULL on the wall clock */
    struct monitor *monitor;
    struct link_watch *link_watch;
    struct real_port *real_ports[HOST_PORTS_MAX]; /* NULL for one with no wire */
    struct restore *restore;

    /* Virtual time. */
    uint32_t round;
    bool round_open;            /* stages are running a window */
    uint64_t reached_ns;        /* the model has run up to here */
    uint64_t due_ns[SLOTS_MAX]; /* when each stage next has work */
    uint64_t link_delay_ns;

    struct tenancy tenancies[SLOTS_MAX];
    uint64_t tended_ns;
    uint64_t reclaimed_mbufs; /* since the trial's load */

    /* The trial. */
    bool trial_open; /* from `load` until `drain` is answered */
    uint64_t end_ns;
    uint64_t counted[SLOTS_MAX][COUNTER_COUNT];  /* at its load */
    uint64_t run_wall_ns, run_cpu_ns[SLOTS_MAX]; /* when it was told to run */
};

/* Virtual time on the model, and otherwise the wall clock. */
static inline uint64_t primary_now_ns(const struct primary *primary)
{
    return primary->model ? primary->reached_ns : control_now_ns(primary->control);
}

/* How anytest-solo runs the stages inside the primary's process. */
struct primary_lodgers {
    int (*start)(const struct runtime *runtime, struct control *control, struct error *err);
    void (*join)(void);
};

/* The whole of main. `lodgers` is NULL when the stages are processes. */
int primary_main(int argc, char **argv, const struct primary_lodgers *lodgers);
