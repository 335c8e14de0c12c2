/* Merges the workers' logs and the stage's own into the one stream, in order of time. */
#include <rte_ring.h>

#include "common/shm/allowance.h"
#include "tx-engine/verbs/workers/pool.h"

static const struct record *peek(struct log_reader *reader)
{
    if (reader->at == reader->count) {
        reader->at = 0;
        reader->count = rte_ring_sc_dequeue_burst_elem(
            reader->ring, reader->records, sizeof(struct record), LOG_READER_RECORDS, NULL);
    }
    return reader->count ? &reader->records[reader->at] : NULL;
}

/* Only the stage's thread may count, so it does that for its workers. */
static void account_for(struct worker_pool *pool, const struct record *record)
{
    struct stage *stage = pool->stage;

    if (record->kind != RECORD_VERBS)
        return;
    if (record->opcode != VERBS_POSTED) {
        slot_count(stage->slot, record->syndrome ? COUNTER_VERBS_ERRORS : COUNTER_VERBS_COMPLETIONS,
                   1);
        return;
    }
    slot_count(stage->slot, COUNTER_VERBS_POSTS, 1);
    allowance_spend(stage->control, allowance_of_nic(record->port),
                    pool->wire_bytes[stage->control->plan.flows[record->flow].group],
                    record->time_ns);
}

static uint32_t record_run(struct worker_pool *pool, struct log_reader *reader, uint64_t until_ns)
{
    struct record *first = &reader->records[reader->at], *record = first;

    for (; record < reader->records + reader->count && record->time_ns <= until_ns; record++) {
        record->time_ns = pool->logged_ns = max_u64(pool->logged_ns, record->time_ns);
        if (reader != &pool->readers[pool->count])
            account_for(pool, record);
    }
    uint32_t count = (uint32_t)(record - first);

    recorder_put(&pool->stage->recorder, first, count);
    reader->at += count;
    return count;
}

static void count_drops(struct worker_pool *pool)
{
    uint64_t dropped = 0;

    for (uint32_t i = 0; i < pool->count; i++)
        dropped += pool->workers[i]->dropped;
    slot_count(pool->stage->slot, COUNTER_RECORD_DROPS, dropped - pool->dropped);
    pool->dropped = dropped;
}

static uint32_t merge(struct worker_pool *pool, uint64_t until_ns)
{
    struct log_reader *live[ARRAY_SIZE(pool->readers)];
    uint32_t count = 0, merged = 0;

    for (uint32_t i = 0; i <= pool->count; i++)
        if (peek(&pool->readers[i]))
            live[count++] = &pool->readers[i];
    count_drops(pool);
    for (;;) {
        struct log_reader *earliest = NULL;
        uint64_t earliest_ns = TIME_NEVER, others_ns = TIME_NEVER;

        for (uint32_t i = 0; i < count; i++) {
            const struct record *head = peek(live[i]);
            uint64_t time_ns = head ? head->time_ns : TIME_NEVER;

            others_ns = min_u64(others_ns, max_u64(time_ns, earliest_ns));
            if (time_ns < earliest_ns) {
                earliest = live[i];
                earliest_ns = time_ns;
            }
        }
        if (!earliest || earliest_ns > until_ns)
            return merged;
        merged += record_run(pool, earliest, min_u64(others_ns, until_ns));
    }
}

uint32_t worker_pool_log_release(struct worker_pool *pool, uint64_t time_ns)
{
    /* Acquires what each worker logged before it moved its horizon. */
    for (uint32_t i = 0; i < pool->count; i++)
        time_ns = min_u64(time_ns, pool->workers[i]->horizon_ns);
    return merge(pool, time_ns);
}

void worker_pool_log_flush(struct worker_pool *pool)
{
    merge(pool, TIME_NEVER);
}

void worker_pool_log_rewind(struct rte_ring *log)
{
    if (rte_ring_empty(log))
        rte_ring_reset(log);
}

void worker_pool_log(struct worker_pool *pool, const struct record *record)
{
    struct log_reader *own = &pool->readers[pool->count];
    struct record copy = *record;

    worker_pool_log_rewind(own->ring);
    /* A worker that stalls this long finds its records timed where the stream has got to. */
    while (rte_ring_sp_enqueue_elem(own->ring, &copy, sizeof(copy)))
        merge(pool, peek(own)->time_ns);
}
