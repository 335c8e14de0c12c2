/* A record whose every field follows from its row, so that one out of place shows. */
#pragma once

#include "common/trace/record.h"

static inline struct record numbered_record(uint64_t row)
{
    return (struct record){
        .time_ns = row + 1,
        .aux = ~row,
        .flow = (uint32_t)(row * 3),
        .psn = (uint32_t)(row * 5),
        .wire_bytes = (uint16_t)(row * 7),
        .kind = (uint8_t)(row + 1),
        .opcode = (uint8_t)(row + 2),
        .syndrome = (uint8_t)(row + 3),
        .tos = (uint8_t)(row + 4),
        .flags = (uint8_t)(row + 5),
        .port = (uint8_t)(row + 6),
    };
}
