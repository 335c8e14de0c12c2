/* A traced thread's end of its ring. Nothing here blocks, prints or changes errno. */
#pragma once

#include "common/trace/call_ring.h"

#define WAIT_UNSEEN_FACTOR 8
#define SPIN_POLLS 256U /* a thread that stays away after so many has lost its core */

struct thread {
    struct call_ring *ring;
    uint64_t head, limit; /* there is room up to the latter */
    uint64_t reported;    /* drops that a gap record stands for */
    uint64_t last_ticks;  /* of its latest post or completion */
    uint64_t waiting_since;
    /* Of the polls that have found nothing since then: */
    uint64_t empty_polls, first_empty, last_empty;
    const void *first_cq, *later_cq;
    bool armed;   /* it has asked for a CQ's event, and so may sleep */
    bool unheard; /* no writer took its ring */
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

/*
 * A post or a completion ends a wait. Returns how long that was. A thread that stayed away far
 * longer than it had been polling went to do something else, and waited only until its last poll.
 */
static inline uint64_t thread_end_wait(uint64_t now)
{
    struct thread *thread = &this_thread;
    uint64_t since = thread->waiting_since, last = thread->last_empty;
    bool left = since && !thread->armed && thread->empty_polls < SPIN_POLLS &&
                now - last > WAIT_UNSEEN_FACTOR * (last - thread->first_empty);

    thread->last_ticks = now;
    thread->waiting_since = thread->empty_polls = 0;
    thread->armed = false;
    return since && since < now ? (left ? last : now) - since : 0;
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
    if (!status || taken) /* one that finds its queue full is still waiting */
        thread_end_wait(now);
    thread_publish();
}

/*
 * One empty poll only ends the draining of a CQ. A second of the same CQ begins a wait. The first
 * CQ may lie outside the round that the thread spins on, so each 2^n-th is remembered too.
 */
static inline void thread_found_nothing(const void *cq)
{
    struct thread *thread = &this_thread;
    uint64_t before = thread->empty_polls++;

    thread->last_empty = ticks();
    if (thread->waiting_since)
        return;
    if (!before) {
        thread->first_empty = thread->last_empty;
        thread->first_cq = cq;
    } else if (cq == thread->first_cq || cq == thread->later_cq) {
        thread->waiting_since = thread->last_empty;
    }
    if (!(before & (before - 1)))
        thread->later_cq = cq;
}

/* Enough of a work request's id to pair it with its completion. */
static inline uint16_t id_hash(uint64_t id)
{
    return (uint16_t)(id * UINT64_C(0x9e3779b97f4a7c15) >> 48);
}
