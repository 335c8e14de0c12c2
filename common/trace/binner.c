#include "common/trace/binner.h"

#include <glib.h>

#include "common/roce/psn.h"
#include "common/util/base.h"

#define BINS_MIN 1024U
#define BINS_PER_FLOW 4U /* first, middle and last packets, and one that is marked */
#define PSN_UNSEEN UINT32_MAX
#define FLAGS_OF_ONE_PACKET (RECORD_ACK_REQ | RECORD_STAMPED)

/* Of the hash table that finds a packet's bin. It is written by hand, as every packet passes it. */
struct bin_slot {
    uint64_t key;
    uint32_t round; /* the slot is free unless this is the binner's round */
    uint32_t bin;
};

struct binner {
    struct binner_conf conf;
    uint64_t end_ns;    /* of the open bins */
    uint64_t latest_ns; /* of all records so far */
    uint32_t round, count, capacity;
    unsigned hash_shift;
    uint32_t *highest_psns; /* for each direction of each flow */
    struct bin_slot *slots; /* twice as many as bins */
    struct record *bins;
};

struct binner *binner_open(const struct binner_conf *conf)
{
    struct binner *binner = g_new(struct binner, 1);
    size_t channels = 2 * (size_t)conf->flow_count + 1;
    uint32_t capacity = BINS_MIN;

    while (capacity < BINS_PER_FLOW * conf->flow_count)
        capacity *= 2;
    *binner = (struct binner){
        .conf = *conf,
        .round = 1,
        .capacity = capacity,
        .hash_shift = 63U - (unsigned)__builtin_ctz(capacity),
        .highest_psns = g_new(uint32_t, channels),
        .slots = g_new0(struct bin_slot, 2 * (size_t)capacity),
        .bins = g_new0(struct record, capacity),
    };
    for (size_t i = 0; i < channels; i++)
        binner->highest_psns[i] = PSN_UNSEEN;
    return binner;
}

void binner_close(struct binner *binner)
{
    g_free(binner->highest_psns);
    g_free(binner->slots);
    g_free(binner->bins);
    g_free(binner);
}

/* ACKs and CNPs were passed on at once, so each bin gets the latest time, to keep time order. */
void binner_flush(struct binner *binner)
{
    if (!binner->count)
        return;
    for (uint32_t i = 0; i < binner->count; i++)
        binner->bins[i].time_ns = binner->latest_ns;
    binner->conf.put(binner->conf.context, binner->bins, binner->count);
    binner->count = 0;
    if (++binner->round == 0) {
        memset(binner->slots, 0, 2 * (size_t)binner->capacity * sizeof(struct bin_slot));
        binner->round = 1;
    }
}

static bool repeats(struct binner *binner, const struct record *packet)
{
    uint32_t *highest = &binner->highest_psns[2 * packet->flow + (packet->flags & RECORD_REVERSE)];

    if (*highest != PSN_UNSEEN && psn_diff(packet->psn, *highest) <= 0)
        return true;
    if (packet->kind == RECORD_RECEIVED || !(packet->flags & RECORD_DROPPED))
        *highest = packet->psn;
    return false;
}

static struct record *find_bin(struct binner *binner, const struct record *packet, uint8_t traits)
{
    uint8_t flags = packet->flags & (uint8_t)~FLAGS_OF_ONE_PACKET;
    uint64_t key = (uint64_t)packet->flow << 40 | (uint64_t)packet->port << 32 |
                   (uint64_t)packet->opcode << 24 | (uint64_t)packet->tos << 16 |
                   (uint64_t)flags << 8 | traits;
    size_t at = key * UINT64_C(0x9e3779b97f4a7c15) >> binner->hash_shift;

    for (; binner->slots[at].round == binner->round; at = (at + 1) & (2 * binner->capacity - 1))
        if (binner->slots[at].key == key)
            return &binner->bins[binner->slots[at].bin];
    binner->slots[at] = (struct bin_slot){ key, binner->round, binner->count };
    binner->bins[binner->count] = (struct record){ .flow = packet->flow,
                                                   .kind = RECORD_BIN,
                                                   .opcode = packet->opcode,
                                                   .syndrome = traits,
                                                   .tos = packet->tos,
                                                   .flags = flags,
                                                   .port = packet->port };
    return &binner->bins[binner->count++];
}

static void add_to_bin(struct binner *binner, const struct record *packet, uint64_t stop_ns)
{
    bool sent = packet->kind == RECORD_SENT;
    uint64_t late_ns = sent ? packet->aux : 0;
    unsigned traits = (sent ? BIN_SENT : 0) |
                      (late_ns > binner->conf.late_limit_ns ? BIN_LATE : 0) |
                      (repeats(binner, packet) ? BIN_REPEATED : 0) |
                      (packet->time_ns > stop_ns ? BIN_AFTER_STOP : 0);
    struct record *bin = find_bin(binner, packet, (uint8_t)traits);

    bin->psn++;
    bin->aux += packet->wire_bytes;
    bin->wire_bytes = (uint16_t)max_u64(bin->wire_bytes, bin_pack_lateness(late_ns));
    if (binner->count == binner->capacity || bin->psn == UINT32_MAX)
        binner_flush(binner);
}

void binner_take(struct binner *binner, const struct record *records, uint32_t count,
                 uint64_t start_ns, uint64_t stop_ns)
{
    uint64_t bin_ns = binner->conf.bin_ns;

    for (const struct record *record = records; record < records + count; record++) {
        uint64_t time_ns = record->time_ns;

        if (time_ns >= binner->end_ns) {
            binner_flush(binner);
            binner->end_ns = time_ns < start_ns ? time_ns + 1 /* the start may not be known yet */
                                                : time_ns - (time_ns - start_ns) % bin_ns + bin_ns;
        }
        binner->latest_ns = max_u64(binner->latest_ns, time_ns);
        if (bin_takes(record))
            add_to_bin(binner, record, stop_ns);
        else
            binner->conf.put(binner->conf.context, record, 1);
    }
}
