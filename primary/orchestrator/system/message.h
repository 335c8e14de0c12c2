/* Makes control messages; member.h reads their fields. */
#pragma once

#include <jansson.h>

#include "common/config/encoding.h"
#include "common/util/member.h"

static inline json_t *message_new(const char *op)
{
    return json_pack("{ss}", "op", op);
}

/* It may quote a log, or have been cut inside a character, and JSON must be UTF-8. */
static inline json_t *message_of_error(struct error err)
{
    encoding_clean(err.text);
    return json_string(err.text);
}
