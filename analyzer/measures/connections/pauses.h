/*
 * How long pauses held each priority, and what each connection did meanwhile. A pause is counted in
 * bit times, and a capture does not say how fast its link was, so the time is kept for each rate
 * that the link may have had.
 */
#pragma once

#include "analyzer/measures/connections/connection.h"
#include "common/roce/pause.h"

#define HOLDERS_MAX 32U
#define HOLD_WINDOWS 4U
#define USUAL_BPS 100e9 /* of a link */

/* A time in which the pause never lapsed. */
struct pause_spell {
    double from_ns, until_ns;
    uint64_t frames;
    uint64_t data_before, data_frames;
};

/* How long a priority was paused, if the link had one certain rate. */
struct held_time {
    double earlier_ns;
    struct pause_spell previous, current, longest;
};

/* One priority of one sender of pauses. Priority 0 stands for an 802.3x pause. */
struct paused_class {
    uint64_t frames, resumes, first_ns, latest_ns;
    uint8_t pauser, priority;
    bool global;
    size_t holder; /* its place in `holders`, counted from 1; or 0 */
    struct held_time at[ETHERNET_RATES];
};

/* Counts spells or pause frames, and keeps the time of the latest. */
struct spell_count {
    uint32_t count;
    double from_ns;
};

/* All that one address sends in a paused class. Each of its QPs may be too slow to tell. */
struct host_hold {
    double data_ns; /* the latest */
    struct spell_count stopped;
    struct spell_count overrun, answered; /* of pause frames: data, or a reply, came deep in one */
    uint64_t deep_frames;                 /* of that data */
};

/* One connection under one paused class. */
struct hold {
    double first_ns, last_ns; /* the class's paused time, at the first data and at the latest */
    struct spell_count met, stopped;
    struct psn_hole sent[HOLD_WINDOWS]; /* in flight at the latest pauses, or sent during them */
    uint64_t sent_psns;                 /* in all such windows */
    uint64_t distinct_psns;             /* the same, of those above all earlier windows */
    int64_t top;
    uint32_t losses; /* in them */
};

struct pauses {
    uint64_t watch_ns; /* a connection whose latest data came before this has met a pause since */
    uint64_t unfollowed_ns; /* the same, for the classes that `holders` has no room for */
    uint64_t data_frames;
    double peak_bps; /* of any one sender, as far as is known */
    size_t holder_count, connections_held;
    struct paused_class *holders[HOLDERS_MAX]; /* the first classes that were paused */
    struct paused_class of[PAUSERS_MAX][PAUSE_PRIORITIES];
};

void pauses_see(struct pauses *pauses, const struct source_trial *trial,
                const struct record *record);

/* Takes a connection's frame before connection_see() does, if pauses_touch() it. */
void pauses_see_frame(struct pauses *pauses, struct connection *c, const struct source_trial *trial,
                      const struct record *record);

static inline bool pauses_touch(const struct pauses *pauses, const struct connection *c)
{
    return c->last_payload_ns < pauses->watch_ns;
}

void pauses_see_loss(const struct pauses *pauses, struct connection *c, int64_t position);

/* The link's rate as an index: that of the fastest sender if it fills one, else at least the usual.
 */
size_t pauses_likely_rate(const struct pauses *pauses);

static inline bool pause_class_has(const struct paused_class *class, const struct flow_notes *notes)
{
    return class->global || notes->priority == class->priority;
}

/* Up to a time that is not before the latest pause. */
static inline double held_until(const struct held_time *held, double time_ns)
{
    return held->earlier_ns + fmin(held->current.until_ns, time_ns) - held->current.from_ns;
}

static inline double spell_ns(const struct pause_spell *spell)
{
    return spell->until_ns - spell->from_ns;
}

static inline double pause_link_bps(const struct source_trial *trial, size_t rate)
{
    return trial->notes->link_rate_bps ? (double)trial->notes->link_rate_bps : ethernet_bps[rate];
}
