/* The control messages that only ask; docs/architecture.md lists them. */
#pragma once

#include <jansson.h>

#include "primary/primary.h"

/* Each adds its fields to `answer`. */
int status_report(struct primary *primary, json_t *request, json_t *answer, struct error *err);
int status_describe(struct primary *primary, json_t *request, json_t *answer, struct error *err);
