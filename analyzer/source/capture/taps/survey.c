/*
 * Finds the hosts whose frames were seen at two taps, and which tap lies nearer to which. A resend
 * repeats a frame too, but it seldom repeats the ACK, and it never goes on for longer than its lag.
 */
#include "analyzer/source/capture/taps/sight.h"
#include "common/util/array.h"

#define TWICE_MIN 8U       /* fewer frames may be a timeout's, unless their labels differ */
#define BEYOND_WINDOW 256U /* more replies in a row than a responder would repeat */

/* Each kind of vote on a place's side outweighs all of the next. */
#define VOTE_ROUND_TRIP (INT64_C(1) << 32)
#define VOTE_MORE_FRAMES (INT64_C(1) << 16)
#define VOTE_EARLIER 1

struct vote {
    uint64_t key;
    int64_t for_side_0;
};

/* Of one class of frames in the stream at hand. */
struct stretch {
    bool began;
    uint64_t once, second_ns;
};

#define ORDER_BY(member)                                                                           \
    if (a->member != b->member)                                                                    \
    return a->member < b->member ? -1 : 1

static int by_looks(const struct sight *a, const struct sight *b)
{
    ORDER_BY(reply);
    ORDER_BY(from);
    ORDER_BY(record.opcode);
    ORDER_BY(record.syndrome);
    ORDER_BY(record.aux);
    ORDER_BY(ip_id);
    return 0;
}

int sights_by_psn(const void *first, const void *second)
{
    const struct sight *a = first, *b = second;
    int looks;

    ORDER_BY(pair);
    ORDER_BY(stream);
    ORDER_BY(position);
    if ((looks = by_looks(a, b)))
        return looks;
    ORDER_BY(record.time_ns);
    ORDER_BY(order);
    return 0;
}

/*
 * Whether one of several places shows the frame again at once. A NIC may do that to a reply, so one
 * is dropped only where requests come so.
 */
static bool drop_copy(struct taps *taps, const struct sight *sight)
{
    void *place = GUINT_TO_POINTER(sight->place);

    for (guint back = 1; taps->several_places && back <= MIN(taps->group->len, 4); back++) {
        struct sight *first = &g_array_index(taps->group, struct sight, taps->group->len - back);

        if (first->place != sight->place || first->height != sight->height ||
            sight->record.time_ns - first->record.time_ns > COPY_AT_ONCE_NS ||
            by_looks(first, sight))
            continue;
        if (!sight->reply && sight->position != POSITION_CNP)
            g_hash_table_add(taps->copying, place);
        if (!g_hash_table_contains(taps->copying, place))
            break;
        first->record.tos |= record_is_ce(&sight->record) ? ROCE_CE : 0;
        taps->copies++;
        return true;
    }
    return false;
}

size_t taps_next_group(struct taps *taps)
{
    g_array_set_size(taps->group, 0);
    while (taps->ahead) {
        if (!drop_copy(taps, taps->ahead))
            g_array_append_vals(taps->group, taps->ahead, 1);
        const struct sight *first = &g_array_index(taps->group, struct sight, 0);

        taps->ahead = sorter_next(&taps->sights);
        if (!taps->ahead || first->pair == PAIR_NONE || taps->ahead->pair != first->pair ||
            taps->ahead->stream != first->stream || taps->ahead->position != first->position)
            break;
    }
    return taps->group->len;
}

size_t sights_alike(const struct sight *sights, size_t count)
{
    size_t alike = 1;

    while (alike < count && !by_looks(sights, &sights[alike]))
        alike++;
    return alike;
}

static uint64_t vote_key(const struct sight *sight)
{
    return (uint64_t)sight->pair << 32 | sight->place;
}

static void vote(struct taps *taps, const struct sight *sight, unsigned side, int64_t weight)
{
    struct vote fresh = { vote_key(sight), 0 }, *found = g_hash_table_lookup(taps->votes, &fresh);

    if (!found) {
        found = g_memdup2(&fresh, sizeof(fresh));
        g_hash_table_add(taps->votes, found);
    }
    found->for_side_0 += side ? -weight : weight;
}

static void vote_apart(struct taps *taps, const struct sight *sight, unsigned side,
                       const struct sight *other, int64_t weight)
{
    if (sight->place == other->place)
        return;
    vote(taps, sight, side, weight);
    vote(taps, other, !side, weight);
}

uint8_t taps_side_of(const struct taps *taps, const struct sight *sight)
{
    const struct host_pair *pair = taps_pair(taps, sight->pair);
    uint8_t top = pair->ways[sight->from].top_height;
    uint64_t key = vote_key(sight);
    const struct vote *found;

    if (top)
        return sight->height >= top ? sight->from : !sight->from;
    found = pair->labelled ? g_hash_table_lookup(taps->votes, &key) : NULL;
    return found && found->for_side_0 ? found->for_side_0 < 0 : SIDE_UNKNOWN;
}

/* A sight among these whose labels differ from the first one's, or NULL. */
static const struct sight *see_labels(struct taps *taps, const struct sight *sights, size_t count)
{
    const struct sight *other = NULL;
    size_t others = 0;

    for (size_t i = 1; i < count; i++)
        if (sights[i].place != sights->place || sights[i].height != sights->height) {
            other = &sights[i];
            others++;
        }
    if (!other)
        return NULL;
    uint8_t *top = &taps_pair(taps, sights->pair)->ways[sights->from].top_height;

    if (other->height != sights->height)
        *top = MAX(*top, MAX(other->height, sights->height));
    /* Frames get lost, but none appear. */
    vote_apart(taps, sights, 2 * others > count ? !sights->from : sights->from, other,
               2 * others == count ? VOTE_EARLIER : VOTE_MORE_FRAMES);
    return other;
}

static void tally(struct doubling *doubling, struct stretch *stretch, const struct sight *sights,
                  size_t count, const struct sight *other, bool twice)
{
    doubling->frames++;
    doubling->more += count > 2 && count % 2 && !other;
    if (!twice) {
        stretch->once++;
        return;
    }
    doubling->twice++;
    doubling->labelled += other != NULL;
    doubling->surely_labelled += other && (place_file(other->place) != place_file(sights->place) ||
                                           other->height != sights->height);
    if (stretch->began) {
        doubling->once_between += stretch->once;
        doubling->outlasts_lag |= sights->record.time_ns > stretch->second_ns;
    } else {
        stretch->second_ns = sights[count - 1].record.time_ns;
    }
    stretch->began = true;
    stretch->once = 0;
}

static void note_size(struct pair_way *way, const struct sight two[2])
{
    uint64_t size_ns = two[1].record.time_ns - two[0].record.time_ns;

    if (!way->has_lag)
        way->first_size_ns = way->least_size_ns = size_ns;
    way->has_lag = true;
    way->least_size_ns = min_u64(way->least_size_ns, size_ns);
    way->most_size_ns = max_u64(way->most_size_ns, size_ns);
}

/* A request and its reply, each seen twice: the longer round trip is at the requester's tap. */
static void see_round_trips(struct taps *taps, const struct sight request[2],
                            const struct sight reply[2])
{
    struct host_pair *pair = taps_pair(taps, request->pair);
    bool labelled = request[0].place != request[1].place &&
                    (reply[0].place == request[0].place || reply[1].place == request[0].place);
    bool nested = sights_nest(request, reply);
    bool crossed = labelled ? reply[1].place == request[0].place : nested;
    double longer_ns = since(reply[crossed].record.time_ns, request[0].record.time_ns) -
                       since(reply[!crossed].record.time_ns, request[1].record.time_ns);
    unsigned first_side = longer_ns > 0 ? request->from : longer_ns < 0 ? !request->from : 0;

    note_size(&pair->ways[request->from], request);
    note_size(&pair->ways[reply->from], reply);
    *(nested ? &pair->nested : &pair->earlier[first_side]) += 1;
    vote_apart(taps, &request[0], first_side, &request[1], VOTE_ROUND_TRIP);
    vote_apart(taps, &reply[crossed], first_side, &reply[!crossed], VOTE_ROUND_TRIP);
}

static size_t count_files(const struct sight *sights, size_t count)
{
    uint32_t first = place_file(sights->place), second = first;

    for (size_t i = 1; i < count; i++) {
        uint32_t file = place_file(sights[i].place);

        if (file != first && file != second && second != first)
            return 3;
        second = file == first ? second : file;
    }
    return second == first ? 1 : 2;
}

static void survey_group(struct taps *taps, struct stretch stretches[2], const struct sight *sights,
                         size_t count)
{
    struct host_pair *pair = taps_pair(taps, sights->pair);
    const struct sight *request = NULL;
    size_t requests = 0;

    for (size_t alike; count; sights += alike, count -= alike) {
        alike = sights_alike(sights, count);
        const struct sight *other = see_labels(taps, sights, alike);

        pair->any_odd |= alike % 2;
        pair->answers += sights->reply;
        pair->even_answers += sights->reply && alike % 2 == 0;
        if (!sights->reply) {
            tally(&pair->requests, &stretches[0], sights, alike, other, other || alike % 2 == 0);
            request = sights;
            requests = alike;
        } else if (roce_syndrome_is_ack(sights->record.syndrome)) {
            taps->answered[sights->stream] = sights->position + 1;
            if (!request)
                continue;
            tally(&pair->replies, &stretches[1], sights, alike, other,
                  requests >= 2 && (alike % 2 == 0 || other));
            pair->manifold += alike > 2 && alike == requests && count_files(sights, alike) != 2;
            if (alike == 2 && requests == 2)
                see_round_trips(taps, request, sights);
        }
    }
}

static bool is_convincing(const struct doubling *doubling, uint64_t least, bool of_replies)
{
    bool dense = doubling->twice >= 2 * doubling->once_between;
    bool lasts = doubling->outlasts_lag || (of_replies && doubling->twice >= BEYOND_WINDOW);

    return doubling->twice >= least && doubling->twice >= 2 * doubling->more &&
           (2 * doubling->twice >= doubling->frames ||
            (dense && lasts && doubling->twice >= TWICE_MIN));
}

/* `beside`: other hosts' frames were seen at two taps. */
static bool is_doubled(const struct taps *taps, const struct host_pair *pair, bool beside)
{
    const struct doubling *requests = &pair->requests, *replies = &pair->replies;
    bool labelled = 2 * replies->labelled > replies->twice;
    bool doubled_requests =
        is_convincing(requests, beside || taps->one_clock ? 1 : TWICE_MIN, false);
    bool sure = labelled || beside || (doubled_requests && requests->outlasts_lag);
    bool likely = (doubled_requests && requests->twice >= BEYOND_WINDOW) ||
                  (!pair->any_odd && requests->frames >= TWICE_MIN);
    uint64_t least_replies = sure ? 1 : likely ? 2 : TWICE_MIN;

    if (is_convincing(replies, least_replies, true) && (labelled || pair->ways[0].has_lag))
        return true;
    /* The members of a bond share a flow's resends, but they do not repeat its replies. */
    return doubled_requests && 4 * requests->labelled > 3 * requests->twice &&
           (!replies->frames || 2 * requests->surely_labelled > requests->twice);
}

bool taps_survey(struct taps *taps)
{
    struct stretch stretches[2] = { 0 };
    uint32_t stream = 0, last_pair = PAIR_NONE;
    bool any = false;

    taps->ahead = sorter_next(&taps->sights);
    for (size_t count; (count = taps_next_group(taps));) {
        const struct sight *sights = &g_array_index(taps->group, struct sight, 0);

        if (sights->stream != stream || sights->pair != last_pair)
            stretches[0] = stretches[1] = (struct stretch){ 0 };
        stream = sights->stream;
        last_pair = sights->pair;
        if (sights->pair != PAIR_NONE && sights->position != POSITION_CNP)
            survey_group(taps, stretches, sights, count);
    }
    EACH_OF (const struct host_pair, pair, taps->pairs)
        any |= is_doubled(taps, pair, false);
    if (!any)
        return false;
    EACH_OF (struct host_pair, pair, taps->pairs) {
        pair->doubled = is_doubled(taps, pair, true);
        pair->labelled = 2 * pair->requests.labelled > pair->requests.twice;
        if (!pair->labelled)
            pair->ways[0].top_height = pair->ways[1].top_height = 0;
    }
    return true;
}
