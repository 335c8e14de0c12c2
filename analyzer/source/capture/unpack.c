/*
 * zlib feeds libarchive, and each passes on what it does not know. gzip is left to zlib, because
 * libarchive does not check its CRC, and drops the last 64 KiB of a stream that was cut off.
 */
#include "analyzer/source/capture/unpack.h"

#include <archive.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "common/util/arena.h"
#include "common/util/base.h"

/* zlib reads straight into a buffer that is at least twice its own, and this one stays in cache. */
#define BUFFER_BYTES (128U * 1024)
#define BUFFER_ALIGNMENT 64U /* the kernel copies a tenth faster into whole cache lines */

static size_t replay(struct unpacker *unpacker)
{
    size_t bytes = min_u64(unpacker->kept_bytes - unpacker->offset, BUFFER_BYTES);
    int rc = spill_read(&unpacker->kept, unpacker->buffer, bytes, unpacker->offset);

    if (rc)
        unpacker->fault = strerror(-rc);
    return rc ? 0 : bytes;
}

static void keep(struct unpacker *unpacker, size_t bytes)
{
    if (unpacker->offset == unpacker->kept_bytes && unpacker->offset < PIPE_KEPT_BYTES &&
        !spill_write(&unpacker->kept, unpacker->buffer, bytes, unpacker->offset))
        unpacker->kept_bytes += bytes;
    else
        spill_close(&unpacker->kept);
}

static size_t read_more(struct unpacker *unpacker)
{
    int got = gzread(unpacker->gz, unpacker->buffer, BUFFER_BYTES), status;
    const char *message = gzerror(unpacker->gz, &status);

    if (got > 0 && unpacker->is_pipe)
        keep(unpacker, (size_t)got);
    if (got > 0)
        return (size_t)got;
    if (status == Z_BUF_ERROR)
        unpacker->cut_off = true;
    else if (status == Z_DATA_ERROR)
        unpacker->fault = "the gzip data is damaged";
    else if (status != Z_OK) /* the message starts with the descriptor */
        unpacker->fault = textf("%s", strstr(message, ": ") ? strstr(message, ": ") + 2 : message);
    return 0;
}

static la_ssize_t feed_archive(struct archive *archive, void *context, const void **block)
{
    struct unpacker *unpacker = context;
    size_t bytes = unpacker->offset < unpacker->kept_bytes ? replay(unpacker) : read_more(unpacker);

    (void)archive;
    unpacker->offset += bytes;
    unpacker->input_ended = !bytes;
    *block = unpacker->buffer;
    return (la_ssize_t)bytes;
}

static void end_with(struct unpacker *unpacker, int status)
{
    const char *message = archive_error_string(unpacker->archive);

    unpacker->ended = true;
    if (status == ARCHIVE_EOF || unpacker->fault)
        return;
    if (unpacker->input_ended)
        unpacker->cut_off = true;
    else
        unpacker->fault = textf("the compressed data is damaged: %s", message ? message : "");
}

static void begin(struct unpacker *unpacker)
{
    struct archive *archive = unpacker->archive = archive_read_new();
    struct archive_entry *entry;
    int status;

    archive_read_support_filter_zstd(archive);
    archive_read_support_filter_xz(archive);
    archive_read_support_filter_lz4(archive);
    archive_read_support_filter_bzip2(archive);
    archive_read_support_format_raw(archive);
    archive_read_support_format_empty(archive);
    if ((status = archive_read_open(archive, unpacker, NULL, feed_archive, NULL)) ||
        (status = archive_read_next_header(archive, &entry)))
        end_with(unpacker, status);
}

void unpack_open(struct unpacker *unpacker, int fd)
{
    *unpacker = (struct unpacker){ .is_pipe = lseek(fd, 0, SEEK_CUR) < 0,
                                   .gz = gzdopen(fd, "rb"),
                                   .memory = g_malloc(BUFFER_BYTES + BUFFER_ALIGNMENT),
                                   .joint = g_byte_array_new() };
    unpacker->buffer = unpacker->memory + -(uintptr_t)unpacker->memory % BUFFER_ALIGNMENT;
    gzbuffer(unpacker->gz, BUFFER_BYTES / 4);
    begin(unpacker);
}

void unpack_close(struct unpacker *unpacker)
{
    if (!unpacker->buffer)
        return;
    archive_read_free(unpacker->archive);
    gzclose(unpacker->gz);
    spill_close(&unpacker->kept);
    g_byte_array_unref(unpacker->joint);
    g_free(unpacker->memory);
    *unpacker = (struct unpacker){ 0 };
}

bool unpack_can_rewind(const struct unpacker *unpacker)
{
    return !unpacker->is_pipe || unpacker->offset <= unpacker->kept_bytes;
}

void unpack_rewind(struct unpacker *unpacker)
{
    archive_read_free(unpacker->archive);
    if (!unpacker->is_pipe) {
        gzclearerr(unpacker->gz);
        gzrewind(unpacker->gz);
    }
    *unpacker = (struct unpacker){ .is_pipe = unpacker->is_pipe,
                                   .gz = unpacker->gz,
                                   .memory = unpacker->memory,
                                   .buffer = unpacker->buffer,
                                   .joint = unpacker->joint,
                                   .kept = unpacker->kept,
                                   .kept_bytes = unpacker->kept_bytes };
    begin(unpacker);
}

/* Returns how many bytes of a block are not yet handed over; 0 at the end. */
static size_t fetch(struct unpacker *unpacker)
{
    while (unpacker->rest == unpacker->rest_end && !unpacker->ended) {
        const void *block;
        la_int64_t offset;
        size_t bytes;
        int status = archive_read_data_block(unpacker->archive, &block, &bytes, &offset);

        if (status) {
            end_with(unpacker, status);
        } else {
            unpacker->rest = block;
            unpacker->rest_end = unpacker->rest + bytes;
        }
    }
    return (size_t)(unpacker->rest_end - unpacker->rest);
}

const uint8_t *unpack_join(struct unpacker *unpacker, size_t bytes)
{
    GByteArray *joint = unpacker->joint;
    guint left = (guint)(unpacker->end - unpacker->at);

    if (!left && fetch(unpacker) >= bytes) {
        unpacker->at = unpacker->rest;
        unpacker->end = unpacker->rest = unpacker->rest_end;
        g_byte_array_set_size(joint, 0);
        return unpacker->at;
    }
    if (joint->len)
        g_byte_array_remove_range(joint, 0, joint->len - left);
    else
        g_byte_array_append(joint, unpacker->at, left);
    for (size_t more; joint->len < bytes && (more = min_u64(fetch(unpacker), bytes - joint->len));
         unpacker->rest += more)
        g_byte_array_append(joint, unpacker->rest, (guint)more);
    unpacker->at = joint->data;
    unpacker->end = joint->len ? joint->data + joint->len : joint->data;
    return joint->len >= bytes ? joint->data : NULL;
}
