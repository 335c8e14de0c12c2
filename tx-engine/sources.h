/* The engine's sources. Each _open adds its own, if the plan needs any. */
#pragma once

#include "common/shm/lane_event.h"
#include "tx-engine/engine.h"

/* inbox.c: rx's events, and our hosts' announcements. */
void inbox_open(struct engine *engine);
void inbox_announce(struct engine *engine);
/* Looks for events that act before turn.until_ps; returns the time of the first, even if later. */
uint64_t inbox_refresh(struct engine *engine);

/* phases.c: changes of the load. */
void phases_open(struct engine *engine);

/* streams.c: continuous load. */
void streams_open(struct engine *engine);
/* A flow's requester may be able to send again. */
void streams_wake(struct engine *engine, uint32_t flow, uint64_t time_ps);

/* spread/: flows whose messages choose among paths. After streams_open(). */
void spread_open(struct engine *engine);
void spread_set_rate(struct engine *engine, uint32_t group, uint64_t rate_bps, uint64_t time_ps);
void spread_follow_links(struct engine *engine, uint64_t time_ps);
/* For a spread flow's QP: after an ACK timeout; after any change, in place of streams_wake(). */
void spread_time_out(struct engine *engine, uint32_t flow, uint64_t time_ps);
void spread_note(struct engine *engine, uint32_t flow, uint64_t time_ps);

/* sequence.c: explicit packets. */
void sequence_open(struct engine *engine);

/* timed_cnps.c: rules that run by the clock. */
void timed_cnps_open(struct engine *engine);
/* The flow's first packet came then, which starts the rules that wait for it. */
void timed_cnps_begin(struct engine *engine, uint32_t flow, uint64_t time_ps);

/* reads.c: READ responses. */
void reads_open(struct engine *engine);
void reads_accept(struct engine *engine, const struct lane_event *event);

/* timers.c: the requesters' timeouts, and what follows from any change of their state. */
void timers_open(struct engine *engine);
void timers_note(struct engine *engine, uint32_t flow, bool had_failed, uint64_t time_ps);

/* replies.c: no source, but what all send ACKs and CNPs from. */
void replies_open(struct engine *engine);

/* emit.c: packets that a rule has kept back. */
void kept_open(struct engine *engine);

/* fillers.c: the few filler frames that test, before a trial, whether the fabric drops them. */
void fillers_open(struct engine *engine);
