/* The stage on real rings. They lie in plain memory, so no EAL is needed. */
#include <errno.h>
#include <fcntl.h>

#include <rte_ring.h>

#include "common/trace/stream_file.h"
#include "logger/logger.h"
#include "tests/unit/trace_fixture.h"

#define RING_SLOTS 256
#define PRODUCERS 2

static struct control control;
static struct stage stage;
static struct error err;
static uint64_t produced[PRODUCERS];
static alignas(4096) uint8_t ring_memory[PRODUCERS][4096 + RING_SLOTS * sizeof(struct record)];

static void start_pipeline(void)
{
    control.origin_ns++;
    control.tester.io_uring = false;
    control.slot_count = PRODUCERS + 1;
    strcpy(control.stream_dir, ".");
    memset(control.slots, 0, sizeof(control.slots));
    for (uint32_t i = 0; i < PRODUCERS; i++) {
        struct slot *slot = &control.slots[i];

        snprintf(slot->stream, sizeof(slot->stream), "s%u", i);
        slot->records = (struct rte_ring *)&ring_memory[i][4096] - 1;
        assert_int_equal(
            rte_ring_init(slot->records, slot->stream, RING_SLOTS, RING_F_SP_ENQ | RING_F_SC_DEQ),
            0);
        produced[i] = 0;
    }
    /* There is no primary to look for. */
    stage = (struct stage){ .control = &control,
                            .slot = &control.slots[PRODUCERS],
                            .checked_ns = TIME_NEVER / 2 };
}

static void push(uint32_t producer, uint64_t count)
{
    for (uint64_t end = produced[producer] + count; produced[producer] < end;) {
        struct record record = numbered_record(produced[producer]);

        if (rte_ring_sp_enqueue_elem(control.slots[producer].records, &record, sizeof(record)) == 0)
            produced[producer]++;
        else
            assert_true(logger_stage.poll(&stage, (struct window){ 0, 1 }, &err) >= 0);
    }
}

static struct stream_reader *open_stream(const char *path)
{
    struct stream_reader *reader;

    assert_int_equal(stream_reader_open_file(path, &reader, &err), 0);
    return reader;
}

static void flush_and_detach_commit_every_ring(void **state)
{
    (void)state;
    start_pipeline();
    assert_int_equal(logger_stage.attach(&stage, &err), 0);
    push(0, 1000);
    push(1, 5);
    assert_int_equal(logger_stage.enter(&stage, PHASE_FLUSH, &err), 0);
    assert_int_equal(check_numbered(open_stream("s0.h5")), 1000);
    assert_int_equal(check_numbered(open_stream("s1.h5")), 5);
    assert_int_equal(stage.slot->counters[COUNTER_RECORDS], 1005);
    assert_true(stage.slot->counters[COUNTER_LOGGER_PLAIN_WRITES] > 0);
    assert_int_equal(stage.slot->counters[COUNTER_LOGGER_RING_WRITES], 0);
    assert_int_equal(logger_stage.poll(&stage, (struct window){ NS_PER_S, NS_PER_S + 1 }, &err), 0);
    push(1, 2);
    logger_stage.detach(&stage);
    assert_int_equal(check_numbered(open_stream("s1.h5")), 7);
}

static void a_restart_goes_on_and_a_new_pipeline_is_refused(void **state)
{
    (void)state;
    start_pipeline();
    for (int round = 0; round < 3; round++) {
        push(0, 100);
        assert_int_equal(logger_stage.attach(&stage, &err), 0);
        assert_int_equal(stage.slot->counters[COUNTER_RECORDS], produced[0]);
        push(0, 400);
        logger_stage.detach(&stage);
    }
    start_pipeline();
    assert_int_equal(logger_stage.attach(&stage, &err), -EEXIST);
    logger_stage.detach(&stage);
    assert_int_equal(check_numbered(open_stream("s0.h5")), 1500);
}

static void a_removed_stream_is_not_resumed(void **state)
{
    (void)state;
    start_pipeline();
    assert_int_equal(logger_stage.attach(&stage, &err), 0);
    push(0, 1000);
    logger_stage.detach(&stage);
    assert_int_equal(unlink("s0.h5"), 0);
    assert_int_equal(logger_stage.attach(&stage, &err), -EPROTO);
    assert_says(&err, "changed or removed");
    logger_stage.detach(&stage);
}

/* As if the first producer had already made that many rows; the file is one large hole. */
static void skip_to(uint64_t row)
{
    struct stream_reader *reader = open_stream("s0.h5");
    struct stream_header header = { .rows = row, .pipeline = stream_reader_pipeline(reader) };
    struct rte_ring *ring = control.slots[0].records;
    uint8_t page[STREAM_PAGE_BYTES];
    int fd = open("s0.h5", O_WRONLY);

    stream_reader_close(reader);
    assert_int_equal(stream_header_render(&header, page, &err), 0);
    assert_int_equal(pwrite(fd, page, sizeof(page), 0), sizeof(page));
    assert_int_equal(ftruncate(fd, (off_t)stream_row_offset(row)), 0);
    close(fd);
    ring->prod.head = ring->prod.tail = ring->cons.head = ring->cons.tail = (uint32_t)row;
    produced[0] = row;
}

static void rows_outlast_the_wrap_of_the_ring_index(void **state)
{
    const uint64_t first = (UINT64_C(1) << 32) - 256;
    struct stream_reader *reader;
    struct record records[1000];

    (void)state;
    start_pipeline();
    assert_int_equal(logger_stage.attach(&stage, &err), 0);
    logger_stage.detach(&stage);
    skip_to(first);
    for (int round = 0; round < 2; round++) {
        assert_int_equal(logger_stage.attach(&stage, &err), 0);
        push(0, 450);
        logger_stage.detach(&stage);
    }
    reader = open_stream("s0.h5");
    assert_int_equal(stream_reader_read(reader, first, records, 1000, &err), 900);
    for (uint64_t i = 0; i < 900; i++)
        assert_int_equal(records[i].time_ns, numbered_record(first + i).time_ns);
    stream_reader_close(reader);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        folder_test(flush_and_detach_commit_every_ring),
        folder_test(a_restart_goes_on_and_a_new_pipeline_is_refused),
        folder_test(a_removed_stream_is_not_resumed),
        folder_test(rows_outlast_the_wrap_of_the_ring_index),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
