/* Requests to stop: Ctrl-C, SIGTERM and SIGHUP. */
#pragma once

#define SIGNAL_NAME_MAX 24

/* From now on they are counted, they cut waits short, and SIGPIPE is ignored. */
void signals_catch(void);

/* How many requests have come. The first asks for a clean stop, the second for a quick one. */
int signals_count(void);

/* The signal that brought the latest. */
int signals_last(void);

/* "SIGKILL". Returns `text`. */
const char *signal_name(int signal, char text[SIGNAL_NAME_MAX]);
