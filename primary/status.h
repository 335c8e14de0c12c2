/* The control messages that only ask; see common/protocol/message.h. */
#pragma once

#include "common/protocol/message.h"
#include "primary/primary.h"

int status_report(struct primary *primary, struct answer *answer, struct error *err);
void status_describe(struct primary *primary, struct answer *answer);
