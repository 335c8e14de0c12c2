/* Whether a NIC's own counters agree with what the tester saw of it on the wire. */
#include <inttypes.h>

#include "analyzer/measures/nics/nics.h"

#define LOSS_SHARE 0.02 /* of what we sent may go uncounted before that is a disagreement */

/* In place of by how much a counter rose. */
#define RISE_ABSENT (-1)
#define RISE_RESET (-2)

enum relation {
    EQUAL,
    AT_LEAST, /* it also counts what the wire does not show, such as the switch's own marks */
    SOME,     /* it may pass over stale ones, so it is wrong only if it stands still */
};

static const struct counter_rule {
    const char *name;
    const char *also; /* a counter that takes some of the same packets, or NULL */
    enum wire_direction direction;
    enum wire_count count;
    enum relation relation;
} rules[] = {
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

static int64_t rise_of(struct fact *before, const struct fact *after)
{
    const struct fact *then = after ? fact_find(before, after->name) : NULL;

    if (!then)
        return RISE_ABSENT;
    return after->number < then->number ? RISE_RESET : after->number - then->number;
}

static int64_t rise(const struct snapshot *snapshot, const char *name)
{
    const struct fact *of_port = fact_find(snapshot->after.port_counters, name);

    if (of_port)
        return rise_of(snapshot->before.port_counters, of_port);
    return rise_of(snapshot->before.hw_counters, fact_find(snapshot->after.hw_counters, name));
}

static uint64_t count_of(int64_t rise)
{
    return rise < 0 ? 0 : (uint64_t)rise;
}

/* How many packets the NIC handled beyond those that we saw; UINT64_MAX if it does not say. */
static uint64_t other_packets(const struct snapshot *snapshot, const struct wire_counts *wire)
{
    static const char *const totals[][2] = { { "port_rcv_packets", "port_xmit_packets" },
                                             { "rcvd_pkts", "sent_pkts" } };

    for (size_t i = 0; i < ARRAY_SIZE(totals); i++) {
        int64_t in = rise(snapshot, totals[i][0]), out = rise(snapshot, totals[i][1]);

        if (in >= 0 && out >= 0)
            return count_of(in - (int64_t)wire->counts[WIRE_TO_NIC][WIRE_FRAMES]) +
                   count_of(out - (int64_t)wire->counts[WIRE_FROM_NIC][WIRE_FRAMES]);
    }
    return UINT64_MAX;
}

#define OUTCOME(word, ...)                                                                         \
    ((struct counter_check){ .agreement = (word), .detail = textf(__VA_ARGS__) })
#define CANNOT_TELL(...) OUTCOME(COUNTER_CANNOT_TELL, __VA_ARGS__)
#define DISAGREES(...) OUTCOME(COUNTER_DISAGREES, __VA_ARGS__)

/* Other traffic can only add to a counter, so it cannot explain one that is too low. */
static bool falls_short(const struct counter_rule *rule, uint64_t counted, uint64_t seen)
{
    if (rule->relation == SOME)
        return seen && !counted;
    if (rule->direction == WIRE_FROM_NIC)
        return counted < seen;
    return (double)counted < (1 - LOSS_SHARE) * (double)seen;
}

static struct counter_check judge_shortfall(const struct counter_rule *rule,
                                            const struct snapshot *snapshot,
                                            const struct wire_counts *wire, uint64_t missing)
{
    const char *total =
        rise(snapshot, "rcvd_pkts") != RISE_ABSENT ? "rcvd_pkts" : "port_rcv_packets";
    int64_t arrived = rise(snapshot, total);
    uint64_t lost = count_of((int64_t)wire->counts[WIRE_TO_NIC][WIRE_FRAMES] - arrived);

    if (rule->direction == WIRE_FROM_NIC)
        return DISAGREES("the NIC sent more than it counted");
    if (!wire->counts[WIRE_FROM_NIC][WIRE_FRAMES])
        return CANNOT_TELL("the NIC never answered, so nothing may have reached it");
    /* A NIC may leave CNPs and damaged frames out of its total, so that shows no loss of them. */
    if (rule->count == WIRE_MARKS && arrived >= 0 && lost >= missing)
        return CANNOT_TELL("%" PRIu64 " of our packets did not reach the NIC", lost);
    return DISAGREES("the NIC counted fewer than we sent, unless the path lost or changed them");
}

static struct counter_check judge_excess(const struct snapshot *snapshot,
                                         const struct wire_counts *wire, uint64_t excess)
{
    uint64_t others = other_packets(snapshot, wire);

    if (others == UINT64_MAX)
        return CANNOT_TELL("it counts other traffic too, and the NIC does not say if it had any");
    if (others >= excess)
        return CANNOT_TELL("the NIC also handled %" PRIu64 " packets that the tester did not see",
                           others);
    return DISAGREES("the NIC counted more than the wire showed, and other traffic does not "
                     "account for it");
}

static struct counter_check judge(const struct counter_rule *rule, const struct snapshot *snapshot,
                                  const struct wire_counts *wire)
{
    uint64_t seen = wire->counts[rule->direction][rule->count];
    int64_t own = rise(snapshot, rule->name), also = rise(snapshot, rule->also);
    uint64_t both = count_of(own) + count_of(also), excess = count_of(own - (int64_t)seen);

    if (own == RISE_RESET || also == RISE_RESET)
        return CANNOT_TELL("the counter wrapped or was reset");
    if (snapshot->stale)
        return CANNOT_TELL("the kernel caches the counters too long; lower hw_counters/lifespan");
    if (falls_short(rule, both, seen))
        return judge_shortfall(rule, snapshot, wire, seen - both);
    if (excess && wire->unseen)
        return CANNOT_TELL("the tester did not see all of the NIC's traffic");
    if (excess && rule->relation == EQUAL)
        return judge_excess(snapshot, wire, excess);
    return (struct counter_check){ .agreement = COUNTER_AGREES };
}

static void add_check(struct nic_summary *nic, const struct counter_rule *rule,
                      const struct snapshot *snapshot, const struct wire_counts *wire,
                      uint32_t trial)
{
    struct counter_check check = judge(rule, snapshot, wire);
    struct counter_check *known = FIND(item, nic->checks, item->name == rule->name);

    check.name = rule->name;
    check.what =
        textf("%s %s the NIC", nouns[rule->count], rule->direction == WIRE_TO_NIC ? "to" : "from");
    check.counted = count_of(rise(snapshot, rule->name));
    check.seen = wire->counts[rule->direction][rule->count];
    check.trial = trial;
    check.next = known ? known->next : NULL;
    if (!check.seen && !check.counted)
        return;
    if (!known)
        APPEND(nic->checks, check);
    else if (check.agreement == known->agreement ? check.seen > known->seen
                                                 : check.agreement > known->agreement)
        *known = check;
}

static void add_rises(struct nic_summary *nic, struct fact *before, const struct fact *after)
{
    EACH (counter, after) {
        struct fact *sum = fact_find(nic->counters, counter->name);
        int64_t more = rise_of(before, counter);

        if (more == RISE_ABSENT)
            continue;
        if (!sum)
            sum = APPEND(nic->counters, (struct fact){ .name = counter->name });
        sum->number = (int64_t)(((uint64_t)sum->number + count_of(more)) & INT64_MAX);
    }
}

static void add_pause(struct nic_summary *nic, const struct pause_time *pause)
{
    struct pause_time *sum =
        FIND(item, nic->paused,
             text_is(item->interface, pause->interface) && item->received == pause->received &&
                 item->priority == pause->priority);

    if (!sum) {
        APPEND(nic->paused, *pause);
        return;
    }
    sum->frames += pause->frames;
    sum->ns += pause->ns;
}

void nic_add_counters(struct nic_summary *nic, const struct snapshot *snapshot,
                      const struct wire_counts *wire, uint32_t trial)
{
    add_rises(nic, snapshot->before.hw_counters, snapshot->after.hw_counters);
    add_rises(nic, snapshot->before.port_counters, snapshot->after.port_counters);
    for (size_t i = 0; wire && i < ARRAY_SIZE(rules); i++)
        if (rise(snapshot, rules[i].name) != RISE_ABSENT)
            add_check(nic, &rules[i], snapshot, wire, trial);
    EACH (pause, snapshot->paused)
        add_pause(nic, pause);
}
