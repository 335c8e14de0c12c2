#include "common/trace/folder.h"

#include <stdlib.h>

#include "common/roce/psn.h"
#include "common/util/base.h"

#define BINS_MIN 1024U
#define BINS_PER_FLOW 4U /* first, middle and last packets, and one that is marked */
#define PSN_UNSEEN UINT32_MAX
#define FLAGS_OF_ONE_PACKET (RECORD_ACK_REQ | RECORD_STAMPED)

struct place {
    uint64_t key;
    uint32_t round; /* the place is free unless this is the folder's */
    uint32_t bin;
};

struct folder {
    struct folder_conf conf;
    uint64_t end_ns;    /* of the open bins */
    uint64_t latest_ns; /* of all records so far */
    uint32_t round, count, capacity;
    unsigned hash_shift;
    uint32_t *highest_psns; /* for each direction of each flow */
    struct place *places;   /* twice as many as bins */
    struct record *bins;
};

struct folder *folder_open(const struct folder_conf *conf)
{
    struct folder *folder = malloc(sizeof(*folder));
    size_t channels = 2 * (size_t)conf->flow_count + 1;
    uint32_t capacity = BINS_MIN;

    if (!folder)
        return NULL;
    while (capacity < BINS_PER_FLOW * conf->flow_count)
        capacity *= 2;
    *folder = (struct folder){
        .conf = *conf,
        .round = 1,
        .capacity = capacity,
        .hash_shift = 63U - (unsigned)__builtin_ctz(capacity),
        .highest_psns = calloc(channels, sizeof(uint32_t)),
        .places = calloc(2 * (size_t)capacity, sizeof(struct place)),
        .bins = calloc(capacity, sizeof(struct record)),
    };
    if (!folder->highest_psns || !folder->places || !folder->bins) {
        folder_close(folder);
        return NULL;
    }
    for (size_t i = 0; i < channels; i++)
        folder->highest_psns[i] = PSN_UNSEEN;
    return folder;
}

void folder_close(struct folder *folder)
{
    if (!folder)
        return;
    free(folder->highest_psns);
    free(folder->places);
    free(folder->bins);
    free(folder);
}

/* Control packets have gone ahead of the bins, so only the latest time keeps the order. */
void folder_flush(struct folder *folder)
{
    if (!folder->count)
        return;
    for (uint32_t i = 0; i < folder->count; i++)
        folder->bins[i].time_ns = folder->latest_ns;
    folder->conf.put(folder->conf.context, folder->bins, folder->count);
    folder->count = 0;
    if (++folder->round == 0) {
        memset(folder->places, 0, 2 * (size_t)folder->capacity * sizeof(struct place));
        folder->round = 1;
    }
}

static bool repeats(struct folder *folder, const struct record *packet)
{
    uint32_t *highest = &folder->highest_psns[2 * packet->flow + (packet->flags & RECORD_REVERSE)];

    if (*highest != PSN_UNSEEN && psn_diff(packet->psn, *highest) <= 0)
        return true;
    if (packet->kind == RECORD_RECEIVED || !(packet->flags & RECORD_DROPPED))
        *highest = packet->psn;
    return false;
}

static struct record *find_bin(struct folder *folder, const struct record *packet, uint8_t traits)
{
    uint8_t flags = packet->flags & (uint8_t)~FLAGS_OF_ONE_PACKET;
    uint64_t key = (uint64_t)packet->flow << 40 | (uint64_t)packet->port << 32 |
                   (uint64_t)packet->opcode << 24 | (uint64_t)packet->tos << 16 |
                   (uint64_t)flags << 8 | traits;
    size_t at = key * UINT64_C(0x9e3779b97f4a7c15) >> folder->hash_shift;

    for (; folder->places[at].round == folder->round; at = (at + 1) & (2 * folder->capacity - 1))
        if (folder->places[at].key == key)
            return &folder->bins[folder->places[at].bin];
    folder->places[at] = (struct place){ key, folder->round, folder->count };
    folder->bins[folder->count] = (struct record){ .flow = packet->flow,
                                                   .kind = RECORD_BIN,
                                                   .opcode = packet->opcode,
                                                   .syndrome = traits,
                                                   .tos = packet->tos,
                                                   .flags = flags,
                                                   .port = packet->port };
    return &folder->bins[folder->count++];
}

static void fold(struct folder *folder, const struct record *packet, uint64_t stop_ns)
{
    bool sent = packet->kind == RECORD_SENT;
    uint64_t late_ns = sent ? packet->aux : 0;
    unsigned traits = (sent ? BIN_SENT : 0) |
                      (late_ns > folder->conf.late_limit_ns ? BIN_LATE : 0) |
                      (repeats(folder, packet) ? BIN_REPEATED : 0) |
                      (packet->time_ns > stop_ns ? BIN_AFTER_STOP : 0);
    struct record *bin = find_bin(folder, packet, (uint8_t)traits);

    bin->psn++;
    bin->aux += packet->wire_bytes;
    bin->wire_bytes = (uint16_t)max_u64(bin->wire_bytes, bin_pack_lateness(late_ns));
    if (folder->count == folder->capacity || bin->psn == UINT32_MAX)
        folder_flush(folder);
}

void folder_take(struct folder *folder, const struct record *records, uint32_t count,
                 uint64_t start_ns, uint64_t stop_ns)
{
    uint64_t bin_ns = folder->conf.bin_ns;

    for (const struct record *record = records; record < records + count; record++) {
        uint64_t time_ns = record->time_ns;

        if (time_ns >= folder->end_ns) {
            folder_flush(folder);
            folder->end_ns = time_ns < start_ns ? time_ns + 1 /* the start may not be known yet */
                                                : time_ns - (time_ns - start_ns) % bin_ns + bin_ns;
        }
        folder->latest_ns = max_u64(folder->latest_ns, time_ns);
        if (bin_takes(record))
            fold(folder, record, stop_ns);
        else
            folder->conf.put(folder->conf.context, record, 1);
    }
}
