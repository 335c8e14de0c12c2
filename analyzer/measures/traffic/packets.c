/* Counts the frames that were on the wire, and what the responder made of them. */
#include <inttypes.h>

#include "analyzer/core/measure.h"
#include "analyzer/measures/traffic/traffic.h"
#include "analyzer/measures/transport/psn_set.h"
#include "analyzer/source/record_run.h"
#include "common/trace/bin.h"

struct request_stream {
    struct psn_set used;
    uint64_t acknowledged;
};

struct packets {
    struct channel_table requesters;
    bool any_seen_twice;                 /* of the trial's flows */
    struct frame_counts totals, earlier; /* the latter up to the trial before */
};

static void acknowledge(struct request_stream *requester, const struct record *reply)
{
    struct psn_set *used = &requester->used;
    /* A NAK names the first packet that is not acknowledged. */
    int64_t last = psn_set_position(used, reply->psn) - !roce_syndrome_is_ack(reply->syndrome);

    if (last > used->highest)
        last = used->highest;
    if (!used->started || last < used->first)
        return;
    requester->acknowledged = max_u64(requester->acknowledged, (uint64_t)(last - used->first) + 1);
    psn_set_acknowledge(used, last);
}

/* A reply may come before the bin of the packets that it answers, so it is taken at its word. */
static void acknowledge_unseen(struct request_stream *requester, uint32_t first_psn,
                               const struct record *reply)
{
    int32_t more = psn_diff(reply->psn, psn_add(first_psn, requester->acknowledged)) +
                   roce_syndrome_is_ack(reply->syndrome);

    requester->acknowledged += more > 0 ? (uint64_t)more : 0;
}

static void count_reply(struct packets *packets, const struct source_trial *trial,
                        const struct record *reply)
{
    struct request_stream *requesters = packets->requesters.rows;

    packets->totals.nak += roce_syndrome_is_nak(reply->syndrome);
    packets->totals.rnr_nak += roce_syndrome_is_rnr(reply->syndrome);
    if (reply->flow == FLOW_NONE)
        return;
    if (trial->evidence & EVIDENCE_BINS)
        acknowledge_unseen(&requesters[record_channel(reply) ^ 1],
                           trial->flows[reply->flow].first_psn, reply);
    else
        acknowledge(&requesters[record_channel(reply) ^ 1], reply);
}

/* The path may mark or damage a frame, so one that is seen twice counts as it arrived. */
static inline void count_condition(struct packets *packets, const struct record *record,
                                   uint64_t frames)
{
    packets->totals.ce += frames * record_is_ce(record);
    if (record->flags & (RECORD_ICRC_GOOD | RECORD_ICRC_BAD)) {
        packets->totals.icrc_checked += frames;
        packets->totals.icrc_bad += record->flags & RECORD_ICRC_BAD ? frames : 0;
    }
}

static inline void count_request(struct packets *packets, struct request_stream *requester,
                                 uint32_t psn)
{
    if (psn_set_add(&requester->used, psn))
        packets->totals.retransmitted++;
}

/* Where both ends are ours, each frame has a sent record, and perhaps a received one too. */
static inline bool is_seen_twice(const struct source_trial *trial, uint32_t flow)
{
    return trial->plan && trial->plan->flows[flow].end[0].emulated &&
           trial->plan->flows[flow].end[1].emulated;
}

static int packets_begin(void *state, const struct source_trial *trial)
{
    struct packets *packets = state;

    packets->any_seen_twice = false;
    for (uint32_t flow = 0; flow < trial->flow_count; flow++)
        packets->any_seen_twice |= is_seen_twice(trial, flow);
    return 0;
}

/* Takes a frame's own record. */
static inline void count_frame(struct packets *packets, const struct source_trial *trial,
                               const struct record *record)
{
    struct request_stream *requesters = packets->requesters.rows;

    packets->totals.by_opcode[record->opcode]++;
    if (record->flow != FLOW_NONE && roce_is(record->opcode, ROCE_IS_RC | ROCE_IS_REQUEST))
        count_request(packets, &requesters[record_channel(record)], record->psn);
    else if (roce_is(record->opcode, ROCE_HAS_AETH))
        count_reply(packets, trial, record);
}

static void count_bin(struct packets *packets, const struct record *bin)
{
    packets->totals.by_opcode[bin->opcode] += record_packets(bin);
    if (roce_is(bin->opcode, ROCE_IS_RC | ROCE_IS_REQUEST) && bin_is(bin, BIN_REPEATED))
        packets->totals.retransmitted += record_packets(bin);
}

static void take_any_record(struct packets *packets, const struct source_trial *trial,
                            const struct record *record)
{
    bool twice =
        packets->any_seen_twice && record->flow != FLOW_NONE && is_seen_twice(trial, record->flow);

    if (!record_holds_frames(record))
        return;
    if (!twice || record_was_received(record))
        count_condition(packets, record, record_packets(record));
    if (twice && record_was_received(record))
        return;
    if (record->kind == RECORD_BIN)
        count_bin(packets, record);
    else
        count_frame(packets, trial, record);
}

static inline int take_record(void *state, const struct source_trial *trial,
                              const struct record *record)
{
    struct packets *packets = state;

    if (record_on_wire(record) && !packets->any_seen_twice) {
        count_condition(packets, record, 1);
        count_frame(packets, trial, record);
    } else {
        take_any_record(packets, trial, record);
    }
    return 0;
}

static inline int take_record_run(void *state, const struct source_trial *trial,
                                  const struct record_run *record_run)
{
    struct packets *packets = state;
    const struct record *record = record_run->first, *last = record_run_last(record_run);
    struct request_stream *side =
        (struct request_stream *)packets->requesters.rows + record_channel(record) % 2;

    (void)trial;
    if (packets->any_seen_twice)
        return RECORD_RUN_DECLINED;
    count_condition(packets, record, record_run->count);
    packets->totals.by_opcode[record->opcode] += record_run->count;
    if (!roce_is(record->opcode, ROCE_IS_RC | ROCE_IS_REQUEST) ||
        (record_run->in_sequence &&
         psn_set_extend(&side[2 * (size_t)record->flow].used, record->psn, record_run->count)))
        return 0;
    for (; record <= last; record++)
        count_request(packets, &side[2 * (size_t)record->flow], record->psn);
    return 0;
}

__attribute__((flatten)) static int packets_records(void *state, const struct source_trial *trial,
                                                    const struct record *records, size_t count)
{
    struct packets *packets = state;

    channel_table_fit(&packets->requesters, trial, sizeof(struct request_stream));
    return record_runs_walk(state, trial, records, count, take_record, take_record_run);
}

/* A trial that was damaged has had no end, so this takes its frames out of the totals again. */
static int packets_leave(void *state)
{
    struct packets *packets = state;
    struct request_stream *requesters = packets->requesters.rows;

    for (size_t i = 0; i < packets->requesters.count; i++)
        psn_set_free(&requesters[i].used);
    channel_table_clear(&packets->requesters);
    packets->totals = packets->earlier;
    return 0;
}

/* What the counts rose by since `base`. */
static json_t *counts_json(const struct frame_counts *now, struct frame_counts base)
{
    return json_pack("{sI sI sI sI sI sI sI}", "roce", (json_int_t)(now->roce - base.roce),
                     "icrc_bad", (json_int_t)(now->icrc_bad - base.icrc_bad), "ce",
                     (json_int_t)(now->ce - base.ce), "cnp", (json_int_t)(now->cnp - base.cnp),
                     "nak", (json_int_t)(now->nak - base.nak), "rnr_nak",
                     (json_int_t)(now->rnr_nak - base.rnr_nak), "retransmitted",
                     (json_int_t)(now->retransmitted - base.retransmitted));
}

static int packets_end(void *state, const struct source_trial *trial, struct result *result)
{
    struct packets *packets = state;
    const struct request_stream *requesters = packets->requesters.rows;

    packets->totals.cnp = packets->totals.by_opcode[ROCE_CNP];
    packets->totals.roce = 0;
    for (size_t i = 0; i < ARRAY_SIZE(packets->totals.by_opcode); i++)
        packets->totals.roce += packets->totals.by_opcode[i];
    for (size_t i = 0; i < packets->requesters.count; i++)
        packets->totals.acknowledged += requesters[i].acknowledged;
    packets->totals.payloads += trial->counts[COUNTER_RX_PAYLOADS];
    packets->totals.payloads_unread += trial->counts[COUNTER_RX_PAYLOADS_UNREAD];
    packets->totals.memory_good_bytes += trial->counts[COUNTER_MEMORY_GOOD_BYTES];
    packets->totals.memory_bad_bytes += trial->counts[COUNTER_MEMORY_BAD_BYTES];
    result->current->packets = arena_json(counts_json(&packets->totals, packets->earlier));
    packets->earlier = packets->totals;
    return 0;
}

static json_t *report_opcodes(const struct packets *packets, struct result *result)
{
    json_t *counts = json_object();
    json_t *rows =
        result_table(result, "Frames by opcode",
                     json_pack("[[ss][ss][ss]]", "Opcode", "", "Name", "", "Frames", ""));

    for (unsigned opcode = 0; opcode < ARRAY_SIZE(packets->totals.by_opcode); opcode++) {
        json_int_t count = (json_int_t)packets->totals.by_opcode[opcode];
        const char *name = roce_opcodes[opcode].name;

        if (!count)
            continue;
        const char *key = textf("0x%02x", opcode);

        json_object_set_new(counts, key, json_integer(count));
        json_array_append_new(rows, json_pack("[ssI]", key, name ? name : "unknown", count));
    }
    return counts;
}

static void report_memory(const struct frame_counts *totals, struct result *result)
{
    if (totals->memory_good_bytes || totals->memory_bad_bytes)
        result_section(result, "memory",
                       json_pack("{sI sI}", "good_bytes", (json_int_t)totals->memory_good_bytes,
                                 "bad_bytes", (json_int_t)totals->memory_bad_bytes));
    if (totals->memory_bad_bytes)
        result_warning(result, textf("The NIC's memory holds %" PRIu64
                                     " bytes that differ from those sent.",
                                     totals->memory_bad_bytes));
}

static void packets_finish(void *state, struct result *result)
{
    const struct packets *packets = state;
    json_t *counts = counts_json(&packets->totals, (struct frame_counts){ 0 });
    uint64_t frames = packets->totals.roce;

    result->frame_counts = arena_copy(&packets->totals, sizeof(packets->totals));
    json_object_set_new(counts, "by_opcode", report_opcodes(packets, result));
    result_section(result, "packets", counts);
    result_section(result, "acknowledged", json_integer((json_int_t)packets->totals.acknowledged));
    result_observed(result, "icrc_checked", json_integer((json_int_t)packets->totals.icrc_checked));
    if (packets->totals.payloads)
        result_observed(result, "icrc_payload_share",
                        json_real(1 - (double)packets->totals.payloads_unread /
                                          (double)packets->totals.payloads));
    report_memory(&packets->totals, result);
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
    .leave_trial = packets_leave,
    .finish = packets_finish,
};
