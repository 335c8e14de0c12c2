/* Merges the workers' logs and the stage's own into the one stream, in order of time. */
#include <rte_ring.h>

#include "common/shm/allowance.h"
#include "tx-engine/verbs/crew.h"

static const struct record *peek(struct crew_lane *lane)
{
    if (lane->at == lane->count) {
        lane->at = 0;
        lane->count = rte_ring_sc_dequeue_burst_elem(
            lane->ring, lane->records, sizeof(struct record), CREW_LANE_RECORDS, NULL);
    }
    return lane->count ? &lane->records[lane->at] : NULL;
}

/* Only the stage's thread may count, so it does that for its workers. */
static void account_for(struct crew *crew, const struct record *record)
{
    struct stage *stage = crew->stage;

    if (record->kind != RECORD_VERBS)
        return;
    if (record->opcode != VERBS_POSTED) {
        slot_count(stage->slot, record->syndrome ? COUNTER_VERBS_ERRORS : COUNTER_VERBS_COMPLETIONS,
                   1);
        return;
    }
    slot_count(stage->slot, COUNTER_VERBS_POSTS, 1);
    allowance_spend(stage->control, allowance_of_nic(record->port),
                    crew->wire_bytes[stage->control->plan.flows[record->flow].group],
                    record->time_ns);
}

static uint32_t record_run(struct crew *crew, struct crew_lane *lane, uint64_t until_ns)
{
    struct record *first = &lane->records[lane->at], *record = first;

    for (; record < lane->records + lane->count && record->time_ns <= until_ns; record++) {
        record->time_ns = crew->logged_ns = max_u64(crew->logged_ns, record->time_ns);
        if (lane != &crew->lanes[crew->count])
            account_for(crew, record);
    }
    uint32_t count = (uint32_t)(record - first);

    recorder_put(&crew->stage->recorder, first, count);
    lane->at += count;
    return count;
}

static void count_drops(struct crew *crew)
{
    uint64_t dropped = 0;

    for (uint32_t i = 0; i < crew->count; i++)
        dropped += crew->workers[i]->dropped;
    slot_count(crew->stage->slot, COUNTER_RECORD_DROPS, dropped - crew->dropped);
    crew->dropped = dropped;
}

static uint32_t merge(struct crew *crew, uint64_t until_ns)
{
    struct crew_lane *live[ARRAY_SIZE(crew->lanes)];
    uint32_t count = 0, merged = 0;

    for (uint32_t i = 0; i <= crew->count; i++)
        if (peek(&crew->lanes[i]))
            live[count++] = &crew->lanes[i];
    count_drops(crew);
    for (;;) {
        struct crew_lane *earliest = NULL;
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
        merged += record_run(crew, earliest, min_u64(others_ns, until_ns));
    }
}

uint32_t crew_log_release(struct crew *crew, uint64_t time_ns)
{
    /* Acquires what each worker logged before it moved its horizon. */
    for (uint32_t i = 0; i < crew->count; i++)
        time_ns = min_u64(time_ns, crew->workers[i]->horizon_ns);
    return merge(crew, time_ns);
}

void crew_log_flush(struct crew *crew)
{
    merge(crew, TIME_NEVER);
}

void crew_log_rewind(struct rte_ring *log)
{
    if (rte_ring_empty(log))
        rte_ring_reset(log);
}

void crew_log(struct crew *crew, const struct record *record)
{
    struct crew_lane *own = &crew->lanes[crew->count];
    struct record copy = *record;

    crew_log_rewind(own->ring);
    /* A worker that stalls this long finds its records timed where the stream has got to. */
    while (rte_ring_sp_enqueue_elem(own->ring, &copy, sizeof(copy)))
        merge(crew, peek(own)->time_ns);
}
