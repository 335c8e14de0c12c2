/* What the configuration tests share. */
#pragma once

#include "common/config/config.h"
#include "tests/unit/support.h"

#define HEAD "role = \"np\"; duration = \"1ms\";\n"
#define MINIMAL HEAD "flows = ({ name = \"a\"; });\n"
#define ON_MODEL "base = \"model\";\n"
#define SETS(...)                                                                                  \
    .sets = (const char *const[]){ __VA_ARGS__ },                                                  \
    .set_count = sizeof((const char *const[]){ __VA_ARGS__ }) / sizeof(char *)
#define LOAD(...) load(&(struct config_request){ __VA_ARGS__ })
#define REFUSED(expected, ...) refused(expected, &(struct config_request){ __VA_ARGS__ })

static struct config loaded;

/* The result lasts until the next load. */
static inline const struct config *load(const struct config_request *request)
{
    struct error err;

    config_free(&loaded);
    if (config_load(request, &loaded, &err))
        fail_msg("refused: %s", err.text);
    return &loaded;
}

static inline void refused(const char *expected, const struct config_request *request)
{
    struct error err;

    config_free(&loaded);
    if (config_load(request, &loaded, &err) == 0)
        fail_msg("accepted, but expected: %s", expected);
    assert_says(&err, expected);
}
