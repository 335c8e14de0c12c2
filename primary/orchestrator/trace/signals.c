/*
 * A signal to our process group, as from mpirun or the terminal, reaches the command by itself, and
 * a second copy could mean "stop at once" to it. Nothing in a signal tells how it was addressed, so
 * an idle witness sits in the group, with every signal blocked: what is pending there went to all.
 * It is another program, so that a signal to each process named anytest passes it by.
 */
#include "primary/orchestrator/trace/signals.h"

#include <fcntl.h>
#include <glib.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define PENDING "\nShdPnd:"

/* It ends when `input` does. Returns 0 if there is none, and then every signal is passed on. */
static pid_t start_witness(int input)
{
    posix_spawn_file_actions_t actions;
    pid_t pid = 0;

    posix_spawn_file_actions_init(&actions);
    if (posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO) ||
        posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0) ||
        posix_spawnp(&pid, "cat", &actions, NULL, (char *[]){ "cat", NULL }, (char *[]){ NULL }))
        pid = 0;
    posix_spawn_file_actions_destroy(&actions);
    return pid;
}

/* Returns the signals that it was sent, with signal 1 as the lowest bit. */
static uint64_t end_witness(pid_t pid)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/status", (int)pid);
    g_autofree char *status = NULL;

    if (!pid)
        return 0;

    const char *line =
        g_file_get_contents(path, &status, NULL, NULL) ? strstr(status, PENDING) : NULL;

    kill(pid, SIGKILL);
    waitpid(pid, NULL, 0);
    return line ? strtoull(line + strlen(PENDING), NULL, 16) : 0;
}

int signals_await_command(pid_t command, const sigset_t *blocked)
{
    int status = 0, idle[2] = { -1, -1 };
    pid_t witness = pipe2(idle, O_CLOEXEC) ? 0 : start_witness(idle[0]);
    uint64_t to_group = 0;
    siginfo_t signal;

    while (!waitpid(command, &status, WNOHANG)) {
        if (sigwaitinfo(blocked, &signal) <= 0 || signal.si_signo == SIGCHLD)
            continue;

        uint64_t bit = UINT64_C(1) << (signal.si_signo - 1);
        pid_t next = start_witness(idle[0]);

        to_group |= end_witness(witness);
        witness = next;

        bool has_it = to_group & bit && getpgid(command) == getpgrp();

        /* A terminal that hangs up tells only its session's leader, as we are under `ssh -t`. */
        bool hung_up =
            getsid(0) == getpid() && (signal.si_signo == SIGHUP || signal.si_signo == SIGCONT);

        to_group &= ~bit;
        if (!has_it && (signal.si_code <= 0 || hung_up) && signal.si_pid != command)
            kill(command, signal.si_signo);
    }
    end_witness(witness);
    close(idle[0]);
    close(idle[1]);
    return status;
}
