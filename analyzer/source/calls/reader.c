/* Merges the streams of a process's threads, and pairs each completion with its request. */
#include <errno.h>

#include "analyzer/source/calls/calls.h"
#include "common/trace/checksum.h"
#include "common/trace/stream_reader.h"
#include "common/util/array.h"

#define CURSOR_ROWS 2048U
#define UNDER_WAY_MAX 65536U /* more than a send queue holds: their completions were not seen */
#define OVERTAKEN_MAX 1024U

/* The numbers of <infiniband/verbs.h>, which the analyzer does without. */
#define WC_LAST_TRANSFER 4 /* above it, but for receives, a completion is of a local operation */
#define WC_RECEIVE 0x80

struct cursor {
    struct stream_reader *reader;
    struct checksum checksum; /* its rows are those read so far */
    size_t at, count;
    struct record rows[CURSOR_ROWS];
};

struct request {
    uint64_t posted_ns, returned_ns, mark;
    uint32_t bytes;
    uint16_t id;
    uint8_t verb;
    bool signalled;
};

struct reading {
    struct call_part *part;
    call_handler *handler;
    void *context;
    struct cursor *cursors;
    GHashTable *qps; /* the latest of each device and number */
    struct call_qp *recent;
    guint met; /* of the part's QPs */
};

/* -1 for an operation that sends nothing, such as binding a memory window. */
static int verb_of(uint8_t opcode)
{
    static const int verbs[] = {
        REQUEST_WRITE, REQUEST_WRITE_IMM, REQUEST_SEND, REQUEST_SEND, REQUEST_READ,
        VERB_ATOMIC,   VERB_ATOMIC,       -1,           -1,           REQUEST_SEND
    };

    return opcode < ARRAY_SIZE(verbs) ? verbs[opcode] : -1;
}

/* A post that was accepted, and sends something. */
static bool is_request(const struct record *row)
{
    return row->kind == CALL_POST && !row->syndrome && verb_of(row->opcode) >= 0;
}

static void *key_of(const struct record *row)
{
    return GUINT_TO_POINTER((uint32_t)row->port << 24 | (row->flow & ROCE_QP_MASK));
}

/* Each reading meets the same QPs in the same order. */
static struct call_qp *meet_qp(struct reading *reading, const struct record *row)
{
    GPtrArray *all = reading->part->qps;

    if (reading->met == all->len) {
        struct call_qp *fresh = g_new0(struct call_qp, 1);

        fresh->part = reading->part;
        fresh->index = all->len;
        fresh->node = fresh->peer_node = NODE_NONE;
        fresh->row =
            row->kind == CALL_QP ? *row : (struct record){ .flow = row->flow, .port = row->port };
        g_ptr_array_add(all, fresh);
    }

    struct call_qp *qp = reading->recent = all->pdata[reading->met++];

    qp->posted = qp->completed = qp->received = qp->oldest = 0;
    g_hash_table_insert(reading->qps, key_of(row), qp);
    return qp;
}

static inline struct call_qp *qp_of(struct reading *reading, const struct record *row)
{
    if (reading->recent && key_of(&reading->recent->row) == key_of(row))
        return reading->recent;
    reading->recent = g_hash_table_lookup(reading->qps, key_of(row));
    return reading->recent ? reading->recent : meet_qp(reading, row);
}

static void index_row(struct reading *reading, const struct record *row, struct call_thread *thread,
                      struct call_qp *qp)
{
    struct call_part *part = reading->part;

    part->last_ns = max_u64(part->last_ns, row->time_ns);
    if (qp && is_request(row)) {
        qp->requests++;
        qp->bytes += row->psn;
        qp->plain_writes += verb_of(row->opcode) == REQUEST_WRITE;
        if (!qp->first_notice_ns && request_notifies(verb_of(row->opcode)))
            qp->first_notice_ns = row->time_ns;
        thread->first_post_ns = thread->posts++ ? thread->first_post_ns : row->time_ns;
        thread->last_post_ns = row->time_ns;
    } else if (row->kind == CALL_COMPLETION && qp && row->opcode & WC_RECEIVE) {
        qp->first_receive_ns = qp->first_receive_ns ?: row->time_ns;
    } else if (row->kind == CALL_QP_TEXT && qp && row->opcode < CALL_QP_PIECES) {
        memcpy((char *)&qp->text + row->opcode * sizeof(row->aux), &row->aux, sizeof(row->aux));
    } else if (row->kind == CALL_BYPASS) {
        part->with_cuda |= (row->flags & CALL_WITH_CUDA) != 0;
        part->devx |= !qp;
        if (qp)
            qp->direct = true;
    } else if (row->kind == RECORD_GAP) {
        part->first_gap_ns = min_u64(part->first_gap_ns, row->time_ns);
    }
}

static void retire(struct call_qp *qp, size_t count)
{
    qp->completed += count;
    qp->oldest += count;
    if (2 * qp->oldest < qp->under_way->len)
        return;
    g_array_remove_range(qp->under_way, 0, (guint)qp->oldest);
    qp->oldest = 0;
}

static void take_post(struct reading *reading, struct call_event *event)
{
    const struct record *row = event->row;
    struct call_qp *qp = event->qp;

    event->kind = EVENT_POSTED;
    event->verb = verb_of(row->opcode);
    event->requests = 1;
    event->bytes = row->psn;
    event->posted_ns = row->time_ns;
    event->returned_ns = row->time_ns + row->aux;
    qp->posted++;
    reading->handler(reading->context, event);

    struct request request = { event->posted_ns,
                               event->returned_ns,
                               event->mark,
                               row->psn,
                               row->wire_bytes,
                               (uint8_t)event->verb,
                               (row->flags | qp->row.flags) & CALL_SIGNALLED };

    if (!qp->under_way)
        qp->under_way = g_array_new(false, false, sizeof(request));
    g_array_append_val(qp->under_way, request);
    if (qp->under_way->len - qp->oldest > UNDER_WAY_MAX)
        retire(qp, 1);
}

/*
 * A QP completes in order, and a failed request does so even if it was not signalled. But threads
 * that share a QP or a CQ may take their times in another order, so an earlier signalled request
 * stays under way, unless its completion can have been lost.
 */
static void match_completion(struct call_event *event)
{
    struct call_qp *qp = event->qp;
    size_t first = qp->oldest;
    uint64_t bytes = 0;

    for (size_t i = qp->oldest; qp->under_way && i < qp->under_way->len; i++) {
        const struct request *request = &g_array_index(qp->under_way, struct request, i);

        bytes += request->bytes;
        if (request->id != event->row->wire_bytes ||
            !(request->signalled || event->row->syndrome || !qp->row.kind)) {
            if (request->signalled && qp->part->thread_count > 1 && !qp->part->dropped &&
                i - qp->oldest < OVERTAKEN_MAX) {
                first = i + 1;
                bytes = 0;
            }
            continue;
        }
        event->kind = event->row->syndrome ? EVENT_FAILED : EVENT_COMPLETED;
        event->verb = request->verb;
        event->requests = i + 1 - first;
        event->bytes = bytes;
        event->posted_ns = request->posted_ns;
        event->returned_ns = request->returned_ns;
        event->mark = request->mark;

        struct request *oldest = &g_array_index(qp->under_way, struct request, qp->oldest);

        memmove(oldest + event->requests, oldest, (first - qp->oldest) * sizeof(*oldest));
        retire(qp, event->requests);
        return;
    }
}

static inline void take_row(struct reading *reading, const struct record *row, uint32_t thread)
{
    bool names_qp = row->kind == CALL_POST || row->kind == CALL_COMPLETION ||
                    row->kind == CALL_QP_TEXT ||
                    (row->kind == CALL_BYPASS && row->flow != FLOW_NONE);
    struct call_qp *qp = row->kind == CALL_QP ? meet_qp(reading, row)
                         : names_qp           ? qp_of(reading, row)
                                              : NULL;
    struct call_event event = { .kind = EVENT_OTHER, .row = row, .thread = thread, .qp = qp };

    if (!reading->handler) {
        index_row(reading, row, &reading->part->threads[thread], qp);
        return;
    }
    if (qp && is_request(row)) {
        take_post(reading, &event);
        return;
    }
    if (qp && row->kind == CALL_COMPLETION && !row->syndrome && row->opcode & WC_RECEIVE) {
        event.kind = EVENT_RECEIVED;
        qp->received++;
    } else if (qp && row->kind == CALL_COMPLETION && row->opcode <= WC_LAST_TRANSFER) {
        event.kind = row->syndrome ? EVENT_FAILED : EVENT_OTHER;
        match_completion(&event);
    }
    reading->handler(reading->context, &event);
}

static int refill(struct reading *reading, size_t thread, struct error *err)
{
    const struct call_thread *own = &reading->part->threads[thread];
    struct cursor *cursor = &reading->cursors[thread];
    ssize_t count =
        stream_reader_read(cursor->reader, cursor->checksum.rows, cursor->rows, CURSOR_ROWS, err);
    bool sound =
        count > 0 || own->checksum < 0 || own->checksum == checksum_value(&cursor->checksum);

    if (count < 0)
        return (int)count;
    cursor->at = 0;
    cursor->count = (size_t)count;
    checksum_add(&cursor->checksum, cursor->rows, cursor->count);
    for (struct record *row = cursor->rows; row < cursor->rows + count; row++) {
        sound &= (row->kind >= CALL_POST && row->kind < CALL_KINDS) || row->kind == RECORD_GAP;
        row->time_ns += reading->part->behind_ns;
    }
    if (!sound)
        return error_set(err, -EBADMSG, "stream %s of %s is damaged; copy the trace again",
                         own->stream, reading->part->file);
    return 0;
}

/* Takes from the thread that is earliest until another is. Returns 0 after the last record. */
static int take_some(struct reading *reading, struct error *err)
{
    uint64_t earliest_ns = TIME_NEVER, until_ns = TIME_NEVER;
    struct cursor *earliest = NULL;

    for (struct cursor *c = reading->cursors; c < reading->cursors + reading->part->thread_count;
         c++) {
        if (!c->count)
            continue;
        until_ns = min_u64(until_ns, max_u64(earliest_ns, c->rows[c->at].time_ns));
        if (!earliest || c->rows[c->at].time_ns < earliest_ns) {
            earliest = c;
            earliest_ns = c->rows[c->at].time_ns;
        }
    }
    if (!earliest)
        return 0;

    uint32_t thread = (uint32_t)(earliest - reading->cursors);

    do {
        take_row(reading, &earliest->rows[earliest->at], thread);
    } while (++earliest->at < earliest->count && earliest->rows[earliest->at].time_ns <= until_ns);
    return earliest->at == earliest->count && refill(reading, thread, err) ? -EBADMSG : 1;
}

int calls_read(struct call_part *part, call_handler *handler, void *context, struct error *err)
{
    struct cursor *cursors = g_malloc0_n(part->thread_count + 1, sizeof(*cursors));
    g_autoptr(GHashTable) qps = g_hash_table_new(NULL, NULL);
    struct reading reading = { part, handler, context, cursors, qps, NULL, 0 };
    int rc = 0;

    for (size_t i = 0; !rc && i < part->thread_count; i++)
        if (!(rc =
                  stream_reader_open(part->file, part->threads[i].stream, &cursors[i].reader, err)))
            rc = refill(&reading, i, err);
    if (!rc)
        do {
            rc = take_some(&reading, err);
        } while (rc > 0);
    for (size_t i = 0; i < part->thread_count; i++)
        stream_reader_close(cursors[i].reader);
    g_free(cursors);
    EACH_IN (struct call_qp, qp, part->qps)
        g_clear_pointer(&qp->under_way, g_array_unref);
    return rc;
}
