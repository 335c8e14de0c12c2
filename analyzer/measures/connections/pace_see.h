/* Adds each packet to its connection's pace. Inline, for the benchmark's row `pcap`. */
#pragma once

#include "analyzer/measures/connections/pace.h"
#include "common/roce/psn.h"

#define HOST_WINDOW_PACKETS 64U
#define WINDOW_GAPS 16U
#define STEP_PSNS_MAX 64
#define SILENCE_MIN_NS (10 * NS_PER_MS)

void pace_close_host_window(struct host_pace *host, uint64_t time_ns, uint64_t resolution_ns);
void pace_close_window(struct pace *pace, uint64_t time_ns, uint64_t resolution_ns);

static inline void add_gap(struct stretch *stretch, uint64_t time_ns, uint64_t bytes)
{
    stretch->gaps++;
    stretch->time_ns += time_ns;
    stretch->bytes += bytes;
}

static inline void add_message_gap(struct pace *pace, const struct record *record, uint64_t bytes,
                                   uint64_t resolution_ns)
{
    add_gap(&pace->messages, record->time_ns - pace->time_ns, bytes);
    pace->shared_bytes += pace->host->bytes - pace->host_bytes + bytes - record->wire_bytes;
    if (pace->messages.gaps - pace->window.gaps >= WINDOW_GAPS)
        pace_close_window(pace, record->time_ns, resolution_ns);
}

static inline void take_gap(struct pace *pace, const struct record *record, uint64_t bytes,
                            uint64_t resolution_ns)
{
    uint64_t gap_ns = record->time_ns - pace->time_ns;

    add_gap(&pace->flowing, gap_ns, bytes);
    if (!pace->inside || roce_is(record->opcode, ROCE_IS_FIRST))
        return;
    /* One long silence is an event. Two in a row are a rate. */
    pace->silences = gap_ns < SILENCE_MIN_NS ? 0 : pace->silences + 1;
    if (pace->silences != 1)
        add_message_gap(pace, record, bytes, resolution_ns);
}

static inline void pace_move_on(struct pace *pace, const struct record *record, uint64_t bytes)
{
    pace->bytes += bytes;
    pace->psn = record->psn;
    pace->time_ns = record->time_ns;
    pace->host_bytes = pace->host->bytes;
}

static inline void host_pace_see(struct host_pace *host, const struct record *record,
                                 uint64_t resolution_ns)
{
    host->bytes += record->wire_bytes;
    if (host->packets++ % HOST_WINDOW_PACKETS == 0)
        pace_close_host_window(host, record->time_ns, resolution_ns);
}

/* Takes the next packet inside a message, where nothing broke and no long silence came. */
static inline void pace_see_next(struct pace *pace, const struct record *record,
                                 uint64_t resolution_ns)
{
    add_gap(&pace->flowing, record->time_ns - pace->time_ns, record->wire_bytes);
    pace->silences = 0;
    add_message_gap(pace, record, record->wire_bytes, resolution_ns);
    pace_move_on(pace, record, record->wire_bytes);
}

/* Takes a packet with payload. Returns whether it was a new one of the measured direction. */
static inline bool pace_see(struct pace *pace, struct host_pace *host, const struct record *record,
                            uint64_t resolution_ns)
{
    int32_t step = psn_diff(record->psn, pace->psn);

    host_pace_see(host, record, resolution_ns);
    if (host != pace->host) {
        if ((pace->other_bytes += record->wire_bytes) <= 2 * pace->bytes)
            return false;
        *pace = (struct pace){ .host = host,
                               .reverse = record->flags & RECORD_REVERSE,
                               .broken = true,
                               .window_ns = record->time_ns };
        step = 1;
    }
    if (step <= 0)
        return false;
    if (step > STEP_PSNS_MAX) {
        pace->broken = true;
        step = 1;
    }
    if (!pace->broken)
        take_gap(pace, record, (uint64_t)step * record->wire_bytes, resolution_ns);
    pace_move_on(pace, record, (uint64_t)step * record->wire_bytes);
    pace->inside = !roce_is(record->opcode, ROCE_IS_LAST);
    pace->broken = false;
    return true;
}
