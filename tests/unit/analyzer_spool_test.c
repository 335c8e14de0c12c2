/* Spools, and the file behind their pager: where it lies, when it is full, and when it fails. */
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "analyzer/spool/spool.h"
#include "common/util/base.h"
#include "common/util/random.h"
#include "tests/unit/support.h"

#define ITEMS (1U << 19)

static uint64_t get(const struct spool *spool, size_t index)
{
    uint64_t item;

    spool_get(spool, index, &item, sizeof(item));
    return item;
}

/* Item i of the copy is item i / count of spool i % count. */
static void check_against_an_array(size_t count, size_t cursors)
{
    struct random random = random_stream(count, cursors);
    struct spool *spools = calloc(count, sizeof(*spools));
    uint64_t *copy = calloc(ITEMS, sizeof(*copy));
    struct pager pager;

    if (!spools || !copy)
        abort();
    pager_open(&pager, cursors);
    for (size_t i = 0; i < count; i++)
        spools[i].pager = &pager;
    for (size_t step = 0; step < ITEMS / 2; step++) {
        /* Mostly in order; now and then anywhere, which leaves holes. */
        size_t i = step % 32 ? step : (size_t)(random_unit(&random) * ITEMS);

        assert_int_equal(get(&spools[i % count], i / count), copy[i]);
        copy[i] = step + 1;
        spool_put(&spools[i % count], i / count, &copy[i], sizeof(*copy));
    }
    for (size_t i = 0; i < ITEMS; i++)
        assert_int_equal(get(&spools[i % count], i / count), copy[i]);
    assert_true(pager.spill.open);
    assert_int_equal(pager_close(&pager), 0);
    free(spools);
    free(copy);
}

static void spools_hold_what_an_array_holds(void **state)
{
    (void)state;
    check_against_an_array(1, 1);
    check_against_an_array(7, 7);
    check_against_an_array(64, 1); /* more at once than the cache was made for */
    check_against_an_array(4096, 4096);
}

static void rows_hold_the_same_items(void **state)
{
    struct random random = random_stream(1, 2);
    struct pager pager;
    struct spool spool = { .pager = &pager };

    (void)state;
    pager_open(&pager, 1);
    while (spool.count < ITEMS) {
        size_t first = spool.count, count = 1 + random_next(&random) % 20000;
        uint64_t *row = spool_append_row(&spool, &count, sizeof(*row));

        assert_int_equal(spool.count, first + count);
        for (size_t i = 0; i < count; i++)
            row[i] = first + i;
    }
    for (size_t first = 0, count; first < spool.count; first += count) {
        count = min_u64(1 + random_next(&random) % 20000, spool.count - first);

        const uint64_t *row = spool_read_row(&spool, first, &count, sizeof(*row));

        for (size_t i = 0; i < count; i++)
            assert_int_equal(row[i], first + i);
        assert_int_equal(get(&spool, first / 2), first / 2);
    }
    assert_true(pager.spill.open);
    assert_int_equal(pager_close(&pager), 0);
}

static void a_short_spool_needs_no_file(void **state)
{
    struct pager pager;
    struct spool spool = { .pager = &pager };

    (void)state;
    pager_open(&pager, 1);
    for (uint64_t i = 0; i < 10000; i++)
        spool_append(&spool, &i, sizeof(i));
    assert_int_equal(get(&spool, 9999), 9999);
    assert_int_equal(get(&spool, SIZE_MAX), 0);
    assert_false(pager.spill.open);
    pager_close(&pager);
}

static void the_file_leaves_nothing_in_its_folder(void **state)
{
    char folder[] = "/var/tmp/anytest-test-XXXXXX";
    struct spill spill = { 0 };

    (void)state;
    assert_non_null(mkdtemp(folder));
    setenv("TMPDIR", folder, 1);
    assert_int_equal(spill_write(&spill, "x", 1, 0), 0);
    assert_int_equal(rmdir(folder), 0);
    spill_close(&spill);
}

static uint64_t bytes_until_full(struct spill *spill)
{
    static char block[MIB];
    uint64_t bytes = 0;

    for (; !spill->full && bytes < 2 * SPILL_MEMORY_BYTES; bytes += MIB)
        assert_int_equal(spill_write(spill, block, MIB, bytes), 0);
    spill_close(spill);
    return bytes;
}

static void without_a_disk_the_file_takes_a_bounded_part_of_memory(void **state)
{
    static const char *const folders[] = { "/nonexistent", "/dev/shm" };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(folders); i++) {
        struct spill spill = { 0 };

        setenv("TMPDIR", folders[i], 1);
        assert_int_equal(bytes_until_full(&spill), SPILL_MEMORY_BYTES);
    }
}

static void the_file_is_full_once_the_disk_is_down_to_its_reserve(void **state)
{
    struct spill spill = { 0 };

    (void)state;
    assert_int_equal(spill_write(&spill, "x", 1, 0), 0);
    /* As if others had filled the disk; that holds too where this machine has none. */
    spill.in_memory = false;
    spill.reserve_bytes = UINT64_MAX;
    assert_in_range(bytes_until_full(&spill), MIB, 8 * MIB);
}

static void after_a_failed_write_all_is_zero_and_the_error_stays(void **state)
{
    struct rlimit before, small;
    struct pager pager;
    struct spool spool = { .pager = &pager };

    (void)state;
    pager_open(&pager, 1);
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &before), 0);
    small = (struct rlimit){ MIB + 100, before.rlim_max };
    signal(SIGXFSZ, SIG_IGN);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &small), 0);
    for (uint64_t i = 1; i <= ITEMS; i++)
        spool_append(&spool, &i, sizeof(i));
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &before), 0);
    for (size_t i = 0; i < ITEMS; i++)
        assert_int_equal(get(&spool, i), 0);
    assert_int_equal(pager_close(&pager), -EFBIG);
}

static int use_the_default_folder(void **state)
{
    (void)state;
    return unsetenv("TMPDIR");
}

#define TEST(name) cmocka_unit_test_setup(name, use_the_default_folder)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(spools_hold_what_an_array_holds),
        TEST(rows_hold_the_same_items),
        TEST(a_short_spool_needs_no_file),
        TEST(the_file_leaves_nothing_in_its_folder),
        TEST(without_a_disk_the_file_takes_a_bounded_part_of_memory),
        TEST(the_file_is_full_once_the_disk_is_down_to_its_reserve),
        TEST(after_a_failed_write_all_is_zero_and_the_error_stays),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
