/*
 * Hands prepared batches to their ports and their records to the logger, in order: at once, or from
 * a thread of its own behind a ring. Only the preparing thread calls these functions.
 */
#pragma once

#include "common/shm/stage.h"
#include "tx-engine/batch.h"

struct sender;

struct sender *sender_open(struct stage *stage);
void sender_close(struct sender *sender);

/* The batch to fill next, or NULL while the ring is full. */
struct batch *sender_reserve(struct sender *sender);
void sender_submit(struct sender *sender);

/* Whether all that was submitted has been sent. */
bool sender_is_idle(const struct sender *sender);

/* Returns once all that was submitted has been sent and recorded. */
void sender_settle(struct sender *sender);
