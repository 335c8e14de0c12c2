#include "primary/orchestrator/remote/download.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/trace/stream_file.h"
#include "common/util/member.h"
#include "common/util/write_at.h"
#include "primary/orchestrator/remote/file_chunk.h"
#include "primary/orchestrator/system/files.h"
#include "primary/orchestrator/system/process.h"
#include "primary/orchestrator/system/progress.h"

void intake_open(struct intake *intake, const char *folder, const char *host)
{
    *intake = (struct intake){ .note_fd = -1 };
    snprintf(intake->folder, sizeof(intake->folder), "%s", folder);
    snprintf(intake->host, sizeof(intake->host), "%s", host);
}

/* A host may write only files of its own, whatever it sends. */
static int place(const struct intake *intake, const char *part, const char *name,
                 const char *ending, char path[PATH_MAX], struct error *err)
{
    size_t length = strlen(intake->host);

    if (!file_name_is_plain(name) || strncmp(name, intake->host, length) != 0 ||
        name[length] != '-')
        return error_set(err, -EPROTO, "\"%.80s\" is no name for one of its files", name);
    return path_format(path, err, "%s/%s/%s%s", intake->folder, part, name, ending);
}

static int cannot_write(const char *path, struct error *err)
{
    return error_set(err, -EIO, "cannot write %s: %s", path, strerror(errno));
}

static int place_note(const struct intake *intake, char path[PATH_MAX], struct error *err)
{
    const char *slash = strrchr(intake->depot, '/');

    return place(intake, DOWNLOAD_NOTES, slash ? slash + 1 : "", "", path, err);
}

static int write_note(struct intake *intake, const char *depot, struct error *err)
{
    char notes[PATH_MAX], path[PATH_MAX];
    int rc = path_format(intake->depot, err, "%s", depot);

    if (rc || (rc = place_note(intake, path, err)) ||
        (rc = path_format(notes, err, "%s/" DOWNLOAD_NOTES, intake->folder)))
        return rc;
    mkdir(notes, 0777);
    close_fd(&intake->note_fd);
    intake->note_fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    if (intake->note_fd < 0 || dprintf(intake->note_fd, "%s\n", depot) < 0)
        return cannot_write(path, err);
    flock(intake->note_fd, LOCK_EX | LOCK_NB);
    return 0;
}

static int remove_note(struct intake *intake, struct error *err)
{
    char path[PATH_MAX];
    int rc = place_note(intake, path, err);

    if (rc || intake->flaw.text[0])
        return rc;
    intake->whole = true;
    unlink(path);
    *strrchr(path, '/') = '\0';
    rmdir(path);
    return 0;
}

static int begin_stream(const char *path, struct error *err)
{
    return access(path, F_OK) ? stream_write_file(path, NULL, 0, err) : 0;
}

/* The header comes last and counts what the file holds, so that it is valid at every instant. */
static int commit_rows(int fd, const char *path, uint64_t file_bytes, struct error *err)
{
    struct stream_header header = { .rows =
                                        (file_bytes - STREAM_PAGE_BYTES) / sizeof(struct record) };
    uint8_t page[STREAM_PAGE_BYTES];
    int rc = stream_header_render(&header, page, err);

    return rc || write_at(fd, page, sizeof(page), 0) ? rc : cannot_write(path, err);
}

/* A log goes on from the host's earlier starts, and a stream's rows may come a second time. */
static int store(const char *path, uint64_t at, const uint8_t *bytes, size_t count,
                 struct error *err)
{
    bool stream = file_name_ends(path, ".h5"), log = file_name_ends(path, ".log");
    int rc = stream ? begin_stream(path, err) : 0;

    if (rc)
        return rc;
    int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC | (stream || log || at ? 0 : O_TRUNC), 0666);
    off_t had = fd < 0 ? -1 : lseek(fd, 0, SEEK_END);

    if (had >= 0 && (at > (uint64_t)had || (stream && at < STREAM_PAGE_BYTES)))
        rc = error_set(err, -EPROTO, "%s lacks a part that it sent earlier", path);
    else if (had < 0 || !write_at(fd, bytes, count, log ? (uint64_t)had : at))
        rc = cannot_write(path, err);
    else if (stream)
        rc = commit_rows(fd, path, max_u64((uint64_t)had, at + count), err);
    if (fd >= 0 && close(fd) && !rc)
        rc = cannot_write(path, err);
    return rc;
}

static int take_parcel(const struct intake *intake, const json_t *parcel, struct error *err)
{
    char path[PATH_MAX];
    int rc = place(intake, member_is(parcel, "part", "logs") ? "logs" : "streams",
                   member_text(parcel, "name"), "", path, err);

    if (rc)
        return rc;
    uint8_t *bytes = malloc(PARCEL_BYTES_MAX);
    ssize_t count = bytes ? parcel_unpack(member_text(parcel, "data"), bytes) : -ENOMEM;

    if (count < 0)
        rc = error_set(err, (int)count, "cannot unpack a part of %s: %s", path,
                       strerror((int)-count));
    else
        rc = store(path, member_count(parcel, "at"), bytes, (size_t)count, err);
    free(bytes);
    return rc;
}

int intake_take(struct intake *intake, const json_t *aside, struct error *err)
{
    int rc = 0;

    if (member_is(aside, "aside", "depot"))
        rc = write_note(intake, member_text(aside, "folder"), err);
    else if (member_is(aside, "aside", "parcel"))
        rc = take_parcel(intake, aside, err);
    else if (member_is(aside, "aside", "shipped"))
        rc = remove_note(intake, err);
    if (rc && !intake->flaw.text[0])
        intake->flaw = *err;
    return rc;
}

int intake_expect(const struct intake *intake, const json_t *streams, struct error *err)
{
    char path[PATH_MAX];
    json_t *name;
    size_t i;
    int rc = 0;

    json_array_foreach (streams, i, name)
        if (!rc && json_is_string(name) &&
            !(rc = place(intake, "streams", json_string_value(name), ".h5", path, err)))
            rc = begin_stream(path, err);
    return rc;
}

void intake_close(struct intake *intake, bool started)
{
    if (!started && intake->depot[0] && !intake->whole)
        remove_note(intake, &(struct error){ "" });
    if (intake->flaw.text[0])
        progress_notice("host %s: %s", intake->host, intake->flaw.text);
    if (intake->depot[0] && !intake->whole)
        progress_notice("host %s keeps its records in %s; `anytest collect` on this run's folder "
                        "fetches them",
                        intake->host, intake->depot);
    close_fd(&intake->note_fd);
}
