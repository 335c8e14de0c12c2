/* ARP and IPv6 neighbour discovery, as far as an emulated host needs them. */
#pragma once

#include "common/roce/address.h"

#define NEIGHBOUR_FRAME_MAX 96U

/* "Who has `target`?" */
struct neighbour_query {
    struct roce_ip target, asker;
    struct roce_mac asker_mac;
    uint16_t vlan_tci;
    bool tagged;
};

/* True when the frame is a well-formed ARP request or neighbour solicitation. */
bool neighbour_parse(const uint8_t *frame, uint32_t frame_bytes, struct neighbour_query *query);

/*
 * Writes the answer that `mac` has the target, padded to 60 bytes, and returns its length. With no
 * asker it is an announcement to all, from which switches learn where the host is.
 */
uint32_t neighbour_build_answer(uint8_t *frame, const struct neighbour_query *query,
                                const struct roce_mac *mac);
