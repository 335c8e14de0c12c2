#include "primary/orchestrator/system/process.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/util/arena.h"
#include "primary/orchestrator/system/signals.h"

#define EXIT_NOT_STARTED 127

/* Its only job is to cut a sleep or a poll short. */
static void on_child(int signal)
{
    (void)signal;
}

/*
 * In the child; returns only on failure, with errno set. g_spawn would hand a damaged program to
 * /bin/sh.
 */
static void execute(const struct process_spec *spec, pid_t parent)
{
    if (spec->own_session && setsid() < 0)
        return;
    /* One that outlives us must not stay frozen, or it would never clear up. */
    if (prctl(PR_SET_PDEATHSIG, spec->dies_with_us ? SIGKILL : SIGCONT) || getppid() != parent)
        return;
    if (spec->fds[0] < 0 && dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO) < 0)
        return;
    for (int fd = 0; fd < 3; fd++) {
        if (spec->fds[fd] >= 0 && dup2(spec->fds[fd], fd) < 0)
            return;
    }
    signal(SIGPIPE, spec->ignores_sigpipe ? SIG_IGN : SIG_DFL);
    execv(spec->argv[0], (char *const *)spec->argv);
}

int process_spawn(const struct process_spec *spec, struct process *process, struct error *err)
{
    pid_t parent = getpid();
    int report[2], problem = 0;

    sigaction(SIGCHLD, &(struct sigaction){ .sa_handler = on_child, .sa_flags = SA_RESTART }, NULL);
    if (pipe2(report, O_CLOEXEC))
        return error_set(err, -EMFILE, "cannot start %s: %s", spec->argv[0], strerror(errno));
    pid_t pid = fork();

    if (pid == 0) {
        execute(spec, parent);
        problem = errno;
        _exit(write(report[1], &problem, sizeof(problem)) < 0 ? EXIT_NO_VERDICT : EXIT_NOT_STARTED);
    }
    if (pid < 0)
        problem = errno;
    close(report[1]);
    while (pid > 0 && read(report[0], &problem, sizeof(problem)) < 0 && errno == EINTR)
        continue;
    close(report[0]);
    *process = (struct process){ .pid = pid > 0 ? pid : 0,
                                 .leader = spec->own_session && !spec->cleans_up };
    if (!problem)
        return 0;
    process_finish(process);
    return error_set(err, -ENOEXEC, "cannot start %s: %s", spec->argv[0], strerror(problem));
}

bool process_ended(struct process *process)
{
    siginfo_t info = { 0 };

    if (!process->pid || process->ended)
        return true;
    if (waitid(P_PID, (id_t)process->pid, &info, WEXITED | WNOHANG | WNOWAIT) || !info.si_pid)
        return false;
    process->ended = true;
    if (info.si_code == CLD_EXITED)
        process->status = info.si_status;
    else
        process->signal = info.si_status;
    return true;
}

bool process_wait(struct process *process, uint64_t timeout_ns)
{
    uint64_t deadline_ns = time_add(awake_ns(), timeout_ns);

    while (!process_ended(process)) {
        uint64_t now_ns = awake_ns();

        if (now_ns >= deadline_ns || signals_overdue(STOP_QUIT))
            return false;
        sleep_ns(min_u64(deadline_ns - now_ns, 20 * NS_PER_MS)); /* SIGCHLD cuts it short */
    }
    return true;
}

void process_signal(struct process *process, int signal)
{
    if (process_ended(process))
        return;
    kill(process->pid, signal);
    frozen_thaw(process->pid);
}

void process_finish(struct process *process)
{
    pid_t target = process->leader ? -process->pid : process->pid;

    if (!process->pid)
        return;
    kill(process->pid, SIGKILL);
    kill(target, SIGKILL);
    while (!process_ended(process))
        sleep_ns(NS_PER_MS);
    while (waitpid(target, NULL, 0) > 0 || errno == EINTR)
        continue;
    process->pid = 0;
}

const char *process_fate(const struct process *process)
{
    return process->signal ? textf("was killed by %s", signal_name(process->signal))
                           : textf("exited with status %d", process->status);
}

void allow_all_descriptors(void)
{
    struct rlimit limit;

    if (!getrlimit(RLIMIT_NOFILE, &limit))
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit.rlim_max, limit.rlim_max });
}

void close_fd(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

void sleep_ns(uint64_t ns)
{
    struct timespec span = { .tv_sec = (time_t)(ns / NS_PER_S), .tv_nsec = (long)(ns % NS_PER_S) };

    nanosleep(&span, NULL);
}
