/* Moves a scenario onto another device, and sets it among more QPs and senders. Pure. */
#pragma once

#include "common/util/error.h"
#include "primary/orchestrator/search/search.h"

/* The further QPs form crowds: each sends one small message at the start, then stays open. */
int scale_apply(struct scenario *scenario, struct scale scale, struct error *err);

/* The NICs that an np or rp scenario tests: from `first` to before `end`, by their number. */
void scale_nics_used(const struct scenario *scenario, uint32_t *first, uint32_t *end);

/* How many NICs of the testbed can be tested in that role; a switch counts as one. */
uint32_t scale_devices(const struct testbed *testbed, enum role role);

/* How many senders the testbed can set against one of them. */
uint32_t scale_senders(const struct testbed *testbed, enum role role);
