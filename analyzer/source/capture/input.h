/* The frames of a pcap or pcapng file, gzipped or not. The only user of libpcap and zlib here. */
#pragma once

#include "analyzer/source/capture/decap.h"
#include "common/util/error.h"

struct capture_input;

enum input_status {
    INPUT_FRAME,
    INPUT_END,
    INPUT_CUT_OFF,    /* the file ends inside a frame */
    INPUT_UNREADABLE, /* capture_input_fault() says why */
};

/* `path` is "-" for standard input. Refuses a link type that decap_frame() cannot read. */
int capture_input_open(const char *path, struct capture_input **input, struct error *err);
void capture_input_close(struct capture_input *input);

/* The frame's bytes last until it returns. `time_ns` counts from the epoch. */
typedef void frame_taker(void *context, const struct captured_frame *frame, uint64_t time_ns);

/* Hands over from one to `most` frames, unless the file ends first. */
enum input_status capture_input_read(struct capture_input *input, int most, frame_taker *take,
                                     void *context);

const char *capture_input_fault(struct capture_input *input);
const char *capture_input_link_name(const struct capture_input *input);

/* Whether `anytest run --pcap` wrote the file. */
bool capture_input_is_from_tester(const struct capture_input *input);
