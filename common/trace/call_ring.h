/*
 * Between a traced thread and the writer. The thread makes the ring in a memfd, and hands that to
 * the abstract socket which the environment names. It never waits for the writer.
 */
#pragma once

#include <stdalign.h>
#include <stdatomic.h>

#include "common/trace/call_record.h"
#include "common/util/base.h"

#define CALL_SOCKET_VARIABLE "ANYTEST_TRACE_SOCKET"
#define CALL_TSC_VARIABLE "ANYTEST_TRACE_TSC" /* if set, ticks are the processor's */
#define CALL_RING_VERSION 1
#define CALL_RING_RECORDS (1U << 17)

struct call_ring {
    /* Fixed before it is handed over. */
    uint32_t version;
    uint64_t image; /* the same for the threads of a process, until it forks or execs */
    char program[64];

    /* Writer: the thread. Times and spans are in ticks. */
    alignas(64) _Atomic uint64_t head; /* releases the records before it */
    _Atomic uint64_t dropped;

    alignas(64) _Atomic uint64_t tail; /* writer: the writer */
    alignas(4096) struct record records[CALL_RING_RECORDS];
};

static inline uint64_t call_ticks(bool tsc)
{
#ifdef __x86_64__
    if (tsc)
        return __builtin_ia32_rdtsc();
#endif
    (void)tsc;
    return monotonic_ns();
}
