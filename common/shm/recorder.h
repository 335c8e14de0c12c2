/* A producer's end of its record ring. One thread uses it. */
#pragma once

#include "common/trace/record.h"

struct stage;

struct recorder {
    struct stage *stage;
    struct binner *binner;     /* in summary mode */
    uint64_t unreported_drops; /* since the last gap record */
    uint64_t first_drop_ns;
};

/* Before each trial, once its plan is there. */
void recorder_begin(struct recorder *recorder);
void recorder_close(struct recorder *recorder);

/* Records must come in order of time. A full ring stalls virtual time; the wall clock drops. */
void recorder_put(struct recorder *recorder, const struct record *records, uint32_t count);

/*
 * The same for sound frames of the plan's flows, all sent or all received, `bytes` on the wire:
 * with one peer it need not look at each.
 */
void recorder_put_plain(struct recorder *recorder, const struct record *records, uint32_t count,
                        uint64_t bytes);

/* At the end of a trial: puts whatever is still held back. */
void recorder_flush(struct recorder *recorder);
