#include "primary/orchestrator/remote/download.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "common/protocol/file_chunk.h"
#include "common/trace/stream_file.h"
#include "common/util/write_at.h"
#include "primary/orchestrator/system/files.h"
#include "primary/orchestrator/system/progress.h"

/* Its path, to be freed; or NULL, because a host may write only files of its own. */
static char *path_of(const struct download *download, const char *subfolder, const char *name,
                     struct error *err)
{
    if (file_name_is_plain(name) && g_str_has_prefix(name, download->host) &&
        name[strlen(download->host)] == '-')
        return g_build_filename(download->folder, subfolder, name, NULL);
    error_format(err, "\"%.80s\" is no name for one of its files", name);
    return NULL;
}

static int write_note(struct download *download, const char *source, struct error *err)
{
    g_autofree char *notes = g_build_filename(download->folder, DOWNLOAD_NOTES, NULL);
    g_autofree char *name = g_path_get_basename(source);

    if (download->note)
        return error_set(err, -EPROTO, "it named a second folder");
    if (!(download->note = path_of(download, DOWNLOAD_NOTES, name, err)))
        return -EPROTO;
    download->source = g_strdup(source);
    mkdir(notes, 0777);
    download->note_fd = open(download->note, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    if (download->note_fd < 0 || dprintf(download->note_fd, "%s\n", source) < 0)
        return cannot_write(download->note, err);
    flock(download->note_fd, LOCK_EX | LOCK_NB);
    return 0;
}

static void remove_note(struct download *download)
{
    if (!download->note || download->failure.text[0])
        return;
    g_autofree char *notes = g_path_get_dirname(download->note);

    download->complete = true;
    unlink(download->note);
    rmdir(notes);
}

static int create_stream(const char *path, struct error *err)
{
    return access(path, F_OK) ? stream_write_file(path, NULL, 0, err) : 0;
}

/*
 * A log goes on from the host's earlier starts, and a stream's rows may come a second time. A
 * stream's header is written after its rows, so that the file is valid at every instant.
 */
static int store(const char *path, uint64_t offset, const uint8_t *bytes, size_t count,
                 struct error *err)
{
    bool stream = g_str_has_suffix(path, ".h5"), log = g_str_has_suffix(path, ".log");
    int rc = stream ? create_stream(path, err) : 0;

    if (rc)
        return rc;
    int fd =
        open(path, O_WRONLY | O_CREAT | O_CLOEXEC | (stream || log || offset ? 0 : O_TRUNC), 0666);
    off_t size = fd < 0 ? -1 : lseek(fd, 0, SEEK_END);

    if (size >= 0 && (offset > (uint64_t)size || (stream && offset < STREAM_PAGE_BYTES)))
        rc = error_set(err, -EPROTO, "%s lacks a part that it sent earlier", path);
    else if (size < 0 || !write_at(fd, bytes, count, log ? (uint64_t)size : offset) ||
             (stream && !stream_count_rows(fd)))
        rc = cannot_write(path, err);
    if (fd >= 0 && close(fd) && !rc)
        rc = cannot_write(path, err);
    return rc;
}

static int take_chunk(const struct download *download, const struct answer *message,
                      struct error *err)
{
    bool log = g_str_has_suffix(message->path, ".log");
    g_autofree char *path = path_of(download, log ? "logs" : "streams", message->path, err);
    static uint8_t bytes[FILE_CHUNK_BYTES_MAX];

    if (!path)
        return -EPROTO;
    ssize_t count = message->chunk ? file_chunk_unpack(message->chunk, bytes) : -EBADMSG;

    if (count < 0)
        return error_set(err, -EBADMSG, "cannot unpack a part of %s: %s", path, strerror(EBADMSG));
    return store(path, message->offset, bytes, (size_t)count, err);
}

int download_take(struct download *download, const struct answer *message, struct error *err)
{
    int rc = 0;

    if (message->op == OP_UPLOADED)
        remove_note(download);
    else if (message->op != OP_ALIVE && !message->path)
        rc = error_set(err, -EPROTO, "its `%s` names no file", op_name(message->op));
    else if (message->op == OP_FOLDER)
        rc = write_note(download, message->path, err);
    else if (message->op == OP_CHUNK)
        rc = take_chunk(download, message, err);
    if (rc && !download->failure.text[0])
        download->failure = *err;
    return rc;
}

int download_expect(const struct download *download, const struct answer *start, struct error *err)
{
    int rc = 0;

    for (size_t i = 0; !rc && i < start->stream_count; i++) {
        g_autofree char *name = g_strconcat(start->streams[i].name, ".h5", NULL);
        g_autofree char *path = path_of(download, "streams", name, err);

        rc = path ? create_stream(path, err) : -EPROTO;
    }
    return rc;
}

void download_close(struct download *download, bool started)
{
    if (!started && !download->complete)
        remove_note(download);
    if (download->failure.text[0])
        progress_notice("host %s: %s", download->host, download->failure.text);
    if (download->source && !download->complete)
        progress_notice("host %s keeps its records in %s; `anytest collect` on this run's folder "
                        "fetches them",
                        download->host, download->source);
    if (download->note && download->note_fd >= 0)
        close(download->note_fd);
    g_free(download->source);
    g_free(download->note);
}
