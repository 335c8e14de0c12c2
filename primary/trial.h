/* The control messages that take a trial through its phases; docs/architecture.md lists them. */
#pragma once

#include <jansson.h>

#include "primary/primary.h"

/* Each adds its fields to `answer`. */
int trial_load(struct primary *primary, json_t *request, json_t *answer, struct error *err);
int trial_connect(struct primary *primary, json_t *request, json_t *answer, struct error *err);
int trial_arm(struct primary *primary, json_t *request, json_t *answer, struct error *err);
int trial_run(struct primary *primary, json_t *request, json_t *answer, struct error *err);
int trial_stop(struct primary *primary, json_t *request, json_t *answer, struct error *err);
int trial_drain(struct primary *primary, json_t *request, json_t *answer, struct error *err);

/* From `run` until the linger is over. */
bool trial_is_running(const struct primary *primary);

/* The names of the stages that disturbed the latest trial, or NULL. */
json_t *trial_disturbers(const struct primary *primary);
