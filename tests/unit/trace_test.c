#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "common/trace/meta.h"
#include "common/trace/stream_file.h"
#include "tests/unit/trace_fixture.h"

#define TRACE "run/trace.h5"
#define STREAM "run/streams/a-tx0.h5"

static struct error err;

/* Read by the leak checker: HDF5 1.10 leaks each object header whose checksum fails. */
const char *__lsan_default_suppressions(void);
const char *__lsan_default_suppressions(void)
{
    return "leak:libhdf5";
}

static void write_stream(const char *path, size_t count)
{
    static struct record records[2500];

    for (size_t row = 0; row < count; row++)
        records[row] = numbered_record(row);
    assert_int_equal(stream_write_file(path, records, count, &err), 0);
}

/* Three trials, with two flows, none and one. */
static struct trace_meta write_run(void)
{
    static const size_t flow_counts[] = { 2, 0, 1 };
    struct trace_meta meta = {
        .run = json_pack("{s:s, s:[s,s]}", "name", "4µs <b>", "streams", "a-tx0", "a-rx0"),
        .trials = calloc(3, sizeof(struct trace_trial)),
        .trial_count = 3,
    };

    for (uint16_t i = 0; i < 3; i++) {
        struct trace_flow *flows = calloc(2, sizeof(*flows));

        flows[0] = (struct trace_flow){ .requester_qpn = 1,
                                        .responder_qpn = 2,
                                        .first_psn = 3,
                                        .group = i,
                                        .sender = 5,
                                        .receiver = 6,
                                        .src_port = 7 };
        assert_int_equal(roce_ip_parse("198.18.0.1", &flows[0].requester_ip), 0);
        assert_int_equal(roce_ip_parse("2001:db8::2", &flows[0].responder_ip), 0);
        meta.trials[i] =
            (struct trace_trial){ json_pack("{s:i}", "index", i * 999), flows, flow_counts[i] };
    }
    assert_int_equal(mkdir("run", 0700) | mkdir("run/streams", 0700), 0);
    assert_int_equal(trace_meta_write(TRACE, &meta, &err), 0);
    write_stream(STREAM, 2500);
    write_stream("run/streams/a-rx0.h5", 0);
    return meta;
}

static void make_run(void)
{
    struct trace_meta meta = write_run();

    trace_meta_free(&meta);
}

static void metadata_comes_back(void **state)
{
    struct trace_meta written = write_run(), read;

    (void)state;
    assert_int_equal(trace_meta_read(TRACE, &read, &err), 0);
    assert_true(json_equal(read.run, written.run));
    assert_int_equal(read.trial_count, 3);
    for (size_t i = 0; i < 3; i++) {
        assert_true(json_equal(read.trials[i].info, written.trials[i].info));
        assert_int_equal(read.trials[i].flow_count, written.trials[i].flow_count);
        assert_memory_equal(read.trials[i].flows, written.trials[i].flows,
                            read.trials[i].flow_count * sizeof(struct trace_flow));
    }
    trace_meta_free(&read);
    trace_meta_free(&written);
}

static void a_run_may_have_no_trial(void **state)
{
    struct trace_meta meta = { .run = json_object() };

    (void)state;
    assert_int_equal(trace_meta_write("trace.h5", &meta, &err), 0);
    trace_meta_free(&meta);
    assert_int_equal(trace_meta_read("trace.h5", &meta, &err), 0);
    assert_int_equal(meta.trial_count, 0);
    trace_meta_free(&meta);
}

static void a_failed_write_keeps_the_old_trace(void **state)
{
    struct trace_meta meta = write_run();

    (void)state;
    json_object_set_new(meta.run, "streams", json_pack("[s]", "../x"));
    assert_int_equal(trace_meta_write(TRACE, &meta, &err), -EINVAL);
    assert_says(&err, "../x");
    trace_meta_free(&meta);
    assert_int_equal(trace_meta_read(TRACE, &meta, &err), 0);
    assert_int_equal(json_array_size(json_object_get(meta.run, "streams")), 2);
    trace_meta_free(&meta);
}

static void links_follow_the_folder_and_never_the_working_directory(void **state)
{
    struct stream_reader *reader;

    (void)state;
    make_run();
    assert_int_equal(rename("run", "moved") | mkdir("streams", 0700), 0);
    write_stream("streams/a-tx0.h5", 7);
    assert_int_equal(stream_reader_open("moved/trace.h5", "a-tx0", &reader, &err), 0);
    assert_int_equal(check_numbered(reader), 2500);
    assert_int_equal(stream_reader_open("moved/trace.h5", "a-rx0", &reader, &err), 0);
    assert_int_equal(check_numbered(reader), 0);

    assert_int_equal(unlink("moved/streams/a-tx0.h5"), 0);
    assert_int_equal(stream_reader_open("moved/trace.h5", "a-tx0", &reader, &err), -ENOENT);
    assert_says(&err, "moved/streams/a-tx0.h5");
    assert_int_equal(stream_reader_open("moved/trace.h5", "other", &reader, &err), -ENOENT);
    assert_says(&err, "no stream named \"other\"");
}

static void assert_stream_refused(const char *path, const char *words)
{
    struct stream_reader *reader;

    assert_true(stream_reader_open_file(path, &reader, &err) < 0);
    assert_says(&err, words);
}

static void bad_files_are_refused_by_cause(void **state)
{
    struct trace_meta meta;
    int fd;

    (void)state;
    make_run();
    assert_int_equal(trace_meta_read(STREAM, &meta, &err), -EINVAL);
    assert_says(&err, "not an Anytest trace");
    assert_stream_refused(TRACE, "not an Anytest stream");
    assert_stream_refused("run", "Is a directory");

    fd = open(STREAM, O_WRONLY);
    assert_int_equal(pwrite(fd, "junk", 4, 100), 4);
    assert_stream_refused(STREAM, "is damaged");
    assert_int_equal(ftruncate(fd, 5000), 0);
    assert_stream_refused(STREAM, "is truncated");
    assert_int_equal(ftruncate(fd, 20), 0);
    assert_stream_refused(STREAM, "is truncated");
    assert_int_equal(pwrite(fd, "junk", 4, 0), 4);
    assert_stream_refused(STREAM, "not an HDF5 file");
    assert_int_equal(ftruncate(fd, 0), 0);
    assert_stream_refused(STREAM, "is empty");
    close(fd);
}

static void a_hole_anywhere_is_refused_or_harmless(void **state)
{
    struct trace_meta written = write_run(), read;
    char saved[16], zeros[16] = { 0 };
    int fd = open(TRACE, O_RDWR), refused = 0;

    (void)state;
    for (off_t at = 0; pread(fd, saved, 16, at) == 16; at += 16) {
        assert_int_equal(pwrite(fd, zeros, 16, at), 16);
        if (trace_meta_read(TRACE, &read, &err) < 0) {
            refused++;
        } else {
            assert_true(json_equal(read.run, written.run));
            assert_true(json_equal(read.trials[2].info, written.trials[2].info));
            assert_memory_equal(read.trials[2].flows, written.trials[2].flows,
                                sizeof(struct trace_flow));
            trace_meta_free(&read);
        }
        assert_int_equal(pwrite(fd, saved, 16, at), 16);
    }
    assert_true(refused > 0);
    close(fd);
    trace_meta_free(&written);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        folder_test(metadata_comes_back),
        folder_test(a_run_may_have_no_trial),
        folder_test(a_failed_write_keeps_the_old_trace),
        folder_test(links_follow_the_folder_and_never_the_working_directory),
        folder_test(bad_files_are_refused_by_cause),
        folder_test(a_hole_anywhere_is_refused_or_harmless),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
