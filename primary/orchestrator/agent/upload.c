#include "primary/orchestrator/agent/upload.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/config/encoding.h"
#include "common/trace/stream_file.h"
#include "common/trace/stream_reader.h"
#include "common/util/member.h"
#include "primary/orchestrator/remote/file_chunk.h"
#include "primary/orchestrator/system/files.h"
#include "primary/orchestrator/system/process.h"
#include "primary/orchestrator/system/signals.h"

#define RUNS "runs"
#define BEAT_NS (500 * NS_PER_MS)
/* The orchestrator says nothing to us while it waits out another host's silence. */
#define SILENCES_BORNE 3
#define OWNER_NS (60 * NS_PER_S)
#define RECEIPT_NS (60 * NS_PER_S)

typedef int visit_file(struct depot *depot, const char *part, const char *name, const char *path,
                       struct error *err);

static int tell(struct depot *depot, json_t *aside, struct error *err)
{
    int rc = jsonl_send(depot->channel, aside, err);

    depot->spoke_ns = monotonic_ns();
    depot->forsaken |= rc == -EPIPE;
    return rc;
}

void depot_beat(struct depot *depot)
{
    if (depot->channel && monotonic_ns() - depot->spoke_ns >= BEAT_NS)
        tell(depot, json_pack("{ss}", "aside", "alive"), &(struct error){ "" });
}

static int locate(struct depot *depot, struct jsonl *channel, const char *name, struct error *err)
{
    char here[PATH_MAX];

    *depot = (struct depot){ .lock_fd = -1 };
    dprintf(channel->out_fd, "\n"); /* ends whatever a login script has printed */
    if (!getcwd(here, sizeof(here)))
        return error_set(err, -EIO, "cannot find launch.dir: %s", strerror(errno));
    return path_format(depot->folder, err, "%s/" RUNS "/%s", here, name);
}

static int greet(struct depot *depot, struct jsonl *channel, struct error *err)
{
    char folder[PATH_MAX];

    depot->channel = channel;
    depot->shipped = json_object();
    memcpy(folder, depot->folder, sizeof(folder));
    encoding_clean(folder);
    return tell(depot, json_pack("{ss ss}", "aside", "depot", "folder", folder), err);
}

int depot_open(struct depot *depot, struct jsonl *channel, const struct testbed *testbed,
               const struct host_conf *host, struct error *err)
{
    char name[CONFIG_NAME_MAX + 8];

    snprintf(name, sizeof(name), "%s-XXXXXX", host->name);
    int rc = locate(depot, channel, name, err);

    if (rc)
        return rc;
    depot->unused = true;
    depot->patience_ns = SILENCES_BORNE * testbed->launch.silence_ns;
    if ((mkdir(RUNS, 0777) && errno != EEXIST) || !mkdtemp(depot->folder) ||
        (depot->lock_fd = open(depot->folder, O_RDONLY | O_CLOEXEC)) < 0 ||
        mkdirat(depot->lock_fd, "streams", 0777) || mkdirat(depot->lock_fd, "logs", 0777))
        return error_set(err, -EIO, "cannot create %s: %s; set launch.dir to another folder",
                         depot->folder, strerror(errno));
    flock(depot->lock_fd, LOCK_EX | LOCK_NB); /* some network file systems have no such lock */
    return greet(depot, channel, err);
}

int depot_reopen(struct depot *depot, struct jsonl *channel, const char *name, struct error *err)
{
    uint64_t deadline_ns = monotonic_ns() + OWNER_NS;

    if (!file_name_is_plain(name))
        return error_set(err, -EINVAL, "\"%.80s\" is not the name of a run's folder", name);
    int rc = locate(depot, channel, name, err);

    if (rc)
        return rc;
    depot->lock_fd = open(depot->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (depot->lock_fd < 0)
        return error_set(err, -ENOENT,
                         "cannot open %s: %s; if it is gone for good, remove its note",
                         depot->folder, strerror(errno));
    rc = greet(depot, channel, err);
    while (!rc && flock(depot->lock_fd, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK) {
        depot_beat(depot);
        if (depot->forsaken || monotonic_ns() > deadline_ns)
            rc = error_set(err, -EBUSY,
                           "the run's `anytest host` still holds %s; end it, or try again later",
                           depot->folder);
        sleep_ns(BEAT_NS / 10);
    }
    depot->forsaken = rc;
    return rc;
}

int depot_check_silence(struct depot *depot, struct error *err)
{
    if (!depot->in_traffic || monotonic_ns() - depot->answered_ns < depot->patience_ns)
        return 0;
    depot->forsaken = true;
    return error_set(err, -ETIMEDOUT, "it heard nothing from the orchestrator for %u s of a trial",
                     (unsigned)(depot->patience_ns / NS_PER_S));
}

/* While the orchestrator awaits an answer, all that it sends is `quit`. */
bool depot_holds_up_stop(const struct depot *depot)
{
    if (!depot->answering)
        return false;
    struct pollfd input = { .fd = depot->channel->in_fd, .events = POLLIN };

    return signals_count() || poll(&input, 1, 0) > 0;
}

static int ship_bytes(struct depot *depot, const char *part, const char *name, const char *path,
                      uint64_t at, uint64_t end, struct error *err)
{
    uint8_t *bytes = malloc(PARCEL_BYTES_MAX);
    int fd = open(path, O_RDONLY | O_CLOEXEC), rc = 0;

    do { /* an empty file is shipped too */
        size_t count = min_u64(end - at, PARCEL_BYTES_MAX);

        if (depot_holds_up_stop(depot) || signals_overdue(STOP_TERM))
            rc = error_set(err, -EINTR, "it was stopped while it shipped its records");
        else if (!bytes || fd < 0 || pread(fd, bytes, count, (off_t)at) != (ssize_t)count)
            rc = error_set(err, -EIO, "cannot read %s: %s", path, strerror(errno));
        else
            rc = tell(depot,
                      json_pack("{ss ss ss sI so}", "aside", "parcel", "part", part, "name", name,
                                "at", (json_int_t)at, "data", parcel_pack(bytes, count)),
                      err);
        at += count;
    } while (!rc && at < end);
    close_fd(&fd);
    free(bytes);
    return rc;
}

/* Only the committed rows: the orchestrator writes a header of its own for them. */
static int ship_stream(struct depot *depot, const char *name, const char *path, struct error *err)
{
    uint64_t had = member_count(depot->shipped, name);
    struct stream_reader *reader;
    int rc = stream_reader_open_file(path, &reader, err);

    if (rc)
        return rc;
    uint64_t end = stream_row_offset(stream_reader_rows(reader));

    stream_reader_close(reader);
    if (end > had)
        rc = ship_bytes(depot, "streams", name, path, max_u64(had, STREAM_PAGE_BYTES), end, err);
    if (!rc)
        json_object_set_new(depot->shipped, name, json_integer((json_int_t)end));
    return rc;
}

/* A trial that is run again writes its frames anew. */
static int ship_file(struct depot *depot, const char *part, const char *name, const char *path,
                     struct error *err)
{
    struct stat file;

    if (file_name_ends(name, ".h5"))
        return ship_stream(depot, name, path, err);
    if (stat(path, &file) || !(file_name_ends(name, ".frames") || file_name_ends(name, ".log")))
        return 0;
    uint64_t version = (uint64_t)file.st_mtim.tv_sec * NS_PER_S + (uint64_t)file.st_mtim.tv_nsec +
                       (uint64_t)file.st_size;

    if (version == member_count(depot->shipped, name))
        return 0;
    int rc = ship_bytes(depot, part, name, path, 0, (uint64_t)file.st_size, err);

    if (!rc)
        json_object_set_new(depot->shipped, name, json_integer((json_int_t)version));
    return rc;
}

static int remove_file(struct depot *depot, const char *part, const char *name, const char *path,
                       struct error *err)
{
    (void)depot, (void)part, (void)name, (void)err;
    unlink(path);
    return 0;
}

/* One file that cannot be read does not hold the others back. */
static int each_file(struct depot *depot, const char *part, visit_file *visit, struct error *err)
{
    char path[PATH_MAX];
    int first = path_format(path, err, "%s/%s", depot->folder, part);
    DIR *dir = first ? NULL : opendir(path);

    if (!dir)
        return error_set(err, -EIO, "cannot read %s: %s", path, strerror(errno));
    for (const struct dirent *entry; !depot->forsaken && (entry = readdir(dir));) {
        const char *name = entry->d_name;
        int rc = path_format(path, err, "%s/%s/%s", depot->folder, part, name);

        if (!rc && file_name_is_plain(name))
            rc = visit(depot, part, name, path, err);
        first = first ? first : rc;
    }
    closedir(dir);
    return first;
}

int depot_answer(struct depot *depot, const char *op, struct error *err)
{
    bool drained = !strcmp(op, "drain");

    if (!depot->channel)
        return 0;
    depot->unused &= !strcmp(op, "status");
    depot->in_traffic = !drained && (depot->in_traffic || !strcmp(op, "run"));
    depot->answered_ns = depot->spoke_ns = monotonic_ns();
    depot->answering = true;
    int rc = drained ? each_file(depot, "streams", ship_file, err) : 0;

    depot->answering = false;
    return rc;
}

static bool await_receipt(struct depot *depot)
{
    uint64_t deadline_ns = monotonic_ns() + RECEIPT_NS;
    bool received = false;
    int rc = 0;

    while (!received && (!rc || rc == -EAGAIN) && monotonic_ns() < deadline_ns) {
        json_t *request = NULL;

        rc = jsonl_receive(depot->channel, BEAT_NS / NS_PER_MS, &request, &(struct error){ "" });
        received = member_is(request, "op", "forget");
        json_decref(request);
    }
    return received;
}

/* Whether the orchestrator has it all. */
static bool hand_over(struct depot *depot)
{
    struct error err;
    int logs_rc = each_file(depot, "logs", ship_file, &err);

    if (each_file(depot, "streams", ship_file, &err) || logs_rc) {
        fprintf(stderr, "anytest host: %s\n", err.text);
        return false;
    }
    return !depot->forsaken && !tell(depot, json_pack("{ss}", "aside", "shipped"), &err) &&
           await_receipt(depot);
}

static void remove_folder(struct depot *depot)
{
    static const char *const parts[] = { "logs", "streams" };

    depot->forsaken = false;
    for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
        each_file(depot, parts[i], remove_file, &(struct error){ "" });
        unlinkat(depot->lock_fd, parts[i], AT_REMOVEDIR);
    }
    rmdir(depot->folder);
}

void depot_close(struct depot *depot)
{
    if (!depot->channel)
        return;
    if ((!depot->forsaken && hand_over(depot)) || depot->unused)
        remove_folder(depot);
    json_decref(depot->shipped);
    close_fd(&depot->lock_fd);
    depot->channel = NULL;
}
