#include "analyzer/source/merge.h"

#include <errno.h>
#include <stdlib.h>

#include "common/util/base.h"

/* Large enough to hide HDF5's cost for each read, small enough to stay in the cache. */
#define CURSOR_ROWS 8192U

struct cursor {
    struct cursor *next;
    struct stretch rest; /* not yet read */
    uint64_t last_ns;
    size_t at, count;
    struct record rows[CURSOR_ROWS];
};

struct merge {
    struct cursor *cursors;
    size_t flow_count;
    struct record batch[MERGE_BATCH];
};

struct merge *merge_open(size_t flow_count)
{
    struct merge *merge = calloc(1, sizeof(*merge));

    if (merge)
        merge->flow_count = flow_count;
    return merge;
}

int merge_add(struct merge *merge, const struct stretch *stretch)
{
    struct cursor **last = &merge->cursors;

    while (*last)
        last = &(*last)->next;
    *last = calloc(1, sizeof(**last));
    if (!*last)
        return -ENOMEM;
    (*last)->rest = *stretch;
    return 0;
}

void merge_close(struct merge *merge)
{
    while (merge && merge->cursors) {
        struct cursor *cursor = merge->cursors;

        merge->cursors = cursor->next;
        free(cursor);
    }
    free(merge);
}

static void normalise(struct cursor *cursor, size_t flow_count)
{
    uint64_t start_ns = cursor->rest.start_ns;
    uint64_t last_ns = max_u64(cursor->last_ns, start_ns);
    uint8_t first_port = cursor->rest.first_port;

    for (struct record *row = cursor->rows; row < cursor->rows + cursor->count; row++) {
        last_ns = max_u64(last_ns, row->time_ns);
        row->time_ns = last_ns - start_ns;
        if (row->flow >= flow_count)
            row->flow = FLOW_NONE;
        if (first_port && row->kind != RECORD_VERBS && row->kind != RECORD_SUBMIT)
            row->port = (uint8_t)(row->port + first_port);
    }
    cursor->last_ns = last_ns;
}

static int refill(struct cursor *cursor, size_t flow_count, struct error *err)
{
    struct stretch *rest = &cursor->rest;
    size_t wanted = min_u64(rest->end_row - rest->first_row, CURSOR_ROWS);
    ssize_t count = stream_reader_read(rest->reader, rest->first_row, cursor->rows, wanted, err);

    if (count < 0)
        return (int)count;
    if ((size_t)count < wanted)
        return error_set(err, -EIO, "a stream shrank while it was being read");
    rest->first_row += wanted;
    cursor->at = 0;
    cursor->count = wanted;
    normalise(cursor, flow_count);
    return 0;
}

/* Finds the cursor with the earliest record, or NULL, and when the next of any other comes. */
static int find_earliest(struct merge *merge, struct cursor **earliest, uint64_t *others_ns,
                         struct error *err)
{
    uint64_t earliest_ns = TIME_NEVER;

    *earliest = NULL;
    *others_ns = TIME_NEVER;
    for (struct cursor *cursor = merge->cursors; cursor; cursor = cursor->next) {
        uint64_t time_ns;

        if (cursor->at == cursor->count) {
            int rc;

            if (cursor->rest.first_row >= cursor->rest.end_row)
                continue;
            if ((rc = refill(cursor, merge->flow_count, err)))
                return rc;
        }
        time_ns = cursor->rows[cursor->at].time_ns;
        if (!*earliest || time_ns < earliest_ns) {
            *others_ns = earliest_ns;
            *earliest = cursor;
            earliest_ns = time_ns;
        } else {
            *others_ns = min_u64(*others_ns, time_ns);
        }
    }
    return 0;
}

ssize_t merge_read(struct merge *merge, const struct record **batch, struct error *err)
{
    size_t count = 0;

    *batch = merge->batch;
    while (count < MERGE_BATCH) {
        struct cursor *cursor;
        uint64_t others_ns;
        size_t at, end;
        int rc = find_earliest(merge, &cursor, &others_ns, err);

        if (rc)
            return rc;
        if (!cursor)
            break;
        end = min_u64(cursor->count, cursor->at + MERGE_BATCH - count);
        for (at = cursor->at; at < end && cursor->rows[at].time_ns <= others_ns; at++)
            merge->batch[count++] = cursor->rows[at];
        cursor->at = at;
    }
    return (ssize_t)count;
}
