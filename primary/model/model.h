/*
 * The emulated NICs and switch, as the primary sees them: a device on the far side of ring ports.
 * One thread uses it, and only while no stage is running a window.
 */
#pragma once

#include <jansson.h>

#include "common/config/model.h"
#include "common/shm/stage.h"

struct model;

struct model *model_open(struct control *control);

/*
 * Resets the device and cables it for control->plan's role. Of the plan it reads only the cabling,
 * the link rate, the seed, and which lane owns which address.
 */
int model_load(struct model *model, const struct model_conf *conf, struct error *err);

/* The counters of the trial's ports and NICs so far. NULL without PFC, unless a NIC discarded. */
json_t *model_snapshots(const struct model *model, const struct host_conf *host);

/* At a trial's end: counts what the ports lost for `stage`, and completes the taps' files. */
int model_drain(struct model *model, struct stage *stage, struct error *err);

/*
 * Before a window: tells each lane how late its paused ports are. `blocked` gets a bit for each
 * whose tx would wait for room in a queue. Returns the longest window that keeps such a queue fed,
 * or 1 ns while rx has yet to be given all that the last window brought.
 */
uint64_t model_hold_lanes(struct model *model, uint32_t *blocked);

/* Takes what verbs has asked of the NICs so far, so that its ring never stays full. */
void model_take_commands(struct model *model);

/*
 * Takes every frame and command, and runs until just before `until_ns`. A frame with no send
 * timestamp was handed over at `from_ns`. Delivers, in order of time and as far as rings and pools
 * have room, the frames that arrive before until_ns plus model_lookahead_ns(), and the completions.
 */
int model_run(struct model *model, uint64_t from_ns, uint64_t until_ns, struct error *err);

/* From now on nothing passes to or from the tester's ports whose bit is set. */
void model_cut_ports(struct model *model, uint32_t ports);

/* When it next has anything to do or deliver, or TIME_NEVER. */
uint64_t model_wake_ns(const struct model *model);

void model_close(struct model *model);
