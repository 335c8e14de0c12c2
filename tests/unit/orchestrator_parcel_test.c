#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "common/util/random.h"
#include "primary/orchestrator/remote/download.h"
#include "primary/orchestrator/remote/file_chunk.h"

static uint8_t sent[PARCEL_BYTES_MAX], received[PARCEL_BYTES_MAX];

static json_t *pack_noise(size_t count)
{
    struct random random = random_stream(1, 0);

    for (size_t i = 0; i < count; i++)
        sent[i] = (uint8_t)random_next(&random);
    return parcel_pack(sent, count);
}

static void any_bytes_arrive_as_they_left(void **state)
{
    static const size_t counts[] = { 0, 1, 2, 3, 31, 32, 33, 4099, PARCEL_BYTES_MAX };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(counts); i++) {
        json_t *text = pack_noise(counts[i]);

        assert_non_null(text);
        assert_int_equal(parcel_unpack(json_string_value(text), received), counts[i]);
        assert_memory_equal(received, sent, counts[i]);
        json_decref(text);
    }
}

static void damage_is_noticed(void **state)
{
    json_t *packed = pack_noise(3000);
    char *text = strdup(json_string_value(packed));

    (void)state;
    text[2000] = text[2000] == 'A' ? 'B' : 'A';
    assert_int_equal(parcel_unpack(text, received), -EBADMSG);
    text[1000] = '\0';
    assert_int_equal(parcel_unpack(text, received), -EBADMSG);
    assert_int_equal(parcel_unpack("", received), -EBADMSG);
    free(text);
    json_decref(packed);
}

static void a_host_writes_only_files_of_its_own(void **state)
{
    static const char *const names[] = { "../a-tx0.h5", "a-/../x", "b-tx0.h5", "ab-tx0.h5", "" };
    struct intake intake;
    struct error err;

    (void)state;
    intake_open(&intake, "/nonexistent", "a");
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        json_t *aside = json_pack("{ss ss}", "aside", "parcel", "name", names[i]);

        assert_int_equal(intake_take(&intake, aside, &err), -EPROTO);
        json_decref(aside);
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
