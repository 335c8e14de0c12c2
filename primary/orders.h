/* Gives the stages an order and waits until each has carried it out. */
#pragma once

#include "primary/primary.h"

/* The slot's state, counting a process that died without a word as gone. */
enum stage_state orders_stage_state(const struct primary *primary, const struct slot *slot);

/* Fails, naming it, when that stage is not there to serve. */
int orders_check_stage(const struct primary *primary, const struct slot *slot, struct error *err);

int orders_give(struct primary *primary, enum phase phase, struct error *err);

/* Stops the traffic of a trial that nobody will drain, and has the logger commit its records. */
void orders_abandon(struct primary *primary);

/* Does that, and dismisses the stages. */
void orders_quit(struct primary *primary);
