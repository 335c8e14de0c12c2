/* What all measures of a sender's congestion control conclude in the same words. */
#pragma once

#include "analyzer/measures/rp/response.h"

/* Mean rates need no exact clock, so a jittery testbed still shows that CNPs change nothing. */
#define INVARIANTS_MEAN_RATE (INVARIANT_NO_DROPS | INVARIANT_NO_PAUSE | INVARIANT_DEVICE_ANSWERED)

/* A stalled tester slows any sender, so it can fake a slowdown but not the lack of one. */
#define INVARIANTS_SLOWDOWN (INVARIANTS_MEAN_RATE | INVARIANT_NO_STALL)

/* Reports rp.heeds_cnp where sustained CNPs show it. True if the sender ignores them. */
bool sender_ignores_cnps(const struct timelines *timelines, struct result *result);

/* The trial cannot show whether the sender heeds CNPs. */
void sender_report_untested(struct result *result, const char *device, json_t *reason);

/* Both are findings, and leave every DCQCN parameter undetermined. */
void sender_report_deaf(struct result *result, const char *device, json_t *evidence);
void sender_report_alien(struct result *result, const char *device, json_t *summary,
                         json_t *evidence);

/* A figure if its interval is at most `widest` wide, and else a bound that says `remedy`. */
bool sender_report_figure(struct result *result, struct topic topic, struct estimate estimate,
                          double widest, const char *remedy);
