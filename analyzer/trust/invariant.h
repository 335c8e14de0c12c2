/* What must hold for a trial to be trusted. */
#pragma once

#include "analyzer/source/source.h"

/* Bit n is row n of the table in invariant.c. */
enum invariant {
    INVARIANT_STIMULUS_RATE = 1 << 0,
    INVARIANT_PACKET_SPACING = 1 << 1,
    INVARIANT_NO_DROPS = 1 << 2,
    INVARIANT_LINK_RATE = 1 << 3,
    INVARIANT_NO_PAUSE = 1 << 4,
    INVARIANT_DEVICE_ANSWERED = 1 << 5,
    INVARIANT_RUN_COMPLETED = 1 << 6,
    INVARIANT_NO_STALL = 1 << 7,
    INVARIANT_CLOCKS_ALIGNED = 1 << 8,
    INVARIANT_LEASE_HELD = 1 << 9,
    INVARIANT_RECORDING_HARMLESS = 1 << 10,
    INVARIANT_NO_RESTART = 1 << 11,
    INVARIANT_LINKS_HELD = 1 << 12,
    INVARIANT_TIMED_TO_COMPLETION = 1 << 13,
    INVARIANT_RECORDS_INTACT = 1 << 14,

    /* What any figure rests on that is read from when frames left and came. */
    INVARIANTS_TIMING = INVARIANT_STIMULUS_RATE | INVARIANT_PACKET_SPACING | INVARIANT_NO_DROPS |
                        INVARIANT_LINK_RATE | INVARIANT_NO_PAUSE | INVARIANT_DEVICE_ANSWERED |
                        INVARIANT_NO_STALL | INVARIANT_CLOCKS_ALIGNED,
};

struct tally;

/* The name of the first invariant among `invariants`, which holds at least one. */
const char *invariant_name(unsigned invariants);

/* How many frames, events and records the tester lost, by a trial's counters. */
uint64_t invariant_drops(const json_t *counters);

/*
 * Judges one trial and returns those that broke. `rows` is result.json's "invariants": each row
 * keeps the first trial that broke it, or else the first that it judged.
 */
unsigned invariants_judge_trial(const struct tally *tally, json_t *rows);

/* For a trial that a restart, a link or damage made void, of which nothing else is judged. */
unsigned invariants_void_trial(const struct source_trial *trial, json_t *rows);

/* Adds what the run object says of the run's end. */
unsigned invariants_judge_run(const json_t *run, size_t trials, json_t *rows);
