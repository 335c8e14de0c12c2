#include "analyzer/source/live/tap.h"

#define WANTED_NS (10 * NS_PER_S) /* outlasts a slow terminal */

void tap_renew(struct tap *tap)
{
    tap->ring->wanted_until_ns = monotonic_ns() + WANTED_NS;
}

bool tap_look(struct tap *tap)
{
    const struct live_ring *ring = tap->ring;
    uint64_t now_ns = ring->now_ns, end_rows[LIVE_STREAMS_MAX] = { 0 };

    for (uint32_t i = 0; i < ring->stream_count; i++)
        end_rows[i] = ring->streams[i].end_row;
    if (ring->start_ns != tap->start_ns) /* last, because the logger writes it first */
        return false;
    tap->now_ns = now_ns;
    memcpy(tap->end_rows, end_rows, sizeof(end_rows));
    return true;
}

void tap_skip(struct tap *tap, uint32_t stream, uint64_t row)
{
    tap->dropped += row - min_u64(row, tap->next_rows[stream]);
    tap->next_rows[stream] = max_u64(row, tap->next_rows[stream]);
}

static size_t merge(struct tap *tap, struct record *records, size_t room)
{
    size_t count = 0;

    while (count < room) {
        const struct record *earliest = NULL;
        uint32_t chosen = 0;

        for (uint32_t i = 0; i < tap->ring->stream_count; i++) {
            const struct record *head = &tap->ring->streams[i].rows[tap->next_rows[i] % LIVE_ROWS];

            if (tap->next_rows[i] < tap->end_rows[i] &&
                (!earliest || head->time_ns < earliest->time_ns)) {
                earliest = head;
                chosen = i;
            }
        }
        if (!earliest)
            break;
        records[count++] = *earliest;
        tap->next_rows[chosen]++;
    }
    return count;
}

/* Whether every row that was read since `from_rows` was still there afterwards. */
static bool was_whole(const struct tap *tap, const uint64_t *from_rows)
{
    for (uint32_t i = 0; i < tap->ring->stream_count; i++)
        if (tap->next_rows[i] > from_rows[i] &&
            live_stream_oldest_row(&tap->ring->streams[i]) > from_rows[i])
            return false;
    return true;
}

size_t tap_read(struct tap *tap, struct record *records, size_t room)
{
    uint64_t from_rows[LIVE_STREAMS_MAX];

    for (;;) {
        /* One that has been lapped starts well ahead of the writer, or it would be lapped again. */
        for (uint32_t i = 0; i < tap->ring->stream_count; i++) {
            const struct live_stream *stream = &tap->ring->streams[i];
            uint64_t oldest_row = live_stream_oldest_row(stream);
            uint64_t margin = oldest_row == stream->first_row ? 0 : LIVE_ROWS / 2;

            if (tap->next_rows[i] < oldest_row)
                tap_skip(tap, i, min_u64(oldest_row + margin, tap->end_rows[i]));
        }
        memcpy(from_rows, tap->next_rows, sizeof(from_rows));
        size_t count = merge(tap, records, room);

        if (was_whole(tap, from_rows))
            return count;
        tap->dropped += count;
    }
}
