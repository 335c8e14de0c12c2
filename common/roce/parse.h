/*
 * The frame parser itself; frame.h has its interface. A loop that inlines parse_frame() pays only
 * for the fields that it reads.
 */
#pragma once

#include "common/roce/frame.h"
#include "common/roce/layers.h"
#include "common/roce/psn.h"

#define GRH_NEXT_IS_BTH 0x1b

/* Offsets from the start of the frame. `end` is what the network header claims. */
struct frame_extent {
    uint32_t captured, transport, end;
};

static inline enum roce_parsed parse_ipv4(const uint8_t *frame, struct frame_extent *extent,
                                          struct roce_packet *packet)
{
    const uint8_t *ip = frame + packet->layout.ip;

    if (packet->layout.ip + IPV4_HEADER_BYTES > extent->captured || ip[0] >> 4 != 4 ||
        ip[9] != IPPROTO_UDP || ipv4_header_bytes(ip) < IPV4_HEADER_BYTES ||
        ipv4_is_later_fragment(ip))
        return ROCE_FOREIGN;
    packet->path.tos = ip[1];
    packet->path.hop_limit = ip[8];
    ipv4_load_address(ip + 12, &packet->path.src_ip);
    ipv4_load_address(ip + 16, &packet->path.dst_ip);
    extent->transport = packet->layout.ip + ipv4_header_bytes(ip);
    extent->end = (uint32_t)packet->layout.ip + load_be16(ip + 2);
    return ROCE_PARSED;
}

/* An IPv6 header, or the GRH of RoCEv1, which has the same layout. */
static inline enum roce_parsed parse_ipv6(const uint8_t *frame, struct frame_extent *extent,
                                          struct roce_packet *packet)
{
    const uint8_t *ip = frame + packet->layout.ip;
    uint32_t word;

    extent->transport = packet->layout.ip + IPV6_HEADER_BYTES;
    if (extent->transport > extent->captured)
        return packet->v1 ? ROCE_CUT : ROCE_FOREIGN;
    word = load_be32(ip);
    if (word >> 28 != 6 || ip[6] != (packet->v1 ? GRH_NEXT_IS_BTH : IPPROTO_UDP))
        return packet->v1 ? ROCE_MALFORMED : ROCE_FOREIGN;
    packet->path.tos = (uint8_t)(word >> 20);
    packet->path.flow_label = word & 0xfffff;
    packet->path.hop_limit = ip[7];
    memcpy(&packet->path.src_ip, ip + 8, sizeof(struct roce_ip));
    memcpy(&packet->path.dst_ip, ip + 24, sizeof(struct roce_ip));
    extent->end = extent->transport + load_be16(ip + 4);
    return ROCE_PARSED;
}

static inline enum roce_parsed parse_udp(const uint8_t *frame, struct frame_extent *extent,
                                         struct roce_packet *packet)
{
    uint32_t udp = extent->transport;

    if (udp + 4 > extent->captured || load_be16(frame + udp + 2) != ROCE_UDP_PORT)
        return ROCE_FOREIGN;
    packet->path.src_port = load_be16(frame + udp);
    extent->transport += UDP_HEADER_BYTES;
    if (udp + 6 <= extent->captured && udp + load_be16(frame + udp + 4) != extent->end)
        return ROCE_MALFORMED;
    return ROCE_PARSED;
}

static inline void parse_sequence(const uint8_t *bth, struct roce_header *header)
{
    uint32_t word = load_be32(bth + 8);

    header->ack_req = word >> 31;
    header->psn = word & PSN_MASK;
}

/* Reads the extension headers that lie wholly within `at_hand` bytes. */
static inline void parse_extensions(const uint8_t *at, uint32_t at_hand, struct roce_header *header)
{
    const struct roce_opcode_info *info = &roce_opcodes[header->opcode];

    if ((info->traits & ROCE_HAS_AETH) && at_hand >= ROCE_AETH_BYTES) {
        header->syndrome = at[0];
        header->msn = load_be32(at) & PSN_MASK;
    }
    if ((info->traits & ROCE_HAS_RETH) && at_hand >= ROCE_RETH_BYTES) {
        header->vaddr = load_be64(at);
        header->rkey = load_be32(at + 8);
        header->dma_bytes = load_be32(at + 12);
    }
    if ((info->traits & ROCE_HAS_DETH) && at_hand >= ROCE_DETH_BYTES)
        header->src_qp = load_be32(at + 4) & ROCE_QP_MASK;
    if ((info->traits & ROCE_HAS_ATOMIC) && at_hand >= ROCE_ATOMIC_BYTES) {
        header->vaddr = load_be64(at);
        header->rkey = load_be32(at + 8);
    }
}

static inline enum roce_parsed
parse_transport(const uint8_t *frame, const struct frame_extent *extent, struct roce_packet *packet)
{
    struct roce_header *header = &packet->header;
    uint32_t extensions = extent->transport + ROCE_BTH_BYTES;
    uint32_t payload, trailer_bytes;
    const uint8_t *bth;

    if (extent->end > packet->frame_bytes || extent->end > UINT16_MAX ||
        extensions + ROCE_ICRC_BYTES > extent->end)
        return ROCE_MALFORMED;
    packet->frame_bytes = extent->end; /* Ethernet's padding and FCS may follow */
    packet->layout.bth = (uint16_t)extent->transport;
    packet->layout.icrc = (uint16_t)(extent->end - ROCE_ICRC_BYTES);
    if (extensions > extent->captured)
        return ROCE_CUT;

    bth = frame + extent->transport;
    header->opcode = bth[0];
    header->dest_qp = load_be32(bth + 4) & ROCE_QP_MASK;
    parse_sequence(bth, header);
    payload = extensions + roce_opcodes[header->opcode].extension_bytes;
    trailer_bytes = (bth[1] >> 4 & 3U) + ROCE_ICRC_BYTES;
    if (payload + trailer_bytes > extent->end)
        return ROCE_MALFORMED;
    header->payload_bytes = extent->end - trailer_bytes - payload;
    packet->layout.payload = (uint16_t)payload;
    packet->whole = extent->end <= extent->captured;
    if (payload > extensions)
        parse_extensions(frame + extensions, extent->captured - extensions, header);
    return payload > extent->captured ? ROCE_CUT : ROCE_PARSED;
}

/* As roce_parse_after(). */
static inline enum roce_parsed parse_frame(const uint8_t *frame, uint32_t captured_bytes,
                                           uint32_t frame_bytes, const struct link_header *link,
                                           struct roce_packet *packet)
{
    /* Compilers copy a constant with vector moves, but clear this much with a slow `rep stos`. */
    static const struct roce_path no_path;
    static const struct roce_header no_header;
    struct frame_extent extent = { .captured = captured_bytes };
    enum roce_parsed parsed;

    packet->path = no_path;
    packet->path.tagged = link->tagged;
    packet->path.vlan_tci = link->vlan_tci;
    packet->header = no_header;
    packet->layout = (struct roce_layout){ .ip = (uint16_t)link->bytes };
    packet->frame_bytes = frame_bytes;
    packet->whole = false;
    packet->v1 = link->type == LINK_ROCE_V1;

    if (link->type == LINK_IPV4)
        parsed = parse_ipv4(frame, &extent, packet);
    else if (link->type == LINK_IPV6 || packet->v1)
        parsed = parse_ipv6(frame, &extent, packet);
    else
        return ROCE_FOREIGN;
    if (parsed == ROCE_PARSED && !packet->v1)
        parsed = parse_udp(frame, &extent, packet);
    if (parsed == ROCE_PARSED)
        parsed = parse_transport(frame, &extent, packet);
    return parsed == ROCE_CUT && captured_bytes >= frame_bytes ? ROCE_MALFORMED : parsed;
}
