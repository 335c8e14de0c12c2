/* The short cuts of a long analysis give what the long way gives. */
#include "analyzer/source/record_run.h"
#include "analyzer/stats/samples.h"
#include "tests/unit/analyzer_rig.h"
#include "tests/unit/chance.h"

#define RECORDS 60000U
#define QPS 8U

static struct record_run record_runs[RIG_RECORDS_MAX];
static size_t records_in_record_runs;

static ssize_t read_with_record_runs(struct source *source, const struct record **batch,
                                     struct error *err)
{
    struct rig *rig = (struct rig *)source;
    ssize_t count = rig_read(source, batch, err);
    struct record *end = rig->records + rig->at;

    rig->trial.record_runs = record_runs;
    rig->trial.record_run_count = 0;
    for (struct record *record = end - count; record < end; record++) {
        struct record_run *record_run = &record_runs[rig->trial.record_run_count];

        if (!record_may_run(record))
            continue;
        assert_true(
            record_run_copy(record_run, record, record, (size_t)(end - record), TIME_NEVER,
                            &(struct stored_rows){ .unsummed = record, .flow_count = QPS }));
        rig->trial.record_run_count += record_run->count >= RECORD_RUN_RECORDS_MIN;
        records_in_record_runs +=
            record_run->count >= RECORD_RUN_RECORDS_MIN ? record_run->count : 0;
        record += record_run->count - 1;
    }
    return count;
}

/* Of one flow or of all in turn; now and then late, repeated, damaged or dropped. */
static void add_burst(struct rig *rig, bool marks)
{
    static const uint8_t opcodes[] = { ROCE_WRITE_MIDDLE, ROCE_WRITE_ONLY, ROCE_READ_MIDDLE };
    static const uint8_t flags[16] = { RECORD_ICRC_BAD, RECORD_ICRC_GOOD, RECORD_DROPPED };
    struct record like = { .kind = pick(8) ? RECORD_SENT : RECORD_RECEIVED,
                           .opcode = opcodes[pick(ARRAY_SIZE(opcodes))],
                           .tos = marks && pick(2) ? ROCE_CE : ROCE_ECT0,
                           .flags = flags[pick(ARRAY_SIZE(flags))] };
    uint32_t flow = pick(QPS), step = pick(2), late = !pick(10);

    if (!pick(10))
        rig->sent[flow] -= pick(50);
    for (unsigned left = 1 + pick(100); left; left--, flow = (flow + step) % QPS) {
        struct record *record = rig_send(rig, (double)rig->count * RIG_FRAME_NS, flow);

        record->aux = late ? pick(200) : 0;
        record->kind = like.kind;
        record->opcode = like.opcode;
        record->tos = like.tos;
        record->flags = like.flags;
    }
    for (unsigned left = pick(3) ? 0 : 1 + pick(8); left; left--)
        rig_reply(rig, (double)rig->count * RIG_FRAME_NS, pick(QPS), ROCE_CNP);
    rig_reply(rig, (double)rig->count * RIG_FRAME_NS, pick(QPS), ROCE_ACK);
}

static json_t *analyze_bursts(unsigned number, bool with_record_runs)
{
    static const struct source_ops ops = { rig_next_trial, .read = read_with_record_runs };
    struct rig *rig = RIG_OPEN("flows.0.qps=8", "duration=5ms",
                               number % 2 ? "flows.0.window=300" : "flows.0.window=30000");
    json_t *root;

    pick_seed = number;
    while (rig->count < RECORDS)
        add_burst(rig, number % 3);
    if (with_record_runs)
        rig->source.ops = &ops;
    rig_analyze(rig);
    root = json_incref(report_as_json(&rig->result));
    rig_close(rig);
    return root;
}

static void record_runs_change_no_result(void **state)
{
    (void)state;
    for (unsigned number = 0; number < 6; number++) {
        json_t *slow = analyze_bursts(number, false), *fast = analyze_bursts(number, true);

        assert_true(member_count(json_object_get(slow, "packets"), "retransmitted") > 0);
        assert_true(json_equal(slow, fast));
        json_decref(slow);
        json_decref(fast);
    }
    assert_true(records_in_record_runs > 5 * RECORDS);
}

static bool copy(struct record_run *record_run, const struct record *rows, struct record *out,
                 size_t most, uint64_t until_ns)
{
    return record_run_copy(record_run, rows, out, most, until_ns,
                           &(struct stored_rows){ .unsummed = rows, .flow_count = 2 });
}

static void a_record_run_sums_its_rows_and_those_before(void **state)
{
    struct record rows[24], out[24] = { 0 };
    struct record_run record_run;

    (void)state;
    /* Flows 1 and 2 are both below 3, though their bits together are not. */
    for (uint32_t i = 0; i < ARRAY_SIZE(rows); i++)
        rows[i] = (struct record){ .time_ns = i, .aux = pick(1000), .flow = 1 + i % 2, .psn = i };
    for (size_t first = 0; first < 4; first++)
        for (size_t most = 1; first + most <= ARRAY_SIZE(rows); most++) {
            struct stored_rows stored = { .unsummed = rows, .flow_count = 3 };
            struct checksum plain = { 0 };

            assert_true(record_run_copy(&record_run, &rows[first], out, most, TIME_NEVER, &stored));
            assert_ptr_equal(stored.unsummed, &rows[first + most]);
            checksum_add(&plain, rows, first + most);
            assert_int_equal(checksum_value(&stored.checksum), checksum_value(&plain));
        }
}

static void a_record_run_ends_or_fails_at_a_stray_row(void **state)
{
    struct record rows[6], out[6];
    struct record_run record_run;

    (void)state;
    for (uint32_t i = 0; i < ARRAY_SIZE(rows); i++)
        rows[i] = (struct record){ .time_ns = 100 + i, .aux = i, .flow = 1, .psn = i, .port = 250 };
    out[0] = (struct record){ .time_ns = 10, .flow = 1, .port = 3 };
    assert_true(copy(&record_run, rows, out, 6, 104));
    assert_true(record_run.count == 5 && record_run.in_sequence && record_run.aux_bits == 7);
    assert_memory_equal(
        &out[4], (&(struct record){ .time_ns = 14, .aux = 4, .flow = 1, .psn = 4, .port = 3 }),
        sizeof(*out));

    rows[1].psn = 2; /* the ends still lie as far apart as in a sequence */
    assert_true(copy(&record_run, rows, out, 6, TIME_NEVER));
    assert_true(record_run.count == 6 && !record_run.in_sequence);
    rows[1].psn = 0;
    assert_true(copy(&record_run, rows, out, 2, TIME_NEVER));
    assert_true(record_run.count == 2 && !record_run.in_sequence);

    rows[3].tos = ROCE_CE;
    rows[1].flow = 0;
    assert_true(copy(&record_run, rows, out, 6, TIME_NEVER));
    assert_true(record_run.count == 3 && !record_run.in_sequence);
    rows[2].flow = 2;
    assert_false(copy(&record_run, rows, out, 6, TIME_NEVER));
    rows[2].flow = FLOW_NONE;
    assert_false(copy(&record_run, rows, out, 6, TIME_NEVER));
    rows[2] = rows[0];
    assert_false(copy(&record_run, rows, out, 6, TIME_NEVER));
}

static void doubles_sort_across_signs_and_sizes(void **state)
{
    double values[1001];

    (void)state;
    for (int i = 0; i < 1001; i++) {
        double rank = i * 37 % 1001 - 500;

        values[i] = rank * rank * rank / 7;
    }
    sort_doubles(values, ARRAY_SIZE(values));
    for (int i = -500; i <= 500; i++)
        assert_true(values[i + 500] == (double)i * i * i / 7);
}

static void the_median_is_that_of_the_sorted_values(void **state)
{
    double values[300], sorted[300];

    (void)state;
    for (unsigned round = 0; round < 3000; round++) {
        size_t count = 1 + round % ARRAY_SIZE(values);

        /* Few values or many, at random; or a ridge, whose middle is the worst pivot. */
        for (size_t i = 0; i < count; i++)
            sorted[i] = values[i] =
                round % 7 ? pick(1U << round % 11) - 3.0 : (double)min_u64(i, count - i);
        sort_doubles(sorted, count);
        assert_true(select_median(values, count) == sorted[count / 2]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(record_runs_change_no_result),
        cmocka_unit_test(a_record_run_sums_its_rows_and_those_before),
        cmocka_unit_test(a_record_run_ends_or_fails_at_a_stray_row),
        cmocka_unit_test(doubles_sort_across_signs_and_sizes),
        cmocka_unit_test(the_median_is_that_of_the_sorted_values),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
