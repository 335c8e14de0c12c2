#include "primary/orchestrator/system/signals.h"

#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/time.h>
#include <unistd.h>

#include "common/util/arena.h"
#include "common/util/base.h"
#include "common/util/error.h"

/* timeout(1) and a closing terminal signal both a process and its group: that is one request. */
#define ECHO_NS (50 * NS_PER_MS)

static volatile sig_atomic_t request_count, last_signal;
static _Atomic uint64_t first_ns;

/* For a wait that nothing else can end: a dead file server, or a reader that does not read. */
static void on_alarm(int signal)
{
    static const char text[] = "anytest: interrupted, and could not finish in time\n";

    (void)signal;
    if (poll(&(struct pollfd){ .fd = STDERR_FILENO, .events = POLLOUT }, 1, 0) > 0)
        (void)!write(STDERR_FILENO, text, sizeof(text) - 1);
    _exit(EXIT_NO_VERDICT);
}

static void on_signal(int signal)
{
    static uint64_t last_ns;
    uint64_t now_ns = monotonic_ns();

    if (!request_count) {
        struct itimerval timer = { .it_value = { STOP_EXIT / 1000, STOP_EXIT % 1000 * 1000L } };

        first_ns = now_ns;
        setitimer(ITIMER_REAL, &timer, NULL);
    }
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
    sigaction(SIGALRM, &(struct sigaction){ .sa_handler = on_alarm }, NULL);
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

bool signals_overdue(enum stop_step step)
{
    return request_count && monotonic_ns() >= first_ns + step * NS_PER_MS;
}

int signals_last(void)
{
    return last_signal;
}

const char *signal_name(int signal)
{
    /* sigabbrev_np() needs glibc 2.32, which is newer than some cluster hosts. */
    static const char *const names[NSIG] = {
        [SIGHUP] = "HUP",   [SIGINT] = "INT",   [SIGQUIT] = "QUIT", [SIGILL] = "ILL",
        [SIGABRT] = "ABRT", [SIGBUS] = "BUS",   [SIGFPE] = "FPE",   [SIGKILL] = "KILL",
        [SIGSEGV] = "SEGV", [SIGPIPE] = "PIPE", [SIGTERM] = "TERM", [SIGXCPU] = "XCPU",
        [SIGXFSZ] = "XFSZ", [SIGSYS] = "SYS",
    };

    return signal > 0 && signal < NSIG && names[signal] ? textf("SIG%s", names[signal])
                                                        : textf("signal %d", signal);
}
