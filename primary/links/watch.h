/*
 * Follows the ports' links: tells the stages, logs each change, and ends a trial that has lost the
 * link of a pinned flow or the last path of a spread one.
 */
#pragma once

#include <jansson.h>

#include "common/config/config.h"
#include "primary/stages/timeline.h"

struct link_watch;

/* Once the ports are open. link_watch_close() is due even when this fails. */
int link_watch_open(struct trial_timeline *timeline, const struct host_conf *host,
                    struct link_watch **watch, struct error *err);
void link_watch_close(struct link_watch *watch);

/* Readable when link_watch_tend() has work, or -1. */
int link_watch_fd(const struct link_watch *watch);
void link_watch_tend(struct link_watch *watch);

/* Once the trial's plan is compiled; and once its times are set. */
void link_watch_load(struct link_watch *watch, const struct config *config);
void link_watch_run(struct link_watch *watch);

/*
 * Between two rounds of virtual time: sets a bit of `cut` for each port that model.outage cuts off
 * now. Returns when that next changes.
 */
uint64_t link_watch_step(struct link_watch *watch, uint32_t *cut);

/* Adds `notices` of the changes since the last call, and any `link_fault` of the trial. */
void link_watch_tell(struct link_watch *watch, json_t *answer);

/* Once the stages have drained: adds `links`, if the trial spread a flow or met a change. */
void link_watch_report(struct link_watch *watch, json_t *answer);

/* numa_distance.c: fills links.distance, by the trial's own description of this host. */
void links_measure_distances(struct control *control, const struct host_conf *host);
