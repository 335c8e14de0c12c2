#include "analyzer/source/capture/pairing.h"

#define PSN_NEAR 1024 /* requests may precede the capture, or be missing from it */

/* Searches are bounded, and spaced out by their cost, so that no capture makes them quadratic. */
#define SEARCH_MAX 4096U
#define SEARCH_STEPS_PER_FRAME 8U

/* How well a requester explains a reply. Each sign outweighs all the weaker ones together. */
enum reply_score {
    SCORE_PLAUSIBLE = 1,
    SCORE_SAME_PORT = 2, /* Linux derives one UDP source port for both ends */
    SCORE_MARKED = 4,
    SCORE_PSN_REQUESTED = 8,
};

struct requester_search {
    struct ranking all;
    struct ranking unclaimed; /* leaves out those that another direction has guessed */
    unsigned steps;
};

void pairing_init(struct pairing *pairing)
{
    direction_table_init(&pairing->keys, DIRECTIONS_MAX);
    direction_table_init(&pairing->host_pairs, DIRECTIONS_MAX);
}

void pairing_free(struct pairing *pairing)
{
    direction_table_free(&pairing->keys);
    direction_table_free(&pairing->host_pairs);
}

static struct direction *direction_of(struct pairing *pairing, const struct direction_key *key)
{
    uint32_t number = direction_table_add(&pairing->keys, key);

    if (number == KEY_NONE)
        return NULL;
    if (!pairing->current[number] && pairing->direction_count < DIRECTIONS_MAX) {
        pairing->current[number] = &pairing->directions[pairing->direction_count];
        pairing->current[number]->number = pairing->direction_count++;
        pairing->current[number]->key = &pairing->keys.keys[number];
    }
    return pairing->current[number];
}

static void start_waiting(struct pairing *pairing, struct direction *direction)
{
    struct direction_key hosts = { .src = direction->key->src, .dst = direction->key->dst };
    /* There is room: host pairs never outnumber directions. */
    struct direction_list *list =
        &pairing->waiting[direction_table_add(&pairing->host_pairs, &hosts)];

    if (TAILQ_EMPTY(list))
        TAILQ_INIT(list);
    TAILQ_INSERT_TAIL(list, direction, waiting);
    direction->waits_in = list;
}

static void stop_waiting(struct direction *direction)
{
    if (direction->waits_in)
        TAILQ_REMOVE(direction->waits_in, direction, waiting);
    direction->waits_in = NULL;
}

static void drop_guess(struct direction *direction)
{
    if (!direction || !direction->guess.best)
        return;
    direction->guess.best->guessed_by = NULL;
    direction->guess = (struct ranking){ .best = NULL };
    direction->search_pause = 0;
}

static void make_guess(struct direction *direction, const struct ranking *ranking)
{
    drop_guess(direction);
    direction->guess = *ranking;
    ranking->best->guessed_by = direction;
}

static void attach(struct direction *direction, struct direction *peer)
{
    direction->peer = peer;
    direction->described = false;
    stop_waiting(direction);
    drop_guess(direction);
    drop_guess(direction->guessed_by);
}

static void pair(struct pairing *pairing, struct direction *a, struct direction *b)
{
    struct direction *rival = b->guessed_by;
    struct ranking left = a->guess;

    attach(a, b);
    attach(b, a);
    /* Two directions that had guessed each other's peer trade them. */
    if (rival && rival != a && left.best && left.best != rival)
        make_guess(rival, &left);
    pairing->connections++;
}

/* Later frames to this connection's QPs start a new one; earlier records keep the old. */
static void retire(struct pairing *pairing, struct direction *direction)
{
    struct direction *ends[] = { direction,
                                 direction->peer ? direction->peer : direction->guessed_by };

    for (size_t i = 0; i < ARRAY_SIZE(ends) && ends[i]; i++) {
        struct direction **current = &pairing->current[ends[i]->key - pairing->keys.keys];

        stop_waiting(ends[i]);
        if (*current == ends[i])
            *current = NULL;
    }
}

static struct direction *fresh_direction(struct pairing *pairing, const struct direction_key *key)
{
    struct direction *direction = direction_of(pairing, key);

    if (!direction || (!direction->requests && !direction->peer))
        return direction;
    retire(pairing, direction);
    return direction_of(pairing, key);
}

static void learn_from_cm(struct pairing *pairing, const struct cm_connection *made)
{
    struct direction_key out = { made->active_ip, made->passive_ip, made->passive_qpn, 0 };
    struct direction_key back = { made->passive_ip, made->active_ip, made->active_qpn, 0 };
    struct direction *forward = direction_of(pairing, &out);
    struct direction *reverse;

    if (forward && forward->from_cm && forward->cm_id == made->id) /* a repeated reply */
        return;
    forward = fresh_direction(pairing, &out);
    reverse = fresh_direction(pairing, &back);
    if (!forward || !reverse)
        return;
    pair(pairing, forward, reverse);
    forward->from_cm = true;
    forward->cm_id = made->id;
}

static void note_request(struct pairing *pairing, struct direction *direction,
                         const struct decapsulated *found, const struct record *record)
{
    const struct roce_packet *packet = &found->packet;
    const struct roce_header *header = &packet->header;

    if (!direction->requests) {
        if (found->frame.link == CAPTURE_ETHERNET) {
            memcpy(&direction->notes.dst_mac, found->frame.bytes, sizeof(struct roce_mac));
            memcpy(&direction->notes.src_mac, found->frame.bytes + 6, sizeof(struct roce_mac));
        }
        direction->notes.priority =
            (uint8_t)(packet->path.vlan_tci >> 13 ? packet->path.vlan_tci >> 13
                                                  : packet->path.tos >> 5);
        direction->described = false;
        direction->requests = true;
        direction->src_port = packet->path.src_port;
        direction->first_psn = direction->top_psn = header->psn;
        direction->notes.framing_bytes =
            (uint8_t)(packet->frame_bytes + ETHER_OVERHEAD_BYTES + packet->layout.bth +
                      ROCE_BTH_BYTES - packet->layout.icrc);
        if (!direction->peer)
            start_waiting(pairing, direction);
    }
    direction_advance(direction, record);
}

/* 0 when `reply` cannot be an answer to `requester`. */
static unsigned score_of(const struct direction *requester, const struct roce_packet *reply)
{
    unsigned score = SCORE_PLAUSIBLE;
    int32_t behind = psn_diff(requester->top_psn, reply->header.psn);

    if (requester->key->src_qp) /* datagrams name their sender, and get no response */
        return reply->header.opcode == ROCE_CNP && reply->header.dest_qp == requester->key->src_qp
                   ? SCORE_PSN_REQUESTED
                   : 0;
    if (requester->src_port == reply->path.src_port)
        score |= SCORE_SAME_PORT;
    if (reply->header.opcode == ROCE_CNP)
        return score | (requester->marked ? SCORE_MARKED : 0);
    if (behind >= 0 && behind <= (int32_t)requester->psn_span)
        return score | SCORE_PSN_REQUESTED;
    if (behind < -PSN_NEAR || behind > (int32_t)requester->psn_span + PSN_NEAR)
        return 0;
    return score;
}

static void rank(struct ranking *ranking, struct direction *requester, unsigned score)
{
    if (score > ranking->score)
        *ranking = (struct ranking){ .best = requester, .score = score };
    else if (score == ranking->score)
        ranking->tied = true;
}

static struct requester_search search_list(struct direction_list *list,
                                           const struct direction *direction,
                                           const struct roce_packet *reply)
{
    struct requester_search search = { .steps = 0 };
    struct direction *requester = TAILQ_FIRST(list);

    for (; requester && search.steps < SEARCH_MAX; requester = TAILQ_NEXT(requester, waiting)) {
        unsigned score = requester == direction ? 0 : score_of(requester, reply);

        search.steps++;
        if (!score)
            continue;
        rank(&search.all, requester, score);
        if (!requester->guessed_by || requester->guessed_by == direction)
            rank(&search.unclaimed, requester, score);
    }
    /* The next search starts where this one gave up. */
    while (requester && search.all.score < SCORE_PSN_REQUESTED && TAILQ_FIRST(list) != requester) {
        struct direction *oldest = TAILQ_FIRST(list);

        TAILQ_REMOVE(list, oldest, waiting);
        TAILQ_INSERT_TAIL(list, oldest, waiting);
    }
    return search;
}

static void seek_requester(struct pairing *pairing, struct direction *direction,
                           const struct roce_packet *reply)
{
    struct direction_key hosts = { .src = direction->key->dst, .dst = direction->key->src };
    uint32_t number = direction_table_find(&pairing->host_pairs, &hosts);
    struct requester_search search;

    if (number == KEY_NONE)
        return;
    search = search_list(&pairing->waiting[number], direction, reply);
    if (search.all.score >= SCORE_PSN_REQUESTED && !search.all.tied) {
        pair(pairing, direction, search.all.best);
        return;
    }
    /* Of QPs that fit equally well, guess the one that asked first. A later reply may correct it.
     */
    if (search.unclaimed.score > direction->guess.score)
        make_guess(direction, &search.unclaimed);
    direction->search_pause = search.steps / SEARCH_STEPS_PER_FRAME;
}

struct direction *pairing_learn(struct pairing *pairing, const struct decapsulated *found,
                                const struct record *record)
{
    const struct roce_packet *packet = &found->packet;
    const struct roce_header *header = &packet->header;
    struct direction_key key = pairing_key(packet);
    struct direction *direction;

    if (pairing_is_management(header)) {
        const struct cm_connection *made = cm_watch_frame(&pairing->cm, found);

        if (made)
            learn_from_cm(pairing, made);
        return NULL;
    }
    direction = direction_of(pairing, &key);
    if (direction && direction_was_reused(direction, record)) {
        direction = fresh_direction(pairing, &key);
        pairing->psns_jumped = true;
    }
    if (!direction)
        return NULL;
    direction->notes.hop_limit = packet->path.hop_limit;
    if (roce_is(header->opcode, ROCE_IS_REQUEST))
        note_request(pairing, direction, found, record);
    else if (direction->search_pause)
        direction->search_pause--;
    else if (!direction->peer &&
             (header->opcode == ROCE_CNP || roce_is(header->opcode, ROCE_IS_RESPONSE)))
        seek_requester(pairing, direction, packet);
    return direction;
}

void pairing_settle(struct pairing *pairing, struct direction *direction)
{
    if (!direction->guess.best)
        return;
    pairing->tied += direction->guess.tied;
    direction->notes.guessed = direction->guess.best->notes.guessed = direction->guess.tied;
    pair(pairing, direction, direction->guess.best);
}
