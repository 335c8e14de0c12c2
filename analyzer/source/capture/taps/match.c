/*
 * Keeps one sight of each frame, as its requester's tap had it: a request where it left, and a
 * reply where it arrived. So a connection reads as it would from that tap alone, but for the marks
 * and the damage that only the other tap saw.
 */
#include <string.h>

#include "analyzer/source/capture/taps/lone.h"
#include "analyzer/source/retimed.h"
#include "common/util/array.h"

#define WAITING_MAX 4096U
#define LEAD_MAX 262144U

struct matcher {
    struct taps *taps;
    struct host_pair *pair;
    uint32_t stream;
    struct stream_class classes[2];
    bool in_sequence; /* the last PSN's first request passed both taps */
    GArray *partners;
    GArray *leads[2]; /* by class: sights with no label, until both taps see a frame */
    GArray *waiting;  /* requests that only the second tap saw, until the next shows their place */
};

/* The side whose clock stamps a frame first, whichever way it goes; SIDE_UNKNOWN if neither. */
static unsigned earlier_side(const struct host_pair *pair)
{
    unsigned side = pair->earlier[1] > pair->earlier[0];

    return pair->earlier[side] * 10 > pair->nested ? side : SIDE_UNKNOWN;
}

static void begin_pair(struct host_pair *pair)
{
    pair->bins = g_new0(struct lag_bins, 2);
    pair->from_ns[0] = pair->from_ns[1] = TIME_NEVER;
    for (unsigned from = 0; from < 2; from++) {
        struct pair_way *way = &pair->ways[from];

        way->has_lag = !pair->labelled;
        way->backwards = earlier_side(pair) == !from;
        way->lag_ns = way->backwards ? -way->first_size_ns : way->first_size_ns;
        way->least_turn_ns = INFINITY;
        way->from_ns[0] = way->from_ns[1] = TIME_NEVER;
    }
}

/* A queue that outgrows the clocks' offset turns a lag's sign. A reply shows which it has now. */
static void check_sign(struct host_pair *pair, const struct sight *sights, size_t count)
{
    unsigned earlier = earlier_side(pair);

    if (pair->labelled || earlier == SIDE_UNKNOWN || count != 4 || sights[1].reply ||
        !sights[2].reply || sights_alike(sights, 4) != 2 || sights_alike(&sights[2], 2) != 2)
        return;
    struct pair_way *way = &pair->ways[!earlier];

    if (way->least_size_ns < way->most_size_ns / 8)
        way->backwards = !sights_nest(sights, &sights[2]);
}

static void note_tap(struct taps *taps, const struct sight *sight)
{
    struct host_pair *pair = taps_pair(taps, sight->pair);
    struct tap_id id = { sight->pair, sight->side,
                         sight->side == sight->from ? TAP_SENT : TAP_SEEN };
    void *place = GUINT_TO_POINTER(sight->place);

    if (id.weight > taps->by_addresses[sight->addresses].weight)
        taps->by_addresses[sight->addresses] = id;
    if (!pair->labelled || pair->places[sight->side] == sight->place + 1)
        return;
    pair->places[sight->side] = sight->place + 1;
    /* Hop limits may be all that tells apart two taps in one file. */
    const struct tap_id *known = g_hash_table_lookup(taps->places, place);

    if (known && (!known->weight || (known->pair == id.pair && known->side != id.side)))
        id.weight = TAP_UNKNOWN;
    if (!known || !id.weight)
        g_hash_table_insert(taps->places, place, g_memdup2(&id, sizeof(id)));
}

static void note_passage(struct matcher *matcher, struct sight *first, struct sight *second)
{
    struct host_pair *pair = matcher->pair;
    struct pair_way *way = &pair->ways[first->from];
    const struct sight *at[2] = { first->from ? second : first, first->from ? first : second };
    struct lag_sample sample = { at[0]->record.time_ns,
                                 second->record.time_ns - first->record.time_ns };

    for (unsigned side = 0; side < 2; side++) {
        pair->from_ns[side] = min_u64(pair->from_ns[side], at[side]->record.time_ns);
        pair->until_ns[side] = max_u64(pair->until_ns[side], at[side]->record.time_ns);
        way->from_ns[side] = min_u64(way->from_ns[side], at[side]->record.time_ns);
        way->until_ns[side] = max_u64(way->until_ns[side], at[side]->record.time_ns);
    }
    if (!way->counts.passed || sample.time_ns < way->earliest.time_ns)
        way->earliest = sample;
    if (first->sure || !way->counts.passed)
        lag_bins_add(&pair->bins[first->from], sample);
    way->lag_ns = sample.lag_ns;
    way->has_lag = matcher->classes[first->reply].overlaps = true;
    way->counts.requests += !first->reply;
    way->counts.passed++;
    if (record_is_ce(&second->record))
        *(record_is_ce(&first->record) ? &way->counts.marked_before
                                       : &way->counts.marked_between) += 1;
    first->record.tos |= record_is_ce(&second->record) ? ROCE_CE : 0;
    if (second->record.flags & RECORD_ICRC_BAD)
        first->record.flags = second->record.flags;
    first->fate = second->fate = FATE_PASSED;
}

/*
 * A growing queue makes their times too late, but they left before the next PSN did. That one's
 * lag, if it has one, also serves those that had none to go by.
 */
static void release_waiting(struct matcher *matcher, const struct sight *next)
{
    EACH_OF (struct sight, sight, matcher->waiting) {
        if (next && next->fate == FATE_PASSED && sight->unmoved) {
            sight->record.time_ns -= matcher->pair->ways[sight->from].lag_ns;
            sight->side = sight->from;
            sight->unmoved = false;
        }
        if (next && !sight->unmoved && sight->position < next->position && sight->first_of_psn &&
            since(sight->record.time_ns, next->record.time_ns) >= 0) {
            sight->record.time_ns = next->record.time_ns;
            sight->order = next->order;
        }
        sorter_add(&matcher->taps->kept, sight);
    }
    g_array_set_size(matcher->waiting, 0);
}

/* Where a lag's sign turned, the wrong sight may have counted. Both taps show the true order. */
static void keep_in_order(struct stream_class *class, struct sight *sight, struct track track)
{
    const struct track *last = class->before.rows;

    if (class->before.count && sight->record.time_ns < class->kept_ns &&
        min_u64(track.first_ns, track.second_ns) >= min_u64(last->first_ns, last->second_ns) &&
        max_u64(track.first_ns, track.second_ns) >= max_u64(last->first_ns, last->second_ns)) {
        sight->record.time_ns = class->kept_ns;
        sight->order = class->kept_order;
    }
    class->kept_ns = sight->record.time_ns;
    class->kept_order = sight->order;
}

static void keep(struct matcher *matcher, struct sight sight, struct track track)
{
    struct stream_class *class = &matcher->classes[sight.reply];
    bool counts_here = sight.side == (sight.reply ? !sight.from : sight.from);

    if (!matcher->pair->labelled && !class->now.count && sight.fate == FATE_PASSED)
        keep_in_order(class, &sight, track);
    if (class->overlaps && class->now.count < TRACKS_MAX)
        class->now.rows[class->now.count++] = track;
    if (!counts_here)
        sight.record.flags |= RECORD_RETIMED;
    sight.unmoved = !counts_here && !class->overlaps;
    if (!counts_here && class->overlaps) {
        sight.side = !sight.side;
        sight.record.time_ns = sight.reply ? track.second_ns : track.first_ns;
    }
    if (counts_here || sight.reply) {
        sorter_add(&matcher->taps->kept, &sight);
        return;
    }
    if (matcher->waiting->len == WAITING_MAX)
        release_waiting(matcher, NULL);
    g_array_append_val(matcher->waiting, sight);
}

static void release_lead(struct matcher *matcher, bool reply, const struct track *next)
{
    GArray *lead = matcher->leads[reply];

    if (!lead->len)
        return;
    struct sight *sights = &g_array_index(lead, struct sight, 0);

    lone_lead_sides(matcher->pair, sights, lead->len, next);
    for (struct sight *sight = sights; sight < sights + lead->len; sight++) {
        sight->fate = sight->side == sight->from ? sight->fate : FATE_APPEARED;
        keep(matcher, *sight, (struct track){ 0 });
    }
    g_array_set_size(lead, 0);
}

static void end_stream(struct matcher *matcher)
{
    for (size_t reply = 0; reply < 2; reply++) {
        release_lead(matcher, reply, NULL);
        matcher->classes[reply] = (struct stream_class){ .lone_side = SIDE_UNKNOWN };
    }
    release_waiting(matcher, NULL);
    matcher->in_sequence = false;
}

static bool is_sent_again(const struct sight *sight, const struct sight *group, size_t count)
{
    for (size_t i = 0; i < MIN(count, TRACKS_MAX) && !group[i].reply; i++)
        if (group[i].side == sight->side && group[i].record.time_ns > sight->record.time_ns)
            return true;
    return count > TRACKS_MAX;
}

static void take_sight(struct matcher *matcher, struct sight *group, size_t count, size_t index,
                       struct sight *partner)
{
    struct sight *sight = &group[index];
    struct stream_class *class = &matcher->classes[sight->reply];
    bool first = sight->side == sight->from;

    if (!sight->guessed)
        note_tap(matcher->taps, sight);
    if (partner && !first)
        return;
    sight->first_of_psn = !class->now.count;
    if (partner) {
        release_lead(matcher, sight->reply,
                     &(struct track){ sight->record.time_ns, partner->record.time_ns });
        note_passage(matcher, sight, partner);
    }
    if (first && !sight->reply && sight->first_of_psn && (class->overlaps || !sight->guessed))
        release_waiting(matcher, sight);
    class->lone_side = partner ? SIDE_UNKNOWN : sight->side;
    if (partner) {
        keep(matcher, *(sight->reply ? partner : sight),
             (struct track){ sight->record.time_ns, partner->record.time_ns });
        return;
    }
    if (!first)
        sight->fate = FATE_APPEARED;
    else if (sight->reply || is_sent_again(sight, group, count) ||
             sight->position >= matcher->taps->answered[sight->stream])
        sight->fate = FATE_VANISHED;
    else
        sight->fate = FATE_SLIPPED;
    if (!sight->guessed || class->overlaps || sight->position == POSITION_CNP) {
        keep(matcher, *sight, lone_track(matcher->pair, &class->before, sight));
        return;
    }
    if (g_array_append_vals(matcher->leads[sight->reply], sight, 1)->len == LEAD_MAX)
        release_lead(matcher, sight->reply, NULL);
}

/* Sets the first reply of a PSN against its request: a round trip, or a loss on one side. */
static void see_answer(struct matcher *matcher, const struct sight *group, size_t count)
{
    const struct tracks *requests = &matcher->classes[0].now, *replies = &matcher->classes[1].now;
    const struct sight *reply = group, *request = NULL;

    while (reply < group + count && !reply->reply)
        reply++;
    if (reply == group || reply == group + count)
        return;
    struct pair_way *way = &matcher->pair->ways[group->from];
    const struct sight *nak = reply;

    if (count == 4 && requests->count == 1 && replies->count == 1 &&
        roce_syndrome_is_ack(reply->record.syndrome) && reply->fate == FATE_PASSED) {
        double turn_ns = since(replies->rows[0].first_ns, requests->rows[0].second_ns);

        way->turns++;
        way->turn_sum_ns += turn_ns;
        way->least_turn_ns = fmin(way->least_turn_ns, turn_ns);
        way->most_turn_ns = fmax(way->most_turn_ns, turn_ns);
    }
    while (nak < group + count && (nak->record.syndrome != ROCE_SYNDROME_NAK_SEQUENCE ||
                                   nak->fate != FATE_PASSED || nak->side != group->from))
        nak++;
    if (nak == group + count || !matcher->classes[0].overlaps)
        return;
    for (const struct sight *sight = group; sight < reply; sight++) {
        uint64_t time_ns = sight->record.time_ns - (sight->fate == FATE_APPEARED ? way->lag_ns : 0);

        if ((sight->side == sight->from || sight->fate == FATE_APPEARED) &&
            since(nak->record.time_ns, time_ns) >= 0 &&
            (!request || sight->record.time_ns > request->record.time_ns))
            request = sight;
    }
    way->counts.lost_before += !request;
    way->counts.lost_beyond += request && request->fate != FATE_VANISHED;
}

static void end_group(struct matcher *matcher, const struct sight *group, size_t count)
{
    struct stream_class *requests = &matcher->classes[0];
    bool once =
        count >= 2 && !group->reply && requests->now.count == 1 && group->fate == FATE_PASSED;
    const struct track *last = requests->before.rows, *next = requests->now.rows;
    bool passed = requests->now.count && group->fate == FATE_PASSED;

    see_answer(matcher, group, count);
    if (passed && matcher->in_sequence && (once || matcher->pair->labelled))
        matcher->pair->ways[group->from].counts.reordered +=
            next->first_ns > last->first_ns && next->second_ns < last->second_ns;
    matcher->in_sequence = passed;
    for (struct stream_class *class = requests; class < requests + 2; class ++) {
        if (!class->now.count)
            continue;
        if (class->before.count)
            class->gap_ns = since(class->now.rows[0].first_ns, class->before.rows[0].first_ns);
        memcpy(class->before.rows, class->now.rows, class->now.count * sizeof(struct track));
        class->before.count = class->now.count;
        class->now.count = 0;
    }
}

static void match_group(struct matcher *matcher, struct sight *group, size_t count)
{
    struct taps *taps = matcher->taps;
    uint32_t *partners =
        &g_array_index(g_array_set_size(matcher->partners, (guint)count), uint32_t, 0);

    check_sign(matcher->pair, group, count);
    for (size_t i = 0; i < count; i++)
        group[i].side = taps_side_of(taps, &group[i]) & 3U;
    for (size_t start = 0, alike; start < count; start += alike) {
        struct stream_class *class = &matcher->classes[group[start].reply];

        if (group->position == POSITION_CNP)
            class->before.count = 0;
        alike = sights_alike(&group[start], count - start);
        partners_find(taps, &group[start], alike, &class->before,
                      class->overlaps && class->lone_side != !group[start].from &&
                          group->position < taps->answered[group->stream],
                      &partners[start]);
        for (size_t i = start; i < start + alike; i++) {
            group[i].guessed = group[i].side == SIDE_UNKNOWN;
            if (group[i].guessed)
                group[i].side = lone_side(matcher->pair, class, &group[i]) & 1U;
            partners[i] += partners[i] == PARTNER_NONE ? 0 : (uint32_t)start;
            group[i].sure = alike == 2;
        }
    }
    for (size_t i = 0; i < count; i++)
        take_sight(matcher, group, count, i,
                   partners[i] == PARTNER_NONE ? NULL : &group[partners[i]]);
    end_group(matcher, group, count);
}

void taps_match(struct taps *taps)
{
    struct matcher matcher = { .taps = taps,
                               .classes = { { .lone_side = SIDE_UNKNOWN },
                                            { .lone_side = SIDE_UNKNOWN } },
                               .partners = g_array_new(FALSE, FALSE, sizeof(uint32_t)),
                               .leads = { g_array_new(FALSE, FALSE, sizeof(struct sight)),
                                          g_array_new(FALSE, FALSE, sizeof(struct sight)) },
                               .waiting = g_array_new(FALSE, FALSE, sizeof(struct sight)) };

    taps->candidates = g_array_new(FALSE, FALSE, sizeof(struct candidate));
    taps->copies = 0;
    sorter_rewind(&taps->sights);
    taps->ahead = sorter_next(&taps->sights);
    for (size_t count; (count = taps_next_group(taps));) {
        struct sight *group = &g_array_index(taps->group, struct sight, 0);
        struct host_pair *pair = group->pair == PAIR_NONE ? NULL : taps_pair(taps, group->pair);

        if (!pair || !pair->doubled) {
            for (size_t i = 0; i < count; i++)
                sorter_add(&taps->kept, &group[i]);
            continue;
        }
        if (matcher.pair && (pair != matcher.pair || group->stream != matcher.stream))
            end_stream(&matcher);
        if (pair != matcher.pair)
            begin_pair(pair);
        matcher.pair = pair;
        matcher.stream = group->stream;
        match_group(&matcher, group, count);
    }
    if (matcher.pair)
        end_stream(&matcher);
    g_array_unref(matcher.leads[0]);
    g_array_unref(matcher.leads[1]);
    g_array_unref(taps->candidates);
    g_array_unref(matcher.partners);
    g_array_unref(matcher.waiting);
}
