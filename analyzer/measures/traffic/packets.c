/* Counts the frames that were on the wire, and what the responder made of them. */
#include <inttypes.h>
#include <stdio.h>

#include "analyzer/core/measure.h"
#include "analyzer/measures/transport/psn_set.h"
#include "analyzer/source/record_run.h"
#include "common/plan/plan.h"
#include "common/roce/psn.h"
#include "common/trace/bin.h"

struct requester {
    struct psn_set used;
    uint64_t acknowledged;
    bool both_ends_ours; /* so each frame has a sent record, and perhaps a received one too */
};

struct packets {
    struct channel_table requesters;
    bool any_seen_twice; /* some flow of the trial has both_ends_ours */
    uint64_t by_opcode[256];
    uint64_t icrc_bad, icrc_checked, ce, nak, rnr_nak, retransmitted, acknowledged;
    uint64_t memory_good_bytes, memory_bad_bytes;
};

static int packets_begin(void *state, const struct source_trial *trial)
{
    struct packets *packets = state;
    int rc = channel_table_fit(&packets->requesters, trial, sizeof(struct requester));
    struct requester *requesters = packets->requesters.rows;

    packets->any_seen_twice = false;
    for (size_t i = 0; !rc && trial->plan && i < trial->flow_count * 2; i++) {
        const struct plan_end *ends = trial->plan->flows[i / 2].end;

        requesters[i].both_ends_ours = ends[0].emulated && ends[1].emulated;
        packets->any_seen_twice |= requesters[i].both_ends_ours;
    }
    return rc;
}

static void acknowledge(struct requester *requester, const struct record *reply)
{
    const struct psn_set *used = &requester->used;
    /* A NAK names the first packet that is not acknowledged. */
    int64_t last = psn_set_position(used, reply->psn) - !roce_syndrome_is_ack(reply->syndrome);

    if (last > used->highest)
        last = used->highest;
    if (used->started && last >= used->first)
        requester->acknowledged =
            max_u64(requester->acknowledged, (uint64_t)(last - used->first) + 1);
}

/* A reply may come before the bin of the packets that it answers, so it is taken at its word. */
static void acknowledge_unseen(struct requester *requester, uint32_t first_psn,
                               const struct record *reply)
{
    int32_t more = psn_diff(reply->psn, psn_add(first_psn, requester->acknowledged)) +
                   roce_syndrome_is_ack(reply->syndrome);

    requester->acknowledged += more > 0 ? (uint64_t)more : 0;
}

static void count_reply(struct packets *packets, const struct source_trial *trial,
                        const struct record *reply)
{
    struct requester *requesters = packets->requesters.rows;

    packets->nak += roce_syndrome_is_nak(reply->syndrome);
    packets->rnr_nak += roce_syndrome_is_rnr(reply->syndrome);
    if (reply->flow == FLOW_NONE)
        return;
    if (trial->evidence & EVIDENCE_BINS)
        acknowledge_unseen(&requesters[record_channel(reply) ^ 1],
                           trial->flows[reply->flow].first_psn, reply);
    else
        acknowledge(&requesters[record_channel(reply) ^ 1], reply);
}

/* The path may mark or damage a frame, so these come from the last sight of it. */
static inline void count_condition(struct packets *packets, const struct record *record,
                                   uint64_t frames)
{
    packets->ce += frames * record_is_ce(record);
    if (record->flags & (RECORD_ICRC_GOOD | RECORD_ICRC_BAD)) {
        packets->icrc_checked += frames;
        packets->icrc_bad += record->flags & RECORD_ICRC_BAD ? frames : 0;
    }
}

static inline int count_request(struct packets *packets, struct requester *requester, uint32_t psn)
{
    if (psn_set_extend(&requester->used, psn, 1))
        return 0;
    int repeated = psn_set_add_unordered(&requester->used, psn);

    packets->retransmitted += repeated > 0;
    return repeated < 0 ? repeated : 0;
}

static inline int take_record(void *state, const struct source_trial *trial,
                              const struct record *record)
{
    struct packets *packets = state;
    struct requester *requesters = packets->requesters.rows;
    bool known = record->flow != FLOW_NONE;
    bool request = roce_is(record->opcode, ROCE_IS_RC | ROCE_IS_REQUEST);
    bool twice =
        packets->any_seen_twice && known && requesters[record_channel(record)].both_ends_ours;
    uint64_t frames = record_packets(record);

    if (!record_holds_frames(record))
        return 0;
    if (!twice || record_was_received(record))
        count_condition(packets, record, frames);
    if (twice && record_was_received(record))
        return 0;
    packets->by_opcode[record->opcode] += frames;
    if (record->kind == RECORD_BIN)
        packets->retransmitted += request && bin_is(record, BIN_REPEATED) ? frames : 0;
    else if (known && request)
        return count_request(packets, &requesters[record_channel(record)], record->psn);
    else if (roce_is(record->opcode, ROCE_HAS_AETH))
        count_reply(packets, trial, record);
    return 0;
}

static inline int take_record_run(void *state, const struct source_trial *trial,
                                  const struct record_run *record_run)
{
    struct packets *packets = state;
    const struct record *record = record_run->first, *last = record_run_last(record_run);
    struct requester *side =
        (struct requester *)packets->requesters.rows + record_channel(record) % 2;
    int rc = 0;

    (void)trial;
    if (packets->any_seen_twice)
        return RECORD_RUN_DECLINED;
    count_condition(packets, record, record_run->count);
    packets->by_opcode[record->opcode] += record_run->count;
    if (!roce_is(record->opcode, ROCE_IS_RC | ROCE_IS_REQUEST) ||
        (record_run->in_sequence &&
         psn_set_extend(&side[2 * (size_t)record->flow].used, record->psn, record_run->count)))
        return 0;
    for (; !rc && record <= last; record++)
        rc = count_request(packets, &side[2 * (size_t)record->flow], record->psn);
    return rc;
}

static int packets_records(void *state, const struct source_trial *trial,
                           const struct record *records, size_t count)
{
    struct packets *packets = state;
    int rc = channel_table_fit(&packets->requesters, trial, sizeof(struct requester));

    return rc ? rc : record_runs_walk(state, trial, records, count, take_record, take_record_run);
}

static void packets_close(void *state)
{
    struct packets *packets = state;
    struct requester *requesters = packets->requesters.rows;

    for (size_t i = 0; i < packets->requesters.count; i++)
        psn_set_free(&requesters[i].used);
    channel_table_clear(&packets->requesters);
}

static json_t *counts_json(const struct packets *packets)
{
    uint64_t frames = 0;

    for (size_t i = 0; i < ARRAY_SIZE(packets->by_opcode); i++)
        frames += packets->by_opcode[i];
    return json_pack("{sI sI sI sI sI sI sI}", "roce", (json_int_t)frames, "icrc_bad",
                     (json_int_t)packets->icrc_bad, "ce", (json_int_t)packets->ce, "cnp",
                     (json_int_t)packets->by_opcode[ROCE_CNP], "nak", (json_int_t)packets->nak,
                     "rnr_nak", (json_int_t)packets->rnr_nak, "retransmitted",
                     (json_int_t)packets->retransmitted);
}

/* The run's section holds the totals up to the trial before. */
static void report_trial(const struct packets *packets, struct result *result)
{
    json_t *totals = counts_json(packets), *own = json_object(), *total;
    const char *name;

    json_object_foreach (totals, name, total) {
        uint64_t before = member_count(json_object_get(result->sections, "packets"), name);

        json_object_set_new(own, name,
                            json_integer(json_integer_value(total) - (json_int_t)before));
    }
    result->current->packets = arena_json(own);
    result_section(result, "packets", totals);
}

static int packets_end(void *state, const struct source_trial *trial, struct result *result)
{
    struct packets *packets = state;
    const struct requester *requesters = packets->requesters.rows;

    report_trial(packets, result);
    for (size_t i = 0; i < packets->requesters.count; i++)
        packets->acknowledged += requesters[i].acknowledged;
    packets->memory_good_bytes += member_count(trial->counters, "memory_good_bytes");
    packets->memory_bad_bytes += member_count(trial->counters, "memory_bad_bytes");
    packets_close(packets);
    return 0;
}

static json_t *report_opcodes(const struct packets *packets, struct result *result)
{
    json_t *counts = json_object();
    json_t *rows =
        result_table(result, "Frames by opcode",
                     json_pack("[[ss][ss][ss]]", "Opcode", "", "Name", "", "Frames", ""));

    for (unsigned opcode = 0; opcode < ARRAY_SIZE(packets->by_opcode); opcode++) {
        json_int_t count = (json_int_t)packets->by_opcode[opcode];
        const char *name = roce_opcodes[opcode].name;
        char key[8];

        if (!count)
            continue;
        snprintf(key, sizeof(key), "0x%02x", opcode);
        json_object_set_new(counts, key, json_integer(count));
        json_array_append_new(rows, json_pack("[ssI]", key, name ? name : "unknown", count));
    }
    return counts;
}

static void report_memory(const struct packets *packets, struct result *result)
{
    if (!packets->memory_good_bytes && !packets->memory_bad_bytes)
        return;
    result_section(result, "memory",
                   json_pack("{sI sI}", "good_bytes", (json_int_t)packets->memory_good_bytes,
                             "bad_bytes", (json_int_t)packets->memory_bad_bytes));
    if (packets->memory_bad_bytes)
        result_warning(result, textf("The NIC's memory holds %" PRIu64
                                     " bytes that differ from those sent.",
                                     packets->memory_bad_bytes));
}

static void packets_finish(void *state, struct result *result)
{
    const struct packets *packets = state;
    json_t *counts = counts_json(packets);
    uint64_t frames = member_count(counts, "roce");

    result->frames = frames;
    json_object_set_new(counts, "by_opcode", report_opcodes(packets, result));
    result_section(result, "packets", counts);
    result_section(result, "acknowledged", json_integer((json_int_t)packets->acknowledged));
    result_observed(result, "icrc_checked", json_integer((json_int_t)packets->icrc_checked));
    report_memory(packets, result);
    if (frames)
        result_headline(result, textf("%" PRIu64 " RoCE frame%s seen", frames,
                                      frames == 1 ? " was" : "s were"));
}

const struct measure measure_packets = {
    .name = "packets",
    .always = true,
    .reads_bins = true,
    .live = true,
    .evidence = EVIDENCE_FRAMES,
    .state_bytes = sizeof(struct packets),
    .begin_trial = packets_begin,
    .records = packets_records,
    .end_trial = packets_end,
    .finish = packets_finish,
    .close = packets_close,
};
