/* The model has one host, so the twin of a large testbed has only some of its NICs and ports. */
#pragma once

#include "primary/orchestrator/run/subset.h"
#include "primary/orchestrator/search/search.h"

/* The NICs of the end-to-end loads among the steps, and as many other devices as fit. Free it. */
struct subset *twin_fit_testbed(const struct config *whole, const struct search_step *steps,
                                size_t step_count);

/* The load, with its NICs numbered as in that part of the testbed. It lies in the arena. */
struct scenario twin_fit_load(const struct testbed *whole, const struct testbed *part,
                              const struct scenario *load);
