/* What a stage costs the machine, and how long the machine kept it waiting. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

struct stage;

/* Writer: the stage. */
struct vitals {
    _Atomic uint64_t cpu_ns;           /* of all who have held the slot */
    _Atomic uint64_t longest_stall_ns; /* in this trial */
    _Atomic uint64_t peak_rss_bytes;   /* of its process, without hugepages */
};

/* Brings CPU time and memory up to date, by two system calls. From the stage's own thread. */
void vitals_sample(struct stage *stage);

/* Before each heartbeat: the time since the last, less any nap that it asked for, is a stall. */
void vitals_note_turn(struct stage *stage, uint64_t wall_ns);
