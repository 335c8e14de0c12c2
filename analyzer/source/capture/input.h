/* The frames of one capture file or of several, in order of their timestamps. */
#pragma once

#include "analyzer/source/capture/reader.h"
#include "analyzer/source/capture/taps/place.h"
#include "common/util/error.h"

struct capture_file {
    struct capture_file *next;
    const char *path;
    uint32_t number; /* its place among the paths given, from 0 */
    struct reader reader;
    struct stamped_frame stamped; /* its first frame, until that is given */
    /* Private: */
    struct unpacker unpacker;
    bool reopens; /* so it is closed while it waits for its turn */
    bool waits;
};

struct capture_input {
    struct capture_file **files; /* by their first timestamps, and linked in that order */
    size_t count;
    bool from_tester; /* `anytest run --pcap` wrote one of them */
    /* Private: */
    size_t begun;
    GPtrArray *open;
    struct capture_file *current;
    uint64_t horizon_ns; /* until then, no other file has a frame */
};

/* `input` starts zeroed, and is closed even after a failure. A path is "-" for standard input. */
int capture_input_open(struct capture_input *input, const char *const *paths, size_t count,
                       struct error *err);
void capture_input_close(struct capture_input *input);

/* False, with nothing changed, if a pipe has given too much to be read again. */
bool capture_input_rewind(struct capture_input *input);

/*
 * Gives the next frames, which are all of the file `*from` and valid until the next call. Returns
 * how many: at least one, or 0 at the end of all. Only the first can be of a new interface.
 */
size_t capture_input_next(struct capture_input *input, const struct capture_file **from,
                          struct stamped_frame *frames, size_t most);

/* "native InfiniBand", or "link type N". */
const char *capture_foreign_link(const struct reader *reader);
