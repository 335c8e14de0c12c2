/* What requests.c and connection.c share, as they follow a connection's PSNs. */
#pragma once

#include "analyzer/measures/connections/connection.h"

#define DISORDER_NS (50 * NS_PER_US) /* for so long, a latecomer explains NAKs */
#define INSTANT_NS (2 * NS_PER_US)   /* less than any round trip between two NICs */

void follow_request(struct connection *c, const struct source_trial *trial,
                    const struct record *record);

/* Takes the steps back that are in doubt for latecomers or copies. */
void settle_strays(struct connection *c);

/* The latest NAK's packet has arrived. If it was only overtaken, it no longer counts as lost. */
void settle_nak(struct connection *c, bool overtaken);

static inline void note_disorder(struct connection *c)
{
    c->disorder_top = c->top;
    c->disorder_ns = c->last_ns;
}

static inline void count_refills(struct connection *c, uint64_t packets)
{
    c->refills += packets;
    c->counts.lost += packets;
}

static inline void count_loss(struct connection *c)
{
    c->counts.lost++;
    c->counts.losses++;
}

static inline bool was_jumped(const struct connection *c, int64_t position)
{
    return position >= c->jump.first && position <= c->jump.last;
}
