#include "analyzer/source/merge.h"

#include <errno.h>
#include <glib.h>
#include <inttypes.h>
#include <stdalign.h>

#include "analyzer/source/channel.h"
#include "analyzer/source/record_run.h"

#define MERGE_BATCH 1024U
/* Large enough to hide HDF5's cost for each read, small enough to stay in the cache. */
#define CURSOR_ROWS 8192U
#define CACHE_LINE_BYTES 64U /* a record that lies across two is slow to copy */

struct cursor {
    struct cursor *next, *next_unfinished;
    struct stream_part rest; /* not yet read */
    uint64_t first_row;
    struct stream_reader *reader;
    uint8_t first_port;
    /* From here on, all is zero at the part's start. */
    uint64_t next_ns; /* of rows[at], on the host's clock; it never falls */
    size_t at, count;
    size_t single_until; /* the rows before this one are known to form no record run */
    size_t cnps_until;   /* those from `at` up to this one are known to be CNPs */
    struct stored_rows stored;
    uint64_t latest_ns[RECORD_KINDS][UINT8_MAX + 1]; /* by kind and port */
    alignas(CACHE_LINE_BYTES) struct record rows[CURSOR_ROWS];
};

struct merge {
    struct cursor *cursors, *unfinished;
    size_t flow_count;
    size_t count, record_run_count;
    struct source_trial *trial;
    struct record_run record_runs[MERGE_BATCH / RECORD_RUN_RECORDS_MIN];
    alignas(CACHE_LINE_BYTES) struct record batch[MERGE_BATCH];
};

/* Only the bytes before the rows are zeroed: a search opens many short trials. */
static void *new_aligned(size_t size, size_t zeroed)
{
    void *block = aligned_alloc(CACHE_LINE_BYTES, size);

    if (!block)
        g_error("out of memory");
    return memset(block, 0, zeroed);
}

struct merge *merge_open(struct source_trial *trial)
{
    struct merge *merge = new_aligned(sizeof(*merge), offsetof(struct merge, record_runs));

    merge->trial = trial;
    trial->record_runs = merge->record_runs;
    merge->flow_count = trial->flow_count;
    return merge;
}

static void list_unfinished(struct merge *merge)
{
    merge->unfinished = merge->cursors;
    for (struct cursor *cursor = merge->cursors; cursor; cursor = cursor->next)
        cursor->next_unfinished = cursor->next;
}

void merge_add(struct merge *merge, struct stream_part part, struct stream_reader *reader,
               uint8_t first_port)
{
    struct cursor **last = &merge->cursors;

    while (*last)
        last = &(*last)->next;
    *last = new_aligned(sizeof(**last), offsetof(struct cursor, rows));
    (*last)->rest = part;
    (*last)->first_row = part.first_row;
    (*last)->reader = reader;
    (*last)->first_port = first_port;
    (*last)->next_ns = part.start_ns;
    list_unfinished(merge);
}

void merge_rewind(struct merge *merge)
{
    list_unfinished(merge);
    for (struct cursor *cursor = merge->cursors; cursor; cursor = cursor->next) {
        memset(&cursor->next_ns, 0,
               offsetof(struct cursor, rows) - offsetof(struct cursor, next_ns));
        cursor->rest.first_row = cursor->first_row;
        cursor->next_ns = cursor->rest.start_ns;
    }
}

void merge_close(struct merge *merge)
{
    while (merge->cursors) {
        struct cursor *cursor = merge->cursors;

        merge->cursors = cursor->next;
        free(cursor);
    }
    free(merge);
}

/* `what` completes "row N". */
__attribute__((cold)) static void note_damage(struct merge *merge, const struct cursor *cursor,
                                              const char *what)
{
    if (!merge->trial->damage)
        merge->trial->damage =
            textf("stream %s is damaged: its row %" PRIu64 " %s", cursor->rest.name,
                  cursor->rest.first_row - cursor->count + cursor->at, what);
}

/*
 * What every row satisfies, so that a stream with no checksum is guarded too. Time can fall a
 * little between two ports that are read in turn, and so between the gaps that their records leave.
 */
static inline void check_row(struct merge *merge, struct cursor *cursor, const struct record *row)
{
    if (!row->kind || row->kind >= RECORD_KINDS) {
        note_damage(merge, cursor, "is no record");
        return;
    }
    if (row->flow >= merge->flow_count && row->flow != FLOW_NONE && cursor->rest.ended)
        note_damage(merge, cursor, "names no flow of the trial");
    if (cursor->rest.has_checksum)
        return;
    uint64_t *latest_ns = &cursor->latest_ns[row->kind][row->port];

    if (row->time_ns < *latest_ns && row->kind != RECORD_GAP)
        note_damage(merge, cursor, "goes back in time");
    *latest_ns = row->time_ns;
}

/* Once all rows at hand have been taken. */
static void check_sum(struct merge *merge, struct cursor *cursor)
{
    const struct stream_part *rest = &cursor->rest;
    struct stored_rows *stored = &cursor->stored;

    if (!rest->has_checksum || !cursor->count)
        return;
    checksum_add(&stored->checksum, stored->unsummed,
                 (size_t)(cursor->rows + cursor->count - stored->unsummed));
    if (rest->first_row == rest->end_row && !merge->trial->damage &&
        checksum_value(&stored->checksum) != rest->checksum)
        merge->trial->damage =
            textf("stream %s is damaged: its rows fail their checksum", rest->name);
}

static int refill(struct merge *merge, struct cursor *cursor, struct error *err)
{
    struct stream_part *rest = &cursor->rest;
    size_t wanted = min_u64(rest->end_row - rest->first_row, CURSOR_ROWS);
    ssize_t count = stream_reader_read(cursor->reader, rest->first_row, cursor->rows, wanted, err);

    if (count < 0)
        return (int)count;
    if ((size_t)count < wanted)
        return error_set(err, -EIO, "a stream shrank while it was being read");
    rest->first_row += wanted;
    cursor->at = cursor->single_until = cursor->cnps_until = 0;
    cursor->count = wanted;
    cursor->next_ns = max_u64(cursor->next_ns, cursor->rows->time_ns);
    cursor->stored.unsummed = cursor->rows;
    cursor->stored.flow_count = (uint32_t)merge->flow_count;
    return 0;
}

/* Finds the cursor with the earliest record, or NULL, and when the next of any other comes. */
static int find_earliest(struct merge *merge, struct cursor **earliest, uint64_t *others_ns,
                         struct error *err)
{
    uint64_t earliest_ns = TIME_NEVER;

    *earliest = NULL;
    *others_ns = TIME_NEVER;
    for (struct cursor **link = &merge->unfinished, *cursor; (cursor = *link);) {
        uint64_t time_ns;

        if (cursor->at == cursor->count) {
            int rc;

            check_sum(merge, cursor);
            if (cursor->rest.first_row >= cursor->rest.end_row) {
                *link = cursor->next_unfinished;
                continue;
            }
            if ((rc = refill(merge, cursor, err)))
                return rc;
        }
        link = &cursor->next_unfinished;
        time_ns = cursor->next_ns - cursor->rest.start_ns;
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

/* When the next record of any other cursor comes, CNPs apart. Those would cut record runs short. */
static uint64_t others_past_cnps_ns(const struct merge *merge, const struct cursor *own)
{
    uint64_t others_ns = TIME_NEVER;

    for (struct cursor *cursor = merge->unfinished; cursor; cursor = cursor->next_unfinished) {
        size_t at = max_u64(cursor->at, cursor->cnps_until);

        if (cursor == own)
            continue;
        while (at + 1 < cursor->count && cursor->rows[at].opcode == ROCE_CNP)
            at++;
        cursor->cnps_until = at;
        others_ns = min_u64(others_ns, max_u64(cursor->next_ns, cursor->rows[at].time_ns) -
                                           cursor->rest.start_ns);
    }
    return others_ns;
}

/* Takes the cursor's next row, and any record run that it begins. Returns the count of rows. */
static size_t take_rows(struct merge *merge, struct cursor *cursor, const struct record *row,
                        struct record *out, size_t most, uint64_t until_ns)
{
    check_row(merge, cursor, row);
    *out = *row;
    out->time_ns = cursor->next_ns - cursor->rest.start_ns;
    if (row->flow >= merge->flow_count)
        out->flow = FLOW_NONE;
    if (cursor->first_port && row->kind != RECORD_VERBS && row->kind != RECORD_SUBMIT)
        out->port = (uint8_t)(row->port + cursor->first_port);
    if (most < RECORD_RUN_RECORDS_MIN || record_shape(row + 1) != record_shape(row) ||
        row[RECORD_RUN_RECORDS_MIN - 1].time_ns > until_ns || row->time_ns != cursor->next_ns ||
        cursor->at < cursor->single_until || !record_may_run(out))
        return 1;
    struct record_run *record_run = &merge->record_runs[merge->record_run_count];

    if (!record_run_copy(record_run, row, out, min_u64(most, RECORD_RUN_RECORDS_MAX), until_ns,
                         &cursor->stored)) {
        cursor->single_until = cursor->at + record_run->count;
        return 1;
    }
    merge->record_run_count += record_run->count >= RECORD_RUN_RECORDS_MIN;
    cursor->next_ns = cursor->latest_ns[row->kind][row->port] = row[record_run->count - 1].time_ns;
    return record_run->count;
}

/* Takes what the cursor holds up to a time of the trial, as far as the batch has room. */
static void take_until(struct merge *merge, struct cursor *cursor, uint64_t others_ns)
{
    uint64_t until_ns = cursor->rest.start_ns + min_u64(others_ns, ~cursor->rest.start_ns);
    size_t most = min_u64(cursor->count - cursor->at, MERGE_BATCH - merge->count);
    const struct record *row = &cursor->rows[cursor->at];
    struct record *out = &merge->batch[merge->count];

    do {
        size_t taken = take_rows(merge, cursor, row, out, most, until_ns);

        row += taken;
        out += taken;
        cursor->at += taken;
        most -= taken;
        if (cursor->at < cursor->count)
            cursor->next_ns = max_u64(cursor->next_ns, row->time_ns);
    } while (most && cursor->next_ns <= until_ns);
    merge->count = (size_t)(out - merge->batch);
}

ssize_t merge_read(struct merge *merge, bool cnps_may_lag, const struct record **batch,
                   struct error *err)
{
    *batch = merge->batch;
    merge->count = merge->record_run_count = 0;
    while (merge->count < MERGE_BATCH) {
        struct cursor *cursor;
        uint64_t others_ns;
        int rc = find_earliest(merge, &cursor, &others_ns, err);

        if (rc)
            return rc;
        if (!cursor)
            break;
        take_until(merge, cursor, cnps_may_lag ? others_past_cnps_ns(merge, cursor) : others_ns);
    }
    merge->trial->record_run_count = merge->record_run_count;
    return merge->trial->damage ? 0 : (ssize_t)merge->count;
}
