#include "primary/orchestrator/counters/judge.h"

#include <math.h>

#define RAIL_MIN 4
#define COUNTERS_QUOTED 4

static bool is_of(const struct track *track, unsigned kinds, enum direction direction)
{
    return kinds & KIND(track->counter->kind) && track->readings &&
           !(track->counter->traits & COUNTER_SENT) == (direction == RECEIVED);
}

static double count_of(const struct nic *nic, const struct track *track, bool grown)
{
    if (!grown)
        return (double)track->last;
    double rise = track_rise(track, false), if_reset = track_rise(track, true);

    return rise != if_reset && nic_was_reset(nic) ? if_reset : rise;
}

struct amount amount_like(const struct nic *nic, unsigned kinds, enum direction direction,
                          bool grown)
{
    struct amount amount = { .grown = grown };
    double most = -1;

    for (; kinds; kinds &= kinds - 1) {
        double counts[WHOLE_LINK + 1] = { 0 }, parts = 0;
        enum counter_kind kind = (enum counter_kind)__builtin_ctz(kinds);

        EACH_TRACK (track, nic) {
            if (!is_of(track, KIND(kind), direction) || (grown && track->readings < 2))
                continue;
            double count = count_of(nic, track, grown);
            unsigned priority = track->counter->priority;

            count = track->counter->traits & COUNTER_TWICE ? floor(count / 2) : count;
            counts[priority] = fmax(counts[priority], count);
            amount.priorities |= 1U << priority;
            amount.largest = count > most ? track : amount.largest;
            most = fmax(most, count);
        }
        for (unsigned priority = 0; priority <= WHOLE_LINK; priority++) {
            amount.by_priority[priority] += counts[priority];
            parts += priority < WHOLE_LINK ? counts[priority] : 0;
        }
        /* These say again what other counters do. */
        if (kind == COUNT_ANY_PAUSES || kind == COUNT_SYMBOL_ERRORS)
            amount.sum = fmax(amount.sum, counts[WHOLE_LINK]);
        else
            amount.sum += fmax(parts, counts[WHOLE_LINK]);
    }
    return amount;
}

struct amount amount_of(const struct nic *nic, unsigned kinds, enum direction direction)
{
    bool grown = false;

    EACH_TRACK (track, nic)
        grown |= is_of(track, kinds, direction) && track->readings > 1;
    return amount_like(nic, kinds, direction, grown);
}

double packets_of(const struct nic *nic, bool grown)
{
    static const enum counter_kind kinds[] = { COUNT_PACKETS, COUNT_CLASS_PACKETS,
                                               COUNT_ROCE_PACKETS, COUNT_BYTES, COUNT_CLASS_BYTES };
    double most = NAN;

    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
        struct amount in = amount_like(nic, KIND(kinds[i]), RECEIVED, grown);
        struct amount out = amount_like(nic, KIND(kinds[i]), SENT, grown);
        bool bytes = kinds[i] == COUNT_BYTES || kinds[i] == COUNT_CLASS_BYTES;

        /* An interface's own packets leave out RoCE's, so they are no measure of its traffic. */
        if ((in.largest || out.largest) &&
            !((in.largest ? in : out).largest->counter->traits & COUNTER_OF_ANY_NIC))
            most = fmax(most, (in.sum + out.sum) / (bytes ? PACKET_BYTES : 1));
    }
    return most;
}

const char *amount_evidence(const struct nic *nic, unsigned kinds, enum direction direction)
{
    struct amount amount = amount_of(nic, kinds, direction);

    if (!amount.largest)
        return "";
    const char *verb = amount.grown ? "rose by" : "is", *history = track_history(amount.largest);
    const char *text = textf("%s %s %.0f", amount.largest->counter->name, verb,
                             count_of(nic, amount.largest, amount.grown));
    size_t quoted = 1;

    if (amount.grown && track_seconds(amount.largest) > 0)
        text = textf("%s in %.0f s", text, track_seconds(amount.largest));
    if (history)
        text = textf("%s (%s)", text, history);
    EACH_TRACK (track, nic)
        if (track != amount.largest && is_of(track, kinds, direction) &&
            count_of(nic, track, amount.grown) > 0 && quoted++ < COUNTERS_QUOTED)
            text = textf("%s, %s %s %.0f", text, track->counter->name, verb,
                         count_of(nic, track, amount.grown));
    return textf("%s.", text);
}

static int by_sort_and_rail(const void *a, const void *b)
{
    const struct peer *one = a, *other = b;

    if (one->sort != other->sort)
        return one->sort < other->sort ? -1 : 1;
    return one->nic->name == other->nic->name ? 0 : strcmp(one->nic->name, other->nic->name);
}

static void judge_sort(struct suspects *suspects, const struct peer *members, size_t count,
                       bool by_rail, judge_group *judge, const void *context)
{
    g_autoptr(GArray) others = g_array_new(FALSE, FALSE, sizeof(*members));

    for (size_t first = 0, end; first < count; first = end) {
        for (end = first; end < count && members[end].nic->name == members[first].nic->name;)
            end++;
        if (by_rail && end - first >= RAIL_MIN)
            judge(suspects,
                  &(struct peer_group){ members + first, members + first, end - first, end - first,
                                        true },
                  context);
        else
            g_array_append_vals(others, members + first, (guint)(end - first));
    }
    if (others->len)
        judge(
            suspects,
            &(struct peer_group){ (struct peer *)others->data, members, others->len, count, false },
            context);
}

void judge_among_peers(struct suspects *suspects, GArray *members, bool by_rail, judge_group *judge,
                       const void *context)
{
    const struct peer *all = (struct peer *)members->data;

    g_array_sort(members, by_sort_and_rail);
    for (size_t first = 0, end; first < members->len; first = end) {
        for (end = first; end < members->len && all[end].sort == all[first].sort;)
            end++;
        judge_sort(suspects, all + first, end - first, by_rail, judge, context);
    }
}

void note_judged(struct suspects *suspects, struct nic *nic, enum rule_id rule)
{
    suspects->judged[rule] += !(nic->judged & 1U << rule);
    nic->judged |= 1U << rule;
}

void note_unsettled(struct suspects *suspects, struct nic *nic, enum rule_id rule,
                    const char *clause)
{
    const char *name = nic_text(nic, false);

    if (!suspects->unsettled[rule])
        suspects->unsettled[rule] = textf("%s %s", *name ? name : "the NIC", clause);
    nic->unsettled |= 1U << rule;
}

void note_suspect(struct suspects *suspects, struct nic_suspect suspect)
{
    suspect.nic->suspected |= 1U << suspect.rule;
    g_array_append_val(suspects->list, suspect);
}

void note_remark(struct suspects *suspects, const char *topic, const char *rest)
{
    if (!FIND(old, suspects->remarks, g_str_has_prefix(old->text, topic)))
        text_list_add(&suspects->remarks, textf("%s%s", topic, rest));
}
