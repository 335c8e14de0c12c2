/* The smallest set-up in which a fault shows, read from the trials that probed for it. */
#pragma once

#include "analyzer/core/result.h"

struct trigger {
    struct trial_size least; /* each size below which it was shown to be absent, or 0 */
    size_t showing;          /* trials that show the fault */
    const struct trial_result *smallest, *drawn; /* of those */
    /* The same before the MTU is lowered, at which the tester may fall behind a mended device. */
    const struct trial_result *saved;
};

static inline bool trial_shows(const struct trial_result *trial, const char *key,
                               const char *device)
{
    return FIND(item, trial->shows, text_is(item->key, key) && text_is(item->device, device));
}

struct trigger trigger_find(struct trial_result *trials, const char *key, const char *device);

/* "with 48 or more QPs"; NULL if it always shows. */
const char *trigger_text(struct trial_size least);
