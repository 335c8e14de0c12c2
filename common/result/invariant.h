/* What must hold for a trial to be trusted. docs/reference/reports.md gives each one's rule. */
#pragma once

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

/* The name of the first invariant among `invariants`, which holds at least one. */
const char *invariant_name(unsigned invariants);

/* 0 for an unknown name. */
unsigned invariant_named(const char *name);
