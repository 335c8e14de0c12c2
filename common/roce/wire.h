/* Constants of the RoCE wire format. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define ROCE_UDP_PORT 4791
#define ROCE_BTH_BYTES 12U
#define ROCE_RETH_BYTES 16U
#define ROCE_AETH_BYTES 4U
#define ROCE_IMM_BYTES 4U
#define ROCE_DETH_BYTES 8U
#define ROCE_ATOMIC_BYTES 28U
#define ROCE_ATOMIC_ACK_BYTES 8U
#define ROCE_QP_MASK 0xffffffU
#define ROCE_ICRC_BYTES 4U
#define ROCE_CNP_PAYLOAD_BYTES 16U
#define ROCE_MTU_MAX 4096U
#define ROCE_HEADERS_MAX 128U /* Ethernet through the last extension header */
#define ROCE_FRAME_MAX (ROCE_HEADERS_MAX + ROCE_MTU_MAX + ROCE_ICRC_BYTES)

#define ETHER_FRAME_MIN 60U      /* without FCS */
#define ETHER_OVERHEAD_BYTES 24U /* FCS, preamble and inter-frame gap */

enum roce_opcode {
    ROCE_SEND_FIRST = 0x00,
    ROCE_SEND_MIDDLE = 0x01,
    ROCE_SEND_LAST = 0x02,
    ROCE_SEND_LAST_IMM = 0x03,
    ROCE_SEND_ONLY = 0x04,
    ROCE_SEND_ONLY_IMM = 0x05,
    ROCE_WRITE_FIRST = 0x06,
    ROCE_WRITE_MIDDLE = 0x07,
    ROCE_WRITE_LAST = 0x08,
    ROCE_WRITE_LAST_IMM = 0x09,
    ROCE_WRITE_ONLY = 0x0a,
    ROCE_WRITE_ONLY_IMM = 0x0b,
    ROCE_READ_REQUEST = 0x0c,
    ROCE_READ_FIRST = 0x0d,
    ROCE_READ_MIDDLE = 0x0e,
    ROCE_READ_LAST = 0x0f,
    ROCE_READ_ONLY = 0x10,
    ROCE_ACK = 0x11,
    ROCE_ATOMIC_ACK = 0x12,
    ROCE_COMPARE_SWAP = 0x13,
    ROCE_FETCH_ADD = 0x14,
    ROCE_SEND_LAST_INV = 0x16,
    ROCE_SEND_ONLY_INV = 0x17,
    ROCE_UC = 0x20, /* added to a SEND or WRITE opcode */
    ROCE_UD_SEND_ONLY = 0x64,
    ROCE_UD_SEND_ONLY_IMM = 0x65,
    ROCE_CNP = 0x81,
};

/* What an opcode means and carries. An unknown opcode has no trait. */
enum roce_trait {
    ROCE_IS_RC = 1 << 0,
    ROCE_IS_REQUEST = 1 << 1,  /* SEND, WRITE, READ request, atomic */
    ROCE_IS_RESPONSE = 1 << 2, /* ACK, atomic ACK, READ response */
    ROCE_IS_SEND = 1 << 3,
    ROCE_IS_WRITE = 1 << 4,
    ROCE_IS_READ = 1 << 5,  /* request or response */
    ROCE_IS_FIRST = 1 << 6, /* an "only" packet is both first and last */
    ROCE_IS_LAST = 1 << 7,
    ROCE_HAS_PAYLOAD = 1 << 8,
    ROCE_HAS_RETH = 1 << 9,
    ROCE_HAS_AETH = 1 << 10,
    ROCE_HAS_IMM = 1 << 11, /* ImmDt or IETH */
    ROCE_HAS_DETH = 1 << 12,
    ROCE_HAS_ATOMIC = 1 << 13,
    ROCE_HAS_ATOMIC_ACK = 1 << 14,
};

struct roce_opcode_info {
    uint16_t traits;
    uint8_t extension_bytes; /* between the BTH and the payload */
    const char *name;        /* NULL when unknown */
};

extern const struct roce_opcode_info roce_opcodes[256];

static inline bool roce_is(uint8_t opcode, unsigned traits)
{
    return (roce_opcodes[opcode].traits & traits) == traits;
}

enum roce_verb {
    ROCE_VERB_WRITE,
    ROCE_VERB_SEND,
    ROCE_VERB_READ
};

/* The RC opcode of a packet that carries the verb's data: for READ, the response. */
uint8_t roce_data_opcode(enum roce_verb verb, bool first, bool last);

/* Packets, and so PSNs, in one message. */
static inline uint32_t roce_message_packets(uint32_t message_bytes, uint32_t mtu_bytes)
{
    return message_bytes ? (message_bytes - 1) / mtu_bytes + 1 : 1;
}

enum roce_syndrome {
    ROCE_SYNDROME_ACK = 0x1f, /* with unlimited credits */
    ROCE_SYNDROME_RNR = 0x20, /* plus the timer code */
    ROCE_SYNDROME_NAK_SEQUENCE = 0x60,
    ROCE_SYNDROME_NAK_INVALID = 0x61,
    ROCE_SYNDROME_NAK_ACCESS = 0x62,
};

static inline bool roce_syndrome_is_ack(uint8_t syndrome)
{
    return (syndrome & 0x60) == 0;
}

static inline bool roce_syndrome_is_rnr(uint8_t syndrome)
{
    return (syndrome & 0x60) == 0x20;
}

static inline bool roce_syndrome_is_nak(uint8_t syndrome)
{
    return (syndrome & 0x60) == 0x60;
}

/* The wait that an RNR timer code (the low five bits of the syndrome) asks for. */
uint64_t roce_rnr_wait_ns(uint8_t code);

/* The wait that a QP's timeout code asks for; 0 disables the timer. */
static inline uint64_t roce_ack_timeout_ns(uint32_t code)
{
    return code ? UINT64_C(4096) << code : 0;
}

enum roce_ecn {
    ROCE_NOT_ECT,
    ROCE_ECT1,
    ROCE_ECT0,
    ROCE_CE
};

static inline uint8_t roce_tos(uint32_t dscp, uint32_t ecn)
{
    return (uint8_t)(dscp << 2 | ecn);
}

/* The room that a frame (counted without FCS) takes on the wire. All rates count these bytes. */
static inline uint32_t ether_wire_bytes(uint32_t frame_bytes)
{
    return (frame_bytes < ETHER_FRAME_MIN ? ETHER_FRAME_MIN : frame_bytes) + ETHER_OVERHEAD_BYTES;
}

static inline uint64_t ether_wire_ps(uint32_t wire_bytes, uint64_t rate_bps)
{
    return ((uint64_t)wire_bytes * UINT64_C(8000000000000) + rate_bps / 2) / rate_bps;
}
