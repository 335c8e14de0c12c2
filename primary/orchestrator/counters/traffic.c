/* The rules for where traffic goes: on which priority, and over which member of a bond. */
#include <math.h>

#include "common/util/text.h"
#include "primary/orchestrator/counters/judge.h"

#define PACKETS_MIN 1e5
#define EVENTS_MIN 100
#define EVERY_PRIORITY 0xffU
#define USUAL_LOSSLESS 0x3eU /* 0 is the default, and 6 and 7 carry CNPs and control */
#define LOPSIDED 4           /* times the idlest member's traffic */
#define STRAY_SHARE 0.2      /* of its RoCE */
#define STANDBY 1e4

#define LOSSES                                                                                     \
    (KIND(COUNT_OUT_OF_SEQUENCE) | KIND(COUNT_NAKS) | KIND(COUNT_TIMEOUTS) | KIND(COUNT_DISCARDS))
#define SIGNS_OF_ROCE                                                                              \
    ((LOSSES & ~KIND(COUNT_DISCARDS)) | KIND(COUNT_CNPS_SENT) | KIND(COUNT_CNPS_HANDLED) |         \
     KIND(COUNT_REQUESTS))

static const char *const verbs[DIRECTIONS] = { [RECEIVED] = "receives", [SENT] = "sends" };

/* In packets, which bytes stand in for where those are not counted. */
static struct amount classes_of(const struct nic *nic, enum direction direction)
{
    struct amount packets = amount_of(nic, KIND(COUNT_CLASS_PACKETS), direction);
    struct amount amount = amount_of(nic, KIND(COUNT_CLASS_BYTES), direction);

    if (packets.sum > 0 || !amount.largest)
        return packets;
    amount.sum /= PACKET_BYTES;
    for (unsigned priority = 0; priority <= WHOLE_LINK; priority++)
        amount.by_priority[priority] /= PACKET_BYTES;
    return amount;
}

/* `priorities` has a bit for each. */
static double sum_of(const struct amount *classes, unsigned priorities)
{
    double sum = 0;

    for (; priorities; priorities &= priorities - 1)
        sum += classes->by_priority[__builtin_ctz(priorities)];
    return sum;
}

static unsigned busiest(const double *by_priority)
{
    unsigned most = 0;

    for (unsigned priority = 1; priority < PAUSE_PRIORITIES; priority++)
        most = by_priority[priority] > by_priority[most] ? priority : most;
    return most;
}

/* The priorities that this NIC shows to be lossless. It has traffic counters for `counted`. */
static unsigned lossless_of(const struct nic *nic, unsigned counted)
{
    unsigned paused = 0, shown = 0;

    EACH_TRACK (track, nic) {
        const struct counter *counter = track->counter;

        if (counter->kind == COUNT_PAUSES && (track->last || track->rise > 0))
            paused |= counter->priority == WHOLE_LINK ? EVERY_PRIORITY : 1U << counter->priority;
        if (counter->traits & COUNTER_ONLY_IF_PFC)
            shown |= 1U << counter->priority;
    }
    return nic->settings[SET_PFC] ? nic_priorities(nic, SET_PFC)
                                  : paused | (counted & ~shown ? shown : 0);
}

static bool loses(const struct peer *member)
{
    double losses = amount_like(member->nic, LOSSES, RECEIVED, member->sort).sum;

    return losses >= EVENTS_MIN && losses >= 1e-6 * member->packets;
}

/* What most of the busy peers do. A member's value is its busiest priority. */
struct usual_class {
    unsigned bit; /* 0 if they do not agree */
    double packets;
    size_t count;
    bool lossless, loses;
};

static struct usual_class usual_class(const struct peer_group *group)
{
    const struct peer *end = group->peers + group->peer_count;
    double votes[PAUSE_PRIORITIES] = { 0 }, packets[PAUSE_PRIORITIES] = { 0 }, most = 0;
    size_t busy = 0, losing = 0;
    unsigned lossless[PAUSE_PRIORITIES] = { 0 };

    for (const struct peer *peer = group->peers; peer < end; peer++)
        most = fmax(most, peer->packets);
    for (const struct peer *peer = group->peers; peer < end; peer++) {
        if (peer->packets < fmax(PACKETS_MIN, most * IDLE_SHARE))
            continue;
        busy++;
        losing += loses(peer);
        votes[(size_t)peer->value]++;
        packets[(size_t)peer->value] += peer->packets;
        lossless[(size_t)peer->value] += lossless_of(peer->nic, 0) >> (unsigned)peer->value & 1;
    }
    unsigned usual = busiest(votes);

    if (busy < PEERS_MIN || 2 * votes[usual] <= (double)busy)
        return (struct usual_class){ 0 };
    return (struct usual_class){ 1U << usual, packets[usual] / votes[usual], (size_t)votes[usual],
                                 2 * lossless[usual] > votes[usual], 2 * losing > busy };
}

/* TCP may rightly fill another priority, so there must be RoCE that the expected ones lack. */
static bool roce_is_outside(const struct nic *nic, const struct amount *classes,
                            const struct amount *roce, unsigned expected, double peers_packets)
{
    bool in_bytes = classes->largest->counter->kind == COUNT_CLASS_BYTES;
    double inside = sum_of(classes, expected);

    if (roce->largest && roce->sum < PACKETS_MIN)
        return false;
    if (roce->largest && !in_bytes)
        return inside < fmin(roce->sum, classes->sum) * (1 - STRAY_SHARE);
    /* It is as busy as its peers, and has hardly any of that where they have theirs. */
    if (classes->sum >= peers_packets / 10 && inside < fmin(classes->sum, peers_packets) / 10 &&
        peers_packets > 0)
        return true;
    return inside < classes->sum / 100 && !(inside >= peers_packets / 10 && peers_packets > 0) &&
           (roce->largest ||
            amount_like(nic, SIGNS_OF_ROCE, RECEIVED, classes->grown).sum >= EVENTS_MIN);
}

/* Its busiest; or 0, where one of several jobs has left the traffic class at its default. */
static unsigned priority_in_doubt(const struct peer *member, const struct amount *classes,
                                  const struct amount *roce)
{
    double stray = roce->sum - (classes->sum - classes->by_priority[0]);

    return classes->largest->counter->kind == COUNT_CLASS_PACKETS && roce->largest &&
                   fmin(stray, classes->by_priority[0]) > STRAY_SHARE * roce->sum
               ? 0
               : (unsigned)member->value;
}

static void judge_class(struct suspects *suspects, const struct peer *member,
                        enum direction direction, const struct usual_class *usual)
{
    struct amount classes = classes_of(member->nic, direction);
    struct amount roce =
        amount_like(member->nic, KIND(COUNT_ROCE_PACKETS), direction, classes.grown);
    unsigned priority = priority_in_doubt(member, &classes, &roce), bit = 1U << priority;
    unsigned own = lossless_of(member->nic, classes.priorities);
    bool odd = usual->bit && usual->bit != bit && (usual->bit != 1 || usual->lossless);
    unsigned expected = own | (odd ? usual->bit : 0);

    if (own & bit || (!own && usual->bit == bit && usual->lossless) || (!expected && priority))
        return;
    if (!roce_is_outside(member->nic, &classes, &roce, expected ? expected : USUAL_LOSSLESS,
                         odd ? usual->packets : 0)) {
        /* Peers that are all on priority 0 do not clear each other, and it may be RoCE or TCP. */
        if (!odd && !roce.largest &&
            sum_of(&classes, USUAL_LOSSLESS) < classes.by_priority[0] / 1000)
            note_unsettled(suspects, member->nic, RULE_CLASS,
                           "has its traffic on priority 0, where no pause is counted, and no count "
                           "of RoCE packets tells whether it is RoCE; save all of `ethtool -S` and "
                           "the RDMA counters");
        return;
    }
    if (!expected && !(loses(member) && (usual->bit != bit || usual->loses))) {
        note_unsettled(suspects, member->nic, RULE_CLASS,
                       "has its RoCE on priority 0, where no pause is counted, which is right only "
                       "if the fabric is meant to be lossy");
        return;
    }
    note_suspect(
        suspects,
        (struct nic_suspect){
            member->nic, RULE_CLASS,
            textf("%s RoCE on priority %u, outside the lossless class", verbs[direction], priority),
            textf("%.0f%% of what it %s is on priority %u, %s: %s",
                  floor(100 * classes.by_priority[priority] / classes.sum), verbs[direction],
                  priority,
                  odd   ? textf("where %zu like NICs use priority %d", usual->count,
                                __builtin_ctz(usual->bit))
                  : own ? textf("while PFC acts on priority %d", __builtin_ctz(own))
                        : "which loses packets and was never paused",
                  amount_evidence(member->nic, KIND(classes.largest->counter->kind), direction)),
            member->packets, .stands_out = odd });
}

static void judge_group_classes(struct suspects *suspects, const struct peer_group *group,
                                const void *direction)
{
    struct usual_class usual = usual_class(group);

    for (const struct peer *member = group->judged; member < group->judged + group->judged_count;
         member++)
        if (member->packets >= PACKETS_MIN && !is_suspected(member->nic, RULE_CLASS))
            judge_class(suspects, member, *(const enum direction *)direction, &usual);
}

void judge_classes(struct suspects *suspects)
{
    static const enum direction directions[] = { SENT, RECEIVED };

    for (size_t i = 0; i < DIRECTIONS; i++) {
        g_autoptr(GArray) members = g_array_new(FALSE, FALSE, sizeof(struct peer));

        EACH_NIC (nic, suspects->nics) {
            struct amount classes = classes_of(nic, directions[i]);
            struct peer member = { nic, classes.grown, busiest(classes.by_priority), classes.sum };

            if (!classes.largest)
                continue;
            note_judged(suspects, nic, RULE_CLASS);
            g_array_append_val(members, member);
        }
        judge_among_peers(suspects, members, true, judge_group_classes, &directions[i]);
    }
}

/* In one direction. */
struct balance {
    struct nic *busiest, *idlest;
    struct amount most, least;
    double sum;
};

struct bond {
    struct balance ways[DIRECTIONS];
};

static struct amount load_of(const struct nic *nic, enum direction direction)
{
    struct amount amount = amount_of(nic, KIND(COUNT_BYTES), direction);

    amount.sum /= PACKET_BYTES;
    if (!amount.largest)
        amount = amount_of(nic, KIND(COUNT_PACKETS), direction);
    return amount.largest ? amount : classes_of(nic, direction);
}

static void add_member(struct bond *bond, struct nic *nic)
{
    for (enum direction direction = 0; direction < DIRECTIONS; direction++) {
        struct balance *way = &bond->ways[direction];
        struct amount load = load_of(nic, direction);

        if (!load.largest || (way->busiest && load.grown != way->most.grown))
            continue;
        if (!way->busiest || load.sum > way->most.sum) {
            way->busiest = nic;
            way->most = load;
        }
        if (!way->idlest || load.sum <= way->least.sum) {
            way->idlest = nic;
            way->least = load;
        }
        way->sum += load.sum;
    }
}

static bool exceeds(const struct balance *way, double times)
{
    return way->busiest && way->sum >= PACKETS_MIN && way->most.sum > times * way->least.sum;
}

static bool is_lopsided(const struct bond *bond)
{
    return exceeds(&bond->ways[SENT], LOPSIDED) || exceeds(&bond->ways[RECEIVED], LOPSIDED);
}

static void judge_bond(struct suspects *suspects, const struct bond *bond, bool others_balance)
{
    enum direction direction = exceeds(&bond->ways[SENT], LOPSIDED) ? SENT : RECEIVED;
    const struct balance *way = &bond->ways[direction], *back = &bond->ways[!direction];
    const char *mode = way->busiest->settings[SET_BOND_MODE];
    const char *name = way->busiest->settings[SET_BOND], *host = way->busiest->host;

    if (mode && (strstr(mode, "active-backup") || text_is(mode, "1")))
        return;
    if (!mode && !others_balance && exceeds(way, STANDBY) && exceeds(back, STANDBY)) {
        note_unsettled(suspects, way->idlest, RULE_BOND,
                       textf("carries none of the traffic of %s, whose mode is not in the input "
                             "and may be active-backup",
                             name));
        return;
    }
    note_suspect(
        suspects,
        (struct nic_suspect){
            way->busiest, RULE_BOND,
            textf("is a lopsided bond: %s %s %.0f%% of its traffic", way->busiest->name,
                  verbs[direction], floor(100 * way->most.sum / way->sum)),
            textf("On %s, %s On %s, %s", way->busiest->name,
                  amount_evidence(way->busiest, KIND(way->most.largest->counter->kind), direction),
                  way->idlest->name,
                  amount_evidence(way->idlest, KIND(way->least.largest->counter->kind), direction)),
            way->sum, .stands_out = others_balance, .device = text_join(host, " ", name) });
}

void judge_bonds(struct suspects *suspects)
{
    g_autoptr(GHashTable) by_name = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GPtrArray) bonds = g_ptr_array_new_with_free_func(g_free);
    size_t balanced = 0;

    EACH_NIC (nic, suspects->nics) {
        if (!nic->settings[SET_BOND])
            continue;
        char *name = g_strconcat(nic->host, "\n", nic->settings[SET_BOND], NULL);
        struct bond *bond = g_hash_table_lookup(by_name, name);

        if (!bond)
            g_ptr_array_add(bonds, bond = g_new0(struct bond, 1));
        g_hash_table_insert(by_name, name, bond);
        add_member(bond, nic);
    }
    EACH_IN (const struct bond, bond, bonds) {
        const struct balance *way = &bond->ways[bond->ways[SENT].busiest ? SENT : RECEIVED];

        if (way->busiest != way->idlest)
            note_judged(suspects, way->busiest, RULE_BOND);
        balanced += way->busiest != way->idlest && way->sum >= PACKETS_MIN && !is_lopsided(bond);
    }
    EACH_IN (const struct bond, bond, bonds)
        if (is_lopsided(bond))
            judge_bond(suspects, bond, 2 * balanced >= bonds->len);
}
