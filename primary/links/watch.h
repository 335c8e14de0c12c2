/*
 * Follows the ports' links: tells the stages, logs each change, and ends a trial that has lost the
 * link of a pinned flow or the last path of a spread one.
 */
#pragma once

#include <jansson.h>

#include "primary/primary.h"

/* Once the ports are open. link_watch_close() is due even when this fails. */
int link_watch_open(struct primary *primary, struct error *err);
void link_watch_close(struct primary *primary);

/* Readable when link_watch_tend() has work, or -1. */
int link_watch_fd(const struct primary *primary);
void link_watch_tend(struct primary *primary);

/* Once the trial's plan is compiled; and once its times are set. */
void link_watch_load(struct primary *primary, const struct config *config);
void link_watch_run(struct primary *primary);

/* Between two rounds of virtual time. Returns when the model's links next change. */
uint64_t link_watch_step(struct primary *primary);

/* Adds `notices` of the changes since the last call, and any `link_fault` of the trial. */
void link_watch_tell(struct primary *primary, json_t *answer);

/* Once the stages have drained: adds `links`, if the trial spread a flow or met a change. */
void link_watch_report(struct primary *primary, json_t *answer);
