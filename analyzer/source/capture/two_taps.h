/*
 * Makes one capture of what two taps saw, in two files or merged into one: each frame once, on one
 * clock. All frames are gathered first, in temporary files.
 */
#pragma once

#include "analyzer/source/capture/pairing.h"
#include "analyzer/source/capture/reader.h"

struct two_taps;

struct two_taps *two_taps_new(void);
void two_taps_free(struct two_taps *all);

/* The record's flow is its direction's number. `packet`, in `frame`, is NULL for a pause. */
void two_taps_add(struct two_taps *all, const struct record *record,
                  const struct stamped_frame *stamped, uint32_t place,
                  const struct captured_frame *frame, const struct roce_packet *packet);

/* After the last frame. Sets notes->taps if there were two, and adds the sights that it left out.
 */
int two_taps_resolve(struct two_taps *all, struct pairing *pairing, uint64_t resolution_ns,
                     struct capture_notes *notes, uint64_t *copies, struct error *err);

/* The next record, timed from the epoch. Returns 1, 0 after the last, or a negative errno. */
int two_taps_next(struct two_taps *all, struct record *record, struct error *err);
