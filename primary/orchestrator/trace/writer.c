#include "primary/orchestrator/trace/writer.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#define BACKLOG 4096
#define CALIBRATION_US 5000
#define BUSY_RECORDS 1024 /* so many in one turn, and the next follows at once */
#define TURN_MS 2         /* a ring lasts longer than this even at 40 million records a second */
#define COMMIT_NS (100 * NS_PER_MS)
#define STRAGGLERS_NS (2 * NS_PER_S) /* the wait for processes that outlive the command */

struct writer {
    struct writer_job *job;
    GPtrArray *parts;
    GArray *callers; /* sockets whose ring has yet to come */
    uint64_t processes, requests, dropped;
    enum bypass bypass;
    struct error failure; /* the first */
};

int writer_listen(const char *name, struct error *err)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    g_strlcpy(address.sun_path + 1, name, sizeof(address.sun_path) - 1);
    if (fd >= 0 && !bind(fd, (struct sockaddr *)&address, sizeof(address)) && !listen(fd, BACKLOG))
        return fd;
    error_format(err, "cannot make a socket for the trace: %s", strerror(errno));
    if (fd >= 0)
        close(fd);
    return -EIO;
}

/* Of a few tries, the one that was least interrupted. */
static void read_clocks(bool tsc, clockid_t clock, uint64_t *ticks, uint64_t *ns)
{
    uint64_t narrowest = UINT64_MAX;

    for (int turn = 0; turn < 8; turn++) {
        uint64_t before = call_ticks(tsc), now_ns = system_time_ns(clock);
        uint64_t width = call_ticks(tsc) - before;

        if (width <= narrowest) {
            narrowest = width;
            *ticks = before + width / 2;
            *ns = now_ns;
        }
    }
}

/* Rings fill meanwhile, so it is brief. That leaves an error of a few parts in a million. */
static void set_clock(struct trace_session *session)
{
    uint64_t ticks[2] = { 0 }, ns[2] = { 0 };

    read_clocks(session->tsc, CLOCK_REALTIME, &session->base_ticks, &session->base_ns);
    session->ns_per_tick = 1;
    if (!session->tsc)
        return;
    read_clocks(true, CLOCK_MONOTONIC, &ticks[0], &ns[0]);
    usleep(CALIBRATION_US);
    read_clocks(true, CLOCK_MONOTONIC, &ticks[1], &ns[1]);
    session->ns_per_tick = (double)(ns[1] - ns[0]) / (double)(ticks[1] - ticks[0]);
}

static void note_failure(struct writer *writer, const struct error *err)
{
    if (!*writer->failure.text)
        writer->failure = *err;
}

static void take_ring(struct writer *writer, pid_t pid, int memory)
{
    struct call_ring *ring = MAP_FAILED;
    struct trace_part *part = NULL;
    struct stat status;
    struct error err;

    if (!fstat(memory, &status) && status.st_size == sizeof(*ring))
        ring = mmap(NULL, sizeof(*ring), PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0);
    if (ring == MAP_FAILED || ring->version != CALL_RING_VERSION) {
        note_failure(writer, &(struct error){ "cannot read the ring of a process; its preloaded "
                                              "library may be of another version" });
        if (ring != MAP_FAILED)
            munmap(ring, sizeof(*ring));
        return;
    }
    for (guint i = 0; !part && i < writer->parts->len; i++) {
        part = writer->parts->pdata[i];
        part = part->pid == pid && part->image == ring->image ? part : NULL;
    }
    if (!part) {
        part = part_new(&writer->job->session, pid, ring->image, ring->program);
        g_ptr_array_add(writer->parts, part);
        writer->processes++;
    }
    if (part_add_ring(part, ring, &err))
        note_failure(writer, &err);
}

/* Returns false while the caller has yet to send. */
static bool hear(struct writer *writer, int fd)
{
    union {
        char bytes[CMSG_SPACE(sizeof(int))];
        struct cmsghdr header;
    } control = { 0 };
    struct msghdr message = { .msg_iov = &(struct iovec){ &(char){ 0 }, 1 },
                              .msg_iovlen = 1,
                              .msg_control = &control,
                              .msg_controllen = sizeof(control) };
    struct ucred peer;
    int memory;

    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) }) ||
        (peer.uid != geteuid() && geteuid()))
        return true;
    if (recvmsg(fd, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC) < 0)
        return errno != EAGAIN;
    if (control.header.cmsg_type == SCM_RIGHTS &&
        control.header.cmsg_len >= CMSG_LEN(sizeof(int))) {
        memcpy(&memory, control.bytes + CMSG_LEN(0), sizeof(memory));
        take_ring(writer, peer.pid, memory);
        close(memory);
    }
    return true;
}

static void take_callers(struct writer *writer)
{
    for (int fd; (fd = accept4(writer->job->listener, NULL, NULL, SOCK_CLOEXEC)) >= 0;)
        g_array_append_val(writer->callers, fd);
    for (guint i = 0; i < writer->callers->len;) {
        int fd = g_array_index(writer->callers, int, i);

        if (hear(writer, fd)) {
            close(fd);
            g_array_remove_index(writer->callers, i);
        } else {
            i++;
        }
    }
}

/* One that nobody reaps has ended too, unless only its first thread has. */
static bool has_ended(pid_t pid, bool thorough)
{
    g_autofree char *path = thorough ? g_strdup_printf("/proc/%d/status", (int)pid) : NULL;
    g_autofree char *status = NULL;

    if (pid <= 0 || (kill(pid, 0) && errno == ESRCH))
        return true;
    return thorough && g_file_get_contents(path, &status, NULL, NULL) &&
           strstr(status, "\nState:\tZ") && strstr(status, "\nThreads:\t1\n");
}

/* A part that cannot be written is given up, and stays marked as cut off. */
static uint64_t serve_parts(struct writer *writer, bool commit, bool command_ended)
{
    uint64_t moved = 0;

    for (guint i = writer->parts->len; i--;) {
        struct trace_part *part = writer->parts->pdata[i];
        bool ended = (commit || command_ended) && has_ended(part->pid, true);
        struct error err;

        if (ended)
            take_callers(writer); /* its last thread may have called since we looked */

        int64_t rc = ended ? part_finish(part, &err) : part_drain(part, &err);

        moved += rc > 0 ? (uint64_t)rc : 0;
        if (rc >= 0 && commit && !ended)
            rc = part_commit(part, &err);
        if (rc < 0) {
            note_failure(writer, &err);
            part_commit(part, &err);
        }
        if (rc >= 0 && !ended)
            continue;
        writer->requests += part->requests;
        writer->dropped += part->dropped;
        writer->bypass = MAX(writer->bypass, part->bypass);
        g_ptr_array_remove_index(writer->parts, i);
    }
    return moved;
}

/* So that `anytest analyze` can say why there is nothing to read. */
static void leave_empty_part(struct writer *writer)
{
    const struct writer_job *job = writer->job;
    struct trace_part *part = part_new(&job->session, job->command, 0, job->program);
    struct error err;

    part->untraced = job->untraced;
    if (part_finish(part, &err))
        note_failure(writer, &err);
    part_free(part);
}

/* Of a job's many ranks, only the first speaks of what went well. */
static void report(struct writer *writer)
{
    const struct trace_session *session = &writer->job->session;
    int fd = writer->job->report;

    if (!writer->processes) {
        leave_empty_part(writer);
        dprintf(fd, "anytest: %s\n", writer->job->untraced);
    } else if (writer->parts->len) {
        dprintf(fd, "anytest: %u traced process%s left running; the trace in %s grows until then\n",
                writer->parts->len, writer->parts->len > 1 ? "es were" : " was", session->folder);
    } else if (!*writer->failure.text && session->rank[strspn(session->rank, "0")] == '\0') {
        dprintf(fd,
                "anytest: traced %" PRIu64 " work requests; read them with `anytest analyze %s`\n",
                writer->requests, session->folder);
    }
    if (writer->bypass)
        dprintf(fd, "anytest: %s\n", call_bypass_text(writer->bypass == BYPASS_WITH_CUDA));
    if (writer->dropped)
        dprintf(fd,
                "anytest: %" PRIu64 " records were dropped, because the writer fell behind; "
                "give it a core, and -o a local disk\n",
                writer->dropped);
    if (*writer->failure.text)
        dprintf(fd, "anytest: the trace is cut off: %s\n", writer->failure.text);
    (void)!write(fd, &(char){ writer->parts->len ? WRITER_GOES_ON : WRITER_ENDS }, 1);
    close(fd);
    writer->job->report = -1;
}

void writer_serve(struct writer_job *job)
{
    struct writer writer = { .job = job,
                             .parts = g_ptr_array_new_with_free_func((GDestroyNotify)part_free),
                             .callers = g_array_new(false, false, sizeof(int)) };
    uint64_t commit_ns = 0, ended_ns = 0;

    set_clock(&job->session);
    while (job->report >= 0 || writer.parts->len) {
        uint64_t now_ns = monotonic_ns();
        bool commit = now_ns >= commit_ns;

        if (!ended_ns && has_ended(job->command, commit))
            ended_ns = now_ns;
        commit_ns = commit ? now_ns + COMMIT_NS : commit_ns;
        take_callers(&writer);

        uint64_t moved = serve_parts(&writer, commit, ended_ns && job->report >= 0);

        if (ended_ns && job->report >= 0 &&
            (now_ns - ended_ns > STRAGGLERS_NS || !writer.parts->len))
            report(&writer);
        else if (moved < BUSY_RECORDS)
            poll(&(struct pollfd){ job->listener, POLLIN, 0 }, 1,
                 writer.parts->len ? TURN_MS : 10 * TURN_MS);
    }
    g_ptr_array_unref(writer.parts);
    g_array_unref(writer.callers);
}
