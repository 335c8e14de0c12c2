/* Requests to stop: Ctrl-C, SIGTERM and SIGHUP. */
#pragma once

#include <stdbool.h>

/* A stop takes under 5 s. Each of its steps is given up this many ms after the first request. */
enum stop_step {
    STOP_DRAIN = 2500,    /* the trial is completed: its last replies, counters and snapshots */
    STOP_QUIT = 3300,     /* processes save what they have, and leave; frames are merged */
    STOP_TERM = 3800,     /* those that are left obey SIGTERM */
    STOP_ANALYSIS = 4300, /* the report */
    STOP_EXIT = 4600,     /* we exit, wherever we are; each host then clears up by itself */
};

/* From now on they are counted, they cut waits short, and SIGPIPE is ignored. */
void signals_catch(void);

/* How many requests have come. The first asks for a clean stop, the second for a quick one. */
int signals_count(void);

/* Whether a request has come, and the time for that step is over. */
bool signals_overdue(enum stop_step step);

/* The signal that brought the latest. */
int signals_last(void);

/* "SIGKILL", in the arena. */
const char *signal_name(int signal);
