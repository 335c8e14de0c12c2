/* Sums the counters that the stages keep by peer. */
#include "common/shm/control.h"

void control_count_row(const struct control *control, uint32_t row, uint64_t counts[COUNTER_COUNT])
{
    for (uint32_t i = 0; i < control->slot_count; i++)
        for (int c = 0; control->slots[i].by_peer && c < COUNTER_COUNT; c++)
            counts[c] += control->slots[i].by_peer->rows[row][c];
}

void control_count_device(const struct control *control, uint32_t device,
                          uint64_t counts[COUNTER_COUNT])
{
    control_count_row(control, device, counts);
    for (uint32_t row = PEER_FIRST; row < PEER_FIRST + control->peers.count; row++)
        if (control->peers.list[row].device == device)
            control_count_row(control, row, counts);
    if (device < PEER_FIRST_NIC)
        counts[COUNTER_LINK_DOWNS] += control->links.downs[device];
}
