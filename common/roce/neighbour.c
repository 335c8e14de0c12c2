#include "common/roce/neighbour.h"

#include <net/if_arp.h>
#include <netinet/icmp6.h>

#include "common/roce/layers.h"
#include "common/roce/wire.h"

#define ARP_BYTES 28U
#define ND_BYTES 24U /* a solicitation or an advertisement, without options */
#define ND_OPTION_UNIT_BYTES 8U
#define ND_HOP_LIMIT 255
#define ND_SOLICITED 0x40
#define ND_OVERRIDE 0x20

/* Ethernet and IPv4, with the lengths of their addresses. */
static const uint8_t arp_preamble[] = { 0x00, 0x01, 0x08, 0x00, 6, 4 };
static const struct roce_mac broadcast = { { 0xff, 0xff, 0xff, 0xff, 0xff, 0xff } };

static bool parse_arp(const uint8_t *arp, uint32_t bytes, bool any, struct neighbour_query *query)
{
    if (bytes < ARP_BYTES || memcmp(arp, arp_preamble, sizeof(arp_preamble)) != 0 ||
        (!any && load_be16(arp + 6) != ARPOP_REQUEST))
        return false;
    memcpy(&query->asker_mac, arp + 8, sizeof(query->asker_mac));
    ipv4_load_address(arp + 14, &query->asker);
    ipv4_load_address(arp + 24, &query->target);
    return true;
}

/* The addresses end the IPv6 header, so they and the message are summed as one run. */
static uint16_t icmp6_checksum(const uint8_t *ip, uint32_t icmp_bytes)
{
    return ip_checksum(ip + 8, 2 * sizeof(struct roce_ip) + icmp_bytes,
                       icmp_bytes + IPPROTO_ICMPV6);
}

static bool parse_options(const uint8_t *option, uint32_t bytes, uint8_t mac_option,
                          struct neighbour_query *query)
{
    while (bytes) {
        uint32_t option_bytes = option[1] * ND_OPTION_UNIT_BYTES;

        if (!option_bytes || option_bytes > bytes)
            return false;
        if (option[0] == mac_option)
            memcpy(&query->asker_mac, option + 2, sizeof(query->asker_mac));
        option += option_bytes;
        bytes -= option_bytes;
    }
    return true;
}

/* The checks are those of RFC 4861, 7.1. */
static bool parse_discovery(const uint8_t *ip, uint32_t bytes, uint8_t type,
                            struct neighbour_query *query)
{
    const uint8_t *icmp;
    uint32_t icmp_bytes;

    if (bytes < IPV6_HEADER_BYTES + ND_BYTES || ip[0] >> 4 != 6 || ip[6] != IPPROTO_ICMPV6 ||
        ip[7] != ND_HOP_LIMIT)
        return false;
    icmp = ip + IPV6_HEADER_BYTES;
    icmp_bytes = load_be16(ip + 4);
    if (icmp[0] != type || icmp[1] != 0 || icmp_bytes < ND_BYTES ||
        icmp_bytes % ND_OPTION_UNIT_BYTES || IPV6_HEADER_BYTES + icmp_bytes > bytes ||
        icmp6_checksum(ip, icmp_bytes) != 0)
        return false;
    memcpy(&query->asker, ip + 8, sizeof(query->asker));
    memcpy(&query->target, icmp + 8, sizeof(query->target));
    return query->target.bytes[0] != 0xff && !roce_ip_is_v4(&query->target) &&
           parse_options(icmp + ND_BYTES, icmp_bytes - ND_BYTES,
                         type == ND_NEIGHBOR_SOLICIT ? ND_OPT_SOURCE_LINKADDR
                                                     : ND_OPT_TARGET_LINKADDR,
                         query);
}

static bool parse(const uint8_t *frame, uint32_t frame_bytes, bool claim,
                  struct neighbour_query *query)
{
    struct link_header link;

    if (!link_parse(frame, frame_bytes, &link))
        return false;
    *query = (struct neighbour_query){ .vlan_tci = link.vlan_tci, .tagged = link.tagged };
    memcpy(&query->asker_mac, frame + 6, sizeof(query->asker_mac));
    if (link.type == LINK_ARP)
        return parse_arp(frame + link.bytes, frame_bytes - link.bytes, claim, query);
    return link.type == LINK_IPV6 &&
           parse_discovery(frame + link.bytes, frame_bytes - link.bytes,
                           claim ? ND_NEIGHBOR_ADVERT : ND_NEIGHBOR_SOLICIT, query);
}

bool neighbour_parse(const uint8_t *frame, uint32_t frame_bytes, struct neighbour_query *query)
{
    return parse(frame, frame_bytes, false, query);
}

bool neighbour_parse_claim(const uint8_t *frame, uint32_t frame_bytes,
                           struct neighbour_query *claim)
{
    if (!parse(frame, frame_bytes, true, claim))
        return false;
    if (roce_ip_is_v4(&claim->target))
        claim->target = claim->asker;
    return true;
}

/* An announcement is a request for one's own address (RFC 5227, 2.3). */
static uint8_t *build_arp(uint8_t *arp, const struct neighbour_query *query,
                          const struct roce_mac *mac)
{
    bool asked = roce_ip_is_set(&query->asker);

    memcpy(arp, arp_preamble, sizeof(arp_preamble));
    store_be16(arp + 6, asked ? ARPOP_REPLY : ARPOP_REQUEST);
    memcpy(arp + 8, mac, sizeof(*mac));
    memcpy(arp + 14, query->target.bytes + 12, 4);
    if (asked)
        memcpy(arp + 18, &query->asker_mac, sizeof(query->asker_mac));
    memcpy(arp + 24, (asked ? query->asker.bytes : query->target.bytes) + 12, 4);
    return arp + ARP_BYTES;
}

static uint8_t *begin_discovery(uint8_t *ip, uint8_t type, uint16_t icmp_bytes,
                                const struct roce_ip *to, const struct roce_ip *target)
{
    uint8_t *icmp = ip + IPV6_HEADER_BYTES;

    memset(ip, 0, IPV6_HEADER_BYTES + icmp_bytes);
    store_be32(ip, 6U << 28);
    store_be16(ip + 4, icmp_bytes);
    ip[6] = IPPROTO_ICMPV6;
    ip[7] = ND_HOP_LIMIT;
    memcpy(ip + 24, to, sizeof(*to));
    icmp[0] = type;
    memcpy(icmp + 8, target, sizeof(*target));
    return icmp;
}

static uint8_t *build_advertisement(uint8_t *ip, const struct neighbour_query *query,
                                    const struct roce_mac *mac)
{
    static const struct roce_ip all_nodes = { { 0xff, 0x02, [15] = 1 } };
    const uint16_t icmp_bytes = ND_BYTES + ND_OPTION_UNIT_BYTES;
    bool asked = roce_ip_is_set(&query->asker);
    uint8_t *icmp = begin_discovery(ip, ND_NEIGHBOR_ADVERT, icmp_bytes,
                                    asked ? &query->asker : &all_nodes, &query->target);

    memcpy(ip + 8, &query->target, sizeof(query->target));
    icmp[4] = asked ? ND_SOLICITED | ND_OVERRIDE : ND_OVERRIDE;
    icmp[ND_BYTES] = ND_OPT_TARGET_LINKADDR;
    icmp[ND_BYTES + 1] = 1;
    memcpy(icmp + ND_BYTES + 2, mac, sizeof(*mac));
    store_be16(icmp + 2, icmp6_checksum(ip, icmp_bytes));
    return icmp + icmp_bytes;
}

/* Clears the least frame, and returns the end of its Ethernet header. */
static uint8_t *begin_frame(uint8_t *frame, const struct neighbour_query *query,
                            const struct roce_mac *to, const struct roce_mac *from)
{
    struct link_header link = { .type = roce_ip_is_v4(&query->target) ? LINK_ARP : LINK_IPV6,
                                .vlan_tci = query->vlan_tci,
                                .tagged = query->tagged };

    memset(frame, 0, ETHER_FRAME_MIN);
    return link_build(frame, to, from, &link);
}

uint32_t neighbour_build_answer(uint8_t *frame, const struct neighbour_query *query,
                                const struct roce_mac *mac)
{
    static const struct roce_mac all_nodes = { { 0x33, 0x33, 0, 0, 0, 1 } };
    bool v4 = roce_ip_is_v4(&query->target);
    const struct roce_mac *everyone = v4 ? &broadcast : &all_nodes;
    uint8_t *at = begin_frame(frame, query,
                              roce_ip_is_set(&query->asker) ? &query->asker_mac : everyone, mac);

    at = v4 ? build_arp(at, query, mac) : build_advertisement(at, query, mac);
    return at - frame < ETHER_FRAME_MIN ? ETHER_FRAME_MIN : (uint32_t)(at - frame);
}

uint32_t neighbour_build_probe(uint8_t *frame, const struct neighbour_query *query)
{
    struct roce_ip group = { { 0xff, 0x02, [11] = 1, 0xff } };
    struct roce_mac group_mac = { { 0x33, 0x33, 0xff } };
    bool v4 = roce_ip_is_v4(&query->target);

    memcpy(group.bytes + 13, query->target.bytes + 13, 3);
    memcpy(group_mac.bytes + 3, query->target.bytes + 13, 3);
    uint8_t *at = begin_frame(frame, query, v4 ? &broadcast : &group_mac, &query->asker_mac);

    if (v4) {
        build_arp(at, &(struct neighbour_query){ .target = query->target }, &query->asker_mac);
        memset(at + 14, 0, 4);
        return ETHER_FRAME_MIN;
    }
    uint8_t *icmp = begin_discovery(at, ND_NEIGHBOR_SOLICIT, ND_BYTES, &group, &query->target);

    store_be16(icmp + 2, icmp6_checksum(at, ND_BYTES));
    return (uint32_t)(icmp + ND_BYTES - frame);
}
