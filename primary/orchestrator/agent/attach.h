/*
 * `--attach`: a run on a pipeline that was started by hand. That pipeline's logger keeps its own
 * streams, so each trial's rows are copied to the run's folder, which then stands alone.
 */
#pragma once

#include "common/protocol/message.h"

struct attachment {
    char from[PATH_MAX], to[PATH_MAX]; /* the two folders of streams; "" unless attached */
};

/* Begins an empty stream in the run's folder for each that `status` lists. */
int attach_open(struct attachment *attachment, const struct runtime *runtime, const char *folder,
                const struct answer *status, struct error *err);

/* Copies the rows that an answer to `drain` names, and renumbers them in it. */
int attach_copy_trial(const struct attachment *attachment, struct answer *drained,
                      struct error *err);
