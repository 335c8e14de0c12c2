/* anytest trace: runs a command under the preloaded library, beside a writer. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/util/array.h"
#include "common/util/paths.h"
#include "common/util/text.h"
#include "primary/orchestrator/cli/commands.h"
#include "primary/orchestrator/system/process.h"
#include "primary/orchestrator/trace/program_check.h"
#include "primary/orchestrator/trace/signals.h"
#include "primary/orchestrator/trace/writer.h"

#define LIBRARY "libanytest-trace.so"
#define CLOCK_SOURCE "/sys/devices/system/clocksource/clocksource0/current_clocksource"
#define EXIT_CANNOT_RUN 126 /* as a shell has them */
#define EXIT_NOT_FOUND 127

static const char *first_variable(const char *const *names)
{
    for (; *names; names++)
        if (getenv(*names))
            return textf("%s", getenv(*names));
    return "";
}

/* mpirun starts its daemons as a step of Slurm's, so its own name for the job goes first. */
static const char *job_name(void)
{
    const char *job = first_variable(
        (const char *[]){ "PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid", "PMI_KVSNAME", NULL });

    if (*job || !getenv("SLURM_JOB_ID"))
        return job;
    return text_join(getenv("SLURM_JOB_ID"), ".", getenv("SLURM_STEP_ID") ?: "");
}

/* The ranks of a job agree on it without a word. */
static const char *default_folder(const char *job, const char *rank)
{
    g_autoptr(GDateTime) now = g_date_time_new_now_local();
    g_autofree char *name = *job && *rank ? g_strconcat("trace-", job, NULL)
                                          : g_date_time_format(now, "%Y%m%d-%H%M%S-trace");

    return textf("runs/%s", g_strcanon(name, NAME_CHARACTERS, '_'));
}

static void prepend_variable(const char *name, const char *value)
{
    g_autofree char *both =
        g_strjoin(":", value, *(getenv(name) ?: "") ? getenv(name) : NULL, NULL);

    setenv(name, both, 1);
}

/* The kernel keeps time by the TSC only where that is steady, and the same on every core. */
static bool can_use_tsc(void)
{
    g_autofree char *source = NULL;

    return g_file_get_contents(CLOCK_SOURCE, &source, NULL, NULL) && text_is(source, "tsc\n");
}

static int set_environment(const struct trace_session *session, struct error *err)
{
    char path[PATH_MAX];

    if (paths_library(LIBRARY, path, err))
        return -ENOENT;
    if (strpbrk(path, ":;"))
        return error_set(err, -EINVAL,
                         "the loader cannot take the path %s; install Anytest where there is no "
                         "colon or semicolon",
                         path);

    g_autofree char *folder = g_path_get_dirname(path);

    if (strchr(path, ' ')) /* which would split LD_PRELOAD */
        prepend_variable("LD_LIBRARY_PATH", folder);
    prepend_variable("LD_PRELOAD", strchr(path, ' ') ? LIBRARY : path);
    setenv(CALL_SOCKET_VARIABLE, session->name, 1);
    return session->tsc ? setenv(CALL_TSC_VARIABLE, "1", 1) : unsetenv(CALL_TSC_VARIABLE);
}

/*
 * It holds none of the command's streams, and outlives the signals that end a job, so that it can
 * write down the last calls.
 */
static _Noreturn void become_writer(struct writer_job *job)
{
    int null = open("/dev/null", O_RDWR);
    GDir *open_files = g_dir_open("/proc/self/fd", 0, NULL);
    g_autoptr(GArray) fds = g_array_new(false, false, sizeof(int));

    setsid();
    prctl(PR_SET_NAME, "anytest-writer");
    for (const char *name; open_files && (name = g_dir_read_name(open_files));)
        g_array_append_vals(fds, &(int){ (int)strtol(name, NULL, 10) }, 1);
    g_clear_pointer(&open_files, g_dir_close);
    EACH_OF (const int, fd, fds) {
        if (*fd <= STDERR_FILENO)
            dup2(null, *fd);
        else if (*fd != job->listener && *fd != job->report && *fd != null)
            close(*fd);
    }
    allow_all_descriptors();
    writer_serve(job);
    _exit(0);
}

static void relay_report(int fd, pid_t writer, const char *folder)
{
    char text[4096], last = '\n';

    for (ssize_t count; (count = read(fd, text, sizeof(text))) > 0;) {
        last = text[count - 1];
        fwrite(text, 1, (size_t)count - (last == WRITER_ENDS || last == WRITER_GOES_ON), stderr);
    }
    if (last != WRITER_GOES_ON && writer > 0)
        waitpid(writer, NULL, 0);
    if (last != WRITER_ENDS && last != WRITER_GOES_ON)
        fprintf(stderr, "anytest: the trace's writer ended early, so the trace in %s is cut off\n",
                folder);
}

/* Whoever started us sees what it would have seen of the command. */
static int end_likewise(int status)
{
    sigset_t fatal;

    if (!WIFSIGNALED(status))
        return WEXITSTATUS(status);
    prctl(PR_SET_DUMPABLE, 0);
    signal(WTERMSIG(status), SIG_DFL);
    sigemptyset(&fatal);
    sigaddset(&fatal, WTERMSIG(status));
    sigprocmask(SIG_UNBLOCK, &fatal, NULL);
    raise(WTERMSIG(status));
    return 128 + WTERMSIG(status);
}

static int run_traced(struct writer_job *job, const char *path, char **argv, struct error *err)
{
    sigset_t blocked, before;
    int report[2];

    sigfillset(&blocked);
    sigdelset(&blocked, SIGTSTP); /* the shell must see us stop with the command */
    sigdelset(&blocked, SIGTTIN);
    sigdelset(&blocked, SIGTTOU);
    sigprocmask(SIG_BLOCK, &blocked, &before);

    __sighandler_t on_child = signal(SIGCHLD, SIG_DFL);

    if (pipe2(report, O_CLOEXEC) || (job->command = fork()) < 0)
        return error_set(err, EXIT_CANNOT_RUN, "cannot start %s: %s", path, strerror(errno));
    if (!job->command) {
        signal(SIGCHLD, on_child);
        sigprocmask(SIG_SETMASK, &before, NULL);
        execvp(argv[0], argv);
        fprintf(stderr, "anytest: cannot start %s: %s\n", path, strerror(errno));
        _exit(EXIT_CANNOT_RUN);
    }
    job->report = report[1];

    pid_t writer = fork();

    if (!writer)
        become_writer(job);
    close(report[1]);
    close(job->listener);

    int status = signals_await_command(job->command, &blocked);

    relay_report(report[0], writer, job->session.folder);
    close(report[0]);
    return end_likewise(status);
}

static int trace(const struct options *options, struct error *err)
{
    char **argv = (char **)options->all_operands;
    g_autofree char *path = argv[0] ? g_find_program_in_path(argv[0]) : NULL;
    g_autofree char *unique = g_uuid_string_random();
    struct writer_job job = {
        .session = { .job = job_name(),
                     .rank = first_variable((const char *[]){ "OMPI_COMM_WORLD_RANK", "PMIX_RANK",
                                                              "PMI_RANK", "SLURM_PROCID", NULL }),
                     .name = textf("anytest-trace-%s", unique),
                     .tsc = can_use_tsc() },
    };
    const char *folder = job.session.folder =
        options->folder ?: default_folder(job.session.job, job.session.rank);
    g_autofree char *run = g_build_filename(folder, "trace.h5", NULL);

    if (!argv[0])
        return error_set(err, EXIT_USAGE, "trace needs a command: anytest trace -- COMMAND...");
    if (!path && strchr(argv[0], '/') && !access(argv[0], F_OK))
        return error_set(err, EXIT_CANNOT_RUN, "cannot start %s: it is not executable", argv[0]);
    if (!path)
        return error_set(err, EXIT_NOT_FOUND, "cannot start %s: there is no such program", argv[0]);
    if (set_environment(&job.session, err))
        return EXIT_NO_VERDICT;
    if (g_mkdir_with_parents(folder, 0777) || access(folder, W_OK | X_OK))
        return error_set(err, EXIT_USAGE,
                         "cannot write to the folder %s: %s; choose another with -o", folder,
                         strerror(errno));
    if (!access(run, F_OK))
        return error_set(err, EXIT_USAGE, "%s holds a run; give -o another folder", folder);
    job.program = strrchr(path, '/') + 1;
    job.untraced = program_untraced_reason(path);
    job.listener = writer_listen(job.session.name, err);
    return job.listener < 0 ? EXIT_NO_VERDICT : run_traced(&job, path, argv, err);
}

static const struct option_row rows[] = {
    { NULL, 'o', "DIR", OPTIONS(folder),
      "the folder of the trace, which a job's ranks share (default: one under runs/)" },
    { 0 },
};

const struct command command_trace = {
    "trace",
    "[-o DIR] -- COMMAND...",
    "record an application's RDMA calls",
    "Runs an unmodified program, and records its QPs, work requests, completions and UCX calls,\n"
    "but no payload or key. It needs no root. Under srun or mpirun, put it before the program.\n"
    "It exits as the program does. `anytest analyze DIR` and `anytest replay DIR` read the "
    "trace.\n",
    rows,
    .operands_max = SIZE_MAX,
    .run = trace
};
