#include "analyzer/source/capture/tap_alignment.h"

#include "common/util/arena.h"

/* From one clock by way of a second to a third. */
static struct clock_line chained(struct clock_line first, const struct clock_line *second)
{
    first.offset_ns = clock_convert(second, first.origin_ns + first.offset_ns) - first.origin_ns;
    first.slope += second->slope;
    return first;
}

static struct clock_line *host_clock(struct two_taps *all, const struct roce_ip *host, bool add)
{
    struct direction_key key = { .src = *host };
    uint32_t number =
        add ? direction_table_add(&all->hosts, &key) : direction_table_find(&all->hosts, &key);

    return number == KEY_NONE ? NULL : &all->host_clocks[number];
}

/* The common clock is that of a host met before, or else the one that is behind. */
static void set_clocks(struct two_taps *all, struct host_pair *pair, struct clock_line to_side_0)
{
    const struct clock_line *known[] = { host_clock(all, &pair->hosts[0], false),
                                         host_clock(all, &pair->hosts[1], false) };
    unsigned base = known[0] ? 0 : known[1] ? 1 : since(to_side_0.offset_ns, 0) > 0;

    pair->clocks[base] = known[base] ? *known[base] : (struct clock_line){ 0 };
    pair->clocks[!base] = chained(base ? clock_inverse(to_side_0) : to_side_0, &pair->clocks[base]);
    if (all->taps.one_clock)
        pair->clocks[0] = pair->clocks[1] = (struct clock_line){ 0 };
    for (unsigned side = 0; side < 2; side++)
        if (!known[side])
            *host_clock(all, &pair->hosts[side], true) = pair->clocks[side];
}

static bool is_shared_time(const struct host_pair *pair, const struct sight *sight)
{
    const struct pair_way *way = &pair->ways[sight->from];

    return sight->record.time_ns >= way->from_ns[sight->side] &&
           sight->record.time_ns <= way->until_ns[sight->side];
}

static void count_fate(void *context, void *item)
{
    const struct sight *sight = item;

    if (sight->fate == FATE_UNKNOWN)
        return;
    struct host_pair *pair = taps_pair(&((struct two_taps *)context)->taps, sight->pair);
    struct pair_way *way = &pair->ways[sight->from];

    if (sight->position == POSITION_CNP && is_shared_time(pair, sight))
        *(sight->guessed ? &pair->unplaced_cnps : &pair->placed_cnps) += 1;
    if (sight->fate == FATE_PASSED)
        return;
    if (!is_shared_time(pair, sight))
        way->counts.unshared++;
    else if (sight->fate == FATE_APPEARED)
        way->counts.missed_by_first++;
    else if (sight->fate == FATE_SLIPPED)
        way->counts.missed_by_second++;
    else
        *(sight->reply ? &way->lone_replies : &way->counts.lost_between) += 1;
}

/* Whether more replies fail to reach a tap than the frames that it is known to miss explain. */
static bool loses_replies(const struct host_pair *pair, unsigned from)
{
    const struct pair_way *back = &pair->ways[from], *out = &pair->ways[!from];
    double missed = (double)out->counts.missed_by_first / fmax((double)out->counts.passed, 1);

    return !out->counts.missed_by_first ||
           (double)back->lone_replies >
               4 + 4 * missed * (double)(back->counts.passed - back->counts.requests);
}

static const struct tap_id *tap_of_pause(struct two_taps *all, const struct sight *sight,
                                         const struct tap_id *by_place)
{
    const struct tap_id *id =
        by_place && by_place->weight ? by_place : &all->pausers[sight->record.port];
    const struct roce_ip **host = &all->notes->pauser_taps[sight->record.port];

    if (!*host && (id == by_place || id->weight > TAP_GUESS))
        *host = arena_copy(&taps_pair(&all->taps, id->pair)->hosts[id->side], sizeof(**host));
    return id;
}

static const struct clock_line *clock_of(struct two_taps *all, const struct sight *sight)
{
    const struct tap_id *id = g_hash_table_lookup(all->taps.places, GUINT_TO_POINTER(sight->place));

    if (sight->record.kind == RECORD_PAUSE)
        id = tap_of_pause(all, sight, id);
    if (id && id->weight)
        return &taps_pair(&all->taps, id->pair)->clocks[id->side];
    if (sight->pair == PAIR_NONE)
        return NULL;
    const struct host_pair *pair = taps_pair(&all->taps, sight->pair);
    const struct clock_line *first = host_clock(all, &pair->hosts[0], false);

    return first ? first : host_clock(all, &pair->hosts[1], false);
}

/* A flow's notes come from its first request, which the other tap may have seen. */
static void describe_direction(struct two_taps *all, const struct sight *sight)
{
    struct direction *direction = &all->pairing->directions[sight->record.flow];
    const uint8_t *addresses = all->addresses.keys[sight->addresses].src.bytes;

    if (direction->notes.two_taps)
        return;
    memcpy(&direction->notes.dst_mac, addresses, sizeof(struct roce_mac));
    memcpy(&direction->notes.src_mac, addresses + sizeof(struct roce_mac), sizeof(struct roce_mac));
    direction->notes.hop_limit = sight->hop_limit;
    direction->notes.two_taps = true;
    direction->notes.marked_later =
        !all->taps.one_clock &&
        !taps_pair(&all->taps, sight->pair)->ways[sight->from].counts.marked_before;
}

static void put_on_common_clock(void *context, void *item)
{
    struct two_taps *all = context;
    struct sight *sight = item;
    const struct clock_line *line;

    if (sight->fate == FATE_UNKNOWN) {
        line = clock_of(all, sight);
    } else {
        struct host_pair *pair = taps_pair(&all->taps, sight->pair);
        struct way_counts *counts = &pair->ways[sight->from].counts;

        if (sight->fate == FATE_PASSED && sight->record.flow != FLOW_NONE)
            describe_direction(all, sight);
        if (sight->reply && sight->fate == FATE_VANISHED && is_shared_time(pair, sight)) {
            bool lost = !sight->guessed && loses_replies(pair, sight->from);

            *(lost ? &counts->replies_lost : &counts->missed_by_second) += 1;
            counts->cnps_lost += lost && sight->record.opcode == ROCE_CNP;
            sight->fate = lost ? FATE_LEFT_OUT : sight->fate;
        }
        /* CNPs have no PSN, so one that either tap may have seen has no time. */
        if (sight->guessed && sight->position == POSITION_CNP && is_shared_time(pair, sight))
            sight->fate = FATE_LEFT_OUT;
        if (sight->unmoved && pair->ways[sight->from].counts.passed) {
            uint64_t lag_ns = pair->ways[sight->from].earliest.lag_ns;

            sight->record.time_ns += sight->reply ? lag_ns : -lag_ns;
            sight->side = !sight->side;
        }
        line = &pair->clocks[sight->side];
    }
    if (line)
        sight->record.time_ns = clock_convert(line, sight->record.time_ns);
}

/* A pause stays on its link. One of an unknown sender is taken for a switch's, to a requester. */
static void place_pausers(struct two_taps *all, struct tap_id requester)
{
    for (size_t i = 0; i < all->notes->pauser_count; i++) {
        struct tap_id *best = &all->pausers[i];

        for (uint32_t row = 0; row < all->addresses.count; row++)
            if (all->taps.by_addresses[row].weight > best->weight &&
                !memcmp(all->addresses.keys[row].src.bytes + sizeof(struct roce_mac),
                        &all->notes->pausers[i], sizeof(struct roce_mac)))
                *best = all->taps.by_addresses[row];
        if (!best->weight)
            *best = requester;
    }
}

static struct tap_report *begin_report(struct two_taps *all, struct host_pair *pair)
{
    struct tap_report *report =
        ARENA_NEW(struct tap_report, .hosts = { pair->hosts[0], pair->hosts[1] });
    uint32_t files[] = { place_file(pair->places[0] - 1) + 1, place_file(pair->places[1] - 1) + 1 };

    if (pair->places[0] && pair->places[1] && files[0] != files[1])
        memcpy(report->files, files, sizeof(files));
    set_clocks(all, pair, clock_fit(&all->taps, pair, report));
    return report;
}

static void end_report(const struct host_pair *pair, struct tap_report *report)
{
    for (unsigned from = 0; from < 2; from++) {
        const struct pair_way *way = &pair->ways[from];

        report->ways[from].counts = way->counts;
        report->ways[from].beyond =
            way->turns
                ? (struct delay_range){ way->least_turn_ns, way->turn_sum_ns / (double)way->turns,
                                        way->most_turn_ns }
                : (struct delay_range){ NAN, NAN, NAN };
    }
}

/* The hosts with a tap of their own that sent requests. */
static size_t count_requesters(struct two_taps *all)
{
    g_autoptr(GHashTable) hosts = g_hash_table_new(NULL, NULL);

    for (uint32_t i = 0; i < all->pairing->direction_count; i++) {
        const struct direction *direction = &all->pairing->directions[i];
        struct clock_line *clock = host_clock(all, &direction->key->src, false);

        if (direction->requests && clock)
            g_hash_table_add(hosts, clock);
    }
    return g_hash_table_size(hosts);
}

void two_taps_align(struct two_taps *all)
{
    struct taps *taps = &all->taps;
    struct tap_id busiest = { 0 };
    uint64_t most = 0;

    for (uint32_t i = 0; i < taps->pairs->len; i++) {
        struct host_pair *pair = taps_pair(taps, i);

        if (!pair->bins || !(pair->bins[0].count + pair->bins[1].count))
            continue;
        pair->report = begin_report(all, pair);
        for (uint8_t side = 0; side < 2; side++)
            if (pair->ways[side].counts.requests > most) {
                most = pair->ways[side].counts.requests;
                busiest = (struct tap_id){ i, side, TAP_GUESS };
            }
    }
    /* A switch has no cause to pause a host that only answers. */
    if (most && count_requesters(all) == 1)
        busiest.weight = TAP_SEEN;
    place_pausers(all, busiest);
    sorter_visit(&taps->kept, count_fate, all);
    sorter_visit(&taps->kept, put_on_common_clock, all);
    for (uint32_t i = taps->pairs->len; i--;) {
        struct tap_report *report = taps_pair(taps, i)->report;

        if (!report)
            continue;
        end_report(taps_pair(taps, i), report);
        report->next = all->notes->taps;
        all->notes->taps = report;
    }
}
