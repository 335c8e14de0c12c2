/* The life cycle that tx, rx, verbs and the logger share, as processes or as threads. */
#pragma once

#include "common/shm/control.h"
#include "common/shm/recorder.h"
#include "common/shm/tap.h"
#include "common/util/runtime.h"

#define STAGE_NAP_MIN_NS (50 * NS_PER_US)
#define STAGE_CHECK_NS (100 * NS_PER_MS) /* between looks at the primary, and at its own costs */

/* The stretch of time that one poll may act on. */
struct window {
    uint64_t now_ns;
    uint64_t until_ns; /* virtual time: the end of the grant; wall clock: now_ns + 1 */
};

struct stage {
    struct control *control;
    struct slot *slot;
    uint32_t lane;
    enum phase phase; /* the last that was entered */
    struct recorder recorder;
    struct tap tap;
    const struct runtime *runtime;
    _Atomic uint64_t checked_ns; /* when the primary was last seen alive */
    bool in_trial;               /* it has been there since a PHASE_LOAD */
    bool lapsed;                 /* the lease, in this trial */
    _Atomic uint64_t napped_ns;  /* the sleep that it asked for since its last heartbeat */
    uint64_t sampled_cpu_ns, sampled_ns;
    void *self; /* the stage's own state */

    /* Set by poll: when it next has work, unless input comes first. Preset to TIME_NEVER. */
    uint64_t wake_ns;
    uint64_t handed_ns;
};

/* Functions return a negative errno on failure, which ends the stage with that message. */
struct stage_ops {
    const char *name; /* "tx" */
    enum stage_kind kind;
    bool off_clock; /* polled freely even in virtual time, with the wall clock's window */
    int (*attach)(struct stage *stage, struct error *err);
    int (*enter)(struct stage *stage, enum phase phase, struct error *err);
    /*
     * Wall clock: called in every phase; returns how much it did, and after 0 the stage may sleep
     * briefly. Virtual time: called once for each grant, and must finish the window.
     */
    int (*poll)(struct stage *stage, struct window window, struct error *err);
    void (*detach)(struct stage *stage); /* also after a failed attach */
};

/* Takes the stage's slot and serves it until told to quit, or until the primary is gone. */
int stage_run(const struct stage_ops *ops, const struct runtime *runtime, struct control *control,
              uint32_t lane, struct error *err);

/* Makes SIGINT, SIGTERM and SIGHUP end this process in good order. */
void stage_catch_signals(void);
bool stage_signalled(void);

/* "tx0" or "verbs": the name of a slot and of its lock. */
void stage_name(enum stage_kind kind, uint32_t lane, char name[SLOT_NAME_MAX]);

/* The whole of a secondary's main: --name NAME [--lane N]. */
int stage_main(const struct stage_ops *ops, int argc, char **argv);

/* The host's time now: in virtual time, the start of the latest window. */
uint64_t control_now_ns(const struct control *control);

/* False once the supervisor's lease has lapsed: a sender must then stop for this trial. */
bool stage_may_send(struct stage *stage, uint64_t now_ns);

/* For a stage that waits within a call: naps, and is false when it should give up. */
bool stage_keep_waiting(struct stage *stage);

/* Brings CPU time and memory up to date, by two system calls. From the stage's thread. */
void vitals_sample(struct stage *stage);

/* False once the primary is gone. */
bool vitals_renew_heartbeat(struct stage *stage, uint64_t wall_ns);

/* Only the slot's owner counts, so no locked instruction is needed. */
static inline void slot_count(struct slot *slot, enum counter counter, uint64_t amount)
{
    uint64_t was = atomic_load_explicit(&slot->counters[counter], memory_order_relaxed);

    atomic_store_explicit(&slot->counters[counter], was + amount, memory_order_relaxed);
}

/* Counts for the stage, and for one of its peers or ports. */
static inline void stage_count(struct stage *stage, uint32_t row, enum counter counter,
                               uint64_t amount)
{
    slot_count(stage->slot, counter, amount);
    peer_count(stage->slot->by_peer, row, counter, amount);
}
