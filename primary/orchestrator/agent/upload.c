#include "primary/orchestrator/agent/upload.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/protocol/file_chunk.h"
#include "common/trace/stream_file.h"
#include "common/trace/stream_reader.h"
#include "common/util/tree.h"
#include "primary/orchestrator/system/files.h"
#include "primary/orchestrator/system/process.h"
#include "primary/orchestrator/system/signals.h"

#define RUNS "runs"
#define HEARTBEAT_NS (500 * NS_PER_MS)
/* While the orchestrator waits launch.silence for a lost host, it sends the others nothing. */
#define SILENCES_TOLERATED 3
#define OWNER_NS (60 * NS_PER_S)
#define RECEIPT_NS (60 * NS_PER_S)

static int tell(struct upload *upload, struct answer message, struct error *err)
{
    int rc = answer_send(upload->channel, &message, err);

    upload->spoke_ns = monotonic_ns();
    upload->abandoned |= rc == -EPIPE;
    return rc;
}

void upload_heartbeat(struct upload *upload)
{
    if (upload->channel && monotonic_ns() - upload->spoke_ns >= HEARTBEAT_NS)
        tell(upload, (struct answer){ .op = OP_ALIVE }, &(struct error){ "" });
}

static void set_folder(struct upload *upload, struct jsonl *channel, const char *name,
                       const char *suffix)
{
    g_autofree char *here = g_get_current_dir();

    dprintf(channel->out_fd, "\n"); /* ends whatever a login script has printed */
    snprintf(upload->folder, sizeof(upload->folder), "%s/" RUNS "/%s%s", here, name, suffix);
}

static int announce_folder(struct upload *upload, struct jsonl *channel, struct error *err)
{
    g_autofree char *shown = g_utf8_make_valid(upload->folder, -1);

    upload->channel = channel;
    upload->sent = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    return tell(upload, (struct answer){ OP_FOLDER, .path = shown }, err);
}

int upload_open(struct upload *upload, struct jsonl *channel, const struct testbed *testbed,
                const struct host_conf *host, struct error *err)
{
    set_folder(upload, channel, host->name, "-XXXXXX");
    upload->unused = true;
    upload->silence_max_ns = SILENCES_TOLERATED * testbed->launch.silence_ns;
    if ((mkdir(RUNS, 0777) && errno != EEXIST) || !mkdtemp(upload->folder) ||
        (upload->lock_fd = open(upload->folder, O_RDONLY | O_CLOEXEC)) < 0 ||
        mkdirat(upload->lock_fd, "streams", 0777) || mkdirat(upload->lock_fd, "logs", 0777))
        return error_set(err, -EIO, "cannot create %s: %s; set launch.dir to another folder",
                         upload->folder, strerror(errno));
    flock(upload->lock_fd, LOCK_EX | LOCK_NB); /* some network file systems have no such lock */
    return announce_folder(upload, channel, err);
}

int upload_reopen(struct upload *upload, struct jsonl *channel, const char *name, struct error *err)
{
    uint64_t deadline_ns = monotonic_ns() + OWNER_NS;

    if (!file_name_is_plain(name))
        return error_set(err, -EINVAL, "\"%.80s\" is not the name of a run's folder", name);
    set_folder(upload, channel, name, "");
    upload->lock_fd = open(upload->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (upload->lock_fd < 0)
        return error_set(err, -ENOENT,
                         "cannot open %s: %s; if it is gone for good, remove its note",
                         upload->folder, strerror(errno));
    int rc = announce_folder(upload, channel, err);

    while (!rc && flock(upload->lock_fd, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK) {
        upload_heartbeat(upload);
        if (upload->abandoned || monotonic_ns() > deadline_ns)
            rc = error_set(err, -EBUSY,
                           "the run's `anytest host` still holds %s; end it, or try again later",
                           upload->folder);
        sleep_ns(HEARTBEAT_NS / 10);
    }
    upload->abandoned = rc;
    return rc;
}

int upload_check_silence(struct upload *upload, struct error *err)
{
    if (!upload->in_traffic || monotonic_ns() - upload->answered_ns < upload->silence_max_ns)
        return 0;
    upload->abandoned = true;
    return error_set(err, -ETIMEDOUT, "it heard nothing from the orchestrator for %u s of a trial",
                     (unsigned)(upload->silence_max_ns / NS_PER_S));
}

/* While the orchestrator awaits an answer, all that it sends is `quit`. */
bool upload_holds_up_stop(const struct upload *upload)
{
    return upload->draining &&
           (signals_count() ||
            poll(&(struct pollfd){ .fd = upload->channel->in_fd, .events = POLLIN }, 1, 0) > 0);
}

static int send_bytes(struct upload *upload, const char *path, uint64_t offset, uint64_t end,
                      struct error *err)
{
    static uint8_t bytes[FILE_CHUNK_BYTES_MAX];
    int fd = open(path, O_RDONLY | O_CLOEXEC), rc = 0;

    do { /* an empty file is sent too */
        size_t count = min_u64(end - offset, FILE_CHUNK_BYTES_MAX);
        g_autofree char *chunk = NULL;

        if (upload_holds_up_stop(upload) || signals_overdue(STOP_TERM)) {
            rc = error_set(err, -EINTR, "it was stopped while it shipped its records");
        } else if (fd < 0 || pread(fd, bytes, count, (off_t)offset) != (ssize_t)count) {
            rc = error_set(err, -EIO, "cannot read %s: %s", path, strerror(errno));
        } else {
            chunk = file_chunk_pack(bytes, count);
            rc = tell(upload,
                      (struct answer){ OP_CHUNK, .path = strrchr(path, '/') + 1, .offset = offset,
                                       .chunk = chunk },
                      err);
        }
        offset += count;
    } while (!rc && offset < end);
    close_fd(&fd);
    return rc;
}

/* Only the rows that were committed since; the orchestrator writes a header of its own for them. */
static int send_stream(struct upload *upload, const char *path, uint64_t *sent_bytes,
                       struct error *err)
{
    struct stream_reader *reader;
    int rc = stream_reader_open_file(path, &reader, err);

    if (rc)
        return rc;
    uint64_t end = stream_row_offset(stream_reader_rows(reader));

    stream_reader_close(reader);
    if (end > *sent_bytes &&
        !(rc = send_bytes(upload, path, max_u64(*sent_bytes, STREAM_PAGE_BYTES), end, err)))
        *sent_bytes = end;
    return rc;
}

/* The whole file if it has changed: a trial that is run again writes its frames anew. */
static int send_whole(struct upload *upload, const char *path, uint64_t *sent_version,
                      struct error *err)
{
    struct stat file;
    int rc = 0;

    if (stat(path, &file))
        return 0;
    uint64_t version = (uint64_t)file.st_mtim.tv_sec * NS_PER_S + (uint64_t)file.st_mtim.tv_nsec +
                       (uint64_t)file.st_size;

    if (version != *sent_version &&
        !(rc = send_bytes(upload, path, 0, (uint64_t)file.st_size, err)))
        *sent_version = version;
    return rc;
}

/* One file that cannot be read does not hold the others back. */
static int send_subfolder(struct upload *upload, const char *subfolder, struct error *err)
{
    g_autofree char *folder = g_build_filename(upload->folder, subfolder, NULL);
    g_autoptr(GDir) dir = g_dir_open(folder, 0, NULL);
    bool failed = false;

    if (!dir)
        return error_set(err, -EIO, "cannot read %s: %s", folder, strerror(errno));
    for (const char *name; !upload->abandoned && (name = g_dir_read_name(dir));) {
        g_autofree char *path = g_build_filename(folder, name, NULL);
        uint64_t *sent = g_hash_table_lookup(upload->sent, name);

        if (!file_name_is_plain(name))
            continue;
        if (!sent)
            g_hash_table_insert(upload->sent, g_strdup(name), sent = g_new0(uint64_t, 1));
        if (g_str_has_suffix(name, ".h5"))
            failed |= send_stream(upload, path, sent, err) != 0;
        else if (g_str_has_suffix(name, ".frames") || g_str_has_suffix(name, ".log"))
            failed |= send_whole(upload, path, sent, err) != 0;
    }
    return failed ? -EIO : 0;
}

int upload_before_answer(struct upload *upload, enum op op, struct error *err)
{
    if (!upload->channel)
        return 0;
    upload->unused &= op == OP_STATUS;
    upload->in_traffic = op == OP_RUN || (upload->in_traffic && op != OP_DRAIN);
    upload->answered_ns = upload->spoke_ns = monotonic_ns();
    upload->draining = op == OP_DRAIN;
    int rc = upload->draining ? send_subfolder(upload, "streams", err) : 0;

    upload->draining = false;
    return rc;
}

/* Whether the orchestrator has said that it has it all. */
static bool send_rest(struct upload *upload)
{
    REQUEST_SCOPED struct request request = { 0 };
    struct error err;
    int rc = send_subfolder(upload, "logs", &err);

    if (send_subfolder(upload, "streams", &err) || rc) {
        fprintf(stderr, "anytest host: %s\n", err.text);
        return false;
    }
    rc = upload->abandoned ? -EPIPE : tell(upload, (struct answer){ .op = OP_UPLOADED }, &err);
    for (uint64_t deadline_ns = monotonic_ns() + RECEIPT_NS;
         request.op != OP_FORGET && (!rc || rc == -EAGAIN) && monotonic_ns() < deadline_ns;)
        rc = request_receive(upload->channel, HEARTBEAT_NS / NS_PER_MS, &request, &err);
    return request.op == OP_FORGET;
}

void upload_close(struct upload *upload)
{
    if (!upload->channel)
        return;
    if ((!upload->abandoned && send_rest(upload)) || upload->unused)
        tree_remove(upload->folder);
    g_hash_table_unref(upload->sent);
    close(upload->lock_fd);
    *upload = (struct upload){ 0 };
}
