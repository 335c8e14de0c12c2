#include "common/roce/frame.h"
#include "common/roce/icrc.h"
#include "common/roce/layers.h"
#include "common/roce/psn.h"

#define BTH_MIG_REQ 0x40U
#define BTH_BECN 0x40000000U
#define BTH_ACK_REQ 0x80000000U
#define DEFAULT_PKEY 0xffffU
#define IPV4_DONT_FRAGMENT 0x4000U

static uint32_t pad_bytes(const struct roce_header *header)
{
    return -header->payload_bytes & 3;
}

struct roce_layout roce_layout_of(const struct roce_path *path, const struct roce_header *header)
{
    uint32_t ip = LINK_HEADER_BYTES + (path->tagged ? LINK_TAG_BYTES : 0);
    uint32_t udp = ip + (roce_ip_is_v4(&path->dst_ip) ? IPV4_HEADER_BYTES : IPV6_HEADER_BYTES);
    uint32_t bth = udp + UDP_HEADER_BYTES;
    uint32_t payload = bth + ROCE_BTH_BYTES + roce_opcodes[header->opcode].extension_bytes;

    return (struct roce_layout){
        .ip = (uint16_t)ip,
        .bth = (uint16_t)bth,
        .payload = (uint16_t)payload,
        .icrc = (uint16_t)(payload + header->payload_bytes + pad_bytes(header)),
    };
}

void roce_seal_ipv4(uint8_t *ip)
{
    store_be16(ip + 10, 0);
    store_be16(ip + 10, ip_checksum(ip, ipv4_header_bytes(ip), 0));
}

static void build_ipv4(uint8_t *ip, const struct roce_path *path, uint32_t udp_bytes)
{
    ip[0] = 0x45;
    ip[1] = path->tos;
    store_be16(ip + 2, IPV4_HEADER_BYTES + udp_bytes);
    store_be32(ip + 4, IPV4_DONT_FRAGMENT);
    ip[8] = path->hop_limit;
    ip[9] = IPPROTO_UDP;
    memcpy(ip + 12, path->src_ip.bytes + 12, 4);
    memcpy(ip + 16, path->dst_ip.bytes + 12, 4);
    roce_seal_ipv4(ip);
}

static void build_ipv6(uint8_t *ip, const struct roce_path *path, uint32_t udp_bytes)
{
    store_be32(ip, 6U << 28 | (uint32_t)path->tos << 20 | (path->flow_label & 0xfffff));
    store_be16(ip + 4, udp_bytes);
    ip[6] = IPPROTO_UDP;
    ip[7] = path->hop_limit;
    memcpy(ip + 8, &path->src_ip, sizeof(path->src_ip));
    memcpy(ip + 24, &path->dst_ip, sizeof(path->dst_ip));
}

static void build_bth(uint8_t *bth, const struct roce_header *header)
{
    bool cnp = header->opcode == ROCE_CNP;

    bth[0] = header->opcode;
    bth[1] = (uint8_t)((cnp ? 0 : BTH_MIG_REQ) | pad_bytes(header) << 4);
    store_be16(bth + 2, DEFAULT_PKEY);
    store_be32(bth + 4, (cnp ? BTH_BECN : 0) | (header->dest_qp & ROCE_QP_MASK));
    store_be32(bth + 8, (header->ack_req ? BTH_ACK_REQ : 0) | (header->psn & PSN_MASK));
}

static void build_extensions(uint8_t *at, const struct roce_header *header)
{
    const struct roce_opcode_info *info = &roce_opcodes[header->opcode];

    if (info->traits & (ROCE_HAS_IMM | ROCE_HAS_DETH | ROCE_HAS_ATOMIC | ROCE_HAS_ATOMIC_ACK))
        memset(at, 0, info->extension_bytes);
    if (info->traits & ROCE_HAS_DETH)
        store_be32(at + 4, header->src_qp & ROCE_QP_MASK);
    if (info->traits & (ROCE_HAS_RETH | ROCE_HAS_ATOMIC)) {
        store_be64(at, header->vaddr);
        store_be32(at + 8, header->rkey);
    }
    if (info->traits & ROCE_HAS_RETH)
        store_be32(at + 12, header->dma_bytes);
    if (info->traits & ROCE_HAS_AETH)
        store_be32(at, (uint32_t)header->syndrome << 24 | (header->msn & PSN_MASK));
}

struct roce_layout roce_build_headers(uint8_t *frame, const struct roce_path *path,
                                      const struct roce_header *header)
{
    struct roce_layout layout = roce_layout_of(path, header);
    bool v4 = roce_ip_is_v4(&path->dst_ip);
    struct link_header link = { .type = v4 ? LINK_IPV4 : LINK_IPV6,
                                .vlan_tci = path->vlan_tci,
                                .tagged = path->tagged };
    uint8_t *ip = link_build(frame, &path->dst_mac, &path->src_mac, &link);
    uint8_t *udp = frame + layout.bth - UDP_HEADER_BYTES;
    uint32_t udp_bytes = UDP_HEADER_BYTES + layout.icrc + ROCE_ICRC_BYTES - layout.bth;

    if (v4)
        build_ipv4(ip, path, udp_bytes);
    else
        build_ipv6(ip, path, udp_bytes);
    store_be16(udp, path->src_port);
    store_be16(udp + 2, ROCE_UDP_PORT);
    store_be16(udp + 4, udp_bytes);
    store_be16(udp + 6, 0);
    build_bth(frame + layout.bth, header);
    build_extensions(frame + layout.bth + ROCE_BTH_BYTES, header);
    return layout;
}

uint32_t roce_build(uint8_t *frame, const struct roce_path *path, const struct roce_header *header,
                    const uint8_t *payload)
{
    struct roce_layout layout = roce_build_headers(frame, path, header);
    uint32_t zeros = layout.payload;

    if (payload) {
        memmove(frame + layout.payload, payload, header->payload_bytes);
        zeros += header->payload_bytes;
    }
    memset(frame + zeros, 0, layout.icrc - zeros);
    icrc_store(frame + layout.icrc, icrc_compute(frame, &layout));
    return layout.icrc + ROCE_ICRC_BYTES;
}

void roce_set_tos(uint8_t *ip_header, uint8_t tos)
{
    if (ip_header[0] >> 4 == 4) {
        /* RFC 1624: the checksum follows the one word that changes. */
        uint32_t sum =
            (uint16_t)~load_be16(ip_header + 10) + (uint32_t)(uint16_t)~ip_header[1] + tos;

        ip_header[1] = tos;
        store_be16(ip_header + 10, ip_checksum(ip_header, 0, sum));
    } else {
        store_be16(ip_header, (load_be16(ip_header) & 0xf00fU) | (uint32_t)tos << 4);
    }
}
