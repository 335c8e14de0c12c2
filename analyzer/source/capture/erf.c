#include "analyzer/source/capture/erf.h"

#include <byteswap.h>

#include "common/util/base.h"

#define ERF_LIKELY_MAX 16384U
#define ERF_MORE 0x80U /* an extension header follows */

static const uint8_t erf_contents[ERF_MORE] = {
    [2] = ERF_ETHERNET,    [11] = ERF_ETHERNET, [16] = ERF_ETHERNET, [20] = ERF_ETHERNET,
    [21] = ERF_INFINIBAND, [22] = ERF_IP,       [23] = ERF_IP,       [25] = ERF_INFINIBAND,
    [27] = ERF_NO_FRAME,   [48] = ERF_NO_FRAME,
};

bool erf_is_likely(const uint8_t *head)
{
    enum erf_content content = erf_contents[head[8] & ~ERF_MORE];
    uint32_t bytes = load_be16(head + 10), wire_bytes = load_be16(head + 14);

    return content && bytes >= ERF_HEAD_BYTES && bytes <= ERF_LIKELY_MAX &&
           (content == ERF_NO_FRAME || (wire_bytes >= 20 && wire_bytes <= ERF_LIKELY_MAX));
}

enum erf_content erf_unwrap(struct stamped_frame *stamped)
{
    struct captured_frame *frame = &stamped->frame;
    const uint8_t *head = frame->bytes;
    uint32_t skip_bytes = ERF_HEAD_BYTES;

    if (frame->captured_bytes < ERF_HEAD_BYTES)
        return ERF_ETHERNET;
    enum erf_content content = erf_contents[head[8] & ~ERF_MORE];
    uint64_t stamp = bswap_64(load_be64(head));

    if (content != ERF_ETHERNET && content != ERF_IP)
        return content;
    for (bool more = head[8] & ERF_MORE; more && skip_bytes < frame->captured_bytes;
         skip_bytes += 8)
        more = head[skip_bytes] & ERF_MORE;
    skip_bytes = (uint32_t)min_u64(skip_bytes + (content == ERF_IP ? 0 : 2), frame->captured_bytes);
    *frame = (struct captured_frame){
        head + skip_bytes,
        (uint32_t)min_u64(frame->captured_bytes - skip_bytes, load_be16(head + 14)),
        load_be16(head + 14), content == ERF_IP ? CAPTURE_RAW_IP : CAPTURE_ETHERNET
    };
    if (stamp)
        stamped->epoch_ns =
            (stamp >> 32) * NS_PER_S + (((stamp & UINT32_MAX) * NS_PER_S + (1U << 31)) >> 32);
    stamped->interface = stamped->interface * 4 + (head[9] & 3U);
    return content;
}
