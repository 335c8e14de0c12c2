#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/protocol/file_chunk.h"
#include "common/util/random.h"
#include "primary/orchestrator/remote/download.h"
#include "tests/unit/support.h"

static uint8_t sent[FILE_CHUNK_BYTES_MAX], received[FILE_CHUNK_BYTES_MAX];

static char *pack_noise(size_t count)
{
    struct random random = random_stream(1, 0);

    for (size_t i = 0; i < count; i++)
        sent[i] = (uint8_t)random_next(&random);
    return file_chunk_pack(sent, count);
}

static void any_bytes_arrive_as_they_left(void **state)
{
    static const size_t counts[] = { 0, 1, 2, 3, 31, 32, 33, 4099, FILE_CHUNK_BYTES_MAX };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(counts); i++) {
        g_autofree char *text = pack_noise(counts[i]);

        assert_non_null(text);
        assert_int_equal(file_chunk_unpack(text, received), counts[i]);
        assert_memory_equal(received, sent, counts[i]);
    }
}

static void damage_is_noticed(void **state)
{
    g_autofree char *text = pack_noise(3000);

    (void)state;
    text[2000] = text[2000] == 'A' ? 'B' : 'A';
    assert_int_equal(file_chunk_unpack(text, received), -EBADMSG);
    text[1000] = '\0';
    assert_int_equal(file_chunk_unpack(text, received), -EBADMSG);
    assert_int_equal(file_chunk_unpack("", received), -EBADMSG);
}

static void a_host_writes_only_files_of_its_own(void **state)
{
    static const char *const names[] = { "../a-tx0.h5", "a-/../x", "b-tx0.h5", "ab-tx0.h5", "" };
    struct download download = { .folder = "/nonexistent", .host = "a" };
    struct error err;

    (void)state;

    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        struct answer chunk = { OP_CHUNK, .path = names[i], .chunk = "" };

        assert_int_equal(download_take(&download, &chunk, &err), -EPROTO);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_bytes_arrive_as_they_left),
        cmocka_unit_test(damage_is_noticed),
        cmocka_unit_test(a_host_writes_only_files_of_its_own),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
