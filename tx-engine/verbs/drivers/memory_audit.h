/* Compares a NIC's buffer with the payload that emulated ends send. Pure. */
#pragma once

#include "common/plan/plan.h"

/* Bytes that are still 0 were never written, and count as neither. */
struct memory_audit {
    uint64_t good_bytes, bad_bytes;
};

struct memory_audit memory_audit(const struct plan *plan, const uint8_t *buffer, size_t bytes);
