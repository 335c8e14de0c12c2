#include "common/protocol/file_chunk.h"

#include <errno.h>
#include <glib.h>
#include <isa-l/igzip_lib.h>

#include "common/trace/record.h"

/* What does not shrink is stored as it is, with headers. */
#define PACKED_MAX (FILE_CHUNK_BYTES_MAX + 4096)

static uint8_t transposed[FILE_CHUNK_BYTES_MAX];

/* The same byte of successive records seldom changes, so columns shrink more than rows do. */
static void transpose(const uint8_t *from, uint8_t *to, size_t rows, size_t columns, size_t count)
{
    for (size_t row = 0; row < rows; row++)
        for (size_t column = 0; column < columns; column++)
            to[column * rows + row] = from[row * columns + column];
    memcpy(to + rows * columns, from + rows * columns, count - rows * columns);
}

char *file_chunk_pack(const uint8_t *bytes, size_t count)
{
    static struct isal_zstream stream;
    static uint8_t packed[PACKED_MAX];

    transpose(bytes, transposed, count / sizeof(struct record), sizeof(struct record), count);
    isal_deflate_stateless_init(&stream);
    stream.level = 1;
    stream.gzip_flag = IGZIP_GZIP;
    stream.end_of_stream = 1;
    stream.next_in = transposed;
    stream.avail_in = (uint32_t)count;
    stream.next_out = packed;
    stream.avail_out = PACKED_MAX;
    isal_deflate_stateless(&stream); /* the receiver would notice a failure */
    return g_base64_encode(packed, stream.total_out);
}

ssize_t file_chunk_unpack(const char *text, uint8_t bytes[FILE_CHUNK_BYTES_MAX])
{
    gsize packed_bytes;
    static struct inflate_state stream;
    g_autofree uint8_t *packed = g_base64_decode(text, &packed_bytes);

    isal_inflate_init(&stream);
    stream.crc_flag = ISAL_GZIP;
    stream.next_in = packed;
    stream.avail_in = (uint32_t)packed_bytes;
    stream.next_out = transposed;
    stream.avail_out = FILE_CHUNK_BYTES_MAX;
    if (isal_inflate(&stream) != ISAL_DECOMP_OK || stream.block_state != ISAL_BLOCK_FINISH)
        return -EBADMSG;
    transpose(transposed, bytes, sizeof(struct record), stream.total_out / sizeof(struct record),
              stream.total_out);
    return stream.total_out;
}
