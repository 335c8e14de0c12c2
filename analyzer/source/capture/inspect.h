/* What a captured RoCE frame shows beyond the fields of a parsed packet. */
#pragma once

#include "common/roce/icrc.h"
#include "common/trace/record.h"

#define BECN_BYTE 4U /* of the BTH */
#define BECN_BIT 0x40U

static inline bool has_becn(const uint8_t *bth)
{
    return bth[BECN_BYTE] & BECN_BIT;
}

/* A record's flag, for a whole frame whose layers begin at these offsets. */
static inline uint8_t icrc_verdict(const uint8_t *frame, uint32_t ip, uint32_t bth, uint32_t icrc)
{
    struct roce_layout layout = { .ip = (uint16_t)ip,
                                  .bth = (uint16_t)bth,
                                  .icrc = (uint16_t)icrc };

    return icrc_load(frame + icrc) == icrc_compute(frame, &layout) ? RECORD_ICRC_GOOD
                                                                   : RECORD_ICRC_BAD;
}
