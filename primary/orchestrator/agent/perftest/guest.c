#include "primary/orchestrator/agent/perftest/guest.h"

#include <errno.h>
#include <stdio.h>

#include "common/util/member.h"
#include "primary/orchestrator/system/files.h"
#include "primary/orchestrator/system/process.h"

/* The script leaves these open for us. */
#define ORDERS_FD 3
#define NEWS_FD 4
#define TICK_MS 20
#define KILL_NS (20 * NS_PER_S)
#define TAIL_LINES 4

void guest_open(struct guest *guest, const char *folder, const char *host)
{
    guest->channel = jsonl_open(NEWS_FD, ORDERS_FD);
    snprintf(guest->folder, sizeof(guest->folder), "%s", folder);
    snprintf(guest->host, sizeof(guest->host), "%s", host);
}

static int lost(struct error *err)
{
    return error_set(err, -EPIPE, "the lab's guest has ended");
}

int guest_run(struct guest *guest, uint32_t trial, uint32_t index, const char *command,
              struct error *err)
{
    struct guest_job *job = &guest->jobs[index];

    *job = (struct guest_job){ .running = true };
    snprintf(job->name, sizeof(job->name), "perftest-%u-%u", trial, index);
    if (dprintf(ORDERS_FD, "run %u %s-%s.log %s\n", index, guest->host, job->name, command) < 0)
        return lost(err);
    return 0;
}

int guest_listen(struct guest *guest, int timeout_ms, struct error *err)
{
    json_t *news;
    int rc;

    for (; !(rc = jsonl_receive(&guest->channel, timeout_ms, &news, err)); timeout_ms = 0) {
        struct guest_job *job = &guest->jobs[member_count(news, "ended") % PLAN_PERFTESTS_MAX];

        job->running = false;
        job->status = (int)member_count(news, "status");
        json_decref(news);
    }
    return rc == -EAGAIN ? 0 : lost(err);
}

static int await_end(struct guest *guest, uint32_t index, uint64_t patience_ns, struct error *err)
{
    uint64_t deadline_ns = monotonic_ns() + patience_ns;
    int rc = 0;

    while (!rc && guest->jobs[index].running && monotonic_ns() < deadline_ns)
        rc = guest_listen(guest, TICK_MS, err);
    return rc;
}

int guest_finish(struct guest *guest, uint32_t index, uint64_t patience_ns, struct error *err)
{
    int rc = await_end(guest, index, patience_ns, err);

    if (rc || !guest->jobs[index].running)
        return rc;
    if (dprintf(ORDERS_FD, "kill %u\n", index) < 0)
        return lost(err);
    rc = await_end(guest, index, KILL_NS, err);
    if (!rc && guest->jobs[index].running)
        return error_set(err, -ETIMEDOUT, "perftest in the lab's guest cannot be ended");
    return rc;
}

void guest_quote(const struct guest *guest, uint32_t index, struct error *err)
{
    const char *name = guest->jobs[index].name;
    struct error ignored;
    int fd = *name ? log_open(guest->folder, guest->host, name, &ignored) : -1;

    if (fd < 0)
        return;
    error_format(err, "%s\nlogs/%s-%s.log ends:\n%s", err->text, guest->host, name,
                 log_tail(fd, TAIL_LINES).text);
    close_fd(&fd);
}
