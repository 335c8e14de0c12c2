/* Builds and parses RoCE frames. Pure: bytes in, bytes out. Lengths never count the FCS. */
#pragma once

#include "common/roce/address.h"
#include "common/roce/wire.h"

/* Everything below the BTH. The family follows the addresses. */
struct roce_path {
    struct roce_ip src_ip, dst_ip;
    struct roce_mac src_mac, dst_mac;
    uint16_t vlan_tci; /* priority << 13 | id */
    uint16_t src_port;
    uint32_t flow_label; /* IPv6 only */
    bool tagged;
    uint8_t tos;
    uint8_t hop_limit;
};

/*
 * The BTH and the extension headers; only those that the opcode has are written or filled.
 * Immediate data, a Q_Key and an atomic's operands are written as zeros, and never read.
 */
struct roce_header {
    uint8_t opcode;
    uint8_t syndrome;
    bool ack_req;
    uint32_t dest_qp;
    uint32_t psn;
    uint32_t payload_bytes; /* without pad; a CNP's 16 reserved bytes count */
    uint32_t msn;
    uint32_t rkey;
    uint32_t dma_bytes;
    uint32_t src_qp;
    uint64_t vaddr;
};

/* Where the layers of a frame begin. */
struct roce_layout {
    uint16_t ip, bth, payload;
    uint16_t icrc; /* the frame proper ends four bytes later */
};

struct roce_packet {
    struct roce_path path;
    struct roce_header header;
    struct roce_layout layout;
    uint32_t frame_bytes; /* through the ICRC, even if fewer were captured */
    bool whole;           /* captured through the ICRC */
    bool v1;              /* RoCEv1: a GRH and no UDP */
};

struct roce_layout roce_layout_of(const struct roce_path *path, const struct roce_header *header);

/* Writes Ethernet through the last extension header: IP ID 0, DF, no UDP checksum. */
struct roce_layout roce_build_headers(uint8_t *frame, const struct roce_path *path,
                                      const struct roce_header *header);

/* Writes a whole frame with pad and ICRC and returns its length. A NULL payload is zeros. */
uint32_t roce_build(uint8_t *frame, const struct roce_path *path, const struct roce_header *header,
                    const uint8_t *payload);

/* Computes an IPv4 header's checksum anew. */
void roce_seal_ipv4(uint8_t *ip);

/* Rewrites the TOS or traffic class, and adjusts the IPv4 checksum. The ICRC does not cover it. */
void roce_set_tos(uint8_t *ip_header, uint8_t tos);

enum roce_parsed {
    ROCE_PARSED,
    ROCE_FOREIGN,   /* some other protocol */
    ROCE_MALFORMED, /* RoCE by its port or type, but its lengths do not add up */
    ROCE_CUT,       /* RoCE, but captured too short to hold its headers */
};

/*
 * Parses an Ethernet frame of `frame_bytes`, of which `captured_bytes` are at hand. Of a cut
 * frame, the headers that were captured whole are filled and the rest is zero; layout.payload is
 * set once the BTH was read.
 */
enum roce_parsed roce_parse(const uint8_t *frame, uint32_t captured_bytes, uint32_t frame_bytes,
                            struct roce_packet *packet);

/* The same after a link header of any kind, which the caller has read. The MACs are left zero. */
struct link_header;
enum roce_parsed roce_parse_after(const uint8_t *frame, uint32_t captured_bytes,
                                  uint32_t frame_bytes, const struct link_header *link,
                                  struct roce_packet *packet);
