#include "common/plan/message.h"

static uint32_t packet_wire_bytes(const struct roce_path *path, enum roce_verb verb, bool first,
                                  bool last, uint32_t payload_bytes)
{
    struct roce_header header = {
        .opcode = roce_data_opcode(verb, first, last),
        .payload_bytes = payload_bytes,
    };

    return ether_wire_bytes(roce_layout_of(path, &header).icrc + ROCE_ICRC_BYTES);
}

uint64_t plan_message_wire_bytes(const struct plan *plan, const struct plan_group *group)
{
    struct roce_path path = plan_path(plan, group->first_flow, SIDE_REQUESTER);
    enum roce_verb verb = (enum roce_verb)group->conf.verb;
    uint32_t mtu_bytes = plan->mtu_bytes;
    uint32_t packets = group->message_packets;
    uint32_t last_bytes = group->conf.message_bytes - (packets - 1) * mtu_bytes;
    uint64_t total = packet_wire_bytes(&path, verb, packets == 1, true, last_bytes);

    if (packets > 1)
        total += packet_wire_bytes(&path, verb, true, false, mtu_bytes) +
                 (uint64_t)(packets - 2) * packet_wire_bytes(&path, verb, false, false, mtu_bytes);
    return total;
}
