/* The bytes of a file or a pipe, decompressed. They are handed over in place, where that can be. */
#pragma once

#include <glib.h>
#include <zlib.h>

#include "analyzer/spool/spill.h"

/* A pipe can be read a second time until it has given this much. */
#define PIPE_KEPT_BYTES (UINT64_C(64) << 20)

struct unpacker {
    const uint8_t *at, *end; /* at hand; the caller moves `at` over what it has used */
    const char *fault;       /* why no more bytes come, unless the input merely ended */
    bool cut_off;            /* it ended inside compressed data */
    /* Private: */
    gzFile gz;
    struct archive *archive;
    uint8_t *memory, *buffer;       /* the latter lies in the former */
    GByteArray *joint;              /* a piece that straddles two blocks */
    const uint8_t *rest, *rest_end; /* of the block that `joint` reaches into */
    bool is_pipe, input_ended, ended;
    struct spill kept; /* a pipe's first bytes */
    uint64_t kept_bytes, offset;
};

/* Takes the descriptor. A failure shows as `fault`, and as an end of the bytes. */
void unpack_open(struct unpacker *unpacker, int fd);
void unpack_close(struct unpacker *unpacker);

bool unpack_can_rewind(const struct unpacker *unpacker);
void unpack_rewind(struct unpacker *unpacker);

const uint8_t *unpack_join(struct unpacker *unpacker, size_t bytes);

static inline size_t unpack_at_hand(const struct unpacker *unpacker)
{
    return (size_t)(unpacker->end - unpacker->at);
}

/* The next bytes in one piece, valid until the next call. NULL if fewer are left. */
static inline const uint8_t *unpack_peek(struct unpacker *unpacker, size_t bytes)
{
    return unpack_at_hand(unpacker) >= bytes ? unpacker->at : unpack_join(unpacker, bytes);
}
