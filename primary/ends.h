/* Tells the plan each flow's QP numbers, keys and MACs, which hosts exchange as `ends`. */
#pragma once

#include <jansson.h>

#include "common/shm/control.h"

/* This host's emulated ends get their port's MAC. Due before the stages load the plan. */
void ends_take_port_macs(struct control *control);

/* Takes what the NICs chose at `load`, and returns this host's ends. */
json_t *ends_bind_local(struct control *control);

/* Takes the ends of all hosts. */
int ends_bind_all(struct plan *plan, const json_t *ends, struct error *err);
