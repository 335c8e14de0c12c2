#include "analyzer/source/capture/decap.h"

#include "common/util/base.h"

#define TUNNELS_MAX 4

#define VXLAN_PORT 4789
#define VXLAN_LINUX_PORT 8472
#define VXLAN_BYTES 8U
#define VXLAN_HAS_VNI 0x08

#define GRE_BYTES 4U
#define GRE_CHECKSUM 0x8000U
#define GRE_KEY 0x2000U
#define GRE_SEQUENCE 0x1000U
#define GRE_ROUTING_AND_VERSION 0x4007U
#define GRE_ETHERNET 0x6558
#define GRE_ERSPAN 0x88be /* type II; without a sequence number type I, which has no header */
#define GRE_ERSPAN_III 0x22eb

#define ERSPAN_II_BYTES 8U
#define ERSPAN_III_BYTES 12U
#define ERSPAN_III_PLATFORM_BYTES 8U
#define ERSPAN_III_CARRIES_ETHERNET 0
#define ERSPAN_III_CARRIES_IP 2

/* Drops a header; false when nothing was captured after it. */
static bool strip(struct captured_frame *frame, uint32_t bytes)
{
    if (bytes >= frame->captured_bytes)
        return false;
    frame->bytes += bytes;
    frame->captured_bytes -= bytes;
    if (frame->frame_bytes != FRAME_BYTES_UNKNOWN)
        frame->frame_bytes -= bytes;
    return true;
}

/* Leaves the IP payload alone in `frame`, and returns its protocol or else IPPROTO_NONE. */
static uint8_t strip_ip(struct captured_frame *frame, uint16_t type)
{
    const uint8_t *ip = frame->bytes;
    uint32_t header_bytes, total_bytes;
    uint8_t protocol;

    if (type == LINK_IPV4 && frame->captured_bytes >= IPV4_HEADER_BYTES && ip[0] >> 4 == 4 &&
        ipv4_header_bytes(ip) >= IPV4_HEADER_BYTES && !ipv4_is_later_fragment(ip)) {
        header_bytes = ipv4_header_bytes(ip);
        total_bytes = load_be16(ip + 2);
        protocol = ip[9];
    } else if (type == LINK_IPV6 && frame->captured_bytes >= IPV6_HEADER_BYTES && ip[0] >> 4 == 6) {
        header_bytes = IPV6_HEADER_BYTES;
        total_bytes = IPV6_HEADER_BYTES + load_be16(ip + 4);
        protocol = ip[6];
    } else {
        return IPPROTO_NONE;
    }
    frame->captured_bytes = (uint32_t)min_u64(frame->captured_bytes, total_bytes);
    return strip(frame, header_bytes) ? protocol : IPPROTO_NONE;
}

static bool strip_vxlan(struct captured_frame *frame)
{
    const uint8_t *udp = frame->bytes;

    return strip(frame, UDP_HEADER_BYTES + VXLAN_BYTES) &&
           (load_be16(udp + 2) == VXLAN_PORT || load_be16(udp + 2) == VXLAN_LINUX_PORT) &&
           (udp[UDP_HEADER_BYTES] & VXLAN_HAS_VNI);
}

static bool strip_erspan_iii(struct captured_frame *frame)
{
    const uint8_t *erspan = frame->bytes;
    unsigned carries;

    if (!strip(frame, ERSPAN_III_BYTES))
        return false;
    carries = erspan[10] >> 2 & 0x1fU;
    if (carries == ERSPAN_III_CARRIES_IP)
        frame->link = CAPTURE_RAW_IP;
    else if (carries != ERSPAN_III_CARRIES_ETHERNET)
        return false;
    return strip(frame, erspan[11] & 1 ? ERSPAN_III_PLATFORM_BYTES : 0);
}

static bool strip_gre(struct captured_frame *frame)
{
    const uint8_t *gre = frame->bytes;
    unsigned flags, options, type;

    if (!strip(frame, GRE_BYTES))
        return false;
    flags = load_be16(gre);
    type = load_be16(gre + 2);
    options = (unsigned)__builtin_popcount(flags & (GRE_CHECKSUM | GRE_KEY | GRE_SEQUENCE));
    if ((flags & GRE_ROUTING_AND_VERSION) || !strip(frame, 4 * options))
        return false;
    /* Mirrors cut frames to fit their tunnel, and not all of them say so. */
    frame->frame_bytes = FRAME_BYTES_UNKNOWN;
    if (type == GRE_ERSPAN_III)
        return strip_erspan_iii(frame);
    if (type == GRE_ERSPAN)
        return strip(frame, flags & GRE_SEQUENCE ? ERSPAN_II_BYTES : 0);
    return type == GRE_ETHERNET;
}

/* A mirror's tunnel leads away from the receiver, so its marks are not the traffic's. */
static bool enter_tunnel(struct captured_frame *frame, const struct link_header *link, bool *marked)
{
    const uint8_t *ip = frame->bytes + link->bytes;
    uint8_t protocol = strip(frame, link->bytes) ? strip_ip(frame, link->type) : IPPROTO_NONE;
    const uint8_t *tunnel = frame->bytes;

    frame->link = CAPTURE_ETHERNET;
    if (protocol == IPPROTO_UDP ? !strip_vxlan(frame)
                                : protocol != IPPROTO_GRE || !strip_gre(frame))
        return false;
    *marked = (protocol == IPPROTO_UDP || load_be16(tunnel + 2) == GRE_ETHERNET) &&
              (*marked || (ip[1] >> (link->type == LINK_IPV6 ? 4 : 0) & ROCE_CE) == ROCE_CE);
    return true;
}

/* As the tunnel's end does (RFC 6040, 4.2). It drops a marked packet that cannot carry the mark. */
static void copy_mark_inward(struct decapsulated *found)
{
    uint8_t *tos = &found->packet.path.tos;

    found->outer_mark = *tos & ROCE_CE && (*tos & ROCE_CE) != ROCE_CE;
    *tos |= found->outer_mark ? ROCE_CE : 0;
}

/* Without its AETH, a NAK would pass for an ACK. */
static bool says_what_it_is(const struct roce_packet *packet, uint32_t captured_bytes)
{
    return packet->layout.payload &&
           (!roce_is(packet->header.opcode, ROCE_HAS_AETH) ||
            packet->layout.bth + ROCE_BTH_BYTES + ROCE_AETH_BYTES <= captured_bytes);
}

static enum frame_class classify(const struct link_header *link, struct decapsulated *found)
{
    const struct captured_frame *frame = &found->frame;
    struct roce_packet *packet = &found->packet;
    enum roce_parsed parsed;

    if (link->type == LINK_MAC_CONTROL)
        return pause_parse_body(frame->bytes + link->bytes, frame->captured_bytes - link->bytes,
                                &found->pause)
                   ? FRAME_PAUSE
                   : FRAME_OTHER;
    parsed =
        roce_parse_after(frame->bytes, frame->captured_bytes, frame->frame_bytes, link, packet);
    if (parsed == ROCE_FOREIGN)
        return FRAME_OTHER;
    if (parsed == ROCE_MALFORMED)
        return FRAME_MALFORMED;
    decap_count_as_ethernet(frame, packet);
    if (parsed == ROCE_PARSED)
        return FRAME_ROCE;
    return says_what_it_is(packet, frame->captured_bytes) ? FRAME_ROCE_PARTIAL : FRAME_TOO_SHORT;
}

enum frame_class decap_frame(struct decapsulated *found)
{
    struct link_header link;
    bool marked = false;

    found->outer_mark = false;
    for (found->tunnels = 0; decap_link(&found->frame, &link); found->tunnels++) {
        enum frame_class class = classify(&link, found);

        if (marked && (class == FRAME_ROCE || class == FRAME_ROCE_PARTIAL))
            copy_mark_inward(found);
        if (class != FRAME_OTHER)
            return class;
        if (found->tunnels == TUNNELS_MAX || !enter_tunnel(&found->frame, &link, &marked))
            break;
    }
    return FRAME_OTHER;
}
