#include "primary/orchestrator/run/merge_pcapng.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#include "common/trace/pcapng.h"
#include "common/util/array.h"
#include "common/util/member.h"
#include "primary/orchestrator/system/files.h"
#include "primary/orchestrator/system/progress.h"
#include "primary/orchestrator/system/signals.h"

/* The frames of one tx or rx in one trial. */
struct frame_spool {
    char *path;
    size_t trial;
    uint32_t first_interface;
    uint64_t shift_ns; /* from its host's clock to the first host's, modulo 2^64 */
    /* While its trial is merged: */
    FILE *file;
    struct pcapng_frame frame; /* the next; at TIME_NEVER after the last */
    uint8_t *bytes;
};

struct merger {
    FILE *out;
    uint64_t origin_ns; /* the run's start since the epoch, plus what keeps trials in order */
    uint64_t last_ns, frames, bytes, limit_bytes;
    bool full;
};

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

static void clear_spool(void *spool)
{
    g_free(((struct frame_spool *)spool)->path);
}

/* Those that exist, in the order of their trials. */
static GArray *list_spools(const struct trace_meta *meta, const char *folder)
{
    GArray *spools = g_array_new(FALSE, FALSE, sizeof(struct frame_spool));
    json_t *host, *stream;
    size_t h, s;

    g_array_set_clear_func(spools, clear_spool);
    for (size_t trial = 0; trial < meta->trial_count; trial++) {
        const json_t *hosts = json_object_get(meta->trials[trial].info, "hosts");

        json_array_foreach (hosts, h, host)
            json_array_foreach (json_object_get(host, "streams"), s, stream) {
                struct frame_spool spool = {
                    .path = g_strdup_printf(PCAPNG_SPOOL_FORMAT, folder,
                                            member_text(stream, "name"), (unsigned)trial),
                    .trial = trial,
                    .first_interface = first_interface_of(meta->run, member_text(host, "name")),
                    .shift_ns = member_count(json_array_get(hosts, 0), "start_ns") -
                                member_count(host, "start_ns"),
                };

                if (access(spool.path, F_OK) && errno == ENOENT)
                    g_free(spool.path);
                else
                    g_array_append_val(spools, spool);
            }
    }
    return spools;
}

static void put_interfaces(struct merger *merger, const json_t *run)
{
    json_t *host, *port;
    size_t h, p;

    merger->bytes =
        pcapng_put_section(merger->out, "The frames that the tester sent (timed at "
                                        "their first bit) and received (at their last).");
    json_array_foreach (json_object_get(run, "hosts"), h, host)
        json_array_foreach (json_object_get(host, "ports"), p, port)
            merger->bytes += pcapng_put_interface(merger->out, member_text(host, "name"),
                                                  member_text(port, "name"));
}

/* The spool of a stage that was killed may end in mid-frame. */
static void advance(const struct merger *merger, struct frame_spool *spool)
{
    struct pcapng_frame *frame = &spool->frame;

    if (pcapng_get_frame(spool->file, frame, spool->bytes) <= 0) {
        frame->time_ns = TIME_NEVER;
        return;
    }
    frame->interface += spool->first_interface;
    frame->time_ns += merger->origin_ns + spool->shift_ns;
}

static struct frame_spool *earliest(struct frame_spool *spools, size_t count)
{
    struct frame_spool *best = spools;

    for (size_t i = 1; i < count; i++)
        if (spools[i].frame.time_ns < best->frame.time_ns)
            best = &spools[i];
    return best->frame.time_ns != TIME_NEVER ? best : NULL;
}

static int copy_frames(struct merger *merger, struct frame_spool *spools, size_t count,
                       struct error *err)
{
    struct frame_spool *next = earliest(spools, count);

    /* Hosts that were started again have a new clock, so this trial is moved behind the last. */
    if (next && next->frame.time_ns < merger->last_ns) {
        uint64_t shift_ns = merger->last_ns - next->frame.time_ns + NS_PER_S;

        merger->origin_ns += shift_ns;
        for (size_t i = 0; i < count; i++)
            spools[i].frame.time_ns = time_add(spools[i].frame.time_ns, shift_ns);
    }
    for (; (next = earliest(spools, count)); advance(merger, next)) {
        if (signals_count() > 1 || signals_overdue(STOP_QUIT))
            return error_set(err, -EINTR, "interrupted");
        merger->bytes += pcapng_frame_size(&next->frame);
        merger->full = merger->bytes > merger->limit_bytes;
        if (merger->full)
            break;
        merger->last_ns = next->frame.time_ns = max_u64(next->frame.time_ns, merger->last_ns);
        pcapng_put_frame(merger->out, &next->frame);
        merger->frames++;
    }
    return 0;
}

static int merge_trial(struct merger *merger, struct frame_spool *spools, size_t count,
                       struct error *err)
{
    uint8_t *bytes = g_malloc(count * PCAPNG_FRAME_MAX);
    size_t opened = 0;

    for (; opened < count && (spools[opened].file = fopen(spools[opened].path, "re")); opened++) {
        spools[opened].bytes = bytes + opened * PCAPNG_FRAME_MAX;
        advance(merger, &spools[opened]);
    }
    int rc = opened < count
                 ? error_set(err, -EIO, "cannot read %s: %s", spools[opened].path, strerror(errno))
                 : copy_frames(merger, spools, count, err);

    while (opened)
        fclose(spools[--opened].file);
    g_free(bytes);
    return rc;
}

static int merge_trials(struct merger *merger, struct frame_spool *spools, size_t count,
                        struct error *err)
{
    int rc = 0;

    for (size_t first = 0, end = 0; !rc && !merger->full && first < count; first = end) {
        while (end < count && spools[end].trial == spools[first].trial)
            end++;
        rc = merge_trial(merger, spools + first, end - first, err);
    }
    return rc;
}

static int merge(const struct trace_meta *meta, GArray *spools, const char *folder,
                 uint64_t limit_bytes, struct error *err)
{
    struct merger merger = { .origin_ns = trace_started_ns(meta->run), .limit_bytes = limit_bytes };
    g_autofree char *path = g_build_filename(folder, PCAPNG_RUN_FILE, NULL);

    /* A run that was resumed keeps the file of its earlier trials. */
    for (unsigned n = 2; !(merger.out = fopen(path, "wxe")); n++) {
        if (errno != EEXIST)
            return cannot_write(path, err);
        g_free(path);
        path = g_strdup_printf("%s/frames.%u.pcapng", folder, n);
    }
    put_interfaces(&merger, meta->run);
    int rc = merge_trials(&merger, (struct frame_spool *)spools->data, spools->len, err);
    bool failed = ferror(merger.out);

    if ((fclose(merger.out) || failed) && !rc)
        rc = error_set(err, -EIO, "cannot write %s: %s; free some disk, or lower tester.pcap_limit",
                       path, strerror(errno));
    if (rc) {
        unlink(path);
        return rc;
    }
    EACH_OF (struct frame_spool, spool, spools)
        unlink(spool->path);
    if (merger.full)
        progress_notice("%s holds only the first %" PRIu64 " frames; for more, raise "
                        "tester.pcap_limit, or cut frames with --set tester.pcap_snap=128",
                        path, merger.frames);
    else if (!merger.frames)
        progress_notice("%s is empty: no frame passed the tester's own ports", path);
    else
        progress_notice("%" PRIu64 " frames are in %s", merger.frames, path);
    return 0;
}

int frames_merge(const struct experiment *experiment, uint64_t limit_bytes, struct error *err)
{
    g_autofree char *streams = g_build_filename(experiment->folder, "streams", NULL);
    ANSWER_SCOPED struct answer attached = { .path = streams };
    struct runtime runtime;
    int rc;

    /* A pipeline that was started by hand has a folder of its own. */
    if (experiment->fleet.attach && ((rc = runtime_locate(experiment->name, &runtime, err)) ||
                                     (rc = primary_describe(&runtime, &attached, err))))
        return rc;
    g_autoptr(GArray) spools = list_spools(&experiment->journal.meta, attached.path);

    rc = merge(&experiment->journal.meta, spools, experiment->folder, limit_bytes, err);
    if (rc != -EINTR)
        return rc;
    progress_notice("there was no time to merge the frames, which stay in %s; %s`anytest collect` "
                    "on this run's folder merges them",
                    attached.path,
                    experiment->fleet.attach ? "once they are moved to its streams, " : "");
    return 0;
}

int frames_merge_rest(const char *folder, uint64_t limit_bytes, struct error *err)
{
    g_autofree char *streams = g_build_filename(folder, "streams", NULL);
    g_autofree char *trace = g_build_filename(folder, "trace.h5", NULL);
    struct trace_meta meta;
    int rc = trace_meta_read(trace, &meta, err);

    if (rc)
        return rc;
    g_autoptr(GArray) spools = list_spools(&meta, streams);

    if (spools->len)
        rc = merge(&meta, spools, folder, limit_bytes, err);
    trace_meta_free(&meta);
    return rc;
}
