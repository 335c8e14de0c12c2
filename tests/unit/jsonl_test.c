/* A control message that is larger than its pipe. */
#include <errno.h>

#include "common/util/jsonl.h"
#include "tests/unit/support.h"

#define TEXT_BYTES 200000

static int give_up(void *context, struct error *err)
{
    (void)context;
    return error_set(err, -ETIMEDOUT, "frozen");
}

static int read_some(void *reader, struct error *err)
{
    json_t *message;

    return jsonl_receive(reader, 0, &message, err) == -EAGAIN ? 0 : -EPROTO;
}

static json_t *large_message(void)
{
    return json_pack("{so}", "text", json_sprintf("%*s", TEXT_BYTES, ""));
}

static void the_sender_decides_how_long_to_wait_for_the_reader(void **state)
{
    struct error err;
    json_t *message = NULL;
    int ends[2];

    (void)state;
    assert_int_equal(pipe(ends), 0);
    struct jsonl channel = jsonl_open(ends[0], ends[1]);

    channel.keep_waiting = read_some;
    channel.context = &channel;
    assert_int_equal(jsonl_send(&channel, large_message(), &err), 0);
    assert_int_equal(jsonl_receive(&channel, 0, &message, &err), 0);
    assert_int_equal(json_string_length(json_object_get(message, "text")), TEXT_BYTES);
    json_decref(message);

    channel.keep_waiting = give_up;
    assert_int_equal(jsonl_send(&channel, large_message(), &err), -ETIMEDOUT);
    assert_string_equal(err.text, "frozen");
    jsonl_close(&channel);
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(
        the_sender_decides_how_long_to_wait_for_the_reader) };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
