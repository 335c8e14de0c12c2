/* The layers below RoCE: Ethernet with its tags, IP and UDP. */
#pragma once

#include <netinet/in.h>

#include "common/roce/address.h"
#include "common/roce/bytes.h"

#define LINK_HEADER_BYTES 14U
#define LINK_TAG_BYTES 4U
#define LINK_TAGS_MAX 4U
#define IPV4_HEADER_BYTES 20U
#define IPV6_HEADER_BYTES 40U
#define UDP_HEADER_BYTES 8U

enum link_type {
    LINK_IPV4 = 0x0800,
    LINK_ARP = 0x0806,
    LINK_VLAN = 0x8100,
    LINK_IPV6 = 0x86dd,
    LINK_MAC_CONTROL = 0x8808,
    LINK_QINQ = 0x88a8,
    LINK_EXPERIMENT = 0x88b5, /* our fillers */
    LINK_ROCE_V1 = 0x8915,
    LINK_QINQ_LEGACY = 0x9100,
};

/* What a link header says about the bytes after it. */
struct link_header {
    uint32_t bytes; /* tags included */
    uint16_t type;
    uint16_t vlan_tci; /* of the innermost tag, which is the host's own */
    bool tagged;
};

/* Moves `link` past the tags at hand. A tag that was cut off stays as its type. */
static inline void link_skip_tags(const uint8_t *frame, uint32_t captured_bytes,
                                  struct link_header *link)
{
    for (unsigned tags = 0; tags < LINK_TAGS_MAX; tags++) {
        bool tag =
            link->type == LINK_VLAN || link->type == LINK_QINQ || link->type == LINK_QINQ_LEGACY;

        if (!tag || link->bytes + LINK_TAG_BYTES > captured_bytes)
            return;
        link->tagged = true;
        link->vlan_tci = load_be16(frame + link->bytes);
        link->type = load_be16(frame + link->bytes + 2);
        link->bytes += LINK_TAG_BYTES;
    }
}

/* Reads an Ethernet header; false when there is none. */
static inline bool link_parse(const uint8_t *frame, uint32_t captured_bytes,
                              struct link_header *link)
{
    if (captured_bytes < LINK_HEADER_BYTES)
        return false;
    *link = (struct link_header){ .bytes = LINK_HEADER_BYTES, .type = load_be16(frame + 12) };
    link_skip_tags(frame, captured_bytes, link);
    return true;
}

/* Writes an Ethernet header of link->type, with link's tag if any, and returns its end. */
static inline uint8_t *link_build(uint8_t *frame, const struct roce_mac *dst,
                                  const struct roce_mac *src, const struct link_header *link)
{
    uint8_t *at = frame + 12;

    memcpy(frame, dst, sizeof(*dst));
    memcpy(frame + 6, src, sizeof(*src));
    if (link->tagged) {
        store_be16(at, LINK_VLAN);
        store_be16(at + 2, link->vlan_tci);
        at += LINK_TAG_BYTES;
    }
    store_be16(at, link->type);
    return at + 2;
}

static inline uint32_t ipv4_header_bytes(const uint8_t *ip)
{
    return (ip[0] & 0x0fU) * 4;
}

static inline bool ipv4_is_later_fragment(const uint8_t *ip)
{
    return (load_be16(ip + 6) & 0x1fff) != 0;
}

/* One store of 16 bytes: whoever copies the address next would stall on several small ones. */
static inline void ipv4_load_address(const uint8_t *at, struct roce_ip *ip)
{
    uint64_t words
        __attribute__((vector_size(16))) = { 0, htobe64(UINT64_C(0xffff) << 32 | load_be32(at)) };

    memcpy(ip, &words, sizeof(*ip));
}

/* The Internet checksum (RFC 1071) of an even number of bytes, and of words already in `sum`. */
static inline uint16_t ip_checksum(const uint8_t *bytes, uint32_t count, uint32_t sum)
{
    for (uint32_t i = 0; i < count; i += 2)
        sum += load_be16(bytes + i);
    sum = (sum & 0xffff) + (sum >> 16);
    return (uint16_t)(~(sum + (sum >> 16)));
}
