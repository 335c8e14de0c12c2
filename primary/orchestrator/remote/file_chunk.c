#include "primary/orchestrator/remote/file_chunk.h"

#include <errno.h>
#include <isa-l/igzip_lib.h>
#include <stdlib.h>
#include <string.h>

#include "common/trace/record.h"

#define PACKED_MAX (PARCEL_BYTES_MAX + 4096) /* what does not shrink is stored, with headers */
#define DIGIT_BITS 6

static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

struct workspace {
    struct isal_zstream deflater;
    struct inflate_state inflater;
    uint8_t shuffled[PARCEL_BYTES_MAX], packed[PACKED_MAX];
    char text[PACKED_MAX / 3 * 4 + 4];
};

/* The same byte of successive records seldom changes, so columns shrink more than rows do. */
static void transpose(const uint8_t *from, uint8_t *to, size_t rows, size_t columns, size_t count)
{
    for (size_t row = 0; row < rows; row++)
        for (size_t column = 0; column < columns; column++)
            to[column * rows + row] = from[row * columns + column];
    memcpy(to + rows * columns, from + rows * columns, count - rows * columns);
}

static size_t encode(const uint8_t *bytes, size_t count, char *text)
{
    size_t length = 0;
    unsigned held = 0, bits = 0;

    for (size_t i = 0; i < count; i++) {
        held = held << 8 | bytes[i];
        for (bits += 8; bits >= DIGIT_BITS; bits -= DIGIT_BITS)
            text[length++] = digits[held >> (bits - DIGIT_BITS) & 63];
    }
    if (bits)
        text[length++] = digits[held << (DIGIT_BITS - bits) & 63];
    return length;
}

/* A wrong digit is left for gzip's checksum to find. */
static size_t decode(const char *text, uint8_t bytes[PACKED_MAX])
{
    uint8_t values[UINT8_MAX + 1] = { 0 };
    unsigned held = 0, bits = 0;
    size_t count = 0;

    for (uint8_t i = 0; digits[i]; i++)
        values[(uint8_t)digits[i]] = i;
    for (; *text && count < PACKED_MAX; text++) {
        held = held << DIGIT_BITS | values[(uint8_t)*text];
        if ((bits += DIGIT_BITS) >= 8)
            bytes[count++] = (uint8_t)(held >> (bits -= 8));
    }
    return count;
}

json_t *parcel_pack(const uint8_t *bytes, size_t count)
{
    struct workspace *work = malloc(sizeof(*work));
    json_t *text = NULL;

    if (!work)
        return NULL;
    struct isal_zstream *stream = &work->deflater;

    transpose(bytes, work->shuffled, count / sizeof(struct record), sizeof(struct record), count);
    isal_deflate_stateless_init(stream);
    stream->level = 1;
    stream->gzip_flag = IGZIP_GZIP;
    stream->end_of_stream = 1;
    stream->next_in = work->shuffled;
    stream->avail_in = (uint32_t)count;
    stream->next_out = work->packed;
    stream->avail_out = PACKED_MAX;
    if (isal_deflate_stateless(stream) == COMP_OK)
        text =
            json_stringn_nocheck(work->text, encode(work->packed, stream->total_out, work->text));
    free(work);
    return text;
}

ssize_t parcel_unpack(const char *text, uint8_t bytes[PARCEL_BYTES_MAX])
{
    struct workspace *work = malloc(sizeof(*work));
    ssize_t count = -EBADMSG;

    if (!work)
        return -ENOMEM;
    struct inflate_state *stream = &work->inflater;

    isal_inflate_init(stream);
    stream->crc_flag = ISAL_GZIP;
    stream->next_in = work->packed;
    stream->avail_in = (uint32_t)decode(text, work->packed);
    stream->next_out = work->shuffled;
    stream->avail_out = PARCEL_BYTES_MAX;
    if (isal_inflate(stream) == ISAL_DECOMP_OK && stream->block_state == ISAL_BLOCK_FINISH) {
        count = stream->total_out;
        transpose(work->shuffled, bytes, sizeof(struct record),
                  stream->total_out / sizeof(struct record), stream->total_out);
    }
    free(work);
    return count;
}
