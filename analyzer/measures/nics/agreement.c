#include "analyzer/measures/nics/agreement.h"

#include <inttypes.h>

#include "analyzer/source/channel.h"
#include "common/trace/bin.h"

#define LOSS_SHARE 0.02 /* of what we sent, so much may fail to count without a word */

enum relation {
    EQUAL,
    AT_LEAST, /* it also counts what the wire does not show, such as the switch's own marks */
    SOME,     /* it may pass over stale ones, so it is wrong only if it stands still */
};

static const struct pairing {
    const char *name;
    const char *also; /* a counter that takes some of the same packets, or NULL */
    enum wire_direction direction;
    enum wire_count count;
    enum relation relation;
} pairings[] = {
    { "np_cnp_sent", "roce_slow_restart_cnps", WIRE_FROM_NIC, WIRE_CNPS, EQUAL }, /* mlx5 */
    { "np_ecn_marked_roce_packets", NULL, WIRE_TO_NIC, WIRE_MARKS, AT_LEAST },
    { "rp_cnp_handled", "rp_cnp_ignored", WIRE_TO_NIC, WIRE_CNPS, EQUAL },
    { "out_of_sequence", NULL, WIRE_FROM_NIC, WIRE_NAKS, AT_LEAST },
    { "packet_seq_err", NULL, WIRE_TO_NIC, WIRE_NAKS, SOME },
    { "out_of_buffer", NULL, WIRE_FROM_NIC, WIRE_RNR_NAKS, AT_LEAST },
    { "rnr_nak_retry_err", NULL, WIRE_TO_NIC, WIRE_RNR_NAKS, SOME },
    { "rx_icrc_encapsulated", NULL, WIRE_TO_NIC, WIRE_BAD_ICRCS, SOME },
    { "cnpSent", NULL, WIRE_FROM_NIC, WIRE_CNPS, EQUAL }, /* irdma */
    { "RxECNMrkd", NULL, WIRE_TO_NIC, WIRE_MARKS, AT_LEAST },
    { "cnpHandled", "cnpIgnored", WIRE_TO_NIC, WIRE_CNPS, EQUAL },
    { "sent_pkts", NULL, WIRE_FROM_NIC, WIRE_FRAMES, AT_LEAST }, /* Soft-RoCE */
    { "rcvd_pkts", NULL, WIRE_TO_NIC, WIRE_FRAMES, SOME },
    { "out_of_seq_request", NULL, WIRE_FROM_NIC, WIRE_NAKS, AT_LEAST },
    { "rcvd_seq_err", NULL, WIRE_TO_NIC, WIRE_NAKS, SOME },
    { "send_rnr_err", NULL, WIRE_FROM_NIC, WIRE_RNR_NAKS, AT_LEAST },
    { "rcvd_rnr_err", NULL, WIRE_TO_NIC, WIRE_RNR_NAKS, SOME },
};

static const char *const nouns[WIRE_COUNTS] = {
    [WIRE_FRAMES] = "packets", [WIRE_MARKS] = "CE marks",    [WIRE_CNPS] = "CNPs",
    [WIRE_NAKS] = "NAKs",      [WIRE_RNR_NAKS] = "RNR NAKs", [WIRE_BAD_ICRCS] = "bad ICRCs",
};

void wire_add(struct wire *wire, const struct record *record, uint64_t times)
{
    uint64_t *counts = wire->counts[record_was_sent(record) ? WIRE_TO_NIC : WIRE_FROM_NIC];
    bool reply = record->kind != RECORD_BIN && roce_is(record->opcode, ROCE_HAS_AETH);
    uint64_t packets = times * record_packets(record);

    counts[WIRE_FRAMES] += packets;
    if (record->flags & RECORD_ICRC_BAD) {
        counts[WIRE_BAD_ICRCS] += packets;
        return;
    }
    counts[WIRE_MARKS] += record_is_data(record) && record_is_ce(record) ? packets : 0;
    counts[WIRE_CNPS] += record->opcode == ROCE_CNP;
    counts[WIRE_NAKS] += reply && record->syndrome == ROCE_SYNDROME_NAK_SEQUENCE;
    counts[WIRE_RNR_NAKS] += reply && roce_syndrome_is_rnr(record->syndrome);
}

json_t *agreement_changes(const json_t *snapshot)
{
    static const char *const groups[] = { "hw_counters", "port_counters" };
    json_t *changes = json_object(), *count;
    const char *name;

    for (size_t i = 0; i < ARRAY_SIZE(groups); i++) {
        const json_t *before = json_object_get(json_object_get(snapshot, "before"), groups[i]);
        json_t *after = json_object_get(json_object_get(snapshot, "after"), groups[i]);

        json_object_foreach (after, name, count) {
            uint64_t then = member_count(before, name), now = member_count(after, name);

            if (json_object_get(before, name))
                json_object_set_new(changes, name,
                                    now < then ? json_null()
                                               : json_integer((json_int_t)(now - then)));
        }
    }
    return changes;
}

/* How many packets the NIC handled beyond those that we saw; UINT64_MAX if it does not say. */
static uint64_t other_packets(const json_t *changes, const struct wire *wire)
{
    static const char *const totals[][2] = { { "port_rcv_packets", "port_xmit_packets" },
                                             { "rcvd_pkts", "sent_pkts" } };

    for (size_t i = 0; i < ARRAY_SIZE(totals); i++) {
        uint64_t others = 0;

        if (!json_is_integer(json_object_get(changes, totals[i][WIRE_TO_NIC])) ||
            !json_is_integer(json_object_get(changes, totals[i][WIRE_FROM_NIC])))
            continue;
        for (size_t way = 0; way < 2; way++) {
            uint64_t counted = member_count(changes, totals[i][way]);

            others += counted - min_u64(counted, wire->counts[way][WIRE_FRAMES]);
        }
        return others;
    }
    return UINT64_MAX;
}

struct outcome {
    const char *word;
    json_t *detail;
};

#define CANNOT_TELL(...) ((struct outcome){ "cannot tell", text_json(__VA_ARGS__) })
#define DISAGREES(...) ((struct outcome){ "disagrees", text_json(__VA_ARGS__) })

/* Other traffic can only add to a counter, so it never excuses this. */
static bool falls_short(const struct pairing *pairing, uint64_t counted, uint64_t seen)
{
    if (pairing->relation == SOME)
        return seen && !counted;
    if (pairing->direction == WIRE_FROM_NIC)
        return counted < seen;
    return (double)counted < (1 - LOSS_SHARE) * (double)seen;
}

static struct outcome judge_shortfall(const struct pairing *pairing, const json_t *changes,
                                      const struct wire *wire, uint64_t missing)
{
    const char *total = json_object_get(changes, "rcvd_pkts") ? "rcvd_pkts" : "port_rcv_packets";
    uint64_t sent = wire->counts[WIRE_TO_NIC][WIRE_FRAMES], arrived = member_count(changes, total);

    if (pairing->direction == WIRE_FROM_NIC)
        return DISAGREES("the NIC sent more than it counted");
    if (!wire->counts[WIRE_FROM_NIC][WIRE_FRAMES])
        return CANNOT_TELL("the NIC never answered, so nothing may have reached it");
    /* A NIC may leave CNPs and damaged frames out of its total, so that shows no loss of them. */
    if (pairing->count == WIRE_MARKS && json_is_integer(json_object_get(changes, total)) &&
        sent - min_u64(sent, arrived) >= missing)
        return CANNOT_TELL("%" PRIu64 " of our packets did not reach the NIC", sent - arrived);
    return DISAGREES("the NIC counted fewer than we sent, unless the path lost or changed them");
}

static struct outcome judge_excess(const json_t *changes, const struct wire *wire, uint64_t excess)
{
    uint64_t others = other_packets(changes, wire);

    if (others == UINT64_MAX)
        return CANNOT_TELL("it counts other traffic too, and the NIC does not say if it had any");
    if (others >= excess)
        return CANNOT_TELL("the NIC also handled %" PRIu64 " packets that the tester did not see",
                           others);
    return DISAGREES("the NIC counted more than the wire showed, and other traffic does not "
                     "account for it");
}

static struct outcome judge(const struct pairing *pairing, const json_t *changes,
                            const struct wire *wire, bool stale)
{
    uint64_t seen = wire->counts[pairing->direction][pairing->count];
    uint64_t own = member_count(changes, pairing->name);
    uint64_t both = own + (pairing->also ? member_count(changes, pairing->also) : 0);

    if (json_is_null(json_object_get(changes, pairing->name)) ||
        (pairing->also && json_is_null(json_object_get(changes, pairing->also))))
        return CANNOT_TELL("the counter wrapped or was reset");
    if (stale)
        return CANNOT_TELL("the kernel caches the counters too long; lower hw_counters/lifespan");
    if (falls_short(pairing, both, seen))
        return judge_shortfall(pairing, changes, wire, seen - both);
    if (own > seen && wire->unseen)
        return CANNOT_TELL("the tester did not see all of the NIC's traffic");
    if (own > seen && pairing->relation == EQUAL)
        return judge_excess(changes, wire, own - seen);
    return (struct outcome){ "agrees", NULL };
}

json_t *agreement_judge(const json_t *changes, const struct wire *wire, bool stale)
{
    json_t *rows = json_object();

    for (const struct pairing *p = pairings; p < pairings + ARRAY_SIZE(pairings); p++) {
        uint64_t seen = wire->counts[p->direction][p->count];
        uint64_t counted = member_count(changes, p->name);

        if (!json_object_get(changes, p->name) || (!seen && !counted))
            continue;
        struct outcome outcome = judge(p, changes, wire, stale);

        json_object_set_new(rows, p->name,
                            json_pack("{sI sI so ss so*}", "counted", (json_int_t)counted, "wire",
                                      (json_int_t)seen, "what",
                                      text_json("%s %s the NIC", nouns[p->count],
                                                p->direction == WIRE_TO_NIC ? "to" : "from"),
                                      "outcome", outcome.word, "detail", outcome.detail));
    }
    return rows;
}
