#include "primary/orchestrator/system/signals.h"

#include <signal.h>
#include <stdio.h>

#include "common/util/base.h"

/* timeout(1) and a closing terminal signal both a process and its group: that is one request. */
#define ECHO_NS (50 * NS_PER_MS)

static volatile sig_atomic_t request_count, last_signal;

static void on_signal(int signal)
{
    static uint64_t last_ns;
    uint64_t now_ns = monotonic_ns();

    if (!request_count || now_ns - last_ns > ECHO_NS) {
        request_count = request_count + 1;
        last_ns = now_ns;
    }
    last_signal = signal;
}

void signals_catch(void)
{
    /* SA_RESTART spares libraries' reads and writes; poll and nanosleep return in spite of it. */
    struct sigaction action = { .sa_handler = on_signal, .sa_flags = SA_RESTART }, hangup;

    sigfillset(&action.sa_mask);
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    if (!sigaction(SIGHUP, NULL, &hangup) && hangup.sa_handler != SIG_IGN) /* under nohup */
        sigaction(SIGHUP, &action, NULL);
    signal(SIGPIPE, SIG_IGN);
}

int signals_count(void)
{
    return request_count;
}

int signals_last(void)
{
    return last_signal;
}

const char *signal_name(int signal, char text[SIGNAL_NAME_MAX])
{
    /* sigabbrev_np() needs glibc 2.32, which is newer than some cluster hosts. */
    static const char *const names[NSIG] = {
        [SIGHUP] = "HUP",   [SIGINT] = "INT",   [SIGQUIT] = "QUIT", [SIGILL] = "ILL",
        [SIGABRT] = "ABRT", [SIGBUS] = "BUS",   [SIGFPE] = "FPE",   [SIGKILL] = "KILL",
        [SIGSEGV] = "SEGV", [SIGPIPE] = "PIPE", [SIGTERM] = "TERM", [SIGXCPU] = "XCPU",
        [SIGXFSZ] = "XFSZ", [SIGSYS] = "SYS",
    };

    if (signal > 0 && signal < NSIG && names[signal])
        snprintf(text, SIGNAL_NAME_MAX, "SIG%s", names[signal]);
    else
        snprintf(text, SIGNAL_NAME_MAX, "signal %d", signal);
    return text;
}
