#include "analyzer/source/live/ring_reader.h"

#define WANTED_NS (10 * NS_PER_S) /* outlasts a slow terminal */

void ring_reader_renew(struct ring_reader *reader)
{
    reader->ring->wanted_until_ns = monotonic_ns() + WANTED_NS;
}

bool ring_reader_look(struct ring_reader *reader)
{
    const struct live_ring *ring = reader->ring;
    uint64_t now_ns = ring->now_ns, end_rows[LIVE_STREAMS_MAX] = { 0 };

    for (uint32_t i = 0; i < ring->stream_count; i++)
        end_rows[i] = ring->streams[i].end_row;
    if (ring->start_ns != reader->start_ns) /* last, because the logger writes it first */
        return false;
    reader->now_ns = now_ns;
    memcpy(reader->end_rows, end_rows, sizeof(end_rows));
    return true;
}

void ring_reader_skip(struct ring_reader *reader, uint32_t stream, uint64_t row)
{
    reader->dropped += excess_u64(row, reader->next_rows[stream]);
    reader->next_rows[stream] = max_u64(row, reader->next_rows[stream]);
}

static size_t merge(struct ring_reader *reader, struct record *records, size_t room)
{
    size_t count = 0;

    while (count < room) {
        const struct record *earliest = NULL;
        uint32_t chosen = 0;

        for (uint32_t i = 0; i < reader->ring->stream_count; i++) {
            const struct record *head =
                &reader->ring->streams[i].rows[reader->next_rows[i] % LIVE_ROWS];

            if (reader->next_rows[i] < reader->end_rows[i] &&
                (!earliest || head->time_ns < earliest->time_ns)) {
                earliest = head;
                chosen = i;
            }
        }
        if (!earliest)
            break;
        records[count++] = *earliest;
        reader->next_rows[chosen]++;
    }
    return count;
}

/* Whether every row that was read since `from_rows` was still there afterwards. */
static bool was_whole(const struct ring_reader *reader, const uint64_t *from_rows)
{
    for (uint32_t i = 0; i < reader->ring->stream_count; i++)
        if (reader->next_rows[i] > from_rows[i] &&
            live_stream_oldest_row(&reader->ring->streams[i]) > from_rows[i])
            return false;
    return true;
}

size_t ring_reader_read(struct ring_reader *reader, struct record *records, size_t room)
{
    uint64_t from_rows[LIVE_STREAMS_MAX];

    for (;;) {
        /* A reader that the logger has overtaken skips half a ring more, to stay ahead of it. */
        for (uint32_t i = 0; i < reader->ring->stream_count; i++) {
            const struct live_stream *stream = &reader->ring->streams[i];
            uint64_t oldest_row = live_stream_oldest_row(stream);
            uint64_t margin = oldest_row == stream->first_row ? 0 : LIVE_ROWS / 2;

            if (reader->next_rows[i] < oldest_row)
                ring_reader_skip(reader, i, min_u64(oldest_row + margin, reader->end_rows[i]));
        }
        memcpy(from_rows, reader->next_rows, sizeof(from_rows));
        size_t count = merge(reader, records, room);

        if (was_whole(reader, from_rows))
            return count;
        reader->dropped += count;
    }
}
