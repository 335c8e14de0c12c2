#include "common/roce/wire.h"

enum {
    FIRST = ROCE_IS_FIRST,
    LAST = ROCE_IS_LAST,
    ONLY = ROCE_IS_FIRST | ROCE_IS_LAST,
    RETH = ROCE_HAS_RETH,
    AETH = ROCE_HAS_AETH,
    IMM = ROCE_HAS_IMM,
    SEND = ROCE_IS_REQUEST | ROCE_IS_SEND | ROCE_HAS_PAYLOAD,
    WRITE = ROCE_IS_REQUEST | ROCE_IS_WRITE | ROCE_HAS_PAYLOAD,
    READ_DATA = ROCE_IS_RESPONSE | ROCE_IS_READ | ROCE_HAS_PAYLOAD,
    ATOMIC = ROCE_IS_REQUEST | ROCE_HAS_ATOMIC | ONLY,
};

#define BYTES_IF(traits, trait, bytes) (((traits) & (trait)) ? (bytes) : 0)
#define EXTENSION_BYTES(traits)                                                                    \
    (BYTES_IF(traits, RETH, ROCE_RETH_BYTES) + BYTES_IF(traits, AETH, ROCE_AETH_BYTES) +           \
     BYTES_IF(traits, IMM, ROCE_IMM_BYTES) + BYTES_IF(traits, ROCE_HAS_DETH, ROCE_DETH_BYTES) +    \
     BYTES_IF(traits, ROCE_HAS_ATOMIC, ROCE_ATOMIC_BYTES) +                                        \
     BYTES_IF(traits, ROCE_HAS_ATOMIC_ACK, ROCE_ATOMIC_ACK_BYTES))
#define ROW(opcode, traits, name) [opcode] = { (traits), EXTENSION_BYTES(traits), (name) }
#define RC(opcode, traits, name) ROW(opcode, (traits) | ROCE_IS_RC, name)
#define RC_AND_UC(opcode, traits, name)                                                            \
    RC(opcode, traits, name), ROW(ROCE_UC + (opcode), traits, "UC " name)

const struct roce_opcode_info roce_opcodes[256] = {
    RC_AND_UC(ROCE_SEND_FIRST, SEND | FIRST, "SEND first"),
    RC_AND_UC(ROCE_SEND_MIDDLE, SEND, "SEND middle"),
    RC_AND_UC(ROCE_SEND_LAST, SEND | LAST, "SEND last"),
    RC_AND_UC(ROCE_SEND_LAST_IMM, SEND | LAST | IMM, "SEND last with immediate"),
    RC_AND_UC(ROCE_SEND_ONLY, SEND | ONLY, "SEND only"),
    RC_AND_UC(ROCE_SEND_ONLY_IMM, SEND | ONLY | IMM, "SEND only with immediate"),
    RC_AND_UC(ROCE_WRITE_FIRST, WRITE | FIRST | RETH, "WRITE first"),
    RC_AND_UC(ROCE_WRITE_MIDDLE, WRITE, "WRITE middle"),
    RC_AND_UC(ROCE_WRITE_LAST, WRITE | LAST, "WRITE last"),
    RC_AND_UC(ROCE_WRITE_LAST_IMM, WRITE | LAST | IMM, "WRITE last with immediate"),
    RC_AND_UC(ROCE_WRITE_ONLY, WRITE | ONLY | RETH, "WRITE only"),
    RC_AND_UC(ROCE_WRITE_ONLY_IMM, WRITE | ONLY | RETH | IMM, "WRITE only with immediate"),
    RC(ROCE_READ_REQUEST, ROCE_IS_REQUEST | ROCE_IS_READ | ONLY | RETH, "READ request"),
    RC(ROCE_READ_FIRST, READ_DATA | FIRST | AETH, "READ response first"),
    RC(ROCE_READ_MIDDLE, READ_DATA, "READ response middle"),
    RC(ROCE_READ_LAST, READ_DATA | LAST | AETH, "READ response last"),
    RC(ROCE_READ_ONLY, READ_DATA | ONLY | AETH, "READ response only"),
    RC(ROCE_ACK, ROCE_IS_RESPONSE | ONLY | AETH, "ACK"),
    RC(ROCE_ATOMIC_ACK, ROCE_IS_RESPONSE | ONLY | AETH | ROCE_HAS_ATOMIC_ACK, "atomic ACK"),
    RC(ROCE_COMPARE_SWAP, ATOMIC, "compare and swap"),
    RC(ROCE_FETCH_ADD, ATOMIC, "fetch and add"),
    RC(ROCE_SEND_LAST_INV, SEND | LAST | IMM, "SEND last with invalidate"),
    RC(ROCE_SEND_ONLY_INV, SEND | ONLY | IMM, "SEND only with invalidate"),
    ROW(ROCE_UD_SEND_ONLY, SEND | ONLY | ROCE_HAS_DETH, "UD SEND only"),
    ROW(ROCE_UD_SEND_ONLY_IMM, SEND | ONLY | ROCE_HAS_DETH | IMM, "UD SEND only with immediate"),
    ROW(ROCE_CNP, 0, "CNP"),
};

uint8_t roce_data_opcode(enum roce_verb verb, bool first, bool last)
{
    static const uint8_t opcodes[][4] = {
        [ROCE_VERB_WRITE] = { ROCE_WRITE_MIDDLE, ROCE_WRITE_LAST, ROCE_WRITE_FIRST,
                              ROCE_WRITE_ONLY },
        [ROCE_VERB_SEND] = { ROCE_SEND_MIDDLE, ROCE_SEND_LAST, ROCE_SEND_FIRST, ROCE_SEND_ONLY },
        [ROCE_VERB_READ] = { ROCE_READ_MIDDLE, ROCE_READ_LAST, ROCE_READ_FIRST, ROCE_READ_ONLY },
    };

    return opcodes[verb][2 * first + last];
}

uint64_t roce_rnr_wait_ns(uint8_t code)
{
    unsigned step = code & 0x1fU;

    if (step == 1)
        return 10000;
    if (step == 0) /* the longest wait, one step after 31 */
        step = 32;
    return (step % 2 ? UINT64_C(15000) : UINT64_C(10000)) << (step / 2);
}
