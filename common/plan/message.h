#pragma once

#include "common/plan/plan.h"

/* The room that one message's data takes on the wire; for READ, its responses. */
uint64_t plan_message_wire_bytes(const struct plan *plan, const struct plan_group *group);
