/* A traced thread's end of its ring. Nothing here blocks, prints or changes errno. */
#pragma once

#include "common/trace/call_ring.h"

struct thread {
    struct call_ring *ring;
    uint64_t head, limit; /* there is room up to the latter */
    uint64_t reported;    /* drops that a gap record stands for */
    uint64_t last_ticks;  /* of its latest post or completion */
    uint64_t waiting_since;
    const void *empty_cq; /* the first that it has found empty since then */
    bool unheard;         /* no writer took its ring */
};

extern __thread struct thread this_thread __attribute__((tls_model("initial-exec")));
extern bool ticks_are_tsc;

static inline uint64_t ticks(void)
{
    return call_ticks(ticks_are_tsc);
}

/* For a ring that is absent or looks full. Descriptions of QPs may use a reserve. */
struct record *thread_find_room(bool reserve);

/* The next record, which thread_publish() shows to the writer; or NULL, and a drop is counted. */
static inline struct record *thread_record(void)
{
    struct thread *thread = &this_thread;

    if (__builtin_expect(thread->head >= thread->limit, false))
        return thread_find_room(false);
    return &thread->ring->records[thread->head++ % CALL_RING_RECORDS];
}

static inline void thread_publish(void)
{
    if (this_thread.ring)
        atomic_store_explicit(&this_thread.ring->head, this_thread.head, memory_order_release);
}

static inline void thread_put(struct record *place, struct record record)
{
    if (place)
        *place = record;
}

/* A post or a completion ends a wait. Returns how long that was. */
static inline uint64_t thread_end_wait(uint64_t now)
{
    uint64_t since = this_thread.waiting_since;

    this_thread.last_ticks = now;
    this_thread.waiting_since = 0;
    this_thread.empty_cq = NULL;
    return since && since < now ? now - since : 0;
}

/*
 * A post call has returned. Completes and publishes the records that were made for it.
 * Those after the first `taken` were refused with `status`.
 */
static inline void thread_time_posts(uint64_t began, uint64_t taken, int status)
{
    const struct call_ring *ring = this_thread.ring;
    uint64_t now = ticks();
    uint64_t count =
        ring ? this_thread.head - atomic_load_explicit(&ring->head, memory_order_relaxed) : 0;

    for (uint64_t i = 0; i < count; i++) {
        struct record *post =
            &this_thread.ring->records[(this_thread.head - count + i) % CALL_RING_RECORDS];

        if (post->kind != CALL_POST)
            continue;
        post->time_ns = began;
        post->aux = now - began;
        if (status && i >= taken)
            post->syndrome = (uint8_t)(status < 0 ? -status : status);
    }
    thread_end_wait(now);
    thread_publish();
}

/* One empty poll only ends the draining of a CQ. A second of the same CQ begins a wait. */
static inline void thread_found_nothing(const void *cq)
{
    if (!this_thread.empty_cq)
        this_thread.empty_cq = cq;
    else if (!this_thread.waiting_since && this_thread.empty_cq == cq)
        this_thread.waiting_since = ticks();
}

/* Enough of a work request's id to pair it with its completion. */
static inline uint16_t id_hash(uint64_t id)
{
    return (uint16_t)(id * UINT64_C(0x9e3779b97f4a7c15) >> 48);
}
