/* A triage: counters from one of three sources, and the survey that is made of them. */
#pragma once

#include "common/config/config.h"
#include "common/fleet/survey.h"
#include "primary/orchestrator/counters/suspects.h"

struct triage {
    struct census census;
    struct survey survey;          /* a source gives `testbed`, `left_out` and `warnings` */
    const struct testbed *testbed; /* of live hosts; else NULL */
};

/* Each source leaves the NICs joined. -EINVAL is for bad input. */

/* Files or trees. `after` may be NULL. */
int dumps_read(struct triage *triage, const char *before, const char *after, struct error *err);

int prometheus_read(struct triage *triage, const char *url, const char *since, struct error *err);

int live_read(struct triage *triage, const struct config *config, uint64_t interval_ns,
              const char *folder, struct error *err);

/* A host's end of that: `anytest host --counters NODE`. It ends with its input. */
void live_serve(const char *node);

/* Writes the survey and the draft. `base` is as in struct handover. */
int triage_conclude(struct triage *triage, const char *base, const char *folder, struct error *err);

/* gaps.c: lists as skipped the NICs whose dumps lack what most others have. */
void dumps_note_gaps(struct triage *triage);

/*
 * Of those, only the counters that lack a second reading. It forgets their first. `always` does so
 * even if most NICs lack it.
 */
void gaps_drop_lone_readings(struct triage *triage, bool always);
