/* Counts what a connection carries. connection.c follows its PSNs, and says what is new. */
#pragma once

#include "analyzer/measures/connections/connection.h"

/* Every frame, resent or not. */
void census_frame(struct connection *c, const struct record *record);

/* A request whose PSN has not been seen before. */
void census_message(struct connection *c, const struct source_trial *trial,
                    const struct record *record);

/* A response's syndrome, before the connection acts on it. An ACK's counts for nothing. */
void census_refusal(struct connection *c, uint8_t syndrome);
