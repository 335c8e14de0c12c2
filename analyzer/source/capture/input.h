/* The frames of a pcap or pcapng file, gzipped or not. libpcap reads them all. */
#pragma once

#include <pcap/pcap.h>
#include <zlib.h>

#include "analyzer/source/capture/decap.h"
#include "common/util/error.h"

/* zlib reads straight into a buffer that is at least twice its own, and this one stays in cache. */
#define INPUT_BUFFER_BYTES (128U * 1024)

struct capture_input {
    enum capture_link link;
    const char *link_name;
    uint32_t snap_bytes;
    bool from_tester;  /* `anytest run --pcap` wrote the file */
    const char *fault; /* after INPUT_UNREADABLE */
    /* Private: */
    gzFile gz; /* passes through what is not gzip */
    pcap_t *pcap;
    bool any_bytes;
    char buffer[INPUT_BUFFER_BYTES];
};

enum input_status {
    INPUT_FRAME,
    INPUT_END,
    INPUT_CUT_OFF, /* the file ends inside a frame */
    INPUT_UNREADABLE,
};

/* `input` starts zeroed, and is closed even after a failure. `path` is "-" for standard input. */
int capture_input_open(struct capture_input *input, const char *path, struct error *err);
void capture_input_close(struct capture_input *input);

/* Hands over from one to `most` frames, with times in nanoseconds, unless the file ends first. */
enum input_status capture_input_read(struct capture_input *input, int most, pcap_handler take,
                                     u_char *context);
