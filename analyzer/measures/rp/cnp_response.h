/* Whether CNPs slow a sender as DCQCN would, and what is reported of one that they do not. */
#pragma once

#include "analyzer/core/parameter_output.h"
#include "analyzer/measures/rp/plateau.h"

/* Flags that tell a controller from DCQCN in a trial that cannot name DCQCN. */
#define SLOWS_UNPROVOKED_KEY "rp.slows_without_cnp"
#define KEEPS_WINDOW_KEY "rp.keeps_window"

/* Mean rates need no exact clock, so a jittery testbed still shows that CNPs change nothing. */
#define INVARIANTS_MEAN_RATE (INVARIANT_NO_DROPS | INVARIANT_NO_PAUSE | INVARIANT_DEVICE_ANSWERED)

/* A stalled tester slows any sender, so it can fake a slowdown but not the lack of one. */
#define INVARIANTS_SLOWDOWN (INVARIANTS_MEAN_RATE | INVARIANT_NO_STALL)

/* A QP's mean rate before its first CNP, and in the later half of its CNPs' time. */
struct response {
    double before_bps, during_bps;
    double from_ns, until_ns; /* that half */
    size_t cnp_count;         /* in both halves */
    /* The mean hardly fell, but its messages show a floor. Both rates are then those within them.
     */
    bool has_high_floor;
    double high_floor_margin_bps;
};

/* False unless sustained CNPs slowed the QP, or would have slowed any DCQCN. */
bool sender_response(const struct timeline *timeline, const struct timelines *timelines,
                     struct response *response);

bool response_is_slower(const struct response *response);

/* Whether no DCQCN could have kept this mean rate between two times, given the QP's CNPs. */
bool exceeds_any_dcqcn(const struct timeline *timeline, const struct source_trial *trial,
                       double rate_bps, double from_ns, double until_ns);

/* Reports rp.heeds_cnp where sustained CNPs show it. True if the sender ignores them. */
bool sender_ignores_cnps(const struct timelines *timelines, struct result *result);

/* Evidence that the CNPs changed nothing. */
const char *response_text(const struct response *response);

/* Notes its rates among the trial's facts. */
void response_observe(const struct timeline *timeline, const struct response *response,
                      struct result *result);

/* In rate_floor.c. Reports rp.min_rate, from a slowed QP and from any that share its limiter. */
void floor_report(const struct timeline *timeline, const struct response *response,
                  const struct timelines *timelines, struct result *result);

/* Reports rp.controller, and that the parameters of the others do not apply. */
void sender_name_controller(struct result *result, enum rp_controller controller,
                            const char *device);

/* How wide a figure's interval may be, as a share. A diagnosis need only tell a departure. */
double sender_widest(const struct result *result, double share);

/*
 * Reports that a sender fails RP_HEEDS_CNP, which leaves DCQCN's parameters undetermined. That is
 * no finding if it may be meant to.
 */
void sender_report_ignored_cnps(struct result *result, const char *device, const char *evidence);
