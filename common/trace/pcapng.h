/*
 * The pcapng files that we write, and read back to merge or shorten them. They are handled by hand,
 * because libpcap neither writes pcapng nor tells a reader each frame's interface and direction.
 */
#pragma once

#include <stdio.h>

#include "common/util/base.h"

#define PCAPNG_RUN_FILE "frames.pcapng"
#define PCAPNG_SPOOL_FORMAT "%s/%s.%u.frames" /* the streams' folder, a stream, a trial */
#define PCAPNG_FRAME_MAX 16384U

struct pcapng_frame {
    uint64_t time_ns;
    uint32_t interface;
    uint32_t frame_bytes, captured_bytes; /* the latter at most PCAPNG_FRAME_MAX */
    bool sent;
    const uint8_t *bytes;
};

/* The caller checks the stream. The first two return the bytes that they added. */
size_t pcapng_put_section(FILE *out, const char *comment);
size_t pcapng_put_interface(FILE *out, const char *host, const char *port);
void pcapng_put_frame(FILE *out, const struct pcapng_frame *frame);

/* The room that a frame takes in a file. */
uint32_t pcapng_frame_size(const struct pcapng_frame *frame);

/*
 * The next frame that pcapng_put_frame() wrote on a machine of this byte order. Returns 1, 0 at the
 * end, or -EBADMSG where the file is cut off or was written otherwise.
 */
int pcapng_get_frame(FILE *in, struct pcapng_frame *frame, uint8_t bytes[PCAPNG_FRAME_MAX]);
