#include "primary/orchestrator/remote/deploy.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/config/units.h"
#include "primary/orchestrator/remote/remote_command.h"
#include "primary/orchestrator/system/build.h"
#include "primary/orchestrator/system/files.h"
#include "primary/orchestrator/system/message.h"
#include "primary/orchestrator/system/progress.h"
#include "primary/orchestrator/system/signals.h"

#define COPY_NS (600 * NS_PER_S)
#define TICK_NS (20 * NS_PER_MS)
#define GRACE_NS (2 * NS_PER_S) /* for srun to give its allocation back */
#define NOTICE_NS (5 * NS_PER_S)
#define TAIL_LINES 6
#define EXIT_SSH_FAILED 255

enum step {
    STEP_DONE,
    STEP_ASK,
    STEP_COPY,
    STEP_ASK_AGAIN
};

struct errand {
    struct reach reach;
    enum step step;
    struct process process;
    int out_fd, log_fd;
    uint64_t begun_ns;
    bool told_of_wait;
};

static void end_step(struct errand *errand)
{
    process_finish(&errand->process);
    close_fd(&errand->out_fd);
    close_fd(&errand->log_fd);
}

static int begin_step(struct errand *errand, enum step step, struct error *err)
{
    struct launch launch;
    int rc = step == STEP_COPY
                 ? reach_copy(&errand->reach, &launch, err)
                 : reach_anytest(&errand->reach, (const char *[]){ "host", "--build", NULL },
                                 &launch, err);

    if (rc)
        return rc;
    end_step(errand);
    errand->step = step;
    errand->begun_ns = awake_ns();
    errand->out_fd = memfd_create("anytest-output", MFD_CLOEXEC);
    errand->log_fd = memfd_create("anytest-errors", MFD_CLOEXEC);
    struct process_spec spec = {
        .argv = launch.argv,
        .fds = { open("/dev/null", O_RDONLY | O_CLOEXEC), errand->out_fd, errand->log_fd },
        .own_session = true,
        .cleans_up = true,
    };

    if (spec.fds[0] < 0 || errand->out_fd < 0 || errand->log_fd < 0)
        rc = error_set(err, -EMFILE, "cannot start %s: %s", launch.argv[0], strerror(errno));
    else
        rc = process_spawn(&spec, &errand->process, err);
    close_fd(&spec.fds[0]);
    return rc;
}

static const char *tool_of(const struct errand *errand)
{
    return errand->reach.host->launcher == LAUNCHER_SSH ? "ssh" : "srun";
}

static int quote_log(const struct errand *errand, struct error *err)
{
    char tail[640];
    const char *lines = log_tail(errand->log_fd, TAIL_LINES, tail, sizeof(tail));

    if (*lines)
        error_format(err, "%s:\n%s", err->text, lines);
    encoding_clean(err->text);
    return -EHOSTUNREACH;
}

static int explain(const struct errand *errand, struct error *err)
{
    const char *login = host_login(errand->reach.host);
    int status = errand->process.status;
    char fate[PROCESS_FATE_MAX];

    process_fate(&errand->process, fate);
    if (status == REACH_NO_FOLDER)
        error_format(err, "its folder cannot be used; set launch.dir to another");
    else if (status == REACH_NO_RSYNC)
        error_format(err, "it has neither this build of Anytest (%s) nor rsync; install either",
                     build_identity());
    else if (errand->step == STEP_COPY)
        error_format(err, "cannot copy the programs to it: rsync %s", fate);
    else if (status == EXIT_SSH_FAILED && errand->reach.host->launcher == LAUNCHER_SSH)
        error_format(err, "cannot reach it; `ssh %s true` must work with no question asked", login);
    else if (status == 126 || status == 127 || errand->step == STEP_ASK_AGAIN)
        error_format(err,
                     "anytest does not run there (it %s); install this build there, or name a "
                     "bundle in launch.bundle, or a launch.dir that allows programs",
                     fate);
    else
        error_format(err, "cannot run anytest on %s: %s %s", login, tool_of(errand), fate);
    return quote_log(errand, err);
}

/* What a login script prints comes before the answer. */
static int check_build(const struct errand *errand, struct error *err)
{
    char tail[128];
    const char *theirs = log_tail(errand->out_fd, 1, tail, sizeof(tail));

    if (strcmp(theirs, build_identity()) == 0)
        return 0;
    error_format(err,
                 "its copy is the build \"%s\", and this is %s; make the bundle again from the "
                 "same sources",
                 theirs, build_identity());
    return quote_log(errand, err);
}

static int check_time(struct errand *errand, struct error *err)
{
    uint64_t limit_ns = reach_timeout_ns(errand->reach.conf, errand->reach.host) +
                        (errand->step == STEP_COPY ? COPY_NS : 0);
    char limit[UNITS_TEXT_MAX];

    if (!errand->told_of_wait && errand->step != STEP_COPY &&
        awake_ns() - errand->begun_ns > NOTICE_NS) {
        progress_notice("host %s: waiting up to %s for %s", errand->reach.host->name,
                        units_format(UNITS_TIME, limit_ns, limit), tool_of(errand));
        errand->told_of_wait = true;
    }
    if (awake_ns() - errand->begun_ns <= limit_ns)
        return frozen_check_family(&errand->process.watch, errand->process.pid,
                                   errand->step == STEP_COPY ? "rsync" : tool_of(errand), err);
    error_format(err, "cannot reach it: %s to %s had no answer within %s (launch.timeout)",
                 errand->step == STEP_COPY ? "rsync" : tool_of(errand),
                 host_login(errand->reach.host), units_format(UNITS_TIME, limit_ns, limit));
    return quote_log(errand, err);
}

static int advance(struct errand *errand, struct error *err)
{
    const struct process *process = &errand->process;

    if (!process->pid)
        return begin_step(errand, STEP_ASK, err);
    if (!process_ended(&errand->process))
        return check_time(errand, err);
    if (errand->step == STEP_ASK && process->status == REACH_NO_PROGRAMS) {
        progress_notice("host %s: copying Anytest %s to it", errand->reach.host->name,
                        build_identity());
        return begin_step(errand, STEP_COPY, err);
    }
    if (process->status || process->signal)
        return explain(errand, err);
    if (errand->step == STEP_COPY)
        return begin_step(errand, STEP_ASK_AGAIN, err);
    errand->step = STEP_DONE;
    return check_build(errand, err);
}

static int see_through(struct errand *errands, size_t count, struct error *problems,
                       struct error *err)
{
    for (; !signals_count(); sleep_ns(TICK_NS)) {
        bool busy = false;

        for (size_t i = 0; i < count; i++) {
            int rc = errands[i].step ? advance(&errands[i], problems ? &problems[i] : err) : 0;

            if (rc && !problems) {
                error_prefix(err, "host %s", errands[i].reach.host->name);
                return rc;
            }
            if (rc)
                errands[i].step = STEP_DONE;
            busy |= errands[i].step != STEP_DONE;
        }
        if (!busy)
            return 0;
        progress_tick();
    }
    return error_set(err, -EINTR, "interrupted");
}

static void end_all(struct errand *errands, size_t count)
{
    uint64_t deadline_ns = monotonic_ns() + GRACE_NS;

    for (size_t i = 0; i < count; i++)
        if (!process_ended(&errands[i].process)) {
            kill(-errands[i].process.pid, SIGTERM);
            frozen_thaw(errands[i].process.pid);
        }
    for (size_t i = 0; i < count; i++) {
        process_wait(&errands[i].process, deadline_ns - min_u64(deadline_ns, monotonic_ns()));
        end_step(&errands[i]);
    }
}

int distribute(const struct launch_site *site, struct error *problems, struct error *err)
{
    const struct testbed *testbed = &site->config->testbed;
    struct errand errands[TESTBED_HOSTS_MAX];
    struct payload payload = { 0 };
    int rc = 0;

    for (size_t i = 0; i < testbed->host_count; i++) {
        const struct host_conf *host = &testbed->hosts[i];

        errands[i] = (struct errand){ .reach = { &testbed->launch, host, &payload },
                                      .step = host_is_away(host) ? STEP_ASK : STEP_DONE,
                                      .out_fd = -1,
                                      .log_fd = -1 };
        if (problems)
            problems[i].text[0] = '\0';
        if (!rc && host_is_away(host) && !payload.root[0])
            rc = payload_find(&testbed->launch, &payload, err);
    }
    if (!rc)
        rc = see_through(errands, testbed->host_count, problems, err);
    end_all(errands, testbed->host_count);
    return rc;
}
