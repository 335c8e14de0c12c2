/* The two things that a draft is made from. Each leaves it finished. */
#pragma once

#include "analyzer/draft/draft.h"
#include "analyzer/source/calls/calls.h"
#include "analyzer/source/source.h"

#define ATOMIC_BYTES 8U /* of the READ that stands for an atomic */

/* The draft's `symptom` and `centre` must be set, the latter as a node of the trace. */
int draft_from_calls(struct draft *draft, const struct call_trace *trace, struct error *err);

/* Follows a capture's flows from batch to batch. */
struct capture_watch *draft_watch_capture(struct draft *draft);
void draft_take_records(struct capture_watch *watch, const struct source_trial *trial,
                        const struct record *records, size_t count);
void draft_unwatch_capture(struct capture_watch *watch);

/* Once the capture is read to its end, and while its source is still open. */
void draft_finish_capture(struct capture_watch *watch);
