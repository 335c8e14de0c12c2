/* The binner of summary mode, and the live ring, where a run seldom takes them. */
#include "common/trace/binner.h"
#include "common/trace/live_ring.h"
#include "tests/unit/support.h"

struct sums {
    uint64_t bins, packets, late, repeated, after_stop, worst_ns, last_ns;
};

static void add_up(void *context, const struct record *bins, uint32_t count)
{
    struct sums *sums = context;

    for (const struct record *bin = bins; bin < bins + count; bin++) {
        assert_true(bin->time_ns >= sums->last_ns);
        sums->last_ns = bin->time_ns;
        sums->bins++;
        sums->packets += record_packets(bin);
        sums->late += bin_is(bin, BIN_LATE) ? record_packets(bin) : 0;
        sums->repeated += bin_is(bin, BIN_REPEATED) ? record_packets(bin) : 0;
        sums->after_stop += bin_is(bin, BIN_AFTER_STOP) ? record_packets(bin) : 0;
        sums->worst_ns = max_u64(sums->worst_ns, bin_worst_late_ns(bin));
    }
}

static void more_kinds_of_packet_than_places_lose_nothing(void **state)
{
    struct sums sums = { 0 };
    struct binner *binner = binner_open(&(struct binner_conf){ 8, NS_PER_S, 100, add_up, &sums });

    (void)state;
    for (uint32_t i = 0; i < 10000; i++) {
        struct record packet = { .time_ns = i,
                                 .aux = i % 10 ? 100 : 123456789,
                                 .flow = i % 7,
                                 .psn = (0xffff00 + (i < 9000 ? i : i - 2000)) & 0xffffff,
                                 .kind = RECORD_SENT,
                                 .opcode = ROCE_WRITE_MIDDLE,
                                 .tos = (uint8_t)i };

        binner_take(binner, &packet, 1, 0, 9499);
    }
    binner_flush(binner);
    binner_close(binner);
    assert_in_range(sums.bins, 2000, 10000);
    assert_int_equal(sums.packets, 10000);
    assert_int_equal(sums.late, 1000);
    assert_int_equal(sums.after_stop, 500); /* by their times, however late they were */
    assert_int_equal(sums.repeated, 1000);
    assert_in_range(sums.worst_ns, 123456789 - 123456789 / 512, 123456789);
}

static void the_live_ring_tells_which_rows_it_still_has(void **state)
{
    static struct live_stream stream;
    static struct record places[256];

    (void)state;
    for (uint64_t row = 1000; row < 1000 + 2 * LIVE_ROWS; row++) {
        places[row % 256].aux = row;
        if (row % 100 == 99)
            live_stream_feed(&stream, places, 256, max_u64(row - 200, 1000), row + 1);
        if (row == 2000)
            assert_int_equal(live_stream_oldest_row(&stream), 1000);
    }
    assert_int_equal(live_stream_oldest_row(&stream), stream.end_row - LIVE_ROWS);
    for (uint64_t row = stream.end_row - LIVE_ROWS; row < stream.end_row; row++)
        assert_int_equal(stream.rows[row % LIVE_ROWS].aux, row);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(more_kinds_of_packet_than_places_lose_nothing),
        cmocka_unit_test(the_live_ring_tells_which_rows_it_still_has),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
