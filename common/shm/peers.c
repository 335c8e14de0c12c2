#include "common/shm/peers.h"

static bool is_peer(const struct peer *peer, uint16_t device, const struct roce_ip *ip)
{
    return peer->device == device && roce_ip_equal(&peer->ip, ip);
}

static uint16_t find_row(struct peer_table *peers, uint16_t device, const struct roce_ip *ip)
{
    uint32_t end = PEER_FIRST + peers->count;

    for (uint32_t row = end; row-- > PEER_FIRST;)
        if (is_peer(&peers->list[row], device, ip))
            return (uint16_t)row;
    if (end == PEERS_MAX)
        return device;
    peers->list[end] = (struct peer){ *ip, device };
    peers->count++; /* releases the row to whoever lists the peers */
    return (uint16_t)end;
}

void peers_place(struct peer_table *peers, const struct plan *plan, uint32_t host)
{
    bool several = false;

    peers->sole_row = 0;
    for (int side = 0; side < 2; side++) {
        uint16_t row = 0;

        for (uint32_t f = 0; f < plan->flow_count; f++) {
            const struct plan_end *near = &plan->flows[f].end[side];
            const struct roce_ip *far = &plan->flows[f].end[!side].ip;
            uint16_t device = (uint16_t)(near->device + (near->emulated ? 0 : PEER_FIRST_NIC));

            if (near->host == host &&
                (row < PEER_FIRST || !is_peer(&peers->list[row], device, far)))
                row = find_row(peers, device, far);
            peers->row_of[f][side] = near->host == host ? row : 0;
            if (near->host == host && near->emulated) {
                several |= peers->sole_row && peers->sole_row != row;
                peers->sole_row = row;
            }
        }
    }
    if (several)
        peers->sole_row = 0;
}

static uint32_t frame_row(const struct peer_table *peers, const struct record *record,
                          bool received)
{
    if (record->flow == FLOW_NONE)
        return record->port;
    return peers->row_of[record->flow][(record->flags & RECORD_REVERSE) ^ received];
}

static void count_step(const struct peer_table *peers, struct peer_counts *counts,
                       const struct record *step)
{
    enum counter outcome = step->syndrome ? COUNTER_VERBS_ERRORS : COUNTER_VERBS_COMPLETIONS;

    if (step->flow != FLOW_NONE)
        peer_count(counts, peers->row_of[step->flow][step->opcode == VERBS_RECEIVED],
                   step->opcode == VERBS_POSTED ? COUNTER_VERBS_POSTS : outcome, 1);
}

static void count_rare(const struct peer_table *peers, struct peer_counts *counts,
                       const struct record *record)
{
    bool received = record->kind == RECORD_RECEIVED;

    if (record->kind == RECORD_VERBS)
        count_step(peers, counts, record);
    if (!received && record->kind != RECORD_SENT)
        return;

    uint32_t row = frame_row(peers, record, received);

    if (record->flags & RECORD_DROPPED)
        peer_count(counts, row, received ? COUNTER_RX_RULE_DROPS : COUNTER_TX_RULE_DROPS, 1);
    if (received && record->flags & RECORD_ICRC_BAD)
        peer_count(counts, row, COUNTER_RX_ICRC_BAD, 1);
    if (received || !(record->flags & RECORD_DROPPED))
        peers_count_frames(counts, row, received, 1, record->wire_bytes);
}

/* With no branch, since jitter mixes the peers at random. */
void peers_count_plain(const struct peer_table *peers, struct peer_counts *counts,
                       const struct record *records, uint32_t count)
{
    bool received = records->kind == RECORD_RECEIVED;

    for (const struct record *record = records; record < records + count; record++)
        peers_count_frames(counts,
                           peers->row_of[record->flow][(record->flags & RECORD_REVERSE) ^ received],
                           received, 1, record->wire_bytes);
}

/* A run of frames for one peer is summed in registers, and costs two stores. */
void peers_count(const struct peer_table *peers, struct peer_counts *counts,
                 const struct record *records, uint32_t count)
{
    const struct record *end = records + count;

    for (const struct record *first = records, *next; first < end; first = next) {
        bool received = first->kind == RECORD_RECEIVED;
        uint64_t bytes = first->wire_bytes;

        next = first + 1;
        if ((!received && first->kind != RECORD_SENT) ||
            first->flags & (RECORD_DROPPED | RECORD_ICRC_BAD)) {
            count_rare(peers, counts, first);
            continue;
        }
        uint32_t row = frame_row(peers, first, received);

        for (; next < end && next->kind == first->kind &&
               !(next->flags & (RECORD_DROPPED | RECORD_ICRC_BAD)) &&
               frame_row(peers, next, received) == row;
             next++)
            bytes += next->wire_bytes;
        peers_count_frames(counts, row, received, (uint64_t)(next - first), bytes);
    }
}
