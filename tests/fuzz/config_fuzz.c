/* Any text is refused in valid UTF-8, or loads and then survives being written out. */
#include <stdlib.h>
#include <string.h>

#include "common/config/config.h"
#include "common/config/encoding.h"

#define SCENARIO "role = np; duration = 1ms; elastic = true; flows = ({ name = a }, {});"
#define TESTBED                                                                                    \
    "kind = model; tester.min_duration = 1s; hosts = { name = h; ports = { name = p; "             \
    "device = model; roles = np; address = 198.18.0.1 } }"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void write_out(const struct config_request *request, char *texts[2])
{
    struct config config;
    struct error err;

    if (config_load(request, &config, &err)) {
        if (!encoding_is_clean(err.text))
            abort();
        return;
    }
    texts[0] = config_text(&config, CONFIG_SCENARIO);
    texts[1] = config_text(&config, CONFIG_TESTBED);
    config_free(&config);
}

static void try_request(const char *scenario, const char *testbed, const char *set)
{
    struct config_request request = {
        { .text = scenario }, { .text = testbed }, .sets = &set, .set_count = set != NULL
    };
    char *first[2] = { 0 }, *second[2] = { 0 };

    write_out(&request, first);
    if (!first[0])
        return;
    write_out(&(struct config_request){ .scenario.text = first[0], .testbed.text = first[1] },
              second);
    for (size_t i = 0; i < 2; i++) {
        if (!second[i] || strcmp(first[i], second[i]) != 0)
            abort();
        free(first[i]);
        free(second[i]);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = strndup((const char *)data, size);

    /* A base would have the fuzzer read files of this machine. */
    if (text && !strstr(text, "base")) {
        try_request(text, TESTBED, NULL);
        try_request(SCENARIO, text, NULL);
        try_request(SCENARIO, TESTBED, text);
    }
    free(text);
    return 0;
}
