#include "common/roce/parse.h"

enum roce_parsed roce_parse_after(const uint8_t *frame, uint32_t captured_bytes,
                                  uint32_t frame_bytes, const struct link_header *link,
                                  struct roce_packet *packet)
{
    return parse_frame(frame, captured_bytes, frame_bytes, link, packet);
}

enum roce_parsed roce_parse(const uint8_t *frame, uint32_t captured_bytes, uint32_t frame_bytes,
                            struct roce_packet *packet)
{
    struct link_header link;
    enum roce_parsed parsed;

    if (!link_parse(frame, captured_bytes, &link))
        return ROCE_FOREIGN;
    parsed = roce_parse_after(frame, captured_bytes, frame_bytes, &link, packet);
    memcpy(&packet->path.dst_mac, frame, sizeof(struct roce_mac));
    memcpy(&packet->path.src_mac, frame + 6, sizeof(struct roce_mac));
    return parsed;
}
