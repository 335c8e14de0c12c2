#include "primary/orchestrator/remote/deploy.h"

#include <errno.h>
#include <signal.h>

#include "common/config/encoding.h"
#include "common/config/units.h"
#include "primary/orchestrator/remote/payload.h"
#include "primary/orchestrator/remote/remote_command.h"
#include "primary/orchestrator/system/build.h"
#include "primary/orchestrator/system/files.h"
#include "primary/orchestrator/system/program.h"
#include "primary/orchestrator/system/progress.h"
#include "primary/orchestrator/system/signals.h"

#define COPY_NS (600 * NS_PER_S)
#define TICK_NS (20 * NS_PER_MS)
#define GRACE_NS (2 * NS_PER_S) /* for srun to give its allocation back */
#define NOTICE_NS (5 * NS_PER_S)
#define TAIL_LINES 6
#define EXIT_SSH_FAILED 255

/* A host is asked for its build; if it has none, the programs are copied and it is asked again. */
enum deploy_step {
    STEP_DONE,
    STEP_ASK,
    STEP_COPY,
    STEP_ASK_AGAIN
};

struct deploy_job {
    const struct launch_conf *conf;
    const struct host_conf *host;
    enum deploy_step step;
    struct program program;
    uint64_t begun_ns;
    bool told_of_wait;
};

static int begin_step(struct deploy_job *job, enum deploy_step step, struct error *err)
{
    g_autoptr(GPtrArray) argv = g_ptr_array_new_with_free_func(g_free);
    int rc = step == STEP_COPY
                 ? remote_command_copy(job->conf, job->host, argv, err)
                 : remote_command_host(job->conf, job->host, NULL, "--build", argv, err);
    struct process_spec spec = { argv_end(argv), .own_session = true, .cleans_up = true };

    program_close(&job->program);
    job->step = step;
    job->begun_ns = awake_ns();
    return rc ? rc : program_start(&job->program, spec, err);
}

static const char *tool_of(const struct deploy_job *job)
{
    if (job->step == STEP_COPY)
        return "rsync";
    return job->host->launcher == LAUNCHER_SSH ? "ssh" : "srun";
}

static int quote_log(const struct deploy_job *job, struct error *err)
{
    struct error tail = log_tail(job->program.err_fd, TAIL_LINES);

    if (*tail.text)
        error_format(err, "%s:\n%s", err->text, tail.text);
    encoding_clean(err->text);
    return -EHOSTUNREACH;
}

static int explain_failure(const struct deploy_job *job, struct error *err)
{
    const char *login = host_login(job->host);
    int status = job->program.process.status;
    const char *fate = process_fate(&job->program.process);

    if (status == REMOTE_NO_FOLDER)
        error_format(err, "its folder cannot be used; set launch.dir to another");
    else if (status == REMOTE_NO_RSYNC)
        error_format(err, "it has neither this build of Anytest (%s) nor rsync; install either",
                     build_identity());
    else if (job->step == STEP_COPY)
        error_format(err, "cannot copy the programs to it: rsync %s", fate);
    else if (status == EXIT_SSH_FAILED && job->host->launcher == LAUNCHER_SSH)
        error_format(err, "cannot reach it; `ssh %s true` must work with no question asked", login);
    else if (status == 126 || status == 127 || job->step == STEP_ASK_AGAIN)
        error_format(err,
                     "anytest does not run there (it %s); install this build there, or name a "
                     "bundle in launch.bundle, or a launch.dir that allows programs",
                     fate);
    else
        error_format(err, "cannot run anytest on %s: %s %s", login, tool_of(job), fate);
    return quote_log(job, err);
}

/* Only the last line counts, because a login script may have printed others. */
static int check_build(const struct deploy_job *job, struct error *err)
{
    struct error theirs = log_tail(job->program.out_fd, 1);

    if (strcmp(theirs.text, build_identity()) == 0)
        return 0;
    error_format(err,
                 "its copy is the build \"%.127s\", and this is %s; make the bundle again from the "
                 "same sources",
                 theirs.text, build_identity());
    return quote_log(job, err);
}

static int check_time(struct deploy_job *job, struct error *err)
{
    struct process *process = &job->program.process;
    uint64_t limit_ns =
        remote_timeout_ns(job->conf, job->host) + (job->step == STEP_COPY ? COPY_NS : 0);
    const char *limit = UNITS_TEXT(UNITS_TIME, limit_ns);

    if (!job->told_of_wait && job->step != STEP_COPY && awake_ns() - job->begun_ns > NOTICE_NS) {
        progress_notice("host %s: waiting up to %s for %s", job->host->name, limit, tool_of(job));
        job->told_of_wait = true;
    }
    if (awake_ns() - job->begun_ns <= limit_ns)
        return frozen_check_family(&process->watch, process->pid, tool_of(job), err);
    error_format(err, "cannot reach it: %s to %s had no answer within %s (launch.timeout)",
                 tool_of(job), host_login(job->host), limit);
    return quote_log(job, err);
}

static int advance(struct deploy_job *job, struct error *err)
{
    struct process *process = &job->program.process;

    if (!process->pid)
        return begin_step(job, STEP_ASK, err);
    if (!process_ended(process))
        return check_time(job, err);
    if (job->step == STEP_ASK && process->status == REMOTE_NO_PROGRAMS) {
        progress_notice("host %s: copying Anytest %s to it", job->host->name, build_identity());
        return begin_step(job, STEP_COPY, err);
    }
    if (process->status || process->signal)
        return explain_failure(job, err);
    if (job->step == STEP_COPY)
        return begin_step(job, STEP_ASK_AGAIN, err);
    job->step = STEP_DONE;
    return check_build(job, err);
}

static int run_jobs(struct deploy_job *jobs, size_t count, struct error *problems,
                    struct error *err)
{
    for (; !signals_count(); sleep_ns(TICK_NS)) {
        bool busy = false;

        for (size_t i = 0; i < count; i++) {
            int rc = jobs[i].step ? advance(&jobs[i], problems ? &problems[i] : err) : 0;

            if (rc && !problems)
                return error_set(err, rc, "host %s: %s", jobs[i].host->name, err->text);
            if (rc)
                jobs[i].step = STEP_DONE;
            busy |= jobs[i].step != STEP_DONE;
        }
        if (!busy)
            return 0;
        progress_tick();
    }
    return error_set(err, -EINTR, "interrupted");
}

static void end_jobs(struct deploy_job *jobs, size_t count)
{
    uint64_t deadline_ns = monotonic_ns() + GRACE_NS;

    for (size_t i = 0; i < count; i++)
        if (!process_ended(&jobs[i].program.process)) {
            kill(-jobs[i].program.process.pid, SIGTERM);
            frozen_thaw(jobs[i].program.process.pid);
        }
    for (size_t i = 0; i < count; i++) {
        process_wait_until(&jobs[i].program.process, deadline_ns);
        program_close(&jobs[i].program);
    }
}

int deploy(const struct testbed *testbed, struct error *problems, struct error *err)
{
    struct deploy_job jobs[TESTBED_HOSTS_MAX];

    for (size_t i = 0; i < testbed->host_count; i++) {
        const struct host_conf *host = &testbed->hosts[i];

        jobs[i] = (struct deploy_job){ &testbed->launch, host,
                                       .step = host_is_away(host) ? STEP_ASK : STEP_DONE };
        if (host_is_away(host) && !payload_find(&testbed->launch, err))
            return -ENOENT;
    }
    int rc = run_jobs(jobs, testbed->host_count, problems, err);

    end_jobs(jobs, testbed->host_count);
    return rc;
}
