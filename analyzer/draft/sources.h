/* The two things that a draft is made from. Each leaves it finished. */
#pragma once

#include "analyzer/draft/draft.h"
#include "analyzer/source/calls/calls.h"
#include "analyzer/source/source.h"

/* The draft's `symptom` and `centre` must be set, the latter as a node of the trace. */
int draft_from_calls(struct draft *draft, const struct call_trace *trace, struct error *err);

/* Has the draft see each batch that the capture yields. draft_end_capture() must follow. */
void draft_watch_capture(struct draft *draft, struct source *source);

/* While the source is still open. `whole`: it was read to its end. */
void draft_end_capture(struct source *source, bool whole);
