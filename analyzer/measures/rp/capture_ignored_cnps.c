/*
 * Senders that hold their rate under CNPs. A steady rate alone proves nothing, since working
 * congestion control settles too: the CNPs must come too densely for any recovery, and for longer
 * than a queue before the capture point could hide the cuts. A capture shows neither the link's
 * rate nor the CNPs before its start, so the rule for runs (cnp_response.c) cannot judge it.
 */
#include "analyzer/measures/rp/cnp_response.h"

#define TRAIN_GAP_MAX_NS (120 * NS_PER_US)
#define TRAIN_CNPS_MIN 32U
#define WINDOW_PACKETS 32U
#define WINDOW_TICKS 32U
#define WINDOWS_MIN 4U
#define STEADY_SHARE 0.85
#define UNMARKED_NS (500 * NS_PER_US)
#define MARKED_NS (10 * NS_PER_MS)
#define BUFFER_BYTES (UINT64_C(16) << 20)
/* A slower sender may be at its floor, unless it ran just as fast before the first CNP. */
#define FLOOR_BPS 2e9
#define FREE_FLOOR_BPS 2e8
#define FINDINGS_MAX 8U

/* CNPs with no long gap between them, during which the rate has held. */
struct steady_train {
    uint64_t from_ns, until_ns, bytes, cnps, windows;
    double first_bps;
    bool marked, began_free;
};

struct watched_sender {
    uint64_t window_ns, window_bytes, window_packets;
    double window_bps;
    bool had_cnp, ignores;
    struct steady_train train; /* kept as it was once `ignores` is set */
};

static bool proves_cnps_ignored(const struct steady_train *train)
{
    uint64_t length_ns = train->until_ns - train->from_ns;

    if (train->cnps < TRAIN_CNPS_MIN || train->windows < WINDOWS_MIN || length_ns < UNMARKED_NS ||
        train->first_bps < (train->began_free ? FREE_FLOOR_BPS : FLOOR_BPS))
        return false;
    return !train->marked || length_ns >= MARKED_NS || train->bytes >= BUFFER_BYTES;
}

static void see_cnp(struct watched_sender *sender, uint64_t time_ns)
{
    struct steady_train *train = &sender->train;

    if (!train->cnps || time_ns > train->until_ns + TRAIN_GAP_MAX_NS)
        *train = (struct steady_train){ .from_ns = time_ns,
                                        .first_bps = sender->window_bps,
                                        .began_free = !sender->had_cnp };
    train->cnps++;
    train->until_ns = time_ns;
    sender->had_cnp = true;
}

static void close_window(struct watched_sender *sender, uint64_t time_ns)
{
    struct steady_train *train = &sender->train;

    sender->window_bps = (double)sender->window_bytes * 8e9 / (double)(time_ns - sender->window_ns);
    train->bytes += sender->window_bytes;
    train->windows++;
    if (train->first_bps == 0)
        train->first_bps = sender->window_bps;
    if (sender->window_bps < STEADY_SHARE * train->first_bps ||
        sender->window_bps * STEADY_SHARE > train->first_bps)
        train->cnps = 0;
    sender->ignores = proves_cnps_ignored(train);
    sender->window_packets = 0;
}

static void see_data(struct watched_sender *sender, const struct record *record,
                     uint64_t resolution_ns)
{
    sender->train.marked |= record_is_ce(record);
    if (sender->window_packets >= WINDOW_PACKETS &&
        record->time_ns >= sender->window_ns + WINDOW_TICKS * resolution_ns)
        close_window(sender, record->time_ns);
    if (!sender->window_packets++) {
        sender->window_ns = record->time_ns;
        sender->window_bytes = 0;
    }
    sender->window_bytes += record->wire_bytes;
}

static int ignored_records(void *state, const struct source_trial *trial,
                           const struct record *records, size_t count)
{
    struct channel_table *table = state;

    channel_table_fit(table, trial, sizeof(struct watched_sender));
    for (const struct record *record = records; record < records + count; record++) {
        bool cnp = record->opcode == ROCE_CNP;
        struct watched_sender *sender;

        if (record->flow == FLOW_NONE || !(cnp || record_is_data(record)))
            continue;
        sender = (struct watched_sender *)table->rows + (record_channel(record) ^ cnp);
        if (sender->ignores)
            continue;
        if (!cnp)
            see_data(sender, record, trial->resolution_ns);
        else if (!(record->flags & RECORD_ICRC_BAD))
            see_cnp(sender, record->time_ns);
    }
    return 0;
}

static int ignored_end(void *state, const struct source_trial *trial, struct result *result)
{
    const struct channel_table *table = state;
    const struct watched_sender *senders = table->rows;
    size_t most = LENGTH(result->findings) + FINDINGS_MAX;

    for (size_t i = 0; i < table->count && LENGTH(result->findings) < most; i++) {
        const struct steady_train *train = &senders[i].train;

        /* The tester marks its own packets, and holds its rate on purpose. */
        if (!senders[i].ignores || trial->notes->flows[i / 2].guessed ||
            (trial->notes->from_tester && train->marked))
            continue;
        sender_report_not_dcqcn(result, RP_HEEDS_CNP, channel_name(trial, i ^ 1), NULL,
                                textf("A QP kept sending %s while %zu CNPs went to it within %s.",
                                      quantity(train->first_bps, "bit/s"), (size_t)train->cnps,
                                      quantity((double)(train->until_ns - train->from_ns), "ns")));
    }
    return 0;
}

static void ignored_close(void *state)
{
    channel_table_clear(state);
}

const struct measure measure_capture_ignored_cnps = {
    .name = "deafness",
    .evidence = EVIDENCE_CAPTURE,
    .state_bytes = sizeof(struct channel_table),
    .records = ignored_records,
    .end_trial = ignored_end,
    .close = ignored_close,
};
