/*
 * Remembers what the parser and the table of directions made of recent frames. Most frames differ
 * from an earlier one only in fields that decide neither their layout nor their direction, and then
 * need no parse and no look-up (the benchmark's row `pcap`). Safe on any bytes.
 */
#pragma once

#include "analyzer/source/capture/pairing.h"
#include "analyzer/source/capture/reader.h"

#define LOOKALIKE_BITS 12U
#define LOOKALIKE_CHUNKS_MAX 4U

typedef uint64_t header_chunk __attribute__((vector_size(16), aligned(1), may_alias));

/* With IPv4, one cache line. */
struct lookalike {
    _Alignas(64) uint64_t outline; /* its lengths and its link header */
    uint32_t key_number;           /* in pairing.keys */
    uint16_t wire_bytes;
    uint16_t rest_at; /* its ICRC, if it is whole; else 1 if it has extension headers; else 0 */
    _Alignas(16) header_chunk headers[LOOKALIKE_CHUNKS_MAX]; /* from the IP header on */
};

/* Starts zeroed. */
struct lookalikes {
    struct lookalike slots[1U << LOOKALIKE_BITS];
};

#define LOOKALIKES_BATCH 128U /* frames whose headers stay in the first-level cache */

/*
 * Makes a record of each frame, up to the first that is not sound RoCE in no tunnel or that has no
 * pairing_key_number(). Takes at most a batch, and returns how many. A record has that number for
 * its `flow`, says in `port` whether the frame has BECN, and has no time yet.
 */
size_t lookalikes_read(struct lookalikes *lookalikes, const struct pairing *pairing,
                       const struct stamped_frame *frames, size_t count, struct record *records);
