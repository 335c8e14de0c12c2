/* A frame with new addresses, and the checksums that go with them. */
#include "analyzer/export/redact.h"
#include "common/roce/icrc.h"
#include "common/roce/layers.h"
#include "common/roce/pause.h"

static void rename_macs(struct aliases *aliases, uint8_t *frame)
{
    struct roce_mac macs[2];

    memcpy(macs, frame, sizeof(macs));
    aliases_mac(aliases, &macs[0]);
    aliases_mac(aliases, &macs[1]);
    memcpy(frame, macs, sizeof(macs));
}

/* The checksum of a cut frame cannot be made again, and would tell of the old addresses. */
static void seal_udp(uint8_t *frame, const struct roce_packet *packet, const uint8_t *addresses,
                     uint32_t address_bytes)
{
    uint8_t *udp = frame + packet->layout.bth - UDP_HEADER_BYTES;
    uint32_t bytes = packet->frame_bytes - packet->layout.bth + UDP_HEADER_BYTES;
    bool had_one = load_be16(udp + 6);

    store_be16(udp + 6, 0);
    if (!had_one || !packet->whole || bytes % 2)
        return;
    uint16_t pseudo = (uint16_t)~ip_checksum(addresses, 2 * address_bytes, IPPROTO_UDP + bytes);
    uint16_t sum = ip_checksum(udp, bytes, pseudo);

    store_be16(udp + 6, sum ? sum : UINT16_MAX);
}

/* An ICRC changes by as much as the right one does, so a wrong one stays wrong. */
static void rename_ips(uint8_t *frame, const struct roce_packet *packet, bool icrc_seen)
{
    const struct roce_layout *layout = &packet->layout;
    bool v4 = roce_ip_is_v4(&packet->path.src_ip);
    uint8_t *ip = frame + layout->ip, *addresses = ip + (v4 ? 12 : 8);
    uint32_t bytes = v4 ? 4 : 16, before = icrc_seen ? icrc_compute(frame, layout) : 0, stored;

    memcpy(addresses, packet->path.src_ip.bytes + 16 - bytes, bytes);
    memcpy(addresses + bytes, packet->path.dst_ip.bytes + 16 - bytes, bytes);
    roce_set_tos(ip, packet->path.tos);
    if (icrc_seen) {
        memcpy(&stored, frame + layout->icrc, sizeof(stored));
        icrc_store(frame + layout->icrc, le32toh(stored) ^ before ^ icrc_compute(frame, layout));
    }
    seal_udp(frame, packet, addresses, bytes);
}

bool redact_frame(struct aliases *aliases, uint8_t *frame, uint32_t captured_bytes,
                  uint32_t frame_bytes)
{
    struct roce_packet packet;
    struct pause_frame pause;

    if (pause_parse(frame, captured_bytes, &pause)) {
        rename_macs(aliases, frame);
        return true;
    }
    /* The connection manager's datagrams hold addresses in their payload. */
    if (roce_parse(frame, captured_bytes, frame_bytes, &packet) != ROCE_PARSED || packet.v1 ||
        roce_is(packet.header.opcode, ROCE_HAS_DETH) || !aliases_ip(aliases, &packet.path.src_ip) ||
        !aliases_ip(aliases, &packet.path.dst_ip))
        return false;
    rename_macs(aliases, frame);
    rename_ips(frame, &packet, captured_bytes > packet.layout.icrc);
    return true;
}
