#include <errno.h>
#include <signal.h>
#include <stdalign.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "logger/stream_writer.h"
#include "tests/unit/trace_fixture.h"

#define PATH "stream.h5"

struct rig {
    struct stream_writer_conf conf;
    struct stream_writer *writer;
    uint64_t produced;
};

static alignas(4096) struct record slots[1 << 18];
static struct error err;
static bool use_uring;
static uint64_t commit_cost_ns;

static uint64_t cpu_ns(void)
{
    static uint64_t now_ns;

    return now_ns += commit_cost_ns;
}

static struct rig start(uint32_t slot_count)
{
    struct rig rig = { .conf = { .path = PATH,
                                 .pipeline = 7,
                                 .slots = slots,
                                 .slot_count = slot_count,
                                 .io_uring = use_uring,
                                 .cpu_ns = cpu_ns } };

    assert_int_equal(stream_writer_open(&rig.conf, &rig.writer, &err), 0);
    return rig;
}

/* Produces as far towards `end` as the ring has room. */
static void produce(struct rig *rig, uint64_t end)
{
    uint64_t released = stream_writer_progress(rig->writer).released_rows;

    for (; rig->produced < min_u64(end, released + rig->conf.slot_count - 1); rig->produced++)
        slots[rig->produced % rig->conf.slot_count] = numbered_record(rig->produced);
}

/* The clock stands still, so only the ring's fill can bring a commit about. */
static int push(struct rig *rig, uint64_t end)
{
    int status = 0;

    while (rig->produced < end && status >= 0) {
        produce(rig, min_u64(end, rig->produced + 1001));
        status = stream_writer_poll(rig->writer, rig->produced, 0, &err);
    }
    return status < 0 ? status : 0;
}

static uint64_t rows_in_file(void)
{
    struct stream_reader *reader;

    assert_int_equal(stream_reader_open_file(PATH, &reader, &err), 0);
    return check_numbered(reader);
}

static void assert_finished_with(uint64_t rows)
{
    struct stat status;

    assert_int_equal(rows_in_file(), rows);
    assert_int_equal(stat(PATH, &status), 0);
    assert_int_equal(status.st_size, stream_row_offset(rows));
}

static void finish(struct rig *rig)
{
    assert_int_equal(stream_writer_finish(rig->writer, rig->produced, &err), 0);
    stream_writer_close(rig->writer);
    assert_finished_with(rig->produced);
}

static void an_empty_stream_is_valid_and_idle(void **state)
{
    struct rig rig = start(256);

    (void)state;
    assert_int_equal(rows_in_file(), 0);
    assert_int_equal(stream_writer_poll(rig.writer, 0, NS_PER_S, &err), 0);
    finish(&rig);
}

static void rings_of_any_size_wrap_without_the_clock(void **state)
{
    static const uint32_t sizes[] = { 256, 512, 4096, ARRAY_SIZE(slots) };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
        struct rig rig = start(sizes[i]);
        struct stream_progress progress;

        assert_int_equal(push(&rig, 3 * sizes[i] + 77), 0);
        progress = stream_writer_progress(rig.writer);
        /* A header can land before the writer learns of it. */
        assert_in_range(rows_in_file(), progress.committed_rows, rig.produced);
        assert_true(progress.released_rows <= progress.committed_rows);
        assert_true(use_uring || (progress.writes.plain > 0 && progress.writes.uring == 0));
        finish(&rig);
        assert_int_equal(unlink(PATH), 0);
    }
}

static void a_trickle_is_committed_every_10_ms(void **state)
{
    struct rig rig = start(4096);

    (void)state;
    for (uint64_t step = 1; step <= 8; step++) {
        uint64_t due_ns = step * 10 * NS_PER_MS;

        produce(&rig, step * 50);
        if (step > 1)
            assert_int_equal(stream_writer_poll(rig.writer, rig.produced, due_ns - 1, &err), 0);
        while (stream_writer_progress(rig.writer).committed_rows < rig.produced)
            assert_true(stream_writer_poll(rig.writer, rig.produced, due_ns, &err) >= 0);
        assert_int_equal(rows_in_file(), rig.produced);
    }
    finish(&rig);
}

static void costly_commits_come_less_often_within_a_bound(void **state)
{
    static const uint64_t cases_ms[][2] = { { 2, 80 }, { 100, 250 } }; /* cost, interval */

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases_ms); i++) {
        struct rig rig = start(4096);

        commit_cost_ns = cases_ms[i][0] * NS_PER_MS;
        for (uint64_t step = 1; step <= 5; step++) {
            uint64_t due_ns = step * cases_ms[i][1] * NS_PER_MS;

            produce(&rig, step * 50);
            if (step > 2) /* the first interval is set before any cost is known */
                assert_int_equal(stream_writer_poll(rig.writer, rig.produced, due_ns - 1, &err), 0);
            while (stream_writer_progress(rig.writer).committed_rows < rig.produced)
                assert_true(stream_writer_poll(rig.writer, rig.produced, due_ns, &err) >= 0);
        }
        finish(&rig);
        assert_int_equal(unlink(PATH), 0);
    }
    commit_cost_ns = 0;
}

static void a_successor_resumes_a_dropped_or_finished_stream(void **state)
{
    struct rig rig = start(1024);

    (void)state;
    for (uint64_t round = 1; round <= 9; round++) {
        assert_int_equal(push(&rig, round * 777), 0);
        if (round % 3 == 1) {
            assert_int_equal(stream_writer_flush(rig.writer, rig.produced, &err), 0);
            assert_int_equal(rows_in_file(), rig.produced);
        } else if (round % 3 == 2) {
            assert_int_equal(stream_writer_finish(rig.writer, rig.produced, &err), 0);
        }
        stream_writer_close(rig.writer);
        assert_int_equal(stream_writer_open(&rig.conf, &rig.writer, &err), 0);
    }
    finish(&rig);
}

static bool give_up(void *context)
{
    (void)context;
    return false;
}

static bool end_predecessor(void *context)
{
    struct rig *rig = context;

    if (rig->writer)
        finish(rig);
    rig->writer = NULL;
    return true;
}

static void a_successor_waits_for_the_lock(void **state)
{
    struct rig first = start(256), second = first;

    (void)state;
    produce(&first, 200);
    second.conf.patience = (struct patience){ give_up, NULL };
    assert_int_equal(stream_writer_open(&second.conf, &second.writer, &err), -EBUSY);
    second.conf.patience = (struct patience){ end_predecessor, &first };
    assert_int_equal(stream_writer_open(&second.conf, &second.writer, &err), 0);
    assert_int_equal(stream_writer_progress(second.writer).committed_rows, 200);
    stream_writer_close(second.writer);
}

static void another_run_is_never_overwritten(void **state)
{
    struct rig first = start(256), second = first;

    (void)state;
    second.conf.pipeline++;
    produce(&first, 200);
    assert_int_equal(stream_writer_open(&second.conf, &second.writer, &err), -EEXIST);
    finish(&first);
    assert_int_equal(stream_writer_open(&second.conf, &second.writer, &err), -EEXIST);
    assert_says(&err, "belongs to another run");
    assert_finished_with(200);

    assert_int_equal(truncate(PATH, 5000), 0);
    assert_true(stream_writer_open(&first.conf, &first.writer, &err) < 0);
    assert_says(&err, "will not overwrite");
}

static void fill_disk_at(rlim_t limit_bytes)
{
    struct rlimit before;
    struct rig rig;
    int status;

    assert_int_equal(getrlimit(RLIMIT_FSIZE, &before), 0);
    rig = start(4096);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){ limit_bytes, before.rlim_max }), 0);
    status = push(&rig, 100000);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &before), 0);

    assert_int_equal(status, -EFBIG);
    assert_int_equal(stream_writer_flush(rig.writer, rig.produced, &err), -EFBIG);
    assert_says(&err, "ulimit -f");
    assert_finished_with((limit_bytes - STREAM_PAGE_BYTES) / sizeof(struct record));
    stream_writer_close(rig.writer);

    assert_int_equal(stream_writer_open(&rig.conf, &rig.writer, &err), 0);
    assert_int_equal(push(&rig, 20000), 0);
    finish(&rig);
    assert_int_equal(unlink(PATH), 0);
}

static void a_full_disk_keeps_every_record_that_fitted(void **state)
{
    (void)state;
    signal(SIGXFSZ, SIG_IGN);
    fill_disk_at(50 * 4096);
    fill_disk_at(50 * 4096 + 1001);
}

static int with_uring(void **state)
{
    (void)state;
    use_uring = true;
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        folder_test(an_empty_stream_is_valid_and_idle),
        folder_test(rings_of_any_size_wrap_without_the_clock),
        folder_test(a_trickle_is_committed_every_10_ms),
        folder_test(costly_commits_come_less_often_within_a_bound),
        folder_test(a_successor_resumes_a_dropped_or_finished_stream),
        folder_test(a_successor_waits_for_the_lock),
        folder_test(another_run_is_never_overwritten),
        folder_test(a_full_disk_keeps_every_record_that_fitted),
    };
    int failures = cmocka_run_group_tests_name("pwrite", tests, NULL, NULL);

    return failures + cmocka_run_group_tests_name("io_uring", tests, with_uring, NULL);
}
