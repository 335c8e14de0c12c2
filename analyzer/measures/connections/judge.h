/* What the connections and pauses of a capture prove; see docs/reference/captures.md. */
#pragma once

#include "analyzer/measures/connections/pauses.h"

/* A device's own fault is the cause of whatever harm it does, and so is named first. */
#define WEIGHT_CAUSE 2.0
#define FINDINGS_PER_KEY_MAX 8U
#define HARM_SHARE 0.01 /* of the packets, or of a connection's time */
#define REPEATS_MIN 3U  /* where a second loss could have caused one instance */
#define LOSSES_MIN 3U   /* one or two say nothing of a rate */

struct judgement {
    struct result *result;
    const struct source_trial *trial;
    struct connection *list;
    struct pauses *pauses;
    bool injected; /* the tester may have caused loss and reordering on purpose */
    struct pausing *pausings;
    GArray *findings; /* NULL until the first */
    size_t found[PARAMETER_ROWS];
};

/* Findings are written by falling weight: the share of the goodput or time that was lost. */
void judge_finding(struct judgement *judgement, struct finding finding, double weight);
void judgement_write(struct judgement *judgement);

/* Of the path to a connection's responder. */
struct finding path_finding(const struct judgement *judgement, enum parameter_id id,
                            const struct connection *c, const char *evidence);

static inline const char *percent(double share)
{
    return share >= 0.1 ? textf("%.0f%%", 100 * share) : textf("%.2g%%", 100 * share);
}

/* The address that sends a connection's data, and the one that takes it. */
static inline const char *data_source(const struct judgement *judgement, const struct connection *c)
{
    return channel_name(judgement->trial, c->index * 2 + !c->pace.reverse);
}

static inline const char *data_sink(const struct judgement *judgement, const struct connection *c)
{
    return channel_name(judgement->trial, c->index * 2 + c->pace.reverse);
}

/* Each notes harm on the connections, and adds findings, harm and warnings. They run in this order,
 * since each explains some of what the next would see. */
void judge_ignored_cnps(struct judgement *judgement);
void judge_pauses(struct judgement *judgement);
void judge_ends(struct judgement *judgement);
void judge_headroom(struct judgement *judgement);
void judge_outages(struct judgement *judgement);
void judge_losses(struct judgement *judgement);
void judge_standstills(struct judgement *judgement);
void judge_speeds(struct judgement *judgement);

/* psn_faults.c has these two of the rules of faults.c. */
const char *mtus_differ(const struct connection *c);
const char *reuses_psns(const struct connection *c);

/* ignored_cnps.c takes each CNP to the end that sends the data. */
void cnp_train_see(struct connection *c, const struct source_trial *trial, uint64_t time_ns);
