/* The rules for counters that should stay low: errors, flaps and pauses. */
#include <math.h>

#include "primary/orchestrator/counters/judge.h"

#define PAUSED_SHARE 0.05 /* of the time, which is harm whatever the peers do */
#define FEW_SHARE 1e-8    /* of the packets, under which a count near its floor is chance */
#define PACKET_US 0.1     /* about what a full packet takes on the wire */
#define FEW_PEERS 50      /* of fewer, the worst 2% are one NIC */
#define AHEAD 4           /* times the next worst */
#define ALIKE 3           /* times the usual traffic */
/* For each packet either way. A NIC that is busy at 800 Gb/s is then paused for PAUSED_SHARE. */
#define DOUBTFUL_US 1e-3

struct count_rule {
    enum rule_id rule;
    unsigned kinds;
    enum direction direction;
    const char *summary, *summary_end; /* around the count */
    double floor_grown, floor_total;   /* less is never news */
    double factor;                     /* times the peers' */
    /*
     * For each packet. Under `least` it is harmless. From `alone` on, it is suspect where there
     * are no peers, and from `harm` on whatever they show. All 0: traffic has no bearing.
     */
    double least, alone, harm;
};

#define PAUSES (KIND(COUNT_PAUSES) | KIND(COUNT_ANY_PAUSES))

/* clang-format off */
static const struct count_rule count_rules[] = {
    { RULE_FLAPS, KIND(COUNT_LINK_DOWNS), RECEIVED, "flaps: its link went down ", " times",
      1, 10, 5, 0, 0, 0 },
    { RULE_LINK_ERRORS, LINK_ERRORS, RECEIVED, "counts ", " CRC or symbol errors",
      10, 100, 10, 1e-12, 1e-10, 1e-6 },
    { RULE_ICRC, KIND(COUNT_BAD_ICRCS), RECEIVED, "received ", " packets with a bad ICRC",
      10, 100, 10, 1e-12, 1e-10, 1e-6 },
    { RULE_PAUSING, PAUSES, SENT, "pauses its switch, with ", " pause frames",
      200, 1000, 10, 1e-7, 1e-3, 1e-1 },
    { RULE_PAUSING, KIND(COUNT_PAUSE_US), SENT, "pauses its switch, for ", " us",
      1e5, 1e6, 10, 1e-6, PACKET_US, PACKET_US },
    { RULE_PAUSED, PAUSES, RECEIVED, "is paused by its switch, with ", " pause frames",
      200, 1000, 10, 1e-7, 1e-3, 1e-1 },
    { RULE_PAUSED, KIND(COUNT_PAUSE_US), RECEIVED, "is paused by its switch, for ", " us",
      1e5, 1e6, 10, 1e-6, PACKET_US, PACKET_US },
    { RULE_DISCARDS, KIND(COUNT_DISCARDS), RECEIVED, "discarded ", " packets at its own port",
      100, 1000, 10, 1e-9, 1e-6, 1e-4 },
    { RULE_SEQUENCE, KIND(COUNT_OUT_OF_SEQUENCE) | KIND(COUNT_NAKS) | KIND(COUNT_IMPLIED_NAKS),
      RECEIVED, "counts ", " sequence errors", 100, 1000, 10, 1e-9, 1e-6, 1e-4 },
    { RULE_TIMEOUTS, KIND(COUNT_TIMEOUTS), RECEIVED, "counts ", " ACK timeouts",
      50, 200, 10, 1e-10, 1e-7, 1e-4 },
    { RULE_TIMEOUTS, KIND(COUNT_EARLY_RESENDS), RECEIVED, "counts ", " resends by its adaptive timer",
      1000, 10000, 10, 1e-9, 1e-4, 1e-3 },
};
/* clang-format on */

static bool is_of_pauses(const struct count_rule *rule)
{
    return rule->rule == RULE_PAUSING || rule->rule == RULE_PAUSED;
}

struct comparison {
    const struct count_rule *rule;
    double floor;
    size_t busy; /* peers */
    double most_packets, usual_packets;
    struct count_limits plain, for_traffic;
};

static bool is_busy(const struct comparison *c, const struct peer *member)
{
    return !(member->packets < c->most_packets * IDLE_SHARE);
}

/* What it would have counted with the usual traffic. */
static double for_traffic(const struct comparison *c, const struct peer *member)
{
    return member->packets >= 0 && c->usual_packets > 0
               ? member->value * c->usual_packets / fmax(member->packets, 1)
               : member->value;
}

static struct comparison compare(const struct suspects *suspects, const struct count_rule *rule,
                                 const struct peer_group *group)
{
    const struct peer *end = group->peers + group->peer_count;
    struct comparison c = { rule,
                            .floor = group->peers->sort ? rule->floor_grown : rule->floor_total };
    g_autofree double *values = g_new(double, 2 * group->peer_count);
    double *scaled = values + group->peer_count;
    size_t known = 0;

    for (const struct peer *peer = group->peers; peer < end; peer++)
        c.most_packets = fmax(c.most_packets, peer->packets);
    for (const struct peer *peer = group->peers; peer < end; peer++)
        if (is_busy(&c, peer) && peer->packets >= 0)
            values[known++] = peer->packets;
    c.usual_packets = peers_median(values, known, false);
    for (const struct peer *peer = group->peers; peer < end; peer++) {
        values[c.busy] = peer->value;
        scaled[c.busy] = for_traffic(&c, peer);
        c.busy += is_busy(&c, peer);
    }

    struct count_scale scale = { is_of_pauses(rule), c.floor, rule->factor, suspects->nics->len };

    c.plain = count_limits_of(scale, values, c.busy);
    c.for_traffic = count_limits_of(scale, scaled, c.busy);
    return c;
}

static double paused_share(const struct count_rule *rule, const struct amount *amount)
{
    double seconds = track_seconds(amount->largest);

    return rule->kinds == KIND(COUNT_PAUSE_US) && amount->grown && seconds > 0
               ? fmin(amount->largest->rise / 1e6 / seconds, 1)
               : 0;
}

static void accuse(struct suspects *suspects, const struct comparison *c, const struct peer *member,
                   bool stands_out)
{
    const struct count_rule *rule = c->rule;
    struct amount amount = amount_of(member->nic, rule->kinds, rule->direction);
    const char *evidence = amount_evidence(member->nic, rule->kinds, rule->direction);
    const char *context = textf(
        "%s%s", member->packets > 0 ? textf(" It carried %.0f packets.", member->packets) : "",
        amount.grown ? "" : " One reading cannot tell whether this still goes on.");
    double share = paused_share(rule, &amount);
    const char *count = share >= 0.001      ? textf("%.2g%% of the time", fmin(100 * share, 99))
                        : member->value > 1 ? textf("%.0f%s", member->value, rule->summary_end)
                                            : "once";

    if (c->busy > 1)
        evidence =
            textf("%s The median of %zu like NICs is %.0f.", evidence, c->busy, c->plain.median);
    note_suspect(suspects,
                 (struct nic_suspect){ member->nic, rule->rule, textf("%s%s", rule->summary, count),
                                       evidence, member->value, amount_is_rdma(&amount),
                                       .stands_out = stands_out, .context = context });
}

/* More traffic excuses a higher count, but less so of pauses, which need not grow with it. */
static bool is_beyond_its_traffic(const struct comparison *c, const struct peer *member)
{
    double scaled = for_traffic(c, member);

    return count_stands_out(&c->for_traffic, scaled) ||
           (is_of_pauses(c->rule) && member->packets <= ALIKE * c->usual_packets &&
            scaled > c->rule->factor / 2 * c->for_traffic.median &&
            count_is_beyond_gap(&c->plain, member->value));
}

/* Whether so many pauses may fill a real share of the time, which the input does not give. */
static bool may_harm(const struct comparison *c, const struct peer *member, double count,
                     double packets)
{
    const struct count_rule *rule = c->rule;
    struct amount time = amount_of(member->nic, KIND(COUNT_PAUSE_US), rule->direction);

    if (rule->kinds == PAUSES)
        return !(time.sum > 0) &&
               (isnan(packets) ? count >= 1000 * c->floor : count >= rule->alone * packets);
    return !(paused_share(rule, &time) > 0) &&
           (isnan(packets) ? count >= (time.grown ? 10 : 1000) * c->floor
                           : count >= DOUBTFUL_US * packets);
}

/* Pauses that do not stand out may still do harm, if every peer has as many. */
static void doubt_pauses(struct suspects *suspects, const struct comparison *c,
                         const struct peer *member)
{
    const struct count_rule *rule = c->rule;
    bool has_packets = member->packets >= 0;

    if (may_harm(c, member, member->value, member->packets) &&
        may_harm(c, member, c->for_traffic.median, has_packets ? c->usual_packets : NAN))
        note_unsettled(suspects, member->nic, rule->rule,
                       textf("%s%.0f%s, and so it is with its peers; only dated readings of the "
                             "pauses' duration tell what share of the time that is",
                             rule->summary, member->value, rule->summary_end));
}

static void judge_one(struct suspects *suspects, const struct comparison *c,
                      const struct peer *member)
{
    const struct count_rule *rule = c->rule;
    struct amount amount = amount_of(member->nic, rule->kinds, rule->direction);
    double count = member->value, ratio = count / (member->packets + 1); /* or NAN */
    bool alone = c->busy < PEERS_MIN, errors = !is_of_pauses(rule);
    bool stands_out = count_stands_out(&c->plain, count) && is_beyond_its_traffic(c, member);
    double share = paused_share(rule, &amount);
    bool timed = share > 0;
    bool harms = share >= PAUSED_SHARE ||
                 (ratio >= rule->harm && !timed && count >= 10 * c->floor) ||
                 (rule->rule == RULE_FLAPS && (amount.grown || count >= 10 * c->floor));
    bool too_many = isnan(ratio) ? errors && (rule->alone < 1e-9 || count >= 10 * c->floor)
                                 : ratio >= rule->alone && !timed;

    if (ratio < (count < 10 * c->floor ? fmax(rule->least, FEW_SHARE) : rule->least))
        return;
    if (stands_out || harms || (alone && too_many))
        accuse(suspects, c, member, stands_out);
    else if (alone ? !(ratio < rule->alone / 10) && !timed
                   : errors && isnan(ratio) && c->plain.median >= 1000 * c->floor)
        note_unsettled(suspects, member->nic, rule->rule,
                       textf("%s%.0f%s, and %s", rule->summary, count, rule->summary_end,
                             alone ? "has too few busy peers to tell whether that is many"
                                   : "so do its peers, with no count of packets to tell how much "
                                     "that is"));
    else if (!errors)
        doubt_pauses(suspects, c, member);
}

static void judge_group_counts(struct suspects *suspects, const struct peer_group *group,
                               const void *rule)
{
    struct comparison c = compare(suspects, rule, group);

    for (const struct peer *member = group->judged; member < group->judged + group->judged_count;
         member++)
        if (member->value >= c.floor && !is_suspected(member->nic, c.rule->rule))
            judge_one(suspects, &c, member);
}

/*
 * Against all NICs. A rail may pause more than another for good reasons, but not so much that it
 * may harm. And one among few that is far above the rest is not cleared by their scatter.
 */
static void judge_pauses_of_all(struct suspects *suspects, const struct peer_group *group,
                                const void *rule)
{
    struct comparison c = compare(suspects, rule, group);

    for (const struct peer *member = group->judged; member < group->judged + group->judged_count;
         member++) {
        double count = member->value, times = c.rule->factor * c.rule->factor;

        if (count < c.floor || is_suspected(member->nic, c.rule->rule) ||
            count < c.rule->least * member->packets)
            continue;
        bool gross = c.busy >= PEERS_MIN && count > times * c.plain.median &&
                     for_traffic(&c, member) > times * c.for_traffic.median;
        bool ahead = count > AHEAD * c.plain.nearly_all.typical;

        if ((gross && may_harm(&c, member, count, member->packets)) ||
            (ahead && count_stands_out(&c.plain, count) && is_beyond_its_traffic(&c, member)))
            accuse(suspects, &c, member, true);
        else if (c.busy > PEERS_MIN && c.busy <= FEW_PEERS &&
                 count > c.rule->factor * exp(c.plain.gap.typical) && ahead &&
                 for_traffic(&c, member) > c.rule->factor / 2 * c.for_traffic.median)
            note_unsettled(suspects, member->nic, c.rule->rule,
                           textf("%s%.0f%s, where the median is %.0f; its peers are too few and "
                                 "scatter too widely to tell whether that is chance",
                                 c.rule->summary, count, c.rule->summary_end, c.plain.median));
    }
}

static void note_ceilings(struct suspects *suspects, struct nic *nic, const struct count_rule *rule)
{
    const struct track *stuck = NULL;

    EACH_TRACK (track, nic) {
        if (!(rule->kinds & KIND(track->counter->kind)) || track->readings < 2)
            continue;
        if (!track->counter->ceiling)
            return;
        if (track->last == track->counter->ceiling && !(track->rise > 0))
            stuck = track;
    }
    if (stuck)
        note_unsettled(suspects, nic, rule->rule,
                       textf("has %s at %u, where it stops counting", stuck->counter->name,
                             stuck->counter->ceiling));
}

void judge_counts(struct suspects *suspects)
{
    g_autofree double *packets = g_new(double, 2 * (size_t)suspects->nics->len + 1);

    EACH_NIC (nic, suspects->nics)
        for (size_t grown = 0; grown < 2; grown++)
            packets[2 * nic->index + grown] = packets_of(nic, grown);
    for (const struct count_rule *rule = count_rules; rule < count_rules + ARRAY_SIZE(count_rules);
         rule++) {
        g_autoptr(GArray) members = g_array_new(FALSE, FALSE, sizeof(struct peer));

        EACH_NIC (nic, suspects->nics) {
            struct amount amount = amount_of(nic, rule->kinds, rule->direction);
            struct peer member = { nic, amount.grown, amount.sum,
                                   rule->harm > 0 ? packets[2 * nic->index + amount.grown] : NAN };

            if (!amount.largest)
                continue;
            note_judged(suspects, nic, rule->rule);
            note_ceilings(suspects, nic, rule);
            g_array_append_val(members, member);
        }
        judge_among_peers(suspects, members, true, judge_group_counts, rule);
        /* Rails differ in their traffic for good reasons, but none should damage frames. */
        if (rule->rule == RULE_LINK_ERRORS)
            judge_among_peers(suspects, members, false, judge_group_counts, rule);
        if (is_of_pauses(rule))
            judge_among_peers(suspects, members, false, judge_pauses_of_all, rule);
    }
}
