#include "analyzer/source/capture/two_taps.h"

#include <errno.h>

#include "analyzer/source/capture/tap_alignment.h"
#include "common/util/array.h"
#include "common/util/sort.h"

#define ADDRESSES_MAX 65536U
#define STREAMS (2 * DIRECTIONS_MAX + 2)
#define PSNS_BEFORE_FIRST (1U << 23)
#define POSITION_FIRST (1U << 30) /* in a stream that laps */
#define FOLLOWED_PLACES 4U
#define MANIFOLD_MIN 16U
#define ALL_EVEN_MIN 8U
#define QUICK_ANSWER_NS 10e3
#define MATCHES_PER_DOUBT 200U

/* How far one place has seen a stream go. */
struct progress {
    uint32_t place, psn;
    uint32_t position;
    int32_t travelled; /* in steps that no new QP explains, up to a lap */
};

/* A stream laps if it takes a PSN for the second time. Starts zeroed. */
struct stream_laps {
    struct progress first, places[FOLLOWED_PLACES]; /* the latest place comes first */
    uint8_t count;
    bool lapped;
};

struct numbering {
    struct pairing *pairing;
    struct stream_laps *streams;
    bool lapped;
};

struct two_taps *two_taps_new(void)
{
    struct two_taps *all = g_new0(struct two_taps, 1);

    all->taps = (struct taps){
        .sights.item_bytes = sizeof(struct sight),
        .kept.item_bytes = sizeof(struct sight),
        .pairs = g_array_new(FALSE, TRUE, sizeof(struct host_pair)),
        .votes = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL),
        .places = g_hash_table_new_full(NULL, NULL, NULL, g_free),
        .copying = g_hash_table_new(NULL, NULL),
        .by_addresses = g_new0(struct tap_id, ADDRESSES_MAX),
        .answered = g_new0(uint32_t, STREAMS),
        .group = g_array_new(FALSE, FALSE, sizeof(struct sight)),
    };
    all->host_clocks = g_new0(struct clock_line, 2 * (size_t)CAPTURE_FLOWS_MAX);
    direction_table_init(&all->pairs, CAPTURE_FLOWS_MAX);
    direction_table_init(&all->hosts, 2 * CAPTURE_FLOWS_MAX);
    direction_table_init(&all->addresses, ADDRESSES_MAX);
    return all;
}

void two_taps_free(struct two_taps *all)
{
    if (!all)
        return;
    struct taps *taps = &all->taps;

    EACH_OF (struct host_pair, pair, taps->pairs)
        g_free(pair->bins);
    sorter_free(&taps->sights);
    sorter_free(&taps->kept);
    g_array_unref(taps->pairs);
    g_array_unref(taps->group);
    g_hash_table_unref(taps->votes);
    g_hash_table_unref(taps->places);
    g_hash_table_unref(taps->copying);
    g_free(taps->by_addresses);
    g_free(taps->answered);
    g_free(all->host_clocks);
    direction_table_free(&all->pairs);
    direction_table_free(&all->hosts);
    direction_table_free(&all->addresses);
    g_free(all);
}

static void place_in_pair(struct two_taps *all, const struct roce_path *path, struct sight *sight)
{
    bool from = memcmp(&path->src_ip, &path->dst_ip, sizeof(path->src_ip)) > 0;
    struct direction_key key = { .src = from ? path->dst_ip : path->src_ip,
                                 .dst = from ? path->src_ip : path->dst_ip };

    sight->from = from;
    sight->pair = direction_table_add(&all->pairs, &key);
    if (sight->pair == all->taps.pairs->len) {
        struct host_pair pair = { .hosts = { key.src, key.dst } };

        g_array_append_val(all->taps.pairs, pair);
    }
}

void two_taps_add(struct two_taps *all, const struct record *record,
                  const struct stamped_frame *stamped, uint32_t place,
                  const struct captured_frame *frame, const struct roce_packet *packet)
{
    struct sight sight = { .record = *record,
                           .order = all->taps.sights.count,
                           .pair = PAIR_NONE,
                           .place = place,
                           .side = SIDE_UNKNOWN };
    struct direction_key addresses = { 0 };

    sight.record.time_ns = stamped->epoch_ns;
    all->taps.several_places |= sight.order && place != all->place;
    all->place = place;
    if (packet) {
        const uint8_t *ip = frame->bytes + packet->layout.ip;

        if (frame->link == CAPTURE_ETHERNET)
            memcpy(&addresses.src, frame->bytes, 2 * sizeof(struct roce_mac));
        place_in_pair(all, &packet->path, &sight);
        sight.addresses = (uint16_t)direction_table_add(&all->addresses, &addresses);
        sight.ip_id = ip[0] >> 4 == 4 ? load_be16(ip + 4) : 0;
        /* The tester's frames show where they left and where they came back, also without routers.
         */
        sight.height = stamped->sent_by_tester ? UINT8_MAX : MIN(packet->path.hop_limit, 254);
        sight.hop_limit = packet->path.hop_limit;
    }
    sorter_add(&all->taps.sights, &sight);
}

static uint32_t psns_apart(const struct progress *progress, uint32_t psn)
{
    return (uint32_t)abs(psn_diff(psn, progress->psn));
}

/* A new place goes on from one that is near, as in a rotated set. Else its clock is far off. */
static struct progress progress_of_new_place(const struct stream_laps *laps, uint32_t psn)
{
    const struct progress *best = &laps->first;

    for (const struct progress *other = laps->places; other < laps->places + laps->count; other++)
        if (psns_apart(other, psn) < MIN(psns_apart(best, psn), PSN_SPAN_MAX))
            best = other;
    return *best;
}

/* Returns the sight's position, with the laps before it. Takes sights in the input's order. */
static uint32_t follow_laps(struct stream_laps *laps, const struct sight *sight)
{
    uint32_t psn = sight->record.psn;
    size_t at = 0;

    if (!laps->count)
        laps->first = (struct progress){ .psn = psn, .position = POSITION_FIRST };
    while (at < laps->count && laps->places[at].place != sight->place)
        at++;

    struct progress now = at < laps->count ? laps->places[at] : progress_of_new_place(laps, psn);
    int32_t step = psn_diff(psn, now.psn);

    if (!laps->lapped && psns_apart(&now, psn) <= PSN_SPAN_MAX)
        now.travelled = MAX(now.travelled + step, 0);
    laps->lapped |= now.travelled > (int32_t)PSN_MASK;
    if (at == laps->count && at < FOLLOWED_PLACES)
        laps->count++;
    memmove(laps->places + 1, laps->places, MIN(at, FOLLOWED_PLACES - 1) * sizeof(now));
    laps->places[0] =
        (struct progress){ sight->place, psn, (now.position + (uint32_t)step) % POSITION_CNP,
                           now.travelled };
    return laps->places[0].position;
}

/* Streams go by key, since a QP that one tap saw long after the other may have two directions. */
static void place_in_stream(void *context, void *item)
{
    struct numbering *numbering = context;
    struct pairing *pairing = numbering->pairing;
    struct sight *sight = item;
    const struct record *record = &sight->record;

    sight->stream = 2 * DIRECTIONS_MAX + sight->from;
    sight->position = record->psn;
    if (record->flow == FLOW_NONE)
        return;
    const struct direction *own = &pairing->directions[record->flow];
    const struct direction *peer = own->peer ? own->peer : own->guess.best;
    bool cnp = record->opcode == ROCE_CNP;

    sight->reply = cnp ? !peer || peer->requests : roce_is(record->opcode, ROCE_IS_RESPONSE);
    const struct direction *requester = sight->reply && peer ? peer : own;
    uint32_t key = (uint32_t)(requester->key - pairing->keys.keys);
    const struct direction *latest = pairing->current[key] ? pairing->current[key] : requester;

    sight->stream = 2 * key + (sight->reply && !peer);
    sight->position =
        cnp ? POSITION_CNP : (record->psn - latest->first_psn + PSNS_BEFORE_FIRST) & PSN_MASK;
    if (cnp)
        return;
    follow_laps(&numbering->streams[sight->stream], sight);
    numbering->lapped |= numbering->streams[sight->stream].lapped;
}

static void count_laps(void *context, void *item)
{
    struct sight *sight = item;
    struct stream_laps *laps = &((struct numbering *)context)->streams[sight->stream];

    if (laps->lapped && sight->position != POSITION_CNP)
        sight->position = follow_laps(laps, sight);
}

/* Which lap a tap began in is a guess, so laps count only where the PSNs alone will not do. */
static void number_sights(struct two_taps *all)
{
    g_autofree struct stream_laps *streams = g_new0(struct stream_laps, STREAMS);
    struct numbering numbering = { all->pairing, streams, false };

    sorter_visit(&all->taps.sights, place_in_stream, &numbering);
    if (!numbering.lapped)
        return;
    for (size_t i = 0; i < 2 * (size_t)all->pairing->keys.count; i++)
        streams[i].count = 0;
    sorter_visit(&all->taps.sights, count_laps, &numbering);
}

static int by_order(const void *first, const void *second)
{
    const struct sight *a = first, *b = second;

    if (a->order != b->order)
        return a->order < b->order ? -1 : 1;
    return COMPARE(a->position, b->position);
}

static int by_time(const void *first, const void *second)
{
    const struct sight *a = first, *b = second;

    if (a->record.time_ns != b->record.time_ns)
        return (int64_t)a->record.time_ns < (int64_t)b->record.time_ns ? -1 : 1;
    return by_order(a, b);
}

static int check_room(const struct taps *taps, struct error *err)
{
    int rc = taps->sights.error ? taps->sights.error : taps->kept.error;

    return rc ? error_set(err, -ENOSPC,
                          "cannot keep the frames of two taps in a temporary file in %s: "
                          "%s; " SPILL_REMEDY,
                          spill_folder(), strerror(-rc))
              : 0;
}

static bool has_more_taps(const struct taps *taps)
{
    EACH_OF (const struct host_pair, pair, taps->pairs) {
        if (pair->manifold >= MANIFOLD_MIN && 2 * pair->manifold > pair->replies.frames)
            return true;
    }
    return false;
}

/* Amid endless resends, a second tap may show only in that all comes an even number of times. */
static bool is_in_doubt(const struct taps *taps)
{
    EACH_OF (const struct host_pair, pair, taps->pairs) {
        /* CNPs that only one tap saw may never have reached their sender. */
        if (pair->unplaced_cnps >= MANIFOLD_MIN && pair->unplaced_cnps > pair->placed_cnps)
            return true;
        if (!pair->doubled && 4 * pair->even_answers >= 3 * pair->answers &&
            pair->even_answers >=
                (pair->even_answers == pair->answers ? ALL_EVEN_MIN : MANIFOLD_MIN))
            return true;
    }
    return taps->doubtful > 2 && taps->doubtful * MATCHES_PER_DOUBT > taps->matched;
}

/* An offset that is shorter than the wait for a reply looks like none. */
static bool answers_slowly(const struct host_pair *pair)
{
    return pair->ways[0].turn_sum_ns + pair->ways[1].turn_sum_ns >
           QUICK_ANSWER_NS * (double)(pair->ways[0].turns + pair->ways[1].turns);
}

/* A queue or a pause as long as the clocks' offset leaves it open which sight is whose. */
static bool is_blurred(const struct taps *taps)
{
    EACH_OF (const struct host_pair, pair, taps->pairs) {
        if (pair->doubled && !pair->labelled &&
            ((pair->nested && (pair->earlier[0] + pair->earlier[1] || answers_slowly(pair))) ||
             pair->unplaced_cnps * 8 > pair->placed_cnps))
            return true;
    }
    return false;
}

int two_taps_resolve(struct two_taps *all, struct pairing *pairing, uint64_t resolution_ns,
                     struct capture_notes *notes, uint64_t *copies, struct error *err)
{
    struct taps *taps = &all->taps;

    all->pairing = pairing;
    all->notes = notes;
    taps->resolution_ns = (double)resolution_ns;
    taps->one_clock = notes->from_tester;
    number_sights(all);
    sorter_sort(&taps->sights, sights_by_psn);
    bool doubled = taps_survey(taps);

    if (has_more_taps(taps))
        return error_set(err, -EINVAL,
                         "most frames are there three times or more, as if more than two taps saw "
                         "them; give the files of one tap or of two, each as it was captured");
    taps_match(taps);
    sorter_free(&taps->sights);
    if (doubled)
        two_taps_align(all);
    sorter_sort(&taps->kept, doubled ? by_time : by_order);
    *copies += taps->matched + taps->copies;
    notes->taps_blurred = is_blurred(taps);
    notes->taps_in_doubt = is_in_doubt(taps);
    return check_room(taps, err);
}

int two_taps_next(struct two_taps *all, struct record *record, struct error *err)
{
    const struct sight *sight;

    while ((sight = sorter_next(&all->taps.kept)) && sight->fate == FATE_LEFT_OUT)
        continue;
    if (sight)
        *record = sight->record;
    return sight ? 1 : check_room(&all->taps, err);
}
