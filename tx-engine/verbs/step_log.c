#include "tx-engine/verbs/step_log.h"

#include "tx-engine/verbs/workers/pool.h"

/* A completion that a full ring delayed is recorded at the time that the stream has reached. */
static void put(struct step_log *log, struct record record)
{
    log->last_ns = max_u64(log->last_ns, record.time_ns);
    record.time_ns = log->last_ns;
    if (log->pool)
        worker_pool_log(log->pool, &record);
    else
        recorder_put(log->recorder, &record, 1);
}

static void release_oldest(struct step_log *log)
{
    put(log, log->held[log->first]);
    /* An empty ring starts over, so that its far pages stay untouched. */
    log->first = --log->count ? (log->first + 1) % STEP_LOG_HELD : 0;
}

void step_log_release(struct step_log *log, uint64_t time_ns)
{
    while (log->count && log->held[log->first].time_ns <= time_ns)
        release_oldest(log);
}

void step_log_post(struct step_log *log, const struct record *record)
{
    if (log->count == STEP_LOG_HELD)
        release_oldest(log);
    log->held[(log->first + log->count++) % STEP_LOG_HELD] = *record;
}

void step_log_completion(struct step_log *log, const struct record *record)
{
    step_log_release(log, record->time_ns);
    put(log, *record);
}
