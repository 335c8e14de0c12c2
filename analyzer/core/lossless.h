/* Whether the switch pauses on the trial's class, which decides what else can apply. */
#pragma once

#include "analyzer/core/result.h"

#define LOSSLESS_TOPIC                                                                             \
    ((struct topic){ "cp.lossless", "", "whether the switch pauses this class", NULL })

#define LOSSLESS_NO_BUFFER "the switch pauses this class before its buffer is full"
#define LOSSY_NO_PAUSE "the switch drops packets of this class, and does not pause it"

/* Whether some trial showed drops with no pause, and none showed a pause. */
static inline bool result_is_lossy(const struct result *result)
{
    bool lossy = false;

    EACH (trial, result->trials) {
        const struct measurement *m = measurement_known(trial->measurements, LOSSLESS_TOPIC.key);

        if (m && m->value.number != 0)
            return false;
        lossy |= m != NULL;
    }
    return lossy;
}
