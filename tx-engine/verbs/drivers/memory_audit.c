#include "tx-engine/verbs/drivers/memory_audit.h"

struct memory_audit memory_audit(const struct plan *plan, const uint8_t *buffer, size_t bytes)
{
    struct memory_audit audit = { 0 };
    uint8_t payload[ROCE_MTU_MAX] = { 0 };

    for (uint32_t offset = 0; offset < plan->mtu_bytes; offset++)
        payload[offset] = plan_payload_byte(plan, offset);
    for (size_t start = 0; start < bytes; start += plan->mtu_bytes) {
        const uint8_t *piece = buffer + start;
        size_t length = min_u64(plan->mtu_bytes, bytes - start);

        for (size_t offset = 0; offset < length; offset++) {
            audit.good_bytes += piece[offset] == payload[offset];
            audit.bad_bytes += piece[offset] != payload[offset] && piece[offset] != 0;
        }
    }
    return audit;
}
