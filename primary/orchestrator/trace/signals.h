/* Passes signals on to a traced command. */
#pragma once

#include <signal.h>

/* The caller has blocked those signals, SIGCHLD among them. Returns the command's wait status. */
int signals_await_command(pid_t command, const sigset_t *blocked);
