#include "primary/orchestrator/run/frames.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/trace/pcapng.h"
#include "common/util/member.h"
#include "primary/orchestrator/agent/attach.h"
#include "primary/orchestrator/system/files.h"
#include "primary/orchestrator/system/progress.h"
#include "primary/orchestrator/system/signals.h"

struct spool {
    struct spool *next;
    FILE *file;
    uint32_t first_interface;
    uint64_t start_ns;         /* the trial's, on the spool's clock */
    struct pcapng_frame frame; /* the next; at TIME_NEVER after the last */
    uint8_t bytes[PCAPNG_FRAME_MAX];
};

struct merger {
    const struct trace_meta *meta;
    char spool_dir[PATH_MAX], path[PATH_MAX];
    FILE *out;
    struct spool *spools; /* of one trial */
    uint64_t origin_ns;   /* the run's start since the epoch, plus what keeps trials in order */
    uint64_t start_ns;    /* the trial's, from the origin */
    uint64_t last_ns, frames, bytes, limit_bytes;
    bool full, interrupted;
};

typedef int visit_spool(struct merger *merger, const json_t *host, const char *path,
                        struct error *err);

static int each_spool(struct merger *merger, size_t trial, visit_spool *visit, struct error *err)
{
    char path[PATH_MAX];
    json_t *host, *stream;
    size_t h, s;
    int rc = 0;

    json_array_foreach (json_object_get(merger->meta->trials[trial].info, "hosts"), h, host)
        json_array_foreach (json_object_get(host, "streams"), s, stream)
            if (!rc && !(rc = path_format(path, err, PCAPNG_SPOOL_FORMAT, merger->spool_dir,
                                          member_text(stream, "name"), (unsigned)trial)))
                rc = visit(merger, host, path, err);
    return rc;
}

static uint32_t first_interface_of(const json_t *run, const char *name)
{
    size_t ports = 0, i;
    json_t *host;

    json_array_foreach (json_object_get(run, "hosts"), i, host) {
        if (member_is(host, "name", name))
            break;
        ports += json_array_size(json_object_get(host, "ports"));
    }
    return (uint32_t)ports;
}

/* The spool of a stage that was killed may end in mid-frame. */
static void advance(const struct merger *merger, struct spool *spool)
{
    struct pcapng_frame *frame = &spool->frame;

    if (pcapng_get_frame(spool->file, frame, spool->bytes) <= 0) {
        frame->time_ns = TIME_NEVER;
        return;
    }
    frame->interface += spool->first_interface;
    frame->time_ns += merger->origin_ns + merger->start_ns - spool->start_ns;
}

static int open_spool(struct merger *merger, const json_t *host, const char *path,
                      struct error *err)
{
    FILE *file = fopen(path, "re");

    if (!file) /* only tx and rx have one */
        return errno == ENOENT ? 0
                               : error_set(err, -EIO, "cannot read %s: %s", path, strerror(errno));
    struct spool *spool = calloc(1, sizeof(*spool));

    if (!spool) {
        fclose(file);
        return error_set(err, -ENOMEM, "out of memory");
    }
    spool->file = file;
    spool->first_interface = first_interface_of(merger->meta->run, member_text(host, "name"));
    spool->start_ns = member_count(host, "start_ns");
    spool->next = merger->spools;
    merger->spools = spool;
    advance(merger, spool);
    return 0;
}

static int remove_spool(struct merger *merger, const json_t *host, const char *path,
                        struct error *err)
{
    (void)merger;
    (void)host;
    (void)err;
    unlink(path);
    return 0;
}

static struct spool *earliest(const struct merger *merger)
{
    struct spool *best = merger->spools;

    for (struct spool *spool = best; spool; spool = spool->next)
        if (spool->frame.time_ns <= best->frame.time_ns)
            best = spool;
    return best && best->frame.time_ns != TIME_NEVER ? best : NULL;
}

/* Hosts that were started again have a new clock. */
static void follow_last_trial(struct merger *merger)
{
    const struct spool *first = earliest(merger);

    if (!first || first->frame.time_ns >= merger->last_ns)
        return;
    uint64_t shift_ns = merger->last_ns - first->frame.time_ns + NS_PER_S;

    merger->origin_ns += shift_ns;
    for (struct spool *spool = merger->spools; spool; spool = spool->next)
        spool->frame.time_ns = time_add(spool->frame.time_ns, shift_ns);
}

static void copy_frames(struct merger *merger)
{
    for (struct spool *spool; (spool = earliest(merger)); advance(merger, spool)) {
        merger->bytes += pcapng_frame_size(&spool->frame);
        merger->full = merger->bytes > merger->limit_bytes;
        merger->interrupted = signals_count() > 1 || signals_overdue(STOP_QUIT);
        if (merger->full || merger->interrupted)
            return;
        merger->last_ns = spool->frame.time_ns = max_u64(spool->frame.time_ns, merger->last_ns);
        pcapng_put_frame(merger->out, &spool->frame);
        merger->frames++;
    }
}

static int merge_trial(struct merger *merger, size_t trial, struct error *err)
{
    const json_t *hosts = json_object_get(merger->meta->trials[trial].info, "hosts");

    merger->start_ns = member_count(json_array_get(hosts, 0), "start_ns");
    int rc = each_spool(merger, trial, open_spool, err);

    if (!rc) {
        follow_last_trial(merger);
        copy_frames(merger);
    }
    for (struct spool *spool; (spool = merger->spools); free(spool)) {
        merger->spools = spool->next;
        fclose(spool->file);
    }
    return merger->interrupted ? error_set(err, -EINTR, "interrupted") : rc;
}

static void put_interfaces(struct merger *merger)
{
    json_t *host, *port;
    size_t h, p;

    merger->bytes =
        pcapng_put_section(merger->out, "The frames that the tester sent (timed at "
                                        "their first bit) and received (at their last).");
    json_array_foreach (json_object_get(merger->meta->run, "hosts"), h, host)
        json_array_foreach (json_object_get(host, "ports"), p, port)
            merger->bytes += pcapng_put_interface(merger->out, member_text(host, "name"),
                                                  member_text(port, "name"));
}

/* A pipeline that was started by hand has a folder of its own. */
static int find_spools(const struct experiment *experiment, char dir[PATH_MAX], struct error *err)
{
    struct runtime runtime;
    json_t *description;

    if (!experiment->fleet.attach)
        return path_format(dir, err, "%s/streams", experiment->folder);
    int rc = runtime_locate(experiment->name, &runtime, err);

    if (rc || (rc = borrowing_describe(&runtime, &description, err)))
        return rc;
    rc = path_format(dir, err, "%s", member_text(description, "stream_dir"));
    json_decref(description);
    return rc;
}

/* A run that was resumed keeps the file of its earlier trials. */
static int create(struct merger *merger, const char *folder, struct error *err)
{
    int rc = path_format(merger->path, err, "%s/" PCAPNG_RUN_FILE, folder);

    for (unsigned n = 2; !rc && !(merger->out = fopen(merger->path, "wxe")); n++)
        rc = errno == EEXIST
                 ? path_format(merger->path, err, "%s/frames.%u.pcapng", folder, n)
                 : error_set(err, -EIO, "cannot write %s: %s", merger->path, strerror(errno));
    return rc;
}

static int write_file(struct merger *merger, struct error *err)
{
    int rc = 0;

    put_interfaces(merger);
    for (size_t trial = 0; !rc && !merger->full && trial < merger->meta->trial_count; trial++)
        rc = merge_trial(merger, trial, err);
    bool failed = ferror(merger->out);

    if ((fclose(merger->out) || failed) && !rc)
        rc = error_set(err, -EIO, "cannot write %s: %s; free some disk, or lower tester.pcap_limit",
                       merger->path, strerror(errno));
    if (rc)
        unlink(merger->path);
    return rc;
}

static int merge(struct merger *merger, const char *folder, struct error *err)
{
    int rc = create(merger, folder, err);

    merger->origin_ns = trace_started_ns(merger->meta->run);
    if (rc || (rc = write_file(merger, err)))
        return rc;
    for (size_t trial = 0; !rc && trial < merger->meta->trial_count; trial++)
        rc = each_spool(merger, trial, remove_spool, err);
    if (merger->full)
        progress_notice("%s holds only the first %" PRIu64 " frames; for more, raise "
                        "tester.pcap_limit, or cut frames with --set tester.pcap_snap=128",
                        merger->path, merger->frames);
    else if (!merger->frames)
        progress_notice("%s is empty: no frame passed the tester's own ports", merger->path);
    else
        progress_notice("%" PRIu64 " frames are in %s", merger->frames, merger->path);
    return rc;
}

int frames_merge(const struct experiment *experiment, uint64_t limit_bytes, struct error *err)
{
    struct merger merger = { .meta = &experiment->journal.meta, .limit_bytes = limit_bytes };
    int rc = find_spools(experiment, merger.spool_dir, err);

    if (rc || (rc = merge(&merger, experiment->folder, err)) != -EINTR)
        return rc;
    progress_notice("there was no time to merge the frames, which stay in %s; %s`anytest collect` "
                    "on this run's folder merges them",
                    merger.spool_dir,
                    experiment->fleet.attach ? "once they are moved to its streams, " : "");
    return 0;
}

static int stop_at_spool(struct merger *merger, const json_t *host, const char *path,
                         struct error *err)
{
    (void)merger, (void)host, (void)err;
    return access(path, F_OK) ? 0 : -EEXIST;
}

int frames_merge_rest(const char *folder, uint64_t limit_bytes, struct error *err)
{
    struct trace_meta meta;
    struct merger merger = { .meta = &meta, .limit_bytes = limit_bytes };
    char path[PATH_MAX];
    int rc = path_format(merger.spool_dir, err, "%s/streams", folder);

    if (rc || (rc = path_format(path, err, "%s/trace.h5", folder)) ||
        (rc = trace_meta_read(path, &meta, err)))
        return rc;
    for (size_t trial = 0; !rc && trial < meta.trial_count; trial++)
        rc = each_spool(&merger, trial, stop_at_spool, err);
    if (rc == -EEXIST)
        rc = merge(&merger, folder, err);
    trace_meta_free(&meta);
    return rc;
}
