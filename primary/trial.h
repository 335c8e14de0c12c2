/* The control messages that take a trial through its phases; see common/protocol/message.h. */
#pragma once

#include "common/protocol/message.h"
#include "primary/primary.h"

/* Obeys `load`, `connect`, `arm`, `run`, `stop` or `drain`, and refuses any other request. */
int trial_obey(struct primary *primary, const struct request *request, struct answer *answer,
               struct error *err);

/* From `run` until the linger is over. */
bool trial_is_running(const struct primary *primary);

/* The names of the stages that disturbed the latest trial, or NULL. */
json_t *trial_disturbers(const struct primary *primary);
