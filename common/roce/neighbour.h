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

/* Writes a probe for the target's owner, with no asker (RFC 5227, 2.1.1; RFC 4862, 5.4.2). */
uint32_t neighbour_build_probe(uint8_t *frame, const struct neighbour_query *query);

/*
 * True when the frame shows that an address is in use: any ARP from it, or an advertisement of it.
 * The address is then `target`, and its owner `asker_mac`.
 */
bool neighbour_parse_claim(const uint8_t *frame, uint32_t frame_bytes,
                           struct neighbour_query *claim);
