/* The short cuts through a capture's records leave what the plain way leaves. */
#include "analyzer/base/huge_pages.h"
#include "analyzer/measures/connections/connections.h"
#include "analyzer/measures/connections/steady.h"
#include "tests/unit/chance.h"
#include "tests/unit/support.h"

#define RECORDS 8000U
#define FLOWS 4U
#define ROUNDS 200U

extern const struct measure measure_throughput;

static struct record records[RECORDS];
static struct flow_notes flow_notes[FLOWS];
static const struct trace_flow flows[FLOWS] = { [2].sender = 1, [3].sender = 1 };
static const struct capture_notes notes = { .flows = flow_notes };
static const struct source_trial trial = { .evidence = EVIDENCE_FRAMES | EVIDENCE_CAPTURE,
                                           .flows = flows,
                                           .flow_count = FLOWS,
                                           .resolution_ns = 1,
                                           .stop_ns = TIME_NEVER,
                                           .notes = &notes };

struct made_sender {
    uint32_t psn, left; /* of the message */
    uint16_t wire_bytes;
    enum roce_verb verb;
    unsigned reads; /* in ten messages */
    bool asks;
};

static void make_data(struct made_sender *sender, struct record *record)
{
    bool first = !sender->left;

    if (first) {
        sender->left = 1 + pick(40);
        sender->verb = pick(10) >= sender->reads ? pick(2) : ROCE_VERB_READ;
    }
    record->psn = sender->psn = psn_add(sender->psn, 1);
    record->opcode = roce_data_opcode(sender->verb, first, !--sender->left);
    record->wire_bytes = sender->wire_bytes;
    if (sender->verb != ROCE_VERB_READ)
        record->flags |= !sender->left && sender->asks ? RECORD_ACK_REQ : 0;
    else if (first)
        *record = (struct record){
            record->time_ns, sender->left * 1024ULL + 1024, record->flow, record->psn, 98,
            RECORD_RECEIVED, .opcode = ROCE_READ_REQUEST
        };
    else
        record->flags |= RECORD_REVERSE;
}

static void make_reply(const struct made_sender *sender, struct record *record, uint8_t opcode,
                       uint8_t syndrome)
{
    record->psn = psn_add(sender->psn, -(uint64_t)pick(4));
    record->opcode = opcode;
    record->syndrome = syndrome;
    record->wire_bytes = 86;
    record->flags |= RECORD_REVERSE;
}

static void make_trouble(struct made_sender *sender, struct record *record)
{
    static const uint8_t odd_flags[] = { RECORD_ICRC_BAD, RECORD_RETIMED, RECORD_ACK_REQ };
    unsigned kind = pick(12);

    if (kind == 0) {
        *record = (struct record){ record->time_ns, pick(200), FLOW_NONE, .kind = RECORD_PAUSE };
        return;
    }
    if (kind == 1) {
        make_reply(sender, record, ROCE_ACK,
                   pick(4) ? ROCE_SYNDROME_NAK_SEQUENCE : ROCE_SYNDROME_RNR);
        return;
    }
    sender->psn += kind == 2 ? pick(100) : kind == 3 ? -pick(10) : 0;
    if (kind == 4)
        sender->wire_bytes = (uint16_t)(82 + (512U << pick(4)));
    make_data(sender, record);
    record->time_ns += kind == 5 ? pick(30) * NS_PER_MS : 0;
    record->flags |= kind == 6 ? odd_flags[pick(ARRAY_SIZE(odd_flags))] : 0;
    record->tos = kind == 7 ? (uint8_t)pick(256) : record->tos;
    record->opcode = kind == 8 && !(record->flags & RECORD_REVERSE) ? (uint8_t)pick(ROCE_READ_FIRST)
                                                                    : record->opcode;
    /* A stray from before or ahead, in place of its packet or beside it. */
    record->psn = kind > 8 ? psn_add(record->psn, pick(8) - UINT64_C(4)) : record->psn;
    record->flags |= kind == 9 ? RECORD_ICRC_BAD : 0;
    sender->psn -= kind == 10;
}

static void make_records(unsigned round)
{
    struct made_sender senders[FLOWS];
    uint64_t time_ns = 0;

    pick_seed = round;
    for (unsigned i = 0; i < FLOWS; i++) {
        senders[i] = (struct made_sender){ PSN_MASK - 500, .wire_bytes = 1106, .reads = pick(3) * i,
                                           .asks = i };
        flow_notes[i] = (struct flow_notes){ .framing_bytes = 82, .marked_later = i == 1 };
    }
    for (struct record *record = records; record < records + RECORDS; time_ns = record++->time_ns) {
        *record =
            (struct record){ time_ns + 80 + pick(20), .flow = pick(FLOWS), .kind = RECORD_RECEIVED,
                             .tos = pick(500) ? (uint8_t)(round % 3) : ROCE_CE,
                             .flags = round % 2 ? RECORD_ICRC_GOOD : 0 };
        if (!pick(8U << round % 8))
            make_trouble(&senders[record->flow], record);
        else if (!pick(20))
            make_reply(&senders[record->flow], record, pick(200) ? ROCE_ACK : ROCE_CNP, 0);
        else
            make_data(&senders[record->flow], record);
    }
}

/* Without what only steers the short cuts, and without addresses. */
static struct connection comparable(const struct connection *c)
{
    struct connection copy;

    memcpy(&copy, c, sizeof(copy));
    memset(&copy.steady, 0, sizeof(copy.steady));
    copy.reaction_idle = false;
    copy.used.holes = NULL;
    copy.holds = NULL;
    copy.reaction = NULL;
    copy.pace.host = NULL;
    return copy;
}

static void assert_same_connection(const struct connection *a, const struct connection *b)
{
    struct connection first = comparable(a), second = comparable(b);

    assert_memory_equal(&first, &second, sizeof(first));
}

static size_t follow_both_ways(struct connections *plain, struct connections *quick, size_t count)
{
    size_t steady = 0;

    for (const struct record *record = records; record < records + count; record++) {
        size_t flow = record->flow % FLOWS;

        steady += steady_expects(&quick->rows[flow], record);
        plain->rows[flow].steady.expected = 0;
        plain->rows[flow].reaction_idle = false;
        connections_records(plain, &trial, record, 1);
        connections_records(quick, &trial, record, 1);
        assert_same_connection(&plain->rows[flow], &quick->rows[flow]);
    }
    return steady;
}

/* Returns how many of the first `count` records took the short cut. */
static size_t compare_both_ways(size_t count)
{
    /* A sanitizer would take seconds to mark this much on the heap. */
    struct connections *plain = huge_pages_alloc(sizeof(*plain), 0);
    struct connections *quick = huge_pages_alloc(sizeof(*quick), 0);

    plain->chart.drawn = quick->chart.drawn = true;
    size_t steady = follow_both_ways(plain, quick, count);

    assert_memory_equal(plain->chart.bytes, quick->chart.bytes, FLOWS * sizeof(struct series));
    assert_memory_equal(&plain->chart.marks, &quick->chart.marks, sizeof(struct series));
    for (size_t i = 0; i < 2; i++)
        assert_memory_equal(&plain->hosts[0][i], &quick->hosts[0][i],
                            offsetof(struct host_pace, holds));
    assert_int_equal(plain->pauses.data_frames, quick->pauses.data_frames);
    assert_int_equal(plain->readings.departures_read, quick->readings.departures_read);
    assert_int_equal(plain->readings.count, quick->readings.count);
    connections_close(plain);
    connections_close(quick);
    huge_pages_free(plain, sizeof(*plain));
    huge_pages_free(quick, sizeof(*quick));
    trial_memory_release();
    return steady;
}

static void steady_packets_change_nothing_else(void **state)
{
    size_t steady = 0;

    (void)state;
    for (unsigned round = 0; round < ROUNDS; round++) {
        make_records(round);
        steady += compare_both_ways(RECORDS);
    }
    assert_true(steady > ROUNDS * RECORDS / 4);
}

#define AT(us, opcode_, psn_, ...)                                                                 \
    {                                                                                              \
        .time_ns = (us)*NS_PER_US, .opcode = ROCE_##opcode_, .psn = (psn_), __VA_ARGS__            \
    }

/* Each leaves just one condition of the short cut unmet, and ends with a middle packet. */
static const struct record rare_turns[][7] = {
    /* A PSN is used again within one tick, by a message that ends; and by one that begins. */
    { AT(1, WRITE_FIRST, 0), AT(2, WRITE_MIDDLE, 1), AT(2, SEND_ONLY, 1), AT(3, WRITE_MIDDLE, 2) },
    { AT(1, WRITE_FIRST, 0), AT(2, WRITE_MIDDLE, 1), AT(3, WRITE_LAST, 2), AT(3, SEND_FIRST, 2),
      AT(4, WRITE_MIDDLE, 3) },
    /* The first large packet is a latecomer. */
    { AT(1, WRITE_FIRST, 0), AT(2, WRITE_MIDDLE, 2), AT(2, WRITE_MIDDLE, 1, .wire_bytes = 4178),
      AT(3, WRITE_MIDDLE, 3, .wire_bytes = 4178) },
    /* A packet, its NAK and its resend share a tick. */
    { AT(1, WRITE_FIRST, 0, .flags = RECORD_ACK_REQ), AT(2, WRITE_MIDDLE, 1),
      AT(2, ACK, 1, .flags = RECORD_REVERSE, .syndrome = ROCE_SYNDROME_NAK_SEQUENCE),
      AT(2, WRITE_MIDDLE, 1), AT(3, WRITE_MIDDLE, 2) },
    /* The pace is that of READ responses, and a damaged one has the PSN of a request. */
    { AT(1, READ_REQUEST, 0, .aux = 1024), AT(2, READ_ONLY, 0, .flags = RECORD_REVERSE),
      AT(3, WRITE_FIRST, 1), AT(4, READ_MIDDLE, 2, .flags = RECORD_REVERSE | RECORD_ICRC_BAD),
      AT(4, WRITE_MIDDLE, 2), AT(5, WRITE_MIDDLE, 3) },
    /* The pace turns from READ responses to requests at a latecomer. */
    { AT(1, READ_REQUEST, 0, .aux = 1024), AT(2, READ_ONLY, 0, .flags = RECORD_REVERSE),
      AT(3, WRITE_FIRST, 1), AT(4, WRITE_MIDDLE, 3), AT(5, WRITE_MIDDLE, 2),
      AT(6, WRITE_MIDDLE, 4) },
    /* A latecomer shortens a silence among the requests, but not among the new packets. */
    { AT(1, WRITE_FIRST, 0), AT(2, WRITE_MIDDLE, 2), AT(900, WRITE_MIDDLE, 1),
      AT(10500, WRITE_MIDDLE, 3) },
};

static void rare_turns_go_the_plain_way(void **state)
{
    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(rare_turns); i++) {
        size_t count = 0;

        for (; rare_turns[i][count].time_ns; count++) {
            records[count] = rare_turns[i][count];
            records[count].kind = RECORD_RECEIVED;
            records[count].wire_bytes = records[count].wire_bytes ?: 1106;
        }
        compare_both_ways(count);
    }
}

static void the_next_request_is_followed_as_any(void **state)
{
    (void)state;
    for (unsigned round = 0; round < ROUNDS; round++) {
        struct connection plain = { 0 }, quick = { 0 };

        make_records(round);
        for (const struct record *record = records; record < records + RECORDS; record++) {
            if (record->flow != round % FLOWS)
                continue;
            connection_see(&quick, &trial, record);
            if (roce_is(record->opcode, ROCE_IS_REQUEST)) {
                connection_count_frame(&plain, record);
                follow_any_request(&plain, &trial, record);
            } else {
                connection_see(&plain, &trial, record);
            }
            assert_same_connection(&plain, &quick);
        }
        psn_set_free(&plain.used);
        psn_set_free(&quick.used);
    }
}

static void throughput_takes_a_bin_as_its_records(void **state)
{
    const struct measure *measure = &measure_throughput;
    g_autofree void *plain = g_malloc0(measure->state_bytes);
    g_autofree void *quick = g_malloc0(measure->state_bytes);
    struct source_trial of_trace = trial;

    (void)state;
    of_trace.evidence = EVIDENCE_FRAMES;
    make_records(ROUNDS);
    for (const struct record *batch = records; batch < records + RECORDS; batch += 100) {
        measure->records(plain, &of_trace, batch, 100);
        measure->records(quick, &trial, batch, 100);
        assert_memory_equal(plain, quick, measure->state_bytes);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(steady_packets_change_nothing_else),
        cmocka_unit_test(rare_turns_go_the_plain_way),
        cmocka_unit_test(the_next_request_is_followed_as_any),
        cmocka_unit_test(throughput_takes_a_bin_as_its_records),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
